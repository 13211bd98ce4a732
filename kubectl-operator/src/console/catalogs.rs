//! The cluster's catalogs: their state, and adding, changing and removing one.

use anyhow::{Context, Result};
use askama::Template;
use axum::extract::{Form, Query, State};
use kube::ResourceExt;
use olm_api::ClusterCatalog;
use olm_api::catalog::{AvailabilityMode, ClusterCatalogStatus};
use olm_api::conditions::{self, PROGRESSING};
use serde::Deserialize;

use super::Shared;
use super::access::denial;
use super::page::{Badge, Name, Named, Reply, given, go_to, show, show_refused};
use crate::catalogs;
use crate::catalogs::{Address, CatalogChange, is_serving};
use crate::connection::{Connection, explain};
use crate::extensions;
use crate::terminal::age;

struct Row {
    name: String,
    source: String,
    priority: i32,
    state: Badge,
    serving: bool,
    problem: Option<String>,
    unpacked: Option<String>,
    status: ClusterCatalogStatus,
    change_denial: Option<String>,
    removal_denial: Option<String>,
}

impl Row {
    async fn new(cluster: &Connection, catalog: ClusterCatalog) -> Self {
        let (name, status, spec) =
            (catalog.name_any(), catalog.status.clone().unwrap_or_default(), &catalog.spec);
        let failing = conditions::find(&status.conditions, PROGRESSING)
            .filter(|it| matches!(it.reason.as_str(), "Retrying" | "Blocked"));
        let serving = is_serving(&catalog);
        let state = match failing {
            _ if catalog.metadata.deletion_timestamp.is_some() => Badge::new("busy", "Removing"),
            _ if spec.availability_mode == AvailabilityMode::Unavailable => {
                Badge::new("plain", "Unavailable")
            }
            Some(_) if serving => Badge::new("warn", "Serving older content"),
            Some(condition) => Badge::new("bad", &condition.reason),
            None if serving => Badge::new("good", "Serving"),
            None => Badge::new("busy", "Loading"),
        };
        let source = (Address::of(&spec.source).map(|it| it.to_string())).or(spec
            .source
            .config_map
            .as_ref()
            .map(|it| format!("ConfigMap {}", it.name)));
        let (change_denial, removal_denial) = tokio::join!(
            denial::<ClusterCatalog>(cluster, &["patch"], &name),
            denial::<ClusterCatalog>(cluster, &["delete"], &name),
        );
        Self {
            source: source.unwrap_or_default(),
            priority: spec.priority,
            problem: failing.map(|it| it.message.clone()),
            unpacked: status.last_unpacked.as_ref().map(|time| age(Some(time))),
            name,
            state,
            serving,
            status,
            change_denial,
            removal_denial,
        }
    }
}

#[derive(Template)]
#[template(path = "catalogs.html")]
struct List {
    rows: Vec<Row>,
    denial: Option<String>,
}

pub async fn list(State(console): Shared) -> Reply {
    let cluster = &console.cluster;
    let rows: Vec<_> =
        catalogs::list(cluster, "").await?.into_iter().map(|it| Row::new(cluster, it)).collect();
    let (rows, denial) =
        tokio::join!(futures::future::join_all(rows), denial::<ClusterCatalog>(cluster, &["create"], ""));
    show(&List { rows, denial })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    exists: bool,
    name: String,
    /// None for a catalog that is neither an image nor a Helm repository.
    image: Option<String>,
    poll: String,
    priority: String,
    available: bool,
}

impl Fields {
    fn of(catalog: &ClusterCatalog) -> Self {
        // A file with a checksum can't be polled, and the form would give its URL an index.
        let source = &catalog.spec.source;
        let address = Address::of(source)
            .filter(|it| !matches!(it, Address::Web(url) if !url.path().ends_with("/index.yaml")));
        Self {
            exists: true,
            name: catalog.name_any(),
            image: address.map(|it| it.to_string()),
            poll: source.poll_interval_minutes().map(|it| it.to_string()).unwrap_or_default(),
            priority: catalog.spec.priority.to_string(),
            available: catalog.spec.availability_mode != AvailabilityMode::Unavailable,
        }
    }

    async fn save(&self, cluster: &Connection) -> Result<ClusterCatalog> {
        let name = Name::try_from(self.name.trim().to_owned())?;
        let address = self.image.as_ref().map(|it| it.trim().parse::<Address>()).transpose()?;
        let poll = given(&self.poll).map_or(Ok(0), |it| it.parse()).context("the poll interval")?;
        let change = CatalogChange {
            poll_minutes: address.is_some().then_some(poll),
            address,
            priority: Some(given(&self.priority).map_or(Ok(0), |it| it.parse()).context("the priority")?),
            available: Some(self.available),
            ..CatalogChange::default()
        };
        match self.exists {
            true => catalogs::update(cluster, &name, &change).await,
            false => catalogs::add(cluster, &change.resource(&name)?).await,
        }
    }
}

#[derive(Template)]
#[template(path = "catalog.html")]
struct Page {
    fields: Fields,
    error: Option<String>,
}

#[derive(Deserialize)]
pub struct MaybeNamed {
    name: Option<Name>,
}

pub async fn form(State(console): Shared, Query(MaybeNamed { name }): Query<MaybeNamed>) -> Reply {
    let fields = match name {
        Some(name) => Fields::of(&catalogs::get(&console.cluster, &name).await?),
        None => Fields { image: Some(String::new()), available: true, ..Fields::default() },
    };
    show(&Page { fields, error: None })
}

pub async fn save(State(console): Shared, Form(fields): Form<Fields>) -> Reply {
    match fields.save(&console.cluster).await {
        Ok(_) => Ok(go_to("catalogs", &[])),
        Err(error) => show_refused(&Page { fields, error: Some(explain(&error)) }),
    }
}

#[derive(Template)]
#[template(path = "remove-catalog.html")]
struct Confirmation<'a> {
    name: &'a str,
    /// The extensions that were installed from it.
    users: Vec<String>,
}

pub async fn confirm(State(console): Shared, Query(Named { name }): Query<Named>) -> Reply {
    catalogs::get(&console.cluster, &name).await?;
    let states = extensions::list(&console.cluster, "")
        .await
        .unwrap_or_default()
        .into_iter()
        .map(extensions::State::from);
    let users = states.filter(|it| it.catalog.as_deref() == Some(&name)).map(|it| it.name).collect();
    show(&Confirmation { name: &name, users })
}

pub async fn remove(State(console): Shared, Form(Named { name }): Form<Named>) -> Reply {
    catalogs::remove(&console.cluster, &name).await?;
    Ok(go_to("catalogs", &[]))
}
