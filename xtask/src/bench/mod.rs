//! `cargo xtask bench`: measures the release build, each figure beside a yardstick from the same run.

mod authoring;
mod catalogd;
mod charts;
mod console;
mod controller;
mod generator;
mod models;
mod plugin;
mod report;
mod yardsticks;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

/// What to measure. Each part is a module with its own `Options` and `run`.
#[derive(clap::Subcommand)]
pub enum Part {
    /// Ingest, serving, restart and memory of catalogd
    Catalogd(catalogd::Options),
    /// Time, requests and memory of operator-controller for many small operators, and for large ones
    Controller(controller::Options),
    /// Ingest of a large Helm index, and the time to install and upgrade charts
    Charts(charts::Options),
    /// Memory, requests and release time of a hub with many members
    Models(models::Options),
    /// Page size and search time of the web console
    Console(console::Options),
    /// Time and transfer of the plugin's search and describe
    Plugin(plugin::Options),
    /// Time and memory of the plugin, to validate a catalog and to render bundles
    Authoring(authoring::Options),
}

pub fn run(part: &Part) -> Result<()> {
    crate::tools::ensure()?;
    crate::cargo::build_servers(true)?;
    let report = match part {
        Part::Catalogd(options) => catalogd::run(options)?,
        Part::Controller(options) => controller::run(options)?,
        Part::Charts(options) => charts::run(options)?,
        Part::Models(options) => models::run(options)?,
        Part::Console(options) => console::run(options)?,
        Part::Plugin(options) => plugin::run(options)?,
        Part::Authoring(options) => authoring::run(options)?,
    };
    print!("{report}");
    Ok(())
}

fn subdirectories(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory).with_context(|| format!("cannot read {}", directory.display()))?;
    Ok(entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect())
}
