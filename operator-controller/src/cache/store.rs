//! A copy of one kind of object, kept current by a watch and by the replies to our own writes.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

/// How many deleted objects are remembered, so that a late reply can't bring one back.
const TOMBSTONES: usize = 256;

type Observer<K> = Box<dyn Fn(Option<&Arc<K>>, Option<&Arc<K>>) + Send + Sync>;

/// The objects of one kind, by name and by group.
///
/// A reconciler that [records](Self::record) what it writes never reads anything older afterwards.
pub struct Cache<K> {
    state: RwLock<State<K>>,
    group_of: fn(&K) -> Option<String>,
    observer: Observer<K>,
    listed: watch::Sender<bool>,
}

struct State<K> {
    objects: HashMap<String, Arc<K>>,
    groups: HashMap<String, BTreeSet<String>>,
    deleted: VecDeque<String>,
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Cache<K> {
    /// `observer` hears of each change, with the old and the new object, after the cache shows it.
    pub fn new(
        group_of: fn(&K) -> Option<String>,
        observer: impl Fn(Option<&Arc<K>>, Option<&Arc<K>>) + Send + Sync + 'static,
    ) -> Self {
        let state = State { objects: HashMap::new(), groups: HashMap::new(), deleted: VecDeque::new() };
        Self {
            state: state.into(),
            group_of,
            observer: Box::new(observer),
            listed: watch::Sender::new(false),
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.state.read().objects.get(&format!("{namespace}/{name}")).cloned()
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.state.read().objects.values().cloned().collect()
    }

    pub fn group(&self, group: &str) -> Vec<Arc<K>> {
        let state = self.state.read();
        state
            .groups
            .get(group)
            .into_iter()
            .flatten()
            .filter_map(|key| state.objects.get(key).cloned())
            .collect()
    }

    /// Waits until the first list is complete.
    pub async fn listed(&self) {
        let _ = self.listed.subscribe().wait_for(|listed| *listed).await;
    }

    /// Takes in an object as the API server just returned it.
    pub fn record(&self, object: K) -> Arc<K> {
        let object = slim(object);
        let is_news = |state: &State<K>, old: Option<&Arc<K>>| {
            !state.deleted.iter().any(|uid| Some(uid) == object.meta().uid.as_ref())
                && old.is_none_or(|old| version(&**old) < version(&*object))
        };
        self.change(key(&*object), Some(object.clone()), is_news);
        object
    }

    /// Drops an object that no longer exists.
    pub fn forget(&self, object: &K) {
        let uid = &object.meta().uid;
        {
            let deleted = &mut self.state.write().deleted;
            deleted.truncate(TOMBSTONES - 1);
            deleted.push_front(uid.clone().unwrap_or_default());
        }
        self.change(key(object), None, |_, old| old.is_some_and(|old| old.meta().uid == *uid));
    }

    /// Follows the watch, through any number of failures, for as long as `on_error` returns true.
    pub async fn follow(
        &self,
        api: Api<K>,
        config: watcher::Config,
        on_error: impl Fn(&watcher::Error) -> bool,
    ) {
        let mut events = pin!(watcher::watcher(api, config));
        let mut list = HashMap::new();
        let mut failures = 0;
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => list.clear(),
                Ok(Event::InitApply(object)) => drop(list.insert(key(&object), slim(object))),
                Ok(Event::InitDone) => self.replace(std::mem::take(&mut list)),
                Ok(Event::Apply(object)) => {
                    failures = 0;
                    // An object that lost its label and regained it comes back with the same UID.
                    self.state.write().deleted.retain(|uid| Some(uid) != object.meta().uid.as_ref());
                    self.record(object);
                }
                Ok(Event::Delete(object)) => self.forget(&object),
                Err(error) if on_error(&error) => {
                    tracing::warn!(%error, "a watch failed, and will resume");
                    tokio::time::sleep(Duration::from_millis(100 << failures)).await;
                    failures = (failures + 1).min(6);
                }
                Err(_) => return self.replace(HashMap::new()),
            }
        }
    }

    /// A list is the truth even where its versions are lower, as they are after etcd is restored.
    fn replace(&self, list: HashMap<String, Arc<K>>) {
        let gone: Vec<_> =
            self.state.read().objects.keys().filter(|key| !list.contains_key(*key)).cloned().collect();
        for key in gone {
            self.change(key, None, |_, _| true);
        }
        for (key, object) in list {
            let listed = version(&*object);
            self.change(key, Some(object), |_, old| old.is_none_or(|old| version(&**old) != listed));
        }
        self.listed.send_replace(true);
    }

    fn change(
        &self,
        key: String,
        new: Option<Arc<K>>,
        applies: impl FnOnce(&State<K>, Option<&Arc<K>>) -> bool,
    ) {
        let mut state = self.state.write();
        if !applies(&state, state.objects.get(&key)) {
            return;
        }
        let old = state.objects.remove(&key);
        if let Some(group) = old.as_deref().and_then(self.group_of)
            && state.groups.get_mut(&group).is_some_and(|keys| keys.remove(&key) && keys.is_empty())
        {
            state.groups.remove(&group);
        }
        if let Some(new) = &new {
            if let Some(group) = (self.group_of)(new) {
                state.groups.entry(group).or_default().insert(key.clone());
            }
            state.objects.insert(key, new.clone());
        }
        drop(state);
        (self.observer)(old.as_ref(), new.as_ref());
    }
}

fn key(object: &impl Resource) -> String {
    let metadata = object.meta();
    format!("{}/{}", metadata.namespace.as_deref().unwrap_or(""), metadata.name.as_deref().unwrap_or(""))
}

/// Within one kind, resource versions are integers that only grow (KEP-5504).
fn version(object: &impl Resource) -> u128 {
    object.meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

/// Drops `managedFields`, except from automatic extensions, where they show that a user has declared one.
fn slim<K: Resource>(mut object: K) -> Arc<K> {
    if !object.labels().contains_key(olm_api::keys::AUTOMATIC) {
        object.meta_mut().managed_fields = None;
    }
    Arc::new(object)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;

    fn object(uid: &str, version: u32, group: &str) -> ConfigMap {
        let metadata =
            json!({"name": "a", "uid": uid, "resourceVersion": version.to_string(), "generateName": group});
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    fn cache() -> Cache<ConfigMap> {
        Cache::new(|object: &ConfigMap| object.metadata.generate_name.clone(), |_, _| {})
    }

    #[test]
    fn a_late_event_does_not_undo_a_write() {
        let cache = cache();
        cache.record(object("u", 10, "new"));
        cache.record(object("u", 9, "old"));
        assert_eq!((cache.group("new").len(), cache.group("old").len()), (1, 0));
    }

    #[test]
    fn a_late_reply_does_not_revive_a_deleted_object() {
        let cache = cache();
        cache.forget(&object("u", 11, "g"));
        cache.record(object("u", 10, "g"));
        assert!(cache.get("", "a").is_none());
    }

    #[test]
    fn a_late_deletion_spares_the_successor() {
        let cache = cache();
        cache.record(object("second", 12, "g"));
        cache.forget(&object("first", 11, "g"));
        assert!(cache.get("", "a").is_some());
    }
}
