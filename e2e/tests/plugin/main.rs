//! The kubectl plugin's cluster commands, against a real API server, registry and both servers.

mod actions;
mod agreement;
mod browsing;
mod catalogs;
mod charts;
mod fixtures;
mod installing;
mod manifests;
mod migration;
mod operating;
mod planning;
mod routes;
mod system;
mod upgrading;
mod upstream;
