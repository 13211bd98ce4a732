//! Every extension as resolution sees it, kept current one member at a time.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use kube::ResourceExt;
use olm_api::{ClusterExtension, keys};
use olm_resolve::{Failure, FailureKind, Member, Members, Release, SpecRange, Version};
use parking_lot::Mutex;

use super::{Stop, Subject};
use crate::context::Context;
use crate::family::Family;

#[derive(Default)]
pub struct Roster {
    members: Mutex<Arc<Members>>,
    /// The messages of operators that refuse upgrades, by family.
    pub refusals: Mutex<HashMap<String, String>>,
    /// The release that a source other than a catalog was last found to name, by family.
    pub identified: Mutex<HashMap<String, Arc<Release>>>,
    /// Held while a choice that bears on other extensions is confirmed and written.
    pub agreement: tokio::sync::Mutex<()>,
}

impl Roster {
    pub fn members(&self) -> Arc<Members> {
        self.members.lock().clone()
    }

    /// Reads one family anew, and returns the families whose plans may change with it.
    pub fn update(&self, context: &Context, family: &str, extension: &ClusterExtension) -> BTreeSet<String> {
        let name = extension.name_any();
        // The family is read under the lock, so that the last update to finish has the newest state.
        let mut members = self.members.lock();
        let mut linked: BTreeSet<_> = olm_resolve::linked(&name, &members).into_iter().collect();
        match self.member(&context.family(family)) {
            Some(member) => Arc::make_mut(&mut members).insert(member),
            None => {
                self.refusals.lock().remove(family);
                self.identified.lock().remove(family);
                Arc::make_mut(&mut members).remove(&name);
            }
        }
        linked.extend(olm_resolve::linked(&name, &members));
        linked.iter().map(|name| keys::label_value(name)).collect()
    }

    fn member(&self, family: &Family) -> Option<Member> {
        let mut extension = family.extension.clone()?;
        if let Some(version) = restored_version(family)
            && let Some(filter) = &mut Arc::make_mut(&mut extension).spec.source.catalog
        {
            (filter.version, filter.channels) = (Some(version.to_string()), Vec::new());
        }
        let mut member = Member::new(extension, family.sets.iter().map(|set| &**set));
        member.not_upgradeable = self.refusals.lock().get(&family.name).cloned();
        self.identified.lock().get(&family.name).inspect(|release| member.supply(release));
        Some(member)
    }
}

/// Whether the spec's version range admits a version.
pub fn admits(extension: &ClusterExtension, version: &Version) -> bool {
    let range = extension.spec.source.catalog.as_ref().and_then(|filter| filter.version.as_deref());
    range.is_none_or(|range| range.parse::<SpecRange>().is_ok_and(|range| range.contains(version.number())))
}

/// The version that ran before a restore from backup, until a revision runs again. Without it, an extension
/// that is restored before its revisions would take what it asks for, past all edges and approvals.
pub fn restored_version(family: &Family) -> Option<Version> {
    let extension = family.extension.as_ref().filter(|_| family.installed().is_none())?;
    extension.annotations().get(keys::INSTALLED_VERSION)?.parse().ok()
}

/// A failure to resolve, with the way out if a restore is the cause.
pub(super) fn explain(subject: &Subject, mut failure: Failure) -> Stop {
    if let Some(version) =
        restored_version(&subject.family()).filter(|_| failure.kind != FailureKind::CatalogDown)
    {
        failure.message += &format!(
            "; version {version} was installed before: restore its revisions, or remove the annotation {}",
            keys::INSTALLED_VERSION,
        );
    }
    Stop::Unresolved(failure)
}
