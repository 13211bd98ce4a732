//! Models: each stage's progress, clusters by extensions, and approval.

use askama::Template;
use axum::extract::State;
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::ClusterExtensionModel;
use olm_api::conditions::{READY, RELEASED, STALLED};
use olm_api::model::{ClusterExtensionModelStatus, ClusterGroup, ClusterState, StageState, StageStatus};
use serde::Deserialize;
use serde_json::json;

use super::Shared;
use super::access::denial;
use super::failure::Failure;
use super::page::{Badge, Input, Name, Named, Reply, go_to, show};
use crate::connection::Connection;
use crate::models::{self, condition, message, releases};
use crate::terminal::age;

fn health(model: &ClusterExtensionModel) -> Badge {
    match condition(model, READY) {
        _ if model.spec.paused => Badge::new("plain", "Paused"),
        None => Badge::new("busy", "Pending"),
        Some(ready) if ready.status == "True" => Badge::new("good", "Ready"),
        Some(ready) if condition(model, STALLED).is_some() => Badge::new("bad", &ready.reason),
        Some(ready) => {
            Badge::new(if ready.reason == "AwaitingApproval" { "warn" } else { "busy" }, &ready.reason)
        }
    }
}

fn stage_state(stage: &StageStatus) -> Badge {
    let tone = match stage.state {
        StageState::Done => "good",
        StageState::Failed | StageState::Blocked => "bad",
        StageState::AwaitingApproval | StageState::AwaitingWindow => "warn",
        StageState::RollingOut | StageState::Soaking => "busy",
        StageState::Pending => "plain",
    };
    Badge::new(tone, &format!("{:?}", stage.state))
}

fn cluster_state(state: &ClusterState) -> Badge {
    let tone = match state {
        ClusterState::Ready => "good",
        ClusterState::Failed => "bad",
        ClusterState::Skipped => "warn",
        ClusterState::Updating => "busy",
        ClusterState::Waiting => "plain",
    };
    Badge::new(tone, &format!("{state:?}"))
}

#[derive(Template)]
#[template(path = "models.html")]
struct List {
    models: Vec<ClusterExtensionModel>,
}

pub async fn list(State(console): Shared) -> Reply {
    show(&List { models: models::list(&console.cluster).await? })
}

#[derive(Template)]
#[template(path = "model.html")]
struct One {
    model: ClusterExtensionModel,
    status: ClusterExtensionModelStatus,
    denial: Option<String>,
}

impl One {
    fn extensions(&self) -> Vec<&String> {
        self.status.groups.iter().flat_map(|it| it.versions.keys()).sorted().dedup().collect()
    }

    /// Why there is no newer release, unless the status says so already.
    fn refusal(&self) -> Option<&str> {
        let released = condition(&self.model, RELEASED).filter(|it| it.status != "True");
        released.map(|it| it.message.as_str()).filter(|it| *it != message(&self.model))
    }
}

/// The clusters of a stage that are neither Ready nor waiting, counted.
fn others(StageStatus { clusters, .. }: &StageStatus) -> String {
    let all = [(clusters.updating, "updating"), (clusters.failed, "failed"), (clusters.skipped, "skipped")];
    all.iter().filter(|it| it.0 > 0).map(|(count, label)| format!(", {count} {label}")).join("")
}

fn names(group: &ClusterGroup) -> String {
    let rest = group.count - i64::try_from(group.names.len()).unwrap_or_default();
    group.names.iter().cloned().chain((rest > 0).then(|| format!("and {rest} more"))).join(", ")
}

async fn get(cluster: &Connection, name: &str) -> Result<ClusterExtensionModel, Failure> {
    cluster.api().get_opt(name).await?.ok_or_else(|| Failure::not_found(format!("There is no model {name}.")))
}

pub async fn one(State(console): Shared, Input(Named { name }): Input<Named>) -> Reply {
    let cluster = &console.cluster;
    let (model, denial) =
        tokio::join!(get(cluster, &name), denial::<ClusterExtensionModel>(cluster, &["patch"], &name));
    let model = model?;
    show(&One { status: model.status.clone().unwrap_or_default(), model, denial })
}

/// An approval of the release that the user saw, or else a pause or its end.
#[derive(Deserialize)]
pub struct Change {
    name: Name,
    stage: Option<String>,
    release: Option<i64>,
    paused: Option<bool>,
}

pub async fn change(
    State(console): Shared,
    Input(Change { name, stage, release, paused }): Input<Change>,
) -> Reply {
    let (cluster, model) = (&console.cluster, get(&console.cluster, &name).await?);
    match paused {
        Some(paused) => models::change(cluster, &model, json!({"paused": paused.then_some(true)})).await?,
        None => drop(models::approve(cluster, &model, stage, Some(release.unwrap_or_default())).await?),
    }
    Ok(go_to("model", &[("name", &name)]))
}
