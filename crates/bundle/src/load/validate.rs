//! The faults in a ClusterServiceVersion that keep its bundle from installing.

use std::collections::{HashMap, HashSet};

use crate::Object;
use crate::csv::{CONVERSION, Csv, MUTATING, Spec, VALIDATING, Webhook};
use crate::fields::items;
use crate::names::{self, is_subdomain};

const MODES: [&str; 4] = ["AllNamespaces", "OwnNamespace", "SingleNamespace", "MultiNamespace"];

/// Every fault, as a sentence.
pub fn faults(csv: &Csv, objects: &[Object]) -> Vec<String> {
    let spec = &csv.spec;
    let crds: HashSet<&str> =
        objects.iter().filter(|it| it.kind() == "CustomResourceDefinition").map(Object::name).collect();
    let mut faults = Vec::new();
    if csv.metadata.name.is_empty() {
        faults.push("the ClusterServiceVersion has no metadata.name".to_owned());
    }
    if !MODES.iter().any(|mode| spec.supports(mode)) {
        faults.push(format!("spec.installModes must support at least one of {}", MODES.join(", ")));
    }
    for owned in spec.customresourcedefinitions.owned.iter().filter(|it| !crds.contains(it.name.as_str())) {
        faults.push(format!("owned CustomResourceDefinition {:?} is not in manifests/", owned.name));
    }
    deployments(spec, &mut faults);
    servers(spec, &mut faults);
    webhooks(spec, &crds, &mut faults);
    let mut seen = HashSet::new();
    faults.retain(|fault| seen.insert(fault.clone()));
    faults
}

fn deployments(spec: &Spec, faults: &mut Vec<String>) {
    let mut seen = HashSet::new();
    for deployment in &spec.install.spec.deployments {
        let name = &deployment.name;
        if !is_subdomain(name) {
            faults.push(format!("deployment name {name:?} is not a DNS subdomain"));
        }
        if !seen.insert(name) {
            faults.push(format!("deployment {name:?} is defined twice"));
        }
        if items(&deployment.spec["template"]["spec"]["containers"]).is_empty() {
            faults.push(format!("deployment {name:?} has no containers"));
        }
    }
}

/// Each webhook and API service needs a deployment, and each such deployment a Service of its own.
fn servers(spec: &Spec, faults: &mut Vec<String>) {
    let apis = &spec.apiservicedefinitions.owned;
    if apis.iter().any(|api| api.group.is_empty() || api.version.is_empty()) {
        faults.push("an owned API service lacks its group or version".to_owned());
    }
    let apis = apis.iter().map(|it| ("API service", &it.group, &it.deployment_name, it.container_port));
    let hooks = spec.webhookdefinitions.iter();
    let hooks = hooks.map(|it| ("webhook", &it.generate_name, &it.deployment_name, it.container_port));
    let mut services = HashMap::new();
    for (what, name, deployment, port) in apis.chain(hooks) {
        if spec.deployment(deployment).is_none() {
            faults.push(format!("{what} {name:?} refers to deployment {deployment:?}, which is not defined"));
        } else if let Some(other) = services.insert(names::service(deployment), deployment)
            && other != deployment
        {
            faults.push(format!("deployments {other:?} and {deployment:?} would share one Service name"));
        }
        if u16::try_from(port).is_err() {
            faults.push(format!("{what} {name:?} has containerPort {port}, which is not a port"));
        }
    }
}

fn webhooks(spec: &Spec, crds: &HashSet<&str>, faults: &mut Vec<String>) {
    let mut named = HashMap::new();
    let mut converters = HashMap::new();
    for webhook in &spec.webhookdefinitions {
        let name = &webhook.generate_name;
        let is_called = webhook.kind != CONVERSION || !webhook.conversion_crds.is_empty();
        if is_called && webhook.admission_review_versions.is_empty() {
            faults.push(format!("webhook {name:?} must list its admissionReviewVersions"));
        }
        match webhook.kind.as_str() {
            VALIDATING | MUTATING => {
                if !is_subdomain(webhook.name()) || webhook.name().split('.').count() < 3 {
                    faults
                        .push(format!("webhook name {name:?} is not a DNS subdomain of three or more parts"));
                }
                if !matches!(webhook.side_effects.as_deref(), Some("None" | "NoneOnDryRun")) {
                    faults.push(format!("webhook {name:?} must set sideEffects to None or NoneOnDryRun"));
                }
                if named
                    .insert((&webhook.kind, webhook.name()), webhook)
                    .is_some_and(|other| other != webhook)
                {
                    faults.push(format!("{} {name:?} is defined twice", webhook.kind));
                }
                faults.extend(forbidden_rules(webhook));
            }
            CONVERSION => {
                for crd in &webhook.conversion_crds {
                    if !crds.contains(crd.as_str()) {
                        faults.push(format!("webhook {name:?} converts {crd:?}, which is not in manifests/"));
                    }
                    let server = (&webhook.deployment_name, &webhook.webhook_path);
                    if converters.insert(crd, server).is_some_and(|other| other != server) {
                        faults.push(format!("{crd:?} is converted by more than one webhook"));
                    }
                }
            }
            other => faults.push(format!(
                "webhook {name:?} has type {other:?}; use {VALIDATING}, {MUTATING} or {CONVERSION}"
            )),
        }
    }
}

/// A webhook that can refuse changes to OLM's resources or to webhooks could block its own removal.
fn forbidden_rules(webhook: &Webhook) -> Vec<String> {
    let mut forbidden = Vec::new();
    for rule in webhook.rules.iter().flatten() {
        for group in rule.api_groups.iter().flatten() {
            if group == "*" || group == "olm.operatorframework.io" {
                forbidden.push(format!("API group {group:?}"));
            } else if group == "admissionregistration.k8s.io" {
                let resources = rule.resources.iter().flatten().filter(|resource| {
                    ["*", "mutatingwebhookconfiguration", "validatingwebhookconfiguration"]
                        .contains(&resource.to_lowercase().trim_end_matches('s'))
                });
                forbidden.extend(resources.map(|resource| format!("resource {resource:?} of {group}")));
            }
        }
    }
    let name = &webhook.generate_name;
    forbidden
        .iter()
        .map(|target| format!("webhook {name:?} has a forbidden rule: it may not intercept {target}"))
        .collect()
}
