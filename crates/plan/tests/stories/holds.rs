//! Upgrades that wait for an approval, and extensions that are paused.

use olm_plan::{Snapshot, Step, Stop};
use serde_json::json;

use crate::kite::Kite;
use crate::story::Story;

/// An extension that asks for the last bundle, and waits for approval.
fn held(bundles: Vec<Kite>) -> Story {
    let last = bundles[bundles.len() - 1].version;
    let mut story = Story::installed(bundles);
    story.pin(last).spec["upgrade"] = json!({"approval": "Manual"});
    story.spec["source"]["catalog"]["upgradeConstraintPolicy"] = "CatalogPath".into();
    story
}

fn greedy() -> Story {
    held(vec![Kite::new("1.0.0"), Kite::new("2.0.0").reading("secrets")])
}

#[test]
fn a_held_upgrade_is_offered_with_the_permissions_that_it_adds() {
    let mut story = greedy();
    let plan = story.plan();
    let (offer, _) = plan.offer.unwrap().unwrap();
    assert!(matches!(plan.step, Ok(Step::Current { .. })));
    assert_eq!((offer.version.as_str(), offer.approved), ("2.0.0", false));
    assert_eq!(offer.added_permissions, ["get secrets cluster-wide"]);

    story.spec["upgrade"]["approvedVersion"] = "2.0.0".into();
    assert_eq!(story.draft().release.name, "kite.v2.0.0");
}

#[test]
fn added_permissions_cover_every_step_of_the_path() {
    let story = held(vec![
        Kite::new("1.0.0"),
        Kite::new("2.0.0").reading("nodes"),
        Kite::new("3.0.0").reading("secrets"),
    ]);
    let (offer, _) = story.plan().offer.unwrap().unwrap();
    assert_eq!(offer.version, "3.0.0");
    assert_eq!(offer.added_permissions, ["get secrets cluster-wide", "get nodes cluster-wide"]);
}

#[test]
fn an_offer_is_pulled_once() {
    let story = greedy();
    let (offer, comparison) = story.plan().offer.unwrap().unwrap();
    assert_eq!(story.pulls(), ["2.0.0"]);
    let again = story.plan_from(&Snapshot { compared: Some(comparison), ..story.snapshot() });
    assert_eq!(again.offer.unwrap().unwrap().0, offer);
    assert!(story.pulls().is_empty());
}

#[test]
fn a_bundle_that_cannot_be_read_is_not_offered_as_adding_nothing() {
    let mut story = greedy();
    story.unpullable.push("2.0.0");
    let plan = story.plan();
    assert!(plan.offer.unwrap_err().to_string().contains("kite:2.0.0 can't be pulled"));
    assert!(matches!(plan.step, Ok(Step::Current { .. })));
}

#[test]
fn a_pause_drafts_nothing_and_still_tells_what_waits() {
    let mut story = Story::installed([Kite::new("1.0.0"), Kite::new("2.0.0")]);
    story.pin("2.0.0").spec["paused"] = true.into();
    let plan = story.plan();
    assert!(matches!(plan.step, Err(Stop::Paused)));
    assert_eq!(plan.decision.release.name, "kite.v1.0.0");
    assert_eq!(plan.offer.unwrap().unwrap().0.version, "2.0.0");

    story.spec["paused"] = false.into();
    assert_eq!(story.draft().release.name, "kite.v2.0.0");
}
