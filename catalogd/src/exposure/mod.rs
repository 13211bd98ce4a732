//! Finds out how catalogd is reached from outside the cluster, and keeps that current.

mod addresses;

use std::{collections::BTreeSet, pin::pin, time::Duration};

use futures::{StreamExt, stream};
use k8s_openapi::api::{
    core::v1::{Node, Service},
    networking::v1::Ingress,
};
use kube::{
    Api, Client, Resource,
    runtime::{WatchStreamExt, watcher},
};
use olm_service::tls::Issuer;
use serde_json::Value;
use tokio::{sync::watch, time::sleep};

pub use self::addresses::Address;
use self::addresses::{Backends, of_gateway, of_ingress, of_nodes, of_route, parents};

const GATEWAY_API: &str = "gateway.networking.k8s.io";
/// Enough to find some that are ready, without listing a large cluster.
const NODES_LISTED: usize = 50;
/// The addresses are repeated in the status of every catalog, and in the certificate.
const MOST_ADDRESSES: usize = 32;
/// Changes come in bursts.
const SETTLE: Duration = Duration::from_millis(200);

/// The addresses, once they are known.
pub type Exposure = watch::Receiver<Option<Vec<Address>>>;

#[derive(Clone, Debug, clap::Args)]
pub struct ExposureFlags {
    /// Publish the outside addresses that lead to this Service's https port, in the system namespace
    #[arg(long, value_name = "NAME")]
    exposed_service: Option<String>,
    /// How often nodes, Gateways and routes are looked at; Services and Ingresses are watched
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = olm_service::flags::duration)]
    exposure_interval: Duration,
}

impl ExposureFlags {
    /// Starts to follow the addresses, and has the certificate cover them if it is catalogd's own.
    pub fn start(&self, service: &olm_service::Service) -> Exposure {
        let Some(name) = self.exposed_service.clone() else { return watch::channel(Some(Vec::new())).1 };
        let (found, exposure) = watch::channel(None);
        let survey =
            Survey { client: service.api_server.client(), namespace: service.namespace.clone(), name };
        tokio::spawn(survey.follow(self.exposure_interval, service.issuer.clone(), found));
        exposure
    }
}

struct Survey {
    client: Client,
    namespace: String,
    name: String,
}

impl Survey {
    async fn follow(
        self,
        interval: Duration,
        issuer: Option<Issuer>,
        found: watch::Sender<Option<Vec<Address>>>,
    ) {
        let services =
            watcher(Api::<Service>::namespaced(self.client.clone(), &self.namespace), Default::default());
        let ingresses =
            watcher(Api::<Ingress>::namespaced(self.client.clone(), &self.namespace), Default::default());
        let changes =
            stream::select(services.default_backoff().map(drop), ingresses.default_backoff().map(drop));
        let mut bursts = pin!(changes.ready_chunks(1024));
        loop {
            match self.take().await {
                Ok(addresses) => {
                    let hosts = || addresses.iter().map(|address| address.host.clone()).collect();
                    issuer.iter().for_each(|issuer| issuer.cover(hosts()));
                    found.send_if_modified(|old| old.replace(addresses) != *old);
                }
                Err(error) => {
                    tracing::warn!(error = olm_service::chain(&error), "cannot find the external addresses")
                }
            }
            sleep(SETTLE).await;
            let _ = tokio::time::timeout(interval, bursts.next()).await;
        }
    }

    async fn take(&self) -> kube::Result<Vec<Address>> {
        let services = self.list(&Service::url_path(&(), Some(&self.namespace))).await?;
        let backends = Backends::like(&self.name, &services);
        let mut found: BTreeSet<_> = backends.load_balancers().collect();

        let node_ports = backends.node_ports();
        if !node_ports.is_empty() {
            let nodes = self.list(&format!("{}?limit={NODES_LISTED}", Node::url_path(&(), None))).await?;
            found.extend(of_nodes(&nodes, &node_ports));
        }
        let ingresses = self.list(&Ingress::url_path(&(), Some(&self.namespace))).await?;
        found.extend(ingresses.iter().flat_map(|ingress| of_ingress(ingress, &backends)));

        let groups = self.client.list_api_groups().await?.groups;
        let versions = |name: &str| -> Vec<String> {
            let group = groups.iter().filter(|group| group.name == name);
            group.flat_map(|group| &group.versions).map(|version| version.group_version.clone()).collect()
        };
        let routes = self.list_at_any(&versions("route.openshift.io"), "routes").await?;
        found.extend(routes.iter().flat_map(|route| of_route(route, &backends)));
        for (resource, protocol) in [("httproutes", "HTTPS"), ("tlsroutes", "TLS")] {
            for route in self.list_at_any(&versions(GATEWAY_API), resource).await? {
                for parent in parents(&route, &backends) {
                    found.extend(of_gateway(&self.gateway(parent).await?, parent, &route, protocol));
                }
            }
        }
        Ok(found.into_iter().take(MOST_ADDRESSES).collect())
    }

    async fn gateway(&self, reference: &Value) -> kube::Result<Value> {
        let namespace = reference["namespace"].as_str().unwrap_or(&self.namespace);
        // Gateway API puts no limit on the characters of this name.
        let name: String =
            url::form_urlencoded::byte_serialize(reference["name"].as_str().unwrap_or_default().as_bytes())
                .collect();
        self.get(&format!("/apis/{GATEWAY_API}/v1/namespaces/{namespace}/gateways/{name}")).await
    }

    /// The kinds of one group are not all served at the same versions.
    async fn list_at_any(&self, versions: &[String], resource: &str) -> kube::Result<Vec<Value>> {
        for version in versions {
            let mut list =
                self.get(&format!("/apis/{version}/namespaces/{}/{resource}", self.namespace)).await?;
            if let Value::Array(items) = list["items"].take() {
                return Ok(items);
            }
        }
        Ok(Vec::new())
    }

    async fn list(&self, path: &str) -> kube::Result<Vec<Value>> {
        serde_json::from_value(self.get(path).await?["items"].take()).map_err(kube::Error::SerdeError)
    }

    /// Null if there is no such thing.
    async fn get(&self, path: &str) -> kube::Result<Value> {
        let request =
            http::Request::get(path).body(kube::client::Body::empty()).map_err(kube::Error::HttpError)?;
        // `Client::request` would log a warning for every API that is not there.
        let (head, body) = self.client.send(request).await?.into_parts();
        let body = body.collect_bytes().await?;
        match head.status {
            http::StatusCode::NOT_FOUND => Ok(Value::Null),
            http::StatusCode::OK => serde_json::from_slice(&body).map_err(kube::Error::SerdeError),
            status => {
                let said = String::from_utf8_lossy(&body);
                Err(kube::Error::Service(format!("{path} answered {status}: {said:.500}").into()))
            }
        }
    }
}
