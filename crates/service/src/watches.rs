//! Single objects, each followed by a watch of its own from when it is first asked for.
//!
//! A watch of one name needs the right to that name alone, and holds no one else's Secrets in memory.

use std::{fmt::Debug, num::NonZeroUsize, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client, Resource,
    core::NamespaceResourceScope,
    runtime::{
        WatchStreamExt,
        watcher::{Config, Event, watcher},
    },
};
use lru::LruCache;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::chain;

/// Past this, the object that was asked for longest ago is no longer followed.
const MOST_WATCHES: NonZeroUsize = NonZeroUsize::new(512).expect("it is not zero");
const FIRST_ANSWER: Duration = Duration::from_secs(15);

/// The object if it exists, or why that is not known.
type Seen<K> = Result<Option<Arc<K>>, String>;

/// The watches on objects of one kind.
pub struct Watches<K> {
    client: Client,
    watches: Mutex<LruCache<(String, String), Watch<K>>>,
    changed: watch::Sender<()>,
}

struct Watch<K> {
    seen: watch::Receiver<Option<Seen<K>>>,
    _task: AbortOnDropHandle<()>,
}

impl<K> Watches<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + DeserializeOwned,
    K: Clone + Debug + PartialEq + Send + Sync + 'static,
{
    /// `changed` is told of every change to an object that has been asked for.
    pub fn new(client: Client, changed: watch::Sender<()>) -> Self {
        Self { client, watches: Mutex::new(LruCache::sparse(MOST_WATCHES)), changed }
    }

    /// Marked as changed by whatever happens from now on.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// The object as last seen. Only the first call for a name makes a request.
    pub async fn get(&self, namespace: &str, name: &str) -> Seen<K> {
        let start = || {
            let (sender, seen) = watch::channel(None);
            let api = Api::namespaced(self.client.clone(), namespace);
            let task = tokio::spawn(follow(api, name.to_owned(), sender, self.changed.clone()));
            Watch { seen, _task: AbortOnDropHandle::new(task) }
        };
        let mut seen = self.watches.lock().get_or_insert((namespace.into(), name.into()), start).seen.clone();
        let _ = tokio::time::timeout(FIRST_ANSWER, seen.wait_for(Option::is_some)).await;
        let seen = seen.borrow().clone().unwrap_or_else(|| Err("the API server does not answer".into()));
        seen.map_err(|why| format!("cannot read {} {namespace}/{name}: {why}", K::kind(&())))
    }
}

async fn follow<K>(
    api: Api<K>,
    name: String,
    seen: watch::Sender<Option<Seen<K>>>,
    changed: watch::Sender<()>,
) where
    K: Resource + Clone + Debug + DeserializeOwned + PartialEq + Send + 'static,
{
    let events = watcher(api, Config::default().fields(&format!("metadata.name={name}")));
    let (mut events, mut listed) = (pin!(events.default_backoff()), None);
    while let Some(event) = events.next().await {
        let now = match event {
            Ok(Event::Init) => {
                listed = None;
                continue;
            }
            Ok(Event::InitApply(object)) => {
                listed = Some(Arc::new(object));
                continue;
            }
            Ok(Event::InitDone) => Ok(listed.take()),
            Ok(Event::Apply(object)) => Ok(Some(Arc::new(object))),
            Ok(Event::Delete(_)) => Ok(None),
            // What is known stands while the API server is away.
            Err(_) if matches!(*seen.borrow(), Some(Ok(_))) => continue,
            Err(error) => Err(chain(&error)),
        };
        if seen.send_replace(Some(now.clone())).is_some_and(|before| before != now) {
            changed.send_replace(());
        }
    }
}
