//! `uninstall`.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::extension::DataPolicy;
use olm_api::{ClusterExtension, keys};

use super::completion;
use super::wait::Wait;
use crate::cluster::Cluster;
use crate::extensions::Removal;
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
        let deletes = options.announce(&extension, &removal)?;
        if options.dry_run {
            return Ok(());
        }
        cluster.uninstall(&extension, deletes).await?;
        options.wait.until_gone(cluster, &name).await
    }
}

/// Uninstalls every extension that a user declared. The controller lets dependents go first, and automatic
/// extensions follow by themselves.
pub async fn all(cluster: &Cluster, options: Options) -> Result<()> {
    let mut extensions = cluster.extensions("").await?;
    extensions.retain(|it| !it.labels().contains_key(keys::AUTOMATIC));
    note!("Uninstalling: {}", extensions.iter().map(ResourceExt::name_any).join(", "));
    confirm("Uninstall them all?", options.yes || options.dry_run)?;
    let mut fates = Vec::new();
    for extension in &extensions {
        fates.push(options.announce(extension, &cluster.removal(extension).await?)?);
    }
    if options.dry_run {
        return Ok(());
    }
    for (extension, deletes) in extensions.iter().zip(fates) {
        cluster.uninstall(extension, deletes).await?;
    }
    for extension in &extensions {
        options.wait.until_gone(cluster, &extension.name_any()).await?;
    }
    Ok(())
}

impl Options {
    /// Says what becomes of the extension's data, and tells whether the user agrees that it is deleted.
    fn announce(self, extension: &ClusterExtension, removal: &Removal) -> Result<bool> {
        let name = extension.name_any();
        let deletes =
            self.delete_data || !self.keep_data && extension.spec.data_policy() == DataPolicy::Delete;
        let data = removal.data.iter().map(|(resource, count)| format!("{count} {resource}")).join(", ");
        let fate = match (&removal.uncounted, deletes, removal.total()) {
            (Some(cause), true, _) => bail!("{cause}; to uninstall {name} all the same, pass --keep-data"),
            (Some(cause), false, _) => format!("Its data stays, however much it is ({cause})."),
            (None, _, 0) => "It has no data.".to_owned(),
            (None, true, total) => format!("{total} of its data objects would be deleted for good: {data}."),
            (None, false, _) => format!("Its data stays, and a reinstall adopts it: {data}."),
        };
        if self.dry_run {
            out!("Would uninstall {name}. {fate}");
        } else {
            note!("Uninstalling {name}. {fate}");
            confirm("Delete them?", self.yes || !deletes || removal.total() == 0)?;
        }
        Ok(deletes)
    }
}
