//! The cluster's catalogs: their state, and adding, changing and removing one.

use anyhow::{Context, Result, ensure};
use askama::Template;
use axum::extract::State;
use kube::ResourceExt;
use olm_api::ClusterCatalog;
use olm_api::catalog::{AvailabilityMode, ClusterCatalogStatus};
use olm_api::conditions::{self, PROGRESSING, READY};

use super::Shared;
use super::access::denial;
use super::failure::{Failure, explain};
use super::form::Fields;
use super::page::{Badge, Choice, Input, Name, Named, Reply, choices, go_to, show, show_refused};
use crate::catalogs;
use crate::catalogs::{Address, CatalogChange, is_serving};
use crate::connection::Connection;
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
        // What is served, and what went wrong, may be about the image that it had before.
        let current = |type_| {
            conditions::find(&status.conditions, type_)
                .filter(|it| it.observed_generation == catalog.metadata.generation)
        };
        let failing = current(PROGRESSING).filter(|it| matches!(it.reason.as_str(), "Retrying" | "Blocked"));
        let serving = is_serving(&catalog);
        let state = match failing {
            _ if catalog.metadata.deletion_timestamp.is_some() => Badge::new("busy", "Removing"),
            _ if spec.availability_mode == AvailabilityMode::Unavailable => Badge::new("plain", "Disabled"),
            Some(_) if serving => Badge::new("warn", "Serving older content"),
            Some(condition) => Badge::new("bad", &condition.reason),
            None if current(READY).is_some_and(|it| it.status == "True") => Badge::new("good", "Serving"),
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

/// Fails unless the catalog of this name, if one is named, has content to show.
pub async fn served(cluster: &Connection, name: &str) -> Result<(), Failure> {
    if name.is_empty() {
        return Ok(());
    }
    let why = match catalogs::list(cluster, "").await?.iter().find(|it| it.name_any() == name) {
        Some(catalog) if is_serving(catalog) => return Ok(()),
        found => unserved(name, found),
    };
    Err(Failure::not_found(why))
}

/// Why a catalog has nothing to show.
pub fn unserved(name: &str, catalog: Option<&ClusterCatalog>) -> String {
    match catalog.map(|it| it.spec.availability_mode) {
        None => format!("There is no catalog {name}."),
        Some(AvailabilityMode::Unavailable) => {
            format!("Catalog {name} is disabled. Make it available under Catalogs.")
        }
        Some(_) => format!("Catalog {name} has not loaded yet. Its state is under Catalogs."),
    }
}

/// The form's fields as the catalog has them now. Only an image or a Helm repository has an address to edit.
fn read(catalog: &ClusterCatalog) -> Fields {
    let (spec, mut fields) = (&catalog.spec, Fields::default());
    // A file with a checksum can't be polled, and the form would give its URL an index.
    let is_file = |it: &Address| matches!(it, Address::Web(url) if !url.path().ends_with("/index.yaml"));
    if let Some(address) = Address::of(&spec.source).filter(|it| !is_file(it)) {
        fields.set("image", &address.to_string());
        fields.set(
            "poll_interval",
            &spec.source.poll_interval_minutes().map(|it| it.to_string()).unwrap_or_default(),
        );
    }
    fields.set("priority", &spec.priority.to_string());
    fields.set("availability", &format!("{:?}", spec.availability_mode));
    fields
}

/// The fields that differ from `now`, as a change.
fn change(fields: &Fields, now: &Fields) -> Result<CatalogChange> {
    let changed = |name| fields.differs(now, name).then(|| fields.get(name).trim());
    let number = |text: &'_ str| if text.is_empty() { "0".to_owned() } else { text.to_owned() };
    let poll = changed("poll_interval").map(|it| number(it).parse::<u32>()).transpose();
    let poll_minutes = poll.ok().context("The poll interval must be a whole number of minutes.")?;
    let is_pinned = !fields.get("image").contains("://") && fields.get("image").contains('@');
    ensure!(
        !is_pinned || poll_minutes.unwrap_or(0) == 0,
        "An image with a digest never changes: leave the poll interval empty."
    );
    let priority = changed("priority").map(|it| number(it).parse()).transpose().ok();
    Ok(CatalogChange {
        address: changed("image").map(str::parse).transpose()?,
        poll_minutes,
        priority: priority.with_context(|| {
            format!("The priority must be a whole number from {} to {}.", i32::MIN, i32::MAX)
        })?,
        available: changed("availability").map(|it| it != "Unavailable"),
        ..CatalogChange::default()
    })
}

async fn write(cluster: &Connection, fields: &mut Fields) -> Result<ClusterCatalog> {
    let name = Name::try_from(fields.get("name").trim().to_owned())?;
    if fields.given("exists").is_none() {
        ensure!(name.len() <= 63, "A catalog's name has 63 characters at most.");
        let is_taken = cluster.api::<ClusterCatalog>().get_opt(&name).await?.is_some();
        ensure!(!is_taken, "A catalog named {} exists already.", &*name);
        return catalogs::add(cluster, &change(fields, &Fields::default())?.resource(&name)?).await;
    }
    let now = read(&catalogs::get(cluster, &name).await?);
    fields.rebase(&now)?;
    catalogs::update(cluster, &name, &change(fields, &now)?).await
}

#[derive(Template)]
#[template(path = "catalog.html")]
struct Page {
    fields: Fields,
    error: Option<String>,
}

impl Page {
    fn exists(&self) -> bool {
        self.fields.given("exists").is_some()
    }

    fn has_address(&self) -> bool {
        !self.exists() || self.fields.iter().any(|(name, _)| name == "image")
    }

    fn availabilities(&self) -> Vec<Choice> {
        let all = [("Available", "Available"), ("Unavailable", "Disabled")];
        choices(all, self.fields.get("availability"))
    }
}

pub async fn form(State(console): Shared, Input(asked): Input<Fields>) -> Reply {
    let mut fields = Fields::default();
    if let Some(name) = asked.given("name") {
        fields = [("name", name.clone()), ("exists", "true".into())].into_iter().collect();
        fields.rebase(&read(&catalogs::get(&console.cluster, &name).await?))?;
    }
    show(&Page { fields, error: None })
}

pub async fn save(State(console): Shared, Input(mut fields): Input<Fields>) -> Reply {
    match write(&console.cluster, &mut fields).await {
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

pub async fn confirm(State(console): Shared, Input(Named { name }): Input<Named>) -> Reply {
    catalogs::get(&console.cluster, &name).await?;
    let states = extensions::list(&console.cluster, "")
        .await
        .unwrap_or_default()
        .into_iter()
        .map(extensions::State::from);
    let users = states.filter(|it| it.catalog.as_deref() == Some(&name)).map(|it| it.name).collect();
    show(&Confirmation { name: &name, users })
}

pub async fn remove(State(console): Shared, Input(Named { name }): Input<Named>) -> Reply {
    catalogs::remove(&console.cluster, &name).await?;
    Ok(go_to("catalogs", &[]))
}
