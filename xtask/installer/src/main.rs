//! Installs etcd, Kubernetes, crane, Helm and cosign from conda-forge into the directory that it is given.
//!
//! The programs are linked statically, so there is nothing to solve: each package is pinned by checksum.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rattler_conda_types::{Channel, ChannelConfig};
use rattler_package_streaming::{DownloadReporter, reqwest::tokio::extract};

struct Package {
    file: &'static str,
    sha256: &'static str,
    programs: &'static [&'static str],
}

const PACKAGES: [Package; 6] = [
    Package {
        file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        programs: &["etcd"],
    },
    Package {
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &["kube-apiserver", "kube-controller-manager"],
    },
    Package {
        file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        programs: &["kubectl"],
    },
    Package {
        file: "crane-0.21.6-hfc2019e_0.conda",
        sha256: "9ea6c7b64f5599813539a0c28f8a1359efe8fc05ac32fdc30793e0d5927d6ae9",
        programs: &["crane"],
    },
    Package {
        file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        programs: &["helm"],
    },
    Package {
        file: "cosign-3.0.4-ha1ccbab_0.conda",
        sha256: "047e710de2ebe65c847d811f9f9d8cc39fec1ecca160ef2d38522bd5e825793b",
        programs: &["cosign"],
    },
];

#[tokio::main]
async fn main() -> Result<()> {
    let directory = PathBuf::from(std::env::args_os().nth(1).context("usage: tool-installer DIRECTORY")?);
    fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
    let client = reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(30))
        .read_timeout(Duration::from_secs(120))
        .build()?;
    for package in &PACKAGES {
        if package.programs.iter().any(|program| !directory.join(program).exists()) {
            let installed = install(package, client.clone(), &directory).await;
            installed.with_context(|| format!("cannot install {}", package.file))?;
        }
    }
    Ok(())
}

/// A program appears under its name only when it is whole and its package's checksum has matched.
async fn install(package: &Package, client: reqwest::Client, directory: &Path) -> Result<()> {
    let channel = Channel::from_str("conda-forge", &ChannelConfig::default_with_root_dir(directory.into()))?;
    let url = channel.base_url.url().join(&format!("linux-64/{}", package.file))?;
    let staging = tempfile::tempdir_in(directory)?;
    let progress = Arc::new(Progress { file: package.file, quarters: AtomicU64::new(0) });
    let extracted = extract(client.into(), url, staging.path(), None, Some(progress)).await?;
    let found = hex::encode(extracted.sha256);
    ensure!(found == package.sha256, "its SHA-256 is {found}, but should be {}", package.sha256);
    for program in package.programs {
        fs::rename(staging.path().join("bin").join(program), directory.join(program))?;
    }
    Ok(())
}

struct Progress {
    file: &'static str,
    quarters: AtomicU64,
}

impl DownloadReporter for Progress {
    fn on_download_start(&self) {
        eprint!("  {}", self.file);
    }

    fn on_download_progress(&self, bytes: u64, total: Option<u64>) {
        let quarters = total.and_then(|total| (bytes * 4).checked_div(total)).unwrap_or(0);
        if self.quarters.fetch_max(quarters, Ordering::Relaxed) < quarters {
            eprint!(" {}%", quarters * 25);
        }
    }

    fn on_download_complete(&self) {
        eprintln!(" done");
    }
}
