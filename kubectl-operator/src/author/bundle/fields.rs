//! Reading and editing JSON of unknown shape without panics.

use serde_json::{Map, Value};

pub use crate::cluster::{items, text};

/// The strings in a list.
pub fn texts(value: &Value) -> impl Iterator<Item = &str> + Clone {
    items(value).iter().filter_map(Value::as_str)
}

/// The entries of a map, or none for anything else.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// An object's name.
pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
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

/// Sets `key` in the map at `path`.
pub fn set(value: &mut Value, path: &[&str], key: &str, new: impl Into<Value>) {
    map_at(value, path).insert(key.to_owned(), new.into());
}

/// Removes `key` from the map at a JSON pointer, if there is one.
pub fn remove(value: &mut Value, pointer: &str, key: &str) -> Option<Value> {
    value.pointer_mut(pointer)?.as_object_mut()?.remove(key)
}

/// A map without its null fields.
pub fn compact(mut map: Value) -> Value {
    map_at(&mut map, &[]).retain(|_, value| !value.is_null());
    map
}
