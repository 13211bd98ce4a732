//! catalogd, as its users see it: through `catalogd serve`, and in a cluster.

mod auth;
mod clients;
mod fixtures;
mod http;
mod images;
mod limits;
mod memory;
mod openapi;
mod properties;
mod queries;
mod reconcile;
mod registries;
mod replicas;
mod serve;
mod standalone;
mod store;
