//! How far an install, upgrade or uninstall has come, and whether waiting can still help.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use olm_api::conditions::{self, AVAILABLE, PROGRESSING, STALLED};
use olm_api::extension::ClusterExtensionStatus;
use olm_api::{ClusterExtension, ClusterObjectSet, Revision, keys};
use olm_cluster::{Kind, List, Target};
use olm_plan::fate::Ownership;
use olm_plan::readiness;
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
/// Each kind's group, name and plural.
const WORKLOADS: [(&str, &str, &str); 4] = [
    ("apps", "Deployment", "deployments"),
    ("apps", "StatefulSet", "statefulsets"),
    ("apps", "DaemonSet", "daemonsets"),
    ("batch", "Job", "jobs"),
];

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
    /// Since when something with this grace period has been wrong.
    troubled_since: Option<(Duration, Instant)>,
}

/// Something that is wrong, and how long it may take to pass.
struct Trouble(String, Duration);

impl Tracker {
    /// With `version`, being Ready at another is not enough.
    pub fn new(name: &str, version: Option<&str>) -> Self {
        Self { name: name.to_owned(), version: version.map(str::to_owned), troubled_since: None }
    }

    pub async fn poll(&mut self, cluster: &Connection) -> Result<Progress> {
        let Some(extension) = cluster.api::<ClusterExtension>().get_opt(&self.name).await? else {
            return Ok(Progress { outcome: Outcome::Gone, ..Progress::default() });
        };
        let state = State::from(extension);
        let (extension, status) = (&state.resource, state.resource.status.clone().unwrap_or_default());
        let message = state.problem.clone().filter(|_| is_current(extension)).unwrap_or_default();
        let mut progress = Progress { message, version: state.version.clone(), ..Progress::default() };
        let arrived = self.version.is_none() || self.version == state.version;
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
        let Some(Trouble(message, grace)) = trouble else {
            self.troubled_since = None;
            return Ok(progress);
        };
        self.troubled_since.take_if(|(earlier, _)| *earlier != grace);
        let lasted = self.troubled_since.get_or_insert((grace, Instant::now())).1.elapsed();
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
    let unready = unready(cluster, &revision, &extension.spec.namespace).await;
    Ok(Some((revision, unready)))
}

/// The workloads that keep a revision from being available, as far as the user may see them.
async fn unready(cluster: &Connection, revision: &Revision, home: &str) -> Vec<Target> {
    if revision.condition(AVAILABLE).is_none_or(|available| available.status != "False") {
        return Vec::new();
    }
    let of_kind = async |(group, name, plural): (&str, &str, &str)| {
        let (group, name, plural) = (group.into(), name.into(), plural.into());
        let kind = Arc::new(Kind { group, name, plural, version: "v1".into(), namespaced: true });
        let if_unready = |object: Value| {
            let is_its = Ownership::of(&object).revision == Some(revision.number());
            readiness::failure(revision, &kind, &object).filter(|_| is_its).map(|_| kind.locate(&object))
        };
        let list =
            List::of(&kind).labelled(format!("{}={}", keys::OWNER_NAME, Revision::family_of(revision)));
        match list.clone().filter_map(&cluster.reader, if_unready).await {
            Ok(found) => found,
            Err(_) => list.within(home).filter_map(&cluster.reader, if_unready).await.unwrap_or_default(),
        }
    };
    let mut all = Vec::new();
    for kind in WORKLOADS {
        all.extend(of_kind(kind).await);
    }
    all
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
