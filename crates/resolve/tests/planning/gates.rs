//! Pauses, approvals, windows and operator conditions.

use olm_resolve::{FailureKind, Hold};
use serde_json::{Value, json};

use crate::story::*;

fn manual(approved: &str) -> Value {
    json!({"upgrade": {"approval": "Manual", "approvedVersion": approved}})
}

fn window(schedule: &str, zone: &str) -> Value {
    json!({"upgrade": {"window": {"schedule": schedule, "duration": "2h", "timeZone": zone}}})
}

fn upgradable() -> Story {
    let mut story = Story::new(chain("a", "1.0.0 1.1.0 1.2.0 2.0.0"));
    story.start_at("a", "1.0.0");
    story
}

/// The app is at 1.0.0, and so is its dependency. Then both get a new version.
fn with_dependency(settings: Value, old_range: &str) -> Story {
    let old = [bundle("app 1.0.0").needs(&format!("lib {old_range}")), bundle("lib 1.0.0")];
    let new =
        [bundle("app 1.1.0").replaces("1.0.0").needs("lib 1.1.0"), bundle("lib 1.1.0").replaces("1.0.0")];
    let mut story = Story::new(old.clone());
    story.apply("app", settings).settle().publish("main", 0, [old, new].concat());
    story
}

#[test]
fn manual_approval_holds_each_upgrade() {
    let mut story = upgradable();
    assert_eq!(story.apply("a", manual("")).settle().offer("a"), ("1.1.0".into(), Hold::Approval));
    assert_eq!(story.apply("a", manual("v1.1.0")).offer("a"), ("1.1.0".into(), Hold::Cleared));
    assert_eq!(story.settle().offer("a"), ("1.2.0".into(), Hold::Approval));
    assert!(story.plan("a").satisfies_spec);
    assert!(!story.apply("a", json!({"version": "1.2.0"})).plan("a").satisfies_spec);
}

#[test]
fn an_approval_survives_the_arrival_of_a_newer_version() {
    let mut story = upgradable();
    story.publish(
        "main",
        0,
        [chain("a", "1.0.0 1.1.0"), vec![bundle("a 1.5.0").edge("skipRange", json!("<1.5.0"))]].concat(),
    );
    assert_eq!(story.apply("a", manual("1.1.0")).settle().running(), "a 1.1.0");
}

#[test]
fn on_permission_change_waits_only_for_offers_that_add_permissions() {
    let mut story = upgradable();
    story.apply("a", json!({"upgrade": {"approval": "OnPermissionChange"}}));
    assert_eq!(story.offer("a"), ("1.1.0".into(), Hold::Approval));
    assert_eq!(story.settle().running(), "a 1.2.0");
    story.apply("a", json!({"upgrade": {"approval": "OnPermissionChange", "approvedVersion": "2.0.0"}}));
    assert_eq!(story.settle().running(), "a 2.0.0");
}

#[test]
fn bringing_in_another_operator_counts_as_a_permission_change() {
    let mut story = Story::new([
        bundle("a 1.0.0"),
        bundle("a 1.1.0").replaces("1.0.0").needs("b 1.0.0"),
        bundle("b 1.0.0"),
    ]);
    story.start_at("a", "1.0.0").apply("a", json!({"upgrade": {"approval": "OnPermissionChange"}})).settle();
    assert_eq!((story.offer("a").1, story.members.len()), (Hold::Approval, 1));
}

#[test]
fn a_pause_or_the_operator_holds_an_upgrade() {
    let mut story = upgradable();
    story.member("a").not_upgradeable = Some("migrating".into());
    assert_eq!(story.offer("a").1, Hold::OperatorCondition("migrating".into()));
    assert_eq!(story.apply("a", json!({"paused": true})).offer("a").1, Hold::Paused("a".into()));
    story.member("a").installed = None;
    assert_eq!(story.failure("a").kind, FailureKind::Idle);
}

#[test]
fn a_window_opens_by_its_own_clock() {
    let table = [
        ("2026-03-07T00:59:59.5Z", Some("2026-03-07T01:00:00Z")),
        ("2026-03-07T01:00:00Z", None),
        ("2026-03-07T02:59:59.5Z", None),
        ("2026-03-07T03:00:00Z", Some("2026-03-14T01:00:00Z")),
        ("2026-03-30T00:00:00Z", Some("2026-04-04T00:00:00Z")),
    ];
    let mut story = upgradable();
    for (now, opens) in table {
        story.apply("a", window("0 2 * * SAT", "Europe/Berlin")).platform.now = now.parse().unwrap();
        let opens = opens.map(|time| time.parse().unwrap());
        assert_eq!(
            story.plan("a").offer.map(|it| it.hold),
            opens.map(|opens| Hold::Window { opens }),
            "{now}"
        );
        assert_eq!(story.resolve("a").recheck_at, opens);
    }
}

#[test]
fn a_window_that_cannot_be_read_stays_closed_and_is_named() {
    for (schedule, zone, named) in
        [("61 * * * *", "UTC", "61"), ("* * * * *", "Mars/Base", "Mars"), ("0 0 30 2 *", "UTC", "never")]
    {
        let plan = upgradable().apply("a", window(schedule, zone)).plan("a");
        assert!(
            matches!(plan.offer.unwrap().hold, Hold::InvalidWindow(_)) && plan.warnings[0].contains(named)
        );
    }
}

#[test]
fn a_rollout_outlasts_its_window() {
    let mut story = upgradable();
    story.stuck.insert("a 1.1.0");
    story.settle().apply("a", window("0 2 * * SAT", "UTC"));
    assert_eq!(story.plan("a").release.to_string(), "a 1.1.0");
}

#[test]
fn one_approval_covers_the_dependencies_that_the_upgrade_needs() {
    for range in ["1.0.0", ">=1.0.0"] {
        let mut story = with_dependency(manual(""), range);
        assert_eq!(story.settle().running(), "app 1.0.0, lib 1.0.0");
        assert_eq!(story.apply("app", manual("1.1.0")).settle().running(), "app 1.1.0, lib 1.1.0");
    }
}

#[test]
fn an_automatic_dependency_obeys_gates_that_its_dependent_got_later() {
    for gate in [manual(""), window("0 2 * * SAT", "UTC"), json!({"paused": true})] {
        let mut story = with_dependency(json!({}), ">=1.0.0");
        assert_eq!(story.apply("app", gate).settle().running(), "app 1.0.0, lib 1.0.0");
    }
}

#[test]
fn a_joint_upgrade_is_finished_after_the_window_closes() {
    let mut story = with_dependency(window("0 12 * * *", "UTC"), "1.0.0");
    story.reconcile("lib");
    story.platform.now = "2026-03-04T20:00:00Z".parse().unwrap();
    assert_eq!(story.settle().running(), "app 1.1.0, lib 1.1.0");
}

#[test]
fn a_declared_dependency_keeps_its_own_gate() {
    let mut story = with_dependency(json!({}), "1.0.0");
    story.apply("lib", manual("")).extension("lib").metadata.labels = None;
    let message = story.settle().offer("app").1.to_string();
    assert!(
        message.starts_with("it needs lib 1.1.0, but the move to lib 1.1.0 is held: waiting for approval"),
        "{message}"
    );
    assert_eq!(story.apply("lib", manual("1.1.0")).settle().running(), "app 1.1.0, lib 1.1.0");
}

#[test]
fn an_approval_that_was_used_does_not_cover_the_next_release_of_its_version() {
    let mut story = Story::new(chain("a", "1.0.0 1.1.0 1.1.0+2"));
    story.start_at("a", "1.0.0");
    assert_eq!(story.apply("a", manual("1.1.0")).settle().offer("a"), ("1.1.0+2".into(), Hold::Approval));
    assert_eq!(story.apply("a", manual("1.1.0+2")).settle().running(), "a 1.1.0+2");
}

#[test]
fn an_operator_can_hold_its_half_of_a_joint_upgrade() {
    let mut story = with_dependency(json!({}), "1.0.0");
    story.reconcile("lib");
    story.member("app").not_upgradeable = Some("migrating".into());
    assert_eq!(story.settle().running(), "app 1.0.0, lib 1.1.0");
    story.member("app").not_upgradeable = None;
    assert_eq!(story.settle().running(), "app 1.1.0, lib 1.1.0");
}

#[test]
fn an_automatic_dependency_is_freed_from_gates_that_its_dependent_gave_up() {
    for gate in [manual(""), window("0 2 * * SAT", "UTC")] {
        let mut story = with_dependency(gate, "1.0.0");
        assert_eq!(story.apply("app", json!({"upgrade": null})).settle().running(), "app 1.1.0, lib 1.1.0");
    }
}
