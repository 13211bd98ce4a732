//! Nothing that a user or an operator stored is lost by default.

use olm_e2e::{Bundle, CRDS, EXTENSIONS, Value, World, json, stays};

use crate::{fixtures::*, manifests::*};

fn widget(package: &str, name: &str, spec: Value) -> Value {
    object(&format!("{package}.example.com/v1"), "Widget", name, json!({"spec": spec}))
}

fn widgets(package: &str) -> String {
    format!("/apis/{package}.example.com/v1/namespaces/{package}/widgets")
}

/// Makes the CRD of a [`Bundle`], as if another operator had.
fn serve_widgets(world: &World, package: &str) {
    world.namespace(package);
    let crd = world.create(CRDS, Bundle::new(package, "1.0.0").crd);
    world.wait_for(&crd, "Established", "True");
}

fn owned_by(world: &World, owner: &str, mut object: Value) -> Value {
    let owner = world.get(owner);
    object["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    }]);
    object
}

#[track_caller]
fn survive(world: &World, paths: &[&String]) {
    let lives = |object: Value| !object.is_null() && object["metadata"]["deletionTimestamp"].is_null();
    stays(&format!("{paths:?} exist"), || paths.iter().all(|path| lives(world.get(path))));
}

#[test]
fn adopted_values_outlive_upgrade_uninstall_and_reinstall() {
    let world = World::shared();
    serve_widgets(world, "heirloom");
    let [applied, created] = ["applied", "created"].map(|name| core("heirloom", "secrets", name));
    world.apply(&applied, "kubectl", secret("applied", json!({"password": "mine"})));
    world.create(
        "/api/v1/namespaces/heirloom/secrets?fieldManager=helm",
        secret("created", json!({"password": "mine"})),
    );
    let settings = world
        .create("/api/v1/namespaces/heirloom/configmaps", config_map("settings", json!({"mode": "mine"})));
    let database = world.create_widget("heirloom", "database", json!({"size": 9}));
    let objects = |value: &str| {
        [
            secret("applied", json!({"password": value})),
            secret("created", json!({"password": value})),
            config_map("settings", json!({"mode": value, "version": value})),
            widget("heirloom", "database", json!({"size": value.len()})),
        ]
    };
    let check = |version: &str| {
        assert_eq!([&applied, &created].map(|it| world.get(it)["data"]["password"].clone()), ["bWluZQ=="; 2]);
        assert_eq!(world.get(&settings)["data"], json!({"mode": "mine", "version": version}));
        assert_eq!(world.get(&database)["spec"]["size"], 9);
    };
    let extension = ship(world, "heirloom", "1.0.0", &objects("one"));
    world.patch(&extension, json!({"spec": {"install": {"adopt": true}}}));
    world.reaches(&extension, "1.0.0");
    check("one");
    shipped(world, "heirloom", "2.0.0", &objects("second"));
    check("second");
    world.remove(&extension);
    check("second");
    shipped(world, "heirloom", "3.0.0", &objects("third"));
    check("third");
}

#[test]
fn status_names_the_data_that_an_upgrade_left_and_a_request_deletes_it() {
    let world = World::shared();
    serve_widgets(world, "attic");
    let stays_shipped = config_map("marker", json!({}));
    let objects = [
        stays_shipped.clone(),
        config_map("untouched", json!({"a": "1"})),
        config_map("filled", json!(null)),
        secret("login", json!({"password": "shipped"})),
        widget("attic", "database", json!({"size": 1})),
    ];
    let extension = shipped(world, "attic", "1.0.0", &objects);
    let (filled, login) = (core("attic", "configmaps", "filled"), core("attic", "secrets", "login"));
    assert_eq!(world.list(&widgets("attic")).len(), 1, "a kind is not left out because its CRD is new");
    edit(world, "operator", &filled, json!({"data": {"id": "7"}}));
    world.apply(&login, "kubectl", secret("login", json!({"password": "mine"})));
    shipped(world, "attic", "2.0.0", &objects);
    shipped(world, "attic", "3.0.0", &[stays_shipped]);
    world.wait_gone(&core("attic", "configmaps", "untouched"));
    world.wait_until(&extension, "all that is kept", |it| {
        let kept = it["status"]["kept"].to_string();
        ["filled", "login", "database"].iter().all(|name| kept.contains(name)) && !kept.contains("untouched")
    });
    assert_eq!(world.get(&filled)["data"]["id"], "7");
    assert_eq!(world.get(&login)["data"]["password"], "bWluZQ==");

    world.delete(&filled);
    world.wait_until(&extension, "one less", |it| {
        it["status"]["kept"].as_array().is_some_and(|it| it.len() == 2)
    });
    world.patch(&extension, json!({"spec": {"uninstall": {"data": "Delete"}}}));
    world.remove(&extension);
    assert!(!world.exists(&login) && world.list(&widgets("attic")).is_empty());
}

#[test]
fn what_a_workload_owns_outlives_its_recreation_and_its_removal() {
    let world = World::shared();
    serve_widgets(world, "landlord");
    let objects = |app: &str| {
        let labels = json!({"app": app});
        let pods = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        let rule = json!({"apiGroups": ["landlord.example.com"], "resources": ["*"], "verbs": ["*"]});
        let role = object("rbac.authorization.k8s.io/v1", "Role", "operator", json!({"rules": [rule]}));
        [workload("Deployment", "operator", pods), role]
    };
    let extension = shipped(world, "landlord", "1.0.0", &objects("old"));
    let operator = apps("landlord", "deployments", "operator");
    let make = |collection: &str, object| world.create(collection, owned_by(world, &operator, object));
    let make_data = |name: &str| {
        let claim = object("v1", "PersistentVolumeClaim", name, json!({"spec": claim_spec("1Gi")}));
        [
            make("/api/v1/namespaces/landlord/secrets", secret(name, json!({"key": "only copy"}))),
            make("/api/v1/namespaces/landlord/persistentvolumeclaims", claim),
            make(&widgets("landlord"), widget("landlord", name, json!({}))),
        ]
    };
    let replicas =
        || make("/apis/apps/v1/namespaces/landlord/replicasets", workload("ReplicaSet", "pods", json!({})));
    let (first, old_pods) = (make_data("first"), replicas());
    shipped(world, "landlord", "2.0.0", &objects("new"));
    world.wait_gone(&old_pods);
    let (second, new_pods) = (make_data("second"), replicas());
    world.remove(&extension);
    world.wait_gone(&new_pods);
    survive(world, &Vec::from_iter(first.iter().chain(&second)));
}

#[test]
fn a_stateful_sets_claims_go_only_on_request() {
    let world = World::shared();
    let set = |size| {
        let spec = json!({
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec(size)}],
        });
        [workload("StatefulSet", "db", spec)]
    };
    let db = apps("vault", "statefulsets", "db");
    let roll_out = |version, size| {
        let extension = ship(world, "vault", version, &set(size));
        world.wait_until(&db, "the new template", |it| {
            it["spec"]["volumeClaimTemplates"].to_string().contains(size)
        });
        report(world, &db, 1, pods(1, 1));
        world.reaches(&extension, version);
        extension
    };
    let claim = |name| {
        let claim = object("v1", "PersistentVolumeClaim", name, json!({"spec": claim_spec("1Gi")}));
        world.create("/api/v1/namespaces/vault/persistentvolumeclaims", owned_by(world, &db, claim))
    };
    roll_out("1.0.0", "1Gi");
    let first = claim("data-db-0");
    let extension = roll_out("2.0.0", "2Gi");
    let second = claim("data-db-1");
    world.remove(&extension);
    survive(world, &[&first, &second]);

    roll_out("2.0.0", "2Gi");
    world.patch(&extension, json!({"spec": {"uninstall": {"data": "Delete"}}}));
    world.remove(&extension);
    [first, second].iter().for_each(|claim| world.wait_gone(claim));
}

#[test]
fn a_crd_is_checked_before_a_repair_and_a_resume() {
    let world = World::shared();
    let extension = installed(world, &[Bundle::new("mended", "1.0.0")], json!({}));
    let widen = |field: &str| {
        let schema =
            json!({"type": "object", "properties": {"size": {"type": "integer"}, field: {"type": "string"}}});
        let versions = &Bundle::new("mended", "1.0.0").widget_schema(schema).crd["spec"]["versions"];
        edit(world, "kubectl-edit", &crd("mended"), json!({"spec": {"versions": versions}}));
    };
    let has = |field| world.get(&crd("mended"))["spec"].to_string().contains(field);
    widen("unused");
    olm_e2e::until("a repair that loses nothing", || !has("unused"));

    world.patch(&extension, json!({"spec": {"paused": true}}));
    world.wait_until(&extension, "the pause", |it| {
        olm_e2e::condition(it, "Progressing")["reason"] == "Paused"
    });
    widen("colour");
    let stored = world.create_widget("mended", "painted", json!({}));
    olm_e2e::until("the new schema", || {
        world.patch(&stored, json!({"spec": {"colour": "red"}}))["spec"]["colour"] == "red"
    });
    world.patch(&extension, json!({"spec": {"paused": false}}));
    world.wait_until(&extension, "a warning", |it| it["status"]["warnings"].to_string().contains("colour"));
    world.reaches(&extension, "1.0.0");
    assert!(has("colour"));
}

#[test]
fn a_renamed_crd_replaces_its_predecessor_once_that_is_empty() {
    let world = World::shared();
    let old = Bundle::new("renamed", "1.0.0").crd;
    let mut new = old.clone();
    new["metadata"]["name"] = "gadgets.renamed.example.com".into();
    new["spec"]["names"]["plural"] = "gadgets".into();
    let extension = shipped(world, "renamed", "1.0.0", &[old]);
    let stored = world.create_widget("renamed", "mine", json!({}));
    ship(world, "renamed", "2.0.0", &[new]);
    world.wait_says(&extension, "Progressing", "which stays because it has custom resources");
    world.remove(&stored);
    world.reaches(&extension, "2.0.0");
    assert!(!world.exists(&crd("renamed")));
}

#[test]
fn a_dependency_stays_until_the_users_last_resource_of_it_goes() {
    let world = World::shared();
    world.publish(
        "tenant",
        &[Bundle::new("tenant", "1.0.0").requires("cellar", ">=1.0.0"), Bundle::new("cellar", "1.0.0")],
    );
    let tenant = world.install("tenant", "tenant", json!({}));
    world.reaches(&tenant, "1.0.0");
    world.namespace("cellar");
    let (stored, cellar) = (world.create_widget("cellar", "wine", json!({})), format!("{EXTENSIONS}/cellar"));
    world.remove(&tenant);
    world.wait_until(&cellar, "why it stays", |it| it["status"].to_string().contains("wine"));
    survive(world, &[&cellar]);
    world.remove(&stored);
    world.wait_gone(&cellar);
}
