//! Keeps the store, and on the leader the status, in step with the ClusterCatalogs.
//!
//! Each catalog has a task of its own, not a place in a shared queue: a hanging registry then delays no
//! other catalog, and a change to the spec interrupts the pull that it makes pointless.

mod changes;
mod goal;
mod peers;
mod status;
pub mod webhook;
mod worker;
mod writer;

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, events::Recorder, watcher},
};
use olm_api::ClusterCatalog;
use olm_service::{
    health::Readiness,
    metrics::{Outcome, ReconcileMetrics},
};
use tokio::{sync::watch, task::JoinSet};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::peers::{Credential, Peers};
use self::{goal::View, worker::Worker};
use crate::{exposure::Exposure, loader::Loader, roster::Roster};

const PANIC_PAUSE: Duration = Duration::from_secs(10);

pub struct Context {
    pub catalogs: Api<ClusterCatalog>,
    pub events: Recorder,
    pub loader: Arc<Loader>,
    pub peers: Peers,
    pub external_address: String,
    pub exposure: Exposure,
    pub metrics: ReconcileMetrics,
}

/// Watches the catalogs, and tells each one's worker what it sees. Dropping it stops them all.
pub struct Dispatcher {
    context: Arc<Context>,
    roster: Roster,
    leader: watch::Receiver<bool>,
    views: HashMap<String, watch::Sender<View>>,
    workers: JoinSet<()>,
    /// The names in a list that is still arriving.
    listed: Option<HashSet<String>>,
    /// Holds a token for each catalog that was Serving at start-up, until this replica has it too.
    catching_up: TaskTracker,
}

impl Dispatcher {
    pub fn new(context: Context, roster: Roster, leader: watch::Receiver<bool>) -> Self {
        let (views, workers, catching_up) = Default::default();
        Self { context: Arc::new(context), roster, leader, views, workers, listed: None, catching_up }
    }

    pub async fn run(mut self, readiness: &Readiness, shutdown: &CancellationToken) {
        let events = watcher(self.context.catalogs.clone(), watcher::Config::default());
        let (mut events, catching_up) = (pin!(events.default_backoff()), self.catching_up.clone());
        let (mut ready, mut exposure) = (false, self.context.exposure.clone());
        loop {
            tokio::select! {
                () = shutdown.cancelled() => break,
                Some(event) = events.next() => match event {
                    Ok(event) => self.observe(event),
                    Err(error) => tracing::warn!(error = olm_service::chain(&error), "cannot watch ClusterCatalogs"),
                },
                Ok(()) = self.leader.changed() => {
                    let leading = *self.leader.borrow();
                    self.views.values().for_each(|view| view.send_modify(|view| view.leading = leading));
                }
                Ok(()) = exposure.changed() => self.views.values().for_each(|view| view.send_modify(|_| {})),
                () = catching_up.wait(), if !ready => {
                    ready = true;
                    readiness.set(true);
                }
                Some(ended) = self.workers.join_next() => self.revive(ended.is_err()),
            }
        }
        self.workers.shutdown().await;
    }

    fn observe(&mut self, event: watcher::Event<ClusterCatalog>) {
        match event {
            watcher::Event::Init => self.listed = Some(HashSet::new()),
            watcher::Event::InitApply(catalog) | watcher::Event::Apply(catalog) => {
                if let Some(listed) = &mut self.listed {
                    listed.insert(catalog.name_any());
                }
                self.tell(catalog.name_any(), Some(Arc::new(catalog)));
            }
            watcher::Event::Delete(catalog) => self.tell(catalog.name_any(), None),
            watcher::Event::InitDone => {
                let listed = self.listed.take().unwrap_or_default();
                let mut known = self.context.loader.store.names();
                known.extend(self.views.keys().cloned());
                known
                    .into_iter()
                    .filter(|name| !listed.contains(name))
                    .for_each(|name| self.tell(name, None));
                self.catching_up.close();
            }
        }
        if self.catching_up.is_closed() {
            let serving = self.views.iter().filter(|(_, view)| view.borrow().is_serving());
            self.roster.replace(serving.map(|(name, _)| name.clone()));
        }
    }

    fn tell(&mut self, name: String, catalog: Option<Arc<ClusterCatalog>>) {
        let view = View { catalog, leading: *self.leader.borrow() };
        match self.views.get(&name) {
            Some(sender) => drop(sender.send_replace(view)),
            None => self.start(name, view, Duration::ZERO),
        }
    }

    fn start(&mut self, name: String, view: View, pause: Duration) {
        let awaited = (view.is_serving() && !self.catching_up.is_closed()).then(|| self.catching_up.token());
        let (sender, receiver) = watch::channel(view);
        let worker = Worker::new(self.context.clone(), name.clone(), receiver, awaited);
        self.workers.spawn(async move {
            tokio::time::sleep(pause).await;
            worker.run().await;
        });
        self.views.insert(name, sender);
    }

    /// A worker ends when its catalog is gone. If one of that name has come since, it needs another.
    fn revive(&mut self, panicked: bool) {
        if panicked {
            self.context.metrics.record("clustercatalog", Outcome::Panic, Duration::ZERO);
        }
        let ended: Vec<_> = self.views.extract_if(|_, view| view.is_closed()).collect();
        for (name, view) in ended.into_iter().filter(|(_, view)| view.borrow().catalog.is_some()) {
            self.start(name, view.borrow().clone(), if panicked { PANIC_PAUSE } else { Duration::ZERO });
        }
    }
}
