//! After an upgrade an object is what a fresh install would make, plus what others own.

use serde_json::{Value, json};

use super::story::*;

#[test]
fn a_default_goes_when_the_strategy_that_it_belongs_to_does() {
    let mut story = Story::installed(deployment(json!({"replicas": 1})));
    story.server.default_to(&deployment(
        json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}}),
    ));
    story.is_at_rest();
    story.ship(deployment(json!({"strategy": {"type": "Recreate"}})));
    assert_eq!(story.live("/spec/strategy"), json!({"type": "Recreate"}));
}

#[test]
fn a_strategy_set_by_hand_gives_way_to_shipped_settings_of_the_other() {
    let strategy = json!({"rollingUpdate": {"maxSurge": 2}});
    let mut story = Story::installed(deployment(json!({"strategy": strategy})));
    story.server.update(
        "kubectl-edit",
        &deployment(json!({"strategy": {"type": "Recreate", "rollingUpdate": null}})),
    );
    story.pass();
    assert_eq!(story.live("/spec/strategy"), strategy);
}

#[test]
fn another_managers_half_of_a_union_goes() {
    let variable =
        |name: &str, value: Value| json!({"name": "main", "env": [{"name": "LEVEL", name: value}]});
    let probe = |kind: &str| json!({"name": "main", "readinessProbe": {kind: {"port": 80}}});
    for (theirs, ours) in [
        (variable("value", json!("1")), variable("valueFrom", json!({"fieldRef": {"fieldPath": "x"}}))),
        (probe("httpGet"), probe("tcpSocket")),
    ] {
        let mut story = Story::installed(running(json!({})));
        story.server.update("kubectl-edit", &running(theirs));
        story.ship(running(ours.clone()));
        assert_eq!(story.live(CONTAINER), ours);
    }
    let volume = |kind: &str| deployment(json!({"volumes": [{"name": "v", kind: {"name": "x"}}]}));
    let mut story = Story::installed(deployment(json!({"replicas": 1})));
    story.server.update("kubectl-edit", &volume("secret"));
    story.ship(volume("configMap"));
    assert_eq!(story.live("/spec"), volume("configMap")["spec"]);
}

#[test]
fn keys_and_custom_fields_are_no_unions_whatever_their_names() {
    for (make, at) in [(config_map as fn(Value) -> Value, "/data"), (widget, "/spec")] {
        let mut story = Story::installed(make(json!({"url": "ours"})));
        story.server.update("kubectl-edit", &make(json!({"service": "theirs"})));
        story.ship(make(json!({"url": "new"})));
        assert_eq!(story.live(at), json!({"url": "new", "service": "theirs"}));
    }
}

#[test]
fn an_injected_ca_goes_with_its_conversion_webhook() {
    let crd = |spec| object("apiextensions.k8s.io/v1", "CustomResourceDefinition", json!({"spec": spec}));
    let converting =
        json!({"conversion": {"strategy": "Webhook", "webhook": {"clientConfig": {"url": "u"}}}});
    for next in [json!({"conversion": {"strategy": "None"}}), json!({"group": "example.com"})] {
        let mut story = Story::installed(crd(converting.clone()));
        story.server.update(
            "cainjector",
            &crd(json!({"conversion": {"webhook": {"clientConfig": {"caBundle": "x"}}}})),
        );
        story.ship(crd(next.clone()));
        assert_eq!(story.live("/spec"), next);
    }
    let mut story = Story::installed(crd(json!({"group": "example.com"})));
    story.server.update("operator", &crd(converting));
    story.is_at_rest();
}

#[test]
fn a_dropped_container_takes_what_others_added_to_it() {
    let containers = |list| deployment(json!({"containers": list}));
    let mut story = Story::installed(containers(json!([{"name": "old", "image": "a"}])));
    story.server.update("kubectl-set", &containers(json!([{"name": "old", "tty": true}, {"name": "side"}])));
    story.ship(containers(json!([{"name": "new", "image": "b"}])));
    assert_eq!(story.live("/spec/containers"), json!([{"name": "new", "image": "b"}, {"name": "side"}]));
}

#[test]
fn a_dropped_key_goes_although_a_restore_holds_it_too() {
    let mut story = Story::installed(config_map(json!({"old": "1", "stays": "1"})));
    let backup = story.server.get().unwrap();
    story.server = Server::default();
    story.server.update("velero", &backup);
    story.server.update("velero", &json!({"data": {"users": "x"}}));
    story.pass();
    story.ship(config_map(json!({"stays": "2"})));
    assert_eq!(story.live("/data"), json!({"stays": "2", "users": "x"}));
}

#[test]
fn adoption_replaces_an_installers_manifest_and_keeps_a_users_edits() {
    for installer in ["helm", "helm-controller", "kubectl-client-side-apply", "olm"] {
        let mut story = Story::adopting(installer, &running(json!({"image": "chart", "args": ["--old"]})));
        story.server.update("kubectl-edit", &running(json!({"tty": true})));
        story.ship(running(json!({"image": "app:1"})));
        assert_eq!(
            story.live(CONTAINER),
            json!({"name": "main", "image": "app:1", "tty": true}),
            "{installer}"
        );
        story.is_at_rest();
    }
}

#[test]
fn what_helm_still_holds_of_our_object_goes_with_the_next_upgrade() {
    let mut story = Story::installed(running(json!({"image": "app:1"})));
    story.server.update("helm", &running(json!({"args": ["--old"]})));
    story.is_at_rest();
    story.ship(running(json!({"image": "app:2"})));
    assert_eq!(story.live(CONTAINER), json!({"name": "main", "image": "app:2"}));
}

#[test]
fn defaults_that_followed_from_the_old_version_go() {
    for (image, policy) in [("app:2", json!(null)), ("registry:5000/app", json!("Always"))] {
        let mut story = Story::installed(running(json!({"image": "app:latest"})));
        story.server.default_to(&running(json!({"imagePullPolicy": "Always"})));
        story.ship(running(json!({"image": image})));
        assert_eq!(story.live(CONTAINER)["imagePullPolicy"], policy);
    }
    let pod = |spec| deployment(json!({"template": {"spec": spec}}));
    let mut story = Story::installed(pod(json!({"serviceAccountName": "old", "hostname": "h"})));
    story.server.default_to(&pod(json!({"serviceAccount": "old"})));
    story.ship(pod(json!({"hostname": "h"})));
    assert_eq!(story.live("/spec/template/spec"), json!({"hostname": "h"}));
}
