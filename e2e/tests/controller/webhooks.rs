//! Webhooks, API services and their certificates.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use olm_e2e::{Bundle, SYSTEM_NAMESPACE, Value, World, json};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};

use crate::fixtures::*;

/// Whether a client with that `caBundle` would accept the Secret's certificate for a package's Service.
fn trusts(bundle: &Value, secret: &Value, package: &str) -> bool {
    let certificates = |base64: &Value| {
        let pem = STANDARD.decode(text(base64)).expect("base64");
        CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>().expect("PEM")
    };
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(certificates(bundle));
    let verifier = WebPkiServerVerifier::builder_with_provider(
        roots.into(),
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .build()
    .expect("a CA");
    let name = format!("{package}-service.{package}.svc").try_into().expect("a DNS name");
    verifier
        .verify_server_cert(&certificates(&secret["data"]["tls.crt"])[0], &[], &name, &[], UnixTime::now())
        .is_ok()
}

fn webhook_bundle(world: &World, package: &str) -> Value {
    world.get(&format!("{VALIDATING}/hook.{package}.example.com"))["webhooks"][0]["clientConfig"]["caBundle"]
        .clone()
}

#[test]
fn webhooks_trust_a_certificate_that_no_revision_holds() {
    let world = World::shared();
    let [old, new] =
        <[Bundle; 2]>::from(pair("hooked")).map(|bundle| with_conversion(with_validation(bundle)));
    let extension = installed(world, &[old, new], json!({}));
    let path = core("hooked", "secrets", "hooked-service-cert");
    let secret = world.get(&path);
    assert!(trusts(&webhook_bundle(world, "hooked"), &secret, "hooked"));
    assert!(trusts(
        &world.get(&crd("hooked"))["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"],
        &secret,
        "hooked"
    ));
    for stored in
        world.list(&format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/secrets?labelSelector={OWNER}=hooked"))
    {
        let objects =
            stored["data"].as_object().unwrap().values().map(|data| STANDARD.decode(text(data)).unwrap());
        assert!(
            !String::from_utf8(objects.flatten().collect())
                .unwrap()
                .contains(text(&secret["data"]["tls.key"]))
        );
    }

    world.pin(&extension, "2.0.0");
    world.wait_says(&revision("hooked", 1), "Progressing", "archived");
    assert_eq!(world.get(&path)["data"], secret["data"], "an upgrade keeps the certificate");

    world.delete(&path);
    let secret =
        world.wait_until(&path, "a new certificate", |new| !new.is_null() && new["data"] != secret["data"]);
    olm_e2e::until("the new CA", || trusts(&webhook_bundle(world, "hooked"), &secret, "hooked"));
    world.remove(&extension);
    assert!(!world.exists(&path));
}

#[test]
fn certificates_rotate_without_a_gap_in_trust_even_while_paused() {
    let world = World::builder().controller_flags(&["--certificate-lifetime=45s"]).start();
    let extension = installed(&world, &[with_validation(Bundle::new("rotates", "1.0.0"))], json!({}));
    world.patch(&extension, json!({"spec": {"paused": true}}));
    let path = core("rotates", "secrets", "rotates-service-cert");
    let first = world.get(&path);
    let renewed =
        world.wait_until(&path, "a renewal", |secret| secret["data"]["tls.crt"] != first["data"]["tls.crt"]);
    let bundle = webhook_bundle(&world, "rotates");
    assert!(trusts(&bundle, &renewed, "rotates"), "the new CA must be published before its certificate");
    assert_ne!(renewed["data"]["ca.crt"], first["data"]["ca.crt"]);
}

#[test]
fn an_owned_api_service_is_registered_with_its_certificate_and_bindings() {
    // An API service that nothing answers would keep other tests' namespaces from being deleted.
    let world = World::private();
    let owned = json!({"group": "metrics.example.com", "version": "v1", "kind": "Reading", "name": "readings", "deploymentName": "serves"});
    let extension = installed(
        &world,
        &[Bundle::new("serves", "1.0.0").csv_spec(json!({"apiservicedefinitions": {"owned": [owned]}}))],
        json!({}),
    );
    let path = "/apis/apiregistration.k8s.io/v1/apiservices/v1.metrics.example.com";
    assert!(trusts(
        &world.get(path)["spec"]["caBundle"],
        &world.get(&core("serves", "secrets", "serves-service-cert")),
        "serves"
    ));
    let bindings =
        |scope: &str| json!(world.list(&format!("{RBAC}/{scope}?labelSelector={OWNER}=serves"))).to_string();
    assert!(bindings("clusterrolebindings").contains("system:auth-delegator"));
    assert!(
        bindings("namespaces/kube-system/rolebindings").contains("extension-apiserver-authentication-reader")
    );
    world.remove(&extension);
    assert!(!world.exists(path));

    world.controller().restart_with(&["--feature-gates=WebhookProviderOpenshiftServiceCA=true"]);
    installed(&world, &[with_validation(Bundle::new("delegated", "1.0.0"))], json!({}));
    let annotations =
        &world.get(&core("delegated", "services", "delegated-service"))["metadata"]["annotations"];
    assert_eq!(annotations["service.beta.openshift.io/serving-cert-secret-name"], "delegated-service-cert");
    assert!(!world.exists(&core("delegated", "secrets", "delegated-service-cert")));

    world.controller().restart_with(&["--certificate-provider=cert-manager"]);
    world.wait_says(&format!("{}/delegated", olm_e2e::EXTENSIONS), "Progressing", "cert-manager.io/v1");
}
