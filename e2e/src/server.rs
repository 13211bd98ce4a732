//! catalogd and operator-controller as processes.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use crate::{
    Process, Request, SYSTEM_NAMESPACE, certificates, free_port, scratch_dir,
    tools::{binary, path_with_helm},
};

/// Flags for an election that a test can wait out, and that a loaded machine does not lose by accident.
pub const FAST_ELECTION: [&str; 4] = [
    "--leader-elect",
    "--leader-elect-lease-duration=8s",
    "--leader-elect-renew-deadline=6s",
    "--leader-elect-retry-period=500ms",
];

/// One replica of a server. It dereferences to its [`Process`], to be killed or asked for its log.
pub struct Server {
    /// `localhost:<port>` of the catalog API. The controller has nothing there.
    pub address: String,
    /// `http://…`, below which are `/healthz` and `/readyz`.
    pub probes_url: String,
    /// `https://…/metrics`.
    pub metrics_url: String,
    /// The port of catalogd's webhook.
    pub webhook_port: u16,
    /// Its cache directory.
    pub cache: PathBuf,
    process: Process,
    _directory: TempDir,
}

impl Server {
    /// Starts `program` without waiting for it. A later flag overrides an earlier one.
    pub(crate) fn spawn(program: &str, kubeconfig: &Path, flags: &[String]) -> Self {
        let directory = scratch_dir(program);
        let [api, probes, metrics, webhook_port] = [(); 4].map(|()| free_port());
        let (tls, cache, address) =
            (certificates(), directory.path().join("cache"), format!("localhost:{api}"));
        let mut command = Command::new(binary(program));
        command.env("KUBECONFIG", kubeconfig).env("NO_PROXY", no_proxy()).env("PATH", path_with_helm());
        command.arg(format!("--system-namespace={SYSTEM_NAMESPACE}"));
        command.arg(format!("--health-probe-bind-address=127.0.0.1:{probes}"));
        command.arg(format!("--metrics-bind-address=127.0.0.1:{metrics}"));
        command.arg("--tls-cert").arg(&tls.cert).arg("--tls-key").arg(&tls.key);
        command.arg("--pull-cas-dir").arg(&tls.ca_dir);
        if program == "catalogd" {
            command
                .arg(format!("--catalogs-server-addr=127.0.0.1:{api}"))
                .arg(format!("--external-address={address}"));
            command.arg(format!("--webhook-server-port={webhook_port}")).arg("--cache-dir").arg(&cache);
        } else {
            command.arg("--catalogd-cas-dir").arg(&tls.ca_dir).arg("--cache-path").arg(&cache);
        }
        command.args(flags);
        let process = Process::spawn(command, &directory.path().join(format!("{program}.log")));
        process.show_log_on_failure();
        Self {
            address,
            probes_url: format!("http://127.0.0.1:{probes}"),
            metrics_url: format!("https://localhost:{metrics}/metrics"),
            webhook_port,
            cache,
            process,
            _directory: directory,
        }
    }

    /// Whether `/readyz` answers 200.
    pub fn is_ready(&self) -> bool {
        Request::get(&format!("{}/readyz", self.probes_url)).succeeds()
    }

    /// Waits for `/readyz`.
    #[track_caller]
    pub fn wait_ready(&self) {
        self.wait_until("the server to be ready", || self.is_ready());
    }

    /// Kills it if it runs, starts it with the same ports and cache, and waits until it is ready.
    #[track_caller]
    pub fn restart(&self) {
        self.restart_with(&[]);
    }

    /// Like [`restart`](Self::restart), with more flags from now on. `respawn` does so without waiting.
    #[track_caller]
    pub fn restart_with(&self, flags: &[&str]) {
        self.respawn(flags);
        self.wait_ready();
    }

    /// The URL of `route` in a catalog's API on this replica, such as `all` or `metas?schema=olm.package`.
    pub fn url(&self, catalog: &str, route: &str) -> String {
        format!("https://{}/catalogs/{catalog}/api/v1/{route}", self.address)
    }
}

impl Deref for Server {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

/// The user's proxy may be needed for a real catalog, but not for loopback.
pub(crate) fn no_proxy() -> String {
    let inherited = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy")).unwrap_or_default();
    format!("localhost,127.0.0.1,{inherited}")
}

/// The bytes of memory that the chart allows `catalogd` or `controller`.
pub fn chart_memory_limit(server: &str) -> u64 {
    let file =
        std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/olm/values.yaml")).expect("it exists");
    let (_, values) = &olm_fbc::documents(&file, Default::default()).expect("it is YAML")[0];
    let limit = values[server]["resources"]["limits"]["memory"].as_str().expect("a limit is set");
    olm_service::flags::size(limit).expect("it is a size")
}
