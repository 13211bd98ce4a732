//! The certificate that catalogd issues itself, and the publishing of its CA.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use olm_e2e::{Value, World, certificates, json, until};

use crate::fixtures::*;

#[test]
fn replicas_that_start_together_agree_on_one_ca_for_every_name() {
    for replica in replicas() {
        for host in [SERVICE_HOST, "localhost", "127.0.0.1"] {
            until(&format!("a replica to serve {host}"), || replica.serves(host, &published_ca("olmv1-ca")));
        }
        assert!(!replica.serves("unknown.example", &published_ca("olmv1-ca")));
    }
}

#[test]
fn the_published_ca_is_repaired_and_another_injector_is_dismissed() {
    let (cluster, _) = (installed(), replicas());
    let ca = published_ca("olmv1-ca");
    let holds_ca = |it: &Value| it["webhooks"][0]["clientConfig"]["caBundle"] == BASE64_STANDARD.encode(&ca);
    let mut webhooks = cluster.wait_until(WEBHOOKS, "the CA", holds_ca)["webhooks"].take();

    webhooks[0]["clientConfig"]["caBundle"] = Value::Null;
    let injector = "cert-manager.io/inject-ca-from-secret";
    cluster.patch(WEBHOOKS, json!({"metadata": {"annotations": {injector: "a/b"}}, "webhooks": webhooks}));
    assert!(
        cluster.wait_until(WEBHOOKS, "the CA again", holds_ca)["metadata"]["annotations"][injector].is_null()
    );
    cluster.delete(&format!("{CORE}/configmaps/olmv1-ca"));
    assert_eq!(published_ca("olmv1-ca"), ca);
}

#[test]
fn a_server_waits_for_its_secret_and_then_rotates_by_itself() {
    // The others hold the lease, so this replica writes no status.
    let (cluster, _) = (installed(), replicas());
    let flags =
        ["--tls-secret=brief", "--tls-lifetime=12s", "--ca-config-map=brief", "--webhook-configuration=none"];
    let replica = Replica::spawn(&cluster.admin_kubeconfig, &flags);
    replica.process.wait_until("a complaint", || replica.process.log().contains("waiting for a certificate"));
    let secret = cluster.create(&format!("{CORE}/secrets"), json!({"metadata": {"name": "brief"}}));

    let first = published_ca("brief");
    let key = cluster.get(&secret)["data"]["ca.key"].take();
    cluster.wait_until(&secret, "another CA", |secret| secret["data"]["ca.key"] != key);
    until("a certificate from a CA that was published later", || {
        let later = published_ca("brief").replace(&first, "");
        !later.is_empty() && replica.serves("localhost", &later)
    });
}

#[test]
fn another_issuers_ca_is_followed_but_never_published_with_a_key() {
    let world = World::shared_catalogd();
    let [ca, leaf, key] = [&certificates().ca, &certificates().cert, &certificates().key]
        .map(|path| fs::read_to_string(path).unwrap());
    let (file, published) = (world.directory().join("given-ca.crt"), format!("{CORE}/configmaps/given"));
    fs::write(&file, format!("{ca}{key}")).unwrap();
    let server = world.add_catalogd(&["--ca-config-map=given", &format!("--tls-ca={}", file.display())]);
    server.wait_until("a complaint", || server.log().contains("PEM certificates alone"));
    assert!(!world.exists(&published));
    for bundle in [ca.clone(), format!("{ca}{leaf}")] {
        fs::write(&file, &bundle).unwrap();
        world.wait_until(&published, "the file's content", |found| found["data"]["ca.crt"] == bundle);
    }
}
