//! Installing, upgrading and repairing.

use olm_e2e::{Bundle, CATALOGS, CRDS, OBJECT_SETS, SYSTEM_NAMESPACE, World, condition, json, stays, until};

use crate::fixtures::*;

#[test]
fn an_extension_is_installed_upgraded_and_removed() {
    let world = World::shared();
    let (old, new) = pair("cycle");
    let extension = installed(world, &[old.object(config_map("old-only", json!({}))), new], json!({}));
    let status = world.get(&extension);
    assert_eq!(status["status"]["observedGeneration"], 1);
    assert_eq!(status["status"]["install"]["catalog"], "cycle");
    assert_eq!(condition(&status, "Progressing")["message"], "Desired state reached");
    assert!(condition(&status, "Reconciling").is_null() && condition(&status, "Stalled").is_null());
    assert!(world.exists(&core("cycle", "configmaps", "old-only")));

    world.pin(&extension, "2.0.0");
    world.reaches(&extension, "2.0.0");
    assert_eq!(container(&world.get(&deployment("cycle")))["image"], "registry.invalid/cycle:2.0.0");
    world.wait_gone(&core("cycle", "configmaps", "old-only"));
    world.wait_says(&revision("cycle", 1), "Progressing", "archived");

    world.remove(&extension);
    for path in [deployment("cycle"), revision("cycle", 1), revision("cycle", 2)] {
        assert!(!world.exists(&path), "{path} is left");
    }
    world.wait_gone(&crd("cycle"));
    for plural in ["secrets", "configmaps", "serviceaccounts"] {
        until(plural, || world.list(&format!("/api/v1/{plural}?labelSelector={OWNER}=cycle")).is_empty());
    }
    until("the Events", || {
        ["Installed", "Upgraded", "Uninstalled"].iter().all(|r| events(world, "cycle").contains(&(*r).into()))
    });
}

#[test]
fn a_revision_is_stored_as_upstream_stores_it_but_owned_as_designed() {
    let world = World::shared();
    installed(world, &[Bundle::new("stored", "1.0.0")], json!({}));
    let set = world.get(&revision("stored", 1));
    assert_eq!(set["metadata"]["labels"]["olm.operatorframework.io/owner-kind"], "ClusterExtension");
    assert_eq!(set["metadata"]["annotations"]["olm.operatorframework.io/outcome"], "Succeeded");
    assert!(set["metadata"]["ownerReferences"].is_null());
    let secret = world.get(&core(
        SYSTEM_NAMESPACE,
        "secrets",
        text(&set["spec"]["phases"][0]["objects"][0]["ref"]["name"]),
    ));
    assert_eq!(
        (&secret["immutable"], &secret["type"]),
        (&json!(true), &json!("olm.operatorframework.io/object-data"))
    );
    assert_eq!(secret["metadata"]["ownerReferences"][0]["name"], "stored-1");
    assert_eq!(world.get(&deployment("stored"))["metadata"]["ownerReferences"][0]["name"], "stored-1");
    assert!(world.get(&crd("stored"))["metadata"]["ownerReferences"].is_null());
}

#[test]
fn drift_is_repaired_and_other_peoples_fields_stay() {
    let world = World::shared();
    installed(world, &[Bundle::new("drift", "1.0.0")], json!({}));
    let path = deployment("drift");
    world.kubectl(&["label", "-n", "drift", "deployment/drift", "team=blue"]);
    world.kubectl(&["rollout", "restart", "-n", "drift", "deployment/drift"]);
    world.kubectl(&["set", "image", "-n", "drift", "deployment/drift", "manager=tampered"]);
    let repaired = world.wait_until(&path, "the image", |found| container(found)["image"] != "tampered");
    assert_eq!(repaired["metadata"]["labels"]["team"], "blue");
    assert!(
        repaired["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"]
            .is_string()
    );

    world.patch(&crd("drift"), json!({"metadata": {"labels": {OWNER: null}}}));
    world.wait_until(&crd("drift"), "the label", |found| found["metadata"]["labels"][OWNER] == "drift");
    world.delete(&path);
    world.wait_until(&path, "a new Deployment", |new| {
        !new.is_null() && new["metadata"]["uid"] != repaired["metadata"]["uid"]
    });
}

#[test]
fn an_extension_outlives_its_catalog() {
    let world = World::shared();
    let extension = installed(world, &[Bundle::new("orphaned", "1.0.0")], json!({}));
    world.remove(&format!("{CATALOGS}/orphaned"));
    world.delete(&deployment("orphaned"));
    world.wait_exists(&deployment("orphaned"));
    world.patch(
        &extension,
        json!({"spec": {"install": {"preflight": {"crdUpgradeSafety": {"enforcement": "None"}}}}}),
    );
    world.wait_says(&extension, "Progressing", "Desired state reached");
    world.reaches(&extension, "1.0.0");
}

#[test]
fn a_new_version_replaces_a_stuck_one() {
    let world = World::shared();
    let (first, stuck) = pair("stuck");
    let stuck = stuck.never_ready().object(config_map("stuck-only", json!({})));
    let extension =
        installed(world, &[first, stuck, Bundle::new("stuck", "3.0.0").replaces("1.0.0")], json!({}));
    world.pin(&extension, "2.0.0");
    let waiting = world.wait_says(&extension, "Ready", "Deployment.apps/v1 stuck/stuck");
    assert_eq!(condition(&waiting, "Reconciling")["status"], "True");
    assert_eq!(world.installed_version(&extension).as_deref(), Some("1.0.0"));
    assert_eq!(waiting["status"]["activeRevisions"].as_array().unwrap().len(), 2);
    world.pin(&extension, "3.0.0");
    world.reaches(&extension, "3.0.0");
    world.wait_gone(&core("stuck", "configmaps", "stuck-only"));
}

#[test]
fn an_object_whose_immutable_field_changes_is_recreated() {
    let world = World::shared();
    let (old, new) = pair("selector");
    let labels = json!({"app": "renamed"});
    let new = new.deployment_spec(
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}),
    );
    let extension = installed(world, &[old, new], json!({}));
    world.pin(&extension, "2.0.0");
    world.reaches(&extension, "2.0.0");
    assert_eq!(world.get(&deployment("selector"))["spec"]["selector"]["matchLabels"], labels);
}

#[test]
fn a_secret_that_has_gained_keys_is_not_recreated() {
    let world = World::shared();
    let secret =
        |type_| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "type": type_});
    let (old, new) = pair("retyped");
    let extension =
        installed(world, &[old.object(secret("Opaque")), new.object(secret("example.com/keys"))], json!({}));
    let path = core("retyped", "secrets", "keys");
    world.patch(&path, json!({"stringData": {"generated": "the only copy"}}));
    world.pin(&extension, "2.0.0");
    world.wait_says(&extension, "Progressing", "Secret retyped/keys");
    assert!(world.get(&path)["data"]["generated"].is_string());
    world.patch(&path, json!({"data": null}));
    world.reaches(&extension, "2.0.0");
}

#[test]
fn an_invalid_replacement_leaves_the_running_object_alone() {
    let world = World::shared();
    let (old, new) = pair("mismatch");
    let extension = installed(
        world,
        &[old, new.deployment_spec(json!({"selector": {"matchLabels": {"app": "other"}}}))],
        json!({}),
    );
    let uid = world.get(&deployment("mismatch"))["metadata"]["uid"].clone();
    world.pin(&extension, "2.0.0");
    world.wait_says(&extension, "Progressing", "does not match template");
    assert_eq!(world.get(&deployment("mismatch"))["metadata"]["uid"], uid);
}

#[test]
fn only_five_earlier_revisions_are_kept() {
    let world = World::shared();
    let versions: Vec<_> = (0..8).map(|minor| format!("1.{minor}.0")).collect();
    let extension = installed(
        world,
        &Bundle::chain("history", &versions.iter().map(String::as_str).collect::<Vec<_>>()),
        json!({}),
    );
    world.pin(&extension, "1.x");
    world.reaches(&extension, "1.7.0");
    until("pruning", || world.list(&format!("{OBJECT_SETS}?labelSelector={OWNER}=history")).len() == 6);
    assert!(!world.exists(&revision("history", 2)) && world.exists(&revision("history", 3)));
}

#[test]
fn an_object_of_an_unserved_kind_waits_for_its_api() {
    let world = World::shared();
    let monitor = json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "PodMonitor", "metadata": {"name": "m"}, "spec": {"misspelt": 1}});
    let sample =
        json!({"apiVersion": "monitored.example.com/v1", "kind": "Widget", "metadata": {"name": "sample"}});
    let extension =
        installed(world, &[Bundle::new("monitored", "1.0.0").object(monitor).object(sample)], json!({}));
    let omitted = world.get(&extension)["status"]["omitted"].to_string();
    assert!(omitted.contains("PodMonitor m") && omitted.contains("Widget"), "{omitted}");

    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object"}}}});
    let spec = json!({
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": "PodMonitor", "plural": "podmonitors"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    world.create(CRDS, json!({"metadata": {"name": "podmonitors.monitoring.coreos.com"}, "spec": spec}));
    world.wait_exists("/apis/monitoring.coreos.com/v1/namespaces/monitored/podmonitors/m");
    world.wait_until(&extension, "status", |found| {
        !found["status"]["omitted"].to_string().contains("PodMonitor")
    });
}

#[test]
fn many_objects_and_a_large_crd_install() {
    let world = World::shared();
    let field = |i| (format!("field{i}"), json!({"type": "string", "description": "words ".repeat(200)}));
    let schema =
        json!({"type": "object", "properties": (0..900).map(field).collect::<serde_json::Map<_, _>>()});
    let bundle = (0..60).fold(Bundle::new("large", "1.0.0").widget_schema(schema), |bundle, i| {
        bundle.object(config_map(&format!("part-{i}"), json!({})))
    });
    let extension = installed(world, &[bundle], json!({}));
    assert_eq!(world.list(&format!("/api/v1/namespaces/large/configmaps?labelSelector={OWNER}")).len(), 60);
    world.remove(&extension);
}

#[test]
fn an_api_has_one_owner() {
    let world = World::shared();
    installed(world, &[Bundle::new("owner", "1.0.0")], json!({}));
    let before = world.get(&crd("owner"));
    let rival = start(
        world,
        &[Bundle::new("rival", "1.0.0").group("owner.example.com")],
        json!({"install": {"adopt": true}}),
    );
    world.wait_says(&rival, "Progressing", "widgets.owner.example.com belongs to \"owner\"");
    world.remove(&rival);
    let twin = world.install_as("owner-twin", "owner", "owner", json!({"uninstall": {"data": "Delete"}}));
    world.wait_says(&twin, "Progressing", "revision object collisions");
    world.remove(&twin);
    assert_eq!(world.get(&crd("owner")), before);
}

#[test]
fn a_name_too_long_for_a_label_works() {
    let world = World::shared();
    world.publish("lengthy", &[Bundle::new("lengthy", "1.0.0")]);
    world.namespace("lengthy");
    let selector = json!({"matchLabels": {"olm.operatorframework.io/metadata.name": "lengthy"}});
    let source =
        json!({"sourceType": "Catalog", "catalog": {"packageName": "lengthy", "selector": selector}});
    let extension = world.create(
        olm_e2e::EXTENSIONS,
        json!({
            "apiVersion": "olm.operatorframework.io/v1",
            "kind": "ClusterExtension",
            "metadata": {"name": "long.".repeat(30) + "name"},
            "spec": {"namespace": "lengthy", "source": source},
        }),
    );
    world.reaches(&extension, "1.0.0");
    world.remove(&extension);
    stays("it is gone", || !world.exists(&deployment("lengthy")));
}

#[test]
fn a_lost_secret_of_a_revision_is_written_again() {
    let world = World::shared();
    installed(world, &[Bundle::new("amnesia", "1.0.0")], json!({}));
    world.delete(&format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/secrets?labelSelector={OWNER}=amnesia"));
    world.delete(&deployment("amnesia"));
    world.wait_exists(&deployment("amnesia"));
    assert!(!world.exists(&revision("amnesia", 2)));
}
