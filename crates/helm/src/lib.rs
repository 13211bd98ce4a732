//! Has Helm's own binary render a chart, within limits of time, memory and output.
//!
//! Templates are code from a catalog. So the binary gets an empty environment and an empty folder, and in a
//! cluster it runs behind a [`socket`], in a container that has no credentials.

mod process;
mod redaction;
#[cfg(unix)]
pub mod socket;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

/// How long a chart that has passed a limit is refused without another try, which would keep other charts waiting.
const REMEMBERED: Duration = Duration::from_secs(600);
/// Each chart is rendered twice, side by side.
const AT_ONCE: usize = 2;

/// What one run may take.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Limits {
    /// On the clock.
    pub time: Duration,
    /// In bytes. Only Linux enforces it.
    pub memory: u64,
    /// In bytes.
    pub output: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_secs(30), memory: 512 << 20, output: 32 << 20 }
    }
}

/// All that `helm template` is told, besides the chart.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Request {
    /// The release's name.
    pub release: String,
    /// Its namespace.
    pub namespace: String,
    /// The user's values.
    pub values: Value,
    /// The cluster's version, or empty for the one that Helm was built for.
    pub kubernetes: String,
    /// What it serves, each as `group/version` or `group/version/Kind`.
    pub apis: Vec<String>,
    /// Whether the files under `crds/` are printed too.
    pub include_crds: bool,
}

/// Why a chart was not rendered. No message quotes a value.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, thiserror::Error)]
pub enum Error {
    /// There is no binary.
    #[error("charts are rendered by Helm, and there is no `helm` on PATH: install it")]
    Missing,
    /// It can't be started or reached.
    #[error("Helm can't be run: {0}")]
    Unreachable(String),
    /// A template failed, or the values don't fit the schema.
    #[error("Helm can't render the chart: {0}")]
    Failed(String),
    /// It was stopped after this many seconds.
    #[error("the chart's templates did not end within the time limit of {0} s")]
    TooSlow(u64),
    /// It asked for more than this many MiB.
    #[error("the chart's templates take more memory than the limit of {0} MiB")]
    TooHungry(u64),
    /// It printed more than this many MiB.
    #[error("the chart's output is larger than the limit of {0} MiB")]
    TooLarge(u64),
}

/// The way to the binary.
pub struct Helm {
    socket: Option<PathBuf>,
    limits: Limits,
    turns: Semaphore,
    excesses: Mutex<HashMap<[u8; 32], (Instant, Error)>>,
}

impl Default for Helm {
    fn default() -> Self {
        Self::new(None, Limits::default())
    }
}

impl Helm {
    /// Behind this socket, or else on PATH.
    pub fn new(socket: Option<PathBuf>, limits: Limits) -> Self {
        Self { socket, limits, turns: Semaphore::new(AT_ONCE), excesses: Mutex::default() }
    }

    /// What `helm template` prints for a packaged chart.
    pub async fn template(&self, chart: &[u8], request: &Request) -> Result<Vec<u8>, Error> {
        let key = Sha256::new_with_prefix(chart).chain_update(request.values.to_string()).finalize().into();
        let _turn = self.turns.acquire().await;
        self.excesses.lock().retain(|_, (when, _)| when.elapsed() < REMEMBERED);
        if let Some((_, error)) = self.excesses.lock().get(&key) {
            return Err(error.clone());
        }
        let result = match &self.socket {
            #[cfg(unix)]
            Some(path) => socket::ask(path, chart, request, self.limits).await,
            _ => process::run(&process::find()?, chart, request, self.limits).await,
        };
        if let Err(error @ (Error::TooSlow(_) | Error::TooHungry(_) | Error::TooLarge(_))) = &result {
            self.excesses.lock().insert(key, (Instant::now(), error.clone()));
        }
        result
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}
