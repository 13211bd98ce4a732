//! Pulls and pushes OCI images: references, credentials, mirrors, signatures, verified layers and files.
//!
//! A catalog is streamed, one layer after another:
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use olm_image::{Puller, PullerOptions, walk};
//!
//! let puller = Puller::new(PullerOptions::default())?;
//! let image = puller.image(&"quay.io/operatorhubio/catalog:latest".parse()?).await?;
//! for layer in &image.layers {
//!     let reader = puller.open_layer(&image, layer);
//!     let list = |entry: olm_image::Entry, _content: &mut dyn std::io::Read| {
//!         println!("{}", entry.path);
//!         std::io::Result::Ok(())
//!     };
//!     tokio::task::spawn_blocking(move || walk(reader, 8 << 30, list)).await??;
//! }
//! # Ok(()) }
//! ```
//!
//! A bundle is small enough for [`Puller::pull_files`]. What only authors need is in [`publish`].

mod admission;
mod blob;
mod cache;
pub mod charts;
mod credentials;
mod digest;
mod download;
mod error;
mod fetcher;
mod files;
mod key;
mod layer;
mod layers;
mod link_local;
mod manifest;
mod mirrors;
mod policy;
pub mod publish;
mod puller;
mod pusher;
mod reference;
mod registry;
mod settings;
mod signature;
mod token;
mod transport;
mod tree;
mod walk;

pub use admission::Admitted;
pub use cache::CacheOptions;
pub use credentials::{Credentials, InvalidCredentials, Login};
pub use digest::{Digest, InvalidDigest};
pub use download::{FileRef, WebLogin};
pub use error::{Cause, Error, SetupError};
pub use files::{Files, Limits, unpack_files};
pub use key::{InvalidKey, PublicKey};
pub use layer::{LayerReader, decompress};
pub use layers::{Layers, RemoteLayers};
pub use manifest::{Descriptor, Image};
pub use puller::Puller;
pub use pusher::Pusher;
pub use reference::{ImageRef, UnusableRef};
pub use settings::{PullerOptions, SettingsFile};
pub use tree::Tree;
pub use walk::{Entry, EntryKind, clean_path, walk};
