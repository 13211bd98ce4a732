//! Makes sure that the test cluster's programs are there.

use std::{env::consts, path::PathBuf};

use anyhow::{Context, Result, ensure};
use olm_e2e::tools::{REQUIRED, cache, find};

use crate::cargo;

/// Installs the tools into the cache if any is missing, and gives the path of each.
pub fn ensure() -> Result<Vec<PathBuf>> {
    let missing: Vec<_> = REQUIRED.into_iter().filter(|tool| find(tool).is_none()).collect();
    if !missing.is_empty() {
        let missing = missing.join(", ");
        ensure!(
            (consts::OS, consts::ARCH) == ("linux", "x86_64"),
            "missing: {missing}. They are installed for you only on Linux for x86-64; \
             here, put them on PATH or in KUBEBUILDER_ASSETS"
        );
        eprintln!(
            "Missing: {missing}. Installing from conda-forge into {} (120 MB, once).",
            cache().display()
        );
        let mut installer = cargo::command();
        installer.args(["run", "--locked", "--manifest-path=xtask/installer/Cargo.toml", "--target-dir"]);
        installer.arg(cargo::target_directory()?).arg("--").arg(std::path::absolute(cache())?);
        cargo::run(&mut installer).context("cannot install the tools; you can also put them on PATH")?;
    }
    REQUIRED.iter().map(|tool| find(tool).with_context(|| format!("{tool} is still missing"))).collect()
}
