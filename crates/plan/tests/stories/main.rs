//! What `plan` makes of an extension: small stories of a cluster that exists only in memory.

mod crds;
mod holds;
mod kite;
mod permissions;
mod revisions;
mod rollbacks;
mod story;
