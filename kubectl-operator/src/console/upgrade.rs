//! Upgrading, approving and rolling back: the form, the plan, and the write.

use anyhow::{Context, Result, ensure};
use askama::Template;
use axum::extract::{Form, Query, State};
use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::extension::Approval;
use olm_resolve::{SpecRange, Version};
use serde::{Deserialize, Serialize};

use super::Shared;
use super::access::denial;
use super::page::{Name, Reply, given, go_to, link, show, show_refused};
use super::review::{self, Preview, Review, Settings};
use crate::connection::{Connection, explain};
use crate::extensions::{self, Move};
use crate::packages;
use crate::packages::Scope;
use crate::planning::Planner;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    #[default]
    Upgrade,
    Approve,
    Rollback,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Fields {
    name: String,
    kind: Kind,
    revision: String,
    channel: String,
    version: String,
    /// Empty until the form has been filled in. Till then, the extension's own settings count.
    approval: String,
    config: String,
    /// The version whose plan the user saw.
    reviewed: String,
}

impl Fields {
    async fn current(&self, cluster: &Connection) -> Result<ClusterExtension> {
        extensions::get(cluster, &Name::try_from(self.name.clone())?).await
    }

    async fn step(&self, planner: &Planner, current: &ClusterExtension) -> Result<Move> {
        let version = given(&self.version);
        match self.kind {
            Kind::Approve => extensions::approval(current, version.as_deref()),
            Kind::Rollback => {
                let revision = given(&self.revision).map(|it| it.parse()).transpose().context("revision")?;
                let seen = planner.snapshot(&self.name);
                extensions::rollback(current, &seen.family.history, revision, &seen.settings)
            }
            Kind::Upgrade if self.changes_only_settings(current) => {
                Ok(Move::new(self.configured(current)?, self.version.trim().to_owned()))
            }
            Kind::Upgrade => {
                let channels = Vec::from_iter(given(&self.channel));
                extensions::upgrade(planner, &self.configured(current)?, version.as_deref(), &channels).await
            }
        }
    }

    /// Entering the installed version must not turn a range that admits it into a pin.
    fn changes_only_settings(&self, current: &ClusterExtension) -> bool {
        let extensions::State { version, requested, .. } = current.clone().into();
        let admits = |range: &String| {
            let parsed = range.parse::<SpecRange>().ok().zip(self.version.trim().parse::<Version>().ok());
            parsed.is_some_and(|(range, version)| range.contains(version.number()))
        };
        given(&self.channel).is_none()
            && version.is_some_and(|installed| installed == self.version.trim())
            && requested.as_ref().is_none_or(admits)
    }

    fn confirm(&self, current: &ClusterExtension, Move { version, .. }: &Move) -> Result<()> {
        ensure!(*version == self.reviewed, "this would lead to {version} now: review the plan again");
        ensure!(!current.spec.paused, "{} is paused: resume it first", self.name);
        Ok(())
    }

    fn configured(&self, current: &ClusterExtension) -> Result<ClusterExtension> {
        let mut extension = current.clone();
        if self.approval.is_empty() {
            return Ok(extension);
        }
        let (spec, approval) = (&mut extension.spec, review::approval(&self.approval)?);
        if approval != Approval::Automatic || spec.upgrade.is_some() {
            spec.upgrade.get_or_insert_default().approval = approval;
        }
        let mut config = spec.config.take().unwrap_or_default();
        config.inline = Some(review::config(&self.config)?).filter(|it| !it.is_empty());
        spec.config = Some(config).filter(|it| it.inline.is_some() || !it.from.is_empty());
        Ok(extension)
    }
}

#[derive(Template)]
#[template(path = "upgrade.html")]
struct Page {
    state: extensions::State,
    settings: Settings,
    error: Option<String>,
}

async fn page(cluster: &Connection, fields: &Fields, error: Option<String>) -> Result<Page> {
    let state = extensions::State::from(fields.current(cluster).await?);
    let package = packages::describe(cluster, &state.package, &Scope::default(), None, None).await?;
    let (spec, mut approval, mut config) =
        (&state.resource.spec, fields.approval.clone(), fields.config.clone());
    if approval.is_empty() {
        approval = format!("{:?}", spec.upgrade.as_ref().map(|it| it.approval).unwrap_or_default());
        let inline = spec.config.as_ref().and_then(|it| it.inline.as_ref());
        config = inline.map(serde_saphyr::to_string).transpose()?.unwrap_or_default();
    }
    let unset = format!("As now ({})", given(&state.channels.join(", ")).as_deref().unwrap_or("any channel"));
    let settings = Settings::new(&package, &unset, [&fields.channel, &fields.version, &approval, &config]);
    Ok(Page { state, settings, error })
}

pub async fn form(State(console): Shared, Query(fields): Query<Fields>) -> Reply {
    show(&page(&console.cluster, &fields, None).await?)
}

pub async fn review(State(console): Shared, Query(fields): Query<Fields>) -> Reply {
    let cluster = &console.cluster;
    let (current, planner) = tokio::try_join!(fields.current(cluster), Planner::new(cluster))?;
    let step = match fields.step(&planner, &current).await {
        Err(error) if fields.kind == Kind::Upgrade => {
            return show_refused(&page(cluster, &fields, Some(explain(&error))).await?);
        }
        step => step?,
    };
    let (name, version) = (current.name_any(), &step.version);
    let (preview, denial) = tokio::join!(
        Preview::of(&planner, &step.extension, step.report(&planner)),
        denial::<ClusterExtension>(cluster, &["patch"], &name),
    );
    let paused = current.spec.paused.then(|| format!("{name} is paused: resume it first."));
    let stays = extensions::State::from(current).version.as_ref() == Some(version);
    let (verb, title) = match fields.kind {
        Kind::Upgrade if stays => ("Apply", format!("Keep {name} at {version}")),
        Kind::Upgrade => ("Upgrade", format!("Upgrade {name} to {version}")),
        Kind::Approve => ("Approve", format!("Approve {name} {version}")),
        Kind::Rollback => ("Roll back", format!("Roll {name} back to {version}, and pin it there")),
    };
    show(&Review {
        title,
        verb,
        action: "upgrade",
        back: (fields.kind != Kind::Upgrade).then(|| link("extension", &[("name", &name)])),
        fields: review::fields(&Fields { reviewed: version.clone(), ..fields }),
        denial: denial.or(paused),
        preview,
    })
}

pub async fn submit(State(console): Shared, Form(fields): Form<Fields>) -> Reply {
    let cluster = &console.cluster;
    let (current, planner) = tokio::try_join!(fields.current(cluster), Planner::new(cluster))?;
    let step = fields.step(&planner, &current).await?;
    fields.confirm(&current, &step)?;
    extensions::apply(cluster, &current, &step).await?;
    console.activity.restart(&fields.name);
    Ok(go_to("progress", &[("name", &fields.name), ("version", &step.version)]))
}
