//! `uninstall`.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::extension::DataPolicy;
use olm_api::{ClusterExtension, keys};
use olm_plan::inventory::Inventory;

use super::completion;
use super::wait::Wait;
use crate::connection::Connection;
use crate::extensions;
use crate::extensions::Removal;
use crate::planning::Planner;
use crate::terminal::{confirm, count, note, out};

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
    /// Delete its data too: custom resources, their CRDs, volumes, and Secrets and ConfigMaps that others wrote to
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
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let Self { name, options } = self;
        let extension = extensions::get(cluster, &name).await?;
        let policy = options.policy(&extension);
        let removal = Removal::of(&Planner::new(cluster).await?, &extension, policy).await;
        ensure!(
            removal.needed_by.is_empty(),
            "{name} is needed by {}, which must go first",
            removal.needed_by.join(", ")
        );
        options.announce(&name, &removal, policy)?;
        if options.dry_run {
            return Ok(());
        }
        extensions::uninstall(cluster, &extension, policy).await?;
        options.wait.until_gone(cluster, &name).await
    }
}

/// Uninstalls every extension that a user declared. The controller lets dependents go first, and automatic
/// extensions follow by themselves.
pub async fn all(cluster: &Connection, options: Options) -> Result<()> {
    let mut extensions = extensions::list(cluster, "").await?;
    extensions.retain(|it| !it.labels().contains_key(keys::AUTOMATIC));
    note!("Uninstalling: {}", extensions.iter().map(ResourceExt::name_any).join(", "));
    confirm("Uninstall them all?", options.yes || options.dry_run)?;
    let planner = Planner::new(cluster).await?;
    for extension in &extensions {
        let policy = options.policy(extension);
        options.announce(&extension.name_any(), &Removal::of(&planner, extension, policy).await, policy)?;
    }
    if options.dry_run {
        return Ok(());
    }
    for extension in &extensions {
        extensions::uninstall(cluster, extension, options.policy(extension)).await?;
    }
    for extension in &extensions {
        options.wait.until_gone(cluster, &extension.name_any()).await?;
    }
    Ok(())
}

impl Options {
    fn policy(self, extension: &ClusterExtension) -> DataPolicy {
        match (self.delete_data, self.keep_data) {
            (true, _) => DataPolicy::Delete,
            (_, true) => DataPolicy::Keep,
            _ => extension.spec.data_policy(),
        }
    }

    /// Says what becomes of the extension's data and dependencies, and asks before any data is deleted.
    fn announce(self, name: &str, removal: &Removal, policy: DataPolicy) -> Result<()> {
        let deletes = policy == DataPolicy::Delete;
        let fate = match &removal.data {
            Err(cause) if deletes => {
                bail!("cannot count its data: {cause}; to uninstall {name} all the same, pass --keep-data")
            }
            Err(cause) => format!("Its data stays, however much it is ({cause})."),
            Ok(data) => fate_of(data, policy),
        };
        let words = [&fate].into_iter().chain(&removal.dependencies).join("\n");
        if self.dry_run {
            out!("Would uninstall {name}. {words}");
            return Ok(());
        }
        note!("Uninstalling {name}. {words}");
        confirm(
            "Delete them?",
            self.yes || !deletes || removal.data.as_ref().is_ok_and(|data| data.total() == 0),
        )
    }
}

fn fate_of(data: &Inventory, policy: DataPolicy) -> String {
    let (total, kept) = (data.total(), data.kept(policy).join(", "));
    if policy == DataPolicy::Keep && !kept.is_empty() {
        let amount = count(total + data.pinned.len(), "object");
        return format!("Its data stays ({amount}), and a reinstall adopts it: {kept}.");
    }
    let deleted =
        format!("{total} of its data objects would be deleted for good: {}.", data.deletable().join(", "));
    let pinned = format!("An annotation keeps {kept}.");
    match (total, kept.is_empty()) {
        (0, true) => "It has no data.".into(),
        (0, false) => pinned,
        (_, true) => deleted,
        (_, false) => format!("{deleted} {pinned}"),
    }
}
