//! ClusterCatalog: a source of installable packages.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::conditions::Condition;
use crate::schema::{matches, never_observed, rule, union};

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

/// Where a catalog's content comes from.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [union("type", "Image", "image")]))]
pub struct CatalogSource {
    /// The kind of source: Image.
    #[serde(rename = "type")]
    pub type_: CatalogSourceType,
    /// The catalog image. Required when type is Image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageSource>,
}

/// The kinds of catalog source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum CatalogSourceType {
    /// An OCI image.
    #[default]
    Image,
}

/// A catalog image, and how often to look for a new one.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "self.ref.find('(@.*:)') == '' || !has(self.pollIntervalMinutes)",
    "cannot specify pollIntervalMinutes while using digest-based image",
)]))]
pub struct ImageSource {
    /// The image, with its registry and a tag or a digest: quay.io/operatorhubio/catalog:latest, or
    /// quay.io/operatorhubio/catalog@sha256:….
    #[serde(rename = "ref")]
    #[schemars(length(max = 1000), extend("x-kubernetes-validations" = image_rules()))]
    pub ref_: String,
    /// Minutes between checks of whether the tag has moved. Without it, the tag is looked up only when the
    /// spec changes or catalogd starts. Forbidden with a digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub poll_interval_minutes: Option<i64>,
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

/// The exact source of served content.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [union("type", "Image", "image")]))]
pub struct ResolvedCatalogSource {
    /// The kind of source.
    #[serde(rename = "type")]
    pub type_: CatalogSourceType,
    /// The image, when type is Image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<ResolvedImageSource>,
}

/// An image, by digest.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ResolvedImageSource {
    /// The image that was unpacked, by digest.
    #[serde(rename = "ref")]
    #[schemars(length(max = 1000), extend("x-kubernetes-validations" = resolved_image_rules()))]
    pub ref_: String,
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
}

fn image_rules() -> Vec<Value> {
    const PART: &str = "[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?";
    let with_digest = |test: &str, message| rule(&format!("self.find('@.*:') == '' || {test}"), message);
    let with_tag = |test: &str, message| {
        rule(&format!("self.find('@.*:') != '' || !self.contains(':') || {test}"), message)
    };
    vec![
        matches(&format!(r"^{PART}(\.{PART})*(:[0-9]+)?\b"), "must start with a valid domain"),
        matches("/[a-z0-9]", "a valid name is required after the domain, in lowercase letters and digits"),
        rule("self.contains(':')", "must end with a digest or a tag"),
        with_tag(
            "self.find(':.*$').size() <= 128",
            "tag is invalid: it must not be more than 127 characters",
        ),
        with_tag(
            r"self.matches(r':\w[\w.-]*$')",
            "tag is invalid: it must be letters, digits and underscores, then also periods and hyphens",
        ),
        with_digest(
            "self.matches('@[A-Za-z][A-Za-z0-9]*([-_+.][A-Za-z][A-Za-z0-9]*)*:')",
            "digest algorithm is not valid: it must be a name such as sha256",
        ),
        with_digest(
            "self.find(':.*$').size() > 32",
            "digest is not valid: the encoded string must be at least 32 characters",
        ),
        with_digest(
            "self.matches(':[0-9A-Fa-f]*$')",
            "digest is not valid: the encoded string must only contain hex characters",
        ),
    ]
}

fn resolved_image_rules() -> Vec<Value> {
    let mut rules = image_rules();
    rules.push(matches("@.*:", "must end with a digest"));
    rules
}
