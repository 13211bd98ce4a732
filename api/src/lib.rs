//! Resource types of `olm.operatorframework.io/v1`.
//!
//! The doc comments on fields become the descriptions that `kubectl explain` prints, so they speak to
//! cluster admins. After changing a type, run `cargo run -p olm-api --example crdgen`.

// kube repeats `printcolumn` for each column, which clippy takes for a slip.
#![allow(clippy::duplicated_attributes)]

pub mod action;
pub mod catalog;
pub mod conditions;
pub mod declarations;
pub mod extension;
pub mod keys;
pub mod labels;
pub mod model;
pub mod object_set;
pub mod revision;
mod schema;
pub mod timetable;

pub use action::ExtensionAction;
pub use catalog::ClusterCatalog;
pub use extension::ClusterExtension;
pub use model::ClusterExtensionModel;
pub use object_set::ClusterObjectSet;
pub use revision::{History, Revision};
pub use schema::crds;

/// The API group of all resources.
pub const GROUP: &str = "olm.operatorframework.io";
