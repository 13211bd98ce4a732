//! Whose an existing object is, and whether a revision may write to it.
//!
//! That rests on labels, annotations and names. UIDs don't survive a restore from backup.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use olm_api::object_set::CollisionProtection;
use olm_api::{Revision, keys};
use olm_cluster::{Target, kinds};
use serde::Deserialize;
use serde_json::Value;

use crate::Family;

/// What a revision may do with an existing object.
#[derive(Debug, PartialEq, Eq)]
pub enum Claim {
    /// It is ours, or was left behind by the same package.
    Own,
    /// It was made by someone else, and may be taken over.
    Adopt,
    /// A later revision has it, or the extension that we handed it to.
    Yield,
    /// It is not ours.
    Collide(Collision),
}

/// Whose an object is that a revision can't have. It reads as the rest of a sentence about the object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Collision {
    /// That of this ClusterObjectSet, which has the same revision number.
    Twin(String),
    /// That of this other family.
    Family(String),
    /// That of this controller, by kind and name.
    Controller(String, String),
    /// Nobody's, so it could be adopted.
    Unowned {
        /// The package whose uninstall left it.
        left_by: Option<String>,
        /// Whether an extension wants it, which has a field for that.
        for_extension: bool,
    },
}

impl fmt::Display for Collision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Twin(set) => write!(f, "belongs to {set}, which has the same revision number"),
            Self::Family(other) => write!(f, "belongs to {other:?}"),
            Self::Controller(kind, name) => write!(f, "is controlled by {kind} {name}"),
            Self::Unowned { left_by, for_extension } => {
                match left_by {
                    Some(package) => write!(f, "was left by package {package:?}")?,
                    None => f.write_str("exists already")?,
                }
                f.write_str(if *for_extension {
                    ": delete it, or set spec.install.adopt to take it over"
                } else {
                    ""
                })
            }
        }
    }
}

/// What an object's metadata says about whose it is.
#[derive(Clone, Debug, Default)]
pub struct Ownership {
    /// The family that holds it.
    pub family: Option<String>,
    /// That family's package.
    pub package: Option<String>,
    /// The number of the revision that wrote it last.
    pub revision: Option<i64>,
    /// The family that may take it over.
    pub heir: Option<String>,
    /// Whether it existed before its extension did.
    pub adopted: bool,
    /// The other families that use it, each with a digest of the content that it ships.
    pub sharers: BTreeMap<String, String>,
    /// Its owner references.
    pub owners: Vec<OwnerReference>,
}

impl Ownership {
    /// Reads an object.
    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self::from(&ObjectMeta {
            labels: Deserialize::deserialize(&metadata["labels"]).ok(),
            annotations: Deserialize::deserialize(&metadata["annotations"]).ok(),
            owner_references: Deserialize::deserialize(&metadata["ownerReferences"]).ok(),
            ..ObjectMeta::default()
        })
    }

    fn controller(&self) -> Option<&OwnerReference> {
        self.owners.iter().find(|owner| owner.controller == Some(true))
    }

    /// Whether the object is the family's, whichever revision holds it.
    pub fn belongs_to(&self, family: &Family, revision: &Revision) -> bool {
        let labelled = self.family.as_ref() == Some(&family.name);
        match self.controller() {
            // A set that is gone leaves its objects to the garbage collector, or to a successor that is quicker.
            Some(owner) => points_at(owner, family) || labelled && owner.kind == kinds::OBJECT_SET.name,
            None => labelled && self.package.as_deref().is_none_or(|it| Some(it) == revision.package()),
        }
    }

    /// Whether the object is the family's, and no later revision has taken it.
    pub fn is_held_by(&self, family: &Family, revision: &Revision) -> bool {
        self.belongs_to(family, revision) && self.revision.is_some_and(|number| number <= revision.number())
    }

    /// Whether the object is one that this package has left to a family, and has promised to no other.
    pub fn is_left_to(&self, family: &str, package: &str) -> bool {
        self.family.as_deref() == Some(family)
            && self.package.as_deref() == Some(package)
            && self.heir.as_deref().is_none_or(|heir| heir == family)
    }

    /// OLM v0 reconciles every OperatorCondition, whoever made it. It replaces the Role and the RoleBinding of
    /// the same name with its own, which grant what ours do and go with the OperatorCondition.
    pub(super) fn is_olm_v0s(&self, target: &Target) -> bool {
        (target.kind.is(&kinds::ROLE) || target.kind.is(&kinds::ROLE_BINDING))
            && self.owners.iter().any(|it| it.kind == "OperatorCondition" && it.name == target.name)
    }

    /// What `revision` may do with the object. `is_active` tells whether another family has a revision in force.
    pub fn claim(
        &self,
        family: &Family,
        revision: &Revision,
        protection: CollisionProtection,
        is_active: impl Fn(&str) -> bool,
    ) -> Claim {
        if self.belongs_to(family, revision) {
            let holder = family.history.active().find(|other| Some(other.number()) == self.revision);
            let twin = family.history.active().find(|other| {
                other.number() == revision.number()
                    && other.name() != revision.name()
                    && self.controller().is_some_and(|owner| owner.name == other.name())
            });
            return match (twin, holder) {
                (Some(twin), _) => Claim::Collide(Collision::Twin(twin.name().into())),
                (_, Some(holder)) if holder.number() > revision.number() => Claim::Yield,
                _ => Claim::Own,
            };
        }
        let other = self.family.as_ref().filter(|other| **other != family.name && is_active(other));
        if self.heir.as_ref() == Some(&family.name) && self.controller().is_none() {
            return Claim::Own;
        }
        if other.is_some() && self.heir.as_ref() == other && revision.has_succeeded() {
            return Claim::Yield;
        }
        if protection == CollisionProtection::None {
            return Claim::Adopt;
        }
        Claim::Collide(match (other, self.controller()) {
            (Some(other), _) => Collision::Family(other.clone()),
            (_, Some(owner)) => Collision::Controller(owner.kind.clone(), owner.name.clone()),
            _ if self.package.is_some() && self.package.as_deref() == revision.package() => {
                return Claim::Own;
            }
            _ if self.sharers.contains_key(&family.name) => return Claim::Own,
            _ if protection == CollisionProtection::IfNoController => return Claim::Adopt,
            _ => Collision::Unowned { left_by: self.package.clone(), for_extension: revision.is_generated() },
        })
    }
}

impl From<&ObjectMeta> for Ownership {
    fn from(metadata: &ObjectMeta) -> Self {
        let maps = || [&metadata.labels, &metadata.annotations].into_iter().flatten();
        let find = |key: &str| maps().find_map(|map| map.get(key)).cloned();
        let sharer = |(key, digest): (&String, &String)| {
            Some((key.strip_prefix(keys::SHARED_WITH)?.to_owned(), digest.clone()))
        };
        Self {
            family: find(keys::OWNER_NAME),
            package: find(keys::PACKAGE_NAME),
            revision: find(keys::REVISION).and_then(|number| number.parse().ok()),
            heir: find(keys::HAND_OVER_TO),
            adopted: find(keys::ADOPTED).is_some(),
            sharers: metadata.annotations.iter().flatten().filter_map(sharer).collect(),
            owners: metadata.owner_references.clone().unwrap_or_default(),
        }
    }
}

/// Whether an owner reference points at one of the family's sets or, as upstream's did, at its extension.
pub(super) fn points_at(owner: &OwnerReference, family: &Family) -> bool {
    owner.api_version.starts_with(olm_api::GROUP)
        && (owner.kind == kinds::EXTENSION.name && keys::label_value(&owner.name) == family.name
            || owner.kind == kinds::OBJECT_SET.name
                && family.history.iter().any(|it| it.name() == owner.name))
}
