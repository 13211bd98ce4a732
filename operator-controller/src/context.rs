//! What both reconcilers share: the mirrors of the cluster, and the clients.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Resource, ResourceExt};
use olm_api::conditions::shorten;
use olm_api::object_set::Account;
use olm_api::{ClusterCatalog, ClusterExtension, ClusterObjectSet};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::cluster::apis::Apis;
use crate::cluster::live::Live;
use crate::cluster::mirror::Mirror;
use crate::cluster::{Cluster, Error, Sighting, Target};
use crate::extension::roster::Roster;
use crate::family::Family;
use crate::flags::Settings;
use crate::metrics::Resolutions;
use crate::queue::Waker;

/// The longest note that the API server accepts in an Event.
const NOTE_LIMIT: usize = 1024;

pub struct Context {
    pub settings: Settings,
    /// Where the controller keeps its Secrets.
    pub namespace: String,

    /// The API server, with the controller's own rights.
    pub cluster: Cluster,
    pub identities: olm_service::cluster::Cluster,
    pub catalogd: olm_catalog_client::Client,
    pub puller: olm_image::Puller,
    pub pull_secrets: olm_service::pulling::PullSecrets,
    pub events: Recorder,
    pub resolutions: Resolutions,

    pub catalogs: Mirror<ClusterCatalog>,
    /// Grouped by family, as are the sets.
    pub extensions: Mirror<ClusterExtension>,
    pub sets: Mirror<ClusterObjectSet>,
    /// What upstream's Helm runtime left, grouped by family.
    pub helm_releases: Mirror<Sighting>,
    pub roster: Roster,
    pub live: Live,
    pub apis: Apis,
    /// Secrets of new revisions, which spares the revision reconciler from reading them back.
    pub just_written: Mutex<HashMap<Target, Secret>>,

    pub extension_queue: Waker,
    pub revision_queue: Waker,
}

impl Context {
    pub fn family(&self, name: &str) -> Family {
        Family::new(name, self.extensions.group(name).pop(), self.sets.group(name))
    }

    /// The API server, with an account's rights or else with the controller's.
    pub fn acting_as(&self, account: Option<&Account>) -> Result<Cluster, Error> {
        let Some(Account { namespace, service_account }) = account else { return Ok(self.cluster.clone()) };
        let client = self.identities.impersonate(namespace, service_account);
        client
            .map(Cluster::new)
            .map_err(|error| Error::other(format!("acting as {namespace}/{service_account}"), error))
    }

    /// Adds or removes a finalizer, and returns the object as it is then.
    pub async fn set_finalizer<K>(
        &self,
        mirror: &Mirror<K>,
        target: &Target,
        object: &K,
        finalizer: &str,
        present: bool,
    ) -> Result<Arc<K>, Error>
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        // Ours replaces any others of our API group, which are upstream's.
        let strangers =
            object.finalizers().iter().map(String::as_str).filter(|name| !name.starts_with(olm_api::GROUP));
        let wanted: Vec<_> = strangers.chain(present.then_some(finalizer)).collect();
        let current = object.finalizers();
        if current.len() == wanted.len() && current.iter().all(|name| wanted.contains(&name.as_str())) {
            return Ok(Arc::new(object.clone()));
        }
        let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": wanted}});
        match self.cluster.patch(target, &patch).await {
            Ok(patched) => Ok(mirror.record(patched)),
            Err(error) if error.is_not_found() && !present => Ok(Arc::new(object.clone())),
            Err(error) => Err(error),
        }
    }

    /// Logs something that happened to an extension, and emits it as an Event.
    pub async fn announce(
        &self,
        extension: &ClusterExtension,
        type_: EventType,
        reason: &str,
        message: &str,
    ) {
        tracing::info!(extension = extension.name_any(), reason, "{}", message.escape_debug());
        let note = Some(shorten(message, NOTE_LIMIT));
        let event = Event { type_, reason: reason.into(), note, action: "Reconcile".into(), secondary: None };
        if let Err(error) = self.events.publish(&event, &extension.object_ref(&())).await {
            tracing::warn!(%error, "an Event was lost");
        }
    }
}
