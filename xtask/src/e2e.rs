//! Runs the scenarios that need pods, on a cluster that the user provides.

use anyhow::Result;

use crate::{cargo, tools};

#[derive(clap::Args)]
pub struct Options {
    /// A registry that the cluster's nodes and both servers can pull from
    #[arg(long, env = "OLM_E2E_REGISTRY", value_name = "HOST[/PATH]")]
    registry: String,
    /// The same registry as this machine reaches it, if that differs
    #[arg(long, env = "OLM_E2E_PUSH_REGISTRY", value_name = "HOST[/PATH]")]
    push_registry: Option<String>,
    /// Where olm-rs is installed
    #[arg(long, env = "OLM_E2E_NAMESPACE", default_value = olm_e2e::SYSTEM_NAMESPACE)]
    namespace: String,
    /// A part of the names of the tests to run
    filter: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    tools::ensure()?;
    // The others need the label webhook, which the last one disturbs.
    for selection in
        [&["--skip=catalogd::"][..], &["--skip=scenarios::", "--skip=charts::", "--skip=operations::"]]
    {
        let mut command = cargo::command();
        command.env("OLM_E2E_REGISTRY", &options.registry).env("OLM_E2E_NAMESPACE", &options.namespace);
        command.env("OLM_E2E_PUSH_REGISTRY", options.push_registry.as_ref().unwrap_or(&options.registry));
        // The whole workspace, so that features are those of `xtask test` and nothing is built twice.
        command.args(["test", "--workspace", "--test=pods", "--", "--ignored", "--test-threads=4"]);
        cargo::run(command.args(selection).args(&options.filter))?;
    }
    Ok(())
}
