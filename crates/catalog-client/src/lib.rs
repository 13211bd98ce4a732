//! The client of catalogd's HTTP API, and the loop that feeds resolution from it.
//!
//! ```no_run
//! # async fn example(world: olm_resolve::World<'_>) {
//! use olm_catalog_client::{Client, Options};
//!
//! let client = Client::new(Options { ca_dir: Some("/var/certs".into()), ..Options::default() });
//! match client.resolve("etcd", &world).await.result {
//!     Ok(plan) => println!("run {}", plan.release),
//!     Err(failure) => println!("{failure}"),
//! }
//! # }
//! ```

mod answers;
mod client;
mod error;
mod https;
mod resolve;
mod routes;

pub use client::{Body, Client, Options, TokenSource, Transport};
pub use error::Error;
pub use routes::{MetasFilter, Page, Provider};
