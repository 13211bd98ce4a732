//! Rewrites `managedFields` when an object comes from another installer.
//!
//! Server-side apply removes a field only if no other manager holds it. Without this, whatever Helm, kubectl
//! or a restore once wrote would outlive every later upgrade.

use serde_json::{Value, json};

use crate::cluster::MANAGER;

/// Managers that write whole manifests: Helm, kubectl, OLM v0 and upstream's Helm runtime. Edits by
/// `kubectl edit`, `label`, `scale` or `rollout` go under other names, and stay their authors'.
const INSTALLERS: [&str; 7] = [
    "helm",
    "kubectl",
    "kubectl-client-side-apply",
    "kubectl-create",
    "olm",
    "catalog",
    "operator-controller",
];

fn entries(object: &Value) -> &[Value] {
    object["metadata"]["managedFields"].as_array().map_or(&[], Vec::as_slice)
}

fn is_ours(entry: &Value) -> bool {
    entry["manager"] == MANAGER && entry["operation"] == "Apply"
}

/// Whether the object has ever been applied by a revision.
pub fn was_applied(object: &Value) -> bool {
    entries(object).iter().any(is_ours)
}

/// The object's managers with the installers' fields made ours, so that the next apply replaces their manifest.
pub fn inherit(object: &Value) -> Option<Vec<Value>> {
    let (installers, mut others): (Vec<_>, Vec<_>) = entries(object).iter().cloned().partition(|entry| {
        entry["subresource"].is_null()
            && entry["apiVersion"] == object["apiVersion"]
            && INSTALLERS.iter().any(|name| entry["manager"] == *name)
    });
    let mut fields = json!({});
    installers.iter().for_each(|entry| unite(&mut fields, &entry["fieldsV1"]));
    others.push(json!({
        "manager": MANAGER,
        "operation": "Apply",
        "apiVersion": object["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": fields,
    }));
    (!installers.is_empty()).then_some(others)
}

/// The object's managers with our fields held by us alone, if they aren't yet. No field changes by this.
pub fn monopolise(object: &Value) -> Option<Vec<Value>> {
    let ours = entries(object).iter().find(|entry| is_ours(entry))?;
    let mut all = entries(object).to_vec();
    for other in all.iter_mut().filter(|entry| !is_ours(entry) && entry["apiVersion"] == ours["apiVersion"]) {
        subtract(&mut other["fieldsV1"], &ours["fieldsV1"]);
    }
    all.retain(|entry| entry["fieldsV1"] != json!({}));
    (all != entries(object)).then_some(all)
}

fn unite(set: &mut Value, other: &Value) {
    let (Some(set), Some(other)) = (set.as_object_mut(), other.as_object()) else { return };
    for (key, below) in other {
        unite(set.entry(key).or_insert_with(|| json!({})), below);
    }
}

fn subtract(set: &mut Value, other: &Value) {
    let Some(set) = set.as_object_mut() else { return };
    set.retain(|key, below| {
        let Some(theirs) = other.get(key) else { return true };
        subtract(below, theirs);
        below.as_object().is_some_and(|rest| rest.keys().any(|key| key != "."))
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(managers: &[(&str, &str, Value)]) -> Value {
        let entry = |(manager, operation, fields): &(&str, &str, Value)| json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": {"f:data": fields}});
        json!({"apiVersion": "v1", "metadata": {"managedFields": managers.iter().map(entry).collect::<Vec<_>>()}})
    }

    #[test]
    fn an_installers_fields_become_ours_and_a_users_stay_theirs() {
        let live =
            object(&[("helm", "Update", json!({"f:a": {}})), ("kubectl-edit", "Update", json!({"f:b": {}}))]);
        let managers = inherit(&live).unwrap();
        assert_eq!(managers[0]["manager"], "kubectl-edit");
        assert!(is_ours(&managers[1]) && managers[1]["fieldsV1"] == json!({"f:data": {"f:a": {}}}));
    }

    #[test]
    fn a_restore_keeps_only_the_fields_that_we_do_not_apply() {
        let restored = json!({".": {}, "f:a": {}, "f:b": {}});
        let managers =
            monopolise(&object(&[(MANAGER, "Apply", json!({"f:a": {}})), ("velero", "Update", restored)]));
        assert_eq!(managers.unwrap()[1]["fieldsV1"], json!({"f:data": {".": {}, "f:b": {}}}));
    }
}
