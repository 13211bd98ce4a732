//! The connection to a cluster: its API server, its catalogd, and the registries that this machine reaches.

mod error;
mod flags;

use std::fmt::Debug;
use std::ops::Deref;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt};
use kube::api::{DynamicObject, ListParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
pub use olm_bundle::fields::{items, text};
use olm_cluster::{Apis, Reader};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

pub use self::error::{explain, unless_uninstalled};
pub use self::flags::{Flags, is_in_pod};
use crate::catalogd::Gateway;
use crate::registry::Registries;

/// The field manager of everything that the plugin writes.
pub const MANAGER: &str = "kubectl-operator";
const PAGE: u32 = 500;

/// A cluster, with the user's own permissions. Clones share connections and caches.
#[derive(Clone)]
pub struct Connection(Arc<Clients>);

pub struct Clients {
    pub client: Client,
    /// The same client, for objects of any kind.
    pub reader: Reader,
    /// The API server's URL.
    pub server: String,
    pub flags: Flags,
    /// The catalog API, by whichever route works.
    pub catalogd: olm_catalog_client::Client,
    pub gateway: Arc<Gateway>,
    registries: OnceCell<Registries>,
}

impl Deref for Connection {
    type Target = Clients;

    fn deref(&self) -> &Clients {
        &self.0
    }
}

impl Connection {
    /// Reads the kubeconfig. Nothing is sent until the first request.
    pub async fn connect(flags: &Flags) -> Result<Self> {
        let config = flags.config().await?;
        let server = config.cluster_url.to_string();
        let client = Client::try_from(config)?;
        let gateway = Arc::new(Gateway::new(client.clone(), &server, flags));
        let (catalogd, flags) = (gateway.client(), flags.clone());
        Ok(Self(Arc::new(Clients {
            reader: Reader::new(client.clone()),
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

    /// The kinds that the cluster serves.
    pub async fn apis(&self) -> Result<Apis> {
        Ok(Apis::discover(&self.reader, |_| false, None).await?)
    }

    /// The collection that an object belongs in.
    pub fn api_for(&self, apis: &Apis, object: &Value) -> Result<Api<DynamicObject>> {
        let unserved = || {
            format!("the cluster doesn't serve {} in {}", text(&object["kind"]), text(&object["apiVersion"]))
        };
        let target = apis.locate(object).with_context(unserved)?;
        let (client, resource) = (self.client.clone(), target.kind.api_resource());
        Ok(match target.kind.namespaced {
            true => Api::namespaced_with(client, &target.namespace, &resource),
            false => Api::all_with(client, &resource),
        })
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
