//! Turns webhook configurations, conversion webhooks and APIServices into a ClusterServiceVersion's definitions.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::manifests::Manifests;
use crate::author::bundle::fields::{compact, entries, items, name, remove, set, text};

/// What a definition takes over from a webhook as it is.
pub const CARRIED: [&str; 8] = [
    "admissionReviewVersions",
    "failurePolicy",
    "matchPolicy",
    "objectSelector",
    "reinvocationPolicy",
    "rules",
    "sideEffects",
    "timeoutSeconds",
];

/// Follows references to Services to the deployments behind them.
struct Backends<'a> {
    services: Vec<Value>,
    deployments: &'a [Value],
    /// The names and port numbers of the Services that were followed.
    used: BTreeSet<(String, u64)>,
}

pub fn absorb(manifests: &mut Manifests, deployments: &[Value], csv: &mut Value) -> Result<()> {
    let services = manifests.of_kind("Service").cloned().collect();
    let mut backends = Backends { services, deployments, used: BTreeSet::new() };
    let mut webhooks = Vec::new();
    for kind in ["Mutating", "Validating"] {
        for configuration in manifests.take(|it| it["kind"] == format!("{kind}WebhookConfiguration")) {
            for webhook in items(&configuration["webhooks"]) {
                let definition = admission(kind, webhook, &mut backends);
                webhooks.push(definition.with_context(|| format!("webhook {}", webhook["name"]))?);
            }
        }
    }
    for crd in manifests.0.iter_mut().filter(|it| it["kind"] == "CustomResourceDefinition") {
        webhooks.extend(
            conversion(crd, &mut backends).with_context(|| format!("the conversion of {}", name(crd)))?,
        );
    }
    if !webhooks.is_empty() {
        set(csv, &["spec"], "webhookdefinitions", webhooks);
    }

    let mut apis = Vec::new();
    for api in manifests.take(|it| it["kind"] == "APIService") {
        let backend =
            backends.follow(&api["spec"]["service"]).with_context(|| format!("APIService {}", name(&api)))?;
        apis.extend(api_service(&api["spec"], &backend, csv));
    }
    if !apis.is_empty() {
        set(csv, &["spec", "apiservicedefinitions"], "owned", apis);
    }

    // The installer makes a Service of its own for these ports.
    let is_used = |service: &Value, port: &Value| {
        backends.used.contains(&(name(service).to_owned(), port["port"].as_u64().unwrap_or_default()))
    };
    manifests.take(|it| {
        let ports = items(&it["spec"]["ports"]);
        it["kind"] == "Service" && !ports.is_empty() && ports.iter().all(|port| is_used(it, port))
    });
    Ok(())
}

fn admission(kind: &str, webhook: &Value, backends: &mut Backends) -> Result<Value> {
    let mut definition = backends.follow(&webhook["clientConfig"]["service"])?;
    set(&mut definition, &[], "type", format!("{kind}AdmissionWebhook"));
    set(&mut definition, &[], "generateName", webhook["name"].clone());
    for (key, value) in entries(webhook).filter(|(key, _)| CARRIED.contains(&key.as_str())) {
        set(&mut definition, &[], key, value.clone());
    }
    Ok(definition)
}

fn conversion(crd: &mut Value, backends: &mut Backends) -> Result<Option<Value>> {
    let webhook = &crd["spec"]["conversion"]["webhook"];
    if webhook["clientConfig"]["service"].is_null() {
        return Ok(None);
    }
    let mut definition = backends.follow(&webhook["clientConfig"]["service"])?;
    set(&mut definition, &[], "type", "ConversionWebhook");
    set(&mut definition, &[], "generateName", format!("c{}", name(crd)));
    set(&mut definition, &[], "admissionReviewVersions", webhook["conversionReviewVersions"].clone());
    set(&mut definition, &[], "sideEffects", "None");
    set(&mut definition, &[], "conversionCRDs", vec![name(crd)]);
    remove(crd, "/spec", "conversion");
    Ok(Some(definition))
}

/// An APIService doesn't say which kinds it serves, so the given ClusterServiceVersion's entries are kept.
fn api_service(spec: &Value, backend: &Value, csv: &Value) -> Vec<Value> {
    let described = items(&csv["spec"]["apiservicedefinitions"]["owned"]).iter();
    let mut owned: Vec<Value> = described
        .filter(|it| it["group"] == spec["group"] && it["version"] == spec["version"])
        .cloned()
        .collect();
    if owned.is_empty() {
        owned.push(json!({"group": spec["group"], "version": spec["version"]}));
    }
    for entry in &mut owned {
        set(entry, &[], "deploymentName", backend["deploymentName"].clone());
        set(entry, &[], "containerPort", backend["targetPort"].clone());
    }
    owned
}

impl Backends<'_> {
    /// The fields of a definition that say where its calls go.
    fn follow(&mut self, reference: &Value) -> Result<Value> {
        let wanted =
            reference["name"].as_str().context("it calls no Service, and a bundle can call nothing else")?;
        let service = self.services.iter().find(|it| name(it) == wanted);
        let service = &service.with_context(|| format!("the manifests lack its Service {wanted:?}"))?["spec"];
        let number = reference["port"].as_u64().unwrap_or(443);
        let port = items(&service["ports"]).iter().find(|port| port["port"] == number);
        let port = port.with_context(|| format!("Service {wanted:?} has no port {number}"))?;
        let selected = self.deployments.iter().find(|deployment| {
            let labels = &deployment["spec"]["template"]["metadata"]["labels"];
            service["selector"].is_object()
                && entries(&service["selector"]).all(|(key, value)| labels[key] == *value)
        });
        let deployment =
            selected.with_context(|| format!("Service {wanted:?} selects none of the Deployments"))?;

        let containers = items(&deployment["spec"]["template"]["spec"]["containers"]).iter();
        let mut ports = containers.flat_map(|container| items(&container["ports"]));
        let target = match &port["targetPort"] {
            Value::Null => &port["port"],
            named @ Value::String(_) => &ports.find(|it| it["name"] == *named).with_context(|| {
                format!("Deployment {:?} has no port named {:?}", name(deployment), text(named))
            })?["containerPort"],
            numbered => numbered,
        };
        self.used.insert((wanted.to_owned(), number));
        Ok(compact(json!({
            "deploymentName": name(deployment),
            "containerPort": number,
            "targetPort": target,
            "webhookPath": reference["path"],
        })))
    }
}
