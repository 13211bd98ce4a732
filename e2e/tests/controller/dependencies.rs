//! Extensions that need each other, and bundles that need a certain cluster.

use olm_e2e::{Bundle, CRDS, EXTENSIONS, Value, World, condition, json, stays};

use crate::fixtures::*;

fn extension(name: &str) -> String {
    format!("{EXTENSIONS}/{name}")
}

fn automatic_deployment(name: &str) -> String {
    format!("/apis/apps/v1/namespaces/olm-{name}/deployments/{name}")
}

fn widget_api(package: &str) -> Value {
    json!({"group": format!("{package}.example.com"), "version": "v1", "kind": "Widget"})
}

#[test]
fn a_dependency_is_ready_first_and_goes_last() {
    let world = World::shared();
    let app = Bundle::new("shop", "1.0.0").requires("till", "<2.0.0");
    world.publish("shop", &[app.clone(), Bundle::new("till", "1.0.0").never_ready()]);
    let shop = world.install("shop", "shop", json!({}));
    let waiting = world.wait_says(&shop, "Progressing", "waits for its dependencies to be ready: till");
    assert_eq!(condition(&waiting, "Progressing")["reason"], "RollingOut");
    world.wait_exists(&automatic_deployment("till"));
    assert!(!world.exists(&revision("shop", 1)));

    world.publish(
        "shop",
        &[app, Bundle::new("till", "1.1.0"), Bundle::new("till", "2.0.0").replaces("1.1.0")],
    );
    assert_eq!(world.reaches(&shop, "1.0.0")["status"]["dependencies"][0]["version"], "1.1.0");
    world.wait_until(&extension("till"), "who holds it back", |till| {
        till["status"].to_string().contains("shop")
    });
    world.remove(&shop);
    world.wait_gone(&extension("till"));
}

#[test]
fn a_dependency_that_a_user_declares_stays() {
    let world = World::shared();
    let user = installed(
        world,
        &[Bundle::new("reader", "1.0.0").requires("shelf", ">=1.0.0"), Bundle::new("shelf", "1.0.0")],
        json!({}),
    );
    let shelf = world.get(&extension("shelf"));
    let manifest = json!({"apiVersion": shelf["apiVersion"], "kind": shelf["kind"], "metadata": {"name": "shelf"}, "spec": shelf["spec"]});
    world.apply(&extension("shelf"), "gitops", manifest);
    world.wait_until(&extension("shelf"), "the mark to go", |found| {
        !found["metadata"]["labels"].to_string().contains("automatic")
    });
    world.remove(&user);
    stays("the declared extension", || {
        world.get(&extension("shelf"))["metadata"]["deletionTimestamp"].is_null()
    });
    assert!(world.exists(&automatic_deployment("shelf")));
}

#[test]
fn an_orphaned_operator_keeps_its_dependencies() {
    let world = World::shared();
    let waif = installed(
        world,
        &[Bundle::new("waif", "1.0.0").requires("crutch", "1.0.0"), Bundle::new("crutch", "1.0.0")],
        json!({}),
    );
    world.remove(&format!("{waif}?propagationPolicy=Orphan"));
    stays("the dependency", || world.exists(&automatic_deployment("crutch")));
}

#[test]
fn a_cycle_installs_and_leaves_together() {
    let world = World::shared();
    let bundles = [
        Bundle::new("hen", "1.0.0").requires("egg", "1.0.0"),
        Bundle::new("egg", "1.0.0").requires("hen", "1.0.0"),
    ];
    let hen = installed(world, &bundles, json!({}));
    world.reaches(&extension("egg"), "1.0.0");
    world.remove(&hen);
    world.wait_gone(&extension("egg"));
}

#[test]
fn exact_pins_move_in_lockstep_under_the_dependents_approval() {
    let world = World::shared();
    let ((hub, next_hub), (spoke, next_spoke)) = (pair("hub"), pair("spoke"));
    let bundles = [hub.requires("spoke", "1.0.0"), next_hub.requires("spoke", "2.0.0"), spoke, next_spoke];
    let hub = installed(world, &bundles, json!({"upgrade": {"approval": "Manual"}}));
    world.pin(&hub, ">=1");
    world.wait_until(&hub, "the offer", |found| found["status"]["availableUpgrade"]["version"] == "2.0.0");
    stays("the dependency waits too", || !world.exists(&revision("spoke", 2)));
    world.patch(&hub, json!({"spec": {"upgrade": {"approvedVersion": "2.0.0"}}}));
    world.reaches(&hub, "2.0.0");
    assert_eq!(world.installed_version(&extension("spoke")).as_deref(), Some("2.0.0"));
}

#[test]
fn two_dependents_at_once_cannot_both_have_their_way() {
    let world = World::shared();
    let rivals = [
        Bundle::new("tug-a", "1.0.0").requires("rope", "1.0.0"),
        Bundle::new("tug-b", "1.0.0").requires("rope", "2.0.0"),
    ];
    world.publish(
        "tug",
        &[&rivals[..], &[Bundle::new("rope", "1.0.0"), Bundle::new("rope", "2.0.0")]].concat(),
    );
    let paths = ["tug-a", "tug-b"].map(|package| world.install("tug", package, json!({})));
    let winner = olm_e2e::until_some("a winner", || {
        paths.iter().position(|path| world.installed_version(path).is_some())
    });
    world.reaches(&extension("rope"), ["1.0.0", "2.0.0"][winner]);
    let loser = world.wait_says(&paths[1 - winner], "Progressing", "rope");
    assert!(loser["status"]["activeRevisions"].is_null());
}

#[test]
fn require_waits_for_the_user_and_a_foreign_api_will_do() {
    let world = World::shared();
    let needy = Bundle::new("needy", "1.0.0").property("olm.gvk.required", widget_api("supplier"));
    let supplier = Bundle::new("supplier", "1.0.0");
    let path = start(world, &[needy, supplier.clone()], json!({"dependencies": {"policy": "Require"}}));
    world.wait_says(&path, "Progressing", "supplier");
    world.create(CRDS, supplier.crd);
    world.reaches(&path, "1.0.0");
    assert!(!world.exists(&extension("supplier")));
}

#[test]
fn a_crd_that_a_new_version_requires_instead_of_shipping_changes_hands() {
    let world = World::shared();
    let (old, new) = pair("donor");
    let new = new.without_crd().property("olm.gvk.required", widget_api("donor"));
    let donor =
        installed(world, &[old, new, Bundle::new("heir", "1.0.0").group("donor.example.com")], json!({}));
    // No pause here: the hand-over must not wait for discovery to know of the CRD.
    let widget = world.create_widget("donor", "precious", json!({"size": 1}));
    world.pin(&donor, "2.0.0");
    world.reaches(&donor, "2.0.0");
    world.wait_says(&revision("donor", 1), "Progressing", "archived");
    assert_eq!(world.get(&crd("donor"))["metadata"]["labels"][OWNER], "heir");
    assert!(world.exists(&widget));
}

#[test]
fn a_provider_that_was_refused_gets_the_crd_once_its_owner_lets_go() {
    let world = World::shared();
    let (old, new) = pair("elder");
    let new = new.without_crd().property("olm.gvk.required", widget_api("elder"));
    let elder =
        installed(world, &[old, new, Bundle::new("junior", "1.0.0").group("elder.example.com")], json!({}));
    let widget = world.create_widget("elder", "precious", json!({"size": 1}));
    let junior = world.install("elder", "junior", json!({}));
    world.wait_says(&junior, "Progressing", "elder");
    world.pin(&elder, "2.0.0");
    world.reaches(&junior, "1.0.0");
    world.reaches(&elder, "2.0.0");
    assert_eq!(world.get(&crd("elder"))["metadata"]["labels"][OWNER], "junior");
    assert!(world.exists(&widget));
}

#[test]
fn a_version_that_the_cluster_cannot_run_is_passed_over_until_it_can() {
    let world = World::shared();
    let (old, new) = pair("picky");
    let version = world.get("/version");
    let old = old.property(
        "olm.maxKubeVersion",
        format!("{}.{}", text(&version["major"]), text(&version["minor"])).into(),
    );
    world.publish(
        "picky",
        &[old, new.property("olm.csv.metadata", json!({"nativeAPIs": [widget_api("native")]}))],
    );
    let path = world.install("picky", "picky", json!({}));
    let status = world.reaches(&path, "1.0.0")["status"].clone();
    assert!(
        status["passedOver"][0]["version"] == "2.0.0"
            && status["passedOver"].to_string().contains("nativeAPIs"),
        "{status}"
    );
    assert!(status["warnings"].to_string().contains("olm.maxKubeVersion"), "{status}");
    world.create(CRDS, Bundle::new("native", "1.0.0").crd);
    world.reaches(&path, "2.0.0");
}

#[test]
fn a_dependency_avoids_a_namespace_that_others_made_and_returns_to_its_own() {
    let world = World::shared();
    let disguise = json!({"app.kubernetes.io/managed-by": "olm.operatorframework.io"});
    world.create("/api/v1/namespaces", json!({"metadata": {"name": "olm-ledger", "labels": disguise}}));
    let bundles = [Bundle::new("clerk", "1.0.0").requires("ledger", "1.0.0"), Bundle::new("ledger", "1.0.0")];
    let clerk = installed(world, &bundles, json!({}));
    let namespace = world.get(&extension("ledger"))["spec"]["namespace"].clone();
    assert!(text(&namespace).starts_with("olm-ledger-"), "{namespace}");
    assert!(!world.exists(&automatic_deployment("ledger")));

    world.remove(&clerk);
    world.wait_gone(&extension("ledger"));
    world.reaches(&world.install("clerk", "clerk", json!({})), "1.0.0");
    assert_eq!(world.get(&extension("ledger"))["spec"]["namespace"], namespace);
}

#[test]
fn install_modes_that_the_catalog_leaves_out_are_read_from_the_bundle() {
    let world = World::shared();
    let bundles = [
        Bundle::new("baker", "1.0.0").requires("oven", "1.0.0"),
        Bundle::new("oven", "1.0.0").modes(&["OwnNamespace"]),
    ];
    let mut blobs = olm_e2e::catalog_blobs(&world.registry, &bundles);
    for properties in blobs.iter_mut().filter_map(|blob| blob.get_mut("properties")?.as_array_mut()) {
        properties.retain(|property| property["type"] != "olm.csv.metadata");
    }
    world.serve("baker", &olm_e2e::Image::of_blobs(&blobs));
    world.reaches(&world.install("baker", "baker", json!({})), "1.0.0");
    assert_eq!(world.get(&extension("oven"))["spec"]["config"]["inline"], json!({"watchNamespace": "baker"}));
}
