//! The record of one bundle: enough to take part in resolution without its catalog.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use olm_api::extension::Source;
use olm_api::keys;
use olm_fbc::Property;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::cel_rule::Meter;
use crate::platform::PlatformNeeds;
use crate::requirement::{Requirement, Test};
use crate::{Api, Version};

/// Kubernetes allows an object 256 KiB of annotations in all.
const MAX_RECORD_BYTES: usize = 192 << 10;
/// For properties that only CEL rules read.
const MAX_OTHER_BYTES: usize = 16 << 10;

/// A bundle of a package, and where it came from.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Release {
    /// The package.
    pub package: String,
    /// The bundle's name, which upgrade edges refer to.
    pub name: String,
    /// Its version and release.
    #[serde(flatten)]
    pub version: Version,
    /// The bundle's image.
    pub image: String,
    /// The ClusterCatalog that listed it. Revisions that upstream made don't say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub catalog: Option<String>,
    /// A digest of the catalog selector that the extension had while it took bundles from that catalog.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) selector: Option<String>,
    /// Without a catalog: a digest of the `spec.source` that named it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<String>,
    #[serde(default)]
    pub(crate) properties: Properties,
}

/// The kinds of content that can be installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A registry+v1 bundle.
    Bundle,
    /// Plain manifests.
    Manifests,
    /// A Helm chart.
    Chart,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Properties {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub provides: Vec<Api>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// Without those that the bundle itself satisfies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Requirement>,
    pub platform: PlatformNeeds,
    /// Empty if the catalog doesn't say.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub install_modes: Vec<InstallMode>,
    /// Types and JSON values of the remaining properties.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other: Vec<(String, String)>,
    /// Why the properties couldn't be read. Such a bundle is never chosen.
    #[serde(skip)]
    pub defect: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) enum InstallMode {
    AllNamespaces,
    OwnNamespace,
    SingleNamespace,
    MultiNamespace,
}

impl InstallMode {
    pub fn named(name: &str) -> Option<Self> {
        Self::deserialize(json!(name)).ok()
    }
}

impl Release {
    /// Fails only if the bundle has no usable version.
    pub(crate) fn new(catalog: &str, bundle: &olm_fbc::Bundle) -> Result<Self, Box<dyn std::error::Error>> {
        let written = bundle.version()?;
        let mut release = Self {
            package: bundle.package.clone(),
            name: bundle.name.clone(),
            version: Version::new(&written.version, written.release.as_deref())?,
            image: bundle.image.clone(),
            catalog: Some(catalog.to_owned()),
            selector: None,
            source: None,
            properties: Properties::default(),
        };
        if let Err(error) = release.read_properties(bundle) {
            release.properties = Properties { defect: Some(error.to_string()), ..Properties::default() };
        }
        Ok(release)
    }

    /// The release of the bundle or the manifests that `source` names, given their catalog entry.
    pub fn direct(source: &Source, entry: &olm_fbc::Bundle) -> Result<Self, String> {
        let release = Self::new("", entry).map_err(|error| format!("its version is unusable: {error}"))?;
        let asked = source.direct().map_or("", |direct| &direct.package_name);
        if release.package != asked {
            return Err(format!("it belongs to package {:?}, but packageName is {asked:?}", release.package));
        }
        Ok(Self { catalog: None, source: source_digest(source), ..release })
    }

    /// Whether this source names it. Any catalog source may name a release from a catalog.
    pub fn is_from(&self, source: &Source) -> bool {
        self.source == source_digest(source)
    }

    /// Whether an extension named it itself, and took it from no catalog.
    pub fn is_direct(&self) -> bool {
        self.source.is_some()
    }

    /// What its image holds.
    pub fn format(&self) -> Format {
        match self.text_property(Property::MEDIA_TYPE) {
            Some(olm_fbc::Bundle::PLAIN) => Format::Manifests,
            Some(olm_fbc::helm::MEDIA_TYPE) => Format::Chart,
            _ => Format::Bundle,
        }
    }

    /// See [`Property::CHART_DIGEST`].
    pub fn chart_digest(&self) -> Option<&str> {
        self.text_property(Property::CHART_DIGEST)
    }

    fn text_property(&self, kind: &str) -> Option<&str> {
        self.properties.other.iter().find(|it| it.0 == kind).map(|(_, value)| value.trim_matches('"'))
    }

    fn read_properties(&mut self, bundle: &olm_fbc::Bundle) -> Result<(), Box<dyn std::error::Error>> {
        // Upstream installs bundles without reading what they ask of the cluster, so a slip there isn't fatal.
        let prerequisites = bundle.prerequisites().unwrap_or_default();
        let modes = prerequisites.install_modes.iter().filter(|mode| mode.supported);
        self.properties = Properties {
            provides: bundle.provided_apis()?.iter().map(Api::from).collect(),
            labels: bundle.labels()?,
            install_modes: modes.filter_map(|mode| InstallMode::named(&mode.kind)).collect(),
            platform: PlatformNeeds {
                min_kube_version: prerequisites.min_kube_version,
                max_kube_version: bundle.max_kube_version().unwrap_or_default(),
                kube_version: bundle.kube_version().unwrap_or_default(),
                max_open_shift_version: bundle.max_openshift_version().unwrap_or_default(),
                native_apis: prerequisites.native_apis.iter().map(Api::from).collect(),
            },
            other: other_properties(bundle),
            ..Properties::default()
        };
        let (mut requires, meter) = (Requirement::all_of(bundle)?, Meter::new());
        // Authors also list under nativeAPIs what the bundle or its dependencies bring.
        let Properties { platform, provides, .. } = &mut self.properties;
        let is_required =
            |api: &Api| requires.iter().any(|it| matches!(&it.test, Test::Api(it) if it == api));
        platform.native_apis.retain(|api| !provides.contains(api) && !is_required(api));
        requires.retain(|requirement| !requirement.test.passes(self, &meter));
        self.properties.requires = requires;
        if serde_json::to_vec(self)?.len() > MAX_RECORD_BYTES {
            return Err(format!("its properties are larger than {} KiB", MAX_RECORD_BYTES >> 10).into());
        }
        Ok(())
    }

    /// Reads a revision's annotations: the full record if it is there, and else what upstream writes.
    pub fn from_annotations(annotations: &BTreeMap<String, String>) -> Option<Self> {
        let get = |key: &str| annotations.get(key).map(String::as_str);
        get(keys::RESOLVED).and_then(|record| serde_json::from_str(record).ok()).or_else(|| {
            Some(Self {
                package: get(keys::PACKAGE_NAME)?.to_owned(),
                name: get(keys::BUNDLE_NAME)?.to_owned(),
                version: Version::new(get(keys::BUNDLE_VERSION)?, get(keys::BUNDLE_RELEASE)).ok()?,
                image: get(keys::BUNDLE_REFERENCE).unwrap_or_default().to_owned(),
                catalog: None,
                selector: None,
                source: None,
                properties: Properties::default(),
            })
        })
    }

    /// The annotations that record this release on a revision.
    pub fn annotations(&self) -> BTreeMap<String, String> {
        let entries = [
            (keys::PACKAGE_NAME, Some(self.package.clone())),
            (keys::BUNDLE_NAME, Some(self.name.clone())),
            (keys::BUNDLE_VERSION, Some(self.version.number().to_string())),
            (keys::BUNDLE_RELEASE, self.version.release().map(str::to_owned)),
            (keys::BUNDLE_REFERENCE, Some(self.image.clone())),
            (keys::RESOLVED, serde_json::to_string(self).ok()),
        ];
        entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }

    /// Whether both install the same thing, whatever catalogs have said about them.
    pub fn same_bundle(&self, other: &Self) -> bool {
        self.package == other.package && self.version == other.version && self.image == other.image
    }

    /// Why the bundle doesn't suit that cluster, as the rest of a sentence about it.
    pub fn objection(&self, platform: &crate::Platform) -> Option<String> {
        self.properties.platform.objection(platform)
    }

    /// The groups and kinds that the bundle provides.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = (&str, &str)> {
        self.properties.provides.iter().map(Api::group_kind)
    }

    /// The `properties` that a CEL rule sees.
    pub(crate) fn cel_properties(&self) -> Value {
        let package = json!({"packageName": self.package, "version": self.version.to_string()});
        let apis = self.properties.provides.iter().map(Api::parts);
        let apis =
            apis.map(|(group, version, kind)| json!({"group": group, "version": version, "kind": kind}));
        let labels = self.properties.labels.iter().map(|label| (Property::LABEL, json!({"label": label})));
        let other = self.properties.other.iter();
        let other =
            other.filter_map(|(kind, value)| Some((kind.as_str(), serde_json::from_str(value).ok()?)));
        let all = [(Property::PACKAGE, package)].into_iter().chain(apis.map(|api| (Property::GVK, api)));
        all.chain(labels).chain(other).map(|(kind, value)| json!({"type": kind, "value": value})).collect()
    }
}

/// A digest of a source that names its content itself, or `None` for a catalog.
pub(crate) fn source_digest(source: &Source) -> Option<String> {
    source.direct().map(|_| short_digest(&json!(source).to_string()))
}

pub(crate) fn short_digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}

fn other_properties(bundle: &olm_fbc::Bundle) -> Vec<(String, String)> {
    use Property as P;
    const LEFT_OUT: [&str; 5] = [P::PACKAGE, P::GVK, P::LABEL, P::CSV_METADATA, P::BUNDLE_OBJECT];
    let other = bundle.properties.iter().filter(|property| !LEFT_OUT.contains(&property.kind.as_str()));
    let size = |property: &&Property| property.kind.len() + property.value.get().len();
    let mut total = 0;
    let fitting = other.sorted_by_key(size).take_while(|property| {
        total += size(property);
        total <= MAX_OTHER_BYTES
    });
    fitting.map(|property| (property.kind.clone(), property.value.get().to_owned())).collect()
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.package, self.version)
    }
}
