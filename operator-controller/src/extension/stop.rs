//! Why a pass over an extension ended early, by what should happen next.

use std::time::Duration;

use olm_resolve::{Failure, FailureKind, Release};

use crate::queue::Next;
use crate::{cluster, revision};

/// Why a pass over an extension ended early.
#[derive(Clone, Debug)]
pub enum Stop {
    /// Something failed that may work next time.
    Retry(String),
    /// No bundle could be chosen.
    Unresolved(Failure),
    /// The account in `actAs` lacks these permissions.
    Forbidden(String, Vec<String>),
    /// What upstream installed can't be made out.
    Unreadable(String),
    /// Other extensions must move first.
    Wait(String),
    /// The configuration doesn't suit the bundle.
    InvalidConfiguration(String),
    /// Nothing can be done until a resource changes.
    Blocked(String),
    Paused,
}

impl Stop {
    /// Names the bundle in the message, as upstream does.
    pub fn about(self, release: &Release) -> Self {
        let name = |cause| {
            format!(
                "error for resolved bundle {:?} with version \"{}\": {cause}",
                release.name, release.version
            )
        };
        match self {
            Self::Retry(cause) => Self::Retry(name(cause)),
            Self::Forbidden(cause, missing) => Self::Forbidden(name(cause), missing),
            Self::InvalidConfiguration(cause) => Self::InvalidConfiguration(name(cause)),
            Self::Blocked(cause) => Self::Blocked(name(cause)),
            other => other,
        }
    }

    pub fn next(&self) -> Next {
        match self {
            Self::Unresolved(failure) if failure.kind == FailureKind::CatalogDown => {
                Next::Retry(Duration::from_secs(30))
            }
            Self::Retry(_)
            | Self::Unreadable(_)
            | Self::Unresolved(_)
            | Self::Forbidden(..)
            | Self::Wait(_) => Next::Retry(Duration::from_secs(120)),
            Self::InvalidConfiguration(_) | Self::Blocked(_) | Self::Paused => Next::OnChange,
        }
    }
}

impl From<cluster::Error> for Stop {
    fn from(error: cluster::Error) -> Self {
        Self::Retry(error.to_string())
    }
}

impl From<revision::Stop> for Stop {
    fn from(stop: revision::Stop) -> Self {
        Self::Retry(stop.to_string())
    }
}
