//! `/healthz` and `/readyz`, for the kubelet.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{Router, http::StatusCode, routing::get};
use tokio_util::sync::CancellationToken;

/// Whether the server should be sent traffic. It starts as not ready.
#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    /// Changes what `/readyz` answers.
    pub fn set(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }
}

/// The two probes. A server that is shutting down is alive, and not ready.
pub fn router(readiness: Readiness, shutdown: CancellationToken) -> Router {
    let ready = async move || match (readiness.0.load(Ordering::Relaxed), shutdown.is_cancelled()) {
        (_, true) => (StatusCode::SERVICE_UNAVAILABLE, "shutting down"),
        (false, _) => (StatusCode::SERVICE_UNAVAILABLE, "not ready"),
        (true, _) => (StatusCode::OK, "ok"),
    };
    Router::new().route("/healthz", get("ok")).route("/readyz", get(ready))
}
