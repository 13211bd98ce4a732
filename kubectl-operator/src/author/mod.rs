//! The commands for authors: from manifests to a bundle, a running extension and a published catalog.

pub mod bundle;
pub mod catalog;
pub mod run;
