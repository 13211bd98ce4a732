//! Brings a source's content into the store, with no more work than what has changed.

use std::{
    num::NonZeroUsize,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use lru::LruCache;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::{
    failure::Failure,
    ingest::{Ingester, Packages},
    metrics::Metrics,
    source::{Handling, Opened, Pinned, Source, Sources},
    store::{Candidate, Catalog, Draft, Origin, Store},
};

const REMEMBERED_FAILURES: NonZeroUsize = NonZeroUsize::new(256).expect("not zero");

/// Content that is ready to be published.
pub struct Fetched {
    pub candidate: Candidate,
    pub origin: Origin,
}

pub struct Loader {
    pub store: Arc<Store>,
    ingester: Arc<Ingester>,
    pub sources: Sources,
    metrics: Arc<Metrics>,
    /// Inputs that can never load, so that a retry does not download them again.
    hopeless: Mutex<LruCache<(String, Option<String>), Failure>>,
}

impl Loader {
    pub fn new(store: Arc<Store>, ingester: Ingester, sources: Sources, metrics: Arc<Metrics>) -> Self {
        let hopeless = Mutex::new(LruCache::sparse(REMEMBERED_FAILURES));
        Self { store, ingester: Arc::new(ingester), sources, metrics, hopeless }
    }

    /// What `source` holds now. Nothing that is served changes, so this may be dropped at any point.
    pub async fn fetch(&self, name: &str, source: &Source, handling: &Handling) -> Result<Fetched, Failure> {
        let filtered_with = handling.packages.digest();
        let is_from = |catalog: &Catalog, identity: &str| {
            catalog.origin.source == identity && catalog.origin.filtered_with == filtered_with
        };
        let stored = |identity: &str| self.store.find(|other| is_from(other, identity));
        let input = |identity: &str| (identity.to_owned(), filtered_with.clone());
        let failed = |identity: &str| self.hopeless.lock().get(&input(identity)).cloned();
        let is_known = |identity: &str| stored(identity).is_some() || failed(identity).is_some();
        let Pinned { identity, verified_with, handle } = self.sources.pin(source, handling, is_known).await?;

        let current = self.store.get(name);
        if let Some(current) = current.as_ref().filter(|current| is_from(current, &identity)) {
            let candidate = Candidate::Held(current.content.clone());
            return Ok(Fetched { candidate, origin: Origin { verified_with, ..current.origin.clone() } });
        }
        let candidate = match (stored(&identity), failed(&identity)) {
            (Some(other), _) => Ok(Candidate::Held(other.content.clone())),
            (None, Some(failure)) => Err(failure),
            (None, None) => {
                let ingest = async { self.ingest(handle.open().await?, handling.packages.clone()).await };
                ingest.await.map(Candidate::New)
            }
        };
        match candidate {
            Ok(candidate) => {
                let unpacked = next_second(current.as_deref());
                Ok(Fetched {
                    candidate,
                    origin: Origin { source: identity, unpacked, filtered_with, verified_with },
                })
            }
            Err(failure @ Failure::Transient(_)) => Err(failure),
            Err(failure) => {
                self.hopeless.lock().put(input(&identity), failure.clone());
                // A tag may move on to an image that works.
                Err(if source.is_immutable() { failure } else { Failure::Invalid(failure.to_string()) })
            }
        }
    }

    /// Runs an ingest, which stops when this future is dropped.
    pub async fn ingest(
        &self,
        Opened { directory, feed }: Opened,
        packages: Packages,
    ) -> Result<Draft, Failure> {
        let (ingester, store, cancel) = (self.ingester.clone(), self.store.clone(), CancellationToken::new());
        let (_stop, started) = (cancel.clone().drop_guard(), Instant::now());
        let run = move || {
            store.make_directories().map_err(Failure::of_disk)?;
            ingester.run(store.scratch(), &directory, &packages, &cancel, feed)
        };
        let draft = spawn_blocking(run).await?;
        self.metrics.ingested(draft.is_ok(), started.elapsed());
        draft
    }

    pub fn max_catalog_size(&self) -> u64 {
        self.ingester.limits().max_catalog_size
    }

    /// Serves the content under `name`.
    pub async fn publish(
        &self,
        name: &str,
        Fetched { candidate, origin }: Fetched,
    ) -> Result<Arc<Catalog>, Failure> {
        let unchanged =
            |old: &Arc<Catalog>| old.origin == origin && old.content.digest() == candidate.digest();
        let catalog = match self.store.get(name).filter(unchanged) {
            Some(catalog) => catalog,
            None => {
                let (store, owned) = (self.store.clone(), name.to_owned());
                let published = spawn_blocking(move || store.publish(&owned, candidate, origin)).await?;
                let catalog = published.map_err(Failure::of_disk)?;
                let (digest, source) = (catalog.content.digest(), &catalog.origin.source);
                tracing::info!(catalog = name, %digest, source, "serving new content");
                catalog
            }
        };
        self.metrics.serving(name, Some(&catalog.content));
        Ok(catalog)
    }

    /// Stops serving `name`.
    pub async fn withdraw(&self, name: &str) -> Result<(), Failure> {
        let (store, owned) = (self.store.clone(), name.to_owned());
        self.metrics.serving(name, None);
        spawn_blocking(move || store.remove(&owned)).await?.map_err(Failure::of_disk)
    }
}

/// Now, in the whole seconds of `Last-Modified`, but later than what it replaces: or else two changes
/// within a second would look like none.
fn next_second(replaced: Option<&Catalog>) -> SystemTime {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(since_epoch.as_secs());
    replaced.map_or(now, |old| now.max(old.origin.unpacked + Duration::from_secs(1)))
}
