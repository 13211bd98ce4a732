//! Answers to resolution's queries, kept parsed for as long as the catalog's content is the same.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;
use http::header::{ETAG, HeaderValue, IF_NONE_MATCH};
use itertools::Itertools;
use lru::LruCache;
use olm_api::ClusterCatalog;
use olm_resolve::{Answer, Package, Query, Request};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::client::{request, served_digest};
use crate::routes::{Providers, parse, providers_request};
use crate::{Client, Error};

/// What an entry costs apart from its reply, so that "no such package" is bounded too.
const ENTRY_BYTES: usize = 400;
/// Bounds the replies in memory at once, without letting one catalog hold up another.
const REQUESTS_PER_CATALOG: usize = 8;
const MAX_CATALOGS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

pub(crate) struct Answers {
    cache: Mutex<Cache>,
    lanes: Mutex<LruCache<String, Arc<Lane>>>,
}

struct Cache {
    /// With the bytes that each is charged.
    entries: LruCache<Request, (Shared, usize)>,
    bytes: usize,
    limit: usize,
}

/// Whoever holds the lock fetches, and those who wait for it share the result.
type Shared = Arc<tokio::sync::Mutex<Entry>>;

#[derive(Default)]
struct Entry {
    known: Option<Known>,
    failed: Option<(Instant, Error)>,
}

#[derive(Clone)]
struct Known {
    answer: Answer,
    /// The content that the answer is known to hold for.
    digest: Option<String>,
    etag: Option<HeaderValue>,
    bytes: usize,
}

/// The requests to one catalog.
struct Lane {
    permits: Semaphore,
    timed_out: Mutex<Option<Instant>>,
}

impl Answers {
    pub fn new(limit: usize) -> Self {
        let cache = Cache { entries: LruCache::unbounded(), bytes: 0, limit };
        Self { cache: cache.into(), lanes: LruCache::sparse(MAX_CATALOGS).into() }
    }

    fn lane(&self, catalog: &str) -> Arc<Lane> {
        let open =
            || Arc::new(Lane { permits: Semaphore::new(REQUESTS_PER_CATALOG), timed_out: Mutex::default() });
        self.lanes.lock().get_or_insert_ref(catalog, open).clone()
    }
}

impl Cache {
    fn entry(&mut self, key: &Request) -> Shared {
        if let Some((entry, _)) = self.entries.get(key) {
            return entry.clone();
        }
        let entry = Shared::default();
        self.put(key, &entry, 0);
        entry
    }

    fn put(&mut self, key: &Request, entry: &Shared, reply_bytes: usize) {
        let bytes = reply_bytes + ENTRY_BYTES;
        let replaced = self.entries.put(key.clone(), (entry.clone(), bytes));
        self.bytes = self.bytes + bytes - replaced.map_or(0, |(_, bytes)| bytes);
        while self.bytes > self.limit
            && let Some((_, (_, freed))) = self.entries.pop_lru()
        {
            self.bytes -= freed;
        }
    }
}

impl Client {
    /// Answers a query, with no request at all while the catalog's `status.contentDigest` is unchanged.
    pub async fn answer(&self, catalog: &ClusterCatalog, query: &Query) -> Result<Answer, Error> {
        let key =
            Request { catalog: catalog.metadata.name.clone().unwrap_or_default(), query: query.clone() };
        let (asked, shared) = (Instant::now(), self.answers.cache.lock().entry(&key));
        let mut entry = shared.lock().await;
        let digest = content_digest(catalog);
        if let Some(known) =
            entry.known.as_ref().filter(|it| digest.is_some() && it.digest.as_deref() == digest)
        {
            return Ok(known.answer.clone());
        }
        if let Some((_, error)) = entry.failed.as_ref().filter(|(when, _)| *when > asked) {
            return Err(error.clone());
        }
        match self.fetch_in_turn(catalog, &key, entry.known.as_ref()).await {
            Ok(known) => {
                self.answers.cache.lock().put(&key, &shared, known.bytes);
                Ok(entry.known.insert(known).answer.clone())
            }
            Err(error) => Err(entry.failed.insert((Instant::now(), error)).1.clone()),
        }
    }

    /// After a timeout the catalog counts as down for as long again, so that each extension doesn't wait anew.
    async fn fetch_in_turn(
        &self,
        catalog: &ClusterCatalog,
        key: &Request,
        old: Option<&Known>,
    ) -> Result<Known, Error> {
        let (lane, limit) = (self.answers.lane(&key.catalog), self.options.timeout);
        let _permit = lane.permits.acquire().await;
        if lane.timed_out.lock().is_some_and(|when| when.elapsed() < limit) {
            return Err(Error::Timeout(limit));
        }
        // A reply that trickles in never stalls, so the whole has a limit too.
        let fetched = tokio::time::timeout(limit * 3, self.fetch(catalog, key, old)).await;
        let fetched = fetched.unwrap_or(Err(Error::Timeout(limit * 3)));
        if let Err(
            Error::Lagging { .. }
            | Error::Timeout(_)
            | Error::Refused { status: StatusCode::SERVICE_UNAVAILABLE, .. },
        ) = fetched
        {
            // Another replica may do better.
            self.https.reconnect();
        }
        if let Err(Error::Timeout(_)) = fetched {
            *lane.timed_out.lock() = Some(Instant::now());
        }
        fetched
    }

    async fn fetch(
        &self,
        catalog: &ClusterCatalog,
        key: &Request,
        old: Option<&Known>,
    ) -> Result<Known, Error> {
        let mut request = match &key.query {
            Query::Package(name) => request(catalog, &["packages", name], &[("view", "resolve")])?,
            Query::Providers(wanted) => providers_request(catalog, wanted)?,
        };
        request.headers_mut().extend(old.and_then(|old| old.etag.clone()).map(|etag| (IF_NONE_MATCH, etag)));
        let response = self.send(request).await?;
        let digest = served_digest(&response).map(str::to_owned);
        if let Some((served, expected)) =
            digest.as_deref().zip(content_digest(catalog)).filter(|(a, b)| a != b)
        {
            return Err(Error::Lagging { served: served.to_owned(), expected: expected.to_owned() });
        }
        let (status, etag) = (response.status(), response.headers().get(ETAG).cloned());
        // Reading even a 404's body to its end keeps the connection usable.
        let body = self.read(response).await?;
        match (status, old) {
            (StatusCode::NOT_MODIFIED, Some(old)) => Ok(Known { digest, ..old.clone() }),
            (StatusCode::NOT_MODIFIED, None) => Err(Error::malformed("a 304 that was not asked for")),
            (StatusCode::NOT_FOUND, _) => Ok(Known { answer: Answer::Absent, digest, etag: None, bytes: 0 }),
            _ => {
                // The header is a slice of the connection's read buffer, which it would keep alive.
                let etag = etag.and_then(|etag| HeaderValue::from_bytes(etag.as_bytes()).ok());
                let (key, bytes) = (key.clone(), body.len());
                Ok(Known { answer: parse(body, move |body| decode(&key, body)).await?, digest, etag, bytes })
            }
        }
    }
}

fn content_digest(catalog: &ClusterCatalog) -> Option<&str> {
    catalog.status.as_ref()?.content_digest.as_deref()
}

fn decode(key: &Request, body: &[u8]) -> Result<Answer, Error> {
    Ok(match &key.query {
        Query::Package(name) => {
            let source = olm_fbc::Package::from_lines(name, body).map_err(Error::malformed)?;
            Answer::Package(Package::new(&key.catalog, &source).into())
        }
        Query::Providers(_) => {
            let Providers { providers } = serde_json::from_slice(body).map_err(Error::malformed)?;
            Answer::Providers(
                providers.into_iter().map(|provider| provider.package).sorted().dedup().collect(),
            )
        }
    })
}
