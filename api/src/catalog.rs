//! ClusterCatalog: a source of installable packages.

mod source;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use source::*;

use crate::conditions::Condition;
use crate::schema::{never_observed, rule};

/// Where the catalog comes from, and how it ranks among the others.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "olm.operatorframework.io",
    version = "v1",
    kind = "ClusterCatalog",
    doc = "ClusterCatalog makes the packages of a file-based catalog available for browsing and installing.",
    status = "ClusterCatalogStatus",
    derive = "PartialEq",
    printcolumn(name = "LastUnpacked", type_ = "date", json_path = ".status.lastUnpacked"),
    printcolumn(
        name = "Serving",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Serving\")].status"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "!has(self.verify) || !has(self.source.http) || has(self.source.http.checksum)",
    "a download has no signature, so verify needs source.http.checksum",
)]))]
pub struct ClusterCatalogSpec {
    /// Where the catalog's content comes from.
    pub source: CatalogSource,
    /// When several catalogs offer a package, the one with the highest priority is used. A tie is an error.
    /// May be negative.
    #[serde(default)]
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    pub priority: i32,
    /// Available serves the content. Unavailable drops it and hides the catalog from resolution, without
    /// deleting this resource.
    #[serde(default)]
    pub availability_mode: AvailabilityMode,
    /// Requires a cosign signature on the catalog's image, and on the image of each bundle that is installed
    /// from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verify>,
    /// Serves only some of the catalog's packages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packages: Option<PackageFilter>,
}

impl ClusterCatalog {
    /// Whether it serves only the extensions whose selector gives its name.
    pub fn is_opt_in(&self) -> bool {
        self.metadata
            .labels
            .as_ref()
            .and_then(|labels| labels.get(crate::keys::OPT_IN))
            .is_some_and(|it| it == "true")
    }
}

/// Who must have signed an image.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verify {
    /// Public keys in PEM, as in cosign.pub. A signature by any one of them is enough.
    #[schemars(length(min = 1, max = 16), inner(length(max = 4096), pattern("-----BEGIN PUBLIC KEY-----")))]
    pub public_keys: Vec<String>,
}

/// A part of a catalog, by the exact names of packages.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct PackageFilter {
    /// Only these packages are served. Without it, all are. Dependencies are not added for you.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 4096), inner(length(min = 1, max = 253)))]
    pub include: Vec<String>,
    /// These packages are not served, even if they are included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 4096), inner(length(min = 1, max = 253)))]
    pub exclude: Vec<String>,
}

/// Whether a catalog is served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum AvailabilityMode {
    /// Unpacked and served.
    #[default]
    Available,
    /// As if the catalog did not exist.
    Unavailable,
}

/// What is being served, and where.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterCatalogStatus {
    /// The generation of the spec that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// Serving is True while content is served, even if it is older than the spec. Progressing tells how the
    /// last attempt to fetch content went. Ready is True when the content that the spec names is served;
    /// otherwise Reconciling or Stalled says whether that can change without help.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The exact source of the content being served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_source: Option<ResolvedCatalogSource>,
    /// Where the content is served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub urls: Option<CatalogUrls>,
    /// When the content being served was unpacked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_unpacked: Option<Time>,
    /// The SHA-256 of the bytes at api/v1/all, as sha256:<hex>. Catalogs with equal content have equal digests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_digest: Option<String>,
    /// The number of packages being served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packages: Option<i64>,
}

/// The addresses of a catalog's content.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct CatalogUrls {
    /// The address inside the cluster. Append /api/v1/all for the whole catalog.
    #[schemars(length(max = 525), extend("x-kubernetes-validations" = [
        rule("isURL(self)", "must be a valid URL"),
        rule("!isURL(self) || url(self).getScheme() in ['http', 'https']", "scheme must be either http or https"),
    ]))]
    pub base: String,
    /// The addresses outside the cluster, each the equivalent of base.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub external: Vec<ExternalUrl>,
}

/// An address of a catalog outside the cluster.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ExternalUrl {
    /// What leads there.
    #[serde(rename = "type")]
    pub type_: ExposureType,
    /// Append /api/v1/all for the whole catalog.
    pub url: String,
}

/// A way into the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[allow(missing_docs, reason = "each is named after its Kubernetes resource")]
pub enum ExposureType {
    Ingress,
    Gateway,
    Route,
    LoadBalancer,
    NodePort,
}
