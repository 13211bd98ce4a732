//! The token that catalogd is shown, and the authorities that it is checked against.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
use kube::api::PostParams;
use kube::{Api, Client};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use tokio::sync::Mutex;

use crate::connection::Flags;

const CA_CONFIG_MAP: &str = "olmv1-ca";
/// The shortest life that the API server gives a token.
const TOKEN_LIFE: Duration = Duration::from_secs(600);

pub struct Credentials {
    kube: Client,
    flags: Flags,
    token: Mutex<Option<(Instant, String)>>,
}

impl Credentials {
    pub fn new(kube: Client, flags: &Flags) -> Self {
        Self { kube, flags: flags.clone(), token: Mutex::default() }
    }

    /// A token with at least half of its life ahead of it.
    pub async fn token(&self, system_namespace: &str) -> Result<String> {
        let mut last = self.token.lock().await;
        if let Some((_, token)) = last.as_ref().filter(|(minted, _)| minted.elapsed() < TOKEN_LIFE / 2) {
            return Ok(token.clone());
        }
        let token = self.mint(system_namespace, TOKEN_LIFE).await?;
        Ok(last.insert((Instant::now(), token)).1.clone())
    }

    /// A new token. Its audience makes it worthless to anything but catalogd.
    pub async fn mint(&self, system_namespace: &str, life: Duration) -> Result<String> {
        let account = &self.flags.token_account;
        let (namespace, name) = account.split_once('/').unwrap_or((system_namespace, account));
        let spec = json!({"audiences": ["catalogd"], "expirationSeconds": life.as_secs()});
        let request: TokenRequest = serde_json::from_value(json!({"metadata": {}, "spec": spec}))?;
        let accounts: Api<ServiceAccount> = Api::namespaced(self.kube.clone(), namespace);
        let minted = accounts.create_token_request(name, &PostParams::default(), &request).await;
        let minted = minted.with_context(|| {
            format!("cannot get a token of ServiceAccount {namespace}/{name} (--token-account names another)")
        })?;
        json!(minted.status)["token"].as_str().map(str::to_owned).context("the API server gave no token")
    }

    /// Read anew for each connection, since the CA rotates.
    pub async fn authorities(&self, namespace: &str) -> Result<Vec<CertificateDer<'static>>> {
        let (source, pem) = match &self.flags.catalogd_ca {
            Some(file) => {
                (file.display().to_string(), tokio::fs::read_to_string(file).await.map_err(Into::into))
            }
            None => (format!("ConfigMap {namespace}/{CA_CONFIG_MAP}"), self.published(namespace).await),
        };
        let unreadable = || format!("cannot read catalogd's CA from {source}");
        let pem = pem.with_context(unreadable)?;
        let certificates: Vec<_> =
            CertificateDer::pem_slice_iter(pem.as_bytes()).try_collect().with_context(unreadable)?;
        ensure!(!certificates.is_empty(), "{source} holds no PEM certificate");
        Ok(certificates)
    }

    async fn published(&self, namespace: &str) -> Result<String> {
        let map: ConfigMap = Api::namespaced(self.kube.clone(), namespace).get(CA_CONFIG_MAP).await?;
        Ok(map.data.unwrap_or_default().into_values().join("\n"))
    }
}
