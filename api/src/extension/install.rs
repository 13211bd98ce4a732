//! How an extension is installed, configured and removed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::schema::{DNS_SUBDOMAIN, is_default, rule};

/// How objects are checked and taken over.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "has(self.preflight) || has(self.adopt) || has(self.releaseName)",
    "at least one of [preflight, adopt, releaseName] are required when install is specified",
)]))]
pub struct Install {
    /// Checks that run before a new revision is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preflight: Option<Preflight>,
    /// Takes over existing objects that no controller owns, such as those of an operator that Helm or
    /// kubectl installed. Otherwise such an object stops the install.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    /// The name of a chart's release, which most of its objects are named after. The default is the extension's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 53), pattern(DNS_SUBDOMAIN))]
    pub release_name: Option<String>,
}

/// Checks that run before a new revision is made.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preflight {
    /// The check of changes to CustomResourceDefinitions.
    pub crd_upgrade_safety: CrdUpgradeSafety,
}

/// The check of changes to CRDs.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct CrdUpgradeSafety {
    /// StoredData, the default, refuses a change only if it would invalidate an object that is stored in
    /// this cluster, or drop one of its fields. Strict refuses every change that could do so. None checks
    /// nothing, and can lose data.
    pub enforcement: CrdEnforcement,
}

/// How strictly CRD changes are checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum CrdEnforcement {
    /// Not at all.
    None,
    /// By schema alone.
    Strict,
    /// Against the objects that exist.
    #[default]
    StoredData,
}

/// Settings for the bundle.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "has(self.inline) || has(self.from)",
    "inline is required when configType is Inline, unless from is set",
)]))]
pub struct Config {
    /// The kind of configuration: Inline.
    pub config_type: ConfigType,
    /// The settings, which are checked against what the bundle supports. They win over those in from.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("minProperties" = 1, "x-kubernetes-preserve-unknown-fields" = true))]
    pub inline: Option<Map<String, Value>>,
    /// Secrets and ConfigMaps in the install namespace, whose keys are settings with YAML or JSON values.
    /// Later ones win. A change to one of them is rolled out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub from: Vec<ConfigSource>,
}

/// The kinds of configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ConfigType {
    /// Settings in the resource itself.
    #[default]
    Inline,
}

/// A Secret or ConfigMap that holds settings.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ConfigSource {
    /// Secret or ConfigMap.
    pub kind: ConfigSourceKind,
    /// Its name, in the install namespace.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: String,
    /// Go on without it while it doesn't exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

/// The kinds of object that can hold settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub enum ConfigSourceKind {
    /// A Secret.
    Secret,
    /// A ConfigMap.
    ConfigMap,
}

/// What deleting an extension does.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Uninstall {
    /// Keep leaves custom resources and their CRDs, Namespaces, volumes, and Secrets and ConfigMaps that hold
    /// what others wrote, and a reinstall adopts them. Delete removes the custom resources first, while their
    /// operator still runs, and then everything else.
    #[serde(default)]
    pub data: DataPolicy,
}

/// What an uninstall does to data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum DataPolicy {
    /// It stays.
    #[default]
    Keep,
    /// It goes.
    Delete,
}

/// What to do about a bundle's requirements.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Dependencies {
    /// Install creates a ClusterExtension for each missing dependency. Require reports them, and waits.
    #[serde(default)]
    pub policy: DependencyPolicy,
}

/// What is done about a missing dependency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum DependencyPolicy {
    /// It is installed.
    #[default]
    Install,
    /// It is reported.
    Require,
}
