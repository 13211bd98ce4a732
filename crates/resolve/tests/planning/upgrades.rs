//! Channels, ranges, edges and paths of one extension.

use olm_resolve::{FailureKind, Hold};
use serde_json::json;

use crate::story::*;

#[test]
fn the_newest_bundle_in_the_range_and_channels_is_installed() {
    let mut story =
        Story::new([chain("a", "1.2.0 1.10.0 2.0.0"), vec![bundle("a 1.11.0").channel("beta")]].concat());
    for (version, channels, expected) in [
        (None, json!([]), "2.0.0"),
        (Some("^1.2"), json!([]), "1.11.0"),
        (Some("^1.2"), json!(["stable"]), "1.10.0"),
    ] {
        story.apply("a", json!({"version": version, "channels": channels}));
        assert_eq!(story.plan("a").release.version.to_string(), expected);
    }
}

#[test]
fn upgrades_follow_one_edge_at_a_time() {
    let skipping = bundle("a 1.3.0").edge("skips", json!(["a.v1.1.0"]));
    let ranging = bundle("a 1.5.0").edge("skipRange", json!(">=1.3.x <1.5.0"));
    let unreachable = bundle("a 3.0.0").edge("skipRange", json!("not a range"));
    let mut story =
        Story::new([chain("a", "1.0.0 1.1.0 1.2.0"), vec![skipping, ranging, unreachable]].concat());
    story.start_at("a", "1.0.0").settle();
    assert_eq!(story.history, ["a 1.0.0", "a 1.1.0", "a 1.3.0", "a 1.5.0"]);
}

#[test]
fn a_version_without_an_edge_is_refused_in_upstreams_words_unless_self_certified() {
    let mut story = Story::new(chain("a", "1.0.0 1.1.0 1.2.0"));
    story.start_at("a", "1.0.0").apply("a", json!({"version": "1.2.0", "channels": ["stable", "beta"]}));
    assert_eq!(
        story.failure("a").message,
        r#"error upgrading from currently installed version "1.0.0": no bundles found for package "a" matching version "1.2.0" in channels [stable beta]"#
    );
    story.apply("a", json!({"upgradeConstraintPolicy": "SelfCertified"})).settle();
    story.apply("a", json!({"version": "1.1.0"})).settle();
    assert_eq!(story.history, ["a 1.0.0", "a 1.2.0", "a 1.1.0"]);
}

#[test]
fn a_malformed_range_is_named() {
    let failure = Story::new(chain("a", "1.0.0")).apply("a", json!({"version": "newest"})).failure("a");
    assert!(failure.kind == FailureKind::Invalid && failure.message.contains("\"newest\""), "{failure}");
}

#[test]
fn a_rebuild_is_an_upgrade() {
    let mut story = Story::new(chain("a", "1.0.0+1"));
    story.apply("a", json!({"version": "1.0.0"})).settle().publish("main", 0, chain("a", "1.0.0+1 1.0.0+2"));
    assert_eq!(story.settle().running(), "a 1.0.0+2");
}

#[test]
fn deprecated_bundles_are_avoided_and_deprecations_reported() {
    let mut story = Story::new([bundle("a 1.0.0"), bundle("a 1.1.0").replaces("1.0.0").deprecated()]);
    story.deprecations = vec![
        json!({"reference": {"schema": "olm.package"}, "message": "use b"}),
        json!({"reference": {"schema": "olm.channel", "name": "old"}, "message": "closed"}),
    ];
    assert_eq!(story.apply("a", json!({})).settle().running(), "a 1.0.0");
    assert_eq!(story.plan("a").deprecations.unwrap().summary().unwrap(), "use b\nclosed");
    story.apply("a", json!({"version": "1.1.0", "channels": ["stable"]})).settle();
    assert_eq!(story.plan("a").deprecations.unwrap().summary().unwrap(), "use b\nwithdrawn");
}

#[test]
fn a_broken_bundle_does_not_hide_its_siblings() {
    let mut story = Story::new([bundle("a 1.0.0"), bundle("a 2.0.0").needs("b ^1"), bundle("a three")]);
    let plan = story.apply("a", json!({})).plan("a");
    assert_eq!(plan.release.to_string(), "a 1.0.0");
    assert_eq!(
        plan.passed_over[0].message,
        r#"it can't be used: it requires b, but "^1" is not a version range"#
    );
    assert!(
        story
            .apply("a", json!({"version": "3"}))
            .failure("a")
            .message
            .contains("\"three\" is not a semantic")
    );
}

#[test]
fn a_catalog_path_is_walked_under_one_approval() {
    let mut story = Story::new(chain("a", "1.0.0 1.1.0 1.2.0 1.3.0 1.4.0"));
    let wish = json!({"version": "1.3.0", "upgradeConstraintPolicy": "CatalogPath", "upgrade": {"approval": "Manual"}});
    story.start_at("a", "1.0.0").apply("a", wish).settle();
    assert_eq!(story.offer("a"), ("1.3.0".into(), Hold::Approval));
    assert_eq!(story.plan("a").path, ["1.1.0", "1.2.0", "1.3.0"]);

    story.stuck.insert("a 1.2.0");
    let halfway = story
        .apply("a", json!({"upgrade": {"approval": "Manual", "approvedVersion": "1.3.0"}}))
        .settle()
        .plan("a");
    assert_eq!((halfway.release.to_string(), halfway.satisfies_spec), ("a 1.2.0".into(), false));
    assert_eq!(halfway.path, ["1.2.0", "1.3.0"]);

    story.stuck.clear();
    let arrived = story.settle().plan("a");
    assert!(arrived.satisfies_spec && arrived.path.is_empty());
    assert_eq!(story.history, ["a 1.0.0", "a 1.1.0", "a 1.2.0", "a 1.3.0"]);
}

#[test]
fn a_catalog_path_is_the_shortest_and_avoids_dead_ends() {
    let shortcut = bundle("a 3.0.0").replaces("1.3.0").edge("skips", json!(["a.v1.1.0"]));
    let dead_end = bundle("a 2.0.0").replaces("1.0.0");
    let mut story = Story::new([chain("a", "1.0.0 1.1.0 1.2.0 1.3.0"), vec![shortcut, dead_end]].concat());
    story.start_at("a", "1.0.0").apply("a", json!({"upgradeConstraintPolicy": "CatalogPath"})).settle();
    assert_eq!(story.history, ["a 1.0.0", "a 1.1.0", "a 3.0.0"]);
}

#[test]
fn pinning_a_retained_version_returns_to_it_without_a_catalog_under_catalog_path_only() {
    let mut story = Story::new(chain("a", "1.0.0 1.1.0"));
    story
        .start_at("a", "1.0.0")
        .settle()
        .apply("a", json!({"version": "1.0.0", "upgrade": {"approval": "Manual"}}));
    assert_eq!(story.failure("a").kind, FailureKind::NotFound);
    story.down.insert("main");
    assert_eq!(
        story.apply("a", json!({"upgradeConstraintPolicy": "CatalogPath"})).settle().running(),
        "a 1.0.0"
    );
}

#[test]
fn a_return_that_is_still_rolling_out_is_no_problem() {
    let mut story = Story::new(chain("a", "1.0.0 1.1.0"));
    story.start_at("a", "1.0.0").settle();
    story.stuck.insert("a 1.0.0");
    story.apply("a", json!({"version": "1.0.0", "upgradeConstraintPolicy": "CatalogPath"})).settle();
    let plan = story.plan("a");
    assert_eq!((plan.release.to_string().as_str(), plan.problem), ("a 1.0.0", None));
}

#[test]
fn changing_the_version_takes_effect_while_a_rollout_is_stuck() {
    let never = json!({"window": {"schedule": "0 0 1 1 *", "duration": "1h"}});
    for wanted in ["1.0.0", "1.2.0"] {
        let mut story = Story::new(chain("a", "1.0.0 1.1.0 1.2.0"));
        story.stuck.insert("a 1.1.0");
        story.start_at("a", "1.0.0").settle();
        assert_eq!(story.plan("a").release.to_string(), "a 1.1.0");
        story.apply("a", json!({"version": wanted, "upgrade": never})).settle();
        assert_eq!((story.version("a").unwrap().as_str(), &story.members["a"].rolling), (wanted, &None));
    }
}

#[test]
fn a_stuck_first_install_gives_way_to_a_fix() {
    let mut story = Story::new(chain("a", "1.0.0"));
    story.stuck.insert("a 1.0.0");
    story.apply("a", json!({"upgrade": {"approval": "Manual"}})).settle().publish(
        "main",
        0,
        chain("a", "1.0.0 1.0.1"),
    );
    assert_eq!(story.settle().running(), "a 1.0.1");
}

#[test]
fn a_version_that_failed_is_not_tried_again() {
    let mut story = Story::new(chain("a", "1.0.0 1.1.0"));
    story.stuck.insert("a 1.1.0");
    story.start_at("a", "1.0.0").settle().member("a").failed = vec!["1.1.0".parse().unwrap()];
    let plan = story.plan("a");
    assert!(plan.release.to_string() == "a 1.0.0" && plan.satisfies_spec && plan.offer.is_none());
    assert_eq!(plan.passed_over[0].version, "1.1.0");

    let pinned = story.apply("a", json!({"version": "1.1.0"})).plan("a");
    assert!(pinned.release.to_string() == "a 1.0.0" && !pinned.satisfies_spec);
    assert!(pinned.problem.unwrap().message.contains("a 1.1.0 failed to roll out"));
}

#[test]
fn another_image_for_the_same_version_is_an_upgrade_that_can_fail() {
    let mut story = Story::new(chain("a", "1.0.0"));
    let installed = story.start_at("a", "1.0.0").member("a").installed.as_mut().unwrap();
    std::sync::Arc::make_mut(installed).image = "registry.test/old".into();
    assert_eq!(story.plan("a").release.image, "registry.test/a:1.0.0");
    story.member("a").failed = vec!["1.0.0".parse().unwrap()];
    assert_eq!(story.plan("a").release.image, "registry.test/old");
}

#[test]
fn a_bundle_that_cannot_be_read_is_named_while_its_sibling_runs() {
    let mut story = Story::new([bundle("a 1.0.0"), bundle("a next").replaces("1.0.0")]);
    let warnings = story.apply("a", json!({})).settle().plan("a").warnings;
    assert!(warnings[0].contains("unreadable olm.bundle \"a.vnext\""), "{warnings:?}");
}

#[test]
fn a_skip_range_never_leads_down() {
    for policy in ["CatalogProvided", "CatalogPath"] {
        let old = bundle("a 1.1.0").edge("skipRange", json!(">=1.0.0 <2.0.0"));
        let mut story = Story::new([old.clone(), bundle("a 1.2.0").replaces("1.1.0")]);
        story.apply("a", json!({"upgradeConstraintPolicy": policy})).settle();
        story.publish("main", 0, [old.clone(), bundle("a 1.2.0").replaces("1.1.0").deprecated()]);
        story.settle().publish("main", 0, [old]);
        assert_eq!(story.settle().history, ["a 1.2.0"], "{policy}");
    }
}

#[test]
fn a_hotfix_that_sorts_lower_is_followed_and_not_left_again() {
    for policy in ["CatalogProvided", "CatalogPath"] {
        let mut bundles = chain("a", "0.5.0 0.5.0-1 0.5.0-2 0.6.0");
        bundles[0] = bundle("a 0.5.0").edge("skipRange", json!("<0.5.0"));
        let mut story = Story::new(bundles[..3].to_vec());
        story.start_at("a", "0.5.0").apply("a", json!({"upgradeConstraintPolicy": policy})).settle();
        story.publish("main", 0, bundles);
        assert_eq!(story.settle().history, ["a 0.5.0", "a 0.5.0-1", "a 0.5.0-2", "a 0.6.0"], "{policy}");
    }
}

#[test]
fn a_replaces_in_a_cycle_or_in_another_channel_does_not_lead_down() {
    let cycle = vec![bundle("a 1.0.0").replaces("2.0.0"), bundle("a 2.0.0").replaces("1.0.0")];
    let aside = vec![bundle("a 1.0.0").replaces("2.0.0").channel("old"), bundle("a 2.0.0")];
    for bundles in [cycle, aside] {
        assert_eq!(
            Story::new(bundles).apply("a", json!({"channels": ["stable"]})).settle().history,
            ["a 2.0.0"]
        );
    }
}

#[test]
fn a_range_that_misses_only_prereleases_says_so() {
    let mut story = Story::new([bundle("a 4.6.0-202401010101")]);
    assert_eq!(
        story.apply("a", json!({"version": "4.6.x"})).failure("a").message,
        r#"no bundles found for package "a" matching version "4.6.x": 4.6.0-202401010101 is a prerelease, which only a range that mentions one can match, such as ">=4.6.0-0""#
    );
    assert!(story.apply("a", json!({"version": "5.x"})).failure("a").message.ends_with(r#""5.x""#));
    assert_eq!(story.apply("a", json!({"version": ">=4.6.0-0"})).settle().running(), "a 4.6.0-202401010101");
}
