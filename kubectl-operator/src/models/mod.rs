//! Models and their members, as the hub has them.

mod export;
pub mod members;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use olm_api::ClusterExtensionModel;
use olm_api::conditions::{self, Condition, READY};
use olm_api::model::{ReleaseSummary, StageApproval, StageState, StageStatus};
use olm_model::{Content, Fleet, Refusal};
use olm_resolve::World;
use serde_json::{Value, json};

pub use self::export::export;
use crate::connection::{self, Connection, MANAGER, unless_uninstalled};
use crate::packages::suggestion;
use crate::planning::Planner;

pub async fn list(cluster: &Connection) -> Result<Vec<ClusterExtensionModel>> {
    connection::list(&cluster.api(), "").await.map_err(unless_uninstalled)
}

pub async fn get(cluster: &Connection, name: &str) -> Result<ClusterExtensionModel> {
    if let Some(model) = cluster.api().get_opt(name).await? {
        return Ok(model);
    }
    let hint = suggestion(name, list(cluster).await?.iter().map(ResourceExt::name_any));
    None.context(format!("there is no model {name:?}{hint}"))
}

/// The newest first.
pub fn releases(model: &ClusterExtensionModel) -> &[ReleaseSummary] {
    model.status.as_ref().map_or(&[], |status| &status.releases)
}

/// A condition, unless it is about an earlier spec.
pub fn condition<'a>(model: &'a ClusterExtensionModel, type_: &str) -> Option<&'a Condition> {
    let found = conditions::find(&model.status.as_ref()?.conditions, type_);
    found.filter(|it| it.observed_generation == model.metadata.generation)
}

pub fn message(model: &ClusterExtensionModel) -> &str {
    condition(model, READY)
        .map_or("No hub has acted on it yet: is the chart's models.enabled set?", |it| &it.message)
}

pub fn stages(model: &ClusterExtensionModel) -> &[StageStatus] {
    model.status.as_ref().map_or(&[], |status| &status.stages)
}

/// Approves the newest release, if that is `release`, for a stage or else for the one that waits. Says what it did.
pub async fn approve(
    hub: &Connection,
    model: &ClusterExtensionModel,
    stage: Option<String>,
    release: Option<i64>,
) -> Result<String> {
    let newest = releases(model).first().context("the model has no release yet")?;
    ensure!(
        release.is_none_or(|it| it == newest.number),
        "release {} is the newest: {}",
        newest.number,
        newest.cause
    );
    let mut waiting =
        model.status.iter().flat_map(|it| &it.stages).filter(|it| it.state == StageState::AwaitingApproval);
    let stage = stage.or_else(|| Some(waiting.next()?.name.clone()));
    let stage = stage.context("no stage waits for approval: name one to approve it ahead of its turn")?;
    match model.spec.stages.iter().find(|it| it.name == stage) {
        None => bail!("the model has no stage {stage:?}"),
        Some(found) => ensure!(found.approval == StageApproval::Manual, "stage {stage} needs no approval"),
    }
    change(hub, model, json!({"approved": {&stage: newest.number}})).await?;
    Ok(format!("Release {} is approved for stage {stage}: {}", newest.number, newest.cause))
}

/// Sends a merge patch on the spec.
pub async fn change(cluster: &Connection, model: &ClusterExtensionModel, spec: Value) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"uid": model.uid()}, "spec": spec}));
    let api = cluster.api::<ClusterExtensionModel>();
    Ok(api.patch(&model.name_any(), &PatchParams::apply(MANAGER), &patch).await.map(drop)?)
}

/// What the hub would pin now, but for Secrets.
pub async fn pin(cluster: &Connection, model: &ClusterExtensionModel) -> Result<Result<Content, Refusal>> {
    if let Err(refusal) = Fleet::of(&model.spec) {
        return Ok(Err(refusal));
    }
    let seen = Planner::new(cluster).await?.seen;
    let platform = &seen.apis.platform();
    let resolve = |name: String, members: Arc<_>, catalogs: Vec<_>| async move {
        cluster.catalogd.resolve(&name, &World { members: &members, catalogs: &catalogs, platform }).await
    };
    let earlier = releases(model).first().map(|it| it.pins.clone()).unwrap_or_default();
    Ok(olm_model::pin((&model.name_any(), &model.spec), &seen.catalogs, &earlier, resolve).await)
}
