//! A ClusterObjectSet, read as one revision in the history of an extension.
//!
//! What a revision records is in its annotations, since a restore from backup drops status.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::conditions::{self, Condition};
use crate::declarations::Declarations;
use crate::extension::{ClusterExtensionSpec, Config, Customization, Source};
use crate::object_set::LifecycleState;
use crate::{ClusterObjectSet, keys};

/// The bundle's own annotation, which upstream copies to the revision.
const PROPERTIES: &str = "olm.properties";
/// An object may have 256 KiB of annotations, of which the record of the bundle can take 192.
const REQUEST_BYTES: usize = 32 << 10;

/// A ClusterObjectSet, to which it dereferences. Clones share it.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision(Arc<ClusterObjectSet>);

/// How a rollout ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// All its objects were ready, at some time.
    Succeeded,
    /// It was given up on.
    Failed,
}

/// Why a revision was made, which decides the hooks that it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum Occasion {
    /// Nothing ran before.
    #[default]
    Install,
    /// The version or the settings change.
    Upgrade,
    /// An earlier version returns.
    Rollback,
    /// What ran before a restore from backup is recorded again.
    Restore,
}

/// The part of an extension's spec that a return to one of its revisions restores.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Request {
    /// `spec.source`.
    pub source: Source,
    /// `spec.config`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<Config>,
    /// The spec's changes to objects.
    #[serde(flatten)]
    pub customization: Customization,
}

/// How a revision's objects came about. The bundle itself is recorded by `olm_resolve::Release`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Provenance {
    /// A digest of all that the objects were rendered from. Upstream's revisions have none.
    pub inputs: Option<String>,
    /// A digest of the keys and the policy that the image's signature satisfied.
    pub verified_with: Option<String>,
    /// What the bundle holds but doesn't install.
    pub left_out: Vec<String>,
    /// Whether the objects hold values from a Secret, so that errors must not quote them.
    pub confidential: bool,
    /// A digest of the settings that came from Secrets and ConfigMaps, if any were named.
    pub sourced: Option<String>,
    /// Whether it returned to an earlier bundle, but kept CRDs of a later one.
    pub kept_crds: bool,
    /// The bundle's `olm.properties`.
    pub properties: Option<String>,
    /// Why it was made.
    pub occasion: Occasion,
    /// What was asked for, unless that is too large to record.
    pub request: Option<Request>,
    /// When its chart is to be rendered again, for a certificate's sake.
    pub renew_at: Option<jiff::Timestamp>,
    /// What its package offers.
    pub declarations: Declarations,
    /// The names of the integrations that its workloads use.
    pub integrations: Vec<String>,
}

impl Provenance {
    /// The annotations that record it.
    pub fn annotations(&self) -> BTreeMap<String, String> {
        let flag = |is_set: bool| is_set.then(|| "true".to_owned());
        let entries = [
            (keys::INPUTS, self.inputs.clone()),
            (keys::VERIFIED_WITH, self.verified_with.clone()),
            (keys::OMITTED, (!self.left_out.is_empty()).then(|| json!(self.left_out).to_string())),
            (keys::CONFIDENTIAL, flag(self.confidential)),
            (keys::SOURCED, self.sourced.clone()),
            (keys::KEPT_CRDS, flag(self.kept_crds)),
            (PROPERTIES, self.properties.clone()),
            (keys::OCCASION, json!(self.occasion).as_str().map(str::to_owned)),
            (keys::REQUEST, self.request.as_ref().and_then(Request::encode)),
            (keys::RENEW_AT, self.renew_at.map(|at| at.to_string())),
            (keys::DECLARATIONS, Some(json!(self.declarations).to_string()).filter(|json| json != "{}")),
            (keys::INTEGRATIONS, Some(self.integrations.join(",")).filter(|names| !names.is_empty())),
        ];
        entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }
}

impl Request {
    /// What a spec asks for.
    pub fn of(spec: &ClusterExtensionSpec) -> Self {
        Self {
            source: spec.source.clone(),
            config: spec.config.clone(),
            customization: spec.customization.clone(),
        }
    }

    /// Whether it is small enough to be recorded.
    pub fn fits(&self) -> bool {
        self.encode().is_some()
    }

    fn encode(&self) -> Option<String> {
        Some(json!(self).to_string()).filter(|json| json.len() <= REQUEST_BYTES)
    }
}

/// Something that is recorded on a revision after it was made.
#[derive(Clone, Debug)]
pub enum Amendment<'a> {
    /// It has rolled out.
    Succeeded,
    /// It is given up on, and its version is not tried again while the request has this digest.
    Failed {
        /// The digest of the request.
        request: &'a str,
        /// What it was waiting for.
        message: &'a str,
    },
    /// Its version has been asked for anew.
    Pardoned,
    /// It counts as rendered from the inputs with this digest.
    Inputs(&'a str),
    /// Its settings from Secrets and ConfigMaps have this digest.
    Sourced(&'a str),
    /// This is what the spec asks of it.
    Request(&'a Request),
    /// These are its finished Jobs.
    Runs(&'a Runs),
}

/// Whether each finished Job succeeded, by `kind/namespace/name`.
pub type Runs = BTreeMap<String, bool>;

impl Amendment<'_> {
    /// The annotations that it sets.
    pub fn entries(&self) -> BTreeMap<String, String> {
        let all = BTreeMap::<String, Option<String>>::deserialize(self.annotations()).unwrap_or_default();
        all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// The annotations to merge, where null removes one.
    pub fn annotations(&self) -> Value {
        match self {
            Self::Succeeded => json!({keys::OUTCOME: "Succeeded"}),
            Self::Failed { request, message } => {
                json!({keys::OUTCOME: "Failed", keys::FAILED_REQUEST: request, keys::FAILURE: message})
            }
            Self::Pardoned => json!({keys::FAILED_REQUEST: null}),
            Self::Inputs(digest) => json!({keys::INPUTS: digest}),
            Self::Sourced(digest) => json!({keys::SOURCED: digest}),
            Self::Request(request) => json!({keys::REQUEST: request.encode()}),
            Self::Runs(runs) => json!({keys::RUNS: json!(runs).to_string()}),
        }
    }
}

impl Revision {
    /// The name of the ClusterObjectSet.
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Its place in the history.
    pub fn number(&self) -> i64 {
        self.spec.revision
    }

    /// The value of the label that a set shares with the rest of its history. A set without one stands alone,
    /// under a name that no extension can have.
    pub fn family_of(set: &ClusterObjectSet) -> String {
        let own = || keys::label_value(&format!("set_{}", set.name_any()));
        set.labels().get(keys::OWNER_NAME).cloned().unwrap_or_else(own)
    }

    /// Whether it is in force: neither archived nor being deleted.
    pub fn is_active(&self) -> bool {
        self.spec.lifecycle_state == LifecycleState::Active && self.metadata.deletion_timestamp.is_none()
    }

    /// Whether an extension made it, and not a person.
    pub fn is_generated(&self) -> bool {
        self.labels().get(keys::OWNER_KIND).is_some_and(|kind| kind == "ClusterExtension")
    }

    /// The condition of that type.
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        conditions::find(&self.status.as_ref()?.conditions, type_)
    }

    /// How its rollout ended, if it has. Upstream says so in status alone.
    pub fn outcome(&self) -> Option<Outcome> {
        let completed = || self.condition(conditions::SUCCEEDED).is_some_and(|it| it.status == "True");
        self.recorded_outcome().or_else(|| completed().then_some(Outcome::Succeeded))
    }

    /// The outcome, if it is recorded in a way that survives a restore.
    pub fn recorded_outcome(&self) -> Option<Outcome> {
        let outcome = self.annotation(keys::OUTCOME)?;
        Some(if outcome == "Succeeded" { Outcome::Succeeded } else { Outcome::Failed })
    }

    /// Whether it has rolled out, at some time.
    pub fn has_succeeded(&self) -> bool {
        self.outcome() == Some(Outcome::Succeeded)
    }

    /// Whether it was given up on.
    pub fn has_failed(&self) -> bool {
        self.outcome() == Some(Outcome::Failed)
    }

    /// What it was waiting for when it was given up on.
    pub fn failure(&self) -> Option<&str> {
        self.annotation(keys::FAILURE)
    }

    /// The digest of the request that it failed under, until its version is asked for anew.
    pub fn failed_request(&self) -> Option<&str> {
        self.annotation(keys::FAILED_REQUEST)
    }

    /// Its package.
    pub fn package(&self) -> Option<&str> {
        self.annotation(keys::PACKAGE_NAME)
    }

    /// The name of its bundle.
    pub fn bundle_name(&self) -> Option<&str> {
        self.annotation(keys::BUNDLE_NAME)
    }

    /// The version of its bundle, without a release.
    pub fn version(&self) -> Option<&str> {
        self.annotation(keys::BUNDLE_VERSION)
    }

    /// The image of its bundle.
    pub fn image(&self) -> Option<&str> {
        self.annotation(keys::BUNDLE_REFERENCE)
    }

    /// See [`Provenance::inputs`].
    pub fn inputs(&self) -> Option<&str> {
        self.annotation(keys::INPUTS)
    }

    /// See [`Provenance::confidential`].
    pub fn is_confidential(&self) -> bool {
        self.annotation(keys::CONFIDENTIAL).is_some()
    }

    /// Why it was made. One that doesn't say is an install if it is the first.
    pub fn occasion(&self) -> Occasion {
        let recorded = self.annotation(keys::OCCASION).and_then(|it| serde_json::from_value(json!(it)).ok());
        recorded.unwrap_or(if self.number() == 1 { Occasion::Install } else { Occasion::Upgrade })
    }

    /// How its objects came about.
    pub fn provenance(&self) -> Provenance {
        let text = |key| self.annotation(key).map(str::to_owned);
        Provenance {
            inputs: text(keys::INPUTS),
            verified_with: text(keys::VERIFIED_WITH),
            left_out: self.parsed(keys::OMITTED).unwrap_or_default(),
            confidential: self.is_confidential(),
            sourced: text(keys::SOURCED),
            kept_crds: self.annotation(keys::KEPT_CRDS).is_some(),
            properties: text(PROPERTIES),
            occasion: self.occasion(),
            request: self.parsed(keys::REQUEST),
            renew_at: self.renew_at(),
            declarations: self.declarations(),
            integrations: self.integrations().map(str::to_owned).collect(),
        }
    }

    /// See [`Provenance::declarations`].
    pub fn declarations(&self) -> Declarations {
        self.parsed(keys::DECLARATIONS).unwrap_or_default()
    }

    /// See [`Provenance::integrations`].
    pub fn integrations(&self) -> impl Iterator<Item = &str> {
        self.annotation(keys::INTEGRATIONS).into_iter().flat_map(|names| names.split(','))
    }

    /// See [`Provenance::renew_at`].
    pub fn renew_at(&self) -> Option<jiff::Timestamp> {
        self.annotation(keys::RENEW_AT)?.parse().ok()
    }

    /// Whether that time has come.
    pub fn is_due(&self) -> bool {
        self.renew_at().is_some_and(|at| at <= jiff::Timestamp::now())
    }

    /// The Jobs that finished while it was rolling out.
    pub fn runs(&self) -> Runs {
        self.parsed(keys::RUNS).unwrap_or_default()
    }

    /// The time since it was made.
    pub fn age(&self) -> Duration {
        let age = self.metadata.creation_timestamp.as_ref().map(|it| Timestamp::now().duration_since(it.0));
        age.and_then(|age| age.try_into().ok()).unwrap_or_default()
    }

    /// Without `blockOwnerDeletion`, which would take rights on the set from whoever writes the dependent.
    pub fn as_owner(&self) -> OwnerReference {
        OwnerReference { controller: Some(true), ..self.owner_ref(&()).unwrap_or_default() }
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    fn parsed<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.annotation(key)?).ok()
    }
}

impl<T: Into<Arc<ClusterObjectSet>>> From<T> for Revision {
    fn from(set: T) -> Self {
        Self(set.into())
    }
}

impl Deref for Revision {
    type Target = ClusterObjectSet;

    fn deref(&self) -> &ClusterObjectSet {
        &self.0
    }
}

/// Where a revision stands in its history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Standing {
    /// It is the newest, and hasn't finished.
    RollingOut,
    /// It is the newest that succeeded, and is in force.
    Installed,
    /// It ran, and was replaced.
    Superseded,
    /// It was replaced before it ran.
    Abandoned,
    /// It was given up on.
    Failed,
}

/// The revisions of one extension, newest first.
#[derive(Clone, Debug, Default)]
pub struct History(Vec<Revision>);

impl History {
    /// The revisions that are in force.
    pub fn active(&self) -> impl DoubleEndedIterator<Item = &Revision> + Clone {
        self.iter().filter(|revision| revision.is_active())
    }

    /// The newest revision in force, finished or not.
    pub fn newest(&self) -> Option<&Revision> {
        self.active().next()
    }

    /// The newest revision in force that succeeded.
    pub fn installed(&self) -> Option<&Revision> {
        self.active().find(|revision| revision.has_succeeded())
    }

    /// The newest revision in force, unless it has succeeded.
    pub fn rolling(&self) -> Option<&Revision> {
        self.newest().filter(|revision| !revision.has_succeeded())
    }

    /// Where one of these revisions stands.
    pub fn standing(&self, revision: &Revision) -> Standing {
        let is = |other: Option<&Revision>| other.is_some_and(|other| Arc::ptr_eq(&other.0, &revision.0));
        match revision.outcome() {
            Some(Outcome::Succeeded) if is(self.installed()) => Standing::Installed,
            Some(Outcome::Succeeded) => Standing::Superseded,
            Some(Outcome::Failed) => Standing::Failed,
            None if revision.is_active() && is(self.first()) => Standing::RollingOut,
            None => Standing::Abandoned,
        }
    }
}

impl<T: Into<Revision>> FromIterator<T> for History {
    fn from_iter<I: IntoIterator<Item = T>>(revisions: I) -> Self {
        let mut revisions: Vec<Revision> = revisions.into_iter().map(Into::into).collect();
        revisions.sort_by_key(|revision| Reverse(revision.number()));
        Self(revisions)
    }
}

impl Deref for History {
    type Target = [Revision];

    fn deref(&self) -> &[Revision] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn revision(number: i64, state: &str, annotations: Value) -> Revision {
        let spec = json!({"lifecycleState": state, "revision": number, "collisionProtection": "Prevent"});
        let set = json!({"metadata": {"annotations": annotations}, "spec": spec});
        serde_json::from_value::<ClusterObjectSet>(set).unwrap().into()
    }

    #[test]
    fn each_revision_has_one_standing() {
        let succeeded = || Amendment::Succeeded.annotations();
        let history = History::from_iter([
            revision(1, "Archived", succeeded()),
            revision(2, "Active", succeeded()),
            revision(3, "Active", Amendment::Failed { request: "r", message: "m" }.annotations()),
            revision(5, "Active", json!({})),
            revision(4, "Active", json!({})),
        ]);
        let standings: Vec<_> = history.iter().map(|it| history.standing(it)).collect();
        use Standing::*;
        assert_eq!(standings, [RollingOut, Abandoned, Failed, Installed, Superseded]);
    }

    #[test]
    fn provenance_is_read_back_as_it_was_written() {
        let provenance = Provenance {
            inputs: Some("abc".into()),
            left_out: vec!["README.md".into()],
            kept_crds: true,
            integrations: vec!["db".into(), "queue".into()],
            declarations: Declarations { tests: vec!["ping".into()], ..Declarations::default() },
            occasion: Occasion::Rollback,
            request: Some(Request::of(&ClusterExtensionSpec::default())),
            ..Provenance::default()
        };
        assert_eq!(revision(3, "Active", json!(provenance.annotations())).provenance(), provenance);
    }
}
