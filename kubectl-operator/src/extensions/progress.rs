//! How far an install, upgrade or uninstall has come, and whether waiting can still help.

use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use olm_api::conditions::{self, AVAILABLE, PROGRESSING, STALLED};
use olm_api::extension::ClusterExtensionStatus;
use olm_api::{ClusterExtension, ClusterObjectSet};
use serde::Serialize;
use serde_json::json;

use super::State;
use crate::cluster::{Cluster, items, list, text};

/// The controller retries whatever fails, so a failure counts only once it has lasted this long.
const RETRY_GRACE: Duration = Duration::from_secs(8);
/// Pods often crash once or twice while what they need comes up, and a controller may be starting.
const START_GRACE: Duration = Duration::from_secs(45);
/// A start that takes no longer than this is not worth a word.
const USUAL_START: Duration = Duration::from_secs(5);
const MAX_DEPENDENCY_DEPTH: usize = 16;
const STUCK_CONTAINERS: [&str; 6] = [
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Progress {
    pub outcome: Outcome,
    /// The phases of the revision that is rolling out, if one is.
    pub phases: Vec<String>,
    /// The place among them of the one that is not ready yet.
    pub phase: usize,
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

    pub async fn poll(&mut self, cluster: &Cluster) -> Result<Progress> {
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
        if let Some(set) = rolling(cluster, &status).await? {
            locate(&set, &mut progress);
        }
        let trouble = match self.setback(extension, &status) {
            Some(trouble) => Some(trouble),
            None => diagnose(cluster, extension).await?,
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
        let held = status
            .available_upgrade
            .as_ref()
            .filter(|offer| offer.message != olm_resolve::Hold::Cleared.to_string());
        let held = held.filter(|_| status.active_revisions.len() < 2)?;
        Some(Trouble(format!("{} is held back: {}", held.version, held.message), RETRY_GRACE))
    }
}

fn is_current(extension: &ClusterExtension) -> bool {
    extension.status.as_ref().map(|status| status.observed_generation) == extension.metadata.generation
}

async fn rolling(cluster: &Cluster, status: &ClusterExtensionStatus) -> Result<Option<ClusterObjectSet>> {
    let settled = usize::from(status.install.is_some());
    match status.active_revisions.last().filter(|_| status.active_revisions.len() > settled) {
        Some(revision) => Ok(cluster.api().get_opt(&revision.name).await?),
        None => Ok(None),
    }
}

/// The objects that fail their probes, as API version, kind and `namespace/name`.
fn unready(message: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    message.lines().filter_map(|line| {
        let (kind, rest) = line.strip_prefix("Object ")?.split_once('.')?;
        let (api_version, rest) = rest.split_once(' ')?;
        Some((api_version, kind, rest.split_once(": ")?.0))
    })
}

fn locate(set: &ClusterObjectSet, progress: &mut Progress) {
    progress.phases = set.spec.phases.iter().map(|phase| phase.name.clone()).collect();
    let Some(probes) = set.status.as_ref().and_then(|it| conditions::find(&it.conditions, AVAILABLE)) else {
        return;
    };
    progress.message.clone_from(&probes.message);
    let waiting = unready(&probes.message)
        .map(|(api_version, kind, _)| json!({"apiVersion": api_version, "kind": kind}).into());
    let phase = olm_bundle::phases(waiting.take(1).collect()).ok().and_then(|mut phases| phases.pop());
    let place = phase.and_then(|phase| progress.phases.iter().position(|name| *name == phase.name));
    progress.phase =
        place.unwrap_or(if probes.status == "True" { progress.phases.len().saturating_sub(1) } else { 0 });
}

/// Looks at the extension, and then at the dependency that it waits for, and so on.
async fn diagnose(cluster: &Cluster, extension: &ClusterExtension) -> Result<Option<Trouble>> {
    let (mut extension, mut prefix) = (extension.clone(), String::new());
    for _ in 0..MAX_DEPENDENCY_DEPTH {
        if let Some(Trouble(message, grace)) = own_trouble(cluster, &extension).await {
            return Ok(Some(Trouble(format!("{prefix}{message}"), grace)));
        }
        let needed = extension.status.map(|status| status.dependencies).unwrap_or_default();
        if needed.is_empty() || extension.metadata.deletion_timestamp.is_some() {
            break;
        }
        let mut others = cluster.extensions("").await?.into_iter().map(State::from);
        let Some(next) = others.find(|it| !it.ready && needed.iter().any(|needed| needed.name == it.name))
        else {
            break;
        };
        (prefix, extension) = (format!("dependency {}: ", next.name), next.resource);
    }
    Ok(None)
}

async fn own_trouble(cluster: &Cluster, extension: &ClusterExtension) -> Option<Trouble> {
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
    let all = status.conditions.iter().chain(status.active_revisions.iter().flat_map(|it| &it.conditions));
    let objects = all.filter(|it| it.type_ == AVAILABLE).flat_map(|it| unready(&it.message));
    let deployments: Vec<_> =
        objects.filter(|(_, kind, _)| *kind == "Deployment").filter_map(|it| it.2.split_once('/')).collect();
    for (namespace, name) in deployments {
        if let Some(cause) = cluster.pod_trouble(namespace, name).await {
            return Some(Trouble(cause, START_GRACE));
        }
    }
    None
}

impl Cluster {
    /// Why a container of this Deployment can't start, if the user may see its pods.
    pub async fn pod_trouble(&self, namespace: &str, deployment: &str) -> Option<String> {
        let pods =
            list(&Api::<Pod>::namespaced(self.client.clone(), namespace), "pod-template-hash").await.ok()?;
        let belongs = |pod: &&Pod| {
            pod.owner_references()
                .iter()
                .any(|owner| owner.name.rsplit_once('-').is_some_and(|it| it.0 == deployment))
        };
        pods.iter().filter(belongs).filter(|pod| pod.metadata.deletion_timestamp.is_none()).find_map(|pod| {
            let status = json!(pod.status);
            let containers =
                items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
            let waiting = containers
                .map(|it| &it["state"]["waiting"])
                .find(|it| STUCK_CONTAINERS.contains(&text(&it["reason"])))?;
            Some(format!(
                "pod {namespace}/{}: {}: {}",
                pod.name_any(),
                text(&waiting["reason"]),
                text(&waiting["message"])
            ))
        })
    }
}
