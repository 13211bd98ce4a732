//! A family is the revisions that share an owner-name label, and the extension of that name if there is one.

use std::cmp::Reverse;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use olm_api::conditions::{self, Condition};
use olm_api::object_set::{Account, LifecycleState};
use olm_api::{ClusterExtension, ClusterObjectSet, keys};

use crate::cluster::{Target, kinds};

pub const SUCCEEDED: &str = "Succeeded";
pub const FAILED: &str = "Failed";

/// One family, as the mirrors showed it at one moment.
pub struct Family {
    pub name: String,
    pub extension: Option<Arc<ClusterExtension>>,
    /// Newest first.
    pub sets: Vec<Arc<ClusterObjectSet>>,
}

impl Family {
    pub fn new(
        name: &str,
        extension: Option<Arc<ClusterExtension>>,
        mut sets: Vec<Arc<ClusterObjectSet>>,
    ) -> Self {
        sets.sort_by_key(|set| Reverse(set.spec.revision));
        Self { name: name.to_owned(), extension, sets }
    }

    /// The sets that are in force, newest first.
    pub fn active(&self) -> impl Iterator<Item = &Arc<ClusterObjectSet>> {
        self.sets.iter().filter(|set| set.is_active())
    }

    pub fn installed(&self) -> Option<&Arc<ClusterObjectSet>> {
        self.active().find(|set| set.has_succeeded())
    }

    /// The newest set, while it hasn't finished.
    pub fn rolling(&self) -> Option<&Arc<ClusterObjectSet>> {
        self.active().next().filter(|set| !set.has_succeeded())
    }

    pub fn is_paused(&self) -> bool {
        self.extension.as_ref().is_some_and(|e| e.spec.paused && e.metadata.deletion_timestamp.is_none())
    }

    /// Whose rights a set is written with. A change on the extension applies to all its revisions at once.
    pub fn account(&self, set: &ClusterObjectSet) -> Option<Account> {
        match &self.extension {
            Some(extension) if set.is_generated() => account_of(extension),
            _ => set.spec.act_as.clone(),
        }
    }
}

pub fn account_of(extension: &ClusterExtension) -> Option<Account> {
    let service_account = extension.spec.act_as.as_ref()?.service_account.clone();
    Some(Account { namespace: extension.spec.namespace.clone(), service_account })
}

pub fn of_extension(extension: &ClusterExtension) -> String {
    keys::label_value(&extension.name_any())
}

/// A set without the label is a family by itself, under a name that no extension can have.
pub fn of_set(set: &ClusterObjectSet) -> String {
    let own = || keys::label_value(&format!("set_{}", set.name_any()));
    set.labels().get(keys::OWNER_NAME).cloned().unwrap_or_else(own)
}

/// What a ClusterObjectSet's metadata and status say about it.
pub trait Revision {
    fn note(&self, key: &str) -> Option<&str>;
    fn conditions(&self) -> &[Condition];
    fn is_active(&self) -> bool;
    fn has_succeeded(&self) -> bool;
    /// Whether an extension made it, and not a person.
    fn is_generated(&self) -> bool;
    fn target(&self) -> Target;
    fn as_owner(&self) -> OwnerReference;
}

impl Revision for ClusterObjectSet {
    fn note(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    fn conditions(&self) -> &[Condition] {
        self.status.as_ref().map_or(&[], |status| &status.conditions)
    }

    fn is_active(&self) -> bool {
        self.spec.lifecycle_state == LifecycleState::Active && self.metadata.deletion_timestamp.is_none()
    }

    fn has_succeeded(&self) -> bool {
        let outcome = self.note(keys::OUTCOME);
        outcome
            .map_or_else(|| conditions::is_true(self.conditions(), conditions::SUCCEEDED), |o| o == SUCCEEDED)
    }

    fn is_generated(&self) -> bool {
        self.labels().get(keys::OWNER_KIND).is_some_and(|kind| *kind == kinds::EXTENSION.name)
    }

    fn target(&self) -> Target {
        kinds::OBJECT_SET.object("", &self.name_any())
    }

    /// Without `blockOwnerDeletion`, which would take rights on the set from whoever writes the dependent.
    fn as_owner(&self) -> OwnerReference {
        OwnerReference { controller: Some(true), ..self.owner_ref(&()).unwrap_or_default() }
    }
}
