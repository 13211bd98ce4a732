//! Leaving OLM v0. Its objects are made as it leaves them; its controllers don't run here.

use std::fs;

use olm_e2e::{Bundle, CRDS, Image, Value, World, catalog_blobs, json, scratch_dir};

use crate::fixtures::{extension, says, words};

const V0: &str = "/apis/operators.coreos.com/v1alpha1/namespaces";
const CLUSTER_ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
const PROXY: &str = "http://ann:hunter2@proxy.invalid:3128";
const OLM_OPERATOR: &str = "/apis/apps/v1/namespaces/olm/deployments/olm-operator";

fn create(world: &World, kind: &str, namespace: &str, name: &str, mut object: Value) -> String {
    world.namespace(namespace);
    (object["apiVersion"], object["kind"]) = (json!("operators.coreos.com/v1alpha1"), json!(kind));
    object["metadata"]["name"] = name.into();
    world.create(&format!("{V0}/{namespace}/{}s", kind.to_lowercase()), object)
}

fn install_v0(world: &World, bundles: &[Bundle]) {
    for kind in ["CatalogSource", "Subscription", "OperatorGroup", "ClusterServiceVersion"] {
        let plural = format!("{}s", kind.to_lowercase());
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]);
        let spec = json!({"group": "operators.coreos.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
        let crd = world.create(
            CRDS,
            json!({"metadata": {"name": format!("{plural}.operators.coreos.com")}, "spec": spec}),
        );
        world.wait_for(&crd, "Established", "True");
    }
    let image = world
        .registry
        .push("heritage:latest", &Image::of_blobs(&catalog_blobs(&world.registry, bundles)))
        .tagged;
    create(
        world,
        "CatalogSource",
        "olm",
        "heritage",
        json!({"spec": {"sourceType": "grpc", "image": image}}),
    );
}

fn start_v0(world: &World) {
    let spec = &Bundle::new("olm-operator", "1.0.0").csv["spec"]["install"]["spec"]["deployments"][0]["spec"];
    world.create(
        "/apis/apps/v1/namespaces/olm/deployments",
        json!({"metadata": {"name": "olm-operator"}, "spec": spec}),
    );
}

/// Runs the bundle in a namespace of its package's name, and gives the path of its CSV.
fn subscribe(world: &World, bundle: &Bundle, phase: &str) -> String {
    let (package, name) = (&bundle.package, bundle.name());
    let spec = json!({
        "name": package, "source": "heritage", "sourceNamespace": "olm",
        "installPlanApproval": "Manual", "config": {"env": [{"name": "MOOD", "value": "calm"}]},
    });
    create(world, "Subscription", package, package, json!({"spec": spec, "status": {"installedCSV": name}}));
    create(world, "OperatorGroup", package, "all", json!({"spec": {}}));
    let metadata = json!({"finalizers": ["operators.coreos.com/csv-cleanup"]});
    let csv = json!({"metadata": metadata, "spec": bundle.csv["spec"], "status": {"phase": phase}});
    let csv = create(world, "ClusterServiceVersion", package, &name, csv);
    let uid = &world.get(&csv)["metadata"]["uid"];
    let owners = json!([{"apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion", "name": name, "uid": uid}]);
    let labels =
        json!({"olm.owner": name, "olm.owner.namespace": package, "olm.owner.kind": "ClusterServiceVersion"});
    let owned = json!({"name": package, "labels": labels, "ownerReferences": owners});
    let mut deployment = bundle.csv["spec"]["install"]["spec"]["deployments"][0]["spec"].clone();
    deployment["template"]["spec"]["containers"][0]["env"] = json!([{"name": "HTTPS_PROXY", "value": PROXY}]);
    world.create(
        &format!("/apis/apps/v1/namespaces/{package}/deployments"),
        json!({"metadata": owned, "spec": deployment}),
    );
    for plural in ["serviceaccounts", "configmaps"] {
        world.create(&format!("/api/v1/namespaces/{package}/{plural}"), json!({"metadata": owned}));
    }
    world.create(CLUSTER_ROLES, json!({"metadata": {"name": format!("{name}-5f7d"), "labels": labels}}));
    world.wait_for(&world.create(CRDS, bundle.crd.clone()), "Established", "True");
    csv
}

#[test]
fn a_running_operator_is_adopted_with_its_data_and_an_interrupted_migration_goes_on() {
    let (world, plugin, directory) = (World::shared(), World::shared().plugin(), scratch_dir("backup"));
    let bundles = Bundle::chain("heirloom", &["1.0.0", "1.1.0"]);
    install_v0(
        world,
        &[&bundles[..], &[Bundle::new("wreck", "1.0.0"), Bundle::new("fossil", "2.0.0")]].concat(),
    );
    let csv = subscribe(world, &bundles[0], "Succeeded");
    let staying = [("wreck", "Failed"), ("fossil", "Succeeded")]
        .map(|(name, phase)| subscribe(world, &Bundle::new(name, "1.0.0"), phase));
    let deployment = "/apis/apps/v1/namespaces/heirloom/deployments/heirloom";
    let widget = world.create_widget("heirloom", "silver", json!({}));
    let before = [world.get(&widget), world.get(deployment)];

    says(&plugin.fails(&words("migrate --yes")), &["no Deployment olm-operator", "--olm-v0-stopped"]);
    plugin.exits(3, &words("migrate --dry-run --olm-v0-stopped"));
    start_v0(world);
    says(&plugin.fails(&words("migrate hairloom")), &["no Subscription", "\"heirloom\"?"]);
    says(&plugin.ok(&words("migrate heirloom -o yaml")), &["packageName: heirloom"]);
    says(
        &plugin.exits(3, &words("migrate --dry-run")).stdout,
        &["becomes extension heirloom at 1.0.0", "olm/olm-operator", "phase \"Failed\""],
    );
    // The catalog lacks the version that this one runs. The real run skips it for that too.
    says(
        &plugin.exits(3, &words("migrate fossil --dry-run")).stdout,
        &["Skip:\n  Subscription fossil/fossil: "],
    );
    plugin.ok(&words("migrate heirloom --dry-run"));
    assert!(!world.exists(&format!("{}/heritage", olm_e2e::CATALOGS)));
    create(world, "CatalogSource", "tenant", "stray", json!({"spec": {"image": "registry.invalid/stray:1"}}));
    says(&plugin.exits(3, &words("migrate --dry-run")).stdout, &["CatalogSource tenant/stray is left out"]);
    says(&plugin.fails(&["migrate"]), &["--yes"]);
    assert!(!world.exists(&extension("heirloom")));

    // A stranger's finalizer holds the CSV, so the run can be killed in the middle.
    world.patch(
        &csv,
        json!({"metadata": {"finalizers": ["operators.coreos.com/csv-cleanup", "example.com/hold"]}}),
    );
    let backup = directory.path().join("first.json");
    let mut first = plugin
        .command(&["migrate", "--yes", "--backup", &backup.to_string_lossy()])
        .spawn()
        .expect("it starts");
    world.wait_until(&csv, "its deletion", |csv| !csv["metadata"]["deletionTimestamp"].is_null());
    first.kill().and_then(|()| first.wait()).expect("it ends");
    assert_eq!(world.get(OLM_OPERATOR)["spec"]["replicas"], 0);
    says(
        &fs::read_to_string(backup).expect("there is a backup"),
        &["\"Subscription\"", "csv-cleanup", "heirloom.v1.0.0-5f7d"],
    );
    olm_e2e::until("the hold to go", || {
        let finalizers = world.get(&csv)["metadata"]["finalizers"].clone();
        let rest: Vec<_> = finalizers.as_array().into_iter().flatten().filter(|it| *it == "orphan").collect();
        let patch = json!([{"op": "test", "path": "/metadata/finalizers", "value": finalizers}, {"op": "replace", "path": "/metadata/finalizers", "value": rest}]);
        world.request("PATCH", &csv).body("application/json-patch+json", patch.to_string()).succeeds()
    });

    let output = plugin
        .command(&words("migrate --yes --backup first.json"))
        .current_dir(directory.path())
        .output()
        .expect("it starts");
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    says(&said, &["heirloom 1.0.0 is ready", "Subscription fossil/fossil: ", "Subscription wreck/wreck: "]);
    assert_eq!(output.status.code(), Some(3));
    assert_eq!(world.get(&widget), before[0]);
    assert_eq!(world.get(&extension("heirloom"))["spec"]["source"]["catalog"]["channels"], json!(["stable"]));
    let adopted = world.get(deployment);
    assert_eq!(adopted["metadata"]["uid"], before[1]["metadata"]["uid"]);
    says(&adopted["spec"]["template"]["spec"]["containers"][0]["env"].to_string(), &["MOOD", PROXY]);
    assert!(!said.contains("hunter2") && !world.get(&extension("heirloom")).to_string().contains("hunter2"));
    assert!(world.exists("/api/v1/namespaces/heirloom/configmaps/heirloom"));
    assert!(!world.exists(&csv) && !world.exists(&format!("{CLUSTER_ROLES}/heirloom.v1.0.0-5f7d")));
    assert!(
        staying.iter().all(|csv| world.exists(csv))
            && world.exists(&format!("{CLUSTER_ROLES}/fossil.v1.0.0-5f7d"))
    );
    assert_eq!(world.get(OLM_OPERATOR)["spec"]["replicas"], 1);
    world.wait_until(&extension("heirloom"), "an offer", |it| {
        it["status"]["availableUpgrade"]["version"] == "1.1.0"
    });
}

#[test]
fn manifests_are_converted_without_a_cluster() {
    let manifests = "\u{feff}# From Git
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {name: hub, namespace: olm}
spec: {image: registry.invalid/hub:latest, priority: 3, updateStrategy: {registryPoll: {interval: 1h30m}}}
---
---
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {name: remote, namespace: olm}
spec: {address: 'registry.invalid:50051'}
---
apiVersion: v1
kind: List
items:
- {apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {name: g, namespace: a}, spec: {targetNamespaces: [x, z]}}
- apiVersion: operators.coreos.com/v1alpha1
  kind: Subscription
  metadata: {name: s, namespace: a}
  spec: {name: kite, channel: fast, source: hub, sourceNamespace: olm, installPlanApproval: Manual, startingCSV: kite.v1.2.3}
- {apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {name: t, namespace: b}, spec: {name: top, source: remote, sourceNamespace: olm}}
";
    let directory = scratch_dir("manifests");
    let file = directory.path().join("v0.yml");
    fs::write(&file, manifests.replace('\n', "\r\n")).expect("it is writable");
    let plugin =
        olm_e2e::Plugin { kubeconfig: directory.path().join("absent"), cache: directory.path().to_owned() };
    let ran = plugin.exits(3, &["migrate", "-f", &file.to_string_lossy(), "-o", "json"]);
    says(
        &ran.stderr,
        &[
            "skipped CatalogSource olm/remote",
            "skipped Subscription b/t: its CatalogSource remote is skipped",
        ],
    );
    let list: Value = serde_json::from_str(&ran.stdout).expect("it prints JSON");
    let [catalog, kite] = [0, 1].map(|place| &list["items"][place]["spec"]);
    assert_eq!(
        (&catalog["priority"], &catalog["source"]["image"]["pollIntervalMinutes"]),
        (&json!(3), &json!(90))
    );
    assert_eq!((&kite["namespace"], &kite["upgrade"]["approval"]), (&json!("a"), &json!("Manual")));
    assert_eq!(
        (&kite["source"]["catalog"]["version"], &kite["source"]["catalog"]["channels"]),
        (&json!("1.2.3"), &json!(["fast"]))
    );
    assert_eq!(kite["config"]["inline"], json!({"watchNamespaces": ["x", "z"]}));
}
