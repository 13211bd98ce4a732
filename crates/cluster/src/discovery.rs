//! What the cluster is: its version, and the kinds that it serves.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kube::core::discovery::v2::APIGroupDiscovery;
use olm_bundle::fields::text;
use olm_resolve::{Api, Origin, lenient_version};
use serde_json::Value;

use crate::{Error, Id, Kind, List, Reader, Target, kinds};

/// The cluster's version and APIs at one moment.
#[derive(Clone)]
pub struct Apis {
    /// The versions of each group and kind, the preferred one first.
    kinds: HashMap<(String, String), Vec<Arc<Kind>>>,
    origins: Arc<HashMap<Api, Origin>>,
    kubernetes: semver::Version,
    git_version: String,
    openshift: Option<semver::Version>,
}

impl Apis {
    /// A cluster that serves these kinds. `is_managed` tells whether an extension brought a CRD or an APIService.
    pub fn new(
        kubernetes: semver::Version,
        served: impl IntoIterator<Item = Arc<Kind>>,
        is_managed: impl Fn(&Target) -> bool,
    ) -> Self {
        let (mut by_kind, mut origins) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for kind in served {
            let definitions = [
                kinds::CRD.object("", &kind.resource_name()),
                kinds::API_SERVICE.object("", &format!("{}.{}", kind.version, kind.group)),
            ];
            let origin = if definitions.iter().any(&is_managed) { Origin::Extension } else { Origin::Other };
            if origins.insert(Api::new(&kind.group, &kind.version, &kind.name), origin).is_none() {
                by_kind.entry((kind.group.clone(), kind.name.clone())).or_default().push(kind);
            }
        }
        let git_version = format!("v{kubernetes}");
        Self { kinds: by_kind, origins: origins.into(), kubernetes, git_version, openshift: None }
    }

    /// Asks the API server. An aggregated server that is down keeps the kinds that it has in `previous`.
    pub async fn discover(
        reader: &Reader,
        is_managed: impl Fn(&Target) -> bool,
        previous: Option<&Self>,
    ) -> Result<Self, Error> {
        let client = &reader.0;
        let (version, core, groups) = tokio::try_join!(
            client.apiserver_version(),
            client.list_core_api_versions_aggregated(),
            client.list_api_groups_aggregated(),
        )
        .map_err(|error| Error::new("discovering the cluster's APIs", error))?;
        let kubernetes = lenient_version(&version.git_version)
            .ok_or_else(|| Error::other("reading the cluster's version", version.git_version.clone()))?;
        let served = core.items.into_iter().chain(groups.items).flat_map(|group| served(group, previous));
        let mut apis = Self { git_version: version.git_version, ..Self::new(kubernetes, served, is_managed) };
        if let Some(kind) = apis.kind("config.openshift.io/v1", "ClusterVersion") {
            // Someone who only reads extensions may not read this.
            let found: Option<Value> = match reader.get(&kind.object("", "version")).await {
                Err(error) if error.is_forbidden() => None,
                found => found?,
            };
            apis.openshift =
                found.and_then(|it| lenient_version(it["status"]["desired"]["version"].as_str()?));
        }
        Ok(apis)
    }

    /// The CRDs and APIServices that extensions brought, for whoever has no cache of them.
    pub async fn managed(reader: &Reader) -> Result<HashSet<Id>, Error> {
        let mut all = HashSet::new();
        for kind in [&kinds::CRD, &kinds::API_SERVICE] {
            let list = List::metadata_of(kind).labelled(olm_api::keys::OWNER_NAME);
            all.extend(list.filter_map(reader, |object| Some(kind.locate(&object).id())).await?);
        }
        Ok(all)
    }

    /// The served versions of a kind, the preferred one first.
    pub fn versions(&self, group: &str, kind: &str) -> &[Arc<Kind>] {
        self.kinds.get(&(group.to_owned(), kind.to_owned())).map_or(&[], Vec::as_slice)
    }

    /// A kind at its preferred version.
    pub fn find(&self, group: &str, kind: &str) -> Option<&Arc<Kind>> {
        self.versions(group, kind).first()
    }

    /// The kind, if it is served at that `apiVersion`.
    pub fn kind(&self, api_version: &str, kind: &str) -> Option<&Arc<Kind>> {
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        self.versions(group, kind).iter().find(|kind| kind.version == version)
    }

    /// Where an object goes, if its kind is served at its version.
    pub fn locate(&self, object: &Value) -> Option<Target> {
        Some(self.kind(text(&object["apiVersion"]), text(&object["kind"]))?.locate(object))
    }

    /// Whether an object has a namespace. If a kind that is not served yet turns out to have none, it is ignored.
    pub fn is_namespaced(&self, object: &olm_bundle::Object) -> bool {
        self.find(object.group(), object.kind()).is_none_or(|kind| kind.namespaced)
    }

    /// The version of Kubernetes, as the API server writes it.
    pub fn version(&self) -> &str {
        &self.git_version
    }

    /// Every kind, at its preferred version.
    pub fn kinds(&self) -> impl Iterator<Item = &Arc<Kind>> {
        self.kinds.values().filter_map(|versions| versions.first())
    }

    /// What resolution needs to know, as of now.
    pub fn platform(&self) -> olm_resolve::Platform {
        olm_resolve::Platform {
            kubernetes: self.kubernetes.clone(),
            openshift: self.openshift.clone(),
            apis: self.origins.clone(),
            now: jiff::Timestamp::now(),
        }
    }

    /// Whether the two have the same kinds.
    pub fn serves_the_same(&self, other: &Self) -> bool {
        self.kinds == other.kinds
    }

    /// Whether the two agree apart from the APIs that extensions brought.
    pub fn has_the_same_platform(&self, other: &Self) -> bool {
        let covers = |a: &Self, b: &Self| {
            a.origins
                .iter()
                .all(|(api, origin)| *origin == Origin::Extension || b.origins.get(api) == Some(origin))
        };
        self.kubernetes == other.kubernetes
            && self.openshift == other.openshift
            && covers(self, other)
            && covers(other, self)
    }
}

/// Discovery lists a group's versions in order of preference.
fn served(group: APIGroupDiscovery, previous: Option<&Apis>) -> Vec<Arc<Kind>> {
    let (name, mut kinds) = (group.metadata.and_then(|it| it.name).unwrap_or_default(), Vec::new());
    for served in group.versions {
        let version = served.version.unwrap_or_default();
        if served.freshness.as_deref() == Some("Stale") {
            let known = previous.into_iter().flat_map(|previous| previous.kinds.values().flatten());
            kinds.extend(known.filter(|kind| kind.group == name && kind.version == version).cloned());
        }
        kinds.extend(served.resources.into_iter().filter_map(|resource| {
            Some(Arc::new(Kind {
                group: name.clone(),
                version: version.clone(),
                name: resource.response_kind?.kind?,
                plural: resource.resource?,
                namespaced: resource.scope.as_deref() == Some("Namespaced"),
            }))
        }));
    }
    kinds
}
