//! The `Strict` comparison of two CRDs.

use olm_bundle::crd::{Change, compare};
use serde_json::{Value, json};

use crate::fixture::{crd, crd_of, lines};

fn checks(old: &Value, new: &Value) -> String {
    let check = |change| if let Change::Schema { check, .. } = change { check } else { format!("{change}") };
    compare(old, new).into_iter().map(check).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_schema_may_loosen_but_not_tighten() {
    for (old, new, wanted) in [
        (json!({"description": "a"}), json!({"description": "b", "properties": {"new": {"maximum": 1}}}), ""),
        (json!({"maximum": 5, "minLength": 2}), json!({"maximum": 6, "minLength": 1}), ""),
        (json!({"maxItems": 5, "minimum": 2}), json!({}), ""),
        (json!({"maximum": 5, "default": 1}), json!({"maximum": 5.0, "default": 1.0, "nullable": false}), ""),
        (json!({"enum": ["a"], "required": ["x", "y"]}), json!({"enum": ["b", "a"], "required": ["y"]}), ""),
        (json!({"oneOf": [{"required": ["a"]}, {}]}), json!({"oneOf": [{}, {"required": ["a"]}]}), ""),
        (json!({"maximum": 5}), json!({"maximum": 4, "minimum": 0}), "maximum minimum"),
        (json!({"type": "string"}), json!({"type": "integer"}), "type"),
        (json!({"pattern": "a"}), json!({"nullable": true, "default": false}), "default nullable pattern"),
        (json!({}), json!({"enum": ["a"], "required": ["x"]}), "enum required"),
        (json!({"enum": ["a"]}), json!({}), "enum"),
        (json!({}), json!({"oneOf": [{"required": ["a"]}]}), "oneOf"),
        (json!({}), json!({"format": "date"}), "unhandled"),
        (
            json!({"additionalProperties": {}}),
            json!({"additionalProperties": {"description": "a"}}),
            "unhandled",
        ),
        (
            json!({"items": {"properties": {"a": {"type": "string"}}}}),
            json!({"items": {}}),
            "existingFieldRemoval",
        ),
    ] {
        assert_eq!(checks(&crd(old.clone()), &crd(new.clone())), wanted, "{old} to {new}");
    }
}

#[test]
fn a_finding_names_the_version_the_field_and_the_change() {
    let ports = |most| crd(json!({"properties": {"ports": {"items": {"maximum": most}}}}));
    assert_eq!(
        lines(&compare(&ports(9), &ports(8))),
        ["v1: ^.spec.ports[*]: maximum: is changed from 9 to 8"]
    );
}

#[test]
fn the_scope_and_stored_versions_must_stay() {
    let mut new = crd_of(&[("v2", json!({}))]);
    new["spec"]["scope"] = json!("Cluster");
    assert_eq!(
        compare(&crd_of(&[("v1", json!({})), ("v1beta1", json!({}))]), &new),
        [
            Change::Scope { from: "Namespaced".into(), to: "Cluster".into() },
            Change::StoredVersionRemoved { version: "v1".into() }
        ]
    );
}

#[test]
fn served_versions_are_compared_upwards_unless_a_webhook_converts() {
    let old = crd_of(&[("v2beta1", json!({}))]);
    let mut new = crd_of(&[("v2beta1", json!({})), ("v1", json!({"maximum": 1})), ("v10alpha1", json!({}))]);
    let wanted =
        ["v10alpha1 -> v1: ^.spec: maximum: 1 is added", "v2beta1 -> v1: ^.spec: maximum: 1 is added"];
    assert_eq!(lines(&compare(&old, &new)), wanted);
    assert_eq!(compare(&new, &new), [], "the old CRD already had these");
    new["spec"]["conversion"] = json!({"strategy": "Webhook"});
    assert_eq!(compare(&old, &new), []);
}
