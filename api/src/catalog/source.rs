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
    union("type", "Repository", "repository"),
]))]
pub struct CatalogSource {
    /// The kind of source: Image, HTTP, ConfigMap or Repository.
    #[serde(rename = "type")]
    pub type_: CatalogSourceType,
    /// The catalog image or OCI artifact. Required when type is Image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageSource>,
    /// A catalog file, a tarball or a Helm repository's index.yaml to download. Required when type is HTTP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpSource>,
    /// A ConfigMap whose keys are the catalog's files. Required when type is ConfigMap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<ConfigMapSource>,
    /// An OCI repository whose tags are the versions of a Helm chart. Required when type is Repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<RepositorySource>,
}

impl CatalogSource {
    /// The name of the pull secret for its images.
    pub fn pull_secret(&self) -> Option<&String> {
        let of_repository = self.repository.as_ref().and_then(|it| it.pull_secret.as_ref());
        self.image.as_ref().and_then(|it| it.pull_secret.as_ref()).or(of_repository)
    }

    /// The minutes between looks at it.
    pub fn poll_interval_minutes(&self) -> Option<i64> {
        (self.image.as_ref().and_then(|it| it.poll_interval_minutes))
            .or(self.http.as_ref().and_then(|it| it.poll_interval_minutes))
            .or(self.repository.as_ref().and_then(|it| it.poll_interval_minutes))
    }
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
    /// An OCI repository of a Helm chart.
    Repository,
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
    /// The URL of one JSON or YAML file, or of a tarball of them, or of a Helm repository's index.yaml. Each
    /// may be compressed with gzip or zstd. Link-local addresses are refused.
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
    /// The name of a Secret in the system namespace, with the keys username and password, or token. They are sent
    /// to the URL's own scheme, host and port alone, for the catalog and for the charts that are there.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub secret: Option<String>,
}

/// The versions of one Helm chart in a registry. The newest 100 are served, and the newest 10 prereleases.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RepositorySource {
    /// The repository, as Helm names it: oci://registry.example.com/charts/kite.
    #[schemars(length(max = 1000), extend("x-kubernetes-validations" = [matches(
        "^oci://[^/@]+/[^:@]+$",
        "must be oci://, a registry and a path, without a tag or a digest",
    )]))]
    pub url: String,
    /// Minutes between looks at its tags. Without it, they are listed only when the spec changes or catalogd starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub poll_interval_minutes: Option<i64>,
    /// The name of a pull secret in the system namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub pull_secret: Option<String>,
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
    /// The SHA-256 of the download, of the ConfigMap's data or of the repository's list of versions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// For an index.yaml: a digest of its URL, which those of its charts may be relative to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relative_to: Option<String>,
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
