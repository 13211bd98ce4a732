//! The values that a publisher declares.

use olm_api::keys;
use olm_bundle::{Options, PlainManifests, render};
use serde_json::{Value, json};

use crate::fixture::*;

const FILE: &str = "metadata/extension.yaml";
const DECLARED: &str = "
values:
  schema:
    type: object
    x-kubernetes-validations: [{rule: '!has(self.level) || self.copies > 1'}]
    properties:
      copies: {type: integer, default: 2, maximum: 9}
      level: {type: string}
      zones: {type: object, additionalProperties: {type: string}}
  patches:
    - target: {kind: Deployment}
      set: {/spec/replicas: values.copies}
    - target: {kind: Deployment}
      when: has(values.level)
      set:
        /spec/template/spec/containers/0/env/0/value: values.level
        /spec/template/spec/containers/0/args/-: \"'--level=' + values.level\"
        /spec/template/spec/nodeSelector: 'has(values.zones) ? values.zones : null'
";

fn refusal(widgets: &Widgets, values: Value) -> String {
    render(&widgets.load(), &options(json!({"values": values})))
        .expect_err("a refusal")
        .redacted()
        .to_string()
}

#[test]
fn values_get_their_defaults_and_come_before_deployment_config() {
    let widgets = Widgets::new().file(FILE, DECLARED);
    let objects = widgets.render(json!({}));
    assert_eq!(one(&objects, "Deployment")["spec"]["replicas"], 2);
    assert!(pod(&objects)["containers"][0]["args"].is_null());

    let values = json!({"level": "debug", "zones": {"a.io/x-y": "1"}});
    let objects = widgets
        .render(json!({"values": values, "deploymentConfig": {"env": [{"name": "LEVEL", "value": "mine"}]}}));
    let container = &pod(&objects)["containers"][0];
    assert_eq!(
        (&container["args"], &container["env"][0]["value"]),
        (&json!(["--level=debug"]), &json!("mine"))
    );
    assert_eq!(pod(&objects)["nodeSelector"], values["zones"]);
    assert!(pod(&widgets.render(json!({"values": {"level": "a"}}))).get("nodeSelector").is_none());
}

#[test]
fn a_value_against_the_schema_is_named_and_not_quoted() {
    let widgets = Widgets::new().file(FILE, DECLARED);
    for (values, fault) in [
        (json!({"copies": "hunter2"}), "values.copies must be of type integer"),
        (json!({"copies": 10}), "values.copies must be at most 9"),
        (json!({"copeis": 1}), "values.copeis is not in the schema"),
        (json!({"copies": 1, "level": "hunter2"}), "values must satisfy the rule"),
        (json!("hunter2"), "values must be of type object"),
    ] {
        let error = refusal(&widgets, values);
        assert!(error.contains(fault) && !error.contains("hunter2"), "{error}");
    }
    let failing =
        Widgets::new().file(FILE, DECLARED.replace("value: values.level", "value: int(values.level)"));
    let error = refusal(&failing, json!({"level": "hunter2"}));
    assert!(error.contains("values.patches[1]") && !error.contains("hunter2"), "{error}");
    assert!(refusal(&Widgets::new(), json!({"a": 1})).contains("the package declares none"));
}

#[test]
fn a_faulty_declaration_makes_the_bundle_invalid() {
    for (old, new, fault) in [
        ("values.copies}", "values.copies +}", "values.patches[0].set"),
        ("/spec/replicas", "spec.replicas", "not a JSON pointer"),
        ("when:", "if:", "unknown field `if`"),
        ("    type: object\n", "", "its type must be object"),
    ] {
        let errors = Widgets::new().file(FILE, DECLARED.replace(old, new)).errors();
        assert!(errors.len() == 1 && errors[0].starts_with(FILE) && errors[0].contains(fault), "{errors:?}");
    }
    let bundle = Widgets::new().file(FILE, DECLARED.replace("default: 2", "default: 20")).load();
    assert_eq!(bundle.values().unwrap().faulty_defaults(), ["values.copies: its default must be at most 9"]);
}

#[test]
fn plain_manifests_take_values_too_and_a_secret_one_salts_its_object() {
    let declared = "values: {schema: {type: object, properties: {word: {type: string}}}, \
                    patches: [{target: {name: a}, set: {/data/word: values.word}}]}";
    let files = [(FILE, declared), ("a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")];
    let manifests =
        PlainManifests::load(files.map(|(path, text)| (path.into(), text.into())).into()).unwrap();
    let options = Options { salt: Some("grain".into()), ..options(json!({"values": {"word": "open"}})) };
    let rendered = manifests.render(&options, |_| true).unwrap();
    let map = one(&rendered.objects, "ConfigMap");
    assert_eq!(
        (&map["data"]["word"], &map["metadata"]["annotations"][keys::SALT]),
        (&json!("open"), &json!("grain"))
    );
    assert!(rendered.left_out.is_empty());
}
