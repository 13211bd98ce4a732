//! Jobs and hooks: what runs once, and when.

use olm_api::Revision;
use olm_bundle::fields::text;
use olm_bundle::hooks::{Timing, goes_after_success, timing};
use olm_cluster::Target;
use serde_json::Value;

use super::{Ownership, Reason, Situation};

/// Whether an object of an extension runs to completion, and must not run again when it is cleaned up.
pub fn runs_once(object: &Value, revision: &Revision) -> bool {
    revision.is_generated()
        && match (text(&object["apiVersion"]), text(&object["kind"])) {
            ("batch/v1", "Job") => true,
            ("v1", "Pod") => timing(object, revision.occasion()) != Timing::Always,
            _ => false,
        }
}

/// Whether an object is a hook that has done its work, and asks to be deleted then.
pub fn is_spent(wanted: &Value, revision: &Revision) -> bool {
    revision.is_generated() && revision.has_succeeded() && goes_after_success(wanted)
}

/// The name under which a revision records how such an object ended.
pub fn run_key(target: &Target) -> String {
    format!("{}/{}/{}", target.kind.name, target.namespace, target.name)
}

pub fn reason_to_skip(wanted: &Value, live: Option<&Value>, situation: &Situation) -> Option<Reason> {
    let revision = situation.revision;
    if revision.is_generated() && timing(wanted, revision.occasion()) == Timing::Never {
        return Some(Reason::OtherEvent);
    }
    if live.is_none() && is_spent(wanted, revision) {
        return Some(Reason::Ran { succeeded: true });
    }
    let is_present = live.is_some_and(|live| live["metadata"]["deletionTimestamp"].is_null());
    result(wanted, situation).filter(|_| !is_present).map(|succeeded| Reason::Ran { succeeded })
}

/// Whether a Job has completed as every revision in force ships it. If the live one differs, as when admission
/// changed it at its creation, that is no reason to run it again.
pub fn is_done(wanted: &Value, situation: &Situation) -> bool {
    result(wanted, situation) == Some(true)
        && situation.earlier.iter().all(|(_, it)| it["spec"] == wanted["spec"])
}

/// Whether a Job succeeded, if it has run for this revision or, unchanged, for an earlier one.
fn result(wanted: &Value, situation: &Situation) -> Option<bool> {
    let Situation { target, revision, earlier, .. } = situation;
    if !runs_once(wanted, revision) {
        return None;
    }
    // A revision can't have succeeded without its Jobs.
    let result =
        |it: &Revision| it.has_succeeded().then_some(true).or_else(|| it.runs().remove(&run_key(target)));
    let ran_unchanged = timing(wanted, revision.occasion()) == Timing::Always
        && earlier.iter().any(|(it, shipped)| shipped["spec"] == wanted["spec"] && result(it) == Some(true));
    result(revision).or(ran_unchanged.then_some(true))
}

/// Whether the live object is a hook's run for an earlier revision. A hook runs anew for each.
pub fn is_earlier_run(wanted: &Value, owner: &Ownership, situation: &Situation) -> bool {
    let revision = situation.revision;
    revision.is_generated()
        && !revision.has_succeeded()
        && matches!(timing(wanted, revision.occasion()), Timing::Before | Timing::After)
        && owner.revision != Some(revision.number())
}
