//! Fields that can't change in place.

use serde_json::json;

use super::story::*;
use crate::fate::Fate;

#[test]
fn a_recreated_deployment_keeps_its_scale_and_the_labels_of_others() {
    let selecting = |labels| deployment(json!({"replicas": 1, "selector": {"matchLabels": labels}}));
    let mut story = Story::installed(selecting(json!({"app": "a", "tier": "t"})));
    story.server.update("kube-controller-manager/scale", &json!({"spec": {"replicas": 4}}));
    story.server.update("kube-controller-manager", &annotated(json!({}), "revision", "7"));
    story.server.update("kubectl-label", &json!({"metadata": {"labels": {"team": "blue"}}}));
    assert_eq!(story.ship(selecting(json!({"app": "a"}))), "Recreate(spec.selector)");
    let found = ["/spec/replicas", "/metadata/labels/team", "/metadata/annotations/revision"]
        .map(|it| story.live(it));
    assert_eq!(found, [json!(4), json!("blue"), json!(null)]);
}

#[test]
fn a_stateful_set_keeps_its_pods_if_it_still_selects_them() {
    let set = |service, app| {
        object("apps/v1", "StatefulSet", json!({"spec": {"serviceName": service, "selector": {"app": app}}}))
    };
    for (next, keeps_pods) in [(set("new", "db"), true), (set("old", "other"), false)] {
        let mut story = Story::installed(set("old", "db"));
        story.add(next, json!({}));
        let Fate::Recreate(recreation) = story.next() else { panic!("it is not recreated") };
        assert_eq!((recreation.keeps_pods, recreation.attempt.is_some()), (keeps_pods, true));
    }
}

#[test]
fn a_service_stops_being_headless_whoever_installed_it() {
    let headless = service(json!({"clusterIP": "None"}));
    for mut story in [Story::installed(headless.clone()), Story::adopting("helm", &headless)] {
        assert_eq!(story.ship(service(json!({"type": "ClusterIP"}))), "Recreate(spec.clusterIP)");
        story.server.default_to(&service(json!({"clusterIP": "10.0.0.1"})));
        story.is_at_rest();
        assert_eq!(story.ship(headless.clone()), "Recreate(spec.clusterIP)");
    }
}

#[test]
fn only_what_loses_nothing_is_recreated() {
    for (manifest, wanted) in [
        (object("v1", "PersistentVolumeClaim", json!({})), "Refuse: must be recreated to change spec.x"),
        (object("apiextensions.k8s.io/v1", "CustomResourceDefinition", json!({})), "Refuse"),
        (widget(json!({})), "Refuse"),
        (object("route.openshift.io/v1", "Route", json!({})), "Recreate(spec.x)"),
        (secret(json!({"a": "MQ=="})), "Recreate(spec.x)"),
    ] {
        let mut story = Story::installed(manifest.clone());
        story.facts.immutable = Some("spec.x".into());
        let found = story.ship(manifest.clone());
        assert!(found.starts_with(wanted), "{manifest}: {found}");
    }
}

#[test]
fn a_secret_changes_its_type_only_while_all_its_keys_are_ours() {
    let typed = |type_| object("v1", "Secret", json!({"type": type_, "data": {"a": "MQ=="}}));
    let mut story = Story::installed(typed("one"));
    assert_eq!(story.ship(typed("two")), "Recreate(type)");
    story.server.update("operator", &json!({"data": {"key": "eA=="}}));
    assert!(story.ship(typed("three")).starts_with("Refuse: must be recreated to change type"));
}
