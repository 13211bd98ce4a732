//! Pulls OCI images: references, registries, verified layers and the files in them.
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
//! A bundle is small enough for [`Puller::pull_files`].

mod blob;
mod cache;
mod digest;
mod error;
mod files;
mod layer;
mod manifest;
mod puller;
mod reference;
mod registry;
mod token;
mod tree;
mod walk;

pub use cache::CacheOptions;
pub use digest::{Digest, InvalidDigest};
pub use error::{Cause, Error, SetupError};
pub use files::{Files, Limits};
pub use layer::{LayerReader, decompress};
pub use manifest::{Descriptor, Image};
pub use puller::{Puller, PullerOptions};
pub use reference::{ImageRef, UnusableRef};
pub use tree::Tree;
pub use walk::{Entry, EntryKind, clean_path, walk};
