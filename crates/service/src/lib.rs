//! What both servers share: flags, logs, the Kubernetes client, probes, metrics, leases, TLS and shutdown.
//!
//! ```no_run
//! # async fn run(flags: olm_service::Flags) -> Result<(), olm_service::Error> {
//! use olm_service::{Service, metrics::ReconcileMetrics};
//!
//! let mut service = Service::start(&flags).await?;
//! let reconciles = ReconcileMetrics::register(&mut service.registry);
//! service.serve_metrics(8443).await?;
//! let leader = service.elect("example-lock");
//! service.readiness.set(true);
//! // Reconcile while `*leader.borrow()`, until this:
//! service.shutdown.cancelled().await;
//! service.finish().await;
//! # Ok(()) }
//! ```

pub mod account;
mod allocator;
pub mod api_server;
pub mod auth;
mod error;
pub mod flags;
pub mod health;
pub mod lease;
pub mod listener;
pub mod logging;
pub mod metrics;
pub mod pki;
pub mod pulling;
mod service;
pub mod shutdown;
pub mod tls;
pub mod watches;

pub use allocator::Allocator;
pub use error::{Error, chain};
pub use flags::Flags;
pub use service::Service;
