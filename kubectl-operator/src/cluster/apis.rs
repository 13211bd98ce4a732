//! The kinds that a cluster serves, and the facts about it that resolution reads.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::discovery::Scope;
use kube::{Api, Discovery, ResourceExt};
use olm_api::keys;
use olm_resolve::{Origin, lenient_version};
use serde_json::Value;

use super::{Cluster, text};

/// A served kind, at one version.
#[derive(Clone, Debug)]
pub struct Kind {
    pub resource: ApiResource,
    pub namespaced: bool,
}

/// Every served kind. The preferred version of a group comes before its others.
pub struct Apis(Vec<Kind>);

impl Apis {
    pub fn find(&self, group: &str, kind: &str) -> Option<&Kind> {
        self.0.iter().find(|it| it.resource.group == group && it.resource.kind == kind)
    }

    /// The kind of an object, at the object's own version.
    pub fn of(&self, object: &Value) -> Option<&Kind> {
        self.0
            .iter()
            .find(|it| object["apiVersion"] == it.resource.api_version && object["kind"] == it.resource.kind)
    }
}

impl Cluster {
    pub async fn apis(&self) -> Result<Apis> {
        let discovery = Discovery::new(self.client.clone()).run_aggregated().await?;
        let mut kinds = Vec::new();
        for group in discovery.groups() {
            let mut versions: Vec<_> = group.versions().collect();
            versions.sort_by_key(|version| *version != group.preferred_version_or_latest());
            let resources = versions.into_iter().flat_map(|version| group.versioned_resources(version));
            kinds.extend(
                resources.map(|(resource, it)| Kind { resource, namespaced: it.scope == Scope::Namespaced }),
            );
        }
        Ok(Apis(kinds))
    }

    /// The collection that an object belongs in.
    pub fn home_of(&self, apis: &Apis, object: &Value) -> Result<Api<DynamicObject>> {
        let unserved = || {
            format!("the cluster doesn't serve {} in {}", text(&object["kind"]), text(&object["apiVersion"]))
        };
        let kind = apis.of(object).with_context(unserved)?;
        Ok(self.dynamic(&kind.resource, kind.namespaced.then(|| text(&object["metadata"]["namespace"]))))
    }

    /// What the controller knows of the cluster when it resolves.
    pub async fn facts(&self, apis: &Apis) -> Result<olm_resolve::Platform> {
        let (crds, labelled) =
            (self.api::<CustomResourceDefinition>(), ListParams::default().labels(keys::OWNER_NAME));
        let (version, ours) =
            tokio::try_join!(self.client.apiserver_version(), crds.list_metadata(&labelled))?;
        let ours: HashSet<_> = ours.iter().map(ResourceExt::name_any).collect();
        let served = apis.0.iter().map(|Kind { resource: it, .. }| {
            let is_ours = ours.contains(&format!("{}.{}", it.plural, it.group));
            let origin = if is_ours { Origin::Extension } else { Origin::Other };
            (olm_resolve::Api::new(&it.group, &it.version, &it.kind), origin)
        });
        Ok(olm_resolve::Platform {
            kubernetes: lenient_version(&version.git_version)
                .context("the API server's version is unreadable")?,
            openshift: self.openshift_version(apis).await,
            apis: Arc::new(served.collect()),
            now: jiff::Timestamp::now(),
        })
    }

    async fn openshift_version(&self, apis: &Apis) -> Option<semver::Version> {
        let kind = apis.find("config.openshift.io", "ClusterVersion")?;
        let object = self.dynamic(&kind.resource, None).get("version").await.ok()?;
        lenient_version(text(&object.data["status"]["desired"]["version"]))
    }
}
