//! `/metrics`, and the reconcile metrics that dashboards made for upstream expect.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};

use crate::auth::{Access, Authorizer, Client};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const SECONDS: [f64; 13] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// How a reconcile ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing is left to do until something changes.
    Success,
    /// It went well, and will run again after a time.
    RequeueAfter,
    /// It failed.
    Error,
    /// It panicked, which also counts as an error.
    Panic,
}

/// The `controller_runtime_reconcile_*` families, labelled by controller.
#[derive(Clone, Debug)]
pub struct ReconcileMetrics {
    total: Family<Labels<2>, Counter>,
    errors: Family<Labels<1>, Counter>,
    panics: Family<Labels<1>, Counter>,
    seconds: Family<Labels<1>, Histogram>,
}

impl ReconcileMetrics {
    /// Adds the families to `registry`. Call it once, and share the clones among controllers.
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            total: Family::default(),
            errors: Family::default(),
            panics: Family::default(),
            seconds: Family::new_with_constructor(|| Histogram::new(SECONDS)),
        };
        let registry = registry.sub_registry_with_prefix("controller_runtime");
        registry.register("reconcile", "Reconciles, by controller and result", metrics.total.clone());
        registry.register("reconcile_errors", "Reconciles that failed", metrics.errors.clone());
        registry.register("reconcile_panics", "Reconciles that panicked", metrics.panics.clone());
        registry.register("reconcile_time_seconds", "Duration of reconciles", metrics.seconds.clone());
        metrics
    }

    /// Records one reconcile.
    pub fn record(&self, controller: &'static str, outcome: Outcome, elapsed: Duration) {
        let result = match outcome {
            Outcome::Success => "success",
            Outcome::RequeueAfter => "requeue_after",
            Outcome::Error | Outcome::Panic => "error",
        };
        let labels = [("controller", controller)];
        self.total.get_or_create(&[labels[0], ("result", result)]).inc();
        // Adding zero creates the series, so that a rate sees the first error.
        self.errors.get_or_create(&labels).inc_by((result == "error").into());
        self.panics.get_or_create(&labels).inc_by((outcome == Outcome::Panic).into());
        self.seconds.get_or_create(&labels).observe(elapsed.as_secs_f64());
    }
}

/// Serves `/metrics` to those who may `get` that non-resource URL.
pub fn router(registry: Registry, authorizer: Authorizer) -> Router {
    let shared = Arc::new((registry, authorizer));
    let metrics = async move |axum::Extension(client): axum::Extension<Client>, headers: HeaderMap| {
        let (registry, authorizer) = &*shared;
        if let Err(denial) = authorizer.check(&client, &headers, &Access::path("/metrics")).await {
            return denial.into_response();
        }
        let mut text = String::new();
        match encode(&mut text, registry) {
            Ok(()) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    };
    Router::new().route("/metrics", get(metrics))
}
