//! What the account in `actAs` must be allowed to do.

use olm_bundle::permissions::Rule;
use serde_json::json;

use crate::kite::Kite;
use crate::story::Story;

/// Has the extension act as an account that may do anything in these API groups, and whatever the CRD needs.
fn delegate(story: &mut Story, groups: &[&str]) {
    let groups = [&["", "apiextensions.k8s.io", "rbac.authorization.k8s.io"], groups].concat();
    let rule = json!({"apiGroups": groups, "resources": ["*"], "verbs": ["*"]});
    story.rules = vec![serde_json::from_value::<Rule>(rule).expect("a rule")];
    story.spec["actAs"] = json!({"serviceAccount": "installer"});
}

#[track_caller]
fn assert_lacks_only(story: &Story, resource: &str) {
    let findings = story.draft().findings;
    let missing = findings.missing_permissions();
    assert!(!missing.is_empty() && missing.iter().all(|line| line.contains(resource)), "{missing:?}");
    assert!(!findings.are_clear() && findings.to_string().contains("tools/installer lacks"), "{findings}");
}

#[test]
fn what_the_account_lacks_is_listed_until_it_is_granted() {
    let mut story = Story::new([Kite::new("1.0.0")]);
    delegate(&mut story, &[]);
    assert_lacks_only(&story, "deployments");
    delegate(&mut story, &["apps"]);
    assert_eq!(story.draft().findings.all, []);
}

#[test]
fn the_account_must_be_able_to_delete_what_an_upgrade_drops() {
    let first = Kite::new("1.0.0").shipping("policy/v1", "PodDisruptionBudget");
    let mut story = Story::installed([first, Kite::new("2.0.0")]);
    delegate(story.pin("2.0.0"), &["apps"]);
    assert_lacks_only(&story, "poddisruptionbudgets");
}

#[test]
fn deleting_data_at_uninstall_takes_permissions_on_the_custom_resources() {
    let mut story = Story::new([Kite::new("1.0.0")]);
    delegate(&mut story, &["apps"]);
    story.spec["uninstall"] = json!({"data": "Delete"});
    assert_lacks_only(&story, "kites");
}
