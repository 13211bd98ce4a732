//! Watches on managed objects: one for each kind, started when a revision first needs it.

use std::collections::HashMap;
use std::sync::Arc;

use kube::Api;
use kube::runtime::watcher;
use olm_api::keys;
use olm_cluster::{Kind, Target, kinds};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::store::Cache;
use super::summary::Summary;

type Caches = HashMap<Arc<Kind>, Arc<Cache<Summary>>>;
type Observer = Arc<dyn Fn(&Kind, &str, bool) + Send + Sync>;

/// The latest summary of every managed object.
pub struct ManagedObjects {
    client: kube::Client,
    caches: Arc<Mutex<Caches>>,
    observer: Observer,
    apis_changed: Arc<Notify>,
}

impl ManagedObjects {
    /// `observer` hears the kind of each object that changes, each family that holds or shares it, and whether it
    /// has come or gone.
    pub fn new(
        client: kube::Client,
        apis_changed: Arc<Notify>,
        observer: impl Fn(&Kind, &str, bool) + Send + Sync + 'static,
    ) -> Self {
        Self { client, caches: Arc::default(), observer: Arc::new(observer), apis_changed }
    }

    /// What was last seen of an object. Until its kind has been listed, an existing object can be missing.
    pub fn get(&self, target: &Target) -> Option<Arc<Summary>> {
        self.of(&target.kind).get(&target.namespace, &target.name)
    }

    /// The objects of a family, among the kinds that are being watched.
    pub fn family(&self, family: &str) -> Vec<Target> {
        let caches = self.caches.lock().clone();
        let members = |(kind, cache): (Arc<Kind>, Arc<Cache<Summary>>)| {
            cache.group(family).into_iter().map(move |seen| kind.object_of(&seen.metadata))
        };
        caches.into_iter().flat_map(members).collect()
    }

    /// The cache of a kind, unless no revision has needed it yet.
    pub fn if_watched(&self, kind: &Arc<Kind>) -> Option<Arc<Cache<Summary>>> {
        self.caches.lock().get(kind).cloned()
    }

    pub fn of(&self, kind: &Arc<Kind>) -> Arc<Cache<Summary>> {
        self.caches.lock().entry(kind.clone()).or_insert_with(|| self.watch(kind)).clone()
    }

    fn watch(&self, kind: &Arc<Kind>) -> Arc<Cache<Summary>> {
        // These two define the cluster's APIs, so those of other owners matter too.
        let defines_apis = kind.is(&kinds::CRD) || kind.is(&kinds::API_SERVICE);
        let config = match defines_apis {
            true => watcher::Config::default().page_size(if kind.is(&kinds::CRD) { 8 } else { 500 }),
            // The Secrets that hold revisions have the owner label too, and are large.
            false => watcher::Config::default().page_size(100).labels(&format!(
                "{},!{}",
                keys::OWNER_NAME,
                keys::REVISION_NAME
            )),
        };
        let apis_changed = defines_apis.then(|| self.apis_changed.clone());

        let (observer, observed, on_change) = (self.observer.clone(), kind.clone(), apis_changed.clone());
        let cache = Arc::new(Cache::new(Summary::family, move |old, new| {
            if old.zip(new).is_none_or(|(old, new)| old.differs(new)) {
                on_change.iter().for_each(|notify| notify.notify_one());
                for owner in [old, new].into_iter().flatten().map(|summary| summary.ownership()) {
                    for family in owner.family.iter().chain(owner.sharers.keys()) {
                        observer(&observed, family, old.is_none() || new.is_none());
                    }
                }
            }
        }));

        let api = Api::all_with(self.client.clone(), &kind.api_resource());
        let (following, caches, kind) = (cache.clone(), self.caches.clone(), kind.clone());
        tokio::spawn(async move {
            let on_error = |error: &watcher::Error| {
                // The API server may be restarting as a new version.
                apis_changed.iter().for_each(|notify| notify.notify_one());
                let unserved = is_unserved(error);
                if unserved {
                    caches.lock().remove(&kind);
                }
                !unserved
            };
            following.follow(api, config, on_error).await;
        });
        cache
    }
}

fn is_unserved(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchStartFailed};
    matches!(error, InitialListFailed(kube::Error::Api(status)) | WatchStartFailed(kube::Error::Api(status)) if status.code == 404)
}
