//! The two dialects of version ranges: one that users write, and one that catalogs do.

mod catalog;
mod spec;

pub use catalog::CatalogRange;
pub use spec::SpecRange;

/// Text that is not a range of the dialect that was expected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a version range")]
pub struct RangeError(String);
