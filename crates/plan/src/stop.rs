//! Why an extension can't move on.

use std::sync::Arc;

use olm_bundle::InvalidBundle;
use olm_cluster::storage::Unreadable;
use olm_resolve::{Failure, Release};

use crate::Findings;

/// Why planning, or carrying out a plan, ended early.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Stop {
    /// A request to the API server failed.
    #[error(transparent)]
    Request(#[from] olm_cluster::Error),
    /// No bundle could be chosen.
    #[error(transparent)]
    Unresolved(#[from] Failure),
    /// An image can't be pulled, or is not trusted.
    #[error(transparent)]
    Image(#[from] olm_image::Error),
    /// The signature policy admits nothing that is unsigned, as an archive is.
    #[error(transparent)]
    Unsigned(olm_image::Cause),
    /// A bundle can't be installed.
    #[error(transparent)]
    Bundle(Arc<InvalidBundle>),
    /// Helm is missing, or has passed a limit.
    #[error(transparent)]
    Helm(olm_helm::Error),
    /// A revision's objects can't be read.
    #[error(transparent)]
    Content(#[from] Unreadable),
    /// The checks of a new revision refuse it.
    #[error("{0}")]
    Refused(Findings),
    /// Something that the spec names is missing or wrong, and may be put right without a change to the spec.
    #[error("{0}")]
    Unavailable(String),
    /// The configuration doesn't suit the bundle.
    #[error("{0}")]
    InvalidConfiguration(String),
    /// Nothing can be done until a resource changes.
    #[error("{0}")]
    Blocked(String),
    /// What upstream installed can't be made out.
    #[error("can't take over what was installed before, so nothing is changed: {0}")]
    Takeover(String),
    /// Other extensions, or Kubernetes, must move first.
    #[error("{0}")]
    Wait(String),
    /// An action or a provider is waited for, and a watch tells when that ends. What is installed is none the worse.
    #[error("{0}")]
    Awaited(String),
    /// The extension is paused.
    #[error("Nothing is changed or repaired until spec.paused is removed")]
    Paused,
    /// One of the others, in upstream's words for a failure that concerns a bundle.
    #[error("error for resolved bundle {name:?} with version {version:?}: {cause}")]
    ForBundle {
        /// The bundle.
        name: String,
        /// Its version.
        version: String,
        /// What went wrong.
        #[source]
        cause: Box<Stop>,
    },
}

impl Stop {
    /// Names the bundle that a failure concerns.
    #[must_use]
    pub fn about(self, release: &Release) -> Self {
        match self {
            Self::Unresolved(_)
            | Self::Wait(_)
            | Self::Awaited(_)
            | Self::Paused
            | Self::ForBundle { .. } => self,
            cause => Self::ForBundle {
                name: release.name.clone(),
                version: release.version.to_string(),
                cause: cause.into(),
            },
        }
    }

    /// The failure itself, without the bundle that it concerns.
    pub fn cause(&self) -> &Self {
        if let Self::ForBundle { cause, .. } = self { cause } else { self }
    }

    /// Whether whoever planned could not reach something, which says nothing about whether the controller can.
    pub fn is_lack_of_access(&self) -> bool {
        use olm_image::Cause::{Denied, NotFound, Protocol, Refused, Transport};
        match self.cause() {
            Self::Request(error) | Self::Content(Unreadable::Request(error)) => error.is_forbidden(),
            Self::Image(error) => {
                matches!(error.cause(), Transport(_) | NotFound(_) | Denied(_) | Refused(..) | Protocol(_))
            }
            Self::Helm(error) => matches!(error, olm_helm::Error::Missing | olm_helm::Error::Unreachable(_)),
            _ => false,
        }
    }
}

impl From<InvalidBundle> for Stop {
    fn from(error: InvalidBundle) -> Self {
        Self::Bundle(error.into())
    }
}

impl From<olm_helm::Error> for Stop {
    fn from(error: olm_helm::Error) -> Self {
        match error {
            olm_helm::Error::Failed(_) => Self::InvalidConfiguration(error.to_string()),
            _ => Self::Helm(error),
        }
    }
}
