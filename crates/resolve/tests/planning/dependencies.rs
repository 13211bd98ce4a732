//! Choosing, creating and ordering dependencies.

use std::sync::Arc;

use olm_resolve::{Api, FailureKind, Handover, Hold, Origin};
use serde_json::json;

use crate::story::*;

fn lockstep(lib_versions: &str) -> Story {
    let app =
        [bundle("app 1.0.0").needs("lib 1.0.0"), bundle("app 2.0.0").replaces("1.0.0").needs("lib 2.0.0")];
    let mut story = Story::new([chain("lib", lib_versions), app.into()].concat());
    story.start_at("app", "1.0.0").history.clear();
    story
}

#[test]
fn dependencies_are_ready_before_their_dependents_start() {
    let app = bundle("app 1.0.0").needs("queue <2.0.0").needs_api("Disk");
    let store = bundle("store 3.0.0").provides("Disk").needs("zone >=1.0.0");
    let mut story =
        Story::new([vec![app, store, bundle("zone 1.0.0")], chain("queue", "1.0.0 1.4.0 2.0.0")].concat());
    let plan = story.apply("app", json!({})).plan("app");
    assert_eq!(plan.wait_for, ["queue", "store"]);
    assert_eq!(plan.create.len(), 3);
    assert_eq!(story.settle().history, ["queue 1.4.0", "zone 1.0.0", "store 3.0.0", "app 1.0.0"]);
    assert_eq!(olm_resolve::linked("zone", &story.roster()), story.resolve("zone").group);
}

#[test]
fn a_new_extension_inherits_from_its_dependent() {
    let mut story = Story::new([bundle("app 1.0.0").needs("lib >=1.0.0"), bundle("lib 1.0.0")]);
    let selector = json!({"matchLabels": {"name": "main"}});
    story.apply(
        "app",
        json!({"selector": selector, "upgrade": {"approval": "Manual", "approvedVersion": "1.0.0"}}),
    );
    let new = story.plan("app").create.remove(0);
    assert!(new.own_namespace);
    assert_eq!(
        json!(new.extension.metadata),
        json!({"name": "lib", "labels": {"olm.operatorframework.io/automatic": "true"}, "annotations": {
            "olm.operatorframework.io/required-by": "app",
            "olm.operatorframework.io/required-at": "2026-03-04T12:00:00Z"}})
    );
    let spec = json!(new.extension.spec);
    assert_eq!((&spec["namespace"], &spec["source"]["catalog"]["selector"]), (&json!("olm-lib"), &selector));
    assert_eq!(spec["upgrade"], json!({"approval": "Manual", "onFailure": "Stay"}));

    let new =
        story.apply("app", json!({"actAs": {"serviceAccount": "installer"}})).plan("app").create.remove(0);
    assert!(
        !new.own_namespace && new.extension.spec.namespace == "app" && new.extension.spec.act_as.is_some()
    );
}

#[test]
fn a_dependency_that_cannot_watch_everything_watches_what_its_dependent_does() {
    let (own, single, multi) = ("OwnNamespace", "SingleNamespace", "MultiNamespace");
    let table = [
        (vec![own, single], json!({"other": 1}), "olm-lib", json!({"watchNamespace": "app"})),
        (vec![single], json!({"watchNamespace": "app"}), "olm-lib", json!({"watchNamespace": "app"})),
        (vec![own, single], json!({"watchNamespace": "team"}), "olm-lib", json!({"watchNamespace": "team"})),
        (vec![own], json!({"watchNamespace": "team"}), "app", json!({"watchNamespace": "app"})),
        (vec![multi], json!({"other": 1}), "olm-lib", json!({"watchNamespaces": ["app"]})),
        (
            vec![multi],
            json!({"watchNamespaces": ["a", "b"]}),
            "olm-lib",
            json!({"watchNamespaces": ["a", "b"]}),
        ),
    ];
    for (modes, inline, namespace, expected) in table {
        for listed in [&modes[..], &[]] {
            let mut story =
                Story::new([bundle("app 1.0.0").needs("lib 1.0.0"), bundle("lib 1.0.0").modes(listed)]);
            story.apply("app", json!({"config": {"configType": "Inline", "inline": inline}}));
            let mut new = story.plan("app").create.remove(0);
            if new.lacks_install_modes() {
                new.set_install_modes(&modes);
                new.place(&story.extension("app").spec);
            }
            let spec = json!(new.extension.spec);
            assert_eq!((&spec["namespace"], &spec["config"]["inline"]), (&json!(namespace), &expected));
        }
    }
}

#[test]
fn names_that_are_taken_or_do_not_fit_are_replaced() {
    let long = "x.y".repeat(30);
    let app = bundle("app 1.0.0").needs("lib 1.0.0").needs(&format!("{long} 1.0.0"));
    let mut story =
        Story::new([app, bundle("lib 1.0.0"), bundle(&format!("{long} 1.0.0")), bundle("else 1.0.0")]);
    for new in story.apply("lib", json!({"packageName": "else"})).apply("app", json!({})).plan("app").create {
        for name in [new.extension.metadata.name.unwrap(), new.extension.spec.namespace] {
            assert!(name != "lib" && name.len() <= 63 && !name.contains('.'), "{name}");
        }
    }
    assert_eq!(story.settle().history.len(), 4);
}

#[test]
fn providers_are_preferred_by_presence_catalog_priority_channel_and_version() {
    let provider = |text| bundle(text).provides("Disk");
    let app = || bundle("app 1.0.0").needs_api("Disk");
    let mut story = Story::new([
        app(),
        provider("own 1.0.0"),
        provider("own 1.1.0"),
        provider("own 2.0.0").channel("beta"),
    ]);
    story.publish("high", 9, [provider("high 1.0.0")]);
    story.publish("low", 1, [provider("a-low 5.0.0")]);
    assert_eq!(story.apply("app", json!({})).plan("app").create[0].release.to_string(), "own 1.1.0");
    story.publish("main", 0, [app()]);
    assert_eq!(story.plan("app").create[0].release.to_string(), "high 1.0.0");
    story
        .apply("app", json!({"paused": true}))
        .start_at("a-low", "5.0.0")
        .apply("app", json!({"paused": false}));
    assert_eq!(story.settle().running(), "a-low 5.0.0, app 1.0.0");
}

#[test]
fn an_automatic_extension_keeps_to_the_default_channel() {
    let beta = bundle("lib 2.0.0").replaces("1.0.0").channel("beta");
    let mut story = Story::new([bundle("app 1.0.0").needs("lib >=1.0.0"), bundle("lib 1.0.0"), beta]);
    assert_eq!(story.apply("app", json!({})).settle().running(), "app 1.0.0, lib 1.0.0");
}

#[test]
fn the_solver_backtracks_and_says_why() {
    let newest = bundle("app 2.0.0").replaces("1.0.0").needs("base >=9.0.0");
    let mut story = Story::new([bundle("app 1.0.0").needs("base >=1.0.0"), newest, bundle("base 1.0.0")]);
    let plan = story.apply("app", json!({})).plan("app");
    assert_eq!(plan.passed_over[0].message, "it needs base >=9.0.0, which no selected catalog offers");
    assert_eq!(story.settle().running(), "app 1.0.0, base 1.0.0");
}

#[test]
fn a_conflict_is_explained_and_nothing_is_installed() {
    let top = bundle("top 1.0.0").needs("mid >=1.0.0").needs("low <2.0.0");
    let mut story = Story::new(
        [vec![top, bundle("mid 1.0.0").needs("low >=2.0.0")], chain("low", "1.0.0 2.0.0")].concat(),
    );
    assert_eq!(
        story.apply("top", json!({})).settle().failure("top").message,
        r#"no version of "top" fits: it needs low <2.0.0, but mid 1.0.0, which it also needs, needs low >=2.0.0"#
    );
    assert_eq!(story.members.len(), 1);
}

#[test]
fn a_users_pin_is_never_overridden() {
    let mut story =
        Story::new([vec![bundle("app 1.0.0").needs("lib >=2.0.0")], chain("lib", "1.0.0 2.0.0")].concat());
    story.apply("lib", json!({"version": "1.0.0"})).apply("app", json!({})).settle();
    assert_eq!(story.running(), "lib 1.0.0");
    assert_eq!(
        story.failure("app").message,
        r#"no version of "app" fits: it needs lib >=2.0.0, but extension "lib" asks for version "1.0.0""#
    );
}

#[test]
fn a_needed_extension_is_held_back_and_status_says_by_whom() {
    let mut story =
        Story::new([vec![bundle("user 1.0.0").needs("lib <2.0.0")], chain("lib", "1.0.0 2.0.0")].concat());
    story.start_at("user", "1.0.0").settle();
    assert_eq!(story.offer("lib"), ("2.0.0".into(), Hold::Requirement("user 1.0.0 needs lib <2.0.0".into())));
    assert!(
        story
            .apply("lib", json!({"version": "2.0.0"}))
            .failure("lib")
            .message
            .ends_with("user 1.0.0 needs lib <2.0.0")
    );
    story.members.remove("user");
    assert_eq!(story.settle().running(), "lib 2.0.0");
}

#[test]
fn exact_pins_upgrade_in_lockstep_with_dependencies_first() {
    assert_eq!(lockstep("1.0.0 2.0.0 3.0.0").settle().history, ["lib 2.0.0", "app 2.0.0"]);
    assert_eq!(lockstep("1.0.0 1.5.0 2.0.0 3.0.0").settle().history, ["lib 1.5.0", "lib 2.0.0", "app 2.0.0"]);
}

#[test]
fn a_dependency_follows_its_dependent_back() {
    let mut story = lockstep("1.0.0 2.0.0");
    story.stuck.insert("app 2.0.0");
    story.settle().member("app").failed = vec!["2.0.0".parse().unwrap()];
    assert_eq!(story.settle().running(), "app 1.0.0, lib 1.0.0");

    let mut story = lockstep("1.0.0 2.0.0");
    story.settle().apply("app", json!({"version": "1.0.0", "upgradeConstraintPolicy": "CatalogPath"}));
    assert_eq!(story.settle().running(), "app 1.0.0, lib 1.0.0");
}

#[test]
fn a_dependent_goes_first_when_that_breaks_nothing() {
    let app = [
        bundle("user 1.0.0").needs("lib <2.0.0"),
        bundle("user 2.0.0").replaces("1.0.0").needs("lib >=1.0.0"),
    ];
    let mut story = Story::new([chain("lib", "1.0.0 2.0.0"), app.into()].concat());
    story.stuck.insert("user 2.0.0");
    assert_eq!(story.start_at("user", "1.0.0").settle().plan("lib").wait_for, ["user"]);
    story.stuck.clear();
    assert_eq!(story.settle().history[2..], ["user 2.0.0", "lib 2.0.0"]);
}

#[test]
fn a_cycle_installs_together() {
    let mut story =
        Story::new([bundle("hen 1.0.0").needs("egg 1.0.0"), bundle("egg 1.0.0").needs("hen 1.0.0")]);
    story.stuck.extend(["hen 1.0.0", "egg 1.0.0"]);
    story.apply("hen", json!({})).settle();
    assert!(story.members.len() == 2 && story.members.values().all(|member| member.rolling.is_some()));
}

#[test]
fn the_bundle_itself_or_a_foreign_api_satisfies_a_requirement_but_a_leftover_crd_does_not() {
    let app = bundle("app 1.0.0").provides("Own").needs_api("Own").needs_api("Disk");
    let mut story = Story::new([app, bundle("store 1.0.0").provides("Disk")]);
    for (origin, created) in [(Origin::Other, 0), (Origin::Extension, 1)] {
        story.platform.apis = Arc::new([(Api::new("example.com", "v1", "Disk"), origin)].into());
        assert_eq!(story.apply("app", json!({})).plan("app").create.len(), created);
    }
}

#[test]
fn a_dependency_is_not_brought_in_to_share_an_api() {
    let app = bundle("app 1.0.0").needs("lib >=1.0.0");
    let mut story = Story::new([app.clone().provides("Disk"), bundle("lib 1.0.0").provides("Disk")]);
    let message = story.apply("app", json!({})).failure("app").message;
    assert!(message.ends_with("lib 1.0.0 and app 1.0.0 both provide Disk.example.com"), "{message}");

    let mut story =
        Story::new([app, bundle("lib 1.0.0").provides("Disk"), bundle("owner 1.0.0").provides("Disk")]);
    let message = story.start_at("owner", "1.0.0").apply("app", json!({})).failure("app").message;
    assert!(message.ends_with(r#"which belongs to extension "owner""#), "{message}");
    // Between declared extensions, it is the revision that reports the collision.
    assert!(story.apply("lib", json!({})).resolve("lib").result.is_ok());
}

#[test]
fn a_crd_that_is_dropped_but_required_is_handed_to_its_provider() {
    let pair = |name: &str| {
        let needy = bundle(&format!("{name} 2.0.0")).replaces("1.0.0").needs_api("Disk");
        [bundle(&format!("{name} 1.0.0")).provides("Disk"), needy]
    };
    let mut story = Story::new([pair("old"), pair("heir")].concat());
    story.start_at("old", "1.0.0").reconcile("old");
    let handover = Handover { from: "old".into(), group: "example.com".into(), kind: "Disk".into() };
    assert_eq!(story.plan("heir").handovers, [handover]);
    assert_eq!(story.settle().history, ["old 1.0.0", "heir 1.0.0", "old 2.0.0"]);
}

#[test]
fn the_require_policy_reports_what_is_missing_and_waits() {
    let mut story =
        Story::new([bundle("app 0.1.0"), bundle("app 1.0.0").needs("lib >=1.0.0"), bundle("lib 1.0.0")]);
    let failure = story.apply("app", json!({"dependencies": {"policy": "Require"}})).settle().failure("app");
    assert!(failure.kind == FailureKind::Missing && failure.message.contains("lib >=1.0.0"), "{failure}");
    assert_eq!(story.apply("lib", json!({})).settle().history, ["lib 1.0.0", "app 1.0.0"]);
}

#[test]
fn a_broken_extension_blocks_no_other() {
    let broken = bundle("broken 1.0.0").needs("lib >=1.0.0").needs("gone 1.0.0");
    let hopeless = bundle("hopeless 1.0.0").needs("lib 1.0.0").needs("never 1.0.0");
    let mut story = Story::new([broken.clone(), bundle("lib 1.0.0"), bundle("gone 1.0.0")]);
    story.start_at("broken", "1.0.0").members.remove("gone");
    story.publish("main", 0, [vec![broken, hopeless], chain("lib", "1.0.0 2.0.0")].concat());
    assert_eq!(story.apply("hopeless", json!({})).settle().running(), "broken 1.0.0, lib 2.0.0");
    assert_eq!(
        story.plan("broken").warnings,
        ["broken 1.0.0 runs with a requirement unmet: it needs gone 1.0.0, which no selected catalog offers"]
    );
}

#[test]
fn a_dependency_that_vanished_is_created_again() {
    let mut story = lockstep("1.0.0");
    story.members.remove("lib");
    assert_eq!(story.settle().running(), "app 1.0.0, lib 1.0.0");
}

#[test]
fn no_one_upgrades_past_a_dependency_that_is_yet_to_be_installed() {
    let mut story = Story::new([
        bundle("app 1.0.0").needs("mid 1.0.0"),
        bundle("app 2.0.0").replaces("1.0.0").needs("mid 1.0.0"),
        bundle("mid 1.0.0").needs("low 1.0.0"),
        bundle("low 1.0.0").needs("app 1.0.0"),
    ]);
    story.apply("app", json!({}));
    for name in ["app", "app", "mid", "app"] {
        story.reconcile(name);
    }
    assert_eq!(story.settle().running(), "app 1.0.0, low 1.0.0, mid 1.0.0");
}

#[test]
fn a_dependent_is_warned_of_a_dependency_that_does_not_watch_it() {
    let needy = |name: &str| bundle(&format!("{name} 1.0.0")).needs("lib 1.0.0");
    let mut story =
        Story::new([needy("first"), needy("second"), bundle("lib 1.0.0").modes(&["OwnNamespace"])]);
    story.apply("first", json!({})).settle().apply("second", json!({})).settle();
    assert_eq!(story.plan("first").warnings, [""; 0]);
    assert_eq!(
        story.plan("second").warnings,
        [r#"its dependency "lib" doesn't watch namespace "second", only first"#]
    );
}

#[test]
fn each_of_many_versions_may_have_its_own_floor() {
    let versions = (0..300).map(|minor| format!("1.{minor}.0")).collect::<Vec<_>>();
    let floored = |(bundle, version): (Bundle, &String)| bundle.needs(&format!("lib >={version}"));
    let app = chain("app", &versions.join(" ")).into_iter().zip(&versions).map(floored);
    let mut story = Story::new(
        app.chain(chain("lib", &versions.join(" "))).chain([bundle("cap 1.0.0").needs("lib <1.42.0")]),
    );
    assert_eq!(story.apply("app", json!({})).plan("app").create[0].release.to_string(), "lib 1.299.0");
    story.members.clear();
    story.apply("cap", json!({})).settle().apply("app", json!({}));
    assert_eq!(story.settle().running(), "app 1.41.0, cap 1.0.0, lib 1.41.0");
}
