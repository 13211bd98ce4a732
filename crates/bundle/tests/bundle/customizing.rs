//! An admin's objects, patches, images and ignored fields.

use olm_api::extension::Customization;
use olm_bundle::{Customizer, Object, ignored_paths, phases, selection};
use serde_json::{Value, json};

use crate::fixture::*;

fn customize(widgets: &Widgets, defaults: Value, own: Value) -> Result<Vec<Object>, String> {
    let [defaults, own] =
        [defaults, own].map(|it| serde_json::from_value::<Customization>(it).expect("a spec"));
    let (mut objects, is_namespaced) = (widgets.render(json!({})), &|it: &Object| it.kind() != "Namespace");
    let (extension, declarations) = ("shop", &Default::default());
    let customizer = Customizer {
        defaults: &defaults,
        own: &own,
        extension,
        declarations,
        namespace: "ops",
        is_namespaced,
        room: 1 << 20,
    };
    let named = |error: String| error.rsplit("configuration: ").next().unwrap_or_default().to_owned();
    customizer.apply(&mut objects).map(|()| objects).map_err(|error| named(error.to_string()))
}

fn own(spec: Value) -> Result<Vec<Object>, String> {
    customize(&Widgets::new(), json!({}), spec)
}

fn patched(patch: impl ToString) -> Result<Vec<Object>, String> {
    own(json!({"patches": [{"target": {"kind": "Deployment"}, "patch": patch.to_string()}]}))
}

fn in_pod(spec: Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

#[test]
fn lists_merge_by_kubernetes_keys_and_the_others_are_replaced() {
    let widgets = Widgets::new().pod(|pod| {
        pod["tolerations"] = json!([{"key": "old"}]);
        pod["containers"][0]["ports"] =
            json!([{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}]);
    });
    let manager = json!({
        "name": "manager",
        "env": [{"name": "NEW", "value": "1"}, {"name": "LEVEL", "value": null}],
        "ports": [{"containerPort": 53, "protocol": "UDP", "$patch": "delete"}],
    });
    let patch = in_pod(
        json!({"containers": [{"name": "proxy", "image": "proxy"}, manager], "tolerations": [{"key": "new"}]}),
    );
    let spec =
        json!({"patches": [{"target": {"labelSelector": "tier=control"}, "patch": patch.to_string()}]});
    let objects = customize(&widgets, json!({}), spec).unwrap();
    let manager = json!({
        "name": "manager",
        "image": "widgets:1",
        "env": [{"name": "LEVEL"}, {"name": "NEW", "value": "1"}],
        "ports": [{"containerPort": 53}],
    });
    assert_eq!(pod(&objects)["containers"], json!([manager, {"name": "proxy", "image": "proxy"}]));
    assert_eq!(pod(&objects)["tolerations"], json!([{"key": "new"}]));

    let replaced =
        patched(in_pod(json!({"containers": [{"$patch": "replace"}, {"name": "a", "image": "a"}]}))).unwrap();
    assert_eq!(pod(&replaced)["containers"], json!([{"name": "a", "image": "a"}]));
    assert!(patched("$patch: delete").unwrap().iter().all(|object| object.kind() != "Deployment"));
}

#[test]
fn a_patch_reads_the_same_however_it_was_saved() {
    for text in [
        r#"{"spec": {"replicas": 2}}"#,
        "\u{feff}# two\r\n---\r\nspec:\r\n  replicas: 2\r\n---\r\n",
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: not-used}\nspec: {replicas: 2}",
        "- {op: add, path: /spec/replicas, value: 2}",
    ] {
        assert_eq!(one(&patched(text).unwrap(), "Deployment")["spec"]["replicas"], 2, "{text}");
    }
}

#[test]
fn a_patch_that_cannot_work_is_named_with_its_cause() {
    let doubling = Value::from_iter(
        (0..40).map(|n| json!({"op": "copy", "from": "/spec", "path": format!("/spec/x{n}")})),
    );
    for (patch, cause) in [
        (json!("spec: [1"), "line 1"),
        (json!("a: 1\n---\nb: 2"), "one YAML or JSON document"),
        (json!("replicas"), "a map to merge"),
        (json!([{"op": "ad", "path": "/a"}]), "not a JSON patch"),
        (json!([{"op": "remove", "path": "/spec/nothing"}]), "Deployment \"widgets\": at /spec/nothing"),
        (
            json!([{"op": "replace", "path": "/metadata/name", "value": "b"}]),
            "name and namespace can't be changed",
        ),
        (json!({"spec": {"replicas": "two"}}), "\"spec.replicas\": got string"),
        (in_pod(json!({"containers": [{"name": "manger", "args": ["-v"]}]})), "no container \"manger\""),
        (in_pod(json!({"containers": [{"image": "a"}]})), "lacks its merge key \"name\""),
        (in_pod(json!({"tolerations": [{"key": "a", "$patch": "delete"}]})), "tolerations has no merge key"),
        (doubling, "more memory"),
    ] {
        let error = patched(patch.as_str().map_or(patch.to_string(), Into::into)).unwrap_err();
        assert!(error.starts_with("spec.patches[0]: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn only_an_optional_or_a_default_patch_may_match_nothing() {
    let patches = |target, optional| json!({"patches": [{"target": target, "patch": "spec: {replicas: 2}", "optional": optional}]});
    let misspelt = json!({"kind": "Deployment", "name": "wigdets"});
    assert_eq!(
        own(patches(misspelt.clone(), false)).unwrap_err(),
        r#"spec.patches[0]: no object has kind "Deployment", name "wigdets", only Deployment "widgets""#
    );
    assert!(customize(&Widgets::new(), patches(misspelt.clone(), false), patches(misspelt, true)).is_ok());
    assert!(
        own(patches(json!({"labelSelector": "a b"}), true)).unwrap_err().contains("target.labelSelector")
    );
}

#[test]
fn an_image_moves_by_whole_segments_and_what_only_looks_like_one_stays() {
    let images = json!([
        {"name": "quay.io", "newName": "m:5000/quay"},
        {"name": "quay.io/team/app", "newTag": "2"},
        {"name": "docker.io", "newName": "m:5000/hub"},
    ]);
    for (name, value, wanted) in [
        ("ANY", "quay.io/other/db@sha256:1", "m:5000/quay/other/db@sha256:1"),
        ("ANY", "quay.io/team/app:1@sha256:1", "quay.io/team/app:2"),
        ("ANY", "quay.io/team/apple", "m:5000/quay/team/apple"),
        ("ANY", "bitnami/redis:7", "m:5000/hub/bitnami/redis:7"),
        ("DB_IMAGE", "postgres:17", "m:5000/hub/library/postgres:17"),
        ("ANY", "quay.io.example/a:1", ""),
        ("ANY", "postgres:5432", ""),
        ("ANY", "application/json", ""),
        ("ANY", "https://quay.io/v2", ""),
        ("ANY", "/etc/a:b", ""),
        ("IMAGE_POLICY", "Always", ""),
    ] {
        let widgets = Widgets::new().pod(|pod| {
            pod["containers"][0]["env"] = json!([{"name": name, "value": value}]);
            pod["containers"][0]["args"] = json!([format!("--{name}={value}"), format!("--{name}"), value]);
        });
        let objects = customize(&widgets, json!({}), json!({"images": images})).unwrap();
        let (container, wanted) =
            (&pod(&objects)["containers"][0], if wanted.is_empty() { value } else { wanted });
        assert_eq!(container["env"][0]["value"], wanted);
        assert_eq!(container["args"], json!([format!("--{name}={wanted}"), format!("--{name}"), wanted]));
        assert_eq!(container["image"], "m:5000/hub/library/widgets:1");
    }
}

#[test]
fn an_extensions_own_settings_come_after_the_clusters() {
    let settings = |image, replicas| json!({"images": [image], "patches": [{"target": {"kind": "Deployment"}, "patch": format!("spec: {{replicas: {replicas}}}")}]});
    let defaults = settings(json!({"name": "docker.io", "newName": "m.example"}), 2);
    let objects =
        customize(&Widgets::new(), defaults, settings(json!({"name": "widgets", "newTag": "9"}), 3)).unwrap();
    assert_eq!(pod(&objects)["containers"][0]["image"], "m.example/library/widgets:9");
    assert_eq!(one(&objects, "Deployment")["spec"]["replicas"], 3);
}

#[test]
fn only_added_resources_of_the_packages_own_apis_wait_for_its_operator() {
    let object = |api_version, kind, name| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    let widget = object("example.com/v1", "Widget", "first");
    let added =
        [widget.clone(), object("cni.example/v1", "Attachment", "a"), object("v1", "Namespace", "ops")];
    let phases = phases(own(json!({"objects": added})).unwrap()).unwrap();
    let place =
        |kind| phases.iter().find(|it| it.objects.iter().any(|it| it.kind() == kind)).map(|it| &*it.name);
    assert_eq!(
        ["Widget", "Attachment", "Namespace"].map(place),
        ["resources", "deploy", "namespaces"].map(Some)
    );
    assert_eq!(phases.last().unwrap().objects[0].namespace(), Some("ops"));

    let mut misspelt = widget;
    misspelt["spce"] = json!({"size": 1});
    for (object, fault) in [
        (misspelt, "a Widget has no field spce"),
        (object("example.com/v2", "Widget", "a"), "doesn't serve version v2"),
        (object("v1", "ServiceAccount", "sa"), "there is a ServiceAccount \"sa\" already"),
        (object("v1", "Secret", ""), "metadata.name"),
    ] {
        let error = own(json!({"objects": [object]})).unwrap_err();
        assert!(error.starts_with("spec.objects[0]: ") && error.contains(fault), "{error}");
    }
}

#[test]
fn ignored_paths_are_recorded_on_their_objects() {
    let ignore = |kind, path| json!({"target": {"kind": kind}, "paths": [path]});
    let objects =
        own(json!({"ignore": [ignore("Deployment", "/spec/a"), ignore("Deployment", "/spec/b")]})).unwrap();
    assert_eq!(ignored_paths(one(&objects, "Deployment")), ["/spec/a", "/spec/b"]);
    for faulty in [ignore("Deploy", "/spec/a"), ignore("Deployment", "/metadata/name")] {
        assert!(own(json!({"ignore": [faulty]})).unwrap_err().starts_with("spec.ignore[0]: "));
    }
}

#[test]
fn a_selector_never_comes_to_mean_all_namespaces() {
    let widgets = Widgets::new().serving().modes(&["AllNamespaces", "MultiNamespace"]);
    let selector = json!({"matchLabels": {"team": "shop"}});
    let objects = widgets.render(json!({"watchNamespaceSelector": selector}));
    assert_eq!(one(&objects, "MutatingWebhookConfiguration")["webhooks"][0]["namespaceSelector"], selector);
    for (selected, targets, roles) in [(vec![], "ops", 1), (vec!["a".into(), "ops".into()], "a,ops", 2)] {
        let all: Vec<_> = objects.iter().flat_map(|it| selection::expand(it.clone(), &selected)).collect();
        assert_eq!(
            one(&all, "Deployment")["spec"]["template"]["metadata"]["annotations"]["olm.targetNamespaces"],
            targets
        );
        assert_eq!(all.iter().filter(|it| it.kind() == "Role").count(), roles);
    }
    let term = json!({"key": "a", "operator": "Is"});
    for faulty in
        [json!({}), json!({"team": "shop"}), json!("team=shop"), json!({"matchExpressions": [term]})]
    {
        let rendered =
            olm_bundle::render(&widgets.load(), &options(json!({"watchNamespaceSelector": faulty})));
        assert!(rendered.unwrap_err().to_string().contains("watchNamespaceSelector"), "{faulty}");
    }
}

#[test]
fn an_integration_is_projected_before_patches_are_applied() {
    let integrations = json!([{"name": "db", "secret": "login", "env": {"password": "PASS"}}]);
    let patch =
        in_pod(json!({"volumes": [{"name": "binding-db", "projected": {"defaultMode": 256}}]})).to_string();
    let objects = own(
        json!({"integrations": integrations, "patches": [{"target": {"kind": "Deployment"}, "patch": patch}]}),
    );
    let deployment = objects.unwrap().into_iter().find(|it| it.kind() == "Deployment").unwrap();
    let (pod, copy) = (&deployment["spec"]["template"]["spec"], "olm-binding.db.shop");
    let sources = json!([{"secret": {"name": copy}}, {"configMap": {"name": copy}}]);
    assert_eq!(pod["volumes"][0]["projected"], json!({"defaultMode": 256, "sources": sources}));
    let container = &pod["containers"][0];
    assert_eq!(container["volumeMounts"][0]["mountPath"], "/bindings/db");
    assert_eq!(container["env"][0], json!({"name": "SERVICE_BINDING_ROOT", "value": "/bindings"}));
    assert_eq!(
        container["env"][1]["valueFrom"]["secretKeyRef"],
        json!({"name": copy, "key": "password", "optional": true})
    );
    let refusal =
        own(json!({"integrations": [{"name": "db", "secret": "login", "env": {"password": "A=B"}}]}));
    assert_eq!(refusal.unwrap_err(), "spec.integrations[0]: env: \"A=B\" can't be the name of its variable");
}
