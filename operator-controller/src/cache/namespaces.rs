//! The namespaces' labels. They are watched only once an extension follows a selector.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use k8s_openapi::api::core::v1::Namespace;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use olm_api::labels::Selector;
use parking_lot::Mutex;

use super::store::Cache;
use crate::queue::Waker;

pub struct Namespaces {
    client: kube::Client,
    waker: Waker,
    cache: OnceLock<Arc<Cache<Namespace>>>,
    /// By family: the selectors of its revisions.
    followers: Arc<Mutex<HashMap<String, Vec<Selector>>>>,
}

impl Namespaces {
    /// `waker` hears of each family for which a namespace joins or leaves.
    pub fn new(client: kube::Client, waker: Waker) -> Self {
        Self { client, waker, cache: OnceLock::new(), followers: Arc::default() }
    }

    /// The names of the selected namespaces, sorted. The family follows them from now on.
    pub async fn selected(&self, family: &str, selector: &Selector) -> Vec<String> {
        {
            let mut followers = self.followers.lock();
            let known = followers.entry(family.to_owned()).or_default();
            known.extend((!known.contains(selector)).then(|| selector.clone()));
        }
        let cache = self.cache.get_or_init(|| self.watch());
        cache.listed().await;
        let mut names: Vec<_> =
            cache.all().iter().filter(|it| selects(selector, it)).map(|it| it.name_any()).collect();
        names.sort();
        names
    }

    pub fn forget(&self, family: &str) {
        self.followers.lock().remove(family);
    }

    fn watch(&self) -> Arc<Cache<Namespace>> {
        let (followers, waker) = (self.followers.clone(), self.waker.clone());
        let cache = Arc::new(Cache::<Namespace>::new(
            |_| None,
            move |old, new| {
                let moved = |it: &Selector| {
                    old.is_some_and(|old| selects(it, old)) != new.is_some_and(|new| selects(it, new))
                };
                for (family, _) in
                    followers.lock().iter().filter(|(_, selectors)| selectors.iter().any(moved))
                {
                    waker.wake(family);
                }
            },
        ));
        let (following, api) = (cache.clone(), Api::all(self.client.clone()));
        tokio::spawn(async move { following.follow(api, watcher::Config::default(), |_| true).await });
        cache
    }
}

fn selects(selector: &Selector, namespace: &Namespace) -> bool {
    namespace.metadata.deletion_timestamp.is_none() && selector.matches(namespace.labels())
}
