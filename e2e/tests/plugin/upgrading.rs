//! Changing versions.

use olm_e2e::{Bundle, json};

use crate::fixtures::{extension, offering, row, says, words};

#[test]
fn upgrade_crosses_several_edges_and_rollback_returns() {
    let (world, plugin) = offering(&Bundle::chain("ladder", &["1.0.0", "1.1.0", "1.2.0", "1.3.0"]));
    plugin.ok(&words("install ladder --catalog ladder --version 1.0.0"));
    says(&plugin.fails(&words("rollback ladder")), &["no earlier version"]);
    says(&plugin.ok(&words("why ladder")), &["1.3.0: the spec asks for version 1.0.0"]);
    assert_eq!(plugin.ok(&words("upgrade ladder --version 1.1.0")), "ladder 1.1.0 is ready\n");
    assert_eq!(
        world.get(&extension("ladder"))["spec"]["source"]["catalog"]["upgradeConstraintPolicy"],
        "CatalogProvided"
    );
    assert_eq!(plugin.ok(&words("upgrade ladder")), "ladder 1.3.0 is ready\n");
    assert_eq!(plugin.ok(&words("upgrade ladder")), "ladder is up to date at 1.3.0\n");
    says(&plugin.fails(&words("upgrade ladder --version 9.0.0")), &["9.0.0"]);

    assert_eq!(plugin.ok(&words("rollback ladder")), "ladder 1.2.0 is ready\n");
    assert_eq!(plugin.ok(&words("rollback ladder --to-revision 2")), "ladder 1.1.0 is ready\n");
    let history = plugin.ok(&words("history ladder"));
    assert_eq!(row(&history, "4")[1..4], ["1.3.0", "ladder", "Superseded"]);
    assert_eq!(row(&history, "6")[1..4], ["1.1.0", "ladder", "Installed"]);
}

#[test]
fn approve_releases_the_upgrade_on_offer_and_no_other() {
    let bundles = Bundle::chain("gate", &["1.0.0", "1.1.0"]);
    let (world, plugin) = offering(&bundles[..1]);
    plugin.ok(&words("install gate --approval manual"));
    says(&plugin.fails(&words("approve gate")), &["no upgrade waiting"]);
    world.publish("gate", &bundles);
    plugin.wait_says(&words("why gate"), "1.1.0: waiting for approval");
    assert_eq!(row(&plugin.ok(&["list"]), "gate")[5], "1.1.0");
    says(&plugin.fails(&words("approve gate --version 1.2.0")), &["is 1.1.0, not 1.2.0"]);
    assert_eq!(plugin.ok(&words("approve gate --version 1.1.0")), "gate 1.1.0 is ready\n");
}

#[test]
fn a_paused_extension_does_not_move_until_it_is_resumed() {
    let (world, plugin) = offering(&Bundle::chain("statue", &["1.0.0", "1.1.0"]));
    plugin.ok(&words("install statue --version 1.0.0"));
    plugin.ok(&words("pause statue"));
    world.wait_says(&extension("statue"), "Progressing", "spec.paused");
    says(&plugin.fails(&words("upgrade statue")), &["is paused"]);
    world.pin(&extension("statue"), "1.1.0");
    assert_eq!(plugin.ok(&words("resume statue")), "statue 1.1.0 is ready\n");
}

#[test]
fn an_upgrade_that_is_rolled_back_fails_with_the_cause() {
    let next = Bundle::new("trapeze", "2.0.0").replaces("1.0.0").never_ready();
    let (world, plugin) = offering(&[Bundle::new("trapeze", "1.0.0"), next]);
    plugin.ok(&words("install trapeze --version 1.0.0"));
    world.patch(
        &extension("trapeze"),
        json!({"spec": {"upgrade": {"onFailure": "Rollback", "timeout": "1s"}}}),
    );
    says(&plugin.fails(&words("upgrade trapeze")), &["2.0.0 did not roll out in time, and was rolled back"]);
}

#[test]
fn a_return_to_a_revision_undoes_a_setting() {
    let (world, plugin) = offering(&[Bundle::new("knob", "1.0.0")]);
    plugin.ok(&words("install knob"));
    let inline = json!({"deploymentConfig": {"nodeSelector": {"disk": "tape"}}});
    world.patch(&extension("knob"), json!({"spec": {"config": {"configType": "Inline", "inline": inline}}}));
    plugin.wait_says(&words("history knob"), "Superseded");
    says(&plugin.ok(&words("rollback knob --to-revision 1 --dry-run")), &["disk: tape"]);
    assert_eq!(plugin.ok(&words("rollback knob --to-revision 1")), "knob 1.0.0 is ready\n");
    assert!(
        !world.get("/apis/apps/v1/namespaces/knob/deployments/knob")["spec"].to_string().contains("tape")
    );
}
