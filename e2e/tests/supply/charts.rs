//! Charts in registries, and the logins and signatures that go with charts.

use std::fs;

use olm_e2e::{Chart, ChartRepository, EXTENSIONS, SYSTEM_NAMESPACE, World, helm, json};

use crate::{
    cosign::{Format, TRUSTED},
    served,
};

#[test]
fn an_oci_repository_serves_its_signed_tags_and_one_chart_is_a_source_by_itself() {
    let world = World::shared();
    let [signed, unsigned] = ["1.0.0+one", "1.1.0"].map(|it| Chart::new("signet", it).push(&world.registry));
    TRUSTED.sign(Format::Tag, &signed);
    let repository = json!({"url": format!("oci://{}/charts/signet", world.registry.host)});
    let source = json!({"type": "Repository", "image": null, "repository": repository});
    let catalog = world.create_catalog(
        "signet",
        "",
        json!({"source": source, "verify": {"publicKeys": [TRUSTED.pem()]}}),
    );
    world.wait_for(&catalog, "Serving", "True");
    assert_eq!(served(world, "signet"), ["signet", "stable", "signet.v1.0.0+one"]);
    world.wait_for(&world.install("signet", "signet", json!({})), "Ready", "True");

    let source =
        json!({"sourceType": "Manifests", "manifests": {"packageName": "ring", "image": {"ref": unsigned}}});
    world.namespace("ring");
    let extension = json!({
        "apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterExtension", "metadata": {"name": "ring"},
        "spec": {"namespace": "ring", "source": source},
    });
    world.reaches(&world.create(EXTENSIONS, extension), "1.1.0");
}

#[test]
fn a_login_goes_only_to_the_server_of_the_index() {
    let (world, charts) = (World::shared(), [Chart::new("nomad", "1.0.0")]);
    // The open one refuses any request that has a login.
    let (private, open) =
        (ChartRepository::private(&[], Some("Bearer sesame")), ChartRepository::new(&charts));
    helm(&["repo", "index", &open.directory().to_string_lossy(), "--url", &open.url]);
    fs::copy(open.directory().join("index.yaml"), private.directory().join("index.yaml")).unwrap();
    let login = json!({"metadata": {"name": "nomad"}, "stringData": {"token": "sesame"}});
    world.create(&format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/secrets"), login);
    world.serve_charts("nomad", &private, json!({"secret": "nomad"}));
    world.reaches(&world.install("nomad", "nomad", json!({})), "1.0.0");
}
