//! The store, the loader and the API, put together in the same way with a cluster and without.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use axum::Router;
use olm_image::{Puller, PullerOptions};
use olm_service::{
    auth::Authorizer,
    flags::{duration, size},
    listener,
    pulling::PullFlags,
};
use prometheus_client::registry::Registry;

use crate::{
    graphql::Graphql,
    http::{Api, Cache},
    ingest::{Ingester, Limits},
    loader::Loader,
    metrics::Metrics,
    roster::Roster,
    source::{InCluster, Sources},
    store::Store,
};

#[derive(Clone, Debug, clap::Args)]
pub struct Tuning {
    #[command(flatten)]
    limits: Limits,
    /// Memory for replies that have been made or compressed
    #[arg(long, value_name = "SIZE", default_value = "4Mi", value_parser = size)]
    reply_cache_memory: u64,
    /// Disk space for the larger of those replies
    #[arg(long, value_name = "SIZE", default_value = "256Mi", value_parser = size)]
    reply_cache_disk: u64,
    /// How long a registry may stay silent
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    registry_timeout: Duration,
    /// How long a client may take to send a request, or go without reading its reply
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    client_timeout: Duration,
    /// Connections to the catalog API at a time; a further one replaces one without a good token, or waits
    #[arg(long, value_name = "COUNT", default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: u32,
}

impl Tuning {
    pub fn client_limits(&self) -> listener::Limits {
        let (defaults, timeout) = (listener::Limits::default(), self.client_timeout);
        listener::Limits {
            connections: self.max_connections as usize,
            handshake: defaults.handshake.min(timeout),
            header_read: timeout,
            stalled_write: timeout,
            ..defaults
        }
    }
}

pub struct Engine {
    pub loader: Arc<Loader>,
    pub roster: Roster,
    pub router: Router,
}

impl Engine {
    /// Returns once the stored content has been verified.
    pub async fn open_store(cache_dir: &Path) -> anyhow::Result<Store> {
        let directory = cache_dir.to_owned();
        let opened = tokio::task::spawn_blocking(move || Store::open(&directory)).await?;
        opened.with_context(|| format!("cannot use the cache directory {}", cache_dir.display()))
    }

    pub fn start(
        tuning: &Tuning,
        store: Store,
        pull: &PullFlags,
        cluster: Option<InCluster>,
        authorizer: Authorizer,
        registry: &mut Registry,
    ) -> anyhow::Result<Self> {
        let puller = Puller::new(PullerOptions {
            max_manifest_bytes: tuning.limits.max_manifest_size,
            stall_timeout: tuning.registry_timeout,
            ..pull.options()
        })?;
        let (store, metrics, roster) = (Arc::new(store), Arc::new(Metrics::new(registry)), Roster::default());
        let sources =
            Sources::new(puller, store.scratch().to_owned(), tuning.limits.max_catalog_size, cluster);
        let loader =
            Loader::new(store.clone(), Ingester::new(tuning.limits.clone()), sources, metrics.clone());
        let scratch = store.scratch().to_owned();
        let cache = Arc::new(Cache::new(
            tuning.reply_cache_memory,
            tuning.reply_cache_disk,
            scratch,
            metrics.clone(),
        ));
        let (graphql, client_timeout) = (Graphql::new(cache.unsent.clone()), tuning.client_timeout);
        let api = Api { store, roster: roster.clone(), authorizer, cache, graphql, metrics, client_timeout };
        Ok(Self { loader: Arc::new(loader), roster, router: api.into_router() })
    }
}
