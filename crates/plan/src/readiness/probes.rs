//! Probes: the standard ones, and their evaluation.

use std::collections::BTreeMap;

use kube::core::{Selector, SelectorExt};
use olm_api::object_set::{
    Assertion, AssertionType, ConditionEqual, FieldValue, FieldsEqual, GroupKind, Probe, ProbeSelector,
    SelectorType,
};
use olm_cluster::Kind;
use serde_json::Value;

use super::condition;

/// Upstream's probes for an extension's objects other than workloads and claims, as far as `has` says that the
/// kind is among them.
pub fn standard(has: impl Fn(&str) -> bool) -> Vec<Probe> {
    let assertion = |type_| Assertion { type_, condition_equal: None, fields_equal: None, field_value: None };
    let condition = |type_: &str| Assertion {
        condition_equal: Some(ConditionEqual { type_: type_.into(), status: "True".into() }),
        ..assertion(AssertionType::ConditionEqual)
    };
    let phase = |value: &str| Assertion {
        field_value: Some(FieldValue { field_path: "status.phase".into(), value: value.into() }),
        ..assertion(AssertionType::FieldValue)
    };
    let probes = [
        ("apiextensions.k8s.io", "CustomResourceDefinition", vec![condition("Established")]),
        ("cert-manager.io", "Certificate", vec![condition("Ready")]),
        ("cert-manager.io", "Issuer", vec![condition("Ready")]),
        ("", "Namespace", vec![phase("Active")]),
    ];
    let probe = |(group, kind, assertions): (&str, &str, _)| {
        let group_kind = Some(GroupKind { group: group.into(), kind: kind.into() });
        Probe {
            selector: ProbeSelector { type_: SelectorType::GroupKind, group_kind, label: None },
            assertions,
        }
    };
    probes.into_iter().filter(|(_, kind, _)| has(kind)).map(probe).collect()
}

/// Whether some probe may read more of such an object than the scalars and conditions of its status.
pub fn need_whole_object(probes: &[Probe], kind: &Kind) -> bool {
    let beyond_status = |path: &String| path.strip_prefix("status.").is_none_or(|field| field.contains('.'));
    probes.iter().any(|probe| match &probe.selector.group_kind {
        None => true,
        Some(selected) => {
            let mut paths = probe.assertions.iter().flat_map(|assertion| {
                let pair =
                    assertion.fields_equal.iter().flat_map(|fields| [&fields.field_a, &fields.field_b]);
                pair.chain(assertion.field_value.iter().map(|field| &field.field_path))
            });
            selected.group == kind.group && selected.kind == kind.name && paths.any(beyond_status)
        }
    })
}

pub fn may_select(probe: &Probe, kind: &Kind) -> bool {
    probe.selector.group_kind.as_ref().is_none_or(|it| it.group == kind.group && it.kind == kind.name)
}

pub fn failure(probes: &[Probe], kind: &Kind, object: &Value) -> Option<String> {
    let selected: Vec<_> = probes.iter().filter(|probe| selects(&probe.selector, kind, object)).collect();
    let mut failures: Vec<_> =
        selected.iter().flat_map(|p| &p.assertions).filter_map(|a| violation(a, object)).collect();
    if !selected.is_empty() && is_stale(&object["status"], object) {
        failures = vec!["its controller has not seen the latest change yet".into()];
    }
    if failures.is_empty() {
        return None;
    }
    // A Deployment that can't create pods says why in a condition of its own.
    failures
        .extend(condition(object, "ReplicaFailure").and_then(|c| c["message"].as_str()).map(str::to_owned));
    Some(failures.join(" and "))
}

fn selects(selector: &ProbeSelector, kind: &Kind, object: &Value) -> bool {
    if let Some(selected) = &selector.group_kind {
        return selected.group == kind.group && selected.kind == kind.name;
    }
    let labels: BTreeMap<String, String> =
        serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
    selector
        .label
        .clone()
        .and_then(|label| Selector::try_from(label).ok())
        .is_some_and(|s| s.matches(&labels))
}

fn violation(assertion: &Assertion, object: &Value) -> Option<String> {
    let at = |path: &str| path.split('.').fold(object, |value, field| &value[field]);
    if let Some(ConditionEqual { type_, status }) = &assertion.condition_equal {
        return match condition(object, type_) {
            None => Some(format!("condition {type_:?} is not reported")),
            Some(found) if is_stale(found, object) => Some(format!("condition {type_:?} is outdated")),
            Some(found) if found["status"] == *status => None,
            Some(found) => {
                let detail =
                    found["message"].as_str().map(|message| format!(" ({message})")).unwrap_or_default();
                Some(format!("condition {type_:?} is {}, not {status:?}{detail}", found["status"]))
            }
        };
    }
    if let Some(FieldsEqual { field_a, field_b }) = &assertion.fields_equal {
        let (a, b) = (at(field_a), at(field_b));
        // A workload that is scaled to zero leaves its counters out.
        let idle = [field_a, field_b].iter().all(|field| field.ends_with("eplicas"))
            && [a, b].iter().all(|count| count.is_null() || **count == 0)
            && !object["status"]["observedGeneration"].is_null();
        return (!idle && (a.is_null() || a != b))
            .then(|| format!("{field_a:?} is {a}, and {field_b:?} is {b}"));
    }
    let FieldValue { field_path, value } = assertion.field_value.as_ref()?;
    match at(field_path) {
        Value::Null => Some(format!("missing key: {field_path:?}")),
        found if found == value => None,
        found => Some(format!("value at key {field_path:?} != {value:?}; expected: {value:?} got: {found}")),
    }
}

fn is_stale(report: &Value, object: &Value) -> bool {
    let observed = &report["observedGeneration"];
    !observed.is_null() && *observed != object["metadata"]["generation"]
}

#[cfg(test)]
mod tests {
    use olm_cluster::kinds;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wrong_field_value_is_worded_as_upstream_words_it() {
        assert_eq!(
            failure(&standard(|_| true), &kinds::NAMESPACE, &json!({"status": {"phase": "Terminating"}}))
                .unwrap(),
            r#"value at key "status.phase" != "Active"; expected: "Active" got: "Terminating""#,
        );
    }

    #[test]
    fn counters_must_be_equal_and_current_and_may_be_left_out_when_zero() {
        let fields = json!({"fieldA": "status.updatedReplicas", "fieldB": "status.replicas"});
        let selector = json!({"type": "GroupKind", "groupKind": {"group": "apps", "kind": "StatefulSet"}});
        let probe =
            json!({"selector": selector, "assertions": [{"type": "FieldsEqual", "fieldsEqual": fields}]});
        let probes = [serde_json::from_value(probe).unwrap()];
        let judge = |observed: i64, replicas: i64, updated: Option<i64>| {
            let status =
                json!({"observedGeneration": observed, "replicas": replicas, "updatedReplicas": updated});
            failure(&probes, &kinds::STATEFUL_SET, &json!({"metadata": {"generation": 2}, "status": status}))
        };
        assert_eq!([judge(2, 1, Some(1)), judge(2, 0, None)], [None, None]);
        assert!(judge(1, 1, Some(1)).unwrap().contains("latest change"));
        assert!(judge(2, 2, Some(1)).unwrap().contains("updatedReplicas"));
    }
}
