//! Sources as a ClusterCatalog writes them: wanted in its spec, and exact in its status.

use std::time::SystemTime;

use itertools::Itertools;
use olm_api::catalog::{
    CatalogSource, CatalogSourceType, ClusterCatalogSpec, ResolvedCatalogSource, ResolvedImageSource,
};

use super::{CONFIG_MAP, Download, HTTP, REPOSITORY, Source};
use crate::{failure::Failure, ingest::Packages, store::Origin};

const PREFIXES: [(CatalogSourceType, &str); 3] = [
    (CatalogSourceType::Http, HTTP),
    (CatalogSourceType::ConfigMap, CONFIG_MAP),
    (CatalogSourceType::Repository, REPOSITORY),
];

/// What is asked of a source, beside where it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Handling {
    pub(super) pull_secret: Option<String>,
    pub(super) web_secret: Option<String>,
    /// In PEM.
    pub(super) keys: Option<Vec<String>>,
    pub packages: Packages,
}

impl From<&ClusterCatalogSpec> for Handling {
    fn from(spec: &ClusterCatalogSpec) -> Self {
        Self {
            pull_secret: spec.source.pull_secret().cloned(),
            web_secret: spec.source.http.as_ref().and_then(|http| http.secret.clone()),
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
            CatalogSource { repository: Some(repository), .. } => Self::repository(&repository.url),
            _ => Err(Failure::Blocked("spec.source names no source".into())),
        }
    }
}

pub fn to_status(origin: &Origin) -> ResolvedCatalogSource {
    let Origin { source, filtered_with, verified_with, .. } = origin.clone();
    let found = PREFIXES.iter().find_map(|(type_, prefix)| Some((*type_, source.strip_prefix(prefix)?)));
    let (type_, rest) = found.unwrap_or_default();
    let mut digests = rest.split_whitespace().map(str::to_owned);
    let (digest, relative_to) = (digests.next(), digests.next());
    let image = digest.is_none().then_some(ResolvedImageSource { ref_: source });
    ResolvedCatalogSource { type_, image, digest, relative_to, filtered_with, verified_with }
}

pub fn from_status(resolved: &ResolvedCatalogSource, unpacked: SystemTime) -> Option<Origin> {
    let ResolvedCatalogSource { type_, image, digest, relative_to, filtered_with, verified_with } =
        resolved.clone();
    let source = match PREFIXES.iter().find(|it| it.0 == type_) {
        Some((_, prefix)) => format!("{prefix}{}", [digest?].into_iter().chain(relative_to).join(" ")),
        None => image?.ref_,
    };
    Some(Origin { source, unpacked, filtered_with, verified_with })
}
