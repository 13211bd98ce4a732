//! Granted, added and needed permissions, and the roles for tenants.

use std::collections::BTreeMap;

use olm_bundle::permissions::{Needs, Rule, added, granted, tenant_roles};
use olm_bundle::{Options, render};
use serde_json::{Value, json};

use crate::fixture::{Widgets, options};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// From `verbs group resources [names]`, with commas within each and `-` for the core group.
fn rule(text: &str) -> Value {
    let parts: Vec<Vec<&str>> =
        text.split(' ').map(|part| part.split(',').map(|it| it.trim_matches('-')).collect()).collect();
    match parts.as_slice() {
        [verbs, urls] => json!({"verbs": verbs, "nonResourceURLs": urls}),
        _ => {
            json!({"verbs": parts[0], "apiGroups": parts[1], "resources": parts[2], "resourceNames": parts[3..].concat()})
        }
    }
}

/// An account, and a binding in `scope` to the ClusterRole `name`.
fn bound(scope: Option<&str>, name: &str) -> Vec<Value> {
    let kind = if scope.is_some() { "RoleBinding" } else { "ClusterRoleBinding" };
    vec![
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": "ops"}}),
        json!({
            "apiVersion": RBAC,
            "kind": kind,
            "metadata": {"name": name, "namespace": scope},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "ops"}],
        }),
    ]
}

fn role(name: &str, text: &str) -> Value {
    json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": name}, "rules": [rule(text)]})
}

fn granting(scope: Option<&str>, name: &str, text: &str) -> Vec<Value> {
    [bound(scope, name), vec![role(name, text)]].concat()
}

fn needs(objects: &[Value]) -> Needs {
    Needs::of(objects, |_, kind| Some(kind.to_lowercase() + "s"))
}

fn held(scope: Option<&str>, rules: &[&str]) -> BTreeMap<Option<String>, Vec<Rule>> {
    let rules = rules.iter().map(|text| serde_json::from_value(rule(text)).expect("a rule"));
    [(scope.map(str::to_owned), rules.collect())].into()
}

#[test]
fn only_what_the_old_rules_did_not_cover_is_added() {
    for (old, new, wanted) in [
        ("* * *", "get apps deployments", ""),
        ("get apps */scale", "get apps deployments/scale", ""),
        ("get - secrets", "get - secrets a", ""),
        ("get /metrics/*", "get /metrics/cpu", ""),
        ("get - pods", "get,list - pods,secrets", "get, list secrets cluster-wide; list pods cluster-wide"),
        ("get - secrets a", "get - secrets a,b,c", "get secrets named b, c cluster-wide"),
        ("get - secrets a", "get - secrets", "get secrets cluster-wide"),
        ("get apps deployments", "* apps *", "all verbs on all resources of apps cluster-wide"),
        ("get apps deployments", "get apps deployments/scale", "get deployments.apps/scale cluster-wide"),
        ("* * *", "get /metrics", "get URL /metrics cluster-wide"),
    ] {
        assert_eq!(added(&granting(None, "old", old), &granting(None, "new", new)).join("; "), wanted);
    }
}

#[test]
fn a_wider_scope_is_an_addition_and_a_narrower_one_is_not() {
    let pods = |scope| granting(scope, "a", "get - pods");
    assert_eq!(added(&pods(Some("shop")), &pods(None)), ["get pods cluster-wide"]);
    assert_eq!(added(&pods(Some("shop")), &pods(Some("bank"))), [r#"get pods in namespace "bank""#]);
    assert!(added(&pods(None), &pods(Some("shop"))).is_empty());
}

#[test]
fn foreign_roles_other_subjects_and_aggregation_count_but_an_unbound_role_does_not() {
    let mut public = granting(None, "a", "get - pods");
    public[1]["subjects"] = json!([{"kind": "Group", "name": "system:authenticated"}]);
    let wanted = [r#"for Group "system:authenticated": get pods cluster-wide"#];
    assert_eq!(added(&granting(None, "a", "get - pods"), &public), wanted);

    let admin = bound(None, "cluster-admin");
    assert_eq!(granted(&admin), [r#"all that ClusterRole "cluster-admin" allows cluster-wide"#]);
    assert!(added(&admin, &admin).is_empty());

    let mut unbound = role("a", "get - secrets");
    assert!(granted([&unbound]).is_empty());
    unbound["metadata"]["labels"] = json!({"rbac.authorization.k8s.io/aggregate-to-view": "true"});
    assert_eq!(granted([&unbound]), [r#"for holders of ClusterRole "view": get secrets cluster-wide"#]);

    let mut gathering = granting(None, "a", "get - pods");
    gathering[2]["aggregationRule"] = json!({"clusterRoleSelectors": [{"matchLabels": {"part": "a"}}]});
    unbound["metadata"] = json!({"name": "part", "labels": {"part": "a"}});
    assert_eq!(added(&gathering, gathering.iter().chain([&unbound])), ["get secrets cluster-wide"]);
}

#[test]
fn a_new_version_with_the_same_rules_adds_nothing() {
    let version = |name: &str| {
        let mut widgets = Widgets::new().serving();
        widgets.csv["metadata"]["name"] = json!(name);
        let options = Options { operator_condition: true, ..options(json!({})) };
        render(&widgets.load(), &options)
            .unwrap()
            .objects
            .into_iter()
            .map(|it| it.into_value())
            .collect::<Vec<_>>()
    };
    assert_eq!(added(&version("widgets.v1"), &version("widgets.v2")), [""; 0]);
}

#[test]
fn an_account_with_nothing_is_told_everything() {
    let objects = [granting(None, "a", "get - pods"), bound(Some("shop"), "view")].concat();
    insta::assert_snapshot!(needs(&objects).missing(&BTreeMap::new(), &[]).join("\n"));
}

#[test]
fn the_needed_rules_suffice_and_none_is_spare() {
    let objects: Vec<Value> =
        Widgets::new().serving().render(json!({})).into_iter().map(|it| it.into_value()).collect();
    let needs = needs(&objects);
    assert_eq!(needs.namespaces().collect::<Vec<_>>(), ["kube-system", "ops"]);
    assert_eq!(needs.missing(&needs.rules(), &[]), [""; 0]);
    for (scope, rules) in needs.rules() {
        for index in 0..rules.len() {
            let mut fewer = needs.rules();
            let spare = fewer.get_mut(&scope).unwrap().remove(index);
            assert!(!needs.missing(&fewer, &[]).is_empty(), "{spare:?}");
        }
    }
}

#[test]
fn a_role_may_be_held_or_escalated_to_and_bound() {
    let write = "get,create,patch,delete * *";
    let shipped = needs(&granting(None, "a", "watch - pods"));
    assert!(shipped.missing(&held(None, &[write, "watch - pods"]), &[]).is_empty());
    assert!(shipped.missing(&held(None, &[write, "bind,escalate * clusterroles a"]), &[]).is_empty());
    assert!(!shipped.missing(&held(None, &[write, "escalate * clusterroles"]), &[]).is_empty());
    assert!(!shipped.missing(&held(Some("ops"), &["* * *"]), &[]).is_empty());

    let foreign = needs(&bound(Some("ops"), "view"));
    let viewer = held(Some("ops"), &[write, "watch - pods"]);
    assert_eq!(
        foreign.foreign_roles().iter().map(|it| it.to_string()).collect::<Vec<_>>(),
        [r#"ClusterRole "view""#]
    );
    assert!(foreign.missing(&viewer, &[role("view", "watch - pods")]).is_empty());
    assert_eq!(
        foreign.missing(&viewer, &[]),
        [r#"bind clusterroles.rbac.authorization.k8s.io named view in namespace "ops""#]
    );
}

#[test]
fn tenants_get_roles_for_the_extensions_apis() {
    let access = json!({"aggregate": true, "grants": [
        {"role": "Edit", "namespaces": ["shop"], "subjects": [{"kind": "Group", "name": "devs"}]},
        {"role": "Edit", "namespaces": ["shop"], "subjects": [{"kind": "ServiceAccount", "name": "ci", "namespace": "ci"}]},
        {"role": "View", "allNamespaces": true, "subjects": [{"kind": "User", "name": "auditor"}]},
    ]});
    let objects = Widgets::new().serving().render(json!({}));
    let roles =
        tenant_roles("widgets", objects.iter().map(|it| &**it), &serde_json::from_value(access).unwrap());
    insta::assert_snapshot!(roles.iter().map(|role| json!(role).to_string()).collect::<Vec<_>>().join("\n"));
}

#[test]
fn an_api_service_that_names_no_resource_grants_tenants_nothing() {
    for annotations in [json!({}), json!({"olm.operatorframework.io/served-resources": "*,,*/scale"})] {
        let service = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
            "metadata": {"name": "v1.apps", "annotations": annotations}, "spec": {"group": "apps"}});
        let roles = tenant_roles("widgets", [&service], &Default::default());
        assert!(roles.len() == 3 && roles.iter().all(|role| role["rules"][0].is_null()), "{roles:?}");
    }
}
