//! `kubectl operator bundle`: make, check, compare and publish bundles, with no cluster.

pub mod annotations;
mod convert;
mod diff;
mod fields;
mod generate;
pub mod input;
pub mod names;
pub mod package_manifests;
mod push;
pub mod render;
pub mod validate;
mod write;

use anyhow::Result;
use clap::{Subcommand, ValueEnum};

use crate::connection::Flags;

#[derive(Debug, Subcommand)]
pub enum Command {
    Generate(generate::Generate),
    Validate(validate::Validate),
    Render(render::Render),
    Diff(diff::Diff),
    Push(push::Push),
    Convert(convert::Convert),
}

impl Command {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        match self {
            Self::Generate(command) => command.run(flags).await,
            Self::Validate(command) => command.run(flags).await,
            Self::Render(command) => command.run(flags).await,
            Self::Diff(command) => command.run(flags).await,
            Self::Push(command) => command.run(flags).await,
            Self::Convert(command) => command.run(),
        }
    }
}

/// How a report is printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}
