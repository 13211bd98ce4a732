//! What `plan` makes of an extension: small stories of a cluster that exists only in memory.

mod actions;
mod crds;
mod holds;
mod integrations;
mod kite;
mod permissions;
mod revisions;
mod rollbacks;
mod story;
