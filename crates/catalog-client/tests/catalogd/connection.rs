//! Trust, tokens, proxies and timeouts.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use futures::{FutureExt, StreamExt, stream};
use olm_catalog_client::{Client, Error, Options, Transport};
use olm_e2e::{certificates, free_port, scratch_dir, until};
use olm_service::pki;

use crate::server::*;

#[test]
fn only_the_cas_in_the_directory_are_trusted_and_changes_are_picked_up() {
    let (server, catalog) = Server::start(&packages(&["ant"]));
    let directory = scratch_dir("cas");
    let client = Client::new(Options { ca_dir: Some(directory.path().into()), ..server.options() });
    assert!(matches!(ask(&client, &catalog, "ant"), Err(Error::Trust(_))));

    let stranger = pki::issue(&["localhost".into()], Duration::from_secs(3600), SystemTime::now()).unwrap();
    fs::write(directory.path().join("stranger.crt"), &stranger[pki::CA_CRT]).unwrap();
    let error = ask(&client, &catalog, "ant").unwrap_err();
    assert!(error.to_string().contains("invalid peer certificate"), "{error}");

    std::os::unix::fs::symlink(&certificates().ca, directory.path().join("right.pem")).unwrap();
    until("the new CA to be trusted", || ask(&client, &catalog, "ant").is_ok());
}

#[test]
fn a_token_is_never_sent_over_plain_http() {
    let (server, mut catalog) = Server::start(&packages(&["ant"]));
    let base = &mut catalog.status.as_mut().unwrap().urls.as_mut().unwrap().base;
    *base = base.replace("https:", "http:");
    assert!(matches!(ask(&server.client(), &catalog, "ant"), Err(Error::Address(_))));
    assert_eq!(server.requests(), 0);
}

#[test]
fn a_refusal_or_an_unknown_catalog_is_not_a_missing_package() {
    let (server, mut catalog) = Server::start(&packages(&["ant"]));
    let error = ask(&Client::new(Options { token: None, ..server.options() }), &catalog, "ant").unwrap_err();
    assert!(matches!(error, Error::Refused { status, .. } if status == 401) && !error.is_retryable());
    catalog.status.as_mut().unwrap().urls.as_mut().unwrap().base.push('x');
    assert!(
        matches!(ask(&server.client(), &catalog, "ant"), Err(Error::Refused { status, .. }) if status == 404)
    );
}

#[test]
fn a_catalog_that_hangs_is_down_for_everyone_after_one_timeout() {
    let (server, catalog) = Server::start(&packages(&["ant", "bee"]));
    let timeout = Duration::from_secs(3);
    let client = Client::new(Options { timeout, ..server.options() });
    server.process.pause();
    for name in ["ant", "bee"] {
        assert_eq!(ask(&client, &catalog, name).err(), Some(Error::Timeout(timeout)));
    }
    assert_eq!(server.requests(), 1);
    server.process.resume();
    until("the catalog to be asked again", || ask(&client, &catalog, "bee").is_ok());
}

#[test]
fn a_dead_proxy_is_named() {
    // The environment belongs to the whole process, so the test runs itself in another.
    const CATALOG: &str = "OLM_TEST_CATALOG";
    if let Ok(catalog) = env::var(CATALOG) {
        let client =
            Client::new(Options { ca_dir: Some(certificates().ca_dir.clone()), ..Options::default() });
        return println!("{:?}", ask(&client, &serde_json::from_str(&catalog).unwrap(), "ant"));
    }
    let (_server, catalog) = Server::start(&packages(&["ant"]));
    // Loopback is never proxied. Only the proxy, which is dead, would look this name up.
    let catalog = serde_json::to_string(&catalog).unwrap().replace("localhost", "catalogd.invalid");
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["a_dead_proxy_is_named", "--nocapture"]).env(CATALOG, catalog);
    again
        .env("HTTPS_PROXY", format!("http://127.0.0.1:{}", free_port()))
        .env_remove("NO_PROXY")
        .env_remove("no_proxy");
    let printed = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(printed.contains("proxyconnect"), "{printed}");
}

#[test]
fn another_transport_carries_the_token_in_its_own_header() {
    let (server, catalog) = Server::start(&packages(&["ant"]));
    let transport: Transport = Arc::new(|mut request| {
        request.headers_mut().remove("authorization");
        let forward = async move {
            let reply = olm_e2e::client().execute(request.try_into().unwrap()).await.unwrap();
            let (head, _) = http::Response::builder().status(reply.status()).body(()).unwrap().into_parts();
            Ok(http::Response::from_parts(head, stream::iter([Ok(reply.bytes().await.unwrap())]).boxed()))
        };
        forward.boxed()
    });
    let client = Client::new(Options { transport: Some(transport), ca_dir: None, ..server.options() });
    assert!(matches!(ask(&client, &catalog, "ant"), Ok(olm_resolve::Answer::Package(_))));
}

#[test]
fn a_replica_that_lags_is_left_for_another() {
    let [(lagging, _), (current, _)] = ["old", "new"].map(|name| Server::start(&packages(&[name])));
    let (client, catalog) = (current.client(), current.behind(&lagging));
    assert!(matches!(ask(&client, &catalog, "new"), Err(Error::Lagging { .. })));
    until("the other replica to answer", || ask(&client, &catalog, "new").is_ok());
}

#[test]
fn the_tls_settings_are_kept_to() {
    let (server, catalog) = Server::start(&packages(&["ant"]));
    // The server cannot agree, since this cipher needs an RSA certificate.
    let cipher = rustls::crypto::aws_lc_rs::cipher_suite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256;
    let provider = rustls::crypto::CryptoProvider {
        cipher_suites: vec![cipher],
        ..rustls::crypto::aws_lc_rs::default_provider()
    };
    let tls = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS12]);
    let client = Client::new(Options { tls: Some(tls.unwrap()), ..server.options() });
    let error = ask(&client, &catalog, "ant").unwrap_err();
    assert!(error.to_string().contains("HandshakeFailure"), "{error}");
}
