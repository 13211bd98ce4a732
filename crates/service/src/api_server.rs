//! The connection to the API server: configured, counted, and patient when throttled.

use std::{path::Path, time::Duration};

use axum::http::{HeaderValue, Request, Response, StatusCode, header::RETRY_AFTER};
use kube::{Client, Config, client::Body};
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};

use crate::{Error, chain};

/// As in client-go.
const MAX_RETRIES: u32 = 10;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Makes clients, which all share one pool of connections.
#[derive(Clone)]
pub struct ApiServer {
    config: Config,
    transport: Transport,
    client: Client,
}

#[derive(Clone)]
struct Transport {
    inner: Client,
    host: String,
    requests: Family<[(&'static str, String); 3], Counter>,
}

impl ApiServer {
    /// Configures from `kubeconfig`, or else `KUBECONFIG`, `~/.kube/config` or the pod. Sends no request.
    pub async fn connect(kubeconfig: Option<&Path>, registry: &mut Registry) -> Result<Self, Error> {
        let config =
            olm_net::kubeconfig::load(kubeconfig, None).map_err(|error| Error::Kubernetes(chain(&error)))?;
        Self::new(config, registry)
    }

    /// Uses a ready configuration.
    pub fn new(mut config: Config, registry: &mut Registry) -> Result<Self, Error> {
        // kube's own policy retries every 503 for minutes, and an aggregated API that is down answers 503.
        config.default_retry = false;
        let agent = HeaderValue::from_static(concat!("olm-rs/", env!("CARGO_PKG_VERSION")));
        config.headers.push((axum::http::header::USER_AGENT, agent));
        let transport = Transport {
            inner: Client::try_from(config.clone()).map_err(|error| Error::Kubernetes(chain(&error)))?,
            host: config.cluster_url.authority().map(ToString::to_string).unwrap_or_default(),
            requests: Family::default(),
        };
        let help = "Requests to the API server, by status code, method and host";
        registry.register("rest_client_requests", help, transport.requests.clone());
        let client = transport.clone().into_client(None, &config);
        Ok(Self { config, transport, client })
    }

    /// The server's own client.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// What the clients were made from.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// A client with the rights of a ServiceAccount, and of its groups. It is cheap to make.
    pub fn impersonate(&self, namespace: &str, account: &str) -> Result<Client, Error> {
        let user =
            HeaderValue::try_from(format!("system:serviceaccount:{namespace}:{account}")).map_err(|_| {
                Error::Kubernetes(format!("{namespace:?}/{account:?} is no ServiceAccount's name"))
            })?;
        Ok(self.transport.clone().into_client(Some(user), &self.config))
    }
}

impl Transport {
    fn into_client(self, user: Option<HeaderValue>, config: &Config) -> Client {
        let service = tower::service_fn(move |mut request: Request<Body>| {
            if let Some(user) = &user {
                request.headers_mut().insert("impersonate-user", user.clone());
            }
            self.clone().send(request)
        });
        Client::new(service, &config.default_namespace)
    }

    async fn send(self, request: Request<Body>) -> kube::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let mut retries = 0;
        loop {
            let body = if body.is_empty() { Body::empty() } else { Body::from(body.clone()) };
            let outcome = self.inner.send(Request::from_parts(head.clone(), body)).await;
            let code = outcome.as_ref().map_or("<error>".into(), |reply| reply.status().as_str().to_owned());
            let labels = [("code", code), ("host", self.host.clone()), ("method", head.method.to_string())];
            self.requests.get_or_create(&labels).inc();
            match outcome.as_ref().ok().and_then(wait_asked_for) {
                Some(wait) if retries < MAX_RETRIES => {
                    drop(outcome);
                    tokio::time::sleep(wait.min(LONGEST_WAIT)).await;
                }
                _ => return outcome,
            }
            retries += 1;
        }
    }
}

fn wait_asked_for(response: &Response<Body>) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    match response.status() {
        StatusCode::TOO_MANY_REQUESTS => Some(Duration::from_secs(seconds.unwrap_or(1))),
        status if status.is_server_error() => seconds.map(Duration::from_secs),
        _ => None,
    }
}
