//! Finds everything that the account in `actAs` lacks, before anything is written with it.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::authorization::v1::SelfSubjectRulesReview;
use kube::Api;
use kube::api::PostParams;
use olm_api::extension::DataPolicy;
use olm_bundle::permissions::{Needs, Rule};
use olm_bundle::summarize;
use serde_json::{Value, json};

use super::bundles::{self, Draft};
use super::{Stop, Subject};
use crate::cluster::{Cluster, Error, Kind, kinds};
use crate::definition::Definition;

/// A review covers one namespace. One that can't exist has no bindings, which leaves the cluster-wide rules.
const NO_NAMESPACE: &str = "_";

pub async fn check(subject: &Subject<'_>, draft: &Draft) -> Result<(), Stop> {
    let Some(act_as) = &subject.extension.spec.act_as else { return Ok(()) };
    let (context, actor, apis) = (subject.context, subject.actor()?, subject.context.apis.current());
    let kind = |group: &str, name: &str| apis.kinds().find(|kind| kind.group == group && kind.name == name);

    // What the installed revision has and the draft drops must be deleted with the same rights.
    let mut dropped = match subject.family().installed() {
        Some(set) => bundles::objects_of(context, set).await.unwrap_or_default(),
        None => Vec::new(),
    };
    dropped.retain(|old| {
        !draft
            .objects
            .iter()
            .any(|new| (new.kind(), new.namespace(), new.name()) == (old.kind(), old.namespace(), old.name()))
    });
    let objects = draft.objects.iter().chain(&dropped).map(|object| &**object);
    let mut needs = Needs::of(objects, |group, name| kind(group, name).map(|kind| kind.plural.clone()));
    for crd in draft.objects.iter().filter(|object| object.kind() == kinds::CRD.name) {
        let live: Option<Value> = context.cluster.get(&kinds::CRD.object("", crd.name())).await?;
        if live.is_some_and(|live| Definition::new(&live).must_migrate_for(&Definition::new(crd))) {
            needs.add_migration(crd);
        }
        if subject.extension.spec.data_policy() == DataPolicy::Delete {
            needs.add_instances(crd, "delete");
        }
    }

    let mut held = BTreeMap::new();
    for namespace in needs.namespaces().map(Some).chain([None]) {
        // Only RBAC can list its rules. On a cluster without it, the writes themselves must tell.
        let Some(rules) = rules(&actor, namespace.unwrap_or(NO_NAMESPACE)).await? else { return Ok(()) };
        held.insert(namespace.map(str::to_owned), rules);
    }
    let mut foreign = Vec::new();
    for role in needs.foreign_roles() {
        let kind: &Arc<Kind> = if role.namespace.is_some() { &kinds::ROLE } else { &kinds::CLUSTER_ROLE };
        foreign.extend(
            context
                .cluster
                .get::<Value>(&kind.object(role.namespace.as_deref().unwrap_or(""), &role.name))
                .await?,
        );
    }
    let missing = needs.missing(&held, &foreign);
    if missing.is_empty() {
        return Ok(());
    }
    let account = format!("{}/{}", subject.extension.spec.namespace, act_as.service_account);
    let message = format!(
        "ServiceAccount {account} lacks permissions, all listed in status.missingPermissions: {}",
        summarize(&missing, 4096)
    );
    Err(Stop::Forbidden(message, missing))
}

/// The account's rules in a namespace, unless the API server can't list any.
async fn rules(actor: &Cluster, namespace: &str) -> Result<Option<Vec<Rule>>, Error> {
    let doing = "asking for the account's permissions";
    let mut review = SelfSubjectRulesReview::default();
    review.spec.namespace = Some(namespace.into());
    let review = Api::all(actor.client.clone()).create(&PostParams::default(), &review).await;
    let Some(status) = review.map_err(|error| Error::new(doing, error))?.status else { return Ok(None) };
    if status.incomplete && status.resource_rules.is_empty() {
        return Ok(None);
    }
    let rules = status
        .resource_rules
        .iter()
        .map(|rule| json!(rule))
        .chain(status.non_resource_rules.iter().map(|rule| json!(rule)));
    rules
        .map(serde_json::from_value)
        .collect::<Result<_, _>>()
        .map(Some)
        .map_err(|error| Error::other(doing, error))
}
