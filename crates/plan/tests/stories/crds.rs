//! Upgrades that change a CRD.

use olm_plan::{Finding, Findings};
use serde_json::json;

use crate::kite::Kite;
use crate::story::Story;

/// An upgrade to a version whose Kites are at most 5 in size, with one of this size stored.
fn narrowing(size: u32) -> Story {
    let narrow = Kite::new("2.0.0").field("size", json!({"type": "integer", "maximum": 5}));
    let mut story = Story::installed([Kite::new("1.0.0"), narrow]);
    story.pin("2.0.0").fly(json!({"size": size}));
    story
}

fn under(enforcement: &str, mut story: Story) -> Findings {
    story.spec["install"] = json!({"preflight": {"crdUpgradeSafety": {"enforcement": enforcement}}});
    story.draft().findings
}

#[test]
fn a_change_that_harms_a_stored_object_is_refused_and_names_it() {
    let findings = narrowing(9).draft().findings;
    let message = findings.to_string();
    assert!(!findings.are_clear());
    assert!(
        ["kites.example.com", "shop/red", "spec.size"].iter().all(|it| message.contains(it)),
        "{message}"
    );
    assert!(under("None", narrowing(9)).are_clear());
}

#[test]
fn a_change_that_harms_nothing_is_noted_and_refused_only_under_strict() {
    let findings = narrowing(3).draft().findings;
    assert!(findings.are_clear());
    assert!(
        matches!(&findings.all[..], [Finding::Crd(noted)] if noted.message.contains("maximum")),
        "{findings:?}"
    );
    assert!(!under("Strict", narrowing(3)).are_clear());
}

#[test]
fn objects_that_cannot_be_read_never_count_as_unharmed() {
    let mut story = narrowing(3);
    story.outage = Some(("Kite", 503));
    let findings = story.draft().findings;
    assert!(!findings.are_clear() && findings.to_string().contains("can't tell"), "{findings}");

    // A reader's preview goes on without the check, and says so.
    story.outage = Some(("Kite", 403));
    let findings = story.draft().findings;
    assert!(!findings.are_clear() && matches!(findings.all[..], [Finding::NotChecked { .. }]), "{findings}");
}
