//! What can be run on an extension, and when it runs by itself.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::upgrade::{duration, parse_duration};
use crate::schema::{DNS_LABEL, DNS_SUBDOMAIN};
use crate::timetable::Timetable;

/// Something that can be run on the extension, as a Job.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    /// What an ExtensionAction calls it. If the package has an action of this name, the fields that are set here
    /// replace that one's.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub name: String,
    /// What it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub description: Option<String>,
    /// The schema of its parameters, as a CRD has it, with defaults and CEL rules. Without one, it takes none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub parameters: Option<Map<String, Value>>,
    /// The spec of its Job. Unless it says otherwise, a pod that fails is not tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub job: Option<Map<String, Value>>,
    /// How long it may take, such as "90s" or "2h". The default is the Job's activeDeadlineSeconds, or else 1h.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [duration("timeout")]))]
    pub timeout: Option<String>,
    /// A PersistentVolumeClaim in the install namespace. Each run gets a folder of it, at $OLM_FILES.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub claim: Option<String>,
    /// When it runs by itself, as a cron schedule: "0 2 * * *" is every day at 02:00. An empty one is never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub schedule: Option<String>,
    /// The schedule's time zone, such as "Europe/Berlin". The default is UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
    /// The steps that wait until it has succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2))]
    pub before: Option<Vec<Before>>,
    /// The steps that succeed only once it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2))]
    pub after: Option<Vec<After>>,
}

/// A step that an action can precede.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Before {
    /// A move to another version.
    Upgrade,
    /// The removal of the extension.
    Uninstall,
}

/// A step that an action can follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum After {
    /// The first rollout.
    Install,
    /// A move to another version.
    Upgrade,
}

impl Action {
    /// This action, with the fields of `base` that it leaves unset.
    #[must_use]
    pub fn or(self, base: Self) -> Self {
        Self {
            name: self.name,
            description: self.description.or(base.description),
            parameters: self.parameters.or(base.parameters),
            job: self.job.or(base.job),
            timeout: self.timeout.or(base.timeout),
            claim: self.claim.or(base.claim),
            schedule: self.schedule.or(base.schedule),
            time_zone: self.time_zone.or(base.time_zone),
            before: self.before.or(base.before),
            after: self.after.or(base.after),
        }
    }

    /// How long it may take, if that is set and well formed.
    pub fn time_limit(&self) -> Option<Duration> {
        self.timeout.as_deref().and_then(parse_duration)
    }

    /// When it runs by itself, if it has a schedule.
    pub fn timetable(&self) -> Option<Result<Timetable, String>> {
        let schedule = self.schedule.as_deref().filter(|schedule| !schedule.is_empty())?;
        Some(Timetable::new(schedule, self.time_zone.as_deref()))
    }
}
