//! One open route to catalogd.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::client::UpgradeConnectionError;
use kube::{Api, ResourceExt};
use olm_catalog_client::{Body, Error};
use olm_net::tls::{self, Trust};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;
use url::Url;

use crate::connection::{Flags, list};

const POD_LABEL: &str = "app.kubernetes.io/name=catalogd";
const POD_PORT: u16 = 8443;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// catalogd's Service.
pub struct Service {
    pub namespace: String,
    /// `https://host[:port]` of `status.urls.base`.
    pub origin: String,
    /// Whether only the cluster's DNS knows that host.
    pub is_internal: bool,
    name: String,
    host: String,
}

impl Service {
    pub fn at(base: &Url, flags: &Flags) -> Result<Self> {
        let host = base.host_str().with_context(|| format!("{base} names no host"))?;
        let internal = host.split('.').next_tuple().filter(|(_, _, zone)| *zone == "svc");
        let (name, namespace, _) = internal.unwrap_or(("catalogd-service", flags.system_namespace(), ""));
        Ok(Self {
            namespace: flags.system_namespace.as_deref().unwrap_or(namespace).to_owned(),
            origin: base.origin().ascii_serialization(),
            is_internal: internal.is_some(),
            name: name.to_owned(),
            host: host.to_owned(),
        })
    }
}

#[derive(Clone)]
pub enum Link {
    /// Straight to this root. The client knows nothing of the user's credentials.
    Https(reqwest::Client, String),
    /// TLS from here to the pod, inside a port-forward.
    Tunnel(SendRequest<Full<Bytes>>),
    /// Through the API server, below this path.
    Proxy(kube::Client, String),
}

impl Link {
    pub fn https(root: &str, authorities: &[CertificateDer<'static>]) -> Result<Self> {
        let mut tls = tls::client(Trust::SystemAnd(authorities.to_vec()), None)?;
        tls.alpn_protocols.insert(0, b"h2".to_vec());
        // A redirect could lead the token elsewhere.
        let builder = reqwest::Client::builder().https_only(true).redirect(reqwest::redirect::Policy::none());
        let builder = builder.proxy(olm_net::proxy::from_env()).tls_backend_preconfigured(tls);
        Ok(Self::Https(builder.connect_timeout(CONNECT_TIMEOUT).build()?, root.to_owned()))
    }

    pub async fn port_forward(
        kube: &kube::Client,
        service: &Service,
        authorities: impl Future<Output = Result<Vec<CertificateDer<'static>>>>,
    ) -> Result<Self> {
        let (stream, authorities) = tokio::try_join!(forward(kube, &service.namespace), authorities)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities);
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let mut config = builder
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec()];
        let name = ServerName::try_from(service.host.clone())?;
        let stream =
            TlsConnector::from(Arc::new(config)).connect(name, stream).await.context("TLS with the pod")?;
        let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self::Tunnel(sender))
    }

    pub fn proxy(kube: &kube::Client, Service { namespace, name, .. }: &Service) -> Self {
        Self::Proxy(kube.clone(), format!("/api/v1/namespaces/{namespace}/services/https:{name}:443/proxy"))
    }

    pub async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Body>> {
        if let Self::Https(_, root) | Self::Proxy(_, root) = self {
            let path = request.uri().path_and_query().map_or("", |path| path.as_str());
            *request.uri_mut() = format!("{root}{path}").parse()?;
        }
        Ok(match self {
            Self::Https(client, _) => {
                let reply = client.execute(request.try_into()?).await.map_err(reqwest::Error::without_url)?;
                Response::from(reply).map(stream)
            }
            Self::Tunnel(sender) => sender.clone().send_request(request.map(Full::new)).await?.map(stream),
            Self::Proxy(kube, _) => kube.send(request.map(Into::into)).await?.map(stream),
        })
    }
}

async fn forward(kube: &kube::Client, namespace: &str) -> Result<tokio::io::DuplexStream> {
    let api: Api<Pod> = Api::namespaced(kube.clone(), namespace);
    let pods = list(&api, POD_LABEL).await?;
    let pod = pods.iter().find(|pod| is_ready(pod));
    let pod = pod.with_context(|| format!("no pod of catalogd is ready in namespace {namespace}"))?;
    let mut forwarder = api.portforward(&pod.name_any(), &[POD_PORT]).await.map_err(|error| match error {
        kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status)) if status == 403 => {
            anyhow!("you need the verbs get and create on pods/portforward in namespace {namespace}")
        }
        error => error.into(),
    })?;
    let stream = forwarder.take_stream(POD_PORT).context("the port-forward has no stream")?;
    tokio::spawn(forwarder.join());
    Ok(stream)
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}

fn stream<B>(body: B) -> Body
where
    B: hyper::body::Body<Data = Bytes, Error: ToString> + Send + 'static,
{
    body.into_data_stream().map_err(|error| Error::Transport(error.to_string())).boxed()
}
