//! What planning answers.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use olm_api::extension::{DependencyStatus, VersionNote};

use crate::{Deprecations, NewExtension, Release, Request};

/// The result of one call to [`plan`](crate::plan).
#[derive(Debug)]
pub enum Step {
    /// Add the answers to these requests to [`Fetched`](crate::Fetched), and call again.
    Fetch(Vec<Request>),
    /// The answer.
    Done(Box<Resolution>),
}

/// A plan or a failure, with what could change it.
#[derive(Clone, Debug)]
pub struct Resolution {
    /// What to do. After a failure, whatever is installed or rolling out is left as it is.
    pub result: Result<Decision, Failure>,
    /// The (catalog, package) pairs that were read.
    pub consulted: BTreeSet<(String, String)>,
    /// The other extensions that took part. A change to one of them calls for a new plan.
    pub group: BTreeSet<String>,
    /// When the answer may change with the clock alone.
    pub recheck_at: Option<Timestamp>,
}

/// What an extension should run, and all that its status says about the choice.
#[derive(Clone, Debug)]
pub struct Decision {
    /// The release to run, once `wait_for` is empty.
    pub release: Arc<Release>,
    /// Whether `release` is what the spec asks for, and not a stop on the way or a version to move on from.
    pub satisfies_spec: bool,
    /// Why the catalogs couldn't be searched for upgrades. `release` is then the one that already runs.
    pub problem: Option<Failure>,
    /// For `status.availableUpgrade`.
    pub offer: Option<Offer>,
    /// With the CatalogPath policy: the versions still to be installed, in order.
    pub path: Vec<String>,
    /// Missing dependencies, direct or not. Create them in this order, which has dependents first.
    pub create: Vec<NewExtension>,
    /// The extensions that `release` needs directly. Other extensions' plans read this list from status.
    pub dependencies: Vec<DependencyStatus>,
    /// The extensions that must be Ready, at a suitable version, before a revision of `release` is made.
    pub wait_for: Vec<String>,
    /// CRDs that `release` may take from another extension, whose next version drops them.
    pub handovers: Vec<Handover>,
    /// The newest few versions that were not chosen.
    pub passed_over: Vec<VersionNote>,
    /// For `status.newest`.
    pub newest: Option<olm_api::extension::Newest>,
    /// For `status.warnings`.
    pub warnings: Vec<String>,
    /// What the catalog says, unless none could be read.
    pub deprecations: Option<Deprecations>,
}

/// A CRD that changes hands.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handover {
    /// The extension that owns it now.
    pub from: String,
    /// Its API group.
    pub group: String,
    /// Its kind.
    pub kind: String,
}

/// An upgrade that has not started.
///
/// Under `OnPermissionChange`, an offer that is published without `addedPermissions` counts as approved. So
/// compute them before publishing an offer, or publish none.
#[derive(Clone, Debug)]
pub struct Offer {
    /// Where it leads: with the CatalogPath policy, the end of the path.
    pub release: Arc<Release>,
    /// The releases that would run on the way there.
    pub via: Vec<Arc<Release>>,
    /// The catalog of `release`, if it is not the installed bundle's.
    pub catalog: Option<String>,
    /// What it waits for.
    pub hold: Hold,
}

/// Why an upgrade has not started. Its `Display` is the message for status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Nothing holds it any more. It stays in status until its revision exists, because `OnPermissionChange` reads
    /// its approval from there.
    Cleared,
    /// This extension is paused: the upgrade's own, or one that it was installed for.
    Paused(String),
    /// It needs `spec.upgrade.approvedVersion`.
    Approval,
    /// It is a chart's next major version, and so needs that too, or a range that has it.
    Major,
    /// It comes from this other catalog, and so needs `spec.upgrade.approvedCatalog` or a new selector.
    Catalog(String),
    /// The maintenance window is closed.
    Window {
        /// When it opens next.
        opens: Timestamp,
    },
    /// The maintenance window can't be read.
    InvalidWindow(String),
    /// The operator says that it can't be upgraded now.
    OperatorCondition(String),
    /// It needs these packages, which the `Require` policy leaves to the user to install.
    Missing(Vec<String>),
    /// It would leave a requirement unmet, its own or a dependent's.
    Requirement(String),
    /// The cluster doesn't suit it.
    Cluster(String),
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cleared => write!(f, "approved"),
            Self::Paused(name) => write!(f, "extension {name:?} is paused"),
            Self::Approval => {
                write!(f, "waiting for approval: set spec.upgrade.approvedVersion to this version")
            }
            Self::Major => write!(
                f,
                "waiting for approval of a new major version: read the chart's upgrade notes, and set \
                 spec.upgrade.approvedVersion to this version"
            ),
            Self::Catalog(name) => write!(
                f,
                "waiting for approval of the move to catalog {name:?}: set spec.upgrade.approvedCatalog to it, \
                 or change the selector"
            ),
            Self::Window { opens } => write!(f, "waiting for the maintenance window, which opens at {opens}"),
            Self::InvalidWindow(cause) => write!(f, "the maintenance window is invalid: {cause}"),
            Self::OperatorCondition(message) => {
                write!(f, "the operator reports Upgradeable=False: {message}")
            }
            Self::Missing(packages) => write!(
                f,
                "it needs {}: install what is missing, or set spec.dependencies.policy to Install",
                packages.join(" and ")
            ),
            Self::Requirement(message) | Self::Cluster(message) => f.write_str(message),
        }
    }
}

/// Why no release could be chosen.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// What kind of change would help.
    pub kind: FailureKind,
    /// The message for status.
    pub message: String,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// The kinds of failure. Only `CatalogDown` can pass without a change to a resource or to the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// The spec can't be understood.
    Invalid,
    /// A catalog that could change the answer can't be read.
    CatalogDown,
    /// No bundle matches the spec.
    NotFound,
    /// Catalogs of equal priority have the package.
    Ambiguous,
    /// The bundles that match don't support this cluster.
    Unsupported,
    /// Requirements can't be met.
    Conflict,
    /// Dependencies are missing, and the policy is `Require`.
    Missing,
    /// Nothing is installed, and the extension is paused, being deleted, or a dependency that nothing asks for now.
    Idle,
    /// The search passed its limit.
    TooHard,
}
