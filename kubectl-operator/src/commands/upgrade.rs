//! `upgrade`, `approve`, `rollback`, `pause` and `resume`.

use anyhow::{Result, ensure};
use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::extension::PendingSettings;

use super::preview::Preview;
use super::wait::Wait;
use super::{completion, values};
use crate::connection::Connection;
use crate::extensions;
use crate::extensions::{Move, State};
use crate::planning::Planner;
use crate::terminal::{note, out};

/// What the commands that change a version share.
#[derive(Debug, clap::Args)]
struct Change {
    /// The extension
    #[arg(add = completion::extensions())]
    name: String,
    #[command(flatten)]
    preview: Preview,
    #[command(flatten)]
    wait: Wait,
}

impl Change {
    async fn make(&self, cluster: &Connection, current: &ClusterExtension, step: &Move) -> Result<()> {
        let (name, version) = (current.name_any(), &step.version);
        if self.preview.is_wanted() {
            let planner = Planner::new(cluster).await?;
            return self.preview.show(&planner, &step.extension, step.report(&planner)).await;
        }
        ensure!(!current.spec.paused, "{name} is paused: run `kubectl operator resume {name}` first");
        step.caveats.iter().for_each(|caveat| note!("warning: {caveat}"));
        let state = State::from(current.clone());
        let stays = state.version.as_ref() == Some(version);
        if stays && state.ready && step.extension.spec == current.spec {
            out!("{name} is up to date at {version}");
            return Ok(());
        }
        extensions::replace_spec(cluster, current, &step.extension).await?;
        if !stays {
            note!("Moving {name} from {} to {version}", state.version.as_deref().unwrap_or("nothing"));
        }
        self.wait.until_ready(cluster, &name, Some(version)).await
    }

    async fn approve_settings(
        &self,
        cluster: &Connection,
        current: &ClusterExtension,
        pending: &PendingSettings,
    ) -> Result<()> {
        let mut desired = current.clone();
        desired.spec.upgrade.get_or_insert_default().approved_settings = Some(pending.digest.clone());
        if self.preview.is_wanted() {
            let planner = Planner::new(cluster).await?;
            return self.preview.show(&planner, &desired, planner.report(&desired, None)).await;
        }
        pending.additions.iter().for_each(|line| note!("The change to config.from adds: {line}"));
        extensions::replace_spec(cluster, current, &desired).await?;
        self.wait.until_ready(cluster, &self.name, None).await
    }
}

#[derive(Debug, clap::Args)]
pub struct Upgrade {
    /// The new version or range [default: the newest within the range, or past a pinned version]
    #[arg(short, long, value_name = "RANGE", value_parser = values::range)]
    version: Option<String>,
    /// Follow this channel from now on; may be repeated
    #[arg(short, long = "channel", value_name = "NAME", value_delimiter = ',')]
    channels: Vec<String>,
    #[command(flatten)]
    change: Change,
}

impl Upgrade {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let (current, planner) =
            (extensions::get(cluster, &self.change.name).await?, Planner::new(cluster).await?);
        let step = extensions::upgrade(&planner, &current, self.version.as_deref(), &self.channels).await?;
        self.change.make(cluster, &current, &step).await
    }
}

#[derive(Debug, clap::Args)]
pub struct Approve {
    /// Fail unless this is the version on offer
    #[arg(short, long)]
    version: Option<String>,
    #[command(flatten)]
    change: Change,
}

impl Approve {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let current = extensions::get(cluster, &self.change.name).await?;
        let pending = current.status.as_ref().and_then(|status| status.pending_settings.as_ref());
        if let Some(pending) = pending.filter(|_| self.version.is_none()) {
            return self.change.approve_settings(cluster, &current, pending).await;
        }
        let step = extensions::approval(&current, self.version.as_deref())?;
        if !self.change.preview.is_wanted() {
            let offers = current.status.iter().flat_map(|status| &status.available_upgrade);
            offers
                .flat_map(|offer| &offer.added_permissions)
                .for_each(|line| note!("Added permission: {line}"));
        }
        let catalog = current.status.as_ref().and_then(|it| it.available_upgrade.as_ref()?.catalog.as_ref());
        catalog.inspect(|catalog| note!("It comes from another catalog, {catalog}"));
        self.change.make(cluster, &current, &step).await
    }
}

#[derive(Debug, clap::Args)]
pub struct Rollback {
    /// The revision to return to, from `history`, with its source and settings [default: the last that ran another version, with the present settings]
    #[arg(long, value_name = "NUMBER")]
    to_revision: Option<i64>,
    #[command(flatten)]
    change: Change,
}

impl Rollback {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let current = extensions::get(cluster, &self.change.name).await?;
        let seen = Planner::new(cluster).await?.snapshot(&self.change.name);
        let step = extensions::rollback(&current, &seen.family.history, self.to_revision, &seen.settings)?;
        self.change.make(cluster, &current, &step).await
    }
}

#[derive(Debug, clap::Args)]
pub struct Pause {
    /// The extension
    #[arg(add = completion::extensions())]
    name: String,
}

impl Pause {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        extensions::get(cluster, &self.name).await?;
        extensions::set_paused(cluster, &self.name, true).await?;
        out!("{} is paused", self.name);
        Ok(())
    }
}

#[derive(Debug, clap::Args)]
pub struct Resume {
    /// The extension
    #[arg(add = completion::extensions())]
    name: String,
    #[command(flatten)]
    wait: Wait,
}

impl Resume {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        extensions::get(cluster, &self.name).await?;
        extensions::set_paused(cluster, &self.name, false).await?;
        self.wait.until_ready(cluster, &self.name, None).await
    }
}
