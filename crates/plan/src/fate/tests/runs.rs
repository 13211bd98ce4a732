//! Jobs and hooks.

use olm_api::keys;
use olm_api::revision::Amendment;
use serde_json::{Value, json};

use super::story::*;

const RAN: &str = "Leave(Ran { succeeded: true })";

fn job(image: &str) -> Value {
    object("batch/v1", "Job", json!({"spec": running(json!({"image": image}))["spec"]}))
}

#[test]
fn a_job_runs_once_for_each_revision_that_changes_it() {
    let mut story = Story::installed(job("migrate:1"));
    assert_eq!(story.live("/metadata/finalizers"), json!([keys::RECORD_RUN]));
    assert_eq!(story.ship(job("migrate:1")), "Update");
    assert_eq!(story.ship(job("migrate:2")), "Recreate(spec.template)");
    story.server = Server::default();
    assert_eq!([story.pass(), story.ship(job("migrate:2")), story.ship(job("migrate:2"))], [RAN; 3]);
    assert_eq!(story.ship(job("migrate:3")), "Create");
}

#[test]
fn a_job_that_admission_changed_does_not_run_again_for_that() {
    let mut story = Story::installed(job("migrate:1"));
    story.server.default_to(&job("mirror/migrate:1"));
    assert_eq!([story.pass(), story.ship(job("migrate:1")), story.pass()], ["Leave(Unchanged)"; 3]);
    assert_eq!(story.ship(job("migrate:2")), "Recreate(spec.template)");
}

#[test]
fn a_failed_job_that_was_cleaned_up_runs_again_only_for_a_new_revision() {
    let mut story = Story::of("app");
    story.add(job("migrate:1"), json!({}));
    story.amend(&Amendment::Runs(&[("Job//thing".into(), false)].into()));
    assert_eq!(story.pass(), "Leave(Ran { succeeded: false })");
    assert_eq!(story.ship(job("migrate:1")), "Create");
}

#[test]
fn a_hook_runs_anew_at_each_of_its_events_and_at_no_other() {
    let hook = annotated(job("backup:1"), "helm.sh/hook", "pre-upgrade");
    let mut story = Story::of("app");
    assert_eq!([story.ship(hook.clone()), story.ship(hook.clone())], ["Leave(OtherEvent)", "Create"]);
    story.add(hook.clone(), json!({}));
    assert_eq!([story.pass(), story.finish()], ["Recreate(the run of a hook)", "Leave(Unchanged)"]);
    story.add(hook.clone(), json!({keys::OCCASION: "Rollback"}));
    assert_eq!(story.finish(), "Leave(OtherEvent)");
    story.server = Server::default();
    assert_eq!(story.ship(hook), "Create");
}

#[test]
fn a_pod_runs_once_only_if_it_is_a_hook() {
    let pod = object("v1", "Pod", json!({}));
    for (manifest, wanted) in [(annotated(pod.clone(), "helm.sh/hook", "post-install"), RAN), (pod, "Create")]
    {
        let mut story = Story::installed(manifest);
        story.server = Server::default();
        assert_eq!(story.pass(), wanted);
    }
}

#[test]
fn a_hook_that_asks_for_it_goes_once_its_revision_has_succeeded() {
    let account = annotated(object("v1", "ServiceAccount", json!({})), "helm.sh/hook", "pre-install");
    let hook = annotated(account, "helm.sh/hook-delete-policy", "hook-succeeded");
    let mut story = Story::installed(hook.clone());
    assert_eq!(story.pass(), "Delete");
    story.server = Server::default();
    assert_eq!([story.pass(), story.ship(hook)], [RAN, "Leave(OtherEvent)"]);
}
