//! Decides whether a revision may write to an object that exists.
//!
//! The decision rests on labels, annotations and names. UIDs don't survive a restore from backup.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::ResourceExt;
use olm_api::object_set::CollisionProtection;
use olm_api::{ClusterObjectSet, keys};

use crate::cluster::kinds;
use crate::family::{Family, Revision};

/// What a revision may do with an existing object.
#[derive(Debug, PartialEq, Eq)]
pub enum Claim {
    /// It is ours, or was left behind by the same package.
    Own,
    /// It was made by someone else, and may be taken over.
    Adopt,
    /// A later revision has it, or the extension that we handed it to.
    Yield,
    /// It is not ours, for this reason.
    Collide(String),
}

/// The marks on an object.
pub struct Marks<'a> {
    pub family: Option<&'a str>,
    pub package: Option<&'a str>,
    pub revision: Option<i64>,
    pub heir: Option<&'a str>,
    pub controller: Option<&'a OwnerReference>,
}

impl<'a> Marks<'a> {
    pub fn on(metadata: &'a ObjectMeta) -> Self {
        let mark = |key| {
            [&metadata.labels, &metadata.annotations].into_iter().flatten().find_map(|map| map.get(key))
        };
        let mark = |key| mark(key).map(String::as_str);
        Self {
            family: mark(keys::OWNER_NAME),
            package: mark(keys::PACKAGE_NAME),
            revision: mark(keys::REVISION).and_then(|number| number.parse().ok()),
            heir: mark(keys::HAND_OVER_TO),
            controller: metadata
                .owner_references
                .iter()
                .flatten()
                .find(|owner| owner.controller == Some(true)),
        }
    }
}

/// Whether an owner reference points at the family: at one of its sets or, as upstream's did, at its extension.
pub fn is_kin(owner: &OwnerReference, family: &Family) -> bool {
    owner.api_version.starts_with(olm_api::GROUP)
        && (owner.kind == kinds::EXTENSION.name && keys::label_value(&owner.name) == family.name
            || owner.kind == kinds::OBJECT_SET.name
                && family.sets.iter().any(|set| set.name_any() == owner.name))
}

/// Whether the object is the family's, whichever revision holds it.
pub fn belongs(marks: &Marks, family: &Family, set: &ClusterObjectSet) -> bool {
    let labelled = marks.family == Some(&family.name);
    match marks.controller {
        // A set that is gone leaves its objects to the garbage collector, or to a successor that is quicker.
        Some(owner) => is_kin(owner, family) || labelled && owner.kind == kinds::OBJECT_SET.name,
        None => labelled && marks.package.is_none_or(|package| Some(package) == set.note(keys::PACKAGE_NAME)),
    }
}

/// `is_alive` tells whether another family still has a revision in force.
pub fn claim(
    marks: &Marks,
    family: &Family,
    set: &ClusterObjectSet,
    protection: CollisionProtection,
    is_alive: impl Fn(&str) -> bool,
) -> Claim {
    if belongs(marks, family, set) {
        let holder = family.active().find(|other| Some(other.spec.revision) == marks.revision);
        let controller = marks.controller.map(|owner| &owner.name);
        let twin = family.active().find(|other| {
            other.spec.revision == set.spec.revision
                && other.name_any() != set.name_any()
                && controller == other.metadata.name.as_ref()
        });
        return match (twin, holder) {
            (Some(twin), _) => {
                Claim::Collide(format!("belongs to {}, which has the same revision number", twin.name_any()))
            }
            (_, Some(holder)) if holder.spec.revision > set.spec.revision => Claim::Yield,
            _ => Claim::Own,
        };
    }
    let other = marks.family.filter(|other| *other != family.name && is_alive(other));
    if marks.heir == Some(&family.name) && marks.controller.is_none() {
        return Claim::Own;
    }
    if other.is_some() && marks.heir == other && set.has_succeeded() {
        return Claim::Yield;
    }
    if protection == CollisionProtection::None {
        return Claim::Adopt;
    }
    match (other, marks.controller, marks.package) {
        (Some(other), _, _) => Claim::Collide(format!("belongs to {other:?}")),
        (_, Some(owner), _) => Claim::Collide(format!("is controlled by {} {}", owner.kind, owner.name)),
        (_, _, Some(package)) if Some(package) == set.note(keys::PACKAGE_NAME) => Claim::Own,
        _ if protection == CollisionProtection::IfNoController => Claim::Adopt,
        (_, _, Some(package)) => Claim::Collide(format!("was left by package {package:?}{}", way_out(set))),
        _ => Claim::Collide(format!("exists already{}", way_out(set))),
    }
}

fn way_out(set: &ClusterObjectSet) -> &'static str {
    if set.is_generated() { ": delete it, or set spec.install.adopt to take it over" } else { "" }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use CollisionProtection::{IfNoController, None as Unprotected, Prevent};
    use serde_json::json;

    use super::*;

    fn set(revision: i64) -> Arc<ClusterObjectSet> {
        let metadata = json!({"name": format!("app-{revision}"), "annotations": {keys::PACKAGE_NAME: "app"}});
        let spec =
            json!({"lifecycleState": "Active", "revision": revision, "collisionProtection": "Prevent"});
        Arc::new(serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
    }

    fn verdict(
        marks: (&str, &str, i64),
        controller: Option<(&str, &str)>,
        protection: CollisionProtection,
    ) -> String {
        let owner = controller.map(|(kind, name)| OwnerReference {
            api_version: format!("{}/v1", olm_api::GROUP),
            kind: kind.into(),
            name: name.into(),
            ..OwnerReference::default()
        });
        let marks = Marks {
            family: Some(marks.0).filter(|family| !family.is_empty()),
            package: Some(marks.1).filter(|package| !package.is_empty()),
            revision: Some(marks.2),
            heir: None,
            controller: owner.as_ref(),
        };
        let family = Family::new("app", None, vec![set(1), set(2), set(3)]);
        format!("{:?}", claim(&marks, &family, &set(2), protection, |other| other == "running"))
    }

    #[test]
    fn claims_follow_marks_controllers_and_protection() {
        let sibling = |name| Some(("ClusterObjectSet", name));
        for (why, marks, controller, protection, wanted) in [
            ("an earlier revision's", ("app", "app", 1), sibling("app-1"), Prevent, "Own"),
            ("a later revision's", ("app", "app", 3), sibling("app-3"), Prevent, "Yield"),
            ("restored without owners", ("app", "app", 3), None, Prevent, "Yield"),
            ("kept by an uninstall", ("app", "app", 9), None, Prevent, "Own"),
            ("kept under another name", ("gone", "app", 1), None, Prevent, "Own"),
            ("kept by another package", ("app", "other", 1), None, Prevent, "Collide"),
            ("a second install of the package", ("running", "app", 1), None, IfNoController, "Collide"),
            ("upstream's Helm release", ("app", "", 0), Some(("ClusterExtension", "app")), Prevent, "Own"),
            ("a stranger's", ("", "", 0), None, Prevent, "Collide"),
            ("a stranger's, to be adopted", ("", "", 0), None, IfNoController, "Adopt"),
            ("another controller's", ("", "", 0), Some(("Widget", "w")), IfNoController, "Collide"),
            ("another controller's, unprotected", ("", "", 0), Some(("Widget", "w")), Unprotected, "Adopt"),
        ] {
            let found = verdict(marks, controller, protection);
            assert!(found.starts_with(wanted), "{why}: {found}");
        }
    }
}
