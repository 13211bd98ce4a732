//! What an extension installs.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::{DNS_SUBDOMAIN, dns_subdomain, immutable, matches, union};

/// What to install.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [union("sourceType", "Catalog", "catalog")]))]
pub struct Source {
    /// The kind of source: Catalog.
    pub source_type: SourceType,
    /// The package to find in the cluster's catalogs. Required when sourceType is Catalog.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog: Option<CatalogFilter>,
}

/// The kinds of extension source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum SourceType {
    /// A package in a ClusterCatalog.
    #[default]
    Catalog,
}

/// A package, and which of its bundles are acceptable.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CatalogFilter {
    /// The name of the package. Immutable.
    #[schemars(
        length(max = 253),
        extend("x-kubernetes-validations" = [immutable("packageName"), dns_subdomain("packageName")])
    )]
    pub package_name: String,
    /// A version or a range: "1.2.3", "1.2.x", "~1.2", "^1", ">=1.2, <2 || 3.x". The newest match is
    /// installed, and upgrades stay within the range. Without it, any version is acceptable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [version_range()]))]
    pub version: Option<String>,
    /// Only bundles and upgrade edges of these channels are used. Without it, all of the package's are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 253), pattern(DNS_SUBDOMAIN)))]
    pub channels: Vec<String>,
    /// Only ClusterCatalogs with these labels are searched. Each catalog has its own name in the label
    /// olm.operatorframework.io/metadata.name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// CatalogProvided follows the catalog's upgrade edges, one at a time, within the version range.
    /// CatalogPath also walks through versions outside the range to reach it, and returns to the version of
    /// a retained revision without an edge. SelfCertified allows any move, downgrades too, at your own risk.
    #[serde(default)]
    pub upgrade_constraint_policy: UpgradeConstraintPolicy,
}

/// Which moves between versions are allowed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum UpgradeConstraintPolicy {
    /// One edge of the catalog at a time.
    #[default]
    CatalogProvided,
    /// Any move.
    SelfCertified,
    /// Any chain of edges.
    CatalogPath,
}

/// Upstream's grammar, without its stray `]`, which refused ranges such as `1.*.*`.
fn version_range() -> Value {
    const PART: &str = r"(0|[1-9]\d*|[xX*])";
    const IDENTIFIERS: &str = r"[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*";
    let term = format!(
        r"(=||!=|>|<|>=|=>|<=|=<|~|~>|\^)\s*v?{PART}(\.{PART}){{0,2}}(-{IDENTIFIERS})?(\+{IDENTIFIERS})?\s*"
    );
    matches(&format!(r"^\s*{term}((\s+|,\s*|\s*\|\|\s*){term})*$"), "invalid version expression")
}
