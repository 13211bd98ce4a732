//! What catalogd counts.

use std::time::Duration;

use http::StatusCode;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::store::Content;

/// Upstream's, so that its dashboards and alerts keep working.
const REQUEST_BUCKETS: [f64; 19] =
    [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.2, 1.6, 2.0, 2.4, 2.8, 3.2, 3.6, 4.0, 10.0];

type By<Value, Metric> = Family<[(&'static str, Value); 1], Metric, fn() -> Metric>;

pub struct Metrics {
    requests: By<u16, Histogram>,
    ingests: By<&'static str, Histogram>,
    catalog_bytes: By<String, Gauge>,
    catalog_packages: By<String, Gauge>,
    pub reply_cache_hits: Counter,
    pub reply_cache_misses: Counter,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let lookups = By::<&'static str, Counter>::default();
        let [reply_cache_hits, reply_cache_misses] =
            ["hit", "miss"].map(|result| lookups.get_or_create(&[("result", result)]).clone());
        let metrics = Self {
            requests: Family::new_with_constructor(|| Histogram::new(REQUEST_BUCKETS)),
            ingests: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.125, 2.0, 13))),
            catalog_bytes: Family::default(),
            catalog_packages: Family::default(),
            reply_cache_hits,
            reply_cache_misses,
        };
        let registry = registry.sub_registry_with_prefix("catalogd");
        let (requests, ingests) = (metrics.requests.clone(), metrics.ingests.clone());
        registry.register("http_request_duration_seconds", "Time until a reply begins", requests);
        registry.register("ingest_duration_seconds", "Time to download and store a catalog", ingests);
        registry.register("catalog_bytes", "Size of a served catalog", metrics.catalog_bytes.clone());
        registry.register(
            "catalog_packages",
            "Packages of a served catalog",
            metrics.catalog_packages.clone(),
        );
        registry.register("reply_cache_lookups", "Lookups in the cache of query replies", lookups);
        metrics
    }

    pub fn answered(&self, status: StatusCode, after: Duration) {
        self.requests.get_or_create(&[("code", status.as_u16())]).observe(after.as_secs_f64());
    }

    pub fn ingested(&self, succeeded: bool, after: Duration) {
        let result = if succeeded { "success" } else { "error" };
        self.ingests.get_or_create(&[("result", result)]).observe(after.as_secs_f64());
    }

    pub fn serving(&self, name: &str, content: Option<&Content>) {
        let label = [("catalog", name.to_owned())];
        let Some(content) = content else {
            self.catalog_bytes.remove(&label);
            self.catalog_packages.remove(&label);
            return;
        };
        self.catalog_bytes.get_or_create(&label).set(content.index().length() as i64);
        self.catalog_packages.get_or_create(&label).set(content.summaries().len() as i64);
    }
}
