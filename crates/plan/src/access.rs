//! The roles and bindings that `spec.access` asks for, and how a revision's copies of them are kept within it.
//!
//! They are part of a revision, but a new revision may take long or never come. So what the spec no longer
//! grants is taken out of every revision's objects, and out of the cluster's, at once.

use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_bundle::fields::{entries, items, name, text};
use olm_bundle::permissions::tenant_roles;
use olm_cluster::{Target, kinds};
use serde_json::{Value, json};

/// Whether an object is named like a tenant's binding in a namespace.
pub fn is_grant(target: &Target) -> bool {
    target.kind.is(&kinds::ROLE_BINDING) && target.name.starts_with("olm:")
}

/// Whether an object is one of the roles or bindings that an extension's `spec.access` can ask for.
pub fn concerns(target: &Target, extension: &ClusterExtension) -> bool {
    let level = target.name.strip_prefix(&format!("olm:{}:", extension.name_any()));
    target.kind.group == kinds::ROLE.group && matches!(level, Some("view" | "edit" | "admin"))
}

/// The merge patch that takes out of such an object what the spec doesn't grant now, if there is any.
pub fn revocation(object: &Value, extension: &ClusterExtension) -> Option<Value> {
    let granted = tenant_roles(&extension.name_any(), [], &extension.spec.access.clone().unwrap_or_default());
    let place = (text(&object["kind"]), object["metadata"]["namespace"].as_str(), name(object));
    let granted = granted.iter().find(|it| (it.kind(), it.namespace(), it.name()) == place);
    let granted: &Value = granted.map_or(&Value::Null, |it| it);
    if object["kind"] == "ClusterRole" {
        let labels = entries(&object["metadata"]["labels"]).map(|(key, _)| key);
        let revoked = labels
            .filter(|key| key.contains("/aggregate-to-") && granted["metadata"]["labels"][key].is_null());
        let revoked: serde_json::Map<_, _> = revoked.map(|key| (key.clone(), Value::Null)).collect();
        return (!revoked.is_empty()).then(|| json!({"metadata": {"labels": revoked}}));
    }
    let same = |a: &Value, b: &Value| ["kind", "name", "namespace"].iter().all(|field| a[field] == b[field]);
    let subjects = items(&object["subjects"]);
    let left: Vec<_> = subjects
        .iter()
        .filter(|it| items(&granted["subjects"]).iter().any(|other| same(it, other)))
        .collect();
    (left.len() < subjects.len()).then(|| json!({"subjects": (!left.is_empty()).then_some(left)}))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extension(access: Value) -> ClusterExtension {
        let spec = json!({"namespace": "kite", "source": {"sourceType": "Catalog"}, "access": access});
        ClusterExtension::new("kite", serde_json::from_value(spec).unwrap())
    }

    #[test]
    fn only_what_the_spec_no_longer_grants_is_revoked() {
        let access = |users: &[&str], aggregate: bool| {
            let subjects: Vec<_> = users.iter().map(|name| json!({"kind": "User", "name": name})).collect();
            json!({"aggregate": aggregate, "grants": [{"role": "Edit", "namespaces": ["shop"], "subjects": subjects}]})
        };
        let before = extension(access(&["leaver", "stayer"], true));
        let objects = tenant_roles("kite", [], before.spec.access.as_ref().unwrap());
        let (role, binding) = (&objects[1], &objects[3]);
        assert_eq!([revocation(role, &before), revocation(binding, &before)], [None, None]);

        let after = extension(access(&["stayer"], false));
        assert_eq!(revocation(binding, &after).unwrap(), json!({"subjects": [binding["subjects"][1]]}));
        assert_eq!(revocation(binding, &extension(Value::Null)).unwrap(), json!({"subjects": null}));
        let label = "rbac.authorization.k8s.io/aggregate-to-edit";
        assert_eq!(revocation(role, &after).unwrap(), json!({"metadata": {"labels": {label: null}}}));
    }
}
