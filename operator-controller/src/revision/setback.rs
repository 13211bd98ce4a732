//! Why a pass over a revision ended early.

use olm_cluster::storage::Unreadable;
use olm_plan::Malformed;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Setback {
    /// A request failed, and may work next time.
    #[error(transparent)]
    Request(#[from] olm_cluster::Error),
    /// The revision's objects can't be read, or are not valid.
    #[error(transparent)]
    Content(Malformed),
    /// Objects exist that aren't ours.
    #[error("{0}")]
    Collision(String),
    /// An object's namespace is missing or on its way out.
    #[error("namespace {0:?} doesn't exist or is being deleted: create it")]
    NoNamespace(String),
    /// An object can't be written as things are.
    #[error("{0}")]
    Refused(String),
    /// These objects are on their way out.
    #[error("waiting for the deletion of {}", .0.join(", "))]
    AwaitingDeletion(Vec<String>),
}

impl Setback {
    /// Two failures of one phase. Collisions are listed together, since they are usually resolved together.
    pub fn and(self, next: Self) -> Self {
        match (self, next) {
            (Self::Collision(first), Self::Collision(next)) => Self::Collision(format!("{first}; {next}")),
            (_, next @ Self::NoNamespace(_)) => next,
            (first, _) => first,
        }
    }

    pub fn in_phase(self, phase: &str) -> Self {
        match self {
            Self::Collision(list) => {
                Self::Collision(format!("revision object collisions in phase {phase:?}: {list}"))
            }
            other => other,
        }
    }

    /// Whether a Secret with the revision's objects is gone.
    pub fn lacks_content(&self) -> bool {
        matches!(self, Self::Content(Malformed::Unreadable(Unreadable::NoSecret(_) | Unreadable::NoKey(_))))
    }

    /// Whether the revision's Secrets can't be trusted, so that trying again is of no use.
    pub fn is_final(&self) -> bool {
        use Unreadable::{Corrupt, Mutable};
        matches!(self, Self::Content(Malformed::Changed(_) | Malformed::Unreadable(Mutable(_) | Corrupt(_))))
    }
}

impl From<Malformed> for Setback {
    fn from(error: Malformed) -> Self {
        match error {
            Malformed::Unreadable(Unreadable::Request(error)) => Self::Request(error),
            error => Self::Content(error),
        }
    }
}

impl From<Unreadable> for Setback {
    fn from(error: Unreadable) -> Self {
        Malformed::from(error).into()
    }
}
