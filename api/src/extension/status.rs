//! What an extension reports.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::conditions::Condition;
use crate::schema::{is_default, never_observed};

/// What is installed, and what happens next.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterExtensionStatus {
    /// The generation of the spec that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// Ready is True when the installed bundle satisfies the spec and its probes pass; otherwise Reconciling
    /// or Stalled says whether that can change without help. Installed is True once any bundle has rolled
    /// out, and Available while it passes its probes. Progressing says what the controller is doing, or what
    /// stops it. Deprecated, PackageDeprecated, ChannelDeprecated and BundleDeprecated relay the catalog.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// What is installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<InstallStatus>,
    /// The installed ClusterObjectSet, followed by those that are rolling out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub active_revisions: Vec<RevisionStatus>,
    /// An upgrade that is held back, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available_upgrade: Option<AvailableUpgrade>,
    /// The newest version in the extension's catalog, if that is newer than the one that runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newest: Option<Newest>,
    /// A change to the Secrets and ConfigMaps in spec.config.from that waits for approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_settings: Option<PendingSettings>,
    /// With the CatalogPath policy: the versions still to be installed, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upgrade_path: Vec<String>,
    /// The upgrade that was rolled back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_upgrade: Option<VersionNote>,
    /// Newer versions that were not chosen, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passed_over: Vec<VersionNote>,
    /// The extensions that this one needs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<DependencyStatus>,
    /// Objects of the bundle that are not installed, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<String>,
    /// Objects that the bundle no longer ships, and that stay because they hold data. During an uninstall: all
    /// that will stay.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<String>,
    /// What the account in spec.actAs must be allowed to do before anything is written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_permissions: Vec<String>,
    /// Things that work today but need attention, such as a bundle that won't support the cluster's next version.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// What is installed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct InstallStatus {
    /// The installed bundle.
    pub bundle: BundleMetadata,
    /// The ClusterCatalog that it came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog: Option<String>,
}

/// The identity of a bundle.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct BundleMetadata {
    /// The bundle's name in its catalog.
    pub name: String,
    /// Its semantic version.
    #[schemars(pattern("^[0-9]"))]
    pub version: String,
    /// Its release, which orders rebuilds of one version.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 20))]
    pub release: Option<String>,
}

/// An active revision.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct RevisionStatus {
    /// The name of the ClusterObjectSet.
    pub name: String,
    /// Its Available and Progressing conditions, while it rolls out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// An upgrade that is held back.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AvailableUpgrade {
    /// The bundle's name.
    pub name: String,
    /// Its version. Put it in spec.upgrade.approvedVersion to approve it.
    pub version: String,
    /// Its ClusterCatalog, if that is not the installed bundle's. Put it in spec.upgrade.approvedCatalog to
    /// approve the move.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog: Option<String>,
    /// What it would be allowed to do that the installed bundle is not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added_permissions: Vec<String>,
    /// Nothing holds it any more, and it starts as soon as its checks pass.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approved: bool,
    /// What it is waiting for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// What is newer than the version that runs, whatever the spec allows.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Newest {
    /// The newest version in any channel. Prereleases count only in the channels that the spec names.
    pub version: String,
    /// The newest version that the spec's range and channels allow, if that is newer too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed: Option<String>,
    /// What holds the extension back.
    pub message: String,
}

/// A change of settings that waits for approval.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct PendingSettings {
    /// Put it in spec.upgrade.approvedSettings to approve the change.
    pub digest: String,
    /// The permissions that it adds, and the objects that it adds or changes outside the install namespace.
    pub additions: Vec<String>,
}

/// A version, and what there is to say about it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct VersionNote {
    /// The version.
    pub version: String,
    /// Why it is not installed.
    pub message: String,
}

/// An extension that another one needs.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct DependencyStatus {
    /// The name of its ClusterExtension.
    pub name: String,
    /// Its package.
    pub package: String,
    /// The version that was chosen for it.
    pub version: String,
}
