//! What the checks of a plan found.

use std::fmt;

use olm_api::extension::{CrdEnforcement, PendingSettings};
use olm_bundle::summarize;

use crate::Stop;
use crate::crd::{self, CrdFinding};

/// One result of a check.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// About a change to a CRD. It may be harmless.
    Crd(CrdFinding),
    /// A CRD that can't be changed so belongs to another extension.
    ForeignCrd {
        /// Its name.
        crd: String,
        /// That extension's family.
        owner: String,
    },
    /// An earlier operator can't return, since its objects have moved on to a version that it doesn't know.
    ApiGone {
        /// The CRD.
        crd: String,
        /// The version that the operator uses.
        version: String,
    },
    /// The cluster doesn't serve one of Kubernetes' own kinds at the version that an object is written for.
    Unserved {
        /// The object's kind and name.
        object: String,
        /// Its `apiVersion`.
        api_version: String,
    },
    /// The account in `actAs` lacks permissions.
    MissingPermissions {
        /// As `namespace/name`.
        account: String,
        /// What it lacks, as short lines.
        missing: Vec<String>,
    },
    /// A change to `config.from` reaches beyond the install namespace.
    Unapproved(PendingSettings),
    /// An integration is missing, or doesn't fit.
    Integration(String),
    /// Objects go into this namespace, which doesn't exist.
    MissingNamespace(String),
    /// An object's fate is to be refused.
    Object {
        /// Its kind, namespace and name.
        object: String,
        /// Why.
        refusal: crate::fate::Refusal,
    },
    /// The settings don't suit the package.
    Settings(String),
    /// No revision can be made, for this reason.
    Stopped(String),
    /// A check could not be made.
    NotChecked {
        /// What it is about.
        what: &'static str,
        /// What was in the way.
        because: String,
    },
}

impl Finding {
    /// Whether the controller would not go on.
    pub fn blocks(&self) -> bool {
        match self {
            Self::Crd(finding) => finding.blocks,
            Self::NotChecked { .. } => false,
            _ => true,
        }
    }
}

impl From<Stop> for Finding {
    fn from(stop: Stop) -> Self {
        match stop.cause() {
            Stop::InvalidConfiguration(_) => Self::Settings(stop.to_string()),
            _ => Self::Stopped(stop.to_string()),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Crd(CrdFinding { crd, message, .. }) => write!(f, "{crd}: {message}"),
            Self::ForeignCrd { crd, owner } => {
                write!(f, "CustomResourceDefinition {crd} exists already, and belongs to extension {owner:?}")
            }
            Self::ApiGone { crd, version } => write!(
                f,
                "it needs version {version} of {crd}, which is no longer served, and the objects that exist don't \
                 fit it: go on to a newer version, or delete those objects"
            ),
            Self::Unserved { object, api_version } => {
                write!(
                    f,
                    "{object} is written for {api_version}, in which the cluster doesn't serve that kind"
                )
            }
            Self::MissingPermissions { account, missing } => write!(
                f,
                "ServiceAccount {account} lacks permissions, all listed in status.missingPermissions: {}",
                summarize(missing, 4096)
            ),
            Self::Unapproved(PendingSettings { digest, additions }) => write!(
                f,
                "a change to spec.config.from waits for approval: run `kubectl operator approve`, or set \
                 spec.upgrade.approvedSettings to {digest:?}, to allow: {}",
                summarize(additions, 2048)
            ),
            Self::MissingNamespace(name) => {
                write!(f, "namespace {name:?} doesn't exist or is being deleted: create it")
            }
            Self::Object { object, refusal } => write!(f, "{object} {refusal}"),
            Self::Stopped(message) | Self::Settings(message) | Self::Integration(message) => {
                f.write_str(message)
            }
            Self::NotChecked { what, because } => write!(f, "{what}: not checked, because {because}"),
        }
    }
}

/// The results of all checks. As text, they are the message for status.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// In the order in which they were made.
    pub all: Vec<Finding>,
    /// How CRDs were checked, which decides the way out.
    pub enforcement: CrdEnforcement,
}

impl Findings {
    /// What the next [`Snapshot`](crate::Snapshot) should have as its suspects.
    pub fn suspects(&self) -> Vec<olm_cluster::Target> {
        crd::suspects(
            self.all.iter().filter_map(|it| if let Finding::Crd(it) = it { Some(it) } else { None }),
        )
    }

    /// The result of a check, unless whoever plans lacks the access for it, which is recorded instead.
    pub fn unless_inaccessible<T>(
        &mut self,
        what: &'static str,
        result: Result<T, impl Into<Stop>>,
    ) -> Result<Option<T>, Stop> {
        match result.map_err(Into::into) {
            Err(stop) if stop.is_lack_of_access() => {
                if !self
                    .all
                    .iter()
                    .any(|it| matches!(it, Finding::NotChecked { what: known, .. } if *known == what))
                {
                    self.all.push(Finding::NotChecked { what, because: stop.cause().to_string() });
                }
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// Whether every check was made, and passed.
    pub fn are_clear(&self) -> bool {
        self.all.iter().all(|finding| matches!(finding, Finding::Crd(CrdFinding { blocks: false, .. })))
    }

    /// The change of settings that waits for approval.
    pub fn pending_settings(&self) -> Option<&PendingSettings> {
        self.all
            .iter()
            .find_map(|it| if let Finding::Unapproved(pending) = it { Some(pending) } else { None })
    }

    /// What the account in `actAs` lacks.
    pub fn missing_permissions(&self) -> &[String] {
        let lacking = self.all.iter().find_map(|finding| match finding {
            Finding::MissingPermissions { missing, .. } => Some(missing.as_slice()),
            _ => None,
        });
        lacking.unwrap_or_default()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut crds, mut others) = (Vec::new(), Vec::new());
        for finding in &self.all {
            match finding {
                Finding::Crd(finding) => crds.push(finding.clone()),
                other => others.push(other.to_string()),
            }
        }
        f.write_str(&summarize(others.into_iter().chain(crd::refusal(&crds, self.enforcement)), 12 << 10))
    }
}
