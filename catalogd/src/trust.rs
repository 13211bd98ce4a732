//! Publishes the CA of catalogd's certificate: to clients in a ConfigMap, and to the API server for the webhook.
//!
//! Every replica does so, since the controller and the webhook cannot wait for an election.

use std::{fmt::Debug, future::pending, path::PathBuf, time::Duration};

use anyhow::{Context as _, ensure};
use futures::{StreamExt, stream};
use k8s_openapi::{
    ByteString,
    api::{admissionregistration::v1::MutatingWebhookConfiguration, core::v1::ConfigMap},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams, PostParams},
    runtime::{WatchStreamExt, watcher},
};
use olm_service::{Service, pki::CA_CRT, tls::Issuer};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::sleep;

/// How often a file is read, and a failure retried.
const INTERVAL: Duration = Duration::from_secs(2);
/// Replicas learn of a new CA at different times, and must not undo each other at full speed until then.
const PAUSE: Duration = Duration::from_millis(500);
/// Upstream has cert-manager write the caBundle, which would go on doing so after a takeover.
const INJECTORS: [&str; 3] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "service.beta.openshift.io/inject-cabundle",
];

#[derive(Clone, Debug, clap::Args)]
pub struct TrustFlags {
    /// Publish the certificate's CA in this ConfigMap of the system namespace, as ca.crt
    #[arg(long, value_name = "NAME")]
    ca_config_map: Option<String>,
    /// Keep the certificate's CA in the caBundle of this MutatingWebhookConfiguration
    #[arg(long, value_name = "NAME")]
    webhook_configuration: Option<String>,
    /// The CA of --tls-cert in PEM, for the two flags above
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,
}

impl TrustFlags {
    pub fn start(&self, service: &Service) -> anyhow::Result<()> {
        if self.ca_config_map.is_none() && self.webhook_configuration.is_none() {
            return Ok(());
        }
        let source = (service.issuer.clone().map(Source::Issuer).or(self.tls_ca.clone().map(Source::File)))
            .context("there is no CA to publish: set --tls-ca or --tls-secret")?;
        let publisher = Publisher {
            config_maps: Api::namespaced(service.api_server.client(), &service.namespace),
            webhooks: Api::all(service.api_server.client()),
            flags: self.clone(),
        };
        tokio::spawn(publisher.run(source));
        Ok(())
    }
}

enum Source {
    Issuer(Issuer),
    File(PathBuf),
}

impl Source {
    async fn read(&self) -> anyhow::Result<String> {
        let pem = match self {
            Self::Issuer(issuer) => String::from_utf8(issuer.authorities())?,
            Self::File(path) => tokio::fs::read_to_string(path).await.context(path.display().to_string())?,
        };
        // What is published is public, and one file often holds both.
        ensure!(
            pem.contains("BEGIN CERTIFICATE") && !pem.contains("PRIVATE KEY"),
            "it must be PEM certificates alone"
        );
        Ok(pem)
    }

    async fn differs_from(&mut self, published: &str) {
        while self.read().await.is_ok_and(|pem| pem == published) {
            match self {
                Self::Issuer(issuer) => issuer.changed().await,
                Self::File(_) => sleep(INTERVAL).await,
            }
        }
    }
}

struct Publisher {
    config_maps: Api<ConfigMap>,
    webhooks: Api<MutatingWebhookConfiguration>,
    flags: TrustFlags,
}

impl Publisher {
    async fn run(self, mut source: Source) {
        let mut changes = stream::select(
            changes(&self.config_maps, self.flags.ca_config_map.as_deref()),
            changes(&self.webhooks, self.flags.webhook_configuration.as_deref()),
        );
        loop {
            match self.publish(&source).await {
                Ok(pem) => {
                    sleep(PAUSE).await;
                    tokio::select! {
                        _ = changes.next() => {}
                        () = source.differs_from(&pem) => {}
                    }
                }
                Err(error) => {
                    tracing::warn!(error = format!("{error:#}"), "cannot publish the CA");
                    sleep(INTERVAL).await;
                }
            }
        }
    }

    async fn publish(&self, source: &Source) -> anyhow::Result<String> {
        let pem = source.read().await?;
        if let Some(name) = &self.flags.ca_config_map {
            self.fill_config_map(name, &pem).await?;
        }
        if let Some(name) = &self.flags.webhook_configuration {
            self.fill_webhooks(name, &pem).await?;
        }
        Ok(pem)
    }

    async fn fill_config_map(&self, name: &str, pem: &str) -> kube::Result<()> {
        let current = self.config_maps.get_opt(name).await?.and_then(|found| found.data?.remove(CA_CRT));
        if current.as_deref() != Some(pem) {
            // Unlike a POST, an apply lets RBAC limit creation to one name.
            let wanted = json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": name, "labels": {"app.kubernetes.io/part-of": "olm"}},
                "data": {CA_CRT: pem},
            });
            self.config_maps
                .patch(name, &PatchParams::apply("catalogd").force(), &Patch::Apply(wanted))
                .await?;
        }
        Ok(())
    }

    async fn fill_webhooks(&self, name: &str, pem: &str) -> kube::Result<()> {
        // If it comes later, the watch says so.
        let Some(current) = self.webhooks.get_opt(name).await? else { return Ok(()) };
        let mut wanted = current.clone();
        if let Some(annotations) = &mut wanted.metadata.annotations {
            annotations.retain(|key, _| !INJECTORS.contains(&key.as_str()));
        }
        for webhook in wanted.webhooks.iter_mut().flatten() {
            webhook.client_config.ca_bundle = Some(ByteString(pem.into()));
        }
        if wanted == current {
            return Ok(());
        }
        match self.webhooks.replace(&wanted.name_any(), &PostParams::default(), &wanted).await {
            // Another replica was first, and the watch will bring its version.
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

fn changes<K>(api: &Api<K>, name: Option<&str>) -> stream::BoxStream<'static, ()>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let Some(name) = name else { return stream::once(pending()).boxed() };
    let only = watcher::Config::default().fields(&format!("metadata.name={name}"));
    watcher(api.clone(), only).default_backoff().touched_objects().map(drop).boxed()
}
