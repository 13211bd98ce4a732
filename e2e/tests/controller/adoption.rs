//! Objects that existed before their extension.

use olm_e2e::{Bundle, CRDS, World, json};

use crate::fixtures::*;

#[test]
fn an_operator_that_helm_installed_is_taken_over_only_when_asked() {
    let world = World::shared();
    let bundle = Bundle::new("helmed", "1.0.0");
    world.namespace("helmed");
    let mut spec = bundle.csv["spec"]["install"]["spec"]["deployments"][0]["spec"].clone();
    spec["template"]["spec"]["containers"] = json!([{"name": "from-chart", "image": "chart"}]);
    world.create(&format!("{CRDS}?fieldManager=helm"), bundle.crd.clone());
    world.create(
        "/apis/apps/v1/namespaces/helmed/deployments?fieldManager=helm",
        json!({"metadata": {"name": "helmed"}, "spec": spec}),
    );
    world.kubectl(&["label", "-n", "helmed", "deployment/helmed", "team=blue"]);
    let before = world.wait_until(&crd("helmed"), "the CRD", |crd| {
        crd["status"].to_string().contains("InitialNamesAccepted")
    });

    let extension = start(world, &[bundle], json!({}));
    world.wait_says(&extension, "Progressing", "set spec.install.adopt");
    assert_eq!(world.get(&crd("helmed")), before);
    let uid = world.get(&deployment("helmed"))["metadata"]["uid"].clone();
    world.patch(&extension, json!({"spec": {"install": {"adopt": true}}}));
    world.reaches(&extension, "1.0.0");
    let adopted = world.get(&deployment("helmed"));
    assert_eq!((&adopted["metadata"]["uid"], &adopted["metadata"]["labels"]["team"]), (&uid, &json!("blue")));
    assert_eq!(adopted["spec"]["template"]["spec"]["containers"].as_array().unwrap().len(), 1);
    assert_eq!(container(&adopted)["name"], "manager");

    world.remove(&extension);
    olm_e2e::stays("a CRD that we didn't create", || world.exists(&crd("helmed")));
}

#[test]
fn another_controllers_object_is_never_written() {
    let world = World::shared();
    world.namespace("guarded");
    let namespace = world.get("/api/v1/namespaces/guarded");
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": "guarded", "uid": namespace["metadata"]["uid"], "controller": true});
    let theirs = world.create(
        "/api/v1/namespaces/guarded/configmaps",
        json!({"metadata": {"name": "theirs", "ownerReferences": [owner]}}),
    );
    let bundle = Bundle::new("guarded", "1.0.0").object(config_map("theirs", json!({"a": "b"})));
    let extension = start(world, &[bundle], json!({"install": {"adopt": true}}));
    world.wait_says(&extension, "Progressing", "is controlled by Namespace guarded");
    assert_eq!(writes(world, "configmaps/theirs"), 0);
    world.remove(&theirs);
    world.reaches(&extension, "1.0.0");
}
