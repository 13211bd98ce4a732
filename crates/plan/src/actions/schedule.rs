//! Which scheduled runs are due.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use olm_api::{ExtensionAction, keys};
use serde::{Deserialize, Serialize};

use super::{Trigger, declared};
use crate::Family;

/// Up to when a schedule has been followed. It is kept on the extension, since a run can be deleted.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct Followed {
    /// With its time zone. Another schedule has missed nothing yet.
    schedule: String,
    until: Timestamp,
}

/// What an extension's schedules ask for at one moment.
#[derive(Debug, Default)]
pub struct Schedules {
    /// The runs to make. However many times were missed, there is one for each action.
    pub due: Vec<ExtensionAction>,
    /// What the extension's annotation is to become once they are made, if it changes. `Some(None)` removes it.
    pub record: Option<Option<String>>,
    /// When the next is due.
    pub next: Option<Timestamp>,
}

impl Schedules {
    /// A run that is due while another of its action goes on waits for that one's end.
    pub fn of(family: &Family, runs: &[Arc<ExtensionAction>], now: Timestamp) -> Self {
        let extension = family.extension.as_ref().filter(|it| it.metadata.deletion_timestamp.is_none());
        let Some((extension, installed)) =
            extension.zip(family.history.installed()).filter(|_| !family.is_paused())
        else {
            return Self::default();
        };
        let recorded = extension.annotations().get(keys::SCHEDULED);
        let before: BTreeMap<String, Followed> =
            recorded.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let (mut schedules, mut after) = (Self::default(), BTreeMap::new());
        for action in declared(family, installed) {
            let Some(Ok(timetable)) = action.timetable() else { continue };
            let schedule =
                [action.schedule, action.time_zone].into_iter().flatten().collect::<Vec<_>>().join(" ");
            let mut until =
                before.get(&action.name).filter(|it| it.schedule == schedule).map_or(now, |it| it.until);
            let is_busy = runs.iter().any(|run| {
                (&run.spec.action, run.metadata.namespace.as_ref())
                    == (&action.name, Some(&extension.spec.namespace))
                    && run.ending().is_none()
            });
            if let Some(time) = timetable.next_after(until).filter(|time| *time <= now) {
                let run = Trigger::Schedule.run(extension, &action.name, &time.to_string());
                // It may have been made just before a restart.
                let exists = runs.iter().any(|it| it.name_any() == run.name_any());
                schedules.due.extend((!exists && !is_busy).then_some(run));
                until = if exists || !is_busy { now } else { until };
            }
            schedules.next = schedules.next.into_iter().chain(timetable.next_after(now)).min();
            after.insert(action.name, Followed { schedule, until });
        }
        if after != before {
            schedules.record = Some((!after.is_empty()).then(|| serde_json::json!(after).to_string()));
        }
        schedules
    }
}
