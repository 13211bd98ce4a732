//! A family: the revisions that share an owner-name label, and the extension of that name if there is one.

use std::sync::Arc;

use kube::ResourceExt;
use olm_api::extension::DataPolicy;
use olm_api::object_set::Account;
use olm_api::{ClusterExtension, History, Revision, keys};
use olm_resolve::{Release, SpecRange, Version};

/// One family, at one moment.
#[derive(Clone, Debug)]
pub struct Family {
    /// The value of the label.
    pub name: String,
    /// Revisions that a person wrote have none, and neither have those that `--cascade=orphan` left.
    pub extension: Option<Arc<ClusterExtension>>,
    /// Its revisions.
    pub history: History,
}

impl Family {
    /// One with neither an extension nor revisions.
    pub fn empty(name: &str) -> Self {
        Self { name: name.into(), extension: None, history: History::default() }
    }

    /// The name of an extension's family.
    pub fn name_of(extension: &ClusterExtension) -> String {
        keys::label_value(&extension.name_any())
    }

    /// The label selector for its revisions and objects.
    pub fn selector(&self) -> String {
        format!("{}={}", keys::OWNER_NAME, self.name)
    }

    /// Whether nothing is to be changed or repaired. A pause doesn't hold up an uninstall.
    pub fn is_paused(&self) -> bool {
        self.extension.as_ref().is_some_and(|e| e.spec.paused && e.metadata.deletion_timestamp.is_none())
    }

    /// What becomes of data now. It goes only during an uninstall that asks for that.
    pub fn data_policy(&self) -> DataPolicy {
        let leaving = self.extension.as_ref().filter(|it| it.metadata.deletion_timestamp.is_some());
        leaving.map(|extension| extension.spec.data_policy()).unwrap_or_default()
    }

    /// Whose rights a revision is written with. A change on the extension applies to all its revisions at once.
    pub fn account(&self, revision: &Revision) -> Option<Account> {
        match &self.extension {
            Some(extension) if revision.is_generated() => extension.spec.account(),
            _ => revision.spec.act_as.clone(),
        }
    }

    /// The bundle of the installed revision.
    pub fn installed_release(&self) -> Option<Release> {
        Release::from_annotations(self.history.installed()?.annotations())
    }

    /// The number of the next revision. After a restore, the installed one is made again under its own number, so
    /// that the two can't compete.
    pub fn next_number(&self) -> i64 {
        let recorded = self.extension.as_ref().and_then(|it| it.annotations().get(keys::INSTALLED_REVISION));
        let recorded = recorded.and_then(|number| number.parse::<i32>().ok()).unwrap_or(1);
        self.history.first().map_or(1, |newest| newest.number().saturating_add(1)).max(recorded.into())
    }

    /// The version that ran before a restore from backup, until a revision runs again. Without it, an extension
    /// that is restored before its revisions would take what it asks for, past all edges and approvals.
    pub fn restored_version(&self) -> Option<Version> {
        let extension = self.extension.as_ref().filter(|_| self.history.installed().is_none())?;
        extension.annotations().get(keys::INSTALLED_VERSION)?.parse().ok()
    }

    /// The version that the spec wants installed first, until a revision runs.
    pub fn starting_version(&self) -> Option<Version> {
        let extension = self.extension.as_ref().filter(|_| self.history.installed().is_none())?;
        let filter = extension.spec.source.catalog.as_ref()?;
        let version: Version = filter.starting_version.as_ref()?.parse().ok()?;
        let admits =
            |range: &String| range.parse::<SpecRange>().is_ok_and(|it| it.contains(version.number()));
        filter.version.as_ref().is_none_or(admits).then_some(version)
    }

    /// The kinds of which earlier revisions have left objects, as group and kind.
    pub fn kept_kinds(&self) -> impl Iterator<Item = (&str, &str)> {
        let recorded = self.extension.iter().filter_map(|it| it.annotations().get(keys::KEPT_KINDS));
        recorded.flat_map(|kinds| kinds.split(',')).filter_map(|kind| kind.split_once('/'))
    }
}
