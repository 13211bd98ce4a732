//! What an uninstall would take with it.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim};
use kube::ResourceExt;
use kube::api::{ApiResource, ListParams};
use olm_api::ClusterExtension;
use serde::Serialize;

use super::operands::instances;
use super::owned_by;
use crate::cluster::{Cluster, explain};

#[derive(Clone, Debug, Serialize)]
pub struct Removal {
    /// Extensions that need this one. The uninstall would wait until they are gone.
    pub needed_by: Vec<String>,
    /// What stays by default, and goes if the data is deleted too: how many objects of each resource.
    pub data: Vec<(String, usize)>,
    /// Why `data` is unknown. That stands in the way only of deleting it.
    pub uncounted: Option<String>,
}

impl Removal {
    /// How many objects would go with the data.
    pub fn total(&self) -> usize {
        self.data.iter().map(|(_, count)| count).sum()
    }
}

impl Cluster {
    pub async fn removal(&self, extension: &ClusterExtension) -> Result<Removal> {
        let (name, apis) = (extension.name_any(), self.apis().await?);
        let (members, facts, data) = tokio::join!(self.members(), self.facts(&apis), self.data(&name));
        Ok(Removal {
            needed_by: olm_resolve::needed_by(&name, &members?, &facts?),
            uncounted: data.as_ref().err().map(explain),
            data: data.unwrap_or_default(),
        })
    }

    async fn data(&self, name: &str) -> Result<Vec<(String, usize)>> {
        let crds = self.definitions(name).await?;
        let custom =
            crds.iter().filter_map(|crd| Some((crd.name_any(), instances(crd, None)?, String::new())));
        let built_in = [
            ApiResource::erase::<PersistentVolumeClaim>(&()),
            ApiResource::erase::<PersistentVolume>(&()),
            ApiResource::erase::<Namespace>(&()),
        ];
        let built_in = built_in.map(|kind| (kind.plural.clone(), kind, owned_by(name)));
        let mut data = Vec::new();
        for (label, kind, selector) in custom.chain(built_in).collect::<Vec<_>>() {
            let count =
                self.count(&kind, &selector).await.with_context(|| format!("cannot count {label}"))?;
            data.extend((count > 0).then_some((label, count)));
        }
        Ok(data)
    }

    async fn count(&self, kind: &ApiResource, selector: &str) -> Result<usize> {
        let (mut params, mut count) = (ListParams::default().labels(selector).limit(1000), 0);
        loop {
            let page = self.dynamic(kind, None).list_metadata(&params).await?;
            count += page.items.len();
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(count);
            }
        }
    }
}
