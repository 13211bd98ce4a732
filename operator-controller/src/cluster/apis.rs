//! What the cluster is: its version, and the kinds that it serves.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::core::discovery::v2::APIGroupDiscovery;
use olm_api::keys;
use olm_resolve::{Api, Origin, lenient_version};
use parking_lot::RwLock;
use serde_json::Value;
use tokio::sync::Notify;

use super::live::Live;
use super::{Cluster, Error, Kind, kinds};

/// Discovery trails a CRD's status a little, and changes come in bursts.
const SETTLE_TIME: Duration = Duration::from_secs(1);
/// Between surveys while changes keep coming. Each costs the API server more, the more APIs it has.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// A rolling upgrade of the API servers can pass without any watch failing.
const RECHECK: Duration = Duration::from_secs(30 * 60);

/// The latest survey of the cluster.
pub struct Apis(RwLock<Arc<Survey>>);

/// The cluster's version and APIs at one moment.
pub struct Survey {
    kinds: HashMap<Api, Arc<Kind>>,
    origins: Arc<HashMap<Api, Origin>>,
    kubernetes: semver::Version,
    openshift: Option<semver::Version>,
}

impl Apis {
    pub async fn discover(cluster: &Cluster, live: &Live) -> Result<Self, Error> {
        Ok(Self(RwLock::new(Survey::take(cluster, live, None).await?.into())))
    }

    pub fn current(&self) -> Arc<Survey> {
        self.0.read().clone()
    }

    /// Surveys the cluster anew after each hint, and shows `observer` the old and the new survey.
    pub async fn follow(
        &self,
        cluster: &Cluster,
        live: &Live,
        hints: &Notify,
        observer: impl Fn(&Survey, &Survey),
    ) {
        loop {
            let _ = tokio::time::timeout(RECHECK, hints.notified()).await;
            let settled =
                async { while tokio::time::timeout(SETTLE_TIME, hints.notified()).await.is_ok() {} };
            if tokio::time::timeout(LONGEST_WAIT, settled).await.is_err() {
                hints.notify_one();
            }
            let old = self.current();
            match Survey::take(cluster, live, Some(&old)).await {
                Ok(new) => {
                    *self.0.write() = new.into();
                    observer(&old, &self.current());
                }
                Err(error) => {
                    tracing::warn!(%error, "discovery failed, and will be repeated");
                    hints.notify_one();
                }
            }
        }
    }
}

impl Survey {
    /// The kind, if it is served at that `apiVersion`.
    pub fn kind(&self, api_version: &str, kind: &str) -> Option<&Arc<Kind>> {
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        self.kinds.get(&Api::new(group, version, kind))
    }

    pub fn kinds(&self) -> impl Iterator<Item = &Arc<Kind>> {
        self.kinds.values()
    }

    pub fn facts(&self) -> olm_resolve::Cluster {
        olm_resolve::Cluster {
            kubernetes: self.kubernetes.clone(),
            openshift: self.openshift.clone(),
            apis: self.origins.clone(),
            now: jiff::Timestamp::now(),
        }
    }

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

    async fn take(cluster: &Cluster, live: &Live, previous: Option<&Self>) -> Result<Self, Error> {
        let client = &cluster.client;
        let (version, core, groups) = tokio::try_join!(
            client.apiserver_version(),
            client.list_core_api_versions_aggregated(),
            client.list_api_groups_aggregated(),
        )
        .map_err(|error| Error::new("discovering the cluster's APIs", error))?;
        let kubernetes = lenient_version(&version.git_version)
            .ok_or_else(|| Error::other("reading the cluster's version", &version.git_version))?;

        let mut survey = Self { kinds: HashMap::new(), origins: Arc::default(), kubernetes, openshift: None };
        for group in core.items.into_iter().chain(groups.items) {
            survey.add(group, previous);
        }
        survey.origins =
            Arc::new(survey.kinds.iter().map(|(api, kind)| (api.clone(), origin(kind, live))).collect());
        if let Some(kind) = survey.kind("config.openshift.io/v1", "ClusterVersion") {
            let found: Option<Value> = cluster.get(&kind.object("", "version")).await?;
            survey.openshift =
                found.and_then(|found| lenient_version(found["status"]["desired"]["version"].as_str()?));
        }
        Ok(survey)
    }

    fn add(&mut self, group: APIGroupDiscovery, previous: Option<&Self>) {
        let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
        for served in group.versions {
            let version = served.version.unwrap_or_default();
            // An aggregated server that is down has not withdrawn its kinds.
            if served.freshness.as_deref() == Some("Stale") {
                let known = previous.into_iter().flat_map(|previous| &previous.kinds);
                let known = known.filter(|(_, kind)| kind.group == name && kind.version == version);
                self.kinds.extend(known.map(|(api, kind)| (api.clone(), kind.clone())));
            }
            for resource in served.resources {
                let Some((plural, kind)) =
                    resource.resource.zip(resource.response_kind.and_then(|gvk| gvk.kind))
                else {
                    continue;
                };
                let namespaced = resource.scope.as_deref() == Some("Namespaced");
                let api = Api::new(&name, &version, &kind);
                let kind =
                    Kind { group: name.clone(), version: version.clone(), name: kind, plural, namespaced };
                self.kinds.entry(api).or_insert_with(|| kind.into());
            }
        }
    }
}

fn origin(kind: &Kind, live: &Live) -> Origin {
    let definitions = [
        kinds::CRD.object("", &format!("{}.{}", kind.plural, kind.group)),
        kinds::API_SERVICE.object("", &format!("{}.{}", kind.version, kind.group)),
    ];
    let managed = definitions
        .iter()
        .filter_map(|target| live.get(target))
        .any(|seen| seen.mark(keys::OWNER_NAME).is_some());
    if managed { Origin::Extension } else { Origin::Other }
}
