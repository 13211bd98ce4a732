//! What a model reports. It is also all that the hub remembers of a rollout.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::conditions::Condition;
use crate::schema::{is_default, never_observed};

/// The releases, and how far the newest has come.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterExtensionModelStatus {
    /// The generation of the spec that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// Ready is True when every cluster is Ready on the newest release, and every stage is done; otherwise
    /// Reconciling or Stalled says whether that can change without help. Released is False while no release can be
    /// made of the spec and the catalogs as they are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The releases that are retained, the newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<ReleaseSummary>,
    /// Each stage's progress with the newest release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageStatus>,
    /// Up to 50 clusters that are not Ready, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unready: Vec<UnreadyCluster>,
    /// What the clusters run, with those that are alike in one group. Up to 32 groups are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<ClusterGroup>,
}

/// What a release pins.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseSummary {
    /// Its number.
    pub number: i64,
    /// When it was made.
    pub created_at: Time,
    /// How it differs from the one before.
    pub cause: String,
    /// A digest of the fields of the spec that it was made from.
    pub request: String,
    /// The release that it repeats, if it is a rollback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<i64>,
    /// What each extension and dependency has resolved to. That of an override is under <extension>[<index>].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: BTreeMap<String, Pin>,
    /// The source of each catalog.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub catalogs: BTreeMap<String, String>,
}

/// What one extension has resolved to.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Pin {
    /// Its package.
    pub package: String,
    /// Its version or, for a source other than a catalog, the start of its digest.
    pub version: String,
    /// The hub's catalog that has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog: Option<String>,
    /// Whether it is a Helm chart from a catalog.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart: bool,
}

/// One stage's progress.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StageStatus {
    /// Its name.
    pub name: String,
    /// The release that this describes.
    pub release: i64,
    /// Pending, AwaitingApproval, AwaitingWindow, RollingOut, Soaking, Done, Failed, or Blocked if none of its clusters
    /// can take the release.
    pub state: StageState,
    /// What it waits for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The last release that it was done with. A cluster that joins or returns gets that one first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good: Option<i64>,
    /// Since when its clusters have been Ready, while it soaks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_since: Option<Time>,
    /// Its clusters, counted.
    pub clusters: Counts,
    /// The clusters that have been given a release and are not Ready on it. Each is listed before it is written to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
}

/// Where a stage stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[allow(missing_docs, reason = "the field that holds it describes them")]
pub enum StageState {
    #[default]
    Pending,
    AwaitingApproval,
    AwaitingWindow,
    RollingOut,
    Soaking,
    Done,
    Failed,
    Blocked,
}

/// Clusters by their state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct Counts {
    /// All of them.
    pub total: i64,
    /// Ready on the newest release.
    pub ready: i64,
    /// On their way to a release.
    pub updating: i64,
    /// Not Ready on the release that they were given.
    pub failed: i64,
    /// Out of reach, or unable to take the release. They catch up later.
    pub skipped: i64,
    /// Waiting for their turn.
    pub waiting: i64,
}

/// One cluster's move to a release.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Attempt {
    /// The cluster.
    pub cluster: String,
    /// The release.
    pub release: i64,
    /// When it began.
    pub since: Time,
    /// It counts against maxFailed, and no longer against maxConcurrent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
}

/// Where a cluster stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[allow(missing_docs, reason = "the fields of `Counts` describe them")]
pub enum ClusterState {
    Failed,
    Skipped,
    Updating,
    Waiting,
    Ready,
}

/// A cluster that is not Ready.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct UnreadyCluster {
    /// Its name.
    pub name: String,
    /// Its stage, if any selects it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// Failed, Skipped, Updating or Waiting.
    pub state: ClusterState,
    /// Why.
    pub message: String,
}

/// Clusters that are in the same state.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ClusterGroup {
    /// Their stage, if any selects them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// Failed, Skipped, Updating, Waiting or Ready.
    pub state: ClusterState,
    /// The release that they were last written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<i64>,
    /// The installed version of each extension.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub versions: BTreeMap<String, String>,
    /// How many they are.
    pub count: i64,
    /// The names of up to 100 of them.
    pub names: Vec<String>,
}
