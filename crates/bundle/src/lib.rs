//! Turns operator bundles into Kubernetes objects, and says what installing them would risk and need.
//!
//! [`Bundle::load`] reads a bundle's files, [`render`] makes its objects, and [`phases`] orders them.
//! [`crd`] judges changes to CRDs, and [`permissions`] answers questions about RBAC. Nothing here does I/O.

mod blob;
mod config;
mod conform;
pub mod crd;
mod csv;
pub mod fields;
mod finding;
pub mod hooks;
mod load;
mod names;
mod object;
pub mod permissions;
mod phases;
mod plain;
mod quantity;
mod render;
pub mod stored;

pub use blob::requirement;
pub use config::{ConfigError, ConfigSource, InstallModes, merge_config};
pub use finding::{Finding, Findings, InvalidBundle, Origin, summarize};
pub use load::{Bundle, distinct_lists};
pub use object::Object;
pub use phases::{Phase, TooManyObjects, phases, phases_for};
pub use plain::PlainManifests;
pub use quantity::Quantity;
pub use render::{Certificates, Options, Rendered, render};
