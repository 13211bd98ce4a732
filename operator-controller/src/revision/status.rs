//! Turns the outcome of a pass over a revision into its conditions.

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;
use olm_api::Revision;
use olm_api::conditions::{
    self, ACTION_FAILED, ACTION_RUNNING, AVAILABLE, AWAITING_DELETION, CONTENT_MISSING, Editor, PROGRESSING,
    SOAKING, SUCCEEDED,
};
use olm_api::object_set::ClusterObjectSetStatus;
use olm_plan::readiness;

use super::rollout::{Progress, Unready};
use super::setback::Setback;
use crate::action::gate::Hold;
use crate::diagnosis::Diagnosis;

const DEADLINE_EXCEEDED: &str = "ProgressDeadlineExceeded";

/// The status of a set that is in force.
pub fn active(
    set: &Revision,
    outcome: &Result<Progress, Setback>,
    diagnosis: &Diagnosis,
) -> ClusterObjectSetStatus {
    let mut status = set.status.clone().unwrap_or_default();
    let had_availability = conditions::find(&status.conditions, AVAILABLE).is_some();
    let mut conditions = Editor::new(&mut status.conditions, set.metadata.generation);
    let version = set.version().map_or_else(|| set.spec.revision.to_string(), str::to_owned);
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
        Ok(Progress { hold: Some(Hold::Running(message)), .. }) => {
            set_pending(&mut conditions, "RollingOut", message);
            conditions.set(AVAILABLE, false, ACTION_RUNNING, message);
        }
        Ok(Progress { hold: Some(Hold::Failed(message)), .. }) => {
            conditions.set(PROGRESSING, false, "Blocked", message);
            conditions.set(AVAILABLE, false, ACTION_FAILED, message);
        }
        Ok(progress) if progress.waiting_for.is_empty() => {
            conditions.set(PROGRESSING, true, "Succeeded", &format!("Revision {version} has rolled out."));
            conditions.set(AVAILABLE, true, "ProbesSucceeded", "Objects are available and pass all probes.");
        }
        Ok(progress) => {
            set_pending(&mut conditions, "RollingOut", &format!("Revision {version} is rolling out."));
            let line = |Unready { target, failure, .. }: &Unready| {
                readiness::describe(
                    target,
                    &[failure.as_str()].into_iter().chain(diagnosis.cause(target)).join(": "),
                )
            };
            conditions.set(
                AVAILABLE,
                false,
                "ProbeFailure",
                &progress.waiting_for.iter().map(line).join("\n"),
            );
        }
        Err(setback) if setback.is_final() => {
            conditions.set(PROGRESSING, false, "Blocked", &setback.to_string())
        }
        Err(setback) => {
            set_pending(&mut conditions, "Retrying", &setback.to_string());
            if setback.lacks_content() {
                conditions.set(AVAILABLE, None, CONTENT_MISSING, &setback.to_string());
            } else if had_availability {
                conditions.set(AVAILABLE, None, "Reconciling", &setback.to_string());
            }
        }
    }
    if set.has_succeeded() {
        conditions.remove(SOAKING);
        conditions.set(SUCCEEDED, true, "Succeeded", "Revision succeeded rolling out.");
    }
    if let Ok(progress) = outcome {
        status.omitted.clone_from(&progress.omitted);
        status.warnings.clone_from(&progress.warnings);
    }
    status
}

/// Whether a rollout's new status differs only in that some of the objects that it waited for are ready.
pub fn only_waits_for_less(set: &Revision, new: &ClusterObjectSetStatus) -> bool {
    let Some(old) = set.status.as_ref().filter(|_| !set.has_succeeded()) else { return false };
    let split = |status: &ClusterObjectSetStatus| {
        let mut rest = status.clone();
        let unready = rest.conditions.iter_mut().find(|it| it.type_ == AVAILABLE && it.status == "False");
        (unready.map(|it| std::mem::take(&mut it.message)).unwrap_or_default(), rest)
    };
    let ((before, old), (now, new)) = (split(old), split(new));
    let known: HashSet<_> = before.lines().collect();
    old == new && before != now && now.lines().all(|line| known.contains(line))
}

/// The status of a set that is archived or being deleted.
pub fn leaving(set: &Revision, teardown: &Result<(), Setback>) -> ClusterObjectSetStatus {
    let mut status = set.status.clone().unwrap_or_default();
    (status.omitted, status.warnings) = Default::default();
    let mut conditions = Editor::new(&mut status.conditions, set.metadata.generation);
    match teardown {
        Ok(()) => {
            conditions.set(PROGRESSING, false, "Archived", "Revision is archived.");
            conditions.set(AVAILABLE, None, "Archived", "Revision is archived.");
        }
        Err(setback) => {
            conditions.set(PROGRESSING, true, "Retrying", &setback.to_string());
            let reason = if matches!(setback, Setback::AwaitingDeletion(_)) {
                AWAITING_DELETION
            } else {
                "Reconciling"
            };
            conditions.set(AVAILABLE, None, reason, &setback.to_string());
        }
    }
    status
}

/// How long an unfinished set has left, if it has a deadline.
pub fn time_to_deadline(set: &Revision) -> Option<Duration> {
    let minutes = u64::try_from(set.spec.progress_deadline_minutes.filter(|_| !set.has_succeeded())?).ok()?;
    Some(Duration::from_secs(minutes * 60).saturating_sub(set.age()))
}

#[cfg(test)]
mod tests {
    use olm_api::ClusterObjectSet;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_shorter_wait_is_no_news_and_another_cause_or_readiness_is() {
        let status = |is_available: bool, message: &str| {
            let condition = json!({"type": AVAILABLE, "status": if is_available { "True" } else { "False" },
                "reason": "A", "message": message, "lastTransitionTime": "2030-01-01T00:00:00Z"});
            serde_json::from_value::<ClusterObjectSetStatus>(json!({"conditions": [condition]})).unwrap()
        };
        let spec = json!({"lifecycleState": "Active", "revision": 1, "collisionProtection": "Prevent"});
        let set = json!({"metadata": {}, "spec": spec, "status": status(false, "a\nb")});
        let set = Revision::from(serde_json::from_value::<ClusterObjectSet>(set).unwrap());
        let news = [status(false, "b"), status(false, "b: it crashes"), status(true, "b")];
        assert_eq!(news.map(|new| only_waits_for_less(&set, &new)), [true, false, false]);
    }
}
