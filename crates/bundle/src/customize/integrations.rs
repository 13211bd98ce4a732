//! Gives workloads their integrations, as servicebinding.io specifies, and as variables.

use olm_api::declarations::Required;
use olm_api::extension::Integration;
use olm_api::keys;
use serde_json::{Value, json};

use super::put_named;
use crate::Object;
use crate::fields::{items, items_mut, text};

const ROOT: &str = "SERVICE_BINDING_ROOT";
const DEFAULT_ROOT: &str = "/bindings";

/// Binds the workloads in `namespace`, or those of them that the package's requirement names.
pub fn bind(
    integration: &Integration,
    required: Option<&Required>,
    (extension, namespace): (&str, &str),
    objects: &mut [Object],
) -> Result<(), String> {
    let Integration { name, env, .. } = integration;
    let is_variable =
        |name: &String| !name.is_empty() && name.bytes().all(|c| c.is_ascii_graphic() && c != b'=');
    if let Some(variable) = env.values().find(|it| !is_variable(it) || *it == ROOT) {
        return Err(format!("env: {variable:?} can't be the name of its variable"));
    }
    let only = required.map_or(&[][..], |required| &required.deployments);
    let is_meant = |object: &Object| {
        object.namespace() == Some(namespace)
            && (only.is_empty() || only.iter().any(|it| it == object.name()))
    };
    let (copy, mut is_bound) = (Integration::binding(extension, name), false);
    for object in objects.iter_mut().filter(|object| is_meant(object)) {
        let Some(pod) = pod_pointer(object).and_then(|at| object.value_mut().pointer_mut(at)) else {
            continue;
        };
        project(integration, &copy, pod);
        let earlier = object["metadata"]["annotations"][keys::INTEGRATIONS].as_str();
        let names = earlier.map_or_else(|| name.clone(), |earlier| format!("{earlier},{name}"));
        object.annotate(keys::INTEGRATIONS, &names);
        is_bound = true;
    }
    is_bound.then_some(()).ok_or_else(|| format!("no workload in namespace {namespace} can be given it"))
}

fn pod_pointer(object: &Object) -> Option<&'static str> {
    match (object.group(), object.kind()) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet") | ("batch", "Job") => {
            Some("/spec/template/spec")
        }
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/spec"),
        _ => None,
    }
}

fn project(Integration { name, env, .. }: &Integration, copy: &str, pod: &mut Value) {
    let volume = format!("binding-{name}");
    let sources = json!([{"secret": {"name": copy}}, {"configMap": {"name": copy}}]);
    put_named(pod, "volumes", &[json!({"name": volume, "projected": {"sources": sources}})]);
    // Optional, since the first of two extensions that need each other starts before the keys exist.
    let variable = |(key, name)| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": copy, "key": key, "optional": true}}});
    for list in ["/initContainers", "/containers"] {
        for container in items_mut(pod, list) {
            let own =
                items(&container["env"]).iter().find(|it| it["name"] == ROOT).map(|it| text(&it["value"]));
            let root = own.filter(|root| root.starts_with('/')).unwrap_or(DEFAULT_ROOT).to_owned();
            let path = format!("{}/{name}", root.trim_end_matches('/'));
            put_named(
                container,
                "volumeMounts",
                &[json!({"name": volume, "mountPath": path, "readOnly": true})],
            );
            let variables =
                [json!({"name": ROOT, "value": root})].into_iter().chain(env.iter().map(variable));
            put_named(container, "env", &variables.collect::<Vec<_>>());
        }
    }
}
