//! `upgrade`, `approve`, `rollback`, `pause` and `resume`.

use anyhow::{Result, ensure};
use kube::ResourceExt;
use olm_api::ClusterExtension;

use super::preview::Preview;
use super::wait::Wait;
use super::{completion, values};
use crate::cluster::Cluster;
use crate::extensions::{Move, State};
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
    async fn make(&self, cluster: &Cluster, current: &ClusterExtension, step: &Move) -> Result<()> {
        let (name, version) = (current.name_any(), &step.version);
        if self.preview.is_wanted() {
            return self.preview.show(cluster, &step.extension, &cluster.world().await?).await;
        }
        ensure!(!current.spec.paused, "{name} is paused: run `kubectl operator resume {name}` first");
        let state = State::from(current.clone());
        let stays = state.version.as_ref() == Some(version);
        if stays && state.ready && step.extension.spec == current.spec {
            out!("{name} is up to date at {version}");
            return Ok(());
        }
        cluster.apply(current, step).await?;
        if !stays {
            note!("Moving {name} from {} to {version}", state.version.as_deref().unwrap_or("nothing"));
        }
        self.wait.until_ready(cluster, &name, Some(version)).await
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
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let (current, world) = (cluster.extension(&self.change.name).await?, cluster.world().await?);
        let step = cluster.upgrade(&current, self.version.as_deref(), &self.channels, &world).await?;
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
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let current = cluster.extension(&self.change.name).await?;
        let step = Cluster::approval(&current, self.version.as_deref())?;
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
    /// The revision to return to, from `history` [default: the last that ran another version]
    #[arg(long, value_name = "NUMBER")]
    to_revision: Option<i64>,
    #[command(flatten)]
    change: Change,
}

impl Rollback {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let current = cluster.extension(&self.change.name).await?;
        let step = cluster.rollback(&current, self.to_revision).await?;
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
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        cluster.extension(&self.name).await?;
        cluster.set_paused(&self.name, true).await?;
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
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        cluster.extension(&self.name).await?;
        cluster.set_paused(&self.name, false).await?;
        self.wait.until_ready(cluster, &self.name, None).await
    }
}
