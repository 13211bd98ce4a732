//! The typed model of one package.

mod bundle;
mod constraint;
mod csv;
mod icon;
mod package;
mod property;

pub use bundle::{Bundle, RelatedImage};
pub use constraint::{Constraint, Rule};
pub use csv::{Contact, DisplayMetadata, InstallMode, OwnedApi, Prerequisites};
pub use icon::{Icon, Image};
pub use package::{Channel, ChannelEntry, Deprecation, Package, Problem, Reference};
pub use property::{Gvk, PackageRequirement, PackageVersion, Property};

pub(crate) use csv::Csv;
pub(crate) use icon::from_base64;
pub(crate) use package::keep_last;

/// The `schema` values that OLM understands.
pub mod schema {
    /// A package's name, default channel, description and icon.
    pub const PACKAGE: &str = "olm.package";
    /// An upgrade graph.
    pub const CHANNEL: &str = "olm.channel";
    /// One installable version.
    pub const BUNDLE: &str = "olm.bundle";
    /// What is deprecated in a package.
    pub const DEPRECATIONS: &str = "olm.deprecations";
}
