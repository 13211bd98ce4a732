//! What the reconcilers share: the caches, the clients, and the writes to our own resources that keep them in step.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use kube::{Resource, ResourceExt};
use olm_api::conditions::shorten;
use olm_api::object_set::Account;
use olm_api::revision::Amendment;
use olm_api::{ClusterCatalog, ClusterExtension, ClusterObjectSet, ExtensionAction, Revision};
use olm_cluster::{Error, Reader, Target, Writer, kinds};
use olm_plan::{Family, Settings, Snapshot};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::budget::Budgets;
use crate::cache::{ApiCache, Cache, ManagedObjects, Namespaces, Summary};
use crate::metrics::Resolutions;
use crate::queue::Waker;
use crate::roster::Roster;

/// The longest note that the API server accepts in an Event.
const NOTE_LIMIT: usize = 1024;

pub struct Context {
    pub settings: Arc<Settings>,
    pub certificate_lifetime: Duration,

    /// The API server, with the controller's own rights.
    pub reader: Reader,
    pub writer: Writer,
    /// The name by which the API server knows the controller.
    pub username: String,
    pub identities: olm_service::api_server::ApiServer,
    pub catalogd: olm_catalog_client::Client,
    pub puller: olm_image::Puller,
    pub helm: olm_helm::Helm,
    pub pull_secrets: olm_service::pulling::PullSecrets,
    pub resolutions: Resolutions,

    pub catalogs: Cache<ClusterCatalog>,
    /// Grouped by family, as are the sets and the runs.
    pub extensions: Cache<ClusterExtension>,
    pub sets: Cache<ClusterObjectSet>,
    pub runs: Cache<ExtensionAction>,
    /// What upstream's Helm runtime left, grouped by family.
    pub helm_releases: Cache<Summary>,
    pub roster: Roster,
    pub managed: ManagedObjects,
    pub namespaces: Namespaces,
    pub apis: ApiCache,
    pub budgets: Budgets,
    /// Small Secrets of new revisions, which spares the revision reconciler from reading them back.
    pub just_written: Mutex<HashMap<Target, Secret>>,

    pub extension_queue: Waker,
    pub revision_queue: Waker,
    pub action_queue: Waker,
}

impl Context {
    /// A family as it is now, with the writes of this pass.
    pub fn family(&self, name: &str) -> Family {
        let history = self.sets.group(name).into_iter().collect();
        Family { name: name.to_owned(), extension: self.extensions.group(name).pop(), history }
    }

    /// The same, with the extension that a pass began with.
    pub fn family_of(&self, extension: &Arc<ClusterExtension>) -> Family {
        Family { extension: Some(self.latest(extension)), ..self.family(&Family::name_of(extension)) }
    }

    /// An extension as it is now, unless its spec has moved on.
    pub fn latest(&self, extension: &Arc<ClusterExtension>) -> Arc<ClusterExtension> {
        let identity = |extension: &ClusterExtension| (extension.uid(), extension.metadata.generation);
        let latest = self.extensions.get("", &extension.name_any());
        latest.filter(|latest| identity(latest) == identity(extension)).unwrap_or_else(|| extension.clone())
    }

    pub fn is_active(&self, family: &str) -> bool {
        self.sets.group(family).into_iter().any(|set| Revision::from(set).is_active())
    }

    /// Brings the roster up to date with an extension, and returns the families whose plans may change with it.
    pub fn update_roster(&self, extension: &ClusterExtension) -> BTreeSet<String> {
        self.roster.update(&extension.name_any(), || self.family(&Family::name_of(extension)))
    }

    pub fn snapshot(&self, extension: &Arc<ClusterExtension>) -> Snapshot {
        self.update_roster(extension);
        Snapshot {
            family: self.family_of(extension),
            members: self.roster.members(),
            catalogs: self.catalogs.all(),
            apis: self.apis.current(),
            settings: self.settings.clone(),
            compared: None,
            suspects: Vec::new(),
        }
    }

    /// Reads with an account's rights, or else with the controller's.
    pub fn reader_as(&self, account: Option<&Account>) -> Result<Reader, Error> {
        self.client_as(account).map(Reader::new)
    }

    /// Writes with an account's rights, or else with the controller's.
    pub fn writer_as(&self, account: Option<&Account>) -> Result<Writer, Error> {
        self.client_as(account).map(Writer::new)
    }

    fn client_as(&self, account: Option<&Account>) -> Result<kube::Client, Error> {
        let Some(Account { namespace, service_account }) = account else {
            return Ok(self.identities.client());
        };
        let client = self.identities.impersonate(namespace, service_account);
        client.map_err(|error| Error::other(format!("acting as {namespace}/{service_account}"), error))
    }

    /// Sends a merge patch, and returns the extension as it is then.
    pub async fn patch_extension(
        &self,
        extension: &ClusterExtension,
        patch: &Value,
    ) -> Result<Arc<ClusterExtension>, Error> {
        let target = kinds::EXTENSION.object_of(&extension.metadata);
        Ok(self.extensions.record(self.writer.patch(&target, patch).await?))
    }

    /// Sends a merge patch, and returns the revision as it is then.
    pub async fn patch_revision(&self, revision: &Revision, patch: &Value) -> Result<Revision, Error> {
        let target = kinds::OBJECT_SET.object_of(&revision.metadata);
        Ok(self.sets.record(self.writer.patch(&target, patch).await?).into())
    }

    /// Records something on a revision. An outcome is recorded only on the very state that it was found for.
    pub async fn amend(&self, revision: &Revision, amendment: Amendment<'_>) -> Result<Revision, Error> {
        let mut metadata = json!({"annotations": amendment.annotations()});
        if matches!(amendment, Amendment::Succeeded | Amendment::Failed { .. }) {
            metadata["resourceVersion"] = revision.resource_version().into();
        }
        self.patch_revision(revision, &json!({"metadata": metadata})).await
    }

    /// Adds or removes a finalizer, and returns the object as it is then.
    pub async fn set_finalizer<K>(
        &self,
        cache: &Cache<K>,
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
        match self.writer.patch(target, &patch).await {
            Ok(patched) => Ok(cache.record(patched)),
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
        // A recorder that is kept counts an Event as a repeat of any with the same reason, whatever its note says.
        let reporter =
            Reporter { controller: "operator-controller".into(), instance: std::env::var("HOSTNAME").ok() };
        let recorder = Recorder::new(self.identities.client(), reporter);
        if let Err(error) = recorder.publish(&event, &extension.object_ref(&())).await {
            tracing::warn!(%error, "an Event was lost");
        }
    }
}
