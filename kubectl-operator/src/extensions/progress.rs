//! How far an install, upgrade or uninstall has come, and whether waiting can still help.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use olm_api::conditions::{self, AVAILABLE, PROGRESSING, STALLED};
use olm_api::extension::ClusterExtensionStatus;
use olm_api::{ClusterExtension, ClusterObjectSet, Revision};
use olm_cluster::Target;
use olm_plan::fate::Ownership;
use olm_plan::readiness;
use olm_resolve::Version;
use serde::Serialize;
use serde_json::{Value, json};

use super::State;
use crate::connection::Connection;

/// The controller retries whatever fails, so a failure counts only once it has lasted this long.
const RETRY_GRACE: Duration = Duration::from_secs(8);
/// Pods often crash once or twice while what they need comes up, and a controller may be starting.
const START_GRACE: Duration = Duration::from_secs(45);
/// A start that takes no longer than this is not worth a word.
const USUAL_START: Duration = Duration::from_secs(5);
const MAX_DEPENDENCY_DEPTH: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Progress {
    pub outcome: Outcome,
    /// The phases of the revision that is rolling out, if one is.
    pub phases: Vec<String>,
    /// The place among them of the one that is not ready yet, if that is known.
    pub phase: Option<usize>,
    /// What is being waited for, or what went wrong.
    pub message: String,
    /// The installed version.
    pub version: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Outcome {
    #[default]
    Working,
    Ready,
    /// The extension doesn't exist any more.
    Gone,
    /// It can't get there without help. The controller may still be trying.
    Failed,
}

/// Follows one extension. Poll it until the outcome is not `Working`.
pub struct Tracker {
    name: String,
    version: Option<String>,
    spells: Spells,
}

/// For each grace period: when something with it was first wrong, and when last.
#[derive(Default)]
struct Spells(HashMap<Duration, (Instant, Instant)>);

impl Spells {
    /// How long a trouble that is seen `now` has lasted. A crashing container runs for a moment between its
    /// crashes, so a lull of up to half the grace period doesn't end a spell.
    fn extend(&mut self, grace: Duration, now: Instant) -> Duration {
        let (first, last) = self.0.entry(grace).or_insert((now, now));
        if now - std::mem::replace(last, now) > grace / 2 {
            *first = now;
        }
        now - *first
    }
}

/// Something that is wrong, and how long it may take to pass.
struct Trouble(String, Duration);

impl Tracker {
    /// With `version`, being Ready at an older one is not enough.
    pub fn new(name: &str, version: Option<&str>) -> Self {
        Self { name: name.to_owned(), version: version.map(str::to_owned), spells: Spells::default() }
    }

    pub async fn poll(&mut self, cluster: &Connection) -> Result<Progress> {
        let Some(extension) = cluster.api::<ClusterExtension>().get_opt(&self.name).await? else {
            return Ok(Progress { outcome: Outcome::Gone, ..Progress::default() });
        };
        let state = State::from(extension);
        let (extension, status) = (&state.resource, state.resource.status.clone().unwrap_or_default());
        let message = state.problem.clone().filter(|_| is_current(extension)).unwrap_or_default();
        let mut progress = Progress { message, version: state.version.clone(), ..Progress::default() };
        // Upgrades that nothing holds may pass the version between two polls.
        let [awaited, installed] =
            [&self.version, &state.version].map(|it| it.as_ref()?.parse::<Version>().ok());
        let arrived = self.version.is_none()
            || self.version == state.version
            || awaited.is_some() && installed > awaited;
        if state.ready && arrived && extension.metadata.deletion_timestamp.is_none() {
            return Ok(Progress { outcome: Outcome::Ready, ..progress });
        }
        let (revision, unready) = newest(cluster, extension).await?.unzip();
        let unready = unready.unwrap_or_default();
        if let Some(rolling) = revision.filter(|it| !it.has_succeeded()) {
            locate(&rolling, &unready, &mut progress);
        }
        let trouble = match self.setback(extension, &status) {
            Some(trouble) => Some(trouble),
            None => diagnose(cluster, extension, unready).await?,
        };
        let Some(Trouble(message, grace)) = trouble else { return Ok(progress) };
        let lasted = self.spells.extend(grace, Instant::now());
        if grace == START_GRACE && lasted < USUAL_START {
            return Ok(progress);
        }
        let lasts = lasted >= grace;
        Ok(Progress { outcome: if lasts { Outcome::Failed } else { Outcome::Working }, message, ..progress })
    }

    /// Why the version that is awaited isn't coming.
    fn setback(&self, extension: &ClusterExtension, status: &ClusterExtensionStatus) -> Option<Trouble> {
        let version = self.version.as_ref().filter(|_| is_current(extension))?;
        if let Some(failed) = status
            .failed_upgrade
            .as_ref()
            .filter(|it| it.version == *version || !status.upgrade_path.is_empty())
        {
            return Some(Trouble(failed.message.clone(), RETRY_GRACE));
        }
        let held = status.available_upgrade.as_ref().filter(|offer| !offer.approved);
        let held = held.filter(|_| status.active_revisions.len() < 2)?;
        Some(Trouble(format!("{} is held back: {}", held.version, held.message), RETRY_GRACE))
    }
}

fn is_current(extension: &ClusterExtension) -> bool {
    extension.status.as_ref().map(|status| status.observed_generation) == extension.metadata.generation
}

/// The newest revision in force, with its workloads that are not ready.
async fn newest(
    cluster: &Connection,
    extension: &ClusterExtension,
) -> Result<Option<(Revision, Vec<Target>)>> {
    let Some(listed) = extension.status.as_ref().and_then(|it| it.active_revisions.last()) else {
        return Ok(None);
    };
    let Some(set) = cluster.api::<ClusterObjectSet>().get_opt(&listed.name).await? else { return Ok(None) };
    let revision = Revision::from(set);
    let unready = unready(cluster, &revision, extension).await;
    Ok(Some((revision, unready)))
}

/// The workloads that keep a revision from being available, as far as the user may see them.
async fn unready(cluster: &Connection, revision: &Revision, extension: &ClusterExtension) -> Vec<Target> {
    if revision.condition(AVAILABLE).is_none_or(|available| available.status != "False") {
        return Vec::new();
    }
    let is_unready = |(target, object): &(Target, Value)| {
        Ownership::of(object).revision == Some(revision.number())
            && readiness::failure(revision, &target.kind, object).is_some()
    };
    let workloads = super::workloads(cluster, extension).await.unwrap_or_default();
    workloads.into_iter().filter(is_unready).map(|(target, _)| target).collect()
}

fn locate(revision: &Revision, unready: &[Target], progress: &mut Progress) {
    progress.phases = revision.spec.phases.iter().map(|phase| phase.name.clone()).collect();
    let Some(available) = revision.condition(AVAILABLE) else { return };
    progress.message.clone_from(&available.message);
    let object = |it: &Target| json!({"apiVersion": it.kind.api_version(), "kind": it.kind.name}).into();
    let phase =
        olm_bundle::phases(unready.iter().take(1).map(object).collect()).ok().and_then(|mut all| all.pop());
    let place = phase.and_then(|phase| progress.phases.iter().position(|name| *name == phase.name));
    progress.phase = place.or(progress.phases.len().checked_sub(1).filter(|_| available.status == "True"));
}

/// Looks at the extension, and then at the dependency that it waits for, and so on.
async fn diagnose(
    cluster: &Connection,
    extension: &ClusterExtension,
    mut unready: Vec<Target>,
) -> Result<Option<Trouble>> {
    let (mut extension, mut prefix) = (extension.clone(), String::new());
    for _ in 0..MAX_DEPENDENCY_DEPTH {
        if let Some(Trouble(message, grace)) = own_trouble(cluster, &extension, &unready).await {
            return Ok(Some(Trouble(format!("{prefix}{message}"), grace)));
        }
        let needed = extension.status.map(|status| status.dependencies).unwrap_or_default();
        if needed.is_empty() || extension.metadata.deletion_timestamp.is_some() {
            break;
        }
        let mut others = super::list(cluster, "").await?.into_iter().map(State::from);
        let Some(next) = others.find(|it| !it.ready && needed.iter().any(|needed| needed.name == it.name))
        else {
            break;
        };
        (prefix, extension) = (format!("dependency {}: ", next.name), next.resource);
        unready = newest(cluster, &extension).await?.map(|(_, unready)| unready).unwrap_or_default();
    }
    Ok(None)
}

async fn own_trouble(
    cluster: &Connection,
    extension: &ClusterExtension,
    unready: &[Target],
) -> Option<Trouble> {
    let Some(status) = extension.status.as_ref().filter(|_| is_current(extension)) else {
        return Some(Trouble(
            "waiting for the controller, which `kubectl operator olm status` checks on".into(),
            START_GRACE,
        ));
    };
    let progressing = conditions::find(&status.conditions, PROGRESSING)?;
    if progressing.status == "False" {
        return Some(Trouble(progressing.message.clone(), Duration::ZERO));
    }
    if let Some(stalled) = conditions::find(&status.conditions, STALLED) {
        return Some(Trouble(stalled.message.clone(), RETRY_GRACE));
    }
    if progressing.reason == "Retrying" {
        return Some(Trouble(progressing.message.clone(), RETRY_GRACE));
    }
    for workload in unready {
        if let Ok(Some(trouble)) = readiness::trouble(workload, &cluster.reader).await
            && trouble.is_failure
        {
            return Some(Trouble(format!("{workload}: {}", trouble.message), START_GRACE));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_loop_counts_from_its_first_crash_through_lulls_and_other_troubles() {
        let (mut spells, start) = (Spells::default(), Instant::now());
        let mut at = |grace, second| spells.extend(grace, start + Duration::from_secs(second)).as_secs();
        assert_eq!(
            [at(START_GRACE, 0), at(RETRY_GRACE, 5), at(START_GRACE, 20), at(START_GRACE, 40)],
            [0, 0, 20, 40]
        );
        assert_eq!([at(RETRY_GRACE, 41), at(START_GRACE, 45), at(START_GRACE, 100)], [0, 45, 0]);
    }
}
