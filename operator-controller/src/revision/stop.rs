//! Why a pass over a revision ended early.

use crate::cluster;

/// Why a pass over a revision ended early.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    /// Something failed that may work next time.
    #[error("{0}")]
    Retry(String),
    /// Objects exist that aren't ours.
    #[error("{0}")]
    Collision(String),
    /// An object's namespace is missing or on its way out.
    #[error("{0}")]
    NoNamespace(String),
    /// A Secret with the revision's objects is missing.
    #[error("{0}")]
    Missing(String),
    /// The revision holds an object that no revision may.
    #[error("{0}")]
    Invalid(String),
    /// The revision's Secrets can't be trusted.
    #[error("{0}")]
    Blocked(String),
}

impl Stop {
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
}

impl From<cluster::Error> for Stop {
    fn from(error: cluster::Error) -> Self {
        Self::Retry(error.to_string())
    }
}
