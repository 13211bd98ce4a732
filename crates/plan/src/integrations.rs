//! Integrations: where each Secret comes from, what its copy holds, and who waits for whom.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::declarations::Declarations;
use olm_api::extension::{ClusterExtensionSpec, Integration};
use olm_api::{ClusterExtension, conditions, keys};
use olm_bundle::fields::{set, text};
use olm_cluster::{Target, kinds};
use olm_resolve::Members;
use serde_json::{Map, Value, json};

use crate::Family;
use crate::inputs::hash;

/// The file that holds the provider's scale.
pub const READY_REPLICAS: &str = "ready-replicas";

/// Where an integration's content comes from.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// The provider's Secret.
    pub secret: Target,
    /// What the file `type` says, unless the Secret has that key.
    pub interface: String,
    /// The workloads whose ready pods count. None means all.
    pub workloads: Vec<String>,
}

/// Why an integration has no content now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Lack {
    /// Something has yet to appear.
    #[error("waiting for {0}")]
    Awaited(String),
    /// It can't work as it is written.
    #[error("{0}")]
    Fault(String),
}

/// Finds the source of an integration of `spec`, whose package declares `declared`. `family` looks a provider up.
pub fn source(
    integration: &Integration,
    spec: &ClusterExtensionSpec,
    declared: &Declarations,
    family: impl Fn(&str) -> Family,
) -> Result<Source, Lack> {
    let (name, required) = (&integration.name, declared.requirement(&integration.name));
    if required.is_none() && integration.endpoint.is_some() && !declared.requires.is_empty() {
        let names = declared.requires.iter().map(|it| &it.name).join(", ");
        return Err(Lack::Fault(format!("the package requires nothing of that name, only {names}")));
    }
    let by_secret = |namespace: &str, secret: &str| Source {
        secret: kinds::SECRET.object(namespace, secret),
        interface: required.map_or(name, |required| &required.interface).clone(),
        workloads: Vec::new(),
    };
    let secret = integration.secret.as_deref().unwrap_or_default();
    let Some(provider) = &integration.extension else { return Ok(by_secret(&spec.namespace, secret)) };
    let Family { extension, history, .. } = family(&keys::label_value(provider));
    let namespace =
        &extension.ok_or_else(|| Lack::Awaited(format!("extension {provider}, which doesn't exist")))?;
    let namespace = &namespace.spec.namespace;
    let Some(endpoint) = &integration.endpoint else { return Ok(by_secret(namespace, secret)) };

    let running = history.installed().or(history.newest());
    let provides = running.ok_or_else(|| unready(provider))?.declarations().provides;
    let provided = provides.iter().find(|it| it.name == *endpoint).ok_or_else(|| {
        let hint = match provides.iter().map(|it| &it.name).join(", ") {
            none if none.is_empty() => "it declares none, so name a secret instead".to_owned(),
            some => format!("it has {some}"),
        };
        Lack::Fault(format!("extension {provider} has no endpoint {endpoint:?}: {hint}"))
    })?;
    if let Some(required) = required.filter(|required| required.interface != provided.interface) {
        return Err(Lack::Fault(format!(
            "it requires the interface {:?}, and endpoint {endpoint} of {provider} has {:?}",
            required.interface, provided.interface
        )));
    }
    let (interface, workloads) = (provided.interface.clone(), provided.deployments.clone());
    Ok(Source { interface, workloads, ..by_secret(namespace, &provided.secret) })
}

/// Why a spec's integrations don't suit a package's declarations or its providers'.
pub fn faults(
    spec: &ClusterExtensionSpec,
    declared: &Declarations,
    family: impl Fn(&str) -> Family,
) -> Vec<String> {
    let given = &spec.customization.integrations;
    let lacking =
        declared.requires.iter().filter(|it| !it.optional && given.iter().all(|own| own.name != it.name));
    let lacking = lacking.map(|it| {
        format!(
            "it waits for the integration {:?}, with the interface {}: add that to spec.integrations",
            it.name, it.interface
        )
    });
    let unfit = given.iter().filter_map(|integration| match source(integration, spec, declared, &family) {
        Err(fault @ Lack::Fault(_)) => Some(describe(integration, &fault)),
        _ => None,
    });
    lacking.chain(unfit).collect()
}

/// What status says about an integration.
pub fn describe(integration: &Integration, cause: &impl std::fmt::Display) -> String {
    format!("integration {:?}: {cause}", integration.name)
}

/// A consumer's copy of a Secret.
#[derive(Clone, PartialEq)]
pub struct Content {
    /// As a Secret's `data`.
    pub data: Map<String, Value>,
    /// It is salted with the source's UID, so that those who see it on a pod can test no guess against it.
    pub digest: String,
}

impl Content {
    /// From the source's Secret, if that exists.
    pub fn of(integration: &Integration, source: &Source, secret: Option<&Value>) -> Result<Self, Lack> {
        let secret =
            secret.ok_or_else(|| Lack::Awaited(format!("{}, which doesn't exist", source.secret)))?;
        let mut data = secret["data"].as_object().cloned().unwrap_or_default();
        data.entry("type").or_insert_with(|| STANDARD.encode(&source.interface).into());
        if let Some(key) = integration.env.keys().find(|key| !data.contains_key(*key)) {
            return Err(Lack::Fault(format!("{} has no key {key:?}", source.secret)));
        }
        Ok(Self { digest: hash(&json!([text(&secret["metadata"]["uid"]), data]).to_string()), data })
    }

    /// What lets a consumer start whose provider waits for it in turn.
    pub fn placeholder(integration: &Integration) -> Self {
        let data = [("type".to_owned(), STANDARD.encode(&integration.name).into())].into_iter().collect();
        Self { data, digest: "pending".into() }
    }
}

/// Whether a consumer that has no copy yet must wait for its provider. In a cycle one must start first, so none waits.
pub fn first_wait(consumer: &str, integration: &Integration, members: &Members) -> Option<Lack> {
    let provider = integration.extension.as_deref()?;
    let status = members.get(provider).and_then(|member| member.extension.status.as_ref());
    let is_ready = status.is_some_and(|status| conditions::is_true(&status.conditions, conditions::READY));
    (!is_ready && !needs(provider, consumer, members)).then(|| unready(provider))
}

/// Whether one extension needs another through integrations and dependencies, directly or not.
pub fn needs(from: &str, to: &str, members: &Members) -> bool {
    let (mut pending, mut visited) = (vec![from], HashSet::new());
    while let Some(name) = pending.pop() {
        if name == to {
            return true;
        }
        if let Some(member) = members.get(name).filter(|_| visited.insert(name)) {
            let dependencies = member.extension.status.iter().flat_map(|status| &status.dependencies);
            pending.extend(member.extension.spec.providers().chain(dependencies.map(|it| it.name.as_str())));
        }
    }
    false
}

/// The extensions that a provider must outlive. One that goes with it, and that it needs in turn, is none of them.
pub fn consumers(provider: &str, members: &Members) -> Vec<String> {
    let must_go_first = |consumer: &ClusterExtension| {
        let (name, labels) = (consumer.name_any(), consumer.labels());
        let is_leaving =
            consumer.metadata.deletion_timestamp.is_some() || labels.contains_key(keys::AUTOMATIC);
        name != provider && !(is_leaving && needs(provider, &name, members))
    };
    let using = members.iter().filter(|(_, member)| member.extension.spec.providers().contains(&provider));
    using
        .filter(|(_, member)| must_go_first(&member.extension))
        .map(|(name, _)| name.clone())
        .sorted()
        .collect()
}

/// Puts the digests of a workload's copies on its pod template, so that it restarts when one changes. A Job's template
/// can't change, and a CronJob's next pod reads the new copy by itself.
pub fn stamp<'a>(workload: &mut Value, digest_of: impl Fn(&str) -> Option<&'a str>) {
    let names = text(&workload["metadata"]["annotations"][keys::INTEGRATIONS]);
    let digests = names.split(',').filter_map(|name| Some(format!("{name}={}", digest_of(name)?))).join(",");
    if !digests.is_empty() && workload["apiVersion"] == "apps/v1" {
        set(workload, &["spec", "template", "metadata", "annotations"], keys::BINDING, digests);
    }
}

fn unready(provider: &str) -> Lack {
    Lack::Awaited(format!("extension {provider} to be Ready"))
}
