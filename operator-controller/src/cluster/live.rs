//! Watches on managed objects: one for each kind, started when a revision first needs it.

use std::collections::HashMap;
use std::sync::Arc;

use kube::Api;
use kube::core::ApiResource;
use kube::runtime::watcher;
use olm_api::keys;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::mirror::Mirror;
use super::{Kind, Sighting, Target, kinds};

type Mirrors = HashMap<Arc<Kind>, Arc<Mirror<Sighting>>>;
type Observer = Arc<dyn Fn(&Kind, &str) + Send + Sync>;

/// The latest sighting of every managed object.
pub struct Live {
    client: kube::Client,
    mirrors: Arc<Mutex<Mirrors>>,
    observer: Observer,
    apis_changed: Arc<Notify>,
}

impl Live {
    /// `observer` hears the kind and the family of each object that changes.
    pub fn new(
        client: kube::Client,
        apis_changed: Arc<Notify>,
        observer: impl Fn(&Kind, &str) + Send + Sync + 'static,
    ) -> Self {
        Self { client, mirrors: Arc::default(), observer: Arc::new(observer), apis_changed }
    }

    /// What was last seen of an object. Until its kind has been listed, an existing object can be missing.
    pub fn get(&self, target: &Target) -> Option<Arc<Sighting>> {
        self.of(&target.kind).get(&target.namespace, &target.name)
    }

    /// The objects of a family, among the kinds that are being watched.
    pub fn family(&self, family: &str) -> Vec<Target> {
        let mirrors = self.mirrors.lock().clone();
        let members = |(kind, mirror): (Arc<Kind>, Arc<Mirror<Sighting>>)| {
            mirror.group(family).into_iter().map(move |seen| kind.object_of(&seen.metadata))
        };
        mirrors.into_iter().flat_map(members).collect()
    }

    pub fn of(&self, kind: &Arc<Kind>) -> Arc<Mirror<Sighting>> {
        self.mirrors.lock().entry(kind.clone()).or_insert_with(|| self.watch(kind)).clone()
    }

    fn watch(&self, kind: &Arc<Kind>) -> Arc<Mirror<Sighting>> {
        // These two define the cluster's APIs, so those of other owners matter too.
        let defines_apis = kind.is(&kinds::CRD) || kind.is(&kinds::API_SERVICE);
        let config = match defines_apis {
            true => watcher::Config::default().page_size(if kind.is(&kinds::CRD) { 16 } else { 500 }),
            // The Secrets that hold revisions have the owner label too, and are large.
            false => watcher::Config::default().page_size(100).labels(&format!(
                "{},!{}",
                keys::OWNER_NAME,
                keys::REVISION_NAME
            )),
        };
        let apis_changed = defines_apis.then(|| self.apis_changed.clone());

        let (observer, observed, on_change) = (self.observer.clone(), kind.clone(), apis_changed.clone());
        let mirror = Arc::new(Mirror::new(Sighting::family, move |old, new| {
            if old.zip(new).is_none_or(|(old, new)| old.differs(new)) {
                on_change.iter().for_each(|notify| notify.notify_one());
                let families =
                    [old, new].into_iter().flatten().filter_map(|seen| seen.mark(keys::OWNER_NAME));
                families.for_each(|family| observer(&observed, family));
            }
        }));

        let api = Api::all_with(self.client.clone(), &resource(kind));
        let (following, mirrors, kind) = (mirror.clone(), self.mirrors.clone(), kind.clone());
        tokio::spawn(async move {
            let on_error = |error: &watcher::Error| {
                // The API server may be restarting as a new version.
                apis_changed.iter().for_each(|notify| notify.notify_one());
                let unserved = is_unserved(error);
                if unserved {
                    mirrors.lock().remove(&kind);
                }
                !unserved
            };
            following.follow(api, config, on_error).await;
        });
        mirror
    }
}

pub fn resource(kind: &Kind) -> ApiResource {
    let gvk = kube::core::GroupVersionKind::gvk(&kind.group, &kind.version, &kind.name);
    ApiResource::from_gvk_with_plural(&gvk, &kind.plural)
}

fn is_unserved(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchStartFailed};
    matches!(error, InitialListFailed(kube::Error::Api(status)) | WatchStartFailed(kube::Error::Api(status)) if status.code == 404)
}
