//! `cargo xtask bench`: measures the release build, each figure beside a yardstick from the same run.

mod catalogd;
mod controller;
mod generator;
mod report;
mod yardsticks;

use anyhow::Result;

/// What to measure. Each part is a module with its own `Options` and `run`.
#[derive(clap::Subcommand)]
pub enum Part {
    /// Ingest, serving, restart and memory of catalogd
    Catalogd(catalogd::Options),
    /// Time, requests and memory of operator-controller for a fleet of extensions
    Controller(controller::Options),
}

pub fn run(part: &Part) -> Result<()> {
    crate::tools::ensure()?;
    crate::cargo::build_servers(true)?;
    let report = match part {
        Part::Catalogd(options) => catalogd::run(options)?,
        Part::Controller(options) => controller::run(options)?,
    };
    print!("{report}");
    Ok(())
}
