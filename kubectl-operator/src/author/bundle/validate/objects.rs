//! Checks names, labels and Services by the rules of the API server.

use olm_bundle::{Bundle, Object};
use serde_json::Value;

use super::report::Found;
use crate::author::bundle::fields::{entries, items, text};
use crate::author::bundle::names::{is_key, is_label, is_label_value, is_subdomain};
use crate::extensions::settings::example;

const LABEL_RULE: &str = "use up to 63 letters, digits, hyphens, underscores and dots";

pub fn check(object: &Object, found: &mut Found) {
    let valid = match (object.group(), object.kind()) {
        ("rbac.authorization.k8s.io" | "policy", _) => !object.name().contains(['/', '%']),
        (_, "Service") => is_label(object.name()),
        _ => is_subdomain(object.name()),
    };
    if !valid {
        let fix = "use lowercase letters, digits and hyphens";
        found.error("metadata.name", format!("{object} has an invalid name"), fix);
    }
    labels("metadata.labels", &object["metadata"]["labels"], found);
    annotation_keys("metadata.annotations", &object["metadata"]["annotations"], found);
    if object.kind() == "Service" {
        service(object, found);
    }
}

pub fn labels(path: &str, labels: &Value, found: &mut Found) {
    for (key, value) in entries(labels).filter(|(key, value)| !is_key(key) || !is_label_value(text(value))) {
        found.error(&format!("{path}.{key}"), format!("{key:?}: {value} is not a valid label"), LABEL_RULE);
    }
}

pub fn annotation_keys(path: &str, annotations: &Value, found: &mut Found) {
    for (key, _) in entries(annotations).filter(|(key, _)| !is_key(&key.to_lowercase())) {
        found.error(&format!("{path}.{key}"), format!("{key:?} cannot name an annotation"), LABEL_RULE);
    }
}

pub fn port(path: &str, number: &Value, found: &mut Found) {
    if !matches!(number.as_u64(), Some(1..=65535)) {
        found.error(path, format!("{number} is not a port"), "use a number from 1 to 65535");
    }
}

fn service(service: &Object, found: &mut Found) {
    let spec = &service["spec"];
    let ports = items(&spec["ports"]);
    if ports.is_empty() && spec["clusterIP"] != "None" && spec["type"] != "ExternalName" {
        found.error("spec.ports", format!("{service} has no ports"), "add one, or set `clusterIP: None`");
    }
    for (index, entry) in ports.iter().enumerate() {
        port(&format!("spec.ports[{index}].port"), &entry["port"], found);
        if ports.len() > 1 && text(&entry["name"]).is_empty() {
            let message = format!("{service} has several ports, and one without a name");
            found.error(&format!("spec.ports[{index}]"), message, "name each port");
        }
    }
}

/// Whether the objects fit in one revision.
pub fn check_count(bundle: &Bundle, found: &mut Found) {
    if let Ok(objects) = example(&bundle.without_values(), "operators")
        && let Err(error) = olm_bundle::phases(objects)
    {
        found.error("", error.to_string(), "split the operator into packages that depend on each other");
    }
}

/// Whether the patches for the publisher's values find their targets, and work with the defaults.
pub fn check_values(bundle: &Bundle, found: &mut Found) {
    let Some((values, objects)) = bundle.values().zip(example(&bundle.without_values(), "operators").ok())
    else {
        return;
    };
    let mut faults = values.unmatched(&objects);
    if faults.is_empty() {
        faults.extend(example(bundle, "operators").err().map(|error| error.to_string()));
    }
    faults.extend(values.faulty_defaults());
    for fault in faults {
        found.error("", format!("metadata/extension.yaml: {fault}"), "correct the declaration of values");
    }
}
