//! Runs Cargo from within a task.

use std::{env, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use olm_e2e::tools::{repository, use_binaries_in};

/// The Cargo that started us, in the repository's root.
pub fn command() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // These describe xtask itself. A build script that watches them would be rebuilt each time.
    for (name, _) in env::vars_os() {
        if name
            .to_str()
            .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            command.env_remove(name);
        }
    }
    command.current_dir(repository());
    command
}

/// Runs it with its output shown, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().context("cannot start cargo")?;
    ensure!(status.success(), "cargo {} failed", command.get_args().next().unwrap_or_default().display());
    Ok(())
}

/// The directory that Cargo builds into.
pub fn target_directory() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("xtask is not in a target directory")?.to_owned())
}

/// Builds both servers and the plugin, and has the harness use them, unless `OLM_BIN_DIR` names others.
pub fn build_servers(release: bool) -> Result<()> {
    if env::var_os("OLM_BIN_DIR").is_none() {
        use_binaries_in(target_directory()?.join(if release { "release" } else { "debug" }));
        run(command().arg("build").args(release.then_some("--release")))?;
    }
    Ok(())
}
