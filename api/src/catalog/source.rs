//! Where a catalog comes from: as the spec asks, and as the status records.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::{DNS_SUBDOMAIN, SHA256, matches, rule, union};

/// Where a catalog's content comes from.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    union("type", "Image", "image"),
    union("type", "HTTP", "http"),
    union("type", "ConfigMap", "configMap"),
]))]
pub struct CatalogSource {
    /// The kind of source: Image, HTTP or ConfigMap.
    #[serde(rename = "type")]
    pub type_: CatalogSourceType,
    /// The catalog image or OCI artifact. Required when type is Image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageSource>,
    /// A catalog file or tarball to download. Required when type is HTTP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpSource>,
    /// A ConfigMap whose keys are the catalog's files. Required when type is ConfigMap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<ConfigMapSource>,
}

/// The kinds of catalog source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum CatalogSourceType {
    /// An OCI image or artifact.
    #[default]
    Image,
    /// A URL.
    #[serde(rename = "HTTP")]
    Http,
    /// A ConfigMap in the system namespace.
    ConfigMap,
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
    /// The name of a pull secret in the system namespace, for this image and for the catalog's bundles.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub pull_secret: Option<String>,
}

/// A catalog to download, and how often to look for a new one.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "!has(self.checksum) || !has(self.pollIntervalMinutes)",
    "cannot specify pollIntervalMinutes together with a checksum",
)]))]
pub struct HttpSource {
    /// The URL of one JSON or YAML file, or of a tarball of them. Either may be compressed with gzip or zstd.
    /// Link-local addresses are refused.
    #[schemars(length(max = 2048), extend("x-kubernetes-validations" = [matches(
        "^https?://[^/?#@]+([/?#]|$)",
        "must be an http or https URL, without a user name or password",
    )]))]
    pub url: String,
    /// The SHA-256 that the download must have, as sha256:<hex>.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 71), pattern(SHA256))]
    pub checksum: Option<String>,
    /// Minutes between conditional requests. Without it, the URL is asked only when the spec changes or
    /// catalogd starts. Forbidden with a checksum.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub poll_interval_minutes: Option<i64>,
}

/// A small catalog in the cluster.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ConfigMapSource {
    /// The name of a ConfigMap in the system namespace. Changes to it are served at once.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: String,
}

/// The exact source of served content.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [union("type", "Image", "image")]))]
pub struct ResolvedCatalogSource {
    /// The kind of source.
    #[serde(rename = "type")]
    pub type_: CatalogSourceType,
    /// The image, when type is Image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<ResolvedImageSource>,
    /// The SHA-256 of the download or of the ConfigMap's data, for those types.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// A digest of the spec.packages that was applied, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filtered_with: Option<String>,
    /// A digest of the keys and the policy that the image's signature satisfied, if one was required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified_with: Option<String>,
}

/// An image, by digest.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ResolvedImageSource {
    /// The image that was unpacked, by digest.
    #[serde(rename = "ref")]
    #[schemars(length(max = 1000), extend("x-kubernetes-validations" = resolved_image_rules()))]
    pub ref_: String,
}

pub(crate) fn image_rules() -> Vec<Value> {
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
