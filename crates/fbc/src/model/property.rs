//! Properties, whose values are decoded only when asked for.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::decode::{DecodeError, decode};

/// A typed fact about a bundle, channel or package.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Property {
    /// The property's `type`, such as [`Property::GVK`].
    #[serde(rename = "type")]
    pub kind: String,
    /// Its value as JSON text.
    pub value: Box<RawValue>,
}

impl Property {
    /// The bundle's package and version.
    pub const PACKAGE: &str = "olm.package";
    /// A package that the bundle needs.
    pub const PACKAGE_REQUIRED: &str = "olm.package.required";
    /// An API that the bundle provides.
    pub const GVK: &str = "olm.gvk";
    /// An API that the bundle needs.
    pub const GVK_REQUIRED: &str = "olm.gvk.required";
    /// A label that the bundle carries.
    pub const LABEL: &str = "olm.label";
    /// A label that some other bundle must carry.
    pub const LABEL_REQUIRED: &str = "olm.label.required";
    /// A compound requirement.
    pub const CONSTRAINT: &str = "olm.constraint";
    /// One of the bundle's manifests, in base64.
    pub const BUNDLE_OBJECT: &str = "olm.bundle.object";
    /// The descriptive parts of the bundle's ClusterServiceVersion.
    pub const CSV_METADATA: &str = "olm.csv.metadata";
    /// The newest OpenShift that the bundle runs on.
    pub const MAX_OPENSHIFT_VERSION: &str = "olm.maxOpenShiftVersion";
    /// The newest Kubernetes that the bundle runs on.
    pub const MAX_KUBE_VERSION: &str = "olm.maxKubeVersion";
    /// The range of Kubernetes versions that a chart runs on, in the grammar of `spec.version`.
    pub const KUBE_VERSION: &str = "olm.kubeVersion";
    /// The bundle's format, if it is not registry+v1.
    pub const MEDIA_TYPE: &str = "olm.bundle.mediatype";
    /// The digest of the tarball or the manifest that a chart's tag must lead to.
    pub const CHART_DIGEST: &str = "olm.chart.digest";

    /// Makes a property of any value.
    pub fn new(kind: &str, value: &impl Serialize) -> Result<Self, serde_json::Error> {
        Ok(Self { kind: kind.to_owned(), value: serde_json::value::to_raw_value(value)? })
    }

    /// Decodes the value; `serde_json::Value` takes any.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, DecodeError> {
        decode(&self.value).map_err(|error| error.within(&self.kind))
    }
}

/// The value of `olm.package`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PackageVersion {
    /// The package that the bundle belongs to.
    pub package_name: String,
    /// A semantic version, unchecked.
    pub version: String,
    /// Orders rebuilds of one version. Present but empty is not the same as absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
}

/// The value of `olm.package.required`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PackageRequirement {
    /// The package that is needed.
    pub package_name: String,
    /// The versions that will do, unchecked.
    pub version_range: String,
}

/// A Kubernetes API.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Gvk {
    /// Empty for the core group.
    pub group: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// Such as `v1`.
    pub version: String,
}

impl fmt::Display for Gvk {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.group.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{} {}", self.group, self.version, self.kind)
    }
}
