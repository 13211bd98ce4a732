//! What an extension installs.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ConfigSourceKind;
use crate::catalog::{Verify, image_rules};
use crate::schema::{DNS_SUBDOMAIN, SHA256, dns_subdomain, immutable, matches, rule, union};

/// What to install.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    union("sourceType", "Catalog", "catalog"),
    union("sourceType", "Bundle", "bundle"),
    union("sourceType", "Manifests", "manifests"),
    rule("!has(self.bundle) || !has(self.bundle.version)", "a bundle has its own version: remove bundle.version"),
    same_package(),
]))]
pub struct Source {
    /// The kind of source: Catalog, Bundle or Manifests.
    pub source_type: SourceType,
    /// The package to find in the cluster's catalogs. Required when sourceType is Catalog.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog: Option<CatalogFilter>,
    /// One registry+v1 bundle, without a catalog. Required when sourceType is Bundle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<DirectSource>,
    /// Plain Kubernetes manifests. Required when sourceType is Manifests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifests: Option<DirectSource>,
}

impl Source {
    /// The bundle or the manifests, unless the source is a catalog.
    pub fn direct(&self) -> Option<&DirectSource> {
        self.bundle.as_ref().or(self.manifests.as_ref())
    }
}

/// The kinds of extension source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum SourceType {
    /// A package in a ClusterCatalog.
    #[default]
    Catalog,
    /// One bundle.
    Bundle,
    /// Plain manifests.
    Manifests,
}

/// Content that the extension names itself, with no catalog between.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("has(self.image) != has(self.archive)", "exactly one of image and archive is required"),
    rule("!has(self.verify) || has(self.image)", "only an image can be verified"),
]))]
pub struct DirectSource {
    /// The package that is installed, which owns the objects and which other extensions can depend on. A bundle
    /// must belong to it. Immutable.
    #[schemars(length(max = 253), extend("x-kubernetes-validations" = [dns_subdomain("packageName")]))]
    pub package_name: String,
    /// For manifests only: the semantic version to report, 0.0.0 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub version: Option<String>,
    /// The image or OCI artifact that holds the content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<DirectImage>,
    /// The content as a tarball in the cluster, for when there is no registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<Archive>,
    /// Requires a cosign signature on the image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verify>,
}

/// An image or OCI artifact.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DirectImage {
    /// The image, with its registry and a tag or a digest. A tag is looked up when the source changes, and
    /// is not followed afterwards.
    #[serde(rename = "ref")]
    #[schemars(length(max = 1000), extend("x-kubernetes-validations" = image_rules()))]
    pub ref_: String,
    /// The name of a pull secret in the extension's namespace. It is read with the rights of actAs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub pull_secret: Option<String>,
}

/// A gzipped tarball, in pieces. They are in the extension's namespace, and are read with the rights of actAs.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Archive {
    /// What holds the pieces: ConfigMap or Secret.
    pub kind: ConfigSourceKind,
    /// The objects, in order. Each has its piece under the key "chunk".
    #[schemars(length(min = 1, max = 64), inner(length(max = 253), pattern(DNS_SUBDOMAIN)))]
    pub names: Vec<String>,
    /// The SHA-256 of the pieces together, as sha256:<hex>. Whoever can only write the pieces can therefore not
    /// change what is installed.
    #[schemars(length(max = 71), pattern(SHA256))]
    pub digest: String,
}

impl Archive {
    /// The key of a piece in its ConfigMap or Secret.
    pub const KEY: &str = "chunk";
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
    /// The version of the first install, if the range admits it. Upgrades go on from there, under upgrade.approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), pattern(r"^\d+\.\d+\.\d+([-+][0-9A-Za-z.+-]+)?$"))]
    pub starting_version: Option<String>,
    /// Only bundles and upgrade edges of these channels are used. Without it, all of the package's are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1)))]
    pub channels: Vec<String>,
    /// Only ClusterCatalogs with these labels are searched. Each catalog has its own name in the label
    /// olm.operatorframework.io/metadata.name. Once installed, an extension stays with its catalog until this
    /// is changed to leave that catalog out, or spec.upgrade.approvedCatalog names another.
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

/// An extension may move between kinds of source, as from a trial bundle to its catalog, but not to another package.
fn same_package() -> Value {
    let package = |of: &str| {
        let member = |name| format!("has({of}.{name}) ? {of}.{name}.packageName : ");
        format!("({}'')", ["catalog", "bundle", "manifests"].map(member).concat())
    };
    rule(&format!("{} == {}", package("self"), package("oldSelf")), "packageName is immutable")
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
