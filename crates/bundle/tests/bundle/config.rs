//! Checking, merging and applying configuration.

use olm_bundle::{ConfigError, ConfigSource, InstallModes, merge_config};
use serde_json::{Value, json};

use crate::fixture::{Widgets, one, options, pod};

const PREFIX: &str = "invalid ClusterExtension configuration: invalid configuration: ";

fn modes(names: &str) -> InstallModes {
    InstallModes::named(|mode| names.split(' ').any(|name| mode.starts_with(name)))
}

fn check(names: &str, config: Value) -> Result<(), ConfigError> {
    modes(names).check(&options(config).config, "ops")
}

fn source(key: &str, text: &str) -> ConfigSource {
    ConfigSource { name: "Secret \"s\"".into(), data: [(key.to_owned(), text.into())].into() }
}

#[test]
fn each_install_mode_takes_its_own_namespaces() {
    for (names, config, fault) in [
        ("All", json!({}), ""),
        ("All Own", json!({"watchNamespace": null}), ""),
        ("Own", json!({"watchNamespace": "ops"}), ""),
        ("Own Single", json!({"watchNamespace": "shop"}), ""),
        ("Own Multi", json!({"watchNamespaces": ["ops", "shop"]}), ""),
        ("All", json!({"watchNamespace": "ops"}), r#"unknown field "watchNamespace""#),
        ("All Single", json!({"watchNamespaces": ["a"]}), r#"unknown field "watchNamespaces""#),
        ("Single", json!({"watchNamespace": null}), r#"required field "watchNamespace" is missing"#),
        ("Multi", json!({}), r#"required field "watchNamespaces" is missing"#),
        ("Own", json!({"watchNamespace": "shop"}), r#"invalid value "shop": must be "ops""#),
        ("Single", json!({"watchNamespace": "ops"}), "must be different from the install namespace"),
        ("Multi", json!({"watchNamespaces": ["a", "ops"]}), r#"field "watchNamespaces[1]": invalid value"#),
        ("Multi", json!({"watchNamespaces": []}), "must not be empty"),
        ("Single", json!({"watchNamespace": "shop-"}), r#"field "watchNamespace" must match pattern"#),
        ("Single", json!({"watchNamespace": 1}), r#"invalid type for field "watchNamespace": got number"#),
        ("Single Multi", json!({"watchNamespace": "a", "watchNamespaces": ["b"]}), "not both"),
    ] {
        match check(names, config.clone()).map_err(|error| error.to_string()) {
            Ok(()) => assert_eq!(fault, "", "{names} {config}"),
            Err(error) => {
                assert!(!fault.is_empty() && error.starts_with(PREFIX) && error.contains(fault), "{error}")
            }
        }
    }
}

#[test]
fn the_default_configuration_is_the_widest_that_needs_no_choice() {
    let default = |names| modes(names).default_config("ops").map(Value::from);
    assert_eq!(default("All Own"), Some(json!({})));
    assert_eq!(default("Own Single"), Some(json!({"watchNamespace": "ops"})));
    assert_eq!(default("Single Multi"), None);
    assert_eq!(
        modes("Multi").config_to_watch("a", "ops").map(Value::from),
        Some(json!({"watchNamespaces": ["a"]}))
    );
}

#[test]
fn deployment_config_is_checked_to_its_depth_without_quoting_values() {
    let config = json!({"deploymentConfig": {
        "selector": {},
        "nodeselector": {},
        "env": [{"name": "PIN", "value": 4711}, {"valueFrom": {"secretKeyRef": {"kye": "hunter2"}}}],
        "resources": {"limits": {"memory": "hunter2", "cpu": 1}},
        "tolerations": "hunter2",
    }});
    let error = check("All", config).unwrap_err().to_string();
    insta::assert_snapshot!(error.replace("; ", "\n"));
    assert!(!error.contains("hunter2") && !error.contains("4711"));
}

#[test]
fn a_redacted_error_names_the_field_alone() {
    let error = check("Own", json!({"watchNamespace": "hunter2"})).unwrap_err().redacted().to_string();
    assert!(error.contains("watchNamespace") && !error.contains("hunter2"), "{error}");
}

#[test]
fn deployment_config_merges_each_key_in_its_own_way() {
    let toleration = json!({"key": "a", "operator": "Exists"});
    let widgets = Widgets::new().pod(|pod| {
        pod["nodeSelector"] = json!({"disk": "ssd"});
        pod["tolerations"] = json!([toleration]);
        pod["initContainers"] = json!([{"name": "init"}]);
        pod["containers"][0]["resources"] = json!({"limits": {"cpu": "1"}});
    });
    let mounts = json!([{"name": "ca", "mountPath": "/a"}, {"name": "ca", "mountPath": "/b"}]);
    let env = json!([{"name": "LEVEL", "value": "debug"}, {"name": "PROXY", "value": "p"}]);
    let objects = widgets.render(json!({"deploymentConfig": {
        "env": [env[1], env[0]],
        "nodeSelector": {},
        "resources": {"requests": {"memory": "1Gi"}},
        "tolerations": [toleration, {"key": "b"}],
        "volumeMounts": mounts,
        "annotations": {"capabilities": "ignored", "team": "x"},
    }}));
    let container = json!({"name": "manager", "image": "widgets:1", "env": env, "volumeMounts": mounts, "resources": {"requests": {"memory": "1Gi"}}});
    let wanted = json!({
        "serviceAccountName": "sa",
        "containers": [container],
        "initContainers": [{"name": "init"}],
        "nodeSelector": {},
        "tolerations": [toleration, {"key": "b"}],
    });
    assert_eq!(*pod(&objects), wanted);
    let annotations = &one(&objects, "Deployment")["spec"]["template"]["metadata"]["annotations"];
    assert_eq!((&annotations["capabilities"], &annotations["team"]), (&json!("Basic Install"), &json!("x")));
}

#[test]
fn affinity_is_kept_removed_or_replaced_by_kind() {
    let terms = |key| json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": key}]});
    let widgets = Widgets::new()
        .pod(|pod| pod["affinity"] = json!({"podAffinity": terms("a"), "podAntiAffinity": terms("b")}));
    for (given, wanted) in [
        (json!({}), Value::Null),
        (json!({"podAffinity": {}}), json!({"podAntiAffinity": terms("b")})),
        (json!({"podAffinity": {}, "podAntiAffinity": {}}), Value::Null),
        (
            json!({"podAffinity": terms("c")}),
            json!({"podAffinity": terms("c"), "podAntiAffinity": terms("b")}),
        ),
    ] {
        assert_eq!(
            pod(&widgets.render(json!({"deploymentConfig": {"affinity": given}})))["affinity"],
            wanted
        );
    }
}

#[test]
fn inline_configuration_is_merged_over_its_sources() {
    let sources = [
        source("deploymentConfig", "nodeSelector: {a: x, b: x}\r\ntolerations: [{key: x}]\r\n"),
        source("deploymentConfig", r#"{"nodeSelector": {"b": "second"}}"#),
        source("watchNamespace", "2024\n"),
    ];
    let inline =
        options(json!({"deploymentConfig": {"nodeSelector": {"c": "inline"}, "tolerations": []}})).config;
    let deployment = json!({"nodeSelector": {"a": "x", "b": "second", "c": "inline"}, "tolerations": []});
    let merged = Value::from(merge_config(&sources, &inline).unwrap());
    assert_eq!(merged, json!({"deploymentConfig": deployment, "watchNamespace": "2024"}));
}

#[test]
fn a_source_that_does_not_parse_is_named_but_not_quoted() {
    let error =
        merge_config(&[source("deploymentConfig", "env: *hunter2")], &Default::default()).unwrap_err();
    assert_eq!(
        error.to_string(),
        format!(r#"{PREFIX}key "deploymentConfig" of Secret "s" is not valid YAML or JSON (line 1)"#)
    );
}
