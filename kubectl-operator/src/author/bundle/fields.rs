//! What the author tools do to JSON of unknown shape, beyond what installing a bundle does.

pub use olm_bundle::fields::{entries, items, items_mut, map_at, name, set, text, texts};
use serde_json::Value;

/// Removes `key` from the map at a JSON pointer, if there is one.
pub fn remove(value: &mut Value, pointer: &str, key: &str) -> Option<Value> {
    value.pointer_mut(pointer)?.as_object_mut()?.remove(key)
}

/// A map without its null fields.
pub fn compact(mut map: Value) -> Value {
    map_at(&mut map, &[]).retain(|_, value| !value.is_null());
    map
}
