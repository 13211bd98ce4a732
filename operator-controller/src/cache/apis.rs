//! The cluster's APIs, discovered again whenever they may have changed.

use std::sync::Arc;
use std::time::Duration;

use olm_cluster::{Apis, Error, Reader};
use parking_lot::RwLock;
use tokio::sync::Notify;

use super::ManagedObjects;

/// Discovery trails a CRD's status a little, and changes come in bursts.
const SETTLE_TIME: Duration = Duration::from_secs(1);
/// Between discoveries while changes keep coming. Each costs the API server more, the more APIs it has.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// A rolling upgrade of the API servers can pass without any watch failing.
const RECHECK: Duration = Duration::from_secs(30 * 60);

pub struct ApiCache(RwLock<Arc<Apis>>);

impl ApiCache {
    pub async fn new(reader: &Reader, managed: &ManagedObjects) -> Result<Self, Error> {
        Ok(Self(RwLock::new(discover(reader, managed, None).await?.into())))
    }

    pub fn current(&self) -> Arc<Apis> {
        self.0.read().clone()
    }

    /// Discovers anew after each hint, and shows `observer` the old and the new APIs.
    pub async fn follow(
        &self,
        reader: &Reader,
        managed: &ManagedObjects,
        hints: &Notify,
        observer: impl Fn(&Apis, &Apis),
    ) {
        loop {
            let _ = tokio::time::timeout(RECHECK, hints.notified()).await;
            let settled =
                async { while tokio::time::timeout(SETTLE_TIME, hints.notified()).await.is_ok() {} };
            if tokio::time::timeout(LONGEST_WAIT, settled).await.is_err() {
                hints.notify_one();
            }
            let old = self.current();
            match discover(reader, managed, Some(&old)).await {
                Ok(new) => {
                    *self.0.write() = new.into();
                    observer(&old, &self.current());
                }
                Err(error) => {
                    tracing::warn!(%error, "discovery failed, and will be repeated");
                    hints.notify_one();
                }
            }
        }
    }
}

async fn discover(reader: &Reader, managed: &ManagedObjects, previous: Option<&Apis>) -> Result<Apis, Error> {
    Apis::discover(
        reader,
        |definition| managed.get(definition).is_some_and(|it| it.family().is_some()),
        previous,
    )
    .await
}
