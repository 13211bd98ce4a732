//! How a server reaches registries: its flags for that, and the cluster's pull secrets.

use std::path::PathBuf;

use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kube::{Client, ResourceExt};
use olm_image::{Credentials, PullerOptions, SettingsFile, WebLogin};
use tokio::sync::{OnceCell, watch};

use crate::{Flags, chain, flags::NamespacedName, watches::Watches};

/// The files that say whom to trust, for `#[command(flatten)]`. They are read anew for each pull.
#[derive(clap::Args, Clone, Debug)]
pub struct PullFlags {
    /// Directory whose *.crt files are trusted for registries, beside the system's roots, and whose *.cert and
    /// *.key files are client certificates
    #[arg(long, value_name = "DIR")]
    pull_cas_dir: Option<PathBuf>,

    /// Mirrors and blocked registries [default: $CONTAINERS_REGISTRIES_CONF, or /etc/containers/registries.conf]
    #[arg(long, value_name = "FILE")]
    registries_conf: Option<PathBuf>,

    /// The signatures that images need [default: $CONTAINERS_POLICY_JSON, or /etc/containers/policy.json]
    #[arg(long, value_name = "FILE")]
    signature_policy: Option<PathBuf>,
}

impl PullFlags {
    /// The default options, with these flags.
    pub fn options(&self) -> PullerOptions {
        let defaults = PullerOptions::default();
        let named = |flag: &Option<PathBuf>, default| flag.clone().map_or(default, SettingsFile::Required);
        PullerOptions {
            ca_dir: self.pull_cas_dir.clone(),
            registries_conf: named(&self.registries_conf, defaults.registries_conf),
            policy: named(&self.signature_policy, defaults.policy),
            ..defaults
        }
    }
}

/// The global pull secret, those of the server's own ServiceAccount, and those that catalogs name.
pub struct PullSecrets {
    client: Client,
    namespace: String,
    global: Option<NamespacedName>,
    own_account: OnceCell<Option<NamespacedName>>,
    accounts: Watches<ServiceAccount>,
    secrets: Watches<Secret>,
}

impl PullSecrets {
    /// Makes no request until it is asked for credentials.
    pub fn new(client: Client, flags: &Flags) -> Self {
        let changed = watch::Sender::new(());
        Self {
            namespace: flags.system_namespace(),
            global: flags.global_pull_secret.clone(),
            own_account: OnceCell::new(),
            accounts: Watches::new(client.clone(), changed.clone()),
            secrets: Watches::new(client.clone(), changed),
            client,
        }
    }

    /// Marked as changed when credentials may have.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.secrets.changes()
    }

    /// The global secret, then the ServiceAccount's. One that is unusable is skipped, as the kubelet does.
    pub async fn shared(&self) -> Credentials {
        let of_account =
            self.of_account().await.inspect_err(|error| tracing::warn!(error, "skipping pull secrets"));
        let mut all = Credentials::default();
        for NamespacedName { namespace, name } in
            self.global.clone().into_iter().chain(of_account.unwrap_or_default())
        {
            match self.read(&namespace, &name).await {
                Ok(credentials) => all.merge(credentials),
                Err(error) => tracing::warn!(error, "skipping a pull secret"),
            }
        }
        all
    }

    /// The [shared](Self::shared) credentials, and over them those of a Secret in the system namespace.
    pub async fn with(&self, secret: Option<&str>) -> Result<Credentials, String> {
        let mut all = self.shared().await;
        if let Some(name) = secret {
            all.merge(self.read(&self.namespace, name).await?);
        }
        Ok(all)
    }

    /// The login for a web server that a Secret in the system namespace holds.
    pub async fn web_login(&self, name: &str, server: &url::Url) -> Result<WebLogin, String> {
        let (secret, namespace) = (self.secrets.get(&self.namespace, name).await?, &self.namespace);
        let secret = secret.ok_or_else(|| format!("the Secret {namespace}/{name} doesn't exist"))?;
        let login = WebLogin::new(server, |key| Some(&secret.data.as_ref()?.get(key)?.0));
        login.map_err(|fault| format!("the Secret {namespace}/{name} {fault}"))
    }

    async fn read(&self, namespace: &str, name: &str) -> Result<Credentials, String> {
        let secret = self.secrets.get(namespace, name).await?;
        credentials_in(&*secret.ok_or_else(|| format!("the pull secret {namespace}/{name} doesn't exist"))?)
    }

    async fn of_account(&self) -> Result<Vec<NamespacedName>, String> {
        let own = self
            .own_account
            .get_or_try_init(|| crate::account::own(&self.client))
            .await
            .map_err(|error| chain(&error))?;
        let Some(NamespacedName { namespace, name }) = own else { return Ok(Vec::new()) };
        let account = self.accounts.get(namespace, name).await?;
        let references = account.iter().flat_map(|account| account.image_pull_secrets.iter().flatten());
        Ok(references
            .map(|it| NamespacedName { namespace: namespace.clone(), name: it.name.clone() })
            .collect())
    }
}

/// The logins in a pull secret.
pub fn credentials_in(secret: &Secret) -> Result<Credentials, String> {
    let title = format!("the pull secret {}/{}", secret.namespace().unwrap_or_default(), secret.name_any());
    let file = [".dockerconfigjson", ".dockercfg"].iter().find_map(|key| secret.data.as_ref()?.get(*key));
    let file = file.ok_or_else(|| format!("{title} has no key .dockerconfigjson or .dockercfg"))?;
    Credentials::from_docker_config(&file.0).map_err(|error| format!("{title} is {error}"))
}
