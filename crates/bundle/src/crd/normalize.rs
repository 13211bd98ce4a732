//! Makes a shipped CRD what the API server would store, so that it applies and compares cleanly.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, ExternalDocumentation, ValidationRule,
};
use serde_json::{Value, json};

use super::legacy;
use crate::conform::{Fit, Mismatch};
use crate::fields::{is_empty, items_mut, map_at, set, take, type_name};

/// Drops what Go's types would. Schemas are walked apart from the rest: a typed copy would be huge.
pub fn conform(fit: &mut Fit, crd: &mut Value) {
    // A v1 CRD cannot be created with this set; the schemas can say the same.
    let open =
        crd.get_mut("spec").and_then(|spec| take(spec, "preserveUnknownFields")).is_some_and(|it| it == true);
    let versions = items_mut(crd, "/spec/versions").iter_mut();
    let schemas: Vec<Option<Value>> = versions
        .map(|version| take(version.get_mut("schema")?, "openAPIV3Schema").filter(|it| !it.is_null()))
        .collect();
    fit.conform::<CustomResourceDefinition>("", crd);
    // Kubebuilder's placeholder, a lone newline, keeps a CRD from being established.
    if let Some(client) = crd.pointer_mut("/spec/conversion/webhook/clientConfig")
        && client["caBundle"] == "Cg=="
    {
        take(client, "caBundle");
    }

    for (index, (version, schema)) in items_mut(crd, "/spec/versions").iter_mut().zip(schemas).enumerate() {
        let mut schema = schema.unwrap_or_else(|| json!({"type": "object", super::PRESERVE: true}));
        conform_schema(fit, &mut format!("spec.versions[{index}].schema.openAPIV3Schema"), &mut schema);
        if open {
            legacy::keep_unknown_fields(&mut schema);
        }
        set(version, &["schema"], "openAPIV3Schema", schema);
    }
}

fn conform_schema(fit: &mut Fit, path: &mut String, schema: &mut Value) {
    if !schema.is_object() && !schema.is_null() {
        fit.mismatches.push(Mismatch { field: path.clone(), got: type_name(schema), want: "object" });
    }
    map_at(schema, &[]).retain(|keyword, value| {
        let parent = path.len();
        path.extend([".", keyword]);
        let keep = !value.is_null() && conform_keyword(fit, path, keyword, value);
        path.truncate(parent);
        keep
    });
}

/// Returns whether the keyword stays.
fn conform_keyword(fit: &mut Fit, path: &mut String, keyword: &str, value: &mut Value) -> bool {
    let mut descend = |step: &str, schema: &mut Value| {
        let parent = path.len();
        path.push_str(step);
        conform_schema(fit, path, schema);
        path.truncate(parent);
    };
    match (keyword, &mut *value) {
        ("properties" | "patternProperties" | "definitions", Value::Object(schemas)) => {
            schemas.iter_mut().for_each(|(name, schema)| descend(&format!(".{name}"), schema));
        }
        ("allOf" | "anyOf" | "oneOf" | "items", Value::Array(schemas)) => {
            schemas.iter_mut().enumerate().for_each(|(index, schema)| descend(&format!("[{index}]"), schema));
        }
        ("additionalProperties" | "additionalItems", Value::Bool(_)) => return true,
        ("items" | "not" | "additionalProperties" | "additionalItems", schema) => {
            descend("", schema);
            return true;
        }
        ("default" | "example" | "minimum" | "maximum" | "multipleOf" | "$ref" | "dependencies", _) => {
            return true;
        }
        ("description" | "type" | "format" | "title" | "pattern" | "id" | "$schema", Value::String(_)) => {}
        (
            "description"
            | "type"
            | "format"
            | "title"
            | "pattern"
            | "id"
            | "$schema"
            | "x-kubernetes-list-type"
            | "x-kubernetes-map-type",
            _,
        ) => drop(fit.conform::<String>(path, value)),
        ("minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties", _) => {
            fit.conform::<i64>(path, value);
        }
        (
            "nullable"
            | "uniqueItems"
            | "exclusiveMinimum"
            | "exclusiveMaximum"
            | super::PRESERVE
            | super::EMBEDDED
            | super::INT_OR_STRING,
            _,
        ) => drop(fit.conform::<bool>(path, value)),
        ("required" | "x-kubernetes-list-map-keys", _) => drop(fit.conform::<Vec<String>>(path, value)),
        (super::RULES, _) => drop(fit.conform::<Vec<ValidationRule>>(path, value)),
        ("externalDocs", _) => drop(fit.conform::<ExternalDocumentation>(path, value)),
        ("enum" | "allOf" | "anyOf" | "oneOf", _) => drop(fit.conform::<Vec<Value>>(path, value)),
        ("properties", other) => {
            fit.mismatches.push(Mismatch { field: path.clone(), got: type_name(other), want: "object" });
        }
        _ => {
            fit.unknown.push(path.clone());
            return false;
        }
    }
    !is_empty(value)
}
