//! The connection to a cluster. Commands and the console act through its methods, none of which prints.

mod apis;
mod catalogs;
mod error;
mod flags;

use std::fmt::Debug;
use std::ops::Deref;
use std::sync::Arc;

use anyhow::Result;
use futures::{Stream, StreamExt};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
pub use olm_bundle::fields::{items, text};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

pub use self::apis::Apis;
pub use self::catalogs::{CatalogChange, is_serving};
pub use self::error::{explain, unless_uninstalled};
pub use self::flags::{Flags, is_in_pod};
use crate::catalogd::Gateway;
use crate::registry::Registries;

/// The field manager of everything that the plugin writes.
pub const MANAGER: &str = "kubectl-operator";
const PAGE: u32 = 500;

/// A cluster, with the user's own rights. Clones share connections and caches.
#[derive(Clone)]
pub struct Cluster(Arc<Connection>);

pub struct Connection {
    pub client: Client,
    /// The API server's URL.
    pub server: String,
    pub flags: Flags,
    /// The catalog API, by whichever route works.
    pub catalogd: olm_catalog_client::Client,
    pub gateway: Arc<Gateway>,
    registries: OnceCell<Registries>,
}

impl Deref for Cluster {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl Cluster {
    /// Reads the kubeconfig. Nothing is sent until the first request.
    pub async fn connect(flags: &Flags) -> Result<Self> {
        let config = flags.config().await?;
        let server = config.cluster_url.to_string();
        let client = Client::try_from(config)?;
        let gateway = Arc::new(Gateway::new(client.clone(), &server, flags));
        let (catalogd, flags) = (gateway.client(), flags.clone());
        Ok(Self(Arc::new(Connection {
            client,
            server,
            flags,
            catalogd,
            gateway,
            registries: OnceCell::new(),
        })))
    }

    /// A cluster-scoped resource, or a namespaced one across all namespaces.
    pub fn api<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    /// A resource of any kind, in one namespace or in none.
    pub fn dynamic(&self, resource: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        }
    }

    /// Yields at once, and again whenever an object of the kind may have changed. It outlasts lost connections.
    pub fn changes<K>(&self) -> impl Stream<Item = ()> + Send + use<K>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        watcher(self.api::<K>(), watcher::Config::default()).default_backoff().ready_chunks(1024).map(drop)
    }

    /// Pulls bundles from this machine.
    pub async fn registries(&self) -> Result<&Registries> {
        self.registries.get_or_try_init(|| async { Registries::new(&self.flags) }).await
    }
}

/// Every object that has these labels, read page by page.
pub async fn list<K: Clone + DeserializeOwned + Debug>(api: &Api<K>, selector: &str) -> Result<Vec<K>> {
    let (mut params, mut objects) = (ListParams::default().labels(selector).limit(PAGE), Vec::new());
    loop {
        let page = api.list(&params).await?;
        objects.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(objects);
        }
    }
}

/// `Deployment tools/kite`, or `ClusterRole kite`.
pub fn title(object: &Value) -> String {
    let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
    match text(&object["metadata"]["namespace"]) {
        "" => format!("{kind} {name}"),
        namespace => format!("{kind} {namespace}/{name}"),
    }
}
