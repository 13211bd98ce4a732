//! Reading and editing JSON of unknown shape. `value["key"] = ...` panics on a list; these never do.

use serde::Serialize;
use serde_json::{Map, Value};

/// The string, or "" for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An object's name.
pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// The items of a list, or none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The strings in a list.
pub fn texts(value: &Value) -> impl Iterator<Item = &str> + Clone {
    items(value).iter().filter_map(Value::as_str)
}

/// The entries of a map, or none for anything else.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The items of the list at a JSON pointer, if there is one.
pub fn items_mut<'a>(value: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// The map at `path`, made if anything else is there.
pub fn map_at<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Map<String, Value> {
    match (value, path) {
        (Value::Object(map), []) => map,
        (Value::Object(map), [key, rest @ ..]) => map_at(map.entry(*key).or_insert(Value::Null), rest),
        (other, _) => {
            *other = Value::Object(Map::new());
            map_at(other, path)
        }
    }
}

/// The list under `key`, made if anything else is there.
pub(crate) fn list_at<'a>(value: &'a mut Value, key: &str) -> &'a mut Vec<Value> {
    fn list(value: &mut Value) -> &mut Vec<Value> {
        match value {
            Value::Array(list) => list,
            other => {
                *other = Value::Array(Vec::new());
                list(other)
            }
        }
    }
    list(map_at(value, &[]).entry(key).or_insert(Value::Null))
}

/// Sets `key` in the map at `path`.
pub fn set(value: &mut Value, path: &[&str], key: &str, new: impl Into<Value>) {
    map_at(value, path).insert(key.to_owned(), new.into());
}

/// Removes and returns what a map holds under `key`.
pub(crate) fn take(value: &mut Value, key: &str) -> Option<Value> {
    value.as_object_mut()?.remove(key)
}

/// Whether Go's `omitempty` would leave this out.
pub(crate) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        Value::Bool(true) | Value::Number(_) => false,
    }
}

/// JSON Schema's name for the value's type.
pub(crate) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The number, if it is whole. JSON doesn't tell `1` from `1.0`.
pub(crate) fn integer(value: &Value) -> Option<i64> {
    let exact = |float: &f64| float.fract() == 0.0 && float.abs() <= 2f64.powi(53);
    value.as_i64().or_else(|| value.as_f64().filter(exact).map(|float| float as i64))
}

/// Equality that doesn't tell `1` from `1.0`.
pub(crate) fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(x), Value::Number(y)) if x.is_f64() || y.is_f64() => x.as_f64() == y.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

/// Compact JSON, with the escapes that Go's encoder adds.
pub fn go_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).unwrap_or_default();
    let escape =
        |json: String, special: char| json.replace(special, &format!("\\u{:04x}", u32::from(special)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(json, escape)
}
