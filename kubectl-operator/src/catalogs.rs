//! Lists, adds, changes and removes ClusterCatalogs.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use olm_api::catalog::{AvailabilityMode, CatalogSource};
use olm_api::conditions::{self, PROGRESSING, READY, SERVING};
use olm_api::{ClusterCatalog, ClusterExtension, keys};
use olm_image::{ImageRef, charts};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use url::Url;

use crate::connection::{self, Connection, MANAGER, unless_uninstalled};
use crate::extensions;
use crate::packages::suggestion;

const POLL: Duration = Duration::from_millis(200);
/// catalogd retries a failed pull, and a hiccup should not be reported as the outcome.
const RETRY_GRACE: Duration = Duration::from_secs(3);

/// A repository has no tag to pin it by, and is expected to show new versions.
const REPOSITORY_POLL_MINUTES: u32 = 60;

/// Where a catalog is, as people write it.
#[derive(Clone, Debug)]
pub enum Address {
    Image(String),
    /// A Helm repository's index, or a catalog file.
    Web(Url),
    /// `oci://`, and the repository of a chart.
    Repository(String),
}

impl FromStr for Address {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once("://") {
            Some(("http" | "https", _)) => Ok(Self::Web(charts::index_url(text.parse()?))),
            Some(("oci", _)) => {
                charts::repository(text).context("name the chart's repository, without a tag or a digest")?;
                Ok(Self::Repository(text.trim_end_matches('/').into()))
            }
            _ => Ok(text.parse::<ImageRef>().map(|_| Self::Image(text.into()))?),
        }
    }
}

impl Address {
    /// The address that a catalog has, unless it comes from a ConfigMap.
    pub fn of(source: &CatalogSource) -> Option<Self> {
        (source.image.as_ref().map(|it| Self::Image(it.ref_.clone())))
            .or(source.http.as_ref().and_then(|it| it.url.parse().ok()).map(Self::Web))
            .or(source.repository.as_ref().map(|it| Self::Repository(it.url.clone())))
    }

    /// The source's type, its member, and that member's fields for the address and for a Secret.
    fn fields(&self) -> [&'static str; 4] {
        match self {
            Self::Image(_) => ["Image", "image", "ref", "pullSecret"],
            Self::Web(_) => ["HTTP", "http", "url", "secret"],
            Self::Repository(_) => ["Repository", "repository", "url", "pullSecret"],
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(text) | Self::Repository(text) => f.write_str(text),
            Self::Web(url) => url.fmt(f),
        }
    }
}

/// The settings of a catalog. What is `None` stays as it is.
#[derive(Clone, Debug, Default)]
pub struct CatalogChange {
    pub address: Option<Address>,
    /// In the system namespace.
    pub secret: Option<String>,
    /// Zero turns polling off.
    pub poll_minutes: Option<u32>,
    pub priority: Option<i32>,
    pub available: Option<bool>,
    /// A label without a value is removed.
    pub labels: BTreeMap<String, Option<String>>,
}

impl CatalogChange {
    /// The change as a merge patch, for a catalog that is at `present`.
    fn patch(&self, present: Option<&Address>) -> Value {
        let mut patch = json!({"metadata": {"labels": self.labels}, "spec": {}});
        let spec = &mut patch["spec"];
        if let Some(address) = self.address.as_ref().or(present) {
            let [type_, member, location, secret] = address.fields();
            let mut poll_minutes = self.poll_minutes;
            if self.address.is_some() {
                spec["source"] = json!({"type": type_, "image": null, "http": null, "configMap": null, "repository": null});
                spec["source"][member] = json!({location: address.to_string()});
                match (address, present) {
                    (Address::Image(image), _) => {
                        poll_minutes = poll_minutes.or(image.contains('@').then_some(0))
                    }
                    // The login is for the server that it was given for.
                    (Address::Web(new), Some(Address::Web(old))) if new.origin() != old.origin() => {
                        spec["source"][member][secret] = Value::Null;
                    }
                    _ if present.is_some_and(|it| it.fields() == address.fields()) => {}
                    _ => poll_minutes = poll_minutes.or(Some(REPOSITORY_POLL_MINUTES)),
                }
            }
            if let Some(minutes) = poll_minutes {
                spec["source"][member]["pollIntervalMinutes"] = json!((minutes > 0).then_some(minutes));
            }
            if let Some(name) = &self.secret {
                spec["source"][member][secret] = json!((!name.is_empty()).then_some(name));
            }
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
            serde_json::from_value(self.patch(None)["spec"].take()).context("a catalog needs an address")?;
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
    let present = Address::of(&get(cluster, name).await?.spec.source);
    if present.is_none()
        && change.address.is_none()
        && (change.poll_minutes.is_some() || change.secret.is_some())
    {
        bail!("catalog {name:?} takes no poll interval or Secret: its ConfigMap is watched");
    }
    let patch = change.patch(present.as_ref());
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
