//! A real control plane, a real registry and both servers on loopback, for tests and for the demo.
//!
//! Everything blocks, and panics with a message when it fails, so a test is a plain `#[test]`:
//!
//! ```no_run
//! use olm_e2e::{Bundle, World, json};
//!
//! let world = World::shared();
//! world.publish("kites", &Bundle::chain("kite", &["1.0.0", "1.1.0"]));
//! let extension = world.install("kites", "kite", json!({"source": {"catalog": {"version": "1.0.0"}}}));
//! world.reaches(&extension, "1.0.0");
//! world.pin(&extension, "1.1.0");
//! world.reaches(&extension, "1.1.0");
//! ```
//!
//! Tests in the shared world use names of their own. One that stops a server takes [`World::private`].
//! No pods run: the harness marks each Deployment available, unless its image is [`NEVER_READY`].
//!
//! |Variable|Meaning|
//! |-|-|
//! |`KUBEBUILDER_ASSETS`|a directory with the tools, searched before `PATH` and the cache|
//! |`OLM_TOOLS_DIR`|the cache of tools; by default under `~/.cache/olm-rs`|
//! |`OLM_BIN_DIR`|where the servers are; by default beside the running program|
//! |`OLM_E2E_CLUSTERS`|how many private clusters run at once|
//! |`OLM_E2E_KEEP`|if set, the directory with the logs is kept|

mod api;
mod bundle;
mod chart;
mod cluster;
mod console;
mod deployments;
mod faults;
mod fleet;
mod http;
mod image;
mod jobs;
mod plugin;
mod process;
mod registry;
mod samples;
mod scratch;
mod server;
pub mod tools;
mod user;
mod wait;
mod world;

pub use api::{CATALOGS, CRDS, EXTENSIONS, OBJECT_SETS, condition, reader_rule};
pub use bundle::{Bundle, catalog_blobs, json_lines};
pub use chart::{Chart, ChartRepository, helm};
pub use cluster::Cluster;
pub use console::Console;
pub use deployments::NEVER_READY;
pub use faults::Fault;
pub use fleet::{MODELS, model_extension};
pub use http::{Reply, Request, block_on, client};
pub use image::{Compression, Image, Layer};
pub use plugin::{Plugin, Ran};
pub use process::Process;
pub use registry::{Pushed, Registry};
pub use samples::sample_catalog;
pub use scratch::{Certificates, certificates, free_port, scratch_dir};
pub use serde_json::{Value, json};
pub use server::{FAST_ELECTION, Server, chart_memory_limit};
pub use wait::{stays, until, until_some, until_within};
pub use world::{SYSTEM_NAMESPACE, World, WorldBuilder};
