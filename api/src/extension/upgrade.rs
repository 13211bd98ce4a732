//! When an extension may be upgraded.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::{matches, rule};
use crate::timetable::Timetable;

/// When upgrades happen, and what follows a failed one.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Upgrade {
    /// Automatic upgrades as soon as a version is available. Manual offers it in status.availableUpgrade and
    /// waits for approvedVersion. OnPermissionChange waits only if the version adds permissions. The first
    /// install needs no approval.
    #[serde(default)]
    pub approval: Approval,
    /// Approves the upgrade to this one version.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub approved_version: Option<String>,
    /// Approves the move to this ClusterCatalog, away from the one that the installed bundle came from. It must
    /// be among the selected ones. Its versions are then approved like any others.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub approved_catalog: Option<String>,
    /// Approves the change to the Secrets and ConfigMaps in config.from that has this digest, as
    /// status.pendingSettings gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub approved_settings: Option<String>,
    /// What happens when an upgrade hasn't rolled out within the timeout. Stay keeps trying. Rollback
    /// returns to the previous version, and doesn't try the failed one again until it is asked for anew.
    #[serde(default)]
    pub on_failure: OnFailure,
    /// How long an upgrade may take before Rollback acts, such as "90s" or "1h30m". The default is 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [duration("timeout")]))]
    pub timeout: Option<String>,
    /// How long a new version must stay ready before its upgrade counts as a success, such as "15m". If it
    /// doesn't, Rollback acts at once, and Stay begins the soak anew.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [duration("soak")]))]
    pub soak: Option<String>,
    /// Upgrades start only within this recurring window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
}

impl Upgrade {
    /// How long an upgrade may take before it is rolled back, if it ever is.
    pub fn rollback_after(&self) -> Option<Duration> {
        let timeout = self.timeout.as_deref().and_then(parse_duration).unwrap_or(Duration::from_secs(600));
        (self.on_failure == OnFailure::Rollback).then_some(timeout)
    }

    /// How long a new version must stay ready, if at all.
    pub fn soak_time(&self) -> Option<Duration> {
        self.soak.as_deref().and_then(parse_duration)
    }
}

/// Which upgrades wait for a person.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Approval {
    /// None.
    #[default]
    Automatic,
    /// All.
    Manual,
    /// Those that add permissions.
    OnPermissionChange,
}

/// What follows an upgrade that doesn't finish.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum OnFailure {
    /// It goes on.
    #[default]
    Stay,
    /// The previous version returns.
    Rollback,
}

/// A recurring maintenance window.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// When the window opens, as a cron schedule: "0 2 * * SAT" is Saturdays at 02:00.
    #[schemars(length(max = 128), extend("x-kubernetes-validations" = [matches(
        r"^\s*(@[a-z]+|[0-9*,/-]+\s+[0-9*,/-]+(\s+[0-9A-Za-z*?#,/-]+){3})\s*$",
        "schedule must have five cron fields: minute, hour, day of month, month, day of week",
    )]))]
    pub schedule: String,
    /// How long it stays open, such as "4h".
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [duration("duration")]))]
    pub duration: String,
    /// The schedule's time zone, such as "Europe/Berlin". The default is UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

impl Window {
    /// The first opening whose window has not closed yet, so it is open unless that is later than `now`.
    pub fn next_opening(&self, now: Timestamp) -> Result<Timestamp, String> {
        let Self { schedule, duration, time_zone } = self;
        let start = parse_duration(duration).and_then(|length| now.checked_sub(length).ok());
        let start = start.ok_or_else(|| format!("{duration:?} is not a duration such as 4h"))?;
        let opening = Timetable::new(schedule, time_zone.as_deref())?.next_after(start);
        opening.ok_or_else(|| format!("schedule {schedule:?} never occurs"))
    }
}

pub(crate) fn parse_duration(text: &str) -> Option<Duration> {
    text.parse::<SignedDuration>().ok()?.try_into().ok()
}

pub(crate) fn duration(field: &str) -> Value {
    rule(
        r"self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?$') && self.matches('[1-9]')",
        &format!("{field} must be a positive duration in hours, minutes and seconds, such as 10m or 1h30m"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_that_the_schema_admits_are_understood() {
        for (text, seconds) in [("3s", 3), ("10m", 600), ("1h30m", 5400), ("2h0m5s", 7205), ("90m", 5400)] {
            assert_eq!(parse_duration(text), Some(Duration::from_secs(seconds)), "{text}");
        }
    }
}
