//! Sources as a ClusterCatalog writes them: wanted in its spec, and exact in its status.

use std::time::SystemTime;

use olm_api::catalog::{
    CatalogSource, CatalogSourceType, ClusterCatalogSpec, ResolvedCatalogSource, ResolvedImageSource,
};

use super::{CONFIG_MAP, Download, HTTP, Source};
use crate::{failure::Failure, ingest::Packages, store::Origin};

/// What is asked of a source, beside where it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Handling {
    pub(super) pull_secret: Option<String>,
    /// In PEM.
    pub(super) keys: Option<Vec<String>>,
    pub packages: Packages,
}

impl From<&ClusterCatalogSpec> for Handling {
    fn from(spec: &ClusterCatalogSpec) -> Self {
        Self {
            pull_secret: spec.source.image.as_ref().and_then(|image| image.pull_secret.clone()),
            keys: spec.verify.as_ref().map(|verify| verify.public_keys.clone()),
            packages: spec.packages.clone().unwrap_or_default().into(),
        }
    }
}

impl TryFrom<&CatalogSource> for Source {
    type Error = Failure;

    fn try_from(source: &CatalogSource) -> Result<Self, Failure> {
        let invalid = |error: &dyn std::fmt::Display| Failure::Blocked(format!("spec.source.http: {error}"));
        match source {
            CatalogSource { image: Some(image), .. } => Self::image(&image.ref_),
            CatalogSource { http: Some(http), .. } => Ok(Self::Http(Download {
                url: http.url.parse::<url::Url>().map_err(|error| invalid(&error))?,
                checksum: http
                    .checksum
                    .as_deref()
                    .map(str::parse)
                    .transpose()
                    .map_err(|error| invalid(&error))?,
            })),
            CatalogSource { config_map: Some(map), .. } => Ok(Self::ConfigMap(map.name.clone())),
            _ => Err(Failure::Blocked("spec.source names no source".into())),
        }
    }
}

pub fn to_status(origin: &Origin) -> ResolvedCatalogSource {
    let Origin { source, filtered_with, verified_with, .. } = origin.clone();
    let (type_, digest) = match (source.strip_prefix(HTTP), source.strip_prefix(CONFIG_MAP)) {
        (Some(digest), _) => (CatalogSourceType::Http, Some(digest.to_owned())),
        (_, Some(digest)) => (CatalogSourceType::ConfigMap, Some(digest.to_owned())),
        _ => (CatalogSourceType::Image, None),
    };
    let image = digest.is_none().then_some(ResolvedImageSource { ref_: source });
    ResolvedCatalogSource { type_, image, digest, filtered_with, verified_with }
}

pub fn from_status(resolved: &ResolvedCatalogSource, unpacked: SystemTime) -> Option<Origin> {
    let ResolvedCatalogSource { type_, image, digest, filtered_with, verified_with } = resolved.clone();
    let source = match type_ {
        CatalogSourceType::Image => image?.ref_,
        CatalogSourceType::Http => format!("{HTTP}{}", digest?),
        CatalogSourceType::ConfigMap => format!("{CONFIG_MAP}{}", digest?),
    };
    Some(Origin { source, unpacked, filtered_with, verified_with })
}
