//! Planning, seen from outside: small stories of a cluster, and tables for the grammars.

mod catalogs;
mod constraints;
mod convergence;
mod dependencies;
mod gates;
mod home;
mod newest;
mod ranges;
mod records;
mod removal;
mod story;
mod upgrades;
