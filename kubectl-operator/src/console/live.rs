//! What keeps pages current: the pulse that the script polls, and the progress of a change.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use askama::Template;
use axum::Json;
use axum::extract::State;
use futures::{StreamExt, stream};
use olm_api::{ClusterCatalog, ClusterExtension, ClusterExtensionModel};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Shared;
use super::help::Help;
use super::page::{self, Input, Name, Reply, go_to, show};
use crate::connection::{Connection, explain};
use crate::extensions::{Outcome, Progress, Tracker};

const PATIENCE: Duration = Duration::from_secs(5);

pub struct Activity {
    /// Grows whenever an extension, a catalog or a model changes.
    changes: Arc<AtomicU64>,
    /// By extension and version. A tracker remembers how long a failure has lasted.
    trackers: Mutex<HashMap<(String, Option<String>), Tracker>>,
}

impl Activity {
    pub fn watch(cluster: &Connection) -> Self {
        let changes = Arc::new(AtomicU64::new(0));
        let events =
            stream::select(cluster.changes::<ClusterExtension>(), cluster.changes::<ClusterCatalog>());
        let events = stream::select(events, cluster.changes::<ClusterExtensionModel>());
        let counter = changes.clone();
        tokio::spawn(async move {
            let mut events = pin!(events);
            while events.next().await.is_some() {
                counter.fetch_add(1, Ordering::Relaxed);
            }
        });
        Self { changes, trackers: Mutex::default() }
    }

    /// Forgets how earlier changes to this extension went.
    pub fn restart(&self, name: &str) {
        self.trackers.lock().retain(|(tracked, _), _| tracked != name);
    }
}

pub async fn pulse(State(console): Shared) -> Json<Value> {
    let problem = match tokio::time::timeout(PATIENCE, console.cluster.client.apiserver_version()).await {
        Ok(answer) => answer.err().map(|error| explain(&error.into())),
        Err(_) => Some(format!("the API server gave no answer within {PATIENCE:?}")),
    };
    let changes = console.activity.changes.load(Ordering::Relaxed);
    Json(json!({"server": console.cluster.server, "changes": changes, "problem": problem}))
}

#[derive(Deserialize)]
pub struct Awaited {
    name: Name,
    version: Option<String>,
    #[serde(default)]
    removal: bool,
}

#[derive(Template)]
#[template(path = "progress.html")]
struct Page<'a> {
    name: &'a str,
    removal: bool,
    progress: Progress,
    help: Help,
}

impl Page<'_> {
    fn phases(&self) -> Vec<(&str, &'static str)> {
        let Progress { phases, phase, outcome, .. } = &self.progress;
        let class = |place: usize| match place.cmp(&phase.unwrap_or_default()) {
            std::cmp::Ordering::Less => "done",
            std::cmp::Ordering::Equal if *outcome == Outcome::Failed => "stuck",
            std::cmp::Ordering::Equal => "current",
            std::cmp::Ordering::Greater => "ahead",
        };
        phases.iter().enumerate().map(|(place, name)| (name.as_str(), class(place))).collect()
    }
}

pub async fn progress(State(console): Shared, Input(awaited): Input<Awaited>) -> Reply {
    let Awaited { name, version, removal } = awaited;
    let (trackers, key) = (&console.activity.trackers, (name.to_string(), version));
    let known = trackers.lock().remove(&key);
    let mut tracker = known.unwrap_or_else(|| Tracker::new(&name, key.1.as_deref()));
    let progress = tracker.poll(&console.cluster).await?;
    if matches!(progress.outcome, Outcome::Working | Outcome::Failed) {
        trackers.lock().insert(key, tracker);
    }
    let help = match progress.outcome {
        Outcome::Failed => {
            Help::with(&console.cluster, &page::extension(&console.cluster, &name).await?.into()).await
        }
        Outcome::Gone if !removal => {
            return page::extension(&console.cluster, &name)
                .await
                .map(|_| go_to("extension", &[("name", &name)]));
        }
        _ => Help::default(),
    };
    show(&Page { name: &name, removal, progress, help })
}
