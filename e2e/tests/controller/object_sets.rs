//! ClusterObjectSets that people write.

use olm_e2e::{CRDS, OBJECT_SETS, Value, World, condition, json, stays};

use crate::fixtures::*;

fn map(namespace: &str, name: &str, state: &str) -> Value {
    let mut map = config_map(name, json!({"state": state}));
    map["metadata"] = json!({"name": name, "namespace": namespace, "labels": {"probed": "yes"}});
    map
}

fn phase(name: &str, objects: &[Value]) -> Value {
    json!({"name": name, "objects": objects.iter().map(|object| json!({"object": object})).collect::<Vec<_>>()})
}

fn create(world: &World, name: &str, labels: Value, fields: Value) -> String {
    let mut spec = json!({"lifecycleState": "Active", "revision": 1, "collisionProtection": "Prevent"});
    fields.as_object().into_iter().flatten().for_each(|(key, value)| spec[key] = value.clone());
    let metadata = json!({"name": name, "labels": labels});
    world.create(OBJECT_SETS, json!({"apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterObjectSet", "metadata": metadata, "spec": spec}))
}

fn field_probe(path: &str, value: &str) -> Value {
    let assertion = json!({"type": "FieldValue", "fieldValue": {"fieldPath": path, "value": value}});
    json!([{"selector": {"type": "Label", "label": {"matchLabels": {"probed": "yes"}}}, "assertions": [assertion]}])
}

#[test]
fn a_phase_waits_for_the_probes_of_the_one_before() {
    let world = World::shared();
    world.namespace("gated");
    let phases =
        [phase("first", &[map("gated", "first", "a")]), phase("second", &[map("gated", "second", "b")])];
    let set = create(
        world,
        "gated",
        json!({}),
        json!({"phases": phases, "progressionProbes": field_probe("metadata.labels.go", "now")}),
    );
    world.wait_says(&set, "Available", "Object ConfigMap.v1 gated/first: missing key");
    assert!(!world.exists(&core("gated", "configmaps", "second")));
    for name in ["first", "second"] {
        world.wait_exists(&core("gated", "configmaps", name));
        world.patch(&core("gated", "configmaps", name), json!({"metadata": {"labels": {"go": "now"}}}));
    }
    let done = world.wait_for(&set, "Succeeded", "True");
    assert_eq!(condition(&done, "Available")["reason"], "ProbesSucceeded");
    assert_eq!(done["status"]["observedPhases"].as_array().unwrap().len(), 2);

    world.patch(&set, json!({"spec": {"lifecycleState": "Archived"}}));
    world.wait_says(&set, "Progressing", "archived");
    assert!(!world.exists(&core("gated", "configmaps", "first")));
}

#[test]
fn a_set_can_bring_its_own_namespace_and_api() {
    let world = World::shared();
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "brought"}});
    let widget = json!({"apiVersion": "brought.example.com/v1", "kind": "Widget", "metadata": {"name": "w", "namespace": "brought"}});
    let phases =
        [phase("base", &[namespace, olm_e2e::Bundle::new("brought", "1.0.0").crd]), phase("rest", &[widget])];
    let set = create(world, "brought", json!({}), json!({"phases": phases}));
    world.wait_for(&set, "Succeeded", "True");
    assert!(world.exists("/apis/brought.example.com/v1/namespaces/brought/widgets/w"));
    world.remove(&set);
    stays("the data", || {
        world.get("/api/v1/namespaces/brought")["status"]["phase"] == "Active"
            && world.exists("/apis/brought.example.com/v1/namespaces/brought/widgets/w")
    });
}

#[test]
fn a_later_revision_takes_over_and_archives_the_earlier() {
    let world = World::shared();
    world.namespace("heirs");
    let labels = json!({OWNER: "heirs"});
    let first = create(
        world,
        "heirs-a",
        labels.clone(),
        json!({"phases": [phase("all", &[map("heirs", "both", "1"), map("heirs", "old", "1")])]}),
    );
    world.wait_for(&first, "Succeeded", "True");
    let uid = world.get(&core("heirs", "configmaps", "both"))["metadata"]["uid"].clone();
    create(
        world,
        "heirs-b",
        labels,
        json!({"revision": 2, "phases": [phase("all", &[map("heirs", "both", "2")])]}),
    );
    world.wait_says(&first, "Progressing", "archived");
    let both = world.get(&core("heirs", "configmaps", "both"));
    assert_eq!((&both["metadata"]["uid"], &both["data"]["state"]), (&uid, &json!("2")));
    assert!(!world.exists(&core("heirs", "configmaps", "old")));
}

#[test]
fn collision_protection_says_what_may_be_taken_and_a_refused_phase_writes_nothing() {
    let world = World::shared();
    world.namespace("protected");
    world.create("/api/v1/namespaces/protected/configmaps", map("protected", "taken", "theirs"));
    let phases =
        json!([phase("all", &[map("protected", "free", "ours"), map("protected", "taken", "ours")])]);
    let careful = create(world, "careful", json!({}), json!({"phases": phases}));
    world.wait_says(&careful, "Progressing", "revision object collisions");
    assert!(!world.exists(&core("protected", "configmaps", "free")));
    world.remove(&careful);

    let bold =
        create(world, "bold", json!({}), json!({"phases": phases, "collisionProtection": "IfNoController"}));
    world.wait_for(&bold, "Succeeded", "True");
    assert_eq!(world.get(&core("protected", "configmaps", "taken"))["data"]["state"], "ours");
}

#[test]
fn referenced_secrets_must_be_immutable_and_stay_the_same() {
    let world = World::shared();
    world.namespace("referred");
    let write = |state: &str, immutable: bool| {
        world.remove(&core("referred", "secrets", "objects"));
        let data = json!({"map": map("referred", "from-secret", state).to_string()});
        world.create(
            "/api/v1/namespaces/referred/secrets",
            json!({"metadata": {"name": "objects"}, "immutable": immutable, "stringData": data}),
        );
    };
    write("original", false);
    let objects = [json!({"ref": {"namespace": "referred", "name": "objects", "key": "map"}})];
    let set = create(world, "referred", json!({}), json!({"phases": [{"name": "all", "objects": objects}]}));
    world.wait_says(
        &set,
        "Progressing",
        "not immutable (referenced secrets must have immutable set to true): referred/objects",
    );
    for (round, (state, says)) in
        [("original", "rolled out"), ("forged", "phase(s) has changed"), ("original", "rolled out")]
            .iter()
            .enumerate()
    {
        write(state, true);
        world.patch(&set, json!({"metadata": {"annotations": {"round": round.to_string()}}}));
        world.wait_says(&set, "Progressing", says);
        assert_eq!(world.get(&core("referred", "configmaps", "from-secret"))["data"]["state"], "original");
    }
}

#[test]
fn a_rollout_past_its_deadline_says_so_and_can_still_succeed() {
    let world = World::shared();
    world.namespace("overdue");
    // Ten minutes is the least that the CRD allows, and too long for a test.
    let minimum =
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/progressDeadlineMinutes/minimum";
    let patch = json!([{"op": "replace", "path": minimum, "value": 0}]).to_string();
    let definition = format!("{CRDS}/clusterobjectsets.olm.operatorframework.io");
    assert_eq!(
        world.request("PATCH", &definition).body("application/json-patch+json", patch).send().status,
        200
    );
    let phases = [phase("all", &[map("overdue", "late", "a")])];
    let set = create(
        world,
        "overdue",
        json!({}),
        json!({"phases": phases, "progressionProbes": field_probe("data.go", "now")}),
    );
    olm_e2e::until("the lower minimum", || {
        let patch = json!({"spec": {"progressDeadlineMinutes": 0}}).to_string();
        world.request("PATCH", &set).body("application/merge-patch+json", patch).send().status == 200
    });
    let found = world.wait_says(
        &set,
        "Progressing",
        "Revision has not rolled out for 0 minute(s). Last status: Revision 1 is rolling out.",
    );
    assert_eq!(condition(&found, "Progressing")["reason"], "ProgressDeadlineExceeded");
    world.patch(&core("overdue", "configmaps", "late"), json!({"data": {"go": "now"}}));
    world.wait_for(&set, "Succeeded", "True");
}
