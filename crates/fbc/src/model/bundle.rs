//! A bundle, and typed access to its properties.

use serde::{Deserialize, Serialize};

use super::{
    Constraint, Csv, DisplayMetadata, Gvk, PackageRequirement, PackageVersion, Prerequisites, Property,
};
use crate::decode::DecodeError;

/// OLM v0's limit.
const MAX_CONSTRAINT_BYTES: usize = 128 << 10;

/// One installable version of a package.
///
/// Properties are decoded on each call, so a malformed one spoils only the questions that need it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(tag = "schema", rename = "olm.bundle", rename_all = "camelCase", default)]
pub struct Bundle {
    /// The name that channels refer to.
    pub name: String,
    /// The package that it belongs to.
    pub package: String,
    /// The image that holds its manifests.
    pub image: String,
    /// Its version, APIs, requirements and metadata.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<Property>,
    /// Every image that it runs, for mirroring.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub related_images: Vec<RelatedImage>,
}

/// An image that a bundle uses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RelatedImage {
    /// May be empty.
    pub name: String,
    /// The image reference.
    pub image: String,
}

#[derive(Deserialize)]
struct Label {
    label: String,
}

impl Bundle {
    /// The value of [`Property::MEDIA_TYPE`] for plain manifests.
    pub const PLAIN: &str = "plain+v0";

    /// The one `olm.package` property.
    pub fn version(&self) -> Result<PackageVersion, DecodeError> {
        let missing = || DecodeError::new("property is missing").within(Property::PACKAGE);
        self.at_most_one(Property::PACKAGE)?.ok_or_else(missing)?.decode()
    }

    /// The APIs that it provides.
    pub fn provided_apis(&self) -> Result<Vec<Gvk>, DecodeError> {
        self.properties_of(Property::GVK).map(Property::decode).collect()
    }

    /// The APIs that it needs.
    pub fn required_apis(&self) -> Result<Vec<Gvk>, DecodeError> {
        self.properties_of(Property::GVK_REQUIRED).map(Property::decode).collect()
    }

    /// The packages that it needs.
    pub fn required_packages(&self) -> Result<Vec<PackageRequirement>, DecodeError> {
        self.properties_of(Property::PACKAGE_REQUIRED).map(Property::decode).collect()
    }

    /// The labels that it carries.
    pub fn labels(&self) -> Result<Vec<String>, DecodeError> {
        self.properties_of(Property::LABEL).map(|property| Ok(property.decode::<Label>()?.label)).collect()
    }

    /// The labels that other bundles must carry.
    pub fn required_labels(&self) -> Result<Vec<String>, DecodeError> {
        let properties = self.properties_of(Property::LABEL_REQUIRED);
        properties.map(|property| Ok(property.decode::<Label>()?.label)).collect()
    }

    /// Its `olm.constraint` properties.
    pub fn constraints(&self) -> Result<Vec<Constraint>, DecodeError> {
        let decode = |property: &Property| match property.value.get().len() {
            0..=MAX_CONSTRAINT_BYTES => property.decode(),
            _ => Err(DecodeError::new("is larger than 128 KiB").within(&property.kind)),
        };
        self.properties_of(Property::CONSTRAINT).map(decode).collect()
    }

    /// The newest OpenShift that it runs on, as written.
    pub fn max_openshift_version(&self) -> Result<Option<String>, DecodeError> {
        self.platform_version(Property::MAX_OPENSHIFT_VERSION)
    }

    /// The newest Kubernetes that it runs on, as written.
    pub fn max_kube_version(&self) -> Result<Option<String>, DecodeError> {
        self.platform_version(Property::MAX_KUBE_VERSION)
    }

    /// The range of Kubernetes versions that it runs on, as written.
    pub fn kube_version(&self) -> Result<Option<String>, DecodeError> {
        self.platform_version(Property::KUBE_VERSION)
    }

    /// What it asks of a cluster, from `olm.csv.metadata` or else from its embedded CSV.
    pub fn prerequisites(&self) -> Result<Prerequisites, DecodeError> {
        self.csv().map_or_else(|| Ok(Prerequisites::default()), |csv| csv.prerequisites())
    }

    /// What to show people, from `olm.csv.metadata` or else from its embedded CSV.
    pub fn display(&self) -> Option<DisplayMetadata> {
        self.csv().map(|csv| csv.display())
    }

    /// The manifests in its `olm.bundle.object` properties.
    pub fn objects(&self) -> impl Iterator<Item = Result<Vec<u8>, DecodeError>> {
        self.properties_of(Property::BUNDLE_OBJECT).map(|property| super::csv::manifest(&property.value))
    }

    /// The properties of one type.
    pub fn properties_of(&self, kind: &str) -> impl Iterator<Item = &Property> {
        self.properties.iter().filter(move |property| property.kind == kind)
    }

    fn csv(&self) -> Option<Csv<'_>> {
        Csv::among(self.properties.iter().map(|property| (property.kind.as_str(), &*property.value)))
    }

    fn at_most_one(&self, kind: &str) -> Result<Option<&Property>, DecodeError> {
        let mut properties = self.properties_of(kind);
        match (properties.next(), properties.next()) {
            (first, None) => Ok(first),
            _ => Err(DecodeError::new("property is given more than once").within(kind)),
        }
    }

    /// Authors write `4.12` both with and without quotes.
    fn platform_version(&self, kind: &str) -> Result<Option<String>, DecodeError> {
        let decode = |property: &Property| match property.value.get() {
            number if number.starts_with(|c: char| c.is_ascii_digit()) => Ok(number.to_owned()),
            _ => property.decode(),
        };
        self.at_most_one(kind)?.map(decode).transpose()
    }
}
