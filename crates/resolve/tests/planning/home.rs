//! An installed extension stays with its catalog.

use std::sync::Arc;

use olm_api::keys;
use olm_resolve::{FailureKind, Hold, Release};
use serde_json::{Value, json};

use crate::story::*;

const OURS: &str = "registry.test/a:1.0.0";
const THEIRS: &str = "stranger.test/a:1.0.0";

/// Runs a 1.0.0 from "main", while "other" has a stranger's build at a lower priority.
fn rivals(fields: Value) -> Story {
    let mut story = Story::new([bundle("a 1.0.0")]);
    story.publish("other", -1, [bundle("a 1.0.0").foreign()]);
    story.apply("a", fields).settle();
    story
}

fn image(story: &mut Story) -> String {
    story.settle().members["a"].installed.iter().map(|release| release.image.as_str()).collect()
}

fn edit_record(story: &mut Story, edit: impl Fn(&mut Value)) {
    let mut record = json!(story.members["a"].installed.as_deref());
    edit(&mut record);
    story.member("a").installed = serde_json::from_value::<Release>(record).ok().map(Arc::new);
}

#[test]
fn nothing_that_happens_to_catalogs_moves_an_extension_but_an_approval_does() {
    let events: [fn(&mut Story); 5] = [
        |story| story.publish("main", 0, [bundle("a 1.0.0").deprecated()]),
        |story| story.publish("other", 9, [bundle("a 1.0.0").foreign()]),
        |story| story.publish("main", 0, []),
        |story| story.catalogs.retain(|it| it.metadata.name.as_deref() != Some("main")),
        |story| {
            Arc::make_mut(&mut story.catalogs[0]).spec.availability_mode =
                olm_api::catalog::AvailabilityMode::Unavailable
        },
    ];
    for (number, event) in events.into_iter().enumerate() {
        for selector_is_recorded in [true, false] {
            // An approval that is left over from the last upgrade says nothing about another catalog.
            let mut story = rivals(json!({"version": "1.0.0", "upgrade": {"approvedVersion": "1.0.0"}}));
            if !selector_is_recorded {
                edit_record(&mut story, |record| record["selector"] = Value::Null);
            }
            event(&mut story);
            assert_eq!(image(&mut story), OURS, "event {number}");
            let offer = story.plan("a").offer.unwrap();
            assert_eq!(
                (offer.catalog.as_deref(), offer.hold),
                (Some("other"), Hold::Catalog("other".into()))
            );
            assert_eq!(image(story.apply("a", json!({"upgrade": {"approvedCatalog": "other"}}))), THEIRS);
        }
    }
}

#[test]
fn a_changed_selector_moves_it_but_a_changed_label_does_not() {
    let selector = |names: Value| json!({"selector": {"matchExpressions": [{"key": "name", "operator": "In", "values": names}]}});
    let mut story = rivals(selector(json!(["main"])));
    story.publish("other", 9, [bundle("a 1.0.0").foreign()]);
    assert_eq!(image(story.apply("a", selector(json!(["main", "other"])))), OURS);
    Arc::make_mut(&mut story.catalogs[0]).metadata.labels = None;
    assert_eq!(image(&mut story), OURS);
    assert_eq!(image(story.apply("a", selector(json!(["other"])))), THEIRS);
}

#[test]
fn a_changed_selector_still_counts_after_the_move_has_waited() {
    let mut story = rivals(json!({"upgrade": {"approval": "Manual"}}));
    assert_eq!(image(story.apply("a", json!({"selector": {"matchLabels": {"name": "other"}}}))), OURS);
    assert_eq!(story.offer("a"), ("1.0.0".into(), Hold::Approval));
    assert_eq!(
        image(story.apply("a", json!({"upgrade": {"approval": "Manual", "approvedVersion": "1.0.0"}}))),
        THEIRS
    );
}

#[test]
fn listing_the_installed_image_does_not_win_a_catalog_the_next_upgrade() {
    let mut story = rivals(json!({}));
    story.publish("other", 9, [bundle("a 1.0.0")]);
    assert!(story.settle().plan("a").offer.is_none());
    story.publish("other", 9, [bundle("a 1.0.0"), bundle("a 2.0.0").replaces("1.0.0").foreign()]);
    assert_eq!(image(&mut story), OURS);
    assert_eq!(story.offer("a"), ("2.0.0".into(), Hold::Catalog("other".into())));
}

#[test]
fn only_its_own_catalog_can_hold_up_its_upgrades() {
    let mut story = rivals(json!({}));
    story.publish("main", 0, chain("a", "1.0.0 1.1.0"));
    story.publish("tied", 0, chain("a", "1.0.0 2.0.0"));
    story.publish("high", 9, []);
    story.down.extend(["main", "high"]);
    let plan = story.plan("a");
    assert_eq!((plan.release.image.as_str(), plan.problem.unwrap().kind), (OURS, FailureKind::CatalogDown));
    story.down.remove("main");
    assert_eq!(story.settle().running(), "a 1.1.0");
}

#[test]
fn a_version_that_only_another_catalog_has_is_offered() {
    let mut story = rivals(json!({}));
    story.publish("other", -1, chain("a", "1.0.0 2.0.0"));
    let plan = story.apply("a", json!({"version": "2.0.0"})).plan("a");
    assert_eq!((plan.release.image.as_str(), plan.satisfies_spec), (OURS, false));
    assert!(
        plan.problem.unwrap().message.contains(r#"its own catalog "main" has none, and a 2.0.0 is waiting"#)
    );
    assert_eq!(story.offer("a"), ("2.0.0".into(), Hold::Catalog("other".into())));
}

#[test]
fn a_dependency_stays_with_its_catalog_too() {
    let mut story = Story::new([bundle("app 1.0.0").needs("a >=1.0.0"), bundle("a 1.0.0")]);
    story.apply("app", json!({})).settle().publish("main", 0, [bundle("app 1.0.0").needs("a >=1.0.0")]);
    story.publish("other", 0, [bundle("a 1.0.0").foreign()]);
    assert_eq!(image(&mut story), OURS);
}

#[test]
fn what_upstream_installed_stays_with_the_catalog_that_lists_its_image() {
    let mut story = rivals(json!({}));
    edit_record(&mut story, |record| (record["catalog"], record["selector"]) = (Value::Null, Value::Null));
    story.publish("other", 9, [bundle("a 1.0.0").foreign()]);
    assert_eq!(image(&mut story), OURS);
}

#[test]
fn a_restored_extension_returns_to_its_catalog() {
    let mut story = rivals(json!({}));
    story.publish("other", 9, [bundle("a 1.0.0").foreign()]);
    story.member("a").installed = None;
    let annotations = [(keys::INSTALLED_VERSION, "1.0.0"), (keys::INSTALLED_CATALOG, "main")];
    story.extension("a").metadata.annotations = Some(annotations.map(|(k, v)| (k.into(), v.into())).into());
    assert_eq!(image(&mut story), OURS);
}
