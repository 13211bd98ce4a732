//! Other writers: what is theirs, and what is repaired.

use olm_api::keys;
use serde_json::{Value, json};

use super::story::*;
use crate::fate::fields::covers;
use crate::fate::{Change, Fate, would_rescale};

fn webhooks(mut webhook: Value) -> Value {
    webhook["name"] = "check".into();
    object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        json!({"webhooks": [webhook]}),
    )
}

#[test]
fn defaults_are_no_drift_and_changed_missing_and_extra_items_are() {
    let wanted = json!({"rules": [{"verbs": ["get"], "names": [], "note": ""}], "limits": {"cpu": 0.5}});
    let live = |rules, cpu| json!({"rules": rules, "limits": {"cpu": cpu}});
    assert!(covers(&wanted, &live(json!([{"verbs": ["get"], "scope": "*"}]), "500m")));
    assert!(!covers(&wanted, &live(json!([{"verbs": ["get"]}]), "500M")));
    for rules in [json!([{"verbs": ["*"]}]), json!(null), json!([{"verbs": ["get"]}, {}])] {
        assert!(!covers(&wanted, &live(rules.clone(), "500m")), "{rules}");
    }
}

#[test]
fn a_hand_edit_is_repaired_and_named_and_an_addition_stays() {
    let mut story = Story::installed(running(json!({"image": "app:1"})));
    story.server.update("kubectl-set", &running(json!({"env": [{"name": "DEBUG", "value": "1"}]})));
    story.is_at_rest();
    story.server.update("kubectl-edit", &running(json!({"image": "mine"})));
    let Fate::Update(update) = story.next() else { panic!("it is not repaired") };
    let field = "spec.template.spec.containers[name=main].image".into();
    assert_eq!(update.changes, [Change { field, manager: Some("kubectl-edit".into()), by_others: true }]);
    assert!(update.is_repair);
    story.pass();
    assert_eq!(
        story.live(CONTAINER),
        json!({"name": "main", "image": "app:1", "env": [{"name": "DEBUG", "value": "1"}]})
    );
}

#[test]
fn a_field_added_inside_an_atomic_list_is_drift_unless_it_is_a_default() {
    let mut story = Story::installed(role(json!({"rules": [{"verbs": ["get"]}]})));
    story.server.update("kubectl-edit", &json!({"rules": [{"verbs": ["get"], "resourceNames": ["one"]}]}));
    assert_eq!(story.pass(), "Update");
    story.server.apply(olm_cluster::MANAGER, &{
        let mut defaulted = story.server.get().unwrap();
        defaulted["rules"][0]["scope"] = "*".into();
        defaulted
    });
    story.is_at_rest();
}

#[test]
fn replicas_that_were_scaled_to_zero_have_no_manager_and_stay_only_under_an_autoscaler() {
    for (autoscaled, wanted) in [(true, 0), (false, 1)] {
        let selecting = |app| deployment(json!({"replicas": 1, "selector": {"app": app}}));
        let mut story = Story::installed(selecting("old"));
        assert!(!would_rescale(&selecting("old"), &story.server.get().unwrap()));
        story.server.default_to(&json!({"spec": {"replicas": 0}}));
        assert!(would_rescale(&selecting("old"), &story.server.get().unwrap()));
        story.facts.autoscaled = autoscaled;
        story.pass();
        assert_eq!(story.ship(selecting("new")), "Recreate(spec.selector)");
        assert_eq!(story.live("/spec/replicas"), wanted);
    }
}

#[test]
fn a_zero_value_that_the_api_server_leaves_out_is_no_drift() {
    let mut story = Story::installed(running(json!({"image": "app:1", "tty": false, "resources": {}})));
    story.is_at_rest();
    story.server.update("kubectl-edit", &running(json!({"tty": true})));
    assert_eq!(story.pass(), "Update");
}

#[test]
fn a_member_that_someone_adds_to_a_set_is_no_drift() {
    let mut story = Story::installed(widget(json!({"tags": ["ours"]})));
    story.server.update("operator", &widget(json!({"tags": ["theirs"]})));
    story.is_at_rest();
}

#[test]
fn replicas_are_an_autoscalers_but_not_those_of_a_person_with_kubectl() {
    for (manager, wanted) in [("kube-controller-manager/scale", 5), ("keda/scale", 5), ("kubectl/scale", 2)] {
        let mut story = Story::installed(deployment(json!({"replicas": 1})));
        story.server.update(manager, &json!({"spec": {"replicas": 5}}));
        story.pass();
        story.ship(deployment(json!({"replicas": 2})));
        assert_eq!(story.live("/spec/replicas"), wanted, "{manager}");
    }
}

#[test]
fn replicas_stay_when_an_upgrade_leaves_them_to_an_autoscaler() {
    let mut story = Story::installed(deployment(json!({"replicas": 3})));
    story.facts.autoscaled = true;
    story.ship(deployment(json!({"minReadySeconds": 1})));
    assert_eq!(story.live("/spec/replicas"), 3);
}

#[test]
fn a_roles_rules_are_kubernetes_own_only_while_it_is_aggregated() {
    let mut story =
        Story::installed(role(json!({"aggregationRule": {"clusterRoleSelectors": []}, "rules": []})));
    story.server.apply("clusterrole-aggregation-controller", &json!({"rules": [{"verbs": ["get"]}]}));
    story.is_at_rest();
    story.ship(role(json!({})));
    assert_eq!(story.live("/rules"), Value::Null);
}

#[test]
fn a_placeholder_is_theirs_who_fill_it_in_until_a_version_ships_a_value() {
    let mut story = Story::installed(config_map(json!({"id": ""})));
    story.server.update("operator", &json!({"data": {"id": "7"}}));
    story.is_at_rest();
    story.ship(config_map(json!({"id": "{}\n", "more": "x"})));
    assert_eq!(story.live("/data/id"), "7");
    story.ship(config_map(json!({"id": "fixed"})));
    assert_eq!(story.live("/data/id"), "fixed");
}

#[test]
fn a_network_policy_that_admits_nothing_is_no_placeholder() {
    let mut story =
        Story::installed(object("networking.k8s.io/v1", "NetworkPolicy", json!({"spec": {"ingress": []}})));
    story.server.update("kubectl-edit", &json!({"spec": {"ingress": [{}]}}));
    assert_eq!(story.pass(), "Update");
}

#[test]
fn an_injected_ca_stays_unless_we_issue_the_certificate() {
    let trusting = |ca| webhooks(json!({"clientConfig": {"caBundle": ca}}));
    let mut story = Story::installed(trusting("Cg=="));
    story.server.update("cainjector", &trusting("theirs"));
    story.is_at_rest();
    story.ship(annotated(trusting("ours"), keys::INJECT_CA_FROM, "home/cert"));
    assert_eq!(story.live("/webhooks/0/clientConfig/caBundle"), "ours");
}

#[test]
fn a_certificate_that_we_issue_is_ours_whoever_wrote_it() {
    let mut story = Story::adopting("olm", &secret(json!({"tls.crt": "b2xk"})));
    story.facts.issued = true;
    story.ship(secret(json!({"tls.crt": "bmV3"})));
    assert_eq!((story.live("/data/tls.crt"), story.drop_it()), (json!("bmV3"), "Delete".into()));
}

#[test]
fn a_claim_never_shrinks() {
    let claim = |size| {
        object("v1", "PersistentVolumeClaim", json!({"spec": {"resources": {"requests": {"storage": size}}}}))
    };
    let mut story = Story::installed(claim("1Gi"));
    story.server.update("kubectl-patch", &claim("5Gi"));
    story.is_at_rest();
    for (shipped, wanted) in [("2000Mi", "5Gi"), ("6G", "6G"), ("1Gi", "6G")] {
        story.ship(claim(shipped));
        assert_eq!(story.live("/spec/resources/requests/storage"), wanted);
    }
}

#[test]
fn terms_that_others_add_to_a_selector_stay_and_ours_follow_the_version() {
    let selecting = |keys: &[&str]| {
        let terms = Vec::from_iter(keys.iter().map(|key| json!({"key": key, "operator": "DoesNotExist"})));
        webhooks(json!({"namespaceSelector": {"matchExpressions": terms}}))
    };
    let mut story = Story::installed(selecting(&["old"]));
    story.server.update("enforcer", &selecting(&["cloud", "old"]));
    story.is_at_rest();
    story.ship(selecting(&["new"]));
    story.is_at_rest();
    assert_eq!(story.live("/webhooks"), selecting(&["new", "cloud"])["webhooks"]);

    let mut story = Story::installed(service(json!({"selector": {"app": "a"}})));
    story.server.update("rollouts", &service(json!({"selector": {"app": "a", "hash": "1"}})));
    story.is_at_rest();
    story.server.update("kubectl-edit", &service(json!({"selector": {"app": "b"}})));
    assert_eq!(story.pass(), "Update");
}
