//! The project's own commands, run as `cargo xtask`.

mod bench;
mod cargo;
mod demo;
mod e2e;
mod tools;

use anyhow::Result;
use clap::Parser;

/// Demo, tests and benchmarks, on a real API server and registry. Needs neither root nor Docker.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start a cluster on loopback with both servers, then install and upgrade an operator and a chart
    Demo(demo::Options),
    /// Run every test, the end-to-end ones included
    Test {
        /// Passed on to `cargo test`, such as a part of a test's name
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run the scenarios that need pods, on the cluster of $KUBECONFIG, where olm-rs must be installed
    E2e(e2e::Options),
    /// Measure the release build beside standard tools
    #[command(subcommand)]
    Bench(bench::Part),
    /// Install the missing ones of etcd, Kubernetes, crane and Helm, and print where each is
    Tools,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo(options) => demo::run(&options),
        Task::Test { arguments } => test(&arguments),
        Task::E2e(options) => e2e::run(&options),
        Task::Bench(part) => bench::run(&part),
        Task::Tools => {
            tools::ensure().map(|found| found.iter().for_each(|tool| println!("{}", tool.display())))
        }
    }
}

fn test(arguments: &[String]) -> Result<()> {
    tools::ensure()?;
    // `cargo test` alone would not build the servers that e2e/ starts.
    cargo::run(cargo::command().args(["build", "--workspace", "--bins", "--tests"]))?;
    let plain = cargo::run(cargo::command().args(["test", "--workspace", "--no-fail-fast"]).args(arguments));
    plain.and(browser_tests(arguments))
}

/// These are marked as ignored, since the machine may have no browser.
fn browser_tests(arguments: &[String]) -> Result<()> {
    if olm_e2e::tools::browser().is_none() {
        eprintln!("Skipped the console's browser tests: they need chromium and chromedriver on PATH.");
    } else if arguments.iter().any(|argument| argument.starts_with('-')) {
        eprintln!("Skipped the console's browser tests: they run only if no flags are passed on.");
    } else {
        let ignored = ["test", "--workspace", "--test", "console", "--", "--ignored"];
        cargo::run(cargo::command().args(ignored).args(arguments))?;
    }
    Ok(())
}
