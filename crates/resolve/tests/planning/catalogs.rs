//! Several catalogs, and catalogs that are down or gone.

use olm_api::keys;
use olm_resolve::FailureKind;
use serde_json::json;

use crate::story::*;

#[test]
fn a_tie_is_settled_by_priority_or_selector_and_never_by_version() {
    let mut story = Story::new(chain("a", "1.0.0"));
    story.publish("other", 0, chain("a", "2.0.0"));
    assert_eq!(
        story.apply("a", json!({})).failure("a").message,
        r#"found bundles for package "a" in multiple catalogs with the same priority [main other]"#
    );
    story.publish("main", 1, chain("a", "1.0.0"));
    assert_eq!(story.plan("a").release.to_string(), "a 1.0.0");
    story.apply("a", json!({"selector": {"matchLabels": {"name": "other"}}}));
    assert_eq!(story.plan("a").release.catalog.as_deref(), Some("other"));
}

#[test]
fn deprecation_counts_before_priority() {
    let mut story = Story::new(chain("a", "1.0.0"));
    story.publish("high", 9, [bundle("a 2.0.0").deprecated()]);
    assert_eq!(story.apply("a", json!({})).settle().running(), "a 1.0.0");
}

#[test]
fn a_catalog_that_is_down_blocks_only_if_it_would_have_won() {
    let mut story = Story::new([bundle("a 1.0.0")]);
    story.publish("other", 0, []);
    story.down.insert("other");
    assert_eq!(story.apply("a", json!({})).plan("a").release.to_string(), "a 1.0.0");
    story.publish("other", 1, []);
    assert_eq!(story.failure("a").message, r#"catalog "other" can't be read: connection refused"#);
    story.publish("other", -1, []);
    assert_eq!(story.apply("b", json!({})).failure("b").kind, FailureKind::CatalogDown);
}

#[test]
fn a_rollout_goes_on_when_its_catalog_goes_down() {
    let mut story = Story::new(chain("a", "1.0.0 1.1.0"));
    story.stuck.insert("a 1.1.0");
    story.start_at("a", "1.0.0").settle().down.insert("main");
    assert_eq!(story.plan("a").release.to_string(), "a 1.1.0");
}

#[test]
fn without_any_catalog_the_installed_bundle_carries_on() {
    let mut story = Story::new(chain("a", "1.0.0"));
    story.start_at("a", "1.0.0").publish("main", 0, []);
    assert_eq!(story.plan("a").problem.unwrap().kind, FailureKind::NotFound);
    story.catalogs.clear();
    let plan = story.apply("a", json!({"version": "1.x"})).plan("a");
    assert!(plan.satisfies_spec && plan.problem.is_none() && plan.deprecations.is_none());
    assert_eq!(story.apply("a", json!({"version": "2.x"})).failure("a").kind, FailureKind::NotFound);
}

#[test]
fn only_packages_that_could_be_chosen_are_fetched() {
    let mut story =
        Story::new([bundle("a 1.0.0").needs("old >=1.0.0"), bundle("a 2.0.0"), bundle("b 1.0.0")]);
    let resolution = story.apply("a", json!({})).apply("b", json!({})).resolve("a");
    assert_eq!(resolution.consulted, [("main".into(), "a".into())].into());
    assert!(resolution.group.is_empty());
}

#[test]
fn an_opt_in_catalog_serves_only_those_who_name_it() {
    let mut story = Story::new([bundle("app 1.0.0").needs("lib 1.0.0")]);
    story.publish("team", 9, [bundle("app 2.0.0").needs("lib 1.0.0"), bundle("lib 1.0.0")]);
    let labels = [(keys::OPT_IN, "true"), (keys::METADATA_NAME, "team")];
    std::sync::Arc::make_mut(&mut story.catalogs[1]).metadata.labels =
        Some(labels.map(|(k, v)| (k.into(), v.into())).into());
    let failure = story.apply("app", json!({})).failure("app");
    assert!(failure.message.ends_with("needs lib 1.0.0, which no selected catalog offers"), "{failure}");
    story.apply("app", json!({"selector": {"matchLabels": {keys::METADATA_NAME: "team"}}}));
    assert_eq!(story.settle().running(), "app 2.0.0, lib 1.0.0");
}
