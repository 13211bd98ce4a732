//! The controller's view of the API server: what it serves, what it holds, and how to write to it.

pub mod apis;
mod error;
pub mod live;
pub mod mirror;
mod requests;
mod sighting;
mod target;

pub use error::Error;
pub use requests::{Cluster, Precondition};
pub use sighting::Sighting;
pub use target::{Id, Kind, Target, kinds};

/// The field manager of everything that a revision applies. It is upstream's, so a takeover shares no fields.
pub const MANAGER: &str = olm_api::GROUP;
