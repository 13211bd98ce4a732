//! Turns operator bundles into Kubernetes objects, and says what installing them would risk and need.
//!
//! [`Bundle::load`] reads a bundle's files, [`render`] makes its objects, a [`Customizer`] changes them as an admin
//! asks, and [`phases`] orders them.
//! [`chart`] has what comes before and after Helm, and [`actions`] makes the Job for a run.
//! [`crd`] judges changes to CRDs, and [`permissions`] answers questions about RBAC. Nothing here does I/O.

pub mod actions;
mod blob;
pub mod chart;
mod config;
mod conform;
pub mod crd;
mod csv;
mod customize;
mod declared;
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
pub mod selection;
pub mod stored;
mod values;

pub use blob::requirement;
pub use config::{ConfigError, ConfigSource, InstallModes, merge_config};
pub use customize::{Customizer, check_patch, ignored_paths, is_added};
pub use finding::{Finding, Findings, InvalidBundle, Origin, summarize};
pub use load::{Bundle, distinct_lists};
pub use names::is_label;
pub use object::{Object, is_built_in};
pub use phases::{HOOK_PHASES, Phase, RESOURCES_PHASE, TooManyObjects, phases, phases_for};
pub use plain::PlainManifests;
pub use quantity::Quantity;
pub use render::{Certificates, Options, Rendered, render};
pub use values::Values;
