//! The `catalog` commands that make, check, compare, publish and mirror catalogs. They need no cluster.

mod add_bundle;
mod charts;
mod content;
mod diff;
mod edit;
mod entries;
mod init;
mod mirror;
mod push;
mod render;
mod source;
mod syntax;
mod threads;
mod validate;

use anyhow::Result;

pub use self::source::Source;
pub use self::syntax::Syntax;
use crate::connection::Flags;
use crate::registry::Registries;

#[derive(Debug, clap::Subcommand)]
#[group(skip)]
pub enum Command {
    /// Start a package in a catalog folder
    Init(init::Init),
    /// Add a bundle to a catalog folder, at the head of its channels
    AddBundle(add_bundle::AddBundle),
    /// Print the catalog content of bundles, catalogs and templates
    Render(render::Render),
    /// Report everything that is wrong with a catalog
    Validate(validate::Validate),
    /// Build a catalog's image, with no container engine, and push it
    Push(push::Push),
    /// Show what an update of a catalog brings, and whom it strands
    Diff(diff::Diff),
    /// Copy packages with all their images to a registry or an OCI layout, for an air gap
    Mirror(mirror::Mirror),
}

/// The form of a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Report {
    Text,
    Json,
}

impl Command {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let registries = Registries::new(flags)?;
        match self {
            Self::Init(it) => it.run(),
            Self::AddBundle(it) => it.run(&registries).await,
            Self::Render(it) => it.run(&registries).await,
            Self::Validate(it) => it.run(&registries).await,
            Self::Push(it) => it.run(&registries).await,
            Self::Diff(it) => it.run(&registries).await,
            Self::Mirror(it) => it.run(&registries).await,
        }
    }
}
