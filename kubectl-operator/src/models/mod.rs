//! Models and their members, as the hub has them.

mod export;
pub mod members;

use std::sync::Arc;

use anyhow::{Context, Result};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use olm_api::ClusterExtensionModel;
use olm_api::model::ReleaseSummary;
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
