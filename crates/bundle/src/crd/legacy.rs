//! Converts `apiextensions.k8s.io/v1beta1` CRDs. The result accepts and keeps all that the original did.

use serde_json::{Map, Value, json};

use super::{EMBEDDED, INT_OR_STRING, PRESERVE};
use crate::fields::{entries, is_empty, items, items_mut, list_at, map_at, set, take, text};

/// Moves each field to its place in v1, and spells out v1beta1's defaults.
pub fn from_v1beta1(crd: &mut Value) {
    let group = format!(".{}", text(&crd["spec"]["group"]));
    if group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io") {
        // v1 refuses these groups without the annotation.
        let annotations = map_at(crd, &["metadata", "annotations"]);
        annotations
            .entry("api-approved.kubernetes.io")
            .or_insert("unapproved, converted from v1beta1".into());
    }
    let Some(spec) = crd.get_mut("spec") else { return };
    for (key, default) in [("scope", json!("Namespaced")), ("preserveUnknownFields", json!(true))] {
        if spec[key].is_null() {
            set(spec, &[], key, default);
        }
    }
    if let Some(name) = take(spec, "version")
        && is_empty(&spec["versions"])
    {
        list_at(spec, "versions").push(json!({"name": name, "served": true, "storage": true}));
    }
    for (shared, own) in [("validation", "schema"), ("subresources", "subresources"), (COLUMNS, COLUMNS)] {
        let Some(value) = take(spec, shared) else { continue };
        for version in items_mut(spec, "/versions").iter_mut().filter(|version| version[own].is_null()) {
            set(version, &[], own, value.clone());
        }
    }
    for version in items_mut(spec, "/versions") {
        for column in items_mut(version, "/additionalPrinterColumns") {
            if let Some(path) = take(column, "JSONPath") {
                set(column, &[], "jsonPath", path);
            }
        }
    }
    if let Some(conversion) = spec.get_mut("conversion") {
        let versions = take(conversion, "conversionReviewVersions").unwrap_or_else(|| json!(["v1beta1"]));
        if let Some(client) = take(conversion, "webhookClientConfig") {
            set(
                conversion,
                &[],
                "webhook",
                json!({"clientConfig": client, "conversionReviewVersions": versions}),
            );
        }
    }
}

const COLUMNS: &str = "additionalPrinterColumns";
const JUNCTORS: [&str; 4] = ["allOf", "anyOf", "oneOf", "not"];

/// Rewrites a schema that pruned nothing as a structural one that prunes nothing.
pub fn keep_unknown_fields(root: &mut Value) {
    set(root, &[], "type", "object");
    map_at(root, &[]).remove("additionalProperties");
    open(root);
    // Kubernetes owns the schema of metadata.
    if let Some(metadata) = root.pointer_mut("/properties/metadata") {
        *metadata = json!({"type": "object"});
    }
}

fn open(schema: &mut Value) {
    let int_or_string = ["anyOf", "oneOf"].iter().any(|junctor| {
        let types: Vec<&str> = items(&schema[junctor]).iter().map(|it| text(&it["type"])).collect();
        types == ["integer", "string"] || types == ["string", "integer"]
    });
    let map = map_at(schema, &[]);
    map.retain(|keyword, value| !JUNCTORS.contains(&keyword.as_str()) || is_value_check(value));
    if int_or_string || map.contains_key(INT_OR_STRING) {
        map.remove("type");
        map.insert(INT_OR_STRING.into(), true.into());
        return;
    }
    if !map.contains_key("type") {
        let implied = [("properties", "object"), ("additionalProperties", "object"), ("items", "array")];
        map.extend(
            implied.iter().find(|it| map.contains_key(it.0)).map(|it| ("type".to_owned(), it.1.into())),
        );
    }
    if map.contains_key("properties") || map.get("additionalProperties").is_some_and(Value::is_boolean) {
        map.remove("additionalProperties");
    }
    match map.get("type").map_or("", text) {
        "array" => {
            let items = map.entry("items").or_insert(Value::Null);
            if !items.is_object() {
                *items = Map::new().into();
            }
        }
        "object" if map.contains_key("additionalProperties") && !map.contains_key(EMBEDDED) => {}
        "object" | "" => drop(map.insert(PRESERVE.into(), true.into())),
        _ => {}
    }
    for (keyword, value) in map {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(open),
            ("items" | "additionalProperties", child) => open(child),
            _ => {}
        }
    }
}

/// Whether the schemas under a junctor only check values. A structural schema allows no others there.
fn is_value_check(schemas: &Value) -> bool {
    match schemas {
        Value::Array(schemas) => schemas.iter().all(is_value_check),
        schema => entries(schema).all(|(keyword, value)| match keyword.as_str() {
            "allOf" | "anyOf" | "oneOf" | "not" => is_value_check(value),
            "required" | "enum" | "pattern" | "format" => true,
            other => other.starts_with("min") || other.starts_with("max"),
        }),
    }
}
