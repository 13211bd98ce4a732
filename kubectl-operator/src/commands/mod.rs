//! The commands that work on a cluster: their flags, and how their results are shown.

pub mod browse;
pub mod catalog;
pub mod check;
pub mod completion;
pub mod configure;
mod contexts;
pub mod describe;
pub mod extensions;
mod graph;
pub mod install;
pub mod logs;
pub mod migrate;
mod migrate_helm;
pub mod olm;
pub mod olmv1;
pub mod outdated;
pub mod permissions;
pub mod plan;
pub mod preview;
pub mod reference;
pub mod support;
pub mod token;
pub mod uninstall;
pub mod upgrade;
pub mod values;
pub mod wait;
pub mod why;
