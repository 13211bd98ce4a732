//! The way back to an earlier version, and the CRDs that go with it.

use olm_api::revision::Occasion;
use olm_plan::{Draft, Finding};
use serde_json::{Value, json};

use crate::kite::{CRD, Kite};
use crate::story::{Story, object};

/// An extension that went on to a version whose Kites have a colour, and is asked to return.
fn returning(api_versions: &[&'static str]) -> Story {
    let newer = Kite::new("2.0.0").field("colour", json!({"type": "string"})).serving(api_versions);
    let mut story = Story::installed([Kite::new("1.0.0"), newer]);
    story.pin("2.0.0").roll_out().return_to("1.0.0");
    story
}

fn crd_version(draft: &Draft) -> &Value {
    &object(draft, "CustomResourceDefinition")["spec"]["versions"][0]
}

fn has_colour(draft: &Draft) -> bool {
    crd_version(draft)["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["colour"].is_object()
}

#[test]
fn the_earlier_operator_returns_with_the_newer_crd_and_without_a_pull() {
    let mut story = returning(&["v1"]);
    story.fly(json!({"colour": "red"}));
    let draft = story.draft();
    assert_eq!(object(&draft, "Deployment")["spec"]["template"]["spec"]["containers"][0]["image"], "1.0.0");
    assert_eq!(draft.provenance.occasion, Occasion::Rollback);
    assert!(draft.provenance.kept_crds && has_colour(&draft));
    assert_eq!(draft.findings.all, []);
    assert!(story.pulls().is_empty());
}

#[test]
fn the_newer_crd_stays_through_a_later_change_of_settings() {
    let mut story = returning(&["v1"]);
    story.fly(json!({"colour": "red"}));
    assert!(story.roll_out().is_current());
    story.spec["config"] =
        json!({"configType": "Inline", "inline": {"deploymentConfig": {"nodeSelector": {"a": "b"}}}});
    let draft = story.draft();
    assert!(draft.provenance.kept_crds && has_colour(&draft) && draft.findings.are_clear());
}

#[test]
fn a_vanished_api_version_refuses_the_return_if_stored_objects_do_not_fit_it() {
    let mut story = returning(&["v2"]);
    story.fly(json!({"colour": "red"}));
    let findings = story.draft().findings;
    assert_eq!(findings.all, [Finding::ApiGone { crd: CRD.into(), version: "v1".into() }]);
    assert!(!findings.are_clear());
}

#[test]
fn a_vanished_api_version_comes_back_if_no_object_is_harmed() {
    let draft = returning(&["v2"]).draft();
    assert!(draft.findings.are_clear() && !draft.provenance.kept_crds, "{:?}", draft.findings);
    assert_eq!(crd_version(&draft)["name"], "v1");
}
