//! Objects that follow `watchNamespaceSelector`.
//!
//! A revision holds each once, marked with the selector. What depends on the namespaces is filled in when they are
//! applied, so a namespace that comes or goes makes no revision, and no write to any other namespace's roles.

use olm_api::keys;
use olm_api::labels::Selector;
use serde_json::Value;

use crate::Object;
use crate::fields::{set, text};
use crate::object::namespace;

/// The selector that an object follows, if any.
pub fn selector(object: &Value) -> Option<Selector> {
    object["metadata"]["annotations"][keys::NAMESPACE_SELECTOR].as_str()?.parse().ok()
}

/// Whether such an object is copied into each selected namespace. The others are told their names.
pub fn is_copied(kind: &str) -> bool {
    matches!(kind, "Role" | "RoleBinding")
}

/// Tells a workload which namespaces to watch. Operators take an empty list for all, so while none is selected it
/// gets its own.
pub fn set_targets(workload: &mut Value, namespaces: &[String]) {
    let own = namespace(workload).unwrap_or_default().to_owned();
    let targets = if namespaces.is_empty() { own } else { namespaces.join(",") };
    set(workload, &["spec", "template", "metadata", "annotations"], "olm.targetNamespaces", targets);
}

/// What an object stands for while these namespaces are selected.
pub fn expand(mut object: Object, namespaces: &[String]) -> Vec<Object> {
    if selector(&object).is_none() {
        return vec![object];
    }
    if !is_copied(text(&object["kind"])) {
        set_targets(object.value_mut(), namespaces);
        return vec![object];
    }
    let copy = |namespace: &String| {
        let mut copy = object.clone();
        set(copy.value_mut(), &["metadata"], "namespace", namespace.as_str());
        copy
    };
    let others = namespaces.iter().filter(|it| object.namespace() != Some(it));
    others.map(copy).chain([object.clone()]).collect()
}
