//! catalogd serves file-based catalogs over HTTPS: source → ingest → store → http.

mod cluster;
mod engine;
mod exposure;
mod failure;
mod graphql;
mod http;
mod ingest;
mod loader;
mod metrics;
mod reconcile;
mod roster;
mod source;
mod standalone;
mod store;
mod trust;
mod unsent;

use std::{num::NonZero, process::ExitCode, time::Duration};

use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: olm_service::Allocator = olm_service::Allocator;

/// Serving is copying, and a few cores fill any network. Each further thread costs memory.
const MOST_THREADS: usize = 8;

/// Serves the cluster's ClusterCatalogs over an authenticated HTTPS API
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    cluster: cluster::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Serve directories, tarballs or images, without a cluster
    Serve(Box<standalone::Options>),
    #[command(flatten)]
    Common(olm_service::flags::Command),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse() {
        Cli { command: None, cluster } => block_on(cluster::run(cluster)),
        Cli { command: Some(Command::Serve(options)), .. } => block_on(standalone::run(*options)),
        Cli { command: Some(Command::Common(command)), .. } => {
            command.run("catalogd");
            Ok(())
        }
    };
    outcome
        .inspect_err(|error| eprintln!("catalogd: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn block_on(program: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let outcome = runtime.block_on(program);
    // The store is safe against a stop at any point, so no compression or ingest is waited for.
    runtime.shutdown_timeout(Duration::from_millis(200));
    outcome
}
