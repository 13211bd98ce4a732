//! Extensions, each together with what its revisions say about it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;

use olm_api::extension::{CatalogFilter, ClusterExtensionSpec, DependencyStatus};
use olm_api::revision::Standing;
use olm_api::{ClusterExtension, History, Revision, conditions, keys};

use crate::release::{short_digest, source_digest};
use crate::{Package, Release, Version};

/// An extension, as resolution sees it.
#[derive(Clone, Debug)]
pub struct Member {
    /// The resource.
    pub extension: Arc<ClusterExtension>,
    /// The release of the newest revision that succeeded.
    pub installed: Option<Arc<Release>>,
    /// The release of a newer revision that is still rolling out.
    pub rolling: Option<Arc<Release>>,
    /// Releases of earlier revisions that succeeded, newest first.
    pub retained: Vec<Arc<Release>>,
    /// Versions that were rolled back and have not been asked for anew, newest revision first.
    pub failed: Vec<Version>,
    /// Whether dependents may start: it is Ready, or runs well while a change of version is held.
    pub ready: bool,
    /// The message of the operator's `Upgradeable=False` condition.
    pub not_upgradeable: Option<String>,
    /// For a source other than a catalog: its content, once that is known, as a package with a single bundle.
    pub direct: Option<Arc<Package>>,
}

impl Member {
    /// Reads an extension and its revisions.
    pub fn new(extension: Arc<ClusterExtension>, history: &History) -> Self {
        let mut member = Self {
            ready: extension
                .status
                .as_ref()
                .is_some_and(|s| conditions::is_true(&s.conditions, conditions::READY)),
            extension,
            installed: None,
            rolling: None,
            retained: Vec::new(),
            failed: Vec::new(),
            not_upgradeable: None,
            direct: None,
        };
        for (age, revision) in history.iter().enumerate() {
            member.record(revision, history.standing(revision), age == 0);
        }
        member.recall_content();
        member
    }

    fn record(&mut self, revision: &Revision, standing: Standing, is_newest: bool) {
        let release = revision.metadata.annotations.as_ref().and_then(Release::from_annotations);
        // A revision that outlived an extension of the same name may be of another package.
        let Some(release) = release.filter(|release| release.package == self.package()) else { return };
        match standing {
            Standing::Installed => {
                self.installed = Some(release.into());
                self.ready |= is_newest
                    && revision.condition(conditions::AVAILABLE).is_some_and(|it| it.status == "True");
            }
            Standing::Superseded => self.retained.push(release.into()),
            Standing::Failed if revision.failed_request() == Some(&request_digest(self.spec())) => {
                self.failed.push(release.version);
            }
            Standing::RollingOut => self.rolling = Some(release.into()),
            Standing::Failed | Standing::Abandoned => {}
        }
    }

    /// Whether the spec names content that has to be read, and given to [`supply`](Self::supply), before a plan.
    pub fn awaits_content(&self) -> bool {
        self.spec().source.direct().is_some() && self.direct.is_none()
    }

    /// Takes a release as what the spec names, if it was made from the very same source.
    pub fn supply(&mut self, release: &Arc<Release>) {
        if self.awaits_content() && release.is_from(&self.spec().source) {
            self.direct = Some(Arc::new(Package::of_one(release.clone())));
        }
    }

    /// Takes the content from a revision that was made from the same source, so that the image need not be pulled
    /// again after a restart. A retained revision counts only for a digest, since a tag may have moved since.
    fn recall_content(&mut self) {
        let Some(direct) = self.spec().source.direct() else { return };
        let is_pinned = direct.image.as_ref().is_none_or(|image| image.ref_.contains('@'));
        let earlier = self.retained.iter().filter(|_| is_pinned);
        let known: Vec<_> = self.rolling.iter().chain(&self.installed).chain(earlier).cloned().collect();
        known.iter().for_each(|release| self.supply(release));
    }

    /// The release that the extension runs or is about to.
    pub fn current(&self) -> Option<&Arc<Release>> {
        let abandoned =
            |release: &Release| self.installed.is_some() && self.failed.contains(&release.version);
        self.rolling.as_ref().filter(|release| !abandoned(release)).or(self.installed.as_ref())
    }

    /// Whether the extension exists only because others need it.
    pub fn is_automatic(&self) -> bool {
        let labels = self.extension.metadata.labels.as_ref();
        labels.and_then(|labels| labels.get(keys::AUTOMATIC)).is_some_and(|value| value == "true")
    }

    pub(crate) fn name(&self) -> &str {
        self.extension.metadata.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn spec(&self) -> &ClusterExtensionSpec {
        &self.extension.spec
    }

    pub(crate) fn package(&self) -> &str {
        self.spec().package()
    }

    pub(crate) fn filter(&self) -> Option<&CatalogFilter> {
        self.spec().source.catalog.as_ref()
    }

    /// The release's catalog, if it is not the installed bundle's.
    pub(crate) fn other_catalog<'a>(&self, release: &'a Release) -> Option<&'a String> {
        let installed = self.installed.as_ref().and_then(|installed| installed.catalog.as_ref());
        release.catalog.as_ref().filter(|catalog| Some(*catalog) != installed)
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.extension.metadata.deletion_timestamp.is_some()
    }

    /// The releases whose objects may be on the cluster.
    pub(crate) fn live(&self) -> impl Iterator<Item = &Arc<Release>> {
        self.installed.iter().chain(&self.rolling)
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.extension.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// The extensions that this one was created for.
    pub(crate) fn required_by(&self) -> impl Iterator<Item = &str> {
        self.annotation(keys::REQUIRED_BY).into_iter().flat_map(|names| names.split(',')).map(str::trim)
    }

    /// Whether its releases, its status or its annotations mention other extensions.
    pub(crate) fn refers_to_others(&self) -> bool {
        self.live().any(|release| !release.properties.requires.is_empty())
            || !self.published_dependencies().is_empty()
            || self.required_by().next().is_some()
    }

    pub(crate) fn published_dependencies(&self) -> &[DependencyStatus] {
        self.extension.status.as_ref().map_or(&[], |status| &status.dependencies)
    }
}

/// Every extension of the cluster. It reads as a map by name.
#[derive(Clone, Debug, Default)]
pub struct Members {
    all: BTreeMap<String, Arc<Member>>,
    /// The names of those that refer to others. Most don't, so planning for one need not look at them all.
    referring: BTreeSet<String>,
}

impl Members {
    /// Adds the member, or replaces the one of its name.
    pub fn insert(&mut self, member: Member) {
        let name = member.name().to_owned();
        if member.refers_to_others() {
            self.referring.insert(name.clone());
        } else {
            self.referring.remove(&name);
        }
        self.all.insert(name, member.into());
    }

    /// Removes the member of this name, if there is one.
    pub fn remove(&mut self, name: &str) {
        self.referring.remove(name);
        self.all.remove(name);
    }

    pub(crate) fn referring(&self) -> impl Iterator<Item = &Member> {
        self.referring.iter().filter_map(|name| self.all.get(name)).map(Arc::as_ref)
    }
}

impl Deref for Members {
    type Target = BTreeMap<String, Arc<Member>>;

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

impl FromIterator<Member> for Members {
    fn from_iter<I: IntoIterator<Item = Member>>(all: I) -> Self {
        let mut members = Self::default();
        all.into_iter().for_each(|member| members.insert(member));
        members
    }
}

/// A digest of the fields by which a user asks for a version. A failed revision records it, and its version
/// stays excluded while the digest is the same.
pub fn request_digest(spec: &ClusterExtensionSpec) -> String {
    let filter = spec.source.catalog.as_ref().map(|filter| (&filter.version, &filter.channels));
    let approved = spec.upgrade.as_ref().and_then(|upgrade| upgrade.approved_version.as_ref());
    let direct = source_digest(&spec.source).unwrap_or_default();
    short_digest(&format!("{}{direct}", serde_json::json!([filter, approved])))
}
