//! Checks a ClusterServiceVersion's deployments by the rules of the API server.

use std::collections::HashSet;

use olm_bundle::Bundle;
use serde_json::Value;

use super::objects;
use super::report::Found;
use crate::author::bundle::fields::{entries, items, text};
use crate::author::bundle::names::{is_label, is_subdomain};

/// What a deployment that serves webhooks or an API is given: volumes, and where they are mounted.
const CERTIFICATE_MOUNTS: [&str; 4] = [
    "webhook-cert",
    "apiservice-cert",
    "/tmp/k8s-webhook-server/serving-certs",
    "/apiserver.local.config/certificates",
];
const ANNOTATION_BYTES: usize = 256 << 10;

pub fn check(bundle: &Bundle, strategy: &Value, found: &mut Found) {
    let deployments = items(&strategy["deployments"]);
    if deployments.is_empty() {
        return found.warning("spec.install.spec.deployments", "the bundle runs nothing", "add a deployment");
    }
    csv_annotations(&bundle.csv()["metadata"]["annotations"], found);
    let spec = &bundle.csv()["spec"];
    let mirrored: HashSet<_> = bundle.blob("").related_images.into_iter().map(|it| it.image).collect();
    let served = [&spec["webhookdefinitions"], &spec["apiservicedefinitions"]["owned"]];
    for (index, deployment) in deployments.iter().enumerate() {
        let path = format!("spec.install.spec.deployments[{index}]");
        objects::labels(&format!("{path}.label"), &deployment["label"], found);
        selector(&format!("{path}.spec"), &deployment["spec"], found);

        let serves = |it: &Value| deployments.len() == 1 || it["deploymentName"] == deployment["name"];
        let has_certificate = served.iter().flat_map(|it| items(it)).any(serves);
        let (path, spec) = (format!("{path}.spec.template.spec"), &deployment["spec"]["template"]["spec"]);
        pod(&path, spec, has_certificate, found);
        related_images(&path, spec, &mirrored, found);
        account(&path, spec, bundle, strategy, found);
    }
}

/// They are copied to every pod.
fn csv_annotations(annotations: &Value, found: &mut Found) {
    objects::annotation_keys("metadata.annotations", annotations, found);
    let size: usize = entries(annotations).map(|(key, value)| key.len() + text(value).len()).sum();
    if size > ANNOTATION_BYTES {
        let message = format!("the annotations take {size} bytes, and a pod's may take {ANNOTATION_BYTES}");
        found.error("metadata.annotations", message, "shorten them, starting with alm-examples");
    }
}

fn selector(path: &str, spec: &Value, found: &mut Found) {
    let (selector, labels) = (&spec["selector"], &spec["template"]["metadata"]["labels"]);
    objects::labels(&format!("{path}.template.metadata.labels"), labels, found);
    if entries(&selector["matchLabels"]).next().is_none() && items(&selector["matchExpressions"]).is_empty() {
        let fix = "set selector.matchLabels to the pod template's labels";
        found.error(&format!("{path}.selector"), "the deployment has no selector", fix);
    }
    for (key, value) in entries(&selector["matchLabels"]).filter(|(key, value)| labels[*key] != **value) {
        let message = format!("the selector wants the label {key}: {value}, which the pod template lacks");
        found.error(&format!("{path}.selector.matchLabels.{key}"), message, "give both the same labels");
    }
}

fn pod(path: &str, pod: &Value, has_certificate: bool, found: &mut Found) {
    if !matches!(text(&pod["restartPolicy"]), "" | "Always") {
        found.error(
            &format!("{path}.restartPolicy"),
            "a deployment's pods always restart",
            "remove the field",
        );
    }
    let exists = |mount: &Value| {
        let issued = |key| CERTIFICATE_MOUNTS.contains(&text(&mount[key]).trim_end_matches('/'));
        items(&pod["volumes"]).iter().any(|volume| volume["name"] == mount["name"])
            || (has_certificate && (issued("name") || issued("mountPath")))
    };
    let mut names = HashSet::new();
    for list in ["initContainers", "containers"] {
        for (index, spec) in items(&pod[list]).iter().enumerate() {
            let (path, name) = (format!("{path}.{list}[{index}]"), text(&spec["name"]));
            if !is_label(name) || !names.insert(name) {
                let message = format!("container name {name:?} is repeated or not a DNS label");
                found.error(&format!("{path}.name"), message, "give it a lowercase name of its own");
            }
            for (index, mount) in items(&spec["volumeMounts"]).iter().enumerate().filter(|it| !exists(it.1)) {
                let message = format!("container {name:?} mounts {}, which is not a volume", mount["name"]);
                found.error(
                    &format!("{path}.volumeMounts[{index}].name"),
                    message,
                    "add it to the pod's volumes",
                );
            }
            container(&path, spec, found);
        }
    }
}

fn container(path: &str, container: &Value, found: &mut Found) {
    let (name, image) = (text(&container["name"]), text(&container["image"]));
    let last = image.rsplit('/').next().unwrap_or_default();
    if image.is_empty() {
        found.error(&format!("{path}.image"), format!("container {name:?} has no image"), "set its image");
    } else if !last.contains(':') || last.ends_with(":latest") {
        let message = format!("image {image:?} can change after the bundle is published");
        found.warning(&format!("{path}.image"), message, "use a version or a digest, as --pin-images does");
    }
    for (index, variable) in items(&container["env"]).iter().enumerate() {
        if !text(&variable["value"]).is_empty() && !variable["valueFrom"].is_null() {
            let message = format!("variable {} has both a value and valueFrom", variable["name"]);
            found.error(&format!("{path}.env[{index}]"), message, "keep one of them");
        }
    }
    for (index, port) in items(&container["ports"]).iter().enumerate() {
        let name = text(&port["name"]);
        if name.len() > 15 || !(name.is_empty() || is_label(name)) {
            let fix = "use up to 15 lowercase letters, digits and hyphens";
            found.error(&format!("{path}.ports[{index}].name"), format!("{name:?} cannot name a port"), fix);
        }
        objects::port(&format!("{path}.ports[{index}].containerPort"), &port["containerPort"], found);
    }
}

/// By convention, an operator learns the images of what it runs from such variables.
fn related_images(path: &str, pod: &Value, mirrored: &HashSet<String>, found: &mut Found) {
    for list in ["initContainers", "containers"] {
        for (container, spec) in items(&pod[list]).iter().enumerate() {
            for (index, variable) in items(&spec["env"]).iter().enumerate() {
                let (name, image) = (text(&variable["name"]), text(&variable["value"]));
                if name.starts_with("RELATED_IMAGE_") && !image.is_empty() && !mirrored.contains(image) {
                    let message = format!("only {name} names the image {image:?}, so a mirror would lack it");
                    let fix = "list it in spec.relatedImages, as --pin-images does";
                    found.warning(&format!("{path}.{list}[{container}].env[{index}]"), message, fix);
                }
            }
        }
    }
}

/// A missing account is only a warning, because it can also come from outside the bundle.
fn account(path: &str, pod: &Value, bundle: &Bundle, strategy: &Value, found: &mut Found) {
    let name = text(&pod["serviceAccountName"]);
    let mut grants = ["permissions", "clusterPermissions"].into_iter().flat_map(|it| items(&strategy[it]));
    let created = grants.any(|grant| grant["serviceAccountName"] == name)
        || bundle.objects().iter().any(|it| it.kind() == "ServiceAccount" && it.name() == name);
    if !name.is_empty() && !is_subdomain(name) {
        let fix = "use lowercase letters, digits, hyphens and dots";
        found.error(&format!("{path}.serviceAccountName"), format!("{name:?} cannot name an account"), fix);
    } else if !created && !matches!(name, "" | "default") {
        let message = format!("no pod starts until ServiceAccount {name:?} exists, and the bundle lacks it");
        let fix = "name it under permissions or clusterPermissions, or add it to manifests/";
        found.warning(&format!("{path}.serviceAccountName"), message, fix);
    }
}
