//! Extensions that name their content themselves. To planning, that is a package with a single bundle.

use std::sync::Arc;

use olm_api::extension::{PLAIN_MANIFESTS, Source};

use crate::member::short_digest;
use crate::{Member, Package, Release};

impl Release {
    /// The release of the bundle or the manifests that `source` names, given their catalog entry.
    pub fn direct(source: &Source, entry: &olm_fbc::Bundle) -> Result<Self, String> {
        let release = Self::new("", entry).map_err(|error| format!("its version is unusable: {error}"))?;
        let asked = source.direct().map_or("", |direct| &direct.package_name);
        if release.package != asked {
            return Err(format!("it belongs to package {:?}, but packageName is {asked:?}", release.package));
        }
        Ok(Self { catalog: None, source: digest(source), ..release })
    }

    /// Whether its image holds plain manifests, and no registry+v1 bundle.
    pub fn is_plain(&self) -> bool {
        let (property, plain) = PLAIN_MANIFESTS;
        self.properties.other.iter().any(|(kind, value)| kind == property && value.trim_matches('"') == plain)
    }
}

impl Member {
    /// Whether the spec names content that has to be read, and given to [`supply`](Self::supply), before a plan.
    pub fn awaits_content(&self) -> bool {
        self.spec().source.direct().is_some() && self.direct.is_none()
    }

    /// Takes a release as what the spec names, if it was made from the very same source.
    pub fn supply(&mut self, release: &Arc<Release>) {
        if self.awaits_content() && release.source == digest(&self.spec().source) {
            self.direct = Some(Arc::new(Package::of_one(release.clone())));
        }
    }

    /// A revision from the same source spares reading it, so that neither a restart nor a lost source changes
    /// anything. Only a return to a tag looks it up anew.
    pub(crate) fn recall_content(&mut self) {
        let Some(direct) = self.spec().source.direct() else { return };
        let is_pinned = direct.image.as_ref().is_none_or(|image| image.ref_.contains('@'));
        let earlier = self.retained.iter().filter(|_| is_pinned);
        let known: Vec<_> = self.rolling.iter().chain(&self.installed).chain(earlier).cloned().collect();
        known.iter().for_each(|release| self.supply(release));
    }
}

/// None for a catalog.
pub(crate) fn digest(source: &Source) -> Option<String> {
    source.direct().map(|_| short_digest(&serde_json::json!(source).to_string()))
}
