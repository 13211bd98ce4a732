//! Pruning and defaulting, as the API server does them before it validates.

use serde_json::Value;

use super::{EMBEDDED, PRESERVE, field};
use crate::fields::{entries, same};

/// The fields that every resource has, whatever its schema says.
const IMPLICIT: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// The schema of the field `key` of an object, if it has one.
pub fn member<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or_else(|| schema.get("additionalProperties"))
}

/// Removes the fields of a resource that `schema` doesn't declare, and returns those that held something.
pub fn prune(schema: &Value, resource: &mut Value) -> Vec<String> {
    let mut lost = Vec::new();
    prune_at("", schema, false, resource, &mut lost);
    lost
}

/// `open` is whether an enclosing list preserves unknown fields, which carries over to its items.
fn prune_at(path: &str, schema: &Value, open: bool, value: &mut Value, lost: &mut Vec<String>) {
    let open = open || schema[PRESERVE] == true;
    match value {
        Value::Object(map) => map.retain(|key, value| {
            if (path.is_empty() || schema[EMBEDDED] == true) && IMPLICIT.contains(&key.as_str()) {
                return true;
            }
            let member = member(schema, key);
            match member {
                Some(_) if !value.is_object() && !value.is_array() => {}
                Some(member) => prune_at(&field(path, key), member, false, value, lost),
                None if open || value.is_null() => {}
                None => lost.push(field(path, key)),
            }
            member.is_some() || open
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                prune_at(&format!("{path}[{index}]"), &schema["items"], open, item, lost);
            }
        }
        _ => {}
    }
}

/// Removes the nulls that the schema doesn't allow.
pub fn remove_nulls(schema: &Value, value: &mut Value) {
    match value {
        Value::Object(map) => map.retain(|key, value| {
            let Some(member) = member(schema, key) else { return true };
            remove_nulls(member, value);
            !is_void(member, value)
        }),
        Value::Array(items) => items.retain_mut(|item| {
            remove_nulls(&schema["items"], item);
            !is_void(&schema["items"], item)
        }),
        _ => {}
    }
}

fn is_void(schema: &Value, value: &Value) -> bool {
    value.is_null() && schema.is_object() && schema["nullable"] != true
}

/// Removes the fields that have just what [`default`] would give them.
pub fn remove_defaults(schema: &Value, value: &mut Value) {
    match value {
        Value::Object(map) => map.retain(|key, value| {
            let Some(member) = member(schema, key) else { return true };
            let is_default = schema["properties"][key].get("default").is_some_and(|given| {
                let mut filled = given.clone();
                default(member, &mut filled);
                same(&filled, value)
            });
            remove_defaults(member, value);
            !is_default
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| remove_defaults(&schema["items"], item)),
        _ => {}
    }
}

/// Fills in defaults. A null that the schema doesn't allow counts as absent.
pub fn default(schema: &Value, value: &mut Value) {
    if is_void(schema, value) {
        *value = schema["default"].clone();
    }
    match value {
        Value::Object(map) => {
            for (key, property) in entries(&schema["properties"]) {
                if let Some(default) = property.get("default") {
                    map.entry(key).or_insert_with(|| default.clone());
                }
            }
            map.retain(|key, value| {
                let Some(member) = member(schema, key) else { return true };
                default(member, value);
                !is_void(member, value)
            });
        }
        Value::Array(items) => items.iter_mut().for_each(|item| default(&schema["items"], item)),
        _ => {}
    }
}
