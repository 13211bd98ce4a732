//! operator-controller: resolves, installs, upgrades and removes ClusterExtensions.
//!
//! [`extension`] decides what should run and records it as a revision; [`revision`] makes it so. [`action`] runs Jobs
//! on what is installed, and [`model`] releases sets of extensions to clusters.

mod action;
mod budget;
mod cache;
mod context;
mod diagnosis;
mod extension;
mod files;
mod flags;
mod metrics;
mod model;
mod queue;
mod revision;
mod roster;
mod server;
mod storage_versions;
mod token;
mod triggers;

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use self::flags::Command;

#[global_allocator]
static ALLOCATOR: olm_service::Allocator = olm_service::Allocator;

// The controller mostly waits, and one thread for that saves waking others. Heavy work has threads of its own.
#[tokio::main(worker_threads = 1)]
async fn main() -> anyhow::Result<()> {
    let flags = flags::Flags::parse();
    match flags.command {
        Some(Command::Common(command)) => command.run(env!("CARGO_PKG_NAME")),
        Some(Command::RenderCharts { socket }) => {
            // As a container's first process, it would ignore a signal that it has no handler for.
            let mut terminated = signal(SignalKind::terminate())?;
            tokio::select! {
                served = olm_helm::socket::serve(&socket) => served?,
                _ = terminated.recv() => {}
            }
        }
        Some(Command::Idle) => drop(signal(SignalKind::terminate())?.recv().await),
        Some(Command::SendFiles { folder }) => files::send(&folder, std::io::stdout().lock())?,
        None => tokio::spawn(server::run(flags)).await??,
    }
    Ok(())
}
