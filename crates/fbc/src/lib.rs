//! File-based catalogs: the model, JSON and YAML reading, validation and templates.
//!
//! Upstream reads catalogs with Go's libraries, so this crate follows their rules: how YAML scalars
//! resolve, how numbers and strings are written back, and that keys match in any case.
//!
//! ```
//! use olm_fbc::{Limits, Package, blobs};
//!
//! let yaml = "schema: olm.package\nname: etcd\ndefaultChannel: stable\n";
//! let mut lines = Vec::new();
//! for blob in blobs(yaml.as_bytes(), Limits::default()) {
//!     lines.extend(blob?.json);
//! }
//! assert_eq!(lines, b"{\"defaultChannel\":\"stable\",\"name\":\"etcd\",\"schema\":\"olm.package\"}\n");
//! assert_eq!(Package::from_lines("etcd", &lines)?.default_channel, "stable");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod decode;
pub mod helm;
mod model;
mod read;
mod search;
mod summary;
mod template;
mod validate;
mod version;
mod view;

pub use decode::DecodeError;
pub use model::*;
pub use read::{
    Blob, Budget, Cause, Error, Limits, Piece, Reader, Stray, YamlText, blobs, documents, footprint,
};
pub use search::{Hit, search};
pub use summary::{ChannelSummary, Summary, SummaryBuilder};
pub use template::{RenderedBundle, Template, TemplateError};
pub use validate::{Grammars, Outline, Place, Violation};
pub use version::lenient_version;
pub use view::resolve_view;
