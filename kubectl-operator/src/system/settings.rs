//! Keeps what was set on an installation by other means, such as a signature policy added with `kubectl edit`.
//!
//! The API server records in `managedFields` who set each field. Server-side apply leaves alone the fields that the
//! manifests don't mention, but overwrites those that they do, and `args` is one field however many flags it holds.

use serde_json::{Map, Value};

use crate::connection::{MANAGER, items, text};

/// Gives `wanted` the live value of each field that another manager has set. Returns what this version of the
/// servers needs and would then lack, as the ends of sentences about the object.
pub(super) fn keep(wanted: &mut Value, live: &Value) -> Vec<String> {
    let mut lacking = Vec::new();
    for entry in items(&live["metadata"]["managedFields"]).iter().filter(|entry| entry["manager"] != MANAGER)
    {
        copy(wanted, live, &entry["fieldsV1"], &mut lacking);
    }
    lacking
}

/// In `fields`, `f:name` stands for a field and `k:{"name":"x"}` for an item of a list. `{}` means all of it.
fn copy(wanted: &mut Value, live: &Value, fields: &Value, lacking: &mut Vec<String>) {
    for (step, below) in fields.as_object().into_iter().flatten() {
        if let Some(key) = step.strip_prefix("k:").and_then(|key| serde_json::from_str::<Map<_, _>>(key).ok())
        {
            let has_key = |item: &Value| key.iter().all(|(field, value)| item[field] == *value);
            let ours = wanted.as_array_mut().into_iter().flatten().find(|item| has_key(item));
            if let Some((ours, theirs)) = ours.zip(items(live).iter().find(|item| has_key(item))) {
                copy(ours, theirs, below, lacking);
            }
        } else if let Some(name) = step.strip_prefix("f:").filter(|name| *name != "image")
            && let Some((ours, theirs)) = wanted.get_mut(name).zip(live.get(name))
        {
            if below.as_object().is_some_and(Map::is_empty) {
                lacking.extend(missing(name, ours, theirs));
                ours.clone_from(theirs);
            } else {
                copy(ours, theirs, below, lacking);
            }
        }
    }
}

/// A server needs each flag that the manifests give it, with whatever value, and each of its permissions.
fn missing(field: &str, wanted: &Value, live: &Value) -> Vec<String> {
    let flag = |arg| text(arg).split('=').next();
    let lack = |item| match field {
        "args" if !items(live).iter().any(|arg| flag(arg) == flag(item)) => {
            Some(format!("lacks the flag {item}"))
        }
        "rules" if item.get("verbs").is_some() && !items(live).contains(item) => {
            Some(format!("lacks the rule {item}"))
        }
        _ => None,
    };
    items(wanted).iter().filter_map(lack).collect()
}
