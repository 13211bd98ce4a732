//! The rights that an account in `spec.actAs` needs, and those that it lacks.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::authorization::v1::SelfSubjectRulesReview;
use k8s_openapi::api::rbac::v1::{ClusterRole, Role};
use kube::api::{ApiResource, PostParams};
use olm_bundle::Object;
use olm_bundle::permissions::{Needs, Rule};
use serde_json::json;

use crate::cluster::{Apis, Cluster, Flags, items};

/// A review covers one namespace. One that can't exist has no bindings, which leaves the cluster-wide rules.
const NO_NAMESPACE: &str = "_";

/// What it takes to install, repair and remove these objects. Kinds that the cluster lacks are left out.
pub fn needs(objects: &[Object], apis: &Apis) -> Needs {
    Needs::of(objects.iter().map(|it| &**it), |group, kind| {
        Some(apis.find(group, kind)?.resource.plural.clone())
    })
}

impl Cluster {
    /// What the ServiceAccount lacks, as short lines. It takes the right to impersonate the account.
    pub async fn missing_rights(&self, needs: &Needs, namespace: &str, account: &str) -> Result<Vec<String>> {
        let as_user = Some(format!("system:serviceaccount:{namespace}:{account}"));
        let actor = Self::connect(&Flags { as_user, as_group: Vec::new(), ..self.flags.clone() }).await?;
        let mut held = BTreeMap::new();
        for scope in needs.namespaces().map(|it| Some(it.to_owned())).chain([None]).collect::<Vec<_>>() {
            let rules = actor.own_rules(scope.as_deref().unwrap_or(NO_NAMESPACE)).await;
            held.insert(
                scope,
                rules.with_context(|| format!("cannot review ServiceAccount {namespace}/{account}"))?,
            );
        }
        let mut foreign = Vec::new();
        for role in needs.foreign_roles() {
            let kind = if role.namespace.is_some() {
                ApiResource::erase::<Role>(&())
            } else {
                ApiResource::erase::<ClusterRole>(&())
            };
            foreign.extend(
                self.dynamic(&kind, role.namespace.as_deref()).get_opt(&role.name).await?.map(|it| json!(it)),
            );
        }
        Ok(needs.missing(&held, &foreign))
    }

    async fn own_rules(&self, namespace: &str) -> Result<Vec<Rule>> {
        let mut review = SelfSubjectRulesReview::default();
        review.spec.namespace = Some(namespace.into());
        let status = json!(self.api().create(&PostParams::default(), &review).await?.status);
        let rules = [items(&status["resourceRules"]), items(&status["nonResourceRules"])].concat();
        ensure!(
            status["incomplete"] != true || !rules.is_empty(),
            "this cluster's authorizer cannot list rules"
        );
        Ok(serde_json::from_value(rules.into())?)
    }
}
