//! The kubectl plugin, as a user runs it.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::{
    Cluster, SYSTEM_NAMESPACE, World, certificates, reader_rule,
    tools::{binary, path_with_helm},
    until,
};

/// Runs `kubectl-operator` against one cluster.
#[derive(Clone, Debug)]
pub struct Plugin {
    /// Whose rights it has.
    pub kubeconfig: PathBuf,
    /// Its `KUBECACHEDIR`.
    pub cache: PathBuf,
}

/// What a run printed, and how it ended.
#[derive(Clone, Debug)]
pub struct Ran {
    /// The exit code.
    pub code: Option<i32>,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Cluster {
    /// The plugin as the administrator, in a cluster that may have no catalogd.
    pub fn bare_plugin(&self) -> Plugin {
        Plugin { kubeconfig: self.admin_kubeconfig.clone(), cache: self.directory().join("kubectl") }
    }
}

impl World {
    /// The plugin as the administrator. The cluster gets what the chart would give it: a published CA and
    /// the account `catalog-reader`.
    pub fn plugin(&self) -> Plugin {
        static SETUP: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _alone = SETUP.lock();
        let maps = format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps");
        if !self.exists(&format!("{maps}/olmv1-ca")) {
            self.account(SYSTEM_NAMESPACE, "catalog-reader", &[reader_rule(&[])]);
            let ca = std::fs::read_to_string(&certificates().ca).expect("the CA is readable");
            self.create(&maps, json!({"metadata": {"name": "olmv1-ca"}, "data": {"ca.crt": ca}}));
        }
        self.bare_plugin()
    }
}

impl Plugin {
    /// The same, with another kubeconfig.
    #[must_use]
    pub fn with_kubeconfig(self, kubeconfig: &Path) -> Self {
        Self { kubeconfig: kubeconfig.to_owned(), ..self }
    }

    /// The command, to adjust and to run.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary("kubectl-operator"));
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", &self.cache)
            .env("PATH", path_with_helm());
        command.env("OLM_REGISTRY_CA_DIR", &certificates().ca_dir).env("NO_PROXY", crate::server::no_proxy());
        command.env_remove("KUBERNETES_SERVICE_HOST").stdin(Stdio::null()).args(arguments);
        command
    }

    /// Runs it to its end, whatever that is.
    pub fn run(&self, arguments: &[&str]) -> Ran {
        let output = self.command(arguments).output().expect("the plugin starts");
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Ran { code: output.status.code(), stdout, stderr }
    }

    /// Expects success, and gives standard output.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        self.exits(0, arguments).stdout
    }

    /// Expects success, and reads standard output as JSON.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.ok(arguments)).expect("the plugin prints JSON")
    }

    /// Expects exit code 1, and gives standard error.
    #[track_caller]
    pub fn fails(&self, arguments: &[&str]) -> String {
        self.exits(1, arguments).stderr
    }

    /// Expects this exit code.
    #[track_caller]
    pub fn exits(&self, code: i32, arguments: &[&str]) -> Ran {
        let ran = self.run(arguments);
        assert_eq!(ran.code, Some(code), "kubectl operator {arguments:?}:\n{}{}", ran.stdout, ran.stderr);
        ran
    }

    /// Runs it again and again until its standard output has `text`.
    #[track_caller]
    pub fn wait_says(&self, arguments: &[&str], text: &str) {
        until(&format!("{arguments:?} to say {text:?}"), || self.run(arguments).stdout.contains(text));
    }
}
