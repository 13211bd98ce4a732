//! Checks a CRD by the rules of the API server.

use std::collections::HashSet;

use olm_bundle::{Bundle, Object};
use serde_json::Value;

use super::report::Found;
use crate::author::bundle::fields::{entries, items, text};

const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

pub fn all(bundle: &Bundle) -> impl Iterator<Item = &Object> {
    bundle.objects().iter().filter(|object| object.kind() == "CustomResourceDefinition")
}

pub fn check(bundle: &Bundle, crd: &Object, found: &mut Found) {
    identity(crd, found);
    let versions = items(&crd["spec"]["versions"]);
    let stored = versions.iter().filter(|version| version["storage"] == true).count();
    if stored != 1 {
        let message = format!("{crd} has {stored} storage versions");
        found.error("spec.versions", message, "set `storage: true` on exactly one version");
    }
    let mut seen = HashSet::new();
    for (index, version) in versions.iter().enumerate() {
        if !seen.insert(text(&version["name"])) {
            let message = format!("{crd} lists version {} twice", version["name"]);
            found.error(&format!("spec.versions[{index}].name"), message, "rename or remove one of them");
        }
        let path = format!("spec.versions[{index}].schema.openAPIV3Schema");
        schema(&path, &version["schema"]["openAPIV3Schema"], found);
    }
    let owned = items(&bundle.csv()["spec"]["customresourcedefinitions"]["owned"]);
    if !owned.iter().any(|owned| owned["name"] == crd.name()) {
        let fix = "list it under spec.customresourcedefinitions.owned";
        found.warning("metadata.name", format!("the ClusterServiceVersion does not own {crd}"), fix);
    }
}

fn identity(crd: &Object, found: &mut Found) {
    let spec = &crd["spec"];
    let group = text(&spec["group"]);
    let wanted = format!("{}.{group}", text(&spec["names"]["plural"]));
    if crd.name() != wanted {
        let message = format!("{crd} is not named after its plural and its group");
        found.error("metadata.name", message, format!("name it {wanted}, or correct those"));
    }
    if !group.contains('.') {
        found.error("spec.group", format!("the group {group:?} has no dot"), "use a domain that you own");
    }
    let protected = [".k8s.io", ".kubernetes.io"].iter().any(|it| format!(".{group}").ends_with(it));
    if protected && crd["metadata"]["annotations"]["api-approved.kubernetes.io"].is_null() {
        let fix = "use a domain that you own, or set the annotation api-approved.kubernetes.io";
        found.error("spec.group", format!("the group {group:?} belongs to Kubernetes"), fix);
    }
    if text(&spec["names"]["kind"]).is_empty() {
        found.error("spec.names", format!("{crd} has no kind"), "set spec.names.kind");
    }
    if !matches!(text(&spec["scope"]), "Namespaced" | "Cluster") {
        found.error("spec.scope", format!("{crd} has no valid scope"), "use Namespaced or Cluster");
    }
}

/// The API server takes only structural schemas.
fn schema(path: &str, node: &Value, found: &mut Found) {
    let field = path.rsplit('.').next().unwrap_or_default();
    let mut fault = |keyword: &str, what: &str, fix: &str| {
        found.error(&format!("{path}.{keyword}"), format!("the schema of {field:?} {what}"), fix);
    };
    match text(&node["type"]) {
        "" if node[PRESERVE] == true || node["x-kubernetes-int-or-string"] == true => {}
        "" => fault("type", "has no type", &format!("set type, or `{PRESERVE}: true`")),
        "array" if node["items"].is_null() => {
            fault("type", "is an array without items", "describe its items")
        }
        known if TYPES.contains(&known) => {}
        other => {
            fault("type", &format!("has the unknown type {other:?}"), &format!("use {}", TYPES.join(", ")))
        }
    }
    if !node["$ref"].is_null() {
        fault("$ref", "uses $ref, which CRDs do not support", "write the schema out in place");
    }
    if node["uniqueItems"] == true {
        fault(
            "uniqueItems",
            "uses uniqueItems, which CRDs do not support",
            "use `x-kubernetes-list-type: set`",
        );
    }
    let additional = &node["additionalProperties"];
    if entries(&node["properties"]).next().is_some() && (additional.is_object() || additional == false) {
        fault("additionalProperties", "has both properties and additionalProperties", "keep one of them");
    }
    for (name, property) in entries(&node["properties"]) {
        schema(&format!("{path}.properties.{name}"), property, found);
    }
    for keyword in ["items", "additionalProperties"].into_iter().filter(|it| node[*it].is_object()) {
        schema(&format!("{path}.{keyword}"), &node[keyword], found);
    }
}
