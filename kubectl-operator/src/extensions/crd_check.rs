//! Foresees what the controller will say about the CRDs of a new version.

use anyhow::Result;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, ListParams};
use olm_api::extension::CrdEnforcement;
use olm_bundle::Object;
use olm_bundle::crd::{self, Change, StoredData};
use serde::Serialize;
use serde_json::{Value, json};

use super::operands::instances;
use crate::cluster::{Cluster, title};

/// The search of one version's objects ends at this many findings.
const ENOUGH: usize = 20;

#[derive(Clone, Debug, Serialize)]
pub struct CrdFinding {
    pub crd: String,
    pub message: String,
    /// Whether the controller would refuse the new version for it.
    pub blocks: bool,
}

impl Cluster {
    pub async fn crd_findings(
        &self,
        objects: &[Object],
        enforcement: CrdEnforcement,
    ) -> Result<Vec<CrdFinding>> {
        let (api, mut findings) =
            (self.dynamic(&ApiResource::erase::<CustomResourceDefinition>(&()), None), Vec::new());
        for new in objects.iter().filter(|object| object.kind() == "CustomResourceDefinition") {
            let Some(old) = api.get_opt(new.name()).await?.map(|old| json!(old)) else { continue };
            let finding = |message, blocks: bool| CrdFinding {
                crd: new.name().to_owned(),
                message,
                blocks: blocks && enforcement != CrdEnforcement::None,
            };
            let changes = crd::compare(&old, new);
            let is_final = |change: &Change| {
                enforcement == CrdEnforcement::Strict || matches!(change, Change::Scope { .. })
            };
            findings.extend(changes.iter().map(|change| finding(change.to_string(), is_final(change))));
            for check in StoredData::plan(&old, new, &changes) {
                findings.extend(self.violations(&old, &check).await?.into_iter().map(|it| finding(it, true)));
            }
        }
        Ok(findings)
    }

    async fn violations(&self, crd: &Value, check: &StoredData<'_>) -> Result<Vec<String>> {
        let crd = serde_json::from_value(crd.clone())?;
        let Some(kind) = instances(&crd, Some(check.list_version())) else { return Ok(Vec::new()) };
        let (mut params, mut found) = (ListParams::default().limit(100), Vec::new());
        loop {
            let page = self.dynamic(&kind, None).list(&params).await?;
            for object in page.items.iter().map(|object| json!(object)) {
                found.extend(
                    check.check(&object).iter().map(|violation| format!("{}: {violation}", title(&object))),
                );
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() || found.len() >= ENOUGH {
                return Ok(found);
            }
        }
    }
}
