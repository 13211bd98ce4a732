//! Approval, windows, pausing, rollback and paths.

use olm_e2e::{Bundle, CATALOGS, CRDS, Value, World, condition, json, stays};

use crate::fixtures::*;

fn wait_for_offer(world: &World, extension: &str, says: &str) -> Value {
    let found = world
        .wait_until(extension, says, |found| found["status"]["availableUpgrade"].to_string().contains(says));
    found["status"]["availableUpgrade"].clone()
}

#[test]
fn only_an_upgrade_that_adds_permissions_waits_for_approval() {
    let world = World::shared();
    let mut bundles = Bundle::chain("greedy", &["1.0.0", "1.1.0", "2.0.0"]);
    bundles[2].csv["spec"]["install"]["spec"]["permissions"][0]["rules"][0]["resources"] =
        json!(["configmaps", "secrets"]);
    let extension = installed(world, &bundles, json!({"upgrade": {"approval": "OnPermissionChange"}}));
    world.pin(&extension, ">=1");
    let offer = wait_for_offer(world, &extension, "2.0.0");
    assert!(
        offer["addedPermissions"].as_array().unwrap().len() == 1
            && text(&offer["addedPermissions"][0]).contains("secrets")
    );
    world.reaches(&extension, "1.1.0");
    stays("no revision before approval", || !world.exists(&revision("greedy", 3)));
    world.patch(&extension, json!({"spec": {"upgrade": {"approvedVersion": "2.0.0"}}}));
    assert!(world.reaches(&extension, "2.0.0")["status"]["availableUpgrade"].is_null());
}

#[test]
fn permissions_that_only_a_version_on_the_way_has_need_approval_too() {
    let world = World::shared();
    let mut bundles = Bundle::chain("sly", &["1.0.0", "2.0.0", "3.0.0"]);
    bundles[1].csv["spec"]["install"]["spec"]["permissions"][0]["rules"][0]["resources"] = json!(["secrets"]);
    let spec = json!({"upgrade": {"approval": "OnPermissionChange"}, "source": {"catalog": {"upgradeConstraintPolicy": "CatalogPath"}}});
    let extension = installed(world, &bundles, spec);
    world.pin(&extension, "3.0.0");
    assert_eq!(wait_for_offer(world, &extension, "secrets")["version"], "3.0.0");
    stays("no revision before approval", || !world.exists(&revision("sly", 2)));
}

#[test]
fn an_upgrade_waits_for_its_window() {
    let world = World::shared();
    let window = |schedule: &str, zone: &str| json!({"upgrade": {"window": {"schedule": schedule, "duration": "1m", "timeZone": zone}}});
    let extension = installed(
        world,
        &Bundle::chain("nightly", &["1.0.0", "2.0.0"]),
        window("0 3 29 2 *", "Europe/Berlin"),
    );
    world.pin(&extension, ">=1");
    wait_for_offer(world, &extension, "-02-29T02:00:00Z");
    world.patch(&extension, json!({"spec": window("* * * * *", "Mars/Olympus")}));
    wait_for_offer(world, &extension, "Mars/Olympus");
    world.patch(&extension, json!({"spec": window("* * * * *", "UTC")}));
    world.reaches(&extension, "2.0.0");
}

#[test]
fn a_paused_extension_is_neither_repaired_nor_upgraded_but_can_be_deleted() {
    let world = World::shared();
    let extension = installed(world, &Bundle::chain("frozen", &["1.0.0", "2.0.0"]), json!({}));
    world.patch(&extension, json!({"spec": {"paused": true, "source": {"catalog": {"version": null}}}}));
    assert_eq!(
        condition(&world.wait_for(&extension, "Progressing", "False"), "Progressing")["reason"],
        "Paused"
    );
    world.kubectl(&["set", "image", "-n", "frozen", "deployment/frozen", "manager=hotfix"]);
    stays("the hotfix", || container(&world.get(&deployment("frozen")))["image"] == "hotfix");
    world.delete(&deployment("frozen"));
    world.wait_says(&extension, "Available", "frozen/frozen: it is missing");
    assert_eq!(condition(&world.get(&extension), "Ready")["status"], "False");
    world.remove(&extension);
    assert!(!world.exists(&core("frozen", "serviceaccounts", "frozen")));
}

#[test]
fn a_path_is_walked_under_one_approval_and_reverted_without_a_catalog() {
    let world = World::shared();
    let spec = json!({"upgrade": {"approval": "Manual"}, "source": {"catalog": {"upgradeConstraintPolicy": "CatalogPath"}}});
    let extension = installed(world, &Bundle::chain("lagging", &["1.0.0", "2.0.0", "3.0.0"]), spec);
    world.pin(&extension, "3.0.0");
    wait_for_offer(world, &extension, "3.0.0");
    let waiting = world.wait_for(&extension, "Ready", "False");
    assert_eq!(waiting["status"]["upgradePath"], json!(["2.0.0", "3.0.0"]));
    world.patch(&extension, json!({"spec": {"upgrade": {"approvedVersion": "3.0.0"}}}));
    assert_eq!(
        world.wait_for(&extension, "Ready", "True")["status"]["install"]["bundle"]["version"],
        "3.0.0"
    );
    assert_eq!(
        world.get(&revision("lagging", 2))["metadata"]["annotations"]["olm.operatorframework.io/bundle-version"],
        "2.0.0"
    );

    world.remove(&format!("{CATALOGS}/lagging"));
    world.registry.fail("bundles/lagging/", olm_e2e::Fault::Status(500));
    world.patch(
        &extension,
        json!({"spec": {"source": {"catalog": {"version": "1.0.0"}}, "upgrade": {"approvedVersion": null}}}),
    );
    world.reaches(&extension, "1.0.0");
}

#[test]
fn a_rollback_keeps_newer_crds_and_outlasts_restarts_and_reapplies() {
    let world = World::private();
    let (old, new) = pair("risky");
    let schema =
        json!({"type": "object", "properties": {"size": {"type": "integer"}, "colour": {"type": "string"}}});
    let extension = installed(&world, &[old, new.never_ready().widget_schema(schema)], json!({}));
    world.pin(&extension, ">=1");
    world.wait_says(&extension, "Ready", "Deployment");
    let widget = world.create_widget("risky", "precious", json!({"colour": "red"}));
    world.patch(&extension, json!({"spec": {"upgrade": {"onFailure": "Rollback", "timeout": "2s"}}}));
    let status = world.reaches(&extension, "1.0.0");
    assert_eq!(status["status"]["failedUpgrade"]["version"], "2.0.0");
    assert_eq!(container(&world.get(&deployment("risky")))["image"], "registry.invalid/risky:1.0.0");
    assert_eq!(world.get(&widget)["spec"]["colour"], "red");

    world.controller().restart();
    let mut spec = status["spec"].clone();
    spec["config"] = inline(json!({"deploymentConfig": {"nodeSelector": {"zone": "a"}}}));
    world.apply(&extension, "gitops", json!({"apiVersion": status["apiVersion"], "kind": status["kind"], "metadata": {"name": "risky"}, "spec": spec}));
    world.reaches(&extension, "1.0.0");
    stays("no second attempt", || !world.exists(&revision("risky", 5)));
    assert_eq!(world.get(&widget)["spec"]["colour"], "red");

    world.pin(&extension, "2.0.0");
    world.wait_exists(&revision("risky", 5));
    assert_eq!(condition(&world.wait_for(&extension, "Stalled", "True"), "Ready")["reason"], "RolledBack");
}

#[test]
fn an_upgrade_whose_time_ran_out_during_a_pause_gets_a_moment_before_it_is_rolled_back() {
    let world = World::shared();
    let (old, new) = pair("napping");
    let extension = installed(world, &[old, new.never_ready()], json!({}));
    world.pin(&extension, "2.0.0");
    world.wait_says(&revision("napping", 2), "Available", "Deployment");
    world.patch(
        &extension,
        json!({"spec": {"paused": true, "upgrade": {"onFailure": "Rollback", "timeout": "8s"}}}),
    );
    world.wait_says(&extension, "Progressing", "spec.paused");
    std::thread::sleep(std::time::Duration::from_secs(9));
    world.patch(&extension, json!({"spec": {"paused": null}}));
    stays("the upgrade", || !world.exists(&revision("napping", 3)));
    world.wait_exists(&revision("napping", 3));
}

#[test]
fn an_operator_can_hold_its_own_upgrade_unless_an_admin_overrides_it() {
    let world = World::private();
    let before = installed(&world, &[Bundle::new("earlier", "1.0.0")], json!({}));
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    world.create(
        CRDS,
        json!({"metadata": {"name": "operatorconditions.operators.coreos.com"}, "spec": {
            "group": "operators.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": "OperatorCondition", "plural": "operatorconditions"},
            "versions": [{"name": "v2", "served": true, "storage": true, "schema": schema}],
        }}),
    );
    olm_e2e::until("the controller to notice", || {
        world
            .requests_by("operator-controller")
            .iter()
            .any(|event| text(&event["requestURI"]).contains("/v2/operatorconditions"))
    });
    let extension = installed(&world, &Bundle::chain("busy", &["1.0.0", "2.0.0"]), json!({}));
    assert_eq!(
        container(&world.get(&deployment("busy")))["env"],
        json!([{"name": "OPERATOR_CONDITION_NAME", "value": "busy.v1.0.0"}])
    );
    assert_eq!(world.reaches(&before, "1.0.0")["status"]["activeRevisions"][0]["name"], "earlier-1");

    let object = "/apis/operators.coreos.com/v2/namespaces/busy/operatorconditions/busy.v1.0.0";
    world.patch(object, json!({"spec": {"conditions": [{"type": "Upgradeable", "status": "False", "message": "mid-backup"}]}}));
    world.pin(&extension, "2.0.0");
    wait_for_offer(&world, &extension, "mid-backup");
    world.patch(object, json!({"spec": {"overrides": [{"type": "Upgradeable", "status": "True"}]}}));
    world.reaches(&extension, "2.0.0");
}
