//! Turns a decision into a model's status.

use std::collections::BTreeMap;

use itertools::Itertools;
use olm_api::ClusterExtensionModel;
use olm_api::conditions::{Editor, RELEASED, Readiness, shorten};
use olm_api::model::{
    ClusterExtensionModelStatus, ClusterGroup, ClusterState, ReleaseSummary, StageState, UnreadyCluster,
};

use crate::{Cluster, Decision, Refusal, Standing, request_digest};

const MOST_UNREADY: usize = 50;
const MOST_GROUPS: usize = 32;
const MOST_NAMES: usize = 100;
const CAUSE_BYTES: usize = 1024;

/// Without a decision, as when no release exists yet, the stages stay as they were.
pub fn summarise(
    model: &ClusterExtensionModel,
    releases: Vec<ReleaseSummary>,
    refusal: Option<&Refusal>,
    rollout: Option<(&[Cluster], &Decision)>,
) -> ClusterExtensionModelStatus {
    let mut status = ClusterExtensionModelStatus {
        observed_generation: model.metadata.generation.unwrap_or_default(),
        releases,
        ..model.status.clone().unwrap_or_default()
    };
    if let Some((clusters, decision)) = rollout {
        status.stages.clone_from(&decision.stages);
        status.stages.iter_mut().for_each(|stage| stage.message = shorten(&stage.message, CAUSE_BYTES));
        let stage = |cluster: &Cluster| cluster.stage.map(|place| decision.stages[place].name.clone());
        let all = || clusters.iter().zip(&decision.standings);
        let describe = |(cluster, Standing { state, cause, .. }): (&Cluster, &Standing)| UnreadyCluster {
            name: cluster.name.clone(),
            stage: stage(cluster),
            state: *state,
            message: shorten(cause, CAUSE_BYTES),
        };
        let unready = all().filter(|(_, it)| !it.cause.is_empty()).sorted_by_key(|(_, it)| it.state);
        status.unready = unready.take(MOST_UNREADY).map(describe).collect();
        let mut groups = BTreeMap::<_, Vec<&Cluster>>::new();
        for (cluster, standing) in all() {
            let report = &cluster.report;
            groups
                .entry((cluster.stage, standing.state, report.release, &report.versions))
                .or_default()
                .push(cluster);
        }
        let group = |((_, state, release, versions), alike): ((_, _, _, &BTreeMap<_, _>), Vec<&Cluster>)| {
            ClusterGroup {
                stage: stage(alike[0]),
                state,
                release,
                versions: versions.clone(),
                count: alike.len().try_into().unwrap_or(i64::MAX),
                names: alike.iter().take(MOST_NAMES).map(|it| it.name.clone()).collect(),
            }
        };
        status.groups = groups.into_iter().take(MOST_GROUPS).map(group).collect();
    }

    let newest = status.releases.first();
    let number = newest.map_or(0, |it| it.number);
    // While a catalog is down, the release that was made of this very spec is still the one that is wanted.
    let is_current = rollout.is_some() && newest.is_some_and(|it| it.request == request_digest(&model.spec));
    let (readiness, reason, message) = match refusal {
        Some(Refusal::Invalid(fault)) => (Readiness::Stalled, "Invalid".into(), fault.clone()),
        Some(Refusal::Unavailable(cause)) if !is_current => {
            (Readiness::Reconciling, "Retrying".into(), cause.clone())
        }
        _ => progress(&status, number, model.spec.paused),
    };
    let mut conditions = Editor::new(&mut status.conditions, model.metadata.generation);
    conditions.set_readiness(readiness, &reason, &message);
    match refusal {
        Some(Refusal::Invalid(fault)) => conditions.set(RELEASED, false, "Invalid", fault),
        Some(Refusal::Unavailable(cause)) => conditions.set(RELEASED, false, "Retrying", cause),
        None => conditions.set(RELEASED, true, "Succeeded", &format!("Release {number} is the newest")),
    }
    status
}

fn progress(status: &ClusterExtensionModelStatus, release: i64, paused: bool) -> (Readiness, String, String) {
    let total: i64 = status.stages.iter().map(|it| it.clusters.total).sum();
    let ready: i64 = status.stages.iter().map(|it| it.clusters.ready).sum();
    let (readiness, reason, message) =
        if let Some(stage) = status.stages.iter().find(|it| it.state != StageState::Done) {
            let is_stuck = matches!(stage.state, StageState::Failed | StageState::Blocked);
            let message = format!("Release {release} waits at stage {}: {}", stage.name, stage.message);
            (
                if is_stuck { Readiness::Stalled } else { Readiness::Reconciling },
                format!("{:?}", stage.state),
                message,
            )
        } else if ready < total || !status.unready.is_empty() {
            let first = status.unready.first();
            let cause = first.map(|it| {
                let stage = it.stage.as_ref().map(|stage| format!(", in stage {stage}")).unwrap_or_default();
                format!("; {}{stage}: {}", it.name, it.message)
            });
            let message = format!(
                "{ready} of {total} clusters are Ready on release {release}{}",
                cause.unwrap_or_default()
            );
            let has_failed = first.is_some_and(|it| it.state == ClusterState::Failed);
            (
                if has_failed { Readiness::Stalled } else { Readiness::Reconciling },
                "ClustersNotReady".into(),
                message,
            )
        } else if total == 0 {
            (Readiness::Reconciling, "NoClusters".into(), "spec.clusters selects no member".into())
        } else {
            return (
                Readiness::Ready,
                "Succeeded".into(),
                format!("Every cluster is Ready on release {release}"),
            );
        };
    match paused {
        true => (Readiness::Stalled, "Paused".into(), format!("The model is paused. {message}")),
        false => (readiness, reason, message),
    }
}
