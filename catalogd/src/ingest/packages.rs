//! Which packages of a catalog are kept.

use std::collections::BTreeSet;

use olm_api::catalog::PackageFilter;

use crate::store::Digest;

/// By default, all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Packages {
    include: BTreeSet<String>,
    exclude: BTreeSet<String>,
}

impl Packages {
    /// A blob that belongs to no package is always kept.
    pub(super) fn keeps(&self, package: &str) -> bool {
        let included = self.include.is_empty() || self.include.contains(package);
        package.is_empty() || included && !self.exclude.contains(package)
    }

    /// Tells this choice from others, unless it keeps everything.
    pub fn digest(&self) -> Option<String> {
        let text = serde_json::json!([self.include, self.exclude]).to_string();
        (*self != Self::default()).then(|| Digest::of(text).to_string())
    }
}

impl From<PackageFilter> for Packages {
    fn from(PackageFilter { include, exclude }: PackageFilter) -> Self {
        Self { include: include.into_iter().collect(), exclude: exclude.into_iter().collect() }
    }
}
