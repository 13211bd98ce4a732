//! Lists, adds, changes and removes ClusterCatalogs.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use olm_api::catalog::AvailabilityMode;
use olm_api::conditions::{self, PROGRESSING, READY, SERVING};
use olm_api::{ClusterCatalog, ClusterExtension, keys};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::connection::{self, Connection, MANAGER, unless_uninstalled};
use crate::extensions;
use crate::packages::suggestion;

const POLL: Duration = Duration::from_millis(200);
/// catalogd retries a failed pull, and a hiccup should not be reported as the outcome.
const RETRY_GRACE: Duration = Duration::from_secs(3);

/// The settings of a catalog. What is `None` stays as it is.
#[derive(Clone, Debug, Default)]
pub struct CatalogChange {
    pub image: Option<String>,
    /// Zero turns polling off.
    pub poll_minutes: Option<u32>,
    pub priority: Option<i32>,
    pub available: Option<bool>,
    /// A label without a value is removed.
    pub labels: BTreeMap<String, Option<String>>,
}

impl CatalogChange {
    /// The change as a merge patch, for a catalog that is polled under `spec.source.<polled>`.
    fn patch(&self, polled: &str) -> Value {
        let mut patch = json!({"metadata": {"labels": self.labels}, "spec": {}});
        let spec = &mut patch["spec"];
        if let Some(image) = &self.image {
            spec["source"] =
                json!({"type": "Image", "image": {"ref": image}, "http": null, "configMap": null});
        }
        let by_digest = self.image.as_ref().is_some_and(|image| image.contains('@'));
        if let Some(minutes) = self.poll_minutes.or(by_digest.then_some(0)) {
            spec["source"][polled]["pollIntervalMinutes"] = json!((minutes > 0).then_some(minutes));
        }
        if let Some(priority) = self.priority {
            spec["priority"] = priority.into();
        }
        if let Some(available) = self.available {
            spec["availabilityMode"] = if available { "Available" } else { "Unavailable" }.into();
        }
        patch
    }

    /// A new catalog with these settings.
    pub fn resource(&self, name: &str) -> Result<ClusterCatalog> {
        let spec =
            serde_json::from_value(self.patch("image")["spec"].take()).context("a catalog needs an image")?;
        let mut catalog = ClusterCatalog::new(name, spec);
        catalog
            .labels_mut()
            .extend(self.labels.clone().into_iter().filter_map(|(key, value)| Some((key, value?))));
        catalog.labels_mut().insert(keys::METADATA_NAME.into(), name.into());
        Ok(catalog)
    }
}

pub fn is_serving(catalog: &ClusterCatalog) -> bool {
    catalog
        .status
        .as_ref()
        .is_some_and(|it| it.urls.is_some() && conditions::is_true(&it.conditions, SERVING))
}

/// The catalogs with these labels, by name.
pub async fn list(cluster: &Connection, selector: &str) -> Result<Vec<ClusterCatalog>> {
    let catalogs = connection::list(&cluster.api(), selector).await.map_err(unless_uninstalled)?;
    cluster.gateway.learn(&catalogs);
    Ok(catalogs)
}

pub async fn get(cluster: &Connection, name: &str) -> Result<ClusterCatalog> {
    let (found, others): (Vec<_>, Vec<_>) =
        list(cluster, "").await?.into_iter().partition(|catalog| catalog.name_any() == name);
    found.into_iter().next().with_context(|| {
        format!("there is no catalog {name:?}{}", suggestion(name, others.iter().map(ResourceExt::name_any)))
    })
}

pub async fn add(cluster: &Connection, catalog: &ClusterCatalog) -> Result<ClusterCatalog> {
    let params = PostParams { field_manager: Some(MANAGER.into()), dry_run: false };
    cluster.api().create(&params, catalog).await.map_err(|error| unless_uninstalled(error.into()))
}

pub async fn update(cluster: &Connection, name: &str, change: &CatalogChange) -> Result<ClusterCatalog> {
    let source = get(cluster, name).await?.spec.source;
    let stays = change.image.is_none();
    if stays && source.config_map.is_some() && change.poll_minutes.is_some() {
        bail!("catalog {name:?} takes no poll interval: its ConfigMap is watched");
    }
    let patch = change.patch(if stays && source.http.is_some() { "http" } else { "image" });
    Ok(cluster.api().patch(name, &PatchParams::apply(MANAGER), &Patch::Merge(patch)).await?)
}

/// Gives the extensions that were installed from it. They keep running, but get no more upgrades from it.
pub async fn remove(cluster: &Connection, name: &str) -> Result<Vec<String>> {
    get(cluster, name).await?;
    cluster.api::<ClusterCatalog>().delete(name, &DeleteParams::default()).await?;
    let source = |it: &ClusterExtension| it.status.as_ref()?.install.as_ref()?.catalog.clone();
    let extensions = extensions::list(cluster, "").await.unwrap_or_default();
    Ok(extensions
        .iter()
        .filter(|it| source(it).as_deref() == Some(name))
        .map(ResourceExt::name_any)
        .collect_vec())
}

/// Waits until the catalog is as its spec asks, or fails with what catalogd says is wrong.
pub async fn until_loaded(cluster: &Connection, name: &str) -> Result<ClusterCatalog> {
    let mut failing_since = None;
    loop {
        let catalog: ClusterCatalog = cluster.api().get(name).await?;
        let current = |it: &&olm_api::catalog::ClusterCatalogStatus| {
            Some(it.observed_generation) == catalog.metadata.generation
        };
        if let Some(status) = catalog.status.as_ref().filter(current) {
            let hidden = catalog.spec.availability_mode == AvailabilityMode::Unavailable;
            if hidden || conditions::is_true(&status.conditions, READY) {
                return Ok(catalog);
            }
            if let Some(progress) = conditions::find(&status.conditions, PROGRESSING)
                && (progress.reason == "Blocked"
                    || progress.reason == "Retrying"
                        && failing_since.get_or_insert_with(Instant::now).elapsed() > RETRY_GRACE)
            {
                bail!("catalog {name:?} cannot be loaded: {}", progress.message);
            }
        }
        sleep(POLL).await;
    }
}
