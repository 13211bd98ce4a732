//! What a catalog keeps of a ClusterServiceVersion: `olm.csv.metadata`, or the whole of it in base64.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::icon::from_base64;
use super::{Gvk, Icon, Property};
use crate::decode::{DecodeError, Members, decode, non_empty, or_default};
use crate::{Limits, documents};

/// What a bundle asks of a cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Prerequisites {
    /// The sets of namespaces that it can watch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub install_modes: Vec<InstallMode>,
    /// The oldest Kubernetes that it runs on, as written.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    pub min_kube_version: Option<String>,
    /// APIs that the cluster itself must serve.
    #[serde(rename = "nativeAPIs", skip_serializing_if = "Vec::is_empty")]
    pub native_apis: Vec<Gvk>,
}

/// Whether an operator can watch a certain set of namespaces.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstallMode {
    /// Whether it can.
    pub supported: bool,
    /// `AllNamespaces`, `OwnNamespace`, `SingleNamespace` or `MultiNamespace`.
    #[serde(rename = "type")]
    pub kind: String,
}

/// What a bundle says about itself to people. A field of the wrong type reads as empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DisplayMetadata {
    /// A title.
    #[serde(deserialize_with = "or_default")]
    pub display_name: String,
    /// Markdown.
    #[serde(deserialize_with = "or_default")]
    pub description: String,
    /// Who publishes it.
    #[serde(deserialize_with = "or_default")]
    pub provider: Contact,
    /// Who looks after it.
    #[serde(deserialize_with = "or_default")]
    pub maintainers: Vec<Contact>,
    /// Where to read more.
    #[serde(deserialize_with = "or_default")]
    pub links: Vec<Contact>,
    /// Search terms.
    #[serde(deserialize_with = "or_default")]
    pub keywords: Vec<String>,
    /// Such as `alpha` or `stable`.
    #[serde(deserialize_with = "or_default")]
    pub maturity: String,
    /// The CSV's annotations, such as `description`, `categories` and `alm-examples`.
    #[serde(skip_deserializing)]
    pub annotations: BTreeMap<String, String>,
    /// The custom resources and API services that it owns.
    #[serde(skip_deserializing)]
    pub owned_apis: Vec<OwnedApi>,
    /// Only an embedded CSV has one.
    #[serde(skip)]
    pub icon: Option<Icon>,
}

/// A named link or address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Contact {
    /// A person, an organisation or a link's title.
    pub name: String,
    /// May be empty, and may have any scheme.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
    /// May be empty.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub email: String,
}

/// An API as its bundle describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OwnedApi {
    /// For a custom resource, `<plural>.<group>`.
    pub name: String,
    /// Such as `v1`.
    pub version: String,
    /// Such as `EtcdCluster`.
    pub kind: String,
    /// A title.
    pub display_name: String,
    /// What it is for.
    pub description: String,
}

impl DisplayMetadata {
    /// The comma-separated `categories` annotation.
    pub fn categories(&self) -> impl Iterator<Item = &str> {
        let listed = self.annotations.get("categories").map_or("", String::as_str);
        listed.split(',').map(str::trim).filter(|category| !category.is_empty())
    }
}

/// The source of a bundle's metadata.
pub(crate) enum Csv<'a> {
    Metadata(&'a RawValue),
    Embedded(Box<RawValue>),
}

impl<'a> Csv<'a> {
    /// Finds it among a bundle's properties, given as type and value.
    pub fn among<'k>(properties: impl Iterator<Item = (&'k str, &'a RawValue)> + Clone) -> Option<Self> {
        let of = |wanted| properties.clone().filter(move |(kind, _)| *kind == wanted).map(|(_, value)| value);
        let embedded = || of(Property::BUNDLE_OBJECT).find_map(embedded_csv).map(Self::Embedded);
        of(Property::CSV_METADATA).next().map(Self::Metadata).or_else(embedded)
    }

    /// The object that holds `installModes`, `displayName` and their like.
    pub fn spec(&self) -> Option<&RawValue> {
        match self {
            Self::Metadata(metadata) => Some(metadata),
            Self::Embedded(csv) => Members::of(csv)?.get("spec"),
        }
    }

    pub fn prerequisites(&self) -> Result<Prerequisites, DecodeError> {
        let prerequisites = self.spec().map_or(Ok(None), decode::<Option<Prerequisites>>);
        Ok(prerequisites.map_err(|error| error.within(Property::CSV_METADATA))?.unwrap_or_default())
    }

    pub fn display(&self) -> DisplayMetadata {
        let Some(spec) = self.spec().and_then(Members::of) else { return DisplayMetadata::default() };
        let annotations = match self {
            Self::Metadata(_) => spec.get("annotations"),
            Self::Embedded(csv) => {
                member(csv, "metadata").and_then(|metadata| member(metadata, "annotations"))
            }
        };
        let annotations = annotations.and_then(Members::of).map_or_else(Vec::new, |members| members.0);
        let owned = |key| decode::<Vec<OwnedApi>>(member(spec.get(key)?, "owned")?).ok();
        DisplayMetadata {
            annotations: annotations
                .into_iter()
                .filter_map(|(key, value)| Some((key.into_owned(), decode(value).ok()?)))
                .collect(),
            owned_apis: ["crdDescriptions", "customresourcedefinitions", "apiServiceDefinitions"]
                .into_iter()
                .filter_map(owned)
                .flatten()
                .collect(),
            icon: spec.get("icon").and_then(|icons| decode::<Vec<Icon>>(icons).ok()?.into_iter().next()),
            ..spec.decode().unwrap_or_default()
        }
    }
}

fn member<'a>(object: &'a RawValue, key: &str) -> Option<&'a RawValue> {
    Members::of(object)?.get(key)
}

/// The value of `olm.bundle.object`.
#[derive(Deserialize)]
struct Object<'a> {
    #[serde(borrow)]
    data: Cow<'a, str>,
}

pub(super) fn manifest(value: &RawValue) -> Result<Vec<u8>, DecodeError> {
    let data = decode::<Object>(value).and_then(|object| from_base64(&object.data));
    data.map_err(|error| error.within(Property::BUNDLE_OBJECT))
}

/// Several times those of the largest real ClusterServiceVersion.
const MAX_EMBEDDED_VALUES: usize = 1 << 18;

fn embedded_csv(value: &RawValue) -> Option<Box<RawValue>> {
    if opens_as_crd(value) {
        return None;
    }
    let manifest = manifest(value).ok()?;
    // In base64, it has escaped the limits on the blob that holds it.
    if memchr::memchr3_iter(b',', b'{', b'[', &manifest).nth(MAX_EMBEDDED_VALUES).is_some() {
        return None;
    }
    let limits = Limits { blob_bytes: 4 << 20, parsed_bytes: 16 << 20, ..Limits::default() };
    let json = serde_json::from_slice::<Box<RawValue>>(&manifest).ok().or_else(|| {
        let (_, first) = documents(&manifest, limits).ok()?.into_iter().next()?;
        serde_json::value::to_raw_value(&first).ok()
    })?;
    (Members::of(&json)?.text("kind") == "ClusterServiceVersion").then_some(json)
}

/// CRDs are most of a catalog's bytes, and as `opm` writes them their first few give them away.
fn opens_as_crd(value: &RawValue) -> bool {
    let opening = value.get().strip_prefix(r#"{"data":""#).and_then(|data| data.get(..48));
    let opening = opening.and_then(|opening| BASE64_STANDARD.decode(opening).ok());
    opening.is_some_and(|opening| opening == br#"{"apiVersion":"apiextensions.k8s.io/"#)
}
