//! How the servers use the network: TLS profiles, metrics and proxies.

use std::{
    io::{BufRead, BufReader},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::{Arc, mpsc},
    thread,
};

use olm_e2e::{
    Bundle, FAST_ELECTION, Process, Request, SYSTEM_NAMESPACE, Server, World, certificates, json,
    tools::binary, until_some,
};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, SupportedCipherSuite,
    crypto::{
        CryptoProvider, SupportedKxGroup,
        aws_lc_rs::{cipher_suite::*, default_provider, kx_group::*},
    },
    pki_types::{CertificateDer, pem::PemObject},
};

/// Whether a client with only this cipher, and so only its TLS version, and this curve gets through.
fn shakes_hands(server: &Server, cipher: SupportedCipherSuite, curve: &'static dyn SupportedKxGroup) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::from_pem_file(&certificates().ca));
    let provider =
        CryptoProvider { cipher_suites: vec![cipher], kx_groups: vec![curve], ..default_provider() };
    let config =
        ClientConfig::builder_with_provider(provider.into()).with_protocol_versions(&[cipher.version()]);
    let config = config.expect("they go together").with_root_certificates(roots).with_no_client_auth();
    let name = "localhost".try_into().expect("it is a name");
    let mut client = ClientConnection::new(Arc::new(config), name).expect("the configuration is usable");
    let address = server.metrics_url.trim_start_matches("https://").trim_end_matches("/metrics");
    client.complete_io(&mut TcpStream::connect(address).expect("the server listens")).is_ok()
}

#[test]
fn a_custom_tls_profile_admits_only_what_it_names() {
    let (new, old) = (TLS13_AES_128_GCM_SHA256, TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256);
    for (flag, accepted, refused) in [
        ("--tls-custom-version=TLSv1.3", (new, SECP256R1), (old, SECP256R1)),
        (
            "--tls-custom-ciphers=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
            (old, SECP256R1),
            (TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, SECP256R1),
        ),
        ("--tls-custom-curves=prime256v1", (new, SECP256R1), (new, SECP384R1)),
        ("--tls-custom-curves=secp256r1", (new, SECP256R1), (new, SECP384R1)),
        ("--tls-custom-curves=SecP256r1MLKEM768,secp256r1", (new, SECP256R1MLKEM768), (new, SECP384R1)),
    ] {
        let server = World::shared_catalogd().add_catalogd(&["--tls-profile=custom", flag]);
        server.wait_ready();
        assert!(shakes_hands(&server, accepted.0, accepted.1), "{flag}");
        assert!(!shakes_hands(&server, refused.0, refused.1), "{flag}");
    }
}

#[test]
fn both_servers_show_their_metrics_only_to_those_allowed() {
    let world = World::shared_catalogd();
    let scraper =
        world.account("monitoring", "scraper", &[json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]})]);
    // A lease that nobody gives up keeps this controller out of the other tests' way.
    let lease = json!({"metadata": {"name": "9c4404e7.operatorframework.io"}, "spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600}});
    world.create("/apis/coordination.k8s.io/v1/namespaces/olmv1-system/leases", lease);
    let controller = world.add_controller(&FAST_ELECTION);
    controller.wait_ready();
    for server in [&world.catalogd, &controller] {
        let metrics = || Request::get(&server.metrics_url);
        assert_eq!(metrics().send().status, 401);
        assert_eq!(metrics().token(&world.reader_token).send().status, 403);
        assert!(metrics().token(&scraper).send().text().contains("\nrest_client_requests_total{"));
    }
}

#[test]
fn the_controller_reaches_catalogd_through_its_proxy_and_says_when_that_fails() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (record, requests)) = (proxy.local_addr().unwrap(), mpsc::channel());
    thread::spawn(move || {
        let first_lines = proxy.incoming().flatten().filter_map(|it| BufReader::new(it).lines().next()?.ok());
        first_lines.for_each(|line| drop(record.send(line)));
    });
    // Loopback never goes through a proxy, so catalogd announces a name that only the proxy is asked for.
    let world = World::builder()
        .catalogd_flags(&["--external-address=catalogd.invalid"])
        .without_controller()
        .start();
    world.publish("proxied", &[Bundle::new("proxied", "1.0.0")]);
    let mut command = Command::new(binary("operator-controller"));
    command.env_clear().env("KUBECONFIG", world.directory().join("operator-controller.kubeconfig"));
    command.env("HTTPS_PROXY", format!("http://{address}")).env("NO_PROXY", ".svc,");
    command.args(["--system-namespace", SYSTEM_NAMESPACE, "--health-probe-bind-address=0"]);
    command.arg("--catalogd-cas-dir").arg(&certificates().ca_dir);
    command.arg("--cache-path").arg(world.directory().join("proxied"));
    let controller = Process::spawn(command, &world.directory().join("proxied.log"));
    controller.show_log_on_failure();

    world.wait_says(&world.install("proxied", "proxied", json!({})), "Progressing", "proxyconnect");
    let first = until_some("a request", || requests.try_recv().ok());
    assert_eq!(first, "CONNECT catalogd.invalid:443 HTTP/1.1");
}
