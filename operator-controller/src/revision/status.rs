//! Turns the outcome of a pass over a revision into its conditions.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use olm_api::conditions::{self, AVAILABLE, Editor, PROGRESSING, SUCCEEDED};
use olm_api::object_set::ClusterObjectSetStatus;
use olm_api::{ClusterObjectSet, keys};

use super::Stop;
use super::rollout::Progress;
use crate::family::Revision;

/// A reason of Available, on which the set's extension writes its Secrets again.
pub const CONTENT_MISSING: &str = "ContentMissing";
/// How the message of a teardown begins while objects are on their way out.
pub const AWAITING_DELETION: &str = "waiting for the deletion of";
const DEADLINE_EXCEEDED: &str = "ProgressDeadlineExceeded";

/// The status of a set that is in force.
pub fn active(set: &ClusterObjectSet, outcome: &Result<Progress, Stop>) -> ClusterObjectSetStatus {
    let mut status = set.status.clone().unwrap_or_default();
    let had_availability = conditions::find(&status.conditions, AVAILABLE).is_some();
    let mut conditions = Editor::new(&mut status.conditions, set.metadata.generation);
    let version = set.note(keys::BUNDLE_VERSION).map_or_else(|| set.spec.revision.to_string(), str::to_owned);
    let overdue = time_to_deadline(set).is_some_and(|left| left.is_zero());
    let set_pending =
        |conditions: &mut Editor, reason, message: &str| match set.spec.progress_deadline_minutes {
            Some(minutes) if overdue => {
                let message =
                    format!("Revision has not rolled out for {minutes} minute(s). Last status: {message}");
                conditions.set(PROGRESSING, false, DEADLINE_EXCEEDED, &message);
            }
            _ => conditions.set(PROGRESSING, true, reason, message),
        };
    match outcome {
        Ok(progress) if progress.waiting_for.is_empty() => {
            conditions.set(PROGRESSING, true, "Succeeded", &format!("Revision {version} has rolled out."));
            conditions.set(AVAILABLE, true, "ProbesSucceeded", "Objects are available and pass all probes.");
        }
        Ok(progress) => {
            set_pending(&mut conditions, "RollingOut", &format!("Revision {version} is rolling out."));
            conditions.set(AVAILABLE, false, "ProbeFailure", &progress.waiting_for.join("\n"));
        }
        Err(Stop::Blocked(message)) => conditions.set(PROGRESSING, false, "Blocked", message),
        Err(stop) => {
            set_pending(&mut conditions, "Retrying", &stop.to_string());
            if matches!(stop, Stop::Missing(_)) {
                conditions.set(AVAILABLE, None, CONTENT_MISSING, &stop.to_string());
            } else if had_availability {
                conditions.set(AVAILABLE, None, "Reconciling", &stop.to_string());
            }
        }
    }
    if set.has_succeeded() {
        conditions.set(SUCCEEDED, true, "Succeeded", "Revision succeeded rolling out.");
    }
    if let Ok(progress) = outcome {
        status.omitted.clone_from(&progress.omitted);
    }
    status
}

/// The status of a set that is archived or being deleted.
pub fn leaving(set: &ClusterObjectSet, teardown: &Result<(), Stop>) -> ClusterObjectSetStatus {
    let mut status = set.status.clone().unwrap_or_default();
    status.omitted.clear();
    let mut conditions = Editor::new(&mut status.conditions, set.metadata.generation);
    match teardown {
        Ok(()) => {
            conditions.set(PROGRESSING, false, "Archived", "Revision is archived.");
            conditions.set(AVAILABLE, None, "Archived", "Revision is archived.");
        }
        Err(stop) => {
            conditions.set(PROGRESSING, true, "Retrying", &stop.to_string());
            conditions.set(AVAILABLE, None, "Reconciling", &stop.to_string());
        }
    }
    status
}

/// How long an unfinished set has left, if it has a deadline.
pub fn time_to_deadline(set: &ClusterObjectSet) -> Option<Duration> {
    let minutes = u64::try_from(set.spec.progress_deadline_minutes.filter(|_| !set.has_succeeded())?).ok()?;
    Some(Duration::from_secs(minutes * 60).saturating_sub(age(set)))
}

pub fn age(set: &ClusterObjectSet) -> Duration {
    let age =
        set.metadata.creation_timestamp.as_ref().map(|created| Timestamp::now().duration_since(created.0));
    age.and_then(|age| age.try_into().ok()).unwrap_or_default()
}
