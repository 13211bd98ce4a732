//! The fate of an object: what becomes of it, given what a revision wants and what the cluster holds.
//!
//! [`fate`] is pure. The revision reconciler carries its answers out, and previews and prompts print them. Fates
//! are worked out anew before every write and are never stored, so they cover revisions of any age.
//!
//! ```text
//! wanted, absent    → Create, unless it has run already or belongs to another event     runs
//! wanted, present   → someone else's: Share if equal, or else Refuse                    claim, sharing
//!                   → ours: less the fields that others own or are left                 theirs, ignored
//!                           plus the removal of what a fresh install wouldn't have      stale
//!                           → Leave, Update, or Recreate if that loses nothing          update
//! unwanted, present → Share: hand it on; Keep: it holds data; or else Delete            sharing, data
//! ```

mod claim;
mod data;
mod fields;
mod ignored;
mod runs;
mod sharing;
mod stale;
#[cfg(test)]
mod tests;
mod theirs;
mod update;

use std::fmt;

pub use claim::{Claim, Collision, Ownership};
pub use data::{Data, disposal, may_hold_data};
use olm_api::Revision;
use olm_api::extension::DataPolicy;
use olm_api::object_set::CollisionProtection;
use olm_cluster::Target;
pub use runs::{run_key, runs_once};
use serde_json::Value;
pub use sharing::{is_install_namespace, with_suffix};
pub(crate) use theirs::would_rescale;
pub use update::{Change, Recreation, Update, fresh};

use crate::Family;

/// What becomes of an object.
#[derive(Debug)]
pub enum Fate {
    /// It is made, as this.
    Create(Value),
    /// It is changed in place.
    Update(Update),
    /// It is deleted and made again, since a field that can't change does.
    Recreate(Box<Recreation>),
    /// Nothing is written.
    Leave(Reason),
    /// It stays someone else's, or becomes so.
    Share {
        /// The other extension, or `None` for the install namespace, which is the admin's.
        with: Option<String>,
        /// The merge patch that says so, unless it does already.
        patch: Option<Value>,
    },
    /// It is no longer wanted, but stays.
    Keep(Data),
    /// It goes.
    Delete,
    /// The revision can't go on.
    Refuse(Refusal),
}

/// Why nothing is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It is as the revision says.
    Unchanged,
    /// It is not this revision's to change or to remove.
    NotOurs,
    /// A running OLM v0 maintains it, with the same effect.
    OlmV0,
    /// It is being deleted, and can be made again only after that.
    Terminating,
    /// It is being deleted on request, with the rest of the data.
    Uninstalling,
    /// It is a Job that has run, or a hook that has been cleaned up.
    Ran {
        /// Whether it completed.
        succeeded: bool,
    },
    /// It is a hook for another event.
    OtherEvent,
}

/// Why an object can't become what a revision wants. It reads as the rest of a sentence about the object.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// It exists, and is someone else's.
    Collision(Collision),
    /// Another extension uses it too, and doesn't ship the same change.
    Shared {
        /// That extension.
        with: String,
        /// The merge patch that tells it what we now want, unless it knows.
        patch: Option<Value>,
    },
    /// This field can't change in place, and recreating the object could lose data.
    Immutable(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Collision(collision) => collision.fmt(f),
            Self::Shared { with, .. } => write!(
                f,
                "is shared with {with:?}, which needs it as it is: upgrade that extension too, or uninstall it"
            ),
            Self::Immutable(field) => write!(
                f,
                "must be recreated to change {field}, and may hold data: save what you need of it, and delete it"
            ),
        }
    }
}

/// All that bears on an object's fate, besides its two states.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    /// The object.
    pub target: &'a Target,
    /// The revision that wants it, or that is being torn down.
    pub revision: &'a Revision,
    /// That revision's family.
    pub family: &'a Family,
    /// Which existing objects the revision may take.
    pub protection: CollisionProtection,
    /// The object as each earlier revision in force ships it.
    pub earlier: &'a [(Revision, Value)],
    /// Whether another family has a revision in force.
    pub is_active: &'a (dyn Fn(&str) -> bool + Sync),
    /// What takes more than the object to know.
    pub facts: &'a Facts,
}

/// What the caller has found out about an object.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The revision ships an autoscaler for it, or the cluster has one.
    pub autoscaled: bool,
    /// It is a serving certificate that the controller issues.
    pub issued: bool,
    /// The API server has refused to change this field in place.
    pub immutable: Option<String>,
    /// It is a CRD that is known to have no custom resources.
    pub empty: bool,
}

/// What becomes of an object. `wanted` is the revision's manifest of it, or `None` if the revision is being torn
/// down and no other wants it. `live` is what the cluster has, with its field managers.
pub fn fate(wanted: Option<Value>, live: Option<&Value>, situation: &Situation) -> Fate {
    match (wanted, live) {
        (Some(wanted), live) => when_wanted(wanted, live, situation),
        (None, Some(live)) => when_dropped(live, situation),
        (None, None) => Fate::Leave(Reason::Unchanged),
    }
}

fn when_wanted(wanted: Value, live: Option<&Value>, situation: &Situation) -> Fate {
    let Situation { target, revision, family, .. } = situation;
    if is_install_namespace(target, revision, family) {
        return sharing::install_namespace(wanted, live, situation);
    }
    if let Some(reason) = runs::reason_to_skip(&wanted, live, situation) {
        return Fate::Leave(reason);
    }
    let Some(live) = live else {
        if family.data_policy() == DataPolicy::Delete && target.kind.is_custom() {
            return Fate::Leave(Reason::Uninstalling);
        }
        return Fate::Create(update::fresh(wanted, situation));
    };
    let owner = Ownership::of(live);
    if revision.is_generated() && owner.is_olm_v0s(target) {
        return Fate::Leave(Reason::OlmV0);
    }
    match owner.claim(family, revision, situation.protection, situation.is_active) {
        Claim::Yield => Fate::Leave(Reason::NotOurs),
        Claim::Collide(collision) => sharing::join(&wanted, live, collision, situation),
        _ if runs::is_spent(&wanted, revision) => when_dropped(live, situation),
        _ if !live["metadata"]["deletionTimestamp"].is_null() => Fate::Leave(Reason::Terminating),
        claim => match sharing::objection(&wanted, live, &owner, situation) {
            Some(refusal) => Fate::Refuse(refusal),
            None => {
                let is_done = runs::is_done(&wanted, situation);
                match update::existing(wanted, live, &owner, claim == Claim::Adopt, situation) {
                    Fate::Recreate(_) if is_done => Fate::Leave(Reason::Unchanged),
                    fate => fate,
                }
            }
        },
    }
}

fn when_dropped(live: &Value, situation: &Situation) -> Fate {
    let Situation { target, revision, family, facts, .. } = situation;
    let owner = Ownership::of(live);
    if !owner.is_held_by(family, revision) {
        return sharing::withdraw(live, &owner, family);
    }
    sharing::hand_on(live, &owner, situation)
        .unwrap_or_else(|| disposal(&target.kind, live, facts.empty, family.data_policy()))
}
