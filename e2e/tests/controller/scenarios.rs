//! Upstream's scenarios that no other story covers. docs/contributing/testing.md has the whole list.

use olm_e2e::{Bundle, CATALOGS, CRDS, Image, OBJECT_SETS, World, catalog_blobs, condition, json, until};

use crate::fixtures::*;

#[test]
fn a_package_in_two_catalogs_waits_for_one_to_rank_higher() {
    let world = World::shared();
    let catalogs = ["tied-a", "tied-b"];
    for catalog in catalogs {
        world.publish(catalog, &[Bundle::new("tied", "1.0.0")]);
    }
    let both = json!({"key": "olm.operatorframework.io/metadata.name", "operator": "In", "values": catalogs});
    let selector = json!({"matchLabels": null, "matchExpressions": [both]});
    let extension = world.install("", "tied", json!({"source": {"catalog": {"selector": selector}}}));
    let found = world.wait_says(&extension, "Progressing", "in multiple catalogs with the same priority");
    assert_eq!(condition(&found, "Progressing")["reason"], "Retrying");
    world.patch(&format!("{CATALOGS}/tied-b"), json!({"spec": {"priority": 1}}));
    assert_eq!(world.reaches(&extension, "1.0.0")["status"]["install"]["catalog"], "tied-b");
}

#[test]
fn a_bundles_properties_are_noted_on_its_revision() {
    let world = World::shared();
    let properties = "properties:\n- type: colour\n  value: teal\n";
    installed(
        world,
        &[Bundle::new("noted", "1.0.0").file("metadata/properties.yaml", properties)],
        json!({}),
    );
    let annotations = &world.get(&revision("noted", 1))["metadata"]["annotations"];
    assert_eq!(annotations["olm.properties"], r#"[{"type":"colour","value":"teal"}]"#);
}

#[test]
fn a_version_without_an_edge_needs_self_certification() {
    let world = World::shared();
    let mut bundles = Bundle::chain("leaper", &["1.0.0", "1.0.1", "1.2.0"]);
    // The same manifests under another version.
    bundles.push(Bundle { csv: bundles[2].csv.clone(), ..Bundle::new("leaper", "1.0.4") });
    let extension = installed(world, &bundles, json!({}));
    world.pin(&extension, "1.2.0");
    let refusal = r#"error upgrading from currently installed version "1.0.0": no bundles found for package "leaper" matching version "1.2.0""#;
    world.wait_says(&extension, "Progressing", refusal);

    world.patch(
        &extension,
        json!({"spec": {"source": {"catalog": {"upgradeConstraintPolicy": "SelfCertified"}}}}),
    );
    world.reaches(&extension, "1.2.0");
    world.pin(&extension, "1.0.4");
    world.reaches(&extension, "1.0.4");
    assert!(world.exists(&revision("leaper", 3)));
}

#[test]
fn an_unpinned_extension_follows_its_catalogs_reference_and_tag() {
    let world = World::shared();
    let bundles = Bundle::chain("follower", &["1.0.0", "1.1.0", "1.2.0"]);
    world.publish("follower", &bundles[..1]);
    let extension = world.install("follower", "follower", json!({}));
    world.reaches(&extension, "1.0.0");
    let push = |count: usize| {
        let image = Image::of_blobs(&catalog_blobs(&world.registry, &bundles[..count]));
        world.registry.push("catalogs/follower:moving", &image).tagged
    };
    world.point_catalog("follower", &push(2));
    world.reaches(&extension, "1.1.0");
    push(3);
    // The shortest poll is a minute. A change to the spec looks at the tag now.
    world.patch(
        &format!("{CATALOGS}/follower"),
        json!({"spec": {"source": {"image": {"pollIntervalMinutes": 1}}}}),
    );
    world.reaches(&extension, "1.2.0");
}

#[test]
fn an_extension_reports_the_deadline_of_each_stuck_version() {
    let world = World::shared();
    // Ten minutes is the least that the CRDs allow.
    let minimum =
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/progressDeadlineMinutes/minimum";
    for plural in ["clusterobjectsets", "clusterextensions"] {
        let patch = json!([{"op": "replace", "path": minimum, "value": 0}]).to_string();
        let request = world.request("PATCH", &format!("{CRDS}/{plural}.olm.operatorframework.io"));
        assert_eq!(request.body("application/json-patch+json", patch).send().status, 200);
    }
    let bundles = <[Bundle; 2]>::from(pair("tardy")).map(Bundle::never_ready);
    let extension = start(world, &bundles, json!({}));
    until("the lower minimum", || {
        let patch = json!({"spec": {"progressDeadlineMinutes": 0}}).to_string();
        world.request("PATCH", &extension).body("application/merge-patch+json", patch).send().status == 200
    });
    for version in ["1.0.0", "2.0.0"] {
        world.pin(&extension, version);
        let found = world.wait_says(
            &extension,
            "Progressing",
            &format!("Last status: Revision {version} is rolling out."),
        );
        assert_eq!(condition(&found, "Stalled")["status"], "True");
        assert_eq!(condition(&found, "Progressing")["reason"], "ProgressDeadlineExceeded");
    }
}

#[test]
fn every_kind_of_probe_gates_a_set_which_can_be_archived_while_it_waits() {
    let world = World::shared();
    world.namespace("probed");
    let mut workload = Bundle::new("probed", "1.0.0").csv["spec"]["install"]["spec"]["deployments"][0].take();
    workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": workload["spec"]});
    let [equal, unequal] = ["1", "2"].map(|b| config_map("", json!({"a": "1", "b": b})));
    let phases =
        [("workload", workload), ("equal", equal), ("unequal", unequal)].map(|(name, mut object)| {
            object["metadata"] = json!({"name": name, "namespace": "probed", "labels": {"phase": name}});
            json!({"name": name, "objects": [{"object": object}]})
        });
    let probe = |operator: &str, assertions| {
        let expression = json!({"key": "phase", "operator": operator, "values": ["workload"]});
        json!({"selector": {"type": "Label", "label": {"matchExpressions": [expression]}}, "assertions": assertions})
    };
    let available =
        json!({"type": "ConditionEqual", "conditionEqual": {"type": "Available", "status": "True"}});
    let one = json!({"type": "FieldValue", "fieldValue": {"fieldPath": "data.a", "value": "1"}});
    let same = json!({"type": "FieldsEqual", "fieldsEqual": {"fieldA": "data.a", "fieldB": "data.b"}});
    let spec = json!({
        "lifecycleState": "Active", "revision": 1, "collisionProtection": "Prevent", "phases": phases,
        "progressionProbes": [probe("In", json!([available])), probe("NotIn", json!([one, same]))],
    });
    let set = json!({"apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterObjectSet", "metadata": {"name": "probed"}, "spec": spec});
    let set = world.create(OBJECT_SETS, set);
    world.wait_says(&set, "Available", r#"probed/unequal: "data.a" is "1", and "data.b" is "2""#);
    world.patch(&set, json!({"spec": {"lifecycleState": "Archived"}}));
    world.wait_until(&set, "Archived", |set| condition(set, "Progressing")["reason"] == "Archived");
    world.wait_gone(&core("probed", "configmaps", "equal"));
}

#[test]
fn a_foreign_deployment_is_waited_out() {
    let world = World::shared();
    let bundle = Bundle::new("squatted", "1.0.0");
    let spec = &bundle.csv["spec"]["install"]["spec"]["deployments"][0]["spec"];
    world.namespace("squatted");
    let squatter = json!({"metadata": {"name": "squatted"}, "spec": spec});
    let squatter = world.create("/apis/apps/v1/namespaces/squatted/deployments", squatter);
    let extension = start(world, &[bundle], json!({}));
    let found = world.wait_says(&extension, "Progressing", "squatted/squatted");
    assert_eq!(condition(&found, "Progressing")["reason"], "Retrying");
    assert_eq!(condition(&found, "Installed")["status"], "False");
    world.delete(&squatter);
    world.reaches(&extension, "1.0.0");
}

#[test]
fn the_deprecated_service_account_is_ignored_and_can_be_removed() {
    let world = World::shared();
    let spec = json!({"serviceAccount": {"name": "nobody"}});
    let extension = installed(world, &[Bundle::new("accountless", "1.0.0")], spec);
    world.patch(&extension, json!({"spec": {"serviceAccount": null}}));
    assert_eq!(world.reaches(&extension, "1.0.0")["status"]["observedGeneration"], 2);
}
