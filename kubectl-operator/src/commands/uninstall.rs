//! `uninstall`.

use anyhow::{Result, ensure};
use itertools::Itertools;
use olm_api::extension::DataPolicy;

use super::completion;
use super::wait::Wait;
use crate::cluster::Cluster;
use crate::terminal::{confirm, note, out};

#[derive(Debug, clap::Args)]
pub struct Uninstall {
    /// The extension
    #[arg(add = completion::extensions())]
    pub name: String,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Clone, Copy, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Delete its custom resources, CRDs and volumes too
    #[arg(long)]
    pub delete_data: bool,
    /// Keep them, even if spec.uninstall.data says Delete
    #[arg(long, conflicts_with = "delete_data")]
    pub keep_data: bool,
    /// Don't ask before deleting data
    #[arg(short, long)]
    pub yes: bool,
    /// Change nothing, and show what would go
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub wait: Wait,
}

impl Uninstall {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let Self { name, options } = self;
        let extension = cluster.extension(&name).await?;
        let removal = cluster.removal(&extension).await?;
        ensure!(
            removal.needed_by.is_empty(),
            "{name} is needed by {}, which must go first",
            removal.needed_by.join(", ")
        );
        let deletes =
            options.delete_data || !options.keep_data && extension.spec.data_policy() == DataPolicy::Delete;
        let data = removal.data.iter().map(|(resource, count)| format!("{count} {resource}")).join(", ");
        let fate = match (deletes, removal.total()) {
            (_, 0) => "It has no data.".to_owned(),
            (true, total) => format!("{total} of its data objects would be deleted for good: {data}."),
            (false, _) => format!("Its data stays, and a reinstall adopts it: {data}."),
        };
        if options.dry_run {
            out!("Would uninstall {name}. {fate}");
            return Ok(());
        }
        note!("Uninstalling {name}. {fate}");
        if deletes && removal.total() > 0 {
            confirm("Delete them?", options.yes)?;
        }
        cluster.uninstall(&extension, deletes).await?;
        options.wait.until_gone(cluster, &name).await
    }
}
