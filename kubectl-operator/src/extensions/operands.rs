//! The custom resources of an extension's APIs.

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, TypeMeta};
use serde::Serialize;

use super::owned_by;
use crate::cluster::{Cluster, list};

#[derive(Clone, Debug, Serialize)]
pub struct Operand {
    /// `<plural>.<group>`.
    pub definition: String,
    pub resource: DynamicObject,
}

/// A CRD's objects at that version or, by default, at the one that needs the least conversion.
pub(super) fn instances(crd: &CustomResourceDefinition, version: Option<&str>) -> Option<ApiResource> {
    let spec = &crd.spec;
    let served = spec.versions.iter().filter(|it| it.served).max_by_key(|it| it.storage);
    let kind =
        GroupVersionKind::gvk(&spec.group, version.or(served.map(|it| it.name.as_str()))?, &spec.names.kind);
    Some(ApiResource::from_gvk_with_plural(&kind, &spec.names.plural))
}

impl Cluster {
    pub(super) async fn definitions(&self, name: &str) -> Result<Vec<CustomResourceDefinition>> {
        list(&self.api(), &owned_by(name)).await
    }

    /// The objects with these labels of every CRD that the extension owns, in all namespaces.
    pub async fn operands(&self, name: &str, selector: &str) -> Result<Vec<Operand>> {
        let mut operands = Vec::new();
        for crd in self.definitions(name).await? {
            let Some(kind) = instances(&crd, None) else { continue };
            let found = list(&self.dynamic(&kind, None), selector).await;
            for mut resource in found.with_context(|| format!("cannot list {}", crd.name_any()))? {
                resource.types =
                    Some(TypeMeta { api_version: kind.api_version.clone(), kind: kind.kind.clone() });
                operands.push(Operand { definition: crd.name_any(), resource });
            }
        }
        Ok(operands)
    }
}
