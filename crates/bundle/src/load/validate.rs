//! The faults in a ClusterServiceVersion that keep its bundle from installing.

use std::collections::{HashMap, HashSet};

use crate::csv::{CONVERSION, Csv, MUTATING, Spec, VALIDATING, Webhook};
use crate::fields::items;
use crate::names::{self, is_subdomain};
use crate::{Finding, Object, Origin};

const MODES: [&str; 4] = ["AllNamespaces", "OwnNamespace", "SingleNamespace", "MultiNamespace"];
const RENAME: &str = "rename or remove one of them";
const SHIP_CRD: &str = "add the CRD to manifests/, or correct this name";

/// The faults found so far in the ClusterServiceVersion at `origin`.
struct Faults<'a> {
    origin: &'a Origin,
    found: Vec<Finding>,
}

impl Faults<'_> {
    fn add(&mut self, field: impl Into<String>, message: impl Into<String>, fix: &'static str) {
        self.found.push(self.origin.finding(message).at(field).fix(fix));
    }
}

/// Every fault, once.
pub fn faults(csv: &Csv, objects: &[Object], origin: &Origin) -> Vec<Finding> {
    let spec = &csv.spec;
    let crds: HashSet<&str> =
        objects.iter().filter(|it| it.kind() == "CustomResourceDefinition").map(Object::name).collect();
    let mut faults = Faults { origin, found: Vec::new() };
    if csv.metadata.name.is_empty() {
        faults.add(
            "metadata",
            "the ClusterServiceVersion has no metadata.name",
            "name it <package>.v<version>",
        );
    }
    if !MODES.iter().any(|mode| spec.supports(mode)) {
        let message = format!("spec.installModes must support at least one of {}", MODES.join(", "));
        faults.add("spec.installModes", message, "list a mode with `supported: true`");
    }
    for (index, owned) in spec.customresourcedefinitions.owned.iter().enumerate() {
        if !crds.contains(owned.name.as_str()) {
            let message = format!("owned CustomResourceDefinition {:?} is not in manifests/", owned.name);
            faults.add(format!("spec.customresourcedefinitions.owned[{index}].name"), message, SHIP_CRD);
        }
    }
    deployments(spec, &mut faults);
    servers(spec, &mut faults);
    webhooks(spec, &crds, &mut faults);
    let mut seen = HashSet::new();
    faults.found.retain(|fault| seen.insert(fault.message.clone()));
    faults.found
}

fn deployments(spec: &Spec, faults: &mut Faults) {
    let mut seen = HashSet::new();
    for (index, deployment) in spec.install.spec.deployments.iter().enumerate() {
        let name = &deployment.name;
        let at = |field| format!("spec.install.spec.deployments[{index}].{field}");
        if !is_subdomain(name) {
            let message = format!("deployment name {name:?} is not a DNS subdomain");
            faults.add(at("name"), message, "use lowercase letters, digits, hyphens and dots");
        }
        if !seen.insert(name) {
            faults.add(at("name"), format!("deployment {name:?} is defined twice"), RENAME);
        }
        if items(&deployment.spec["template"]["spec"]["containers"]).is_empty() {
            let message = format!("deployment {name:?} has no containers");
            faults.add(at("spec.template.spec.containers"), message, "add the operator's container");
        }
    }
}

/// Each webhook and API service needs a deployment, and each such deployment a Service of its own.
fn servers(spec: &Spec, faults: &mut Faults) {
    const APIS: &str = "spec.apiservicedefinitions.owned";
    let apis = &spec.apiservicedefinitions.owned;
    if let Some(index) = apis.iter().position(|api| api.group.is_empty() || api.version.is_empty()) {
        faults.add(format!("{APIS}[{index}]"), "an owned API service lacks its group or version", "set both");
    }
    let apis = apis.iter().map(|it| ("API service", APIS, &it.group, &it.deployment_name, it.container_port));
    let hooks = spec.webhookdefinitions.iter();
    let hooks = hooks.map(|it| {
        ("webhook", "spec.webhookdefinitions", &it.generate_name, &it.deployment_name, it.container_port)
    });
    let mut services = HashMap::new();
    for (index, (what, list, name, deployment, port)) in apis.enumerate().chain(hooks.enumerate()) {
        let at = |field| format!("{list}[{index}].{field}");
        if spec.deployment(deployment).is_none() {
            let message =
                format!("{what} {name:?} refers to deployment {deployment:?}, which is not defined");
            faults.add(at("deploymentName"), message, "name one of spec.install.spec.deployments");
        } else if let Some(other) = services.insert(names::service(deployment), deployment)
            && other != deployment
        {
            let message = format!("deployments {other:?} and {deployment:?} would share one Service name");
            faults.add(at("deploymentName"), message, RENAME);
        }
        if u16::try_from(port).is_err() {
            let message = format!("{what} {name:?} has containerPort {port}, which is not a port");
            faults.add(at("containerPort"), message, "use a number from 1 to 65535");
        }
    }
}

fn webhooks(spec: &Spec, crds: &HashSet<&str>, faults: &mut Faults) {
    let mut named = HashMap::new();
    let mut converters = HashMap::new();
    for (index, webhook) in spec.webhookdefinitions.iter().enumerate() {
        let name = &webhook.generate_name;
        let at = |field| format!("spec.webhookdefinitions[{index}].{field}");
        let is_called = webhook.kind != CONVERSION || !webhook.conversion_crds.is_empty();
        if is_called && webhook.admission_review_versions.is_empty() {
            let message = format!("webhook {name:?} must list its admissionReviewVersions");
            faults.add(at("admissionReviewVersions"), message, "most servers speak [v1]");
        }
        match webhook.kind.as_str() {
            VALIDATING | MUTATING => {
                if !is_subdomain(webhook.name()) || webhook.name().split('.').count() < 3 {
                    let message =
                        format!("webhook name {name:?} is not a DNS subdomain of three or more parts");
                    faults.add(at("generateName"), message, "use a name such as vwidget.example.com");
                }
                if !matches!(webhook.side_effects.as_deref(), Some("None" | "NoneOnDryRun")) {
                    let message = format!("webhook {name:?} must set sideEffects to None or NoneOnDryRun");
                    faults.add(at("sideEffects"), message, "make it change nothing on a dry run, and say so");
                }
                if named
                    .insert((&webhook.kind, webhook.name()), webhook)
                    .is_some_and(|other| other != webhook)
                {
                    faults.add(
                        at("generateName"),
                        format!("{} {name:?} is defined twice", webhook.kind),
                        RENAME,
                    );
                }
                for message in forbidden_rules(webhook) {
                    faults.add(at("rules"), message, "list only the groups and resources that it needs");
                }
            }
            CONVERSION => {
                for crd in &webhook.conversion_crds {
                    if !crds.contains(crd.as_str()) {
                        let message =
                            format!("webhook {name:?} converts {crd:?}, which is not in manifests/");
                        faults.add(at("conversionCRDs"), message, SHIP_CRD);
                    }
                    let server = (&webhook.deployment_name, &webhook.webhook_path);
                    if converters.insert(crd, server).is_some_and(|other| other != server) {
                        let message = format!("{crd:?} is converted by more than one webhook");
                        faults.add(at("conversionCRDs"), message, "list it under one of them");
                    }
                }
            }
            other => {
                let message = format!(
                    "webhook {name:?} has type {other:?}; use {VALIDATING}, {MUTATING} or {CONVERSION}"
                );
                faults.add(at("type"), message, "correct the type");
            }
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
