//! Install modes, deploymentConfig, and settings from Secrets and ConfigMaps.

use olm_e2e::{Bundle, World, condition, json};

use crate::fixtures::*;

#[test]
fn an_operator_watches_the_namespaces_that_it_is_given() {
    let world = World::shared();
    let extension = start(
        world,
        &[Bundle::new("modal", "1.0.0").modes(&["SingleNamespace", "MultiNamespace"])],
        json!({}),
    );
    let found = world.wait_says(&extension, "Stalled", "watchNamespace");
    assert_eq!(condition(&found, "Progressing")["reason"], "InvalidConfiguration");
    let roles = |namespace: &str| world.list(&format!("{RBAC}/namespaces/{namespace}/roles")).len();
    ["modal-a", "modal-b"].into_iter().for_each(|namespace| world.namespace(namespace));

    world.patch(
        &extension,
        json!({"spec": {"config": inline(json!({"watchNamespaces": ["modal-a", "modal-b"]}))}}),
    );
    world.reaches(&extension, "1.0.0");
    assert_eq!((roles("modal-a"), roles("modal-b")), (1, 1));
    world.patch(
        &extension,
        json!({"spec": {"config": inline(json!({"watchNamespaces": null, "watchNamespace": "modal-b"}))}}),
    );
    world.reaches(&extension, "1.0.0");
    olm_e2e::until("the Role to go", || roles("modal-a") == 0);
    let annotations = &world.get(&deployment("modal"))["spec"]["template"]["metadata"]["annotations"];
    assert_eq!(annotations["olm.targetNamespaces"], "modal-b");
}

#[test]
fn settings_follow_their_config_map_and_inline_ones_win() {
    let world = World::shared();
    let mut config = inline(json!({"deploymentConfig": {"nodeSelector": {"zone": "inline"}}}));
    config["from"] = json!([{"kind": "ConfigMap", "name": "settings"}, {"kind": "Secret", "name": "none", "optional": true}]);
    let extension = start(world, &[Bundle::new("tuned", "1.0.0")], json!({"config": config}));
    world.wait_says(&extension, "Progressing", "ConfigMap tuned/settings doesn't exist");

    for level in ["debug", "warn"] {
        let settings =
            format!("nodeSelector: {{zone: map}}\r\nenv:\r\n- {{name: LEVEL, value: {level}}}\r\n");
        world.apply(
            &core("tuned", "configmaps", "settings"),
            "test",
            config_map("settings", json!({"deploymentConfig": settings})),
        );
        let found = world
            .wait_until(&deployment("tuned"), level, |found| container(found)["env"][0]["value"] == level);
        assert_eq!(found["spec"]["template"]["spec"]["nodeSelector"]["zone"], "inline");
    }
}

#[test]
fn no_value_from_a_secret_is_ever_quoted() {
    let world = World::shared();
    let config = json!({"configType": "Inline", "from": [{"kind": "Secret", "name": "settings"}]});
    let extension = start(world, &[Bundle::new("discreet", "1.0.0")], json!({"config": config}));
    for (key, value, says) in [
        ("watchNamespace", "hunter2!", "watchNamespace"),
        ("deploymentConfig", "env: [hunter2", "deploymentConfig"),
        ("deploymentConfig", "nodeSelector: {zone: 'hunter2 is no label value'}", "nodeSelector"),
    ] {
        let secret = json!({"metadata": {"name": "settings"}, "stringData": {key: value}});
        world.delete(&core("discreet", "secrets", "settings"));
        world.create("/api/v1/namespaces/discreet/secrets", secret);
        let status = world.wait_says(&extension, "Progressing", says);
        let everything = json!([
            status,
            world.get(&revision("discreet", 1)),
            world.list("/api/v1/events"),
            world.controller().log()
        ]);
        assert!(!everything.to_string().contains("hunter2"), "{value} was quoted");
    }
}
