//! The writes. Each returns at once: a [`Tracker`](super::Tracker) tells how it goes on.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use olm_api::extension::DataPolicy;
use olm_api::{ClusterExtension, keys};
use serde_json::{Value, json};

use crate::connection::{Connection, MANAGER, unless_uninstalled};
use crate::terminal::note;

/// Creates the extension, and its namespace if that is missing. One that exists as a dependency of others
/// becomes the user's own.
pub async fn install(cluster: &Connection, extension: &ClusterExtension) -> Result<()> {
    let (name, api) = (extension.name_any(), cluster.api::<ClusterExtension>());
    if is_dependency(cluster, &name).await? {
        let mut labels = json!(extension.labels());
        labels[keys::AUTOMATIC] = Value::Null;
        let metadata =
            json!({"labels": labels, "annotations": {keys::REQUIRED_BY: null, keys::REQUIRED_AT: null}});
        return change(cluster, &name, json!({"metadata": metadata, "spec": extension.spec})).await;
    }
    // A resource that is refused should leave no namespace behind.
    let params = |dry_run| PostParams { dry_run, field_manager: Some(MANAGER.into()) };
    api.create(&params(true), extension).await.map_err(|error| unless_uninstalled(error.into()))?;
    ensure_namespace(cluster, &extension.spec.namespace).await?;
    Ok(api.create(&params(false), extension).await.map(drop)?)
}

/// Whether an extension of this name exists, as a dependency of others. Fails if a user has declared one.
pub async fn is_dependency(cluster: &Connection, name: &str) -> Result<bool> {
    let Some(existing) = cluster.api::<ClusterExtension>().get_opt(name).await? else { return Ok(false) };
    ensure!(
        existing.labels().contains_key(keys::AUTOMATIC),
        "extension {name:?} exists already: change it with `kubectl operator upgrade` or `configure`, or choose another --name"
    );
    Ok(true)
}

pub async fn ensure_namespace(cluster: &Connection, name: &str) -> Result<()> {
    let api = cluster.api::<Namespace>();
    if api.get_metadata_opt(name).await?.is_none() {
        let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
        let created =
            api.create(&PostParams::default(), &Namespace { metadata, ..Namespace::default() }).await;
        created.with_context(|| format!("cannot create namespace {name}"))?;
    }
    Ok(())
}

/// Gives the extension the spec of `desired`, unless someone has changed it since it was `read`. A merge patch
/// replaces whole lists, and would erase their change.
pub async fn replace_spec(
    cluster: &Connection,
    read: &ClusterExtension,
    desired: &ClusterExtension,
) -> Result<()> {
    let (name, spec) = (read.name_any(), difference(&json!(read.spec), json!(desired.spec)));
    loop {
        let now = super::get(cluster, &name).await?;
        ensure!(now.uid() == read.uid() && now.spec == read.spec, "{name} was changed meanwhile: try again");
        match change(
            cluster,
            &name,
            json!({"metadata": {"resourceVersion": now.resource_version()}, "spec": spec}),
        )
        .await
        {
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409) =>
                {}
            written => return written,
        }
    }
}

pub async fn set_paused(cluster: &Connection, name: &str, paused: bool) -> Result<()> {
    change(cluster, name, json!({"spec": {"paused": paused.then_some(true)}})).await
}

/// Starts the uninstall. `data` decides what becomes of the data, whatever the spec said before.
pub async fn uninstall(cluster: &Connection, extension: &ClusterExtension, data: DataPolicy) -> Result<()> {
    let (name, uid) = (extension.name_any(), extension.uid());

    change(cluster, &name, json!({"metadata": {"uid": uid}, "spec": {"uninstall": {"data": data}}})).await?;
    let params = DeleteParams::default().preconditions(Preconditions { uid, resource_version: None });
    Ok(cluster.api::<ClusterExtension>().delete(&name, &params).await.map(drop)?)
}

/// Sends a merge patch.
pub async fn change(cluster: &Connection, name: &str, patch: Value) -> Result<()> {
    let api = cluster.api::<ClusterExtension>();
    let changed = api.patch(name, &PatchParams::apply(MANAGER), &Patch::Merge(patch)).await?;
    if let Some(model) = changed.labels().get(keys::MODEL) {
        note!("warning: {name} belongs to model {model}, whose hub undoes changes to what the model sets");
    }
    Ok(())
}

/// The merge patch that turns `old` into `new`.
fn difference(old: &Value, new: Value) -> Value {
    let Value::Object(fields) = new else { return new };
    let removed = old.as_object().into_iter().flatten().filter(|(key, _)| !fields.contains_key(*key));
    let removed: Vec<_> = removed.map(|(key, _)| (key.clone(), Value::Null)).collect();
    let changed = fields.into_iter().filter(|(key, value)| old[key] != *value);
    changed.map(|(key, value)| (key.clone(), difference(&old[key], value))).chain(removed).collect()
}
