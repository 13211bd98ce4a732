//! An object as a revision wants it, and whether the live one already is so.

use kube::ResourceExt;
use olm_api::{ClusterObjectSet, keys};
use serde_json::{Value, json};

use crate::cluster::{MANAGER, Target};
use crate::family::Revision;

/// Adds the marks of ownership. What holds data gets no owner reference, so no garbage collector can take it.
pub fn stamp(object: &mut Value, target: &Target, family: &str, set: &ClusterObjectSet) {
    if let Some(object) = object.as_object_mut() {
        object.remove("status");
    }
    if !target.kind.namespaced {
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
    }
    mark(object, "labels", "app.kubernetes.io/managed-by", MANAGER);
    mark(object, "labels", keys::OWNER_NAME, family);
    if let Some(kind) = set.labels().get(keys::OWNER_KIND) {
        mark(object, "labels", keys::OWNER_KIND, kind);
    }
    mark(object, "annotations", keys::REVISION, &set.spec.revision.to_string());
    for key in [keys::PACKAGE_NAME, keys::BUNDLE_VERSION] {
        set.note(key).inspect(|value| mark(object, "annotations", key, value));
    }
    if !target.kind.holds_data() {
        object["metadata"]["ownerReferences"] = json!([set.as_owner()]);
    }
}

/// Sets a label or an annotation.
pub fn mark(object: &mut Value, map: &str, key: &str, value: &str) {
    let map = &mut object["metadata"][map];
    if !map.is_object() {
        *map = json!({});
    }
    map[key] = value.into();
}

/// Whether applying `desired` would leave `live` as it is. In doubt the answer is no, which costs one request.
pub fn is_met(desired: &Value, live: &Value) -> bool {
    match (desired, live) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().all(|(name, field)| is_met(field, &live[name]))
        }
        (Value::Array(items), Value::Array(found)) => {
            items.len() == found.len() && items.iter().zip(found).all(|(item, found)| is_met(item, found))
        }
        (Value::Null, _) => true,
        // The API server leaves out empty lists and strings.
        (Value::Array(items), Value::Null) => items.is_empty(),
        (Value::String(text), Value::Null) => text.is_empty(),
        _ => desired == live,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_and_additions_by_others_are_no_drift() {
        let desired = json!({"spec": {"containers": [{"image": "a", "args": []}]}});
        assert!(is_met(
            &desired,
            &json!({"spec": {"containers": [{"image": "a", "tty": true}], "paused": true}})
        ));
    }

    #[test]
    fn changed_missing_and_extra_items_are_drift() {
        let desired = json!({"rules": [{"verbs": ["get"]}]});
        for live in
            [json!({"rules": [{"verbs": ["*"]}]}), json!({}), json!({"rules": [{"verbs": ["get"]}, {}]})]
        {
            assert!(!is_met(&desired, &live), "{live}");
        }
    }
}
