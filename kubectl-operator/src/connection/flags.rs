//! The flags that say which cluster to talk to, as whom, and how to reach its catalogs.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use kube::Config;
pub use olm_net::kubeconfig::is_in_pod;

use crate::catalogd::Route;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Connection")]
pub struct Flags {
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long, global = true, value_name = "GROUP")]
    pub as_group: Vec<String>,
    /// The namespace of olm-rs itself [default: as the catalogs' addresses say, or olmv1-system]
    #[arg(long, global = true, value_name = "NAME")]
    pub system_namespace: Option<String>,
    /// Reach catalogd by this route only
    #[arg(long, global = true, value_name = "ROUTE")]
    pub via: Option<Route>,
    /// The ServiceAccount whose short-lived token reads catalogs
    #[arg(long, global = true, value_name = "[NAMESPACE/]NAME", default_value = "catalog-reader")]
    pub token_account: String,
    /// PEM certificates to trust for catalogd [default: those that the cluster publishes]
    #[arg(long, global = true, value_name = "FILE", env = "OLM_CATALOGD_CA")]
    pub catalogd_ca: Option<PathBuf>,
    /// A folder of *.crt files to trust for registries, beside the system's
    #[arg(long, global = true, value_name = "DIR", env = "OLM_REGISTRY_CA_DIR")]
    pub registry_ca_dir: Option<PathBuf>,
    /// Take registry logins from this file alone [default: Docker's and Podman's files and helpers]
    #[arg(long, global = true, value_name = "FILE", env = "REGISTRY_AUTH_FILE")]
    pub authfile: Option<PathBuf>,
    /// Mirrors, and blocked or insecure registries [default: Podman's registries.conf]
    #[arg(long, global = true, value_name = "FILE", env = "CONTAINERS_REGISTRIES_CONF")]
    pub registries_conf: Option<PathBuf>,
    /// kubectl's cache folder, in which the plugin uses operator/ [default: ~/.kube/cache]
    #[arg(long, global = true, value_name = "DIR", env = "KUBECACHEDIR")]
    pub cache_dir: Option<PathBuf>,
}

impl Flags {
    /// The kubeconfig that kubectl would use. In a pod without one, that is the pod's own account.
    pub async fn config(&self) -> Result<Config> {
        let mut config = olm_net::kubeconfig::load(self.kubeconfig.as_deref(), self.context.as_deref())?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // Retrying a 503 for minutes would hide why a route to catalogd fails.
        config.default_retry = false;
        if self.as_user.is_some() {
            config.auth_info.impersonate.clone_from(&self.as_user);
        }
        if !self.as_group.is_empty() {
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        Ok(config)
    }

    pub fn system_namespace(&self) -> &str {
        self.system_namespace.as_deref().unwrap_or("olmv1-system")
    }

    /// Where the plugin keeps what it can fetch again.
    pub fn cache(&self) -> Option<PathBuf> {
        let kubectls = self.cache_dir.clone().or_else(|| Some(env::home_dir()?.join(".kube/cache")));
        kubectls.map(|directory| directory.join("operator"))
    }
}
