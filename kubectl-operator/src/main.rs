//! `kubectl operator`: finds, installs, upgrades and publishes Kubernetes extensions.
//!
//! `catalogs`, `packages`, `extensions`, `actions` and `planning` do the work over a [`connection::Connection`], and print
//! nothing. `commands` puts them on the command line, through `terminal`, and `console` in a browser.

mod actions;
mod atomic;
mod author;
mod catalogd;
mod catalogs;
mod cli;
mod commands;
mod connection;
mod console;
mod diff;
mod extensions;
mod migration;
mod models;
mod packages;
mod planning;
mod registry;
mod removed_apis;
mod support;
mod system;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::cli::Cli;
use crate::terminal::{Exit, note};

fn main() -> ExitCode {
    commands::completion::answer(Cli::command);
    let Err(error) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    // An `Exit` by itself follows output that has said it all.
    if !error.chain().next().is_some_and(|outermost| outermost.is::<Exit>()) {
        note!("error: {}", connection::explain(&error));
    }
    ExitCode::from(error.downcast_ref::<Exit>().map_or(1, |exit| *exit as u8))
}

fn run(cli: Cli) -> anyhow::Result<()> {
    // The console plans on worker threads, which get the stack that a command has on the main thread.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().thread_stack_size(8 << 20).enable_all().build()?;
    let result = runtime.block_on(cli.run());
    // A route that lost the race may still be waiting for DNS.
    runtime.shutdown_background();
    result
}
