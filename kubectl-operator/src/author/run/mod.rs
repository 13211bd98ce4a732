//! `kubectl operator run` and `cleanup`: try a bundle on a cluster, with no catalog.

mod archive;
mod deploy;
mod runnable;
mod watch;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use itertools::Itertools;
use kube::ResourceExt;
use semver::Version;

pub use self::archive::possible_archives;
use self::deploy::{Intent, Placement, installed};
use self::runnable::{Runnable, read_folder};
use super::bundle::input::Input;
use super::bundle::package_manifests::Package;
use crate::commands::uninstall::{self, Uninstall};
use crate::connection::Connection;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Install a bundle or a chart, or replace the one that was run before
    ///
    /// A folder needs no registry: its files are carried into the cluster.
    Bundle(RunBundle),
    /// Upgrade an installed package to a bundle of a higher version
    BundleUpgrade(Source),
    /// Install one version from package manifests, the format before bundles
    Packagemanifests(RunPackage),
}

#[derive(Args, Debug)]
pub struct RunBundle {
    #[command(flatten)]
    source: Source,
    /// Keep running, and apply each change that is saved in the folder
    #[arg(short, long)]
    watch: bool,
}

#[derive(Args, Debug)]
pub struct Source {
    /// The folder or the image of a bundle or a chart
    #[arg(value_name = "DIR|IMAGE")]
    bundle: Input,
    /// The Secret in the namespace with which the cluster pulls the bundle's image
    #[arg(long, value_name = "NAME")]
    pull_secret: Option<String>,
    #[command(flatten)]
    placement: Placement,
}

#[derive(Args, Debug)]
pub struct RunPackage {
    /// The folder with the package file and the versions
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The version to install
    #[arg(long)]
    version: Version,
    #[command(flatten)]
    placement: Placement,
}

/// Uninstall a package that `run` installed, and keep its data unless told otherwise
#[derive(Args, Debug)]
pub struct Cleanup {
    /// The package
    package: String,
    #[command(flatten)]
    options: uninstall::Options,
}

impl Command {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        match self {
            Self::Bundle(RunBundle { source, watch: false }) => source.run(cluster, Intent::Try).await,
            Self::Bundle(RunBundle { source, watch: true }) => match &source.bundle {
                Input::Folder(folder) => watch::run(cluster, folder, &source.placement).await,
                Input::Image(_) => bail!("--watch needs a folder, not an image"),
            },
            Self::BundleUpgrade(source) => source.run(cluster, Intent::Upgrade).await,
            Self::Packagemanifests(command) => command.run(cluster).await,
        }
    }
}

impl Source {
    async fn run(self, cluster: &Connection, intent: Intent) -> Result<()> {
        let image = match &self.bundle {
            Input::Image(image) => image,
            Input::Folder(folder) => {
                let files = read_folder(folder)?;
                return self
                    .placement
                    .carry(cluster, &Runnable::of(&files, &self.bundle)?, &files, intent)
                    .await;
            }
        };
        // By digest, so that the cluster runs what was checked here, and a tag that moved rolls out.
        let registries = cluster.registries().await?;
        let image = image.with_digest(registries.resolve(image).await?);
        let bundle = Runnable::of(&registries.pull_files(&image).await?, &self.bundle)?;
        self.placement.pull(cluster, &bundle, &image, self.pull_secret.as_deref(), intent).await
    }
}

impl RunPackage {
    async fn run(self, cluster: &Connection) -> Result<()> {
        let Package { name, bundles, .. } = Package::read(&self.folder)?;
        let files = bundles.get(&self.version).with_context(|| {
            format!("{name} has no version {}, only {}", self.version, bundles.keys().join(", "))
        })?;
        let bundle = olm_bundle::Bundle::load(files.clone())?;
        self.placement.carry(cluster, &Runnable::from(&bundle), files, Intent::Try).await
    }
}

impl Cleanup {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let extension = installed(cluster, &self.package).await?;
        let name =
            extension.with_context(|| format!("package {:?} is not installed", self.package))?.name_any();
        Uninstall { name, options: self.options }.run(cluster).await
    }
}
