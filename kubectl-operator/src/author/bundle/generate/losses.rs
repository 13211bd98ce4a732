//! Refuses manifests that would mean something else as a bundle.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use olm_bundle::{Bundle, Options};
use serde_json::Value;

use super::manifests::{Manifests, group, same_namespace};
use super::servers::CARRIED;
use crate::author::bundle::fields::{entries, items, name, text};
use crate::connection::title;
use crate::terminal::note;

/// Fails if there are `losses`, and names each.
pub fn refuse(losses: &[String]) -> Result<()> {
    losses.iter().for_each(|loss| note!("error: {loss}"));
    ensure!(
        losses.is_empty(),
        "nothing was written, because a bundle cannot say what these manifests say; change them, or ship them \
         as they are with `sourceType: Manifests`"
    );
    Ok(())
}

/// A bundle's webhook has no field for `namespaceSelector` or `matchConditions`, and would get more requests.
pub fn of_webhooks(manifests: &Manifests) -> Vec<String> {
    let is_set = |value: &Value| match value {
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => {
            fields.values().any(|it| !items(it).is_empty() || entries(it).next().is_some())
        }
        other => !other.is_null(),
    };
    let kinds = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
    let webhooks =
        kinds.iter().flat_map(|kind| manifests.of_kind(kind)).flat_map(|it| items(&it["webhooks"]));
    let lost = webhooks.flat_map(|webhook| {
        let is_kept = |key: &str| CARRIED.contains(&key) || key == "name" || key == "clientConfig";
        let fields = entries(webhook).filter(move |(key, value)| !is_kept(key) && is_set(value));
        fields.map(|(key, _)| {
            format!("webhook {} would lose its {key}, and so intercept more", webhook["name"])
        })
    });
    lost.collect()
}

/// Everything that a bundle ships goes into the install namespace. `home` is the manifests' name for that.
pub fn of_namespaces(manifests: &Manifests, home: &Value) -> Vec<String> {
    let is_abroad = |it: &&Value| {
        let namespace = &it["metadata"]["namespace"];
        let is_of_system = home.is_null() && text(namespace).starts_with("kube-");
        // kustomize may give a namespace to kinds that have none.
        let is_namespaced =
            !text(&it["kind"]).starts_with("Cluster") && it["kind"] != "CustomResourceDefinition";
        (is_of_system || !same_namespace(namespace, home)) && is_namespaced && group(it) != "cert-manager.io"
    };
    let lost = manifests.0.iter().filter(is_abroad);
    lost.map(|it| format!("{} is outside the operator's namespace, where a bundle puts nothing", title(it)))
        .collect()
}

/// The Secrets that pods need, and that only a Certificate, which no bundle ships, would have made.
pub fn of_certificates(bundle: &Bundle, certificates: &[Value]) -> Vec<String> {
    let namespace = "operators";
    let config = crate::extensions::settings::any(bundle, namespace);
    let options = Options { namespace: namespace.to_owned(), config, ..Options::default() };
    // Rendering puts the installer's own certificate in place of what a pod mounts for its webhooks.
    let objects = olm_bundle::render(bundle, &options).map(|it| it.objects).unwrap_or_default();
    let mut lost = Vec::new();
    for deployment in objects.iter().filter(|it| it.kind() == "Deployment") {
        let needed = required_secrets(&deployment["spec"]["template"]["spec"]);
        for certificate in certificates {
            let secret = text(&certificate["spec"]["secretName"]);
            if needed.contains(secret) {
                lost.push(format!(
                    "Deployment {} needs Secret {secret}, which Certificate {} would no longer make; the installer \
                     only issues the one for webhooks, at /tmp/k8s-webhook-server/serving-certs",
                    deployment.name(),
                    name(certificate)
                ));
            }
        }
    }
    lost
}

/// The Secrets without which a pod does not start.
fn required_secrets(pod: &Value) -> BTreeSet<&str> {
    let mounted = items(&pod["volumes"])
        .iter()
        .flat_map(|volume| items(&volume["projected"]["sources"]).iter().chain([volume]));
    let containers = [&pod["containers"], &pod["initContainers"]].into_iter().flat_map(items);
    let read = containers.flat_map(|container| {
        let variables = items(&container["env"]).iter().map(|it| &it["valueFrom"]["secretKeyRef"]);
        variables.chain(items(&container["envFrom"]).iter().map(|it| &it["secretRef"]))
    });
    let required = mounted.map(|it| &it["secret"]).chain(read).filter(|it| it["optional"] != true);
    required.filter_map(|it| it["secretName"].as_str().or(it["name"].as_str())).collect()
}
