//! Passwords, tokens and client certificates, and who gets to see them.

use std::{fs, sync::Arc};

use axum::{http::request::Parts, response::IntoResponse};
use olm_e2e::{Registry, certificates, scratch_dir};
use olm_image::{Credentials, Login, Puller, PullerOptions};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};

use crate::{
    assert_refused,
    gate::{self, Gate, authorization, basic, challenge, redirect},
    one_file, options, pull,
};

fn password(password: &str) -> Login {
    Login::Password { username: "user".into(), password: password.into() }
}

fn logged_in(puller: &Puller, gate: &Gate, login: Login) -> Puller {
    let mut credentials = Credentials::default();
    credentials.insert(&gate.host, login);
    puller.with_credentials(credentials)
}

#[test]
fn a_token_is_had_for_a_password_or_a_refresh_token_and_serves_no_other_login() {
    let (registry, settings) = (Registry::shared(), scratch_dir("settings"));
    let issuer = Gate::new(registry, |head: &Parts, body: &str| {
        let asked = format!("{}{body}", head.uri).contains("scope=repository%3Atokens%3Apull");
        let known = authorization(head) == basic("right") || body.contains("refresh_token=fresh");
        Some(if asked && known { r#"{"access_token": "t"}"#.into_response() } else { challenge("") })
    });
    let realm = format!(r#"Bearer realm="https://{}/token",service="gate""#, issuer.host);
    let gate = Gate::new(registry, move |head: &Parts, _: &str| {
        (authorization(head) != "Bearer t").then(|| challenge(&realm))
    });
    let image = gate.to(&registry.push("tokens:1", &one_file("x")).tagged);
    let puller = Puller::new(options(&settings)).unwrap();

    assert_eq!(pull(&logged_in(&puller, &gate, password("right")), &image).unwrap()["file"], b"x");
    assert_eq!(issuer.seen().len(), 1);
    assert_refused(pull(&puller, &image), "access denied");
    assert_refused(pull(&logged_in(&puller, &gate, password("wrong")), &image), "access denied");
    pull(&logged_in(&puller, &gate, Login::IdentityToken("fresh".into())), &image).unwrap();
}

#[test]
fn credentials_stay_behind_on_every_hop_of_a_redirect_and_answer_no_challenge_there() {
    let (registry, settings) = (Registry::shared(), scratch_dir("settings"));
    let issuer = Gate::new(registry, gate::open);
    let realm = format!(r#"Bearer realm="https://{}/token""#, issuer.host);
    let storage = Gate::new(registry, move |head: &Parts, _: &str| match head.uri.query() {
        None => Some(redirect("?again")),
        Some(_) => head.uri.path().contains("/nosy/").then(|| challenge(&realm)),
    });
    let elsewhere = storage.host.clone();
    let gate =
        Gate::new(registry, move |head: &Parts, _: &str| match authorization(head) == basic("right") {
            true => head
                .uri
                .path()
                .contains("/blobs/")
                .then(|| redirect(&format!("https://{elsewhere}{}", head.uri.path()))),
            false => Some(challenge("Basic realm=\"gate\"")),
        });
    let puller = logged_in(&Puller::new(options(&settings)).unwrap(), &gate, password("right"));

    pull(&puller, &gate.to(&registry.push("redirected:1", &one_file("x")).tagged)).unwrap();
    assert_refused(pull(&puller, &gate.to(&registry.push("nosy:1", &one_file("x")).tagged)), "access denied");
    assert_eq!(storage.seen().iter().map(authorization).collect::<Vec<_>>(), [""; 4]);
    assert!(issuer.seen().is_empty());
}

#[test]
fn a_redirect_to_plain_http_is_not_followed() {
    let (registry, settings) = (Registry::shared(), scratch_dir("settings"));
    let plain = Gate::with_tls(registry, None, gate::open);
    let url = format!("http://{}/", plain.host);
    let gate = Gate::new(registry, move |_: &Parts, _: &str| Some(redirect(&url)));
    assert_refused(pull(&Puller::new(options(&settings)).unwrap(), &gate.to("r/a:1")), "without TLS");
    assert!(plain.seen().is_empty());
}

#[test]
fn a_ca_and_a_client_certificate_count_as_soon_as_they_are_in_the_hosts_directory() {
    let (registry, settings, ours) = (Registry::shared(), scratch_dir("settings"), certificates());
    let client = rcgen::generate_simple_self_signed(["client".to_owned()]).unwrap();
    let (mut roots, provider) =
        (RootCertStore::empty(), Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    roots.add(client.cert.der().clone()).unwrap();
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap();
    let chain = vec![CertificateDer::from_pem_file(&ours.cert).unwrap()];
    let tls = (ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap())
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(&ours.key).unwrap());
    let gate = Gate::with_tls(registry, Some(tls.unwrap().into()), gate::open);
    let image = gate.to(&registry.push("mutual:1", &one_file("x")).tagged);
    let certs_dirs = vec![settings.path().to_owned()];
    let puller = Puller::new(PullerOptions { ca_dir: None, certs_dirs, ..options(&settings) }).unwrap();
    let directory = settings.path().join(&gate.host);

    assert_refused(pull(&puller, &image), "UnknownIssuer");
    fs::create_dir(&directory).unwrap();
    fs::copy(&ours.ca, directory.join("ca.crt")).unwrap();
    assert!(!pull(&puller, &image).unwrap_err().contains("UnknownIssuer"));
    fs::write(directory.join("client.cert"), client.cert.pem()).unwrap();
    assert_refused(pull(&puller, &image), "client.key");
    fs::write(directory.join("client.key"), client.signing_key.serialize_pem()).unwrap();
    pull(&puller, &image).unwrap();
}
