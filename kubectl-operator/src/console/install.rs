//! Installing: the form, its plan, and the write.

use anyhow::{Result, ensure};
use askama::Template;
use axum::extract::{Form, Query, State};
use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_resolve::Release;
use serde::{Deserialize, Serialize};

use super::Shared;
use super::access::denial;
use super::page::{Choice, Name, Reply, choices, given, go_to, show, show_refused};
use super::review::{self, Preview, Review, Settings};
use crate::connection::{Connection, explain};
use crate::extensions;
use crate::extensions::InstallRequest;
use crate::packages;
use crate::packages::{Description, Scope};
use crate::planning::Planner;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Fields {
    package: String,
    catalog: String,
    name: String,
    channel: String,
    version: String,
    namespace: String,
    /// `own`, `chosen`, or empty for the widest that the operator supports.
    mode: String,
    watch: String,
    approval: String,
    config: String,
    /// The version whose plan the user saw.
    reviewed: String,
}

impl Fields {
    fn request(&self) -> Result<InstallRequest> {
        let mut request = InstallRequest {
            package: self.package.clone(),
            name: given(&self.name),
            namespace: given(&self.namespace),
            version: given(&self.version),
            channels: given(&self.channel).into_iter().collect(),
            catalog: given(&self.catalog),
            approval: review::approval(&self.approval)?,
            config: review::config(&self.config)?,
            ..InstallRequest::default()
        };
        let bare = request.resource()?;
        Name::try_from(bare.name_any())?;
        Name::try_from(bare.spec.namespace.clone())?;
        if self.mode == "own" {
            request.watches_own = true;
        } else if self.mode == "chosen" {
            request.watch = self.watch.split([',', ' ']).filter_map(given).collect();
            ensure!(!request.watch.is_empty(), "name at least one namespace to watch");
        }
        Ok(request)
    }

    async fn prepare(&self, cluster: &Connection, planner: &Planner) -> Result<(ClusterExtension, Release)> {
        let extension = self.request()?.prepare(cluster, planner).await?;
        let name = extension.name_any();
        let taken = planner.seen.members.get(&name).is_some_and(|it| !it.is_automatic());
        ensure!(!taken, "an extension named {name:?} exists already");
        let release = Release::clone(&planner.destination(&extension).await?.release);
        Ok((extension, release))
    }
}

#[derive(Template)]
#[template(path = "install.html")]
struct Page<'a> {
    fields: &'a Fields,
    settings: Settings,
    modes: Vec<Choice>,
    error: Option<String>,
}

async fn page<'a>(cluster: &Connection, fields: &'a Fields, error: Option<String>) -> Result<Page<'a>> {
    let scope = Scope { catalog: given(&fields.catalog), ..Scope::default() };
    let package = packages::describe(cluster, &fields.package, &scope, None, None).await?;
    let Fields { channel, version, approval, config, .. } = fields;
    let unset = format!("Default ({})", package.default_channel);
    let settings = Settings::new(&package, &unset, [channel, version, approval, config]);
    Ok(Page { fields, settings, modes: modes(&package, fields), error })
}

fn modes(package: &Description, fields: &Fields) -> Vec<Choice> {
    let listed = package.versions.iter().find(|it| it.version == fields.version).unwrap_or(&package.shown);
    let known = &listed.install_modes;
    let has = |mode: &str| known.is_empty() || known.iter().any(|it| it == mode);
    let modes = [
        (
            "",
            if known.is_empty() { "All namespaces, if it can" } else { "All namespaces" },
            has("AllNamespaces"),
        ),
        ("own", "Only its own namespace", has("OwnNamespace")),
        ("chosen", "Chosen namespaces", has("SingleNamespace") || has("MultiNamespace")),
    ];
    choices(modes.into_iter().filter(|it| it.2).map(|(value, label, _)| (value, label)), &fields.mode)
}

pub async fn form(State(console): Shared, Query(fields): Query<Fields>) -> Reply {
    show(&page(&console.cluster, &fields, None).await?)
}

pub async fn review(State(console): Shared, Query(fields): Query<Fields>) -> Reply {
    let (cluster, mut planner) = (&console.cluster, Planner::new(&console.cluster).await?);
    let (extension, release) = match fields.prepare(cluster, &planner).await {
        Ok(prepared) => prepared,
        Err(error) => return show_refused(&page(cluster, &fields, Some(explain(&error))).await?),
    };
    planner.assume_namespace(&extension);
    let (preview, denial) = tokio::join!(
        Preview::of(&planner, &extension, planner.report(&extension, None)),
        denial::<ClusterExtension>(cluster, &["create"], "")
    );
    show(&Review {
        title: format!("Install {} {}", release.package, release.version),
        verb: "Install",
        action: "install",
        fields: review::fields(&Fields { reviewed: release.version.to_string(), ..fields }),
        back: None,
        denial,
        preview,
    })
}

pub async fn submit(State(console): Shared, Form(fields): Form<Fields>) -> Reply {
    let cluster = &console.cluster;
    let install = async {
        let (extension, release) = fields.prepare(cluster, &Planner::new(cluster).await?).await?;
        let version = release.version.to_string();
        ensure!(version == fields.reviewed, "{version} would be installed now: review the plan again");
        extensions::install(cluster, &extension).await.map(|()| extension.name_any())
    };
    match install.await {
        Ok(name) => {
            console.activity.restart(&name);
            Ok(go_to("progress", &[("name", &name)]))
        }
        Err(error) => show_refused(&page(cluster, &fields, Some(explain(&error))).await?),
    }
}
