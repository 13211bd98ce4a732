//! Facts about the cluster, and what bundles ask of it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{SpecRange, lenient_version};

/// A kind at one version of its API group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Api(Arc<str>);

impl Api {
    /// The core group is the empty string.
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        Self(format!("{group}/{version}/{kind}").into())
    }

    /// The group, the version and the kind.
    pub fn parts(&self) -> (&str, &str, &str) {
        self.0.splitn(3, '/').collect_tuple().unwrap_or_default()
    }

    /// What identifies the CRD behind the API, whatever the version.
    pub(crate) fn group_kind(&self) -> (&str, &str) {
        let (group, _, kind) = self.parts();
        (group, kind)
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            ("", version, kind) => write!(f, "{version} {kind}"),
            (group, version, kind) => write!(f, "{group}/{version} {kind}"),
        }
    }
}

/// Who put a served API there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// An extension did, even one that is gone now. Only a running extension can vouch for such an API.
    Extension,
    /// It is built in, or something else installed it. It satisfies requirements as it is.
    Other,
}

/// What resolution knows of the cluster. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Platform {
    /// The API server's version, as [`lenient_version`] reads its `gitVersion`.
    pub kubernetes: semver::Version,
    /// OpenShift's version, on OpenShift.
    pub openshift: Option<semver::Version>,
    /// Every API that is served, built-in ones included.
    pub apis: Arc<HashMap<Api, Origin>>,
    /// The time, for maintenance windows.
    pub now: Timestamp,
}

impl Platform {
    pub(crate) fn serves_on_its_own(&self, api: &Api) -> bool {
        self.apis.get(api) == Some(&Origin::Other)
    }
}

/// What a bundle asks of the cluster. A version that can't be read constrains nothing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PlatformNeeds {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_kube_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_kube_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kube_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_open_shift_version: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub native_apis: Vec<Api>,
}

impl PlatformNeeds {
    /// Why the bundle can't be installed here, as the rest of a sentence about it.
    pub fn objection(&self, platform: &Platform) -> Option<String> {
        // Vendors append suffixes such as "-eks-1234", which are no prereleases.
        let plain = |version: &semver::Version| (version.major, version.minor, version.patch);
        if let Some(floor) = self.min_kube_version.as_deref().and_then(lenient_version)
            && plain(&platform.kubernetes) < plain(&floor)
        {
            let ((a, b, c), (x, y, z)) = (plain(&floor), plain(&platform.kubernetes));
            return Some(format!(
                "needs Kubernetes {a}.{b}.{c} or later (minKubeVersion), but the cluster runs {x}.{y}.{z}"
            ));
        }
        let (major, minor, patch) = plain(&platform.kubernetes);
        if let Some(range) = &self.kube_version
            && range
                .parse::<SpecRange>()
                .is_ok_and(|it| !it.contains(&semver::Version::new(major, minor, patch)))
        {
            return Some(format!(
                "needs Kubernetes {range} (kubeVersion), but the cluster runs {major}.{minor}.{patch}"
            ));
        }
        if let Some(Ceiling { product, property, last, running }) =
            self.ceilings(platform).find(|c| c.running > c.last)
        {
            return Some(format!(
                "supports {product} up to {last} ({property}), but the cluster runs {running}"
            ));
        }
        let missing = self.native_apis.iter().filter(|api| !platform.apis.contains_key(api)).join(" and ");
        (!missing.is_empty())
            .then(|| format!("needs {missing} (nativeAPIs), which the cluster doesn't serve"))
    }

    /// What is wrong, or will be after the cluster's next minor upgrade, as the rest of a sentence.
    pub fn warnings(&self, platform: &Platform) -> Vec<String> {
        let reached = self.ceilings(platform).filter(|ceiling| ceiling.running == ceiling.last);
        let ahead = reached.map(|Ceiling { product, property, last, .. }| {
            let next = Minor(last.0, last.1.saturating_add(1));
            format!(
                "supports {product} up to {last} ({property}): upgrade it before the cluster moves to {next}"
            )
        });
        self.objection(platform).into_iter().chain(ahead).collect()
    }

    fn ceilings(&self, platform: &Platform) -> impl Iterator<Item = Ceiling> {
        let limits = [
            ("Kubernetes", "olm.maxKubeVersion", &self.max_kube_version, Some(&platform.kubernetes)),
            (
                "OpenShift",
                "olm.maxOpenShiftVersion",
                &self.max_open_shift_version,
                platform.openshift.as_ref(),
            ),
        ];
        limits.into_iter().filter_map(|(product, property, last, running)| {
            let (running, last) = (running?, lenient_version(last.as_deref()?)?);
            let (last, running) = (Minor(last.major, last.minor), Minor(running.major, running.minor));
            Some(Ceiling { product, property, last, running })
        })
    }
}

struct Ceiling {
    product: &'static str,
    property: &'static str,
    last: Minor,
    running: Minor,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Minor(u64, u64);

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}
