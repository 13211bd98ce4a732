//! The widget operator, to be bent into each test's shape.

use std::collections::BTreeMap;

use olm_bundle::{Bundle, Object, Options, render};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Widgets {
    pub csv: Value,
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Widgets {
    pub fn new() -> Self {
        let pod = json!({
            "serviceAccountName": "sa",
            "containers": [{"name": "manager", "image": "widgets:1", "env": [{"name": "LEVEL", "value": "info"}]}],
        });
        let deployment = json!({
            "selector": {"matchLabels": {"app": "widgets"}},
            "template": {"metadata": {"labels": {"app": "widgets"}}, "spec": pod},
        });
        let rules = json!([{"verbs": ["get"], "apiGroups": [""], "resources": ["pods"]}]);
        let csv = json!({
            "kind": "ClusterServiceVersion",
            "metadata": {"name": "example-operator.v1.0.0", "annotations": {"capabilities": "Basic Install"}},
            "spec": {
                "version": "1.0.0",
                "customresourcedefinitions": {"owned": [{"name": "widgets.example.com"}]},
                "install": {"strategy": "deployment", "spec": {
                    "deployments": [{"name": "widgets", "label": {"tier": "control"}, "spec": deployment}],
                    "permissions": [{"serviceAccountName": "sa", "rules": rules}],
                }},
            },
        });
        let annotations = "annotations:\n  operators.operatorframework.io.bundle.package.v1: widgets\n";
        Self { csv, files: BTreeMap::new() }
            .modes(&["AllNamespaces"])
            .file("metadata/annotations.yaml", annotations)
            .file("manifests/crd.json", crd(json!({"type": "object"})))
    }

    pub fn file(mut self, path: &str, text: impl ToString) -> Self {
        self.files.insert(path.to_owned(), text.to_string().into_bytes());
        self
    }

    pub fn spec(mut self, key: &str, value: Value) -> Self {
        self.csv["spec"][key] = value;
        self
    }

    pub fn modes(self, modes: &[&str]) -> Self {
        self.spec("installModes", modes.iter().map(|mode| json!({"type": mode, "supported": true})).collect())
    }

    pub fn pod(mut self, change: impl FnOnce(&mut Value)) -> Self {
        change(&mut self.csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]);
        self
    }

    /// With one webhook of each type, and an API service.
    pub fn serving(self) -> Self {
        let conversion = json!({"conversionCRDs": ["widgets.example.com"]});
        let mutating =
            json!({"webhookPath": "/mutate", "targetPort": 9443, "reinvocationPolicy": "IfNeeded"});
        let webhooks = json!([
            webhook("ValidatingAdmissionWebhook", json!({"webhookPath": "/validate", "targetPort": 9443})),
            webhook("MutatingAdmissionWebhook", mutating),
            webhook("ConversionWebhook", conversion),
        ]);
        let api = |kind, name| json!({"name": name, "group": "stats.example.com", "version": "v1", "kind": kind, "containerPort": 6443});
        self.spec("webhookdefinitions", webhooks).spec(
            "apiservicedefinitions",
            json!({"owned": [api("A", "loads"), api("B", "peaks.stats.example.com")]}),
        )
    }

    pub fn try_load(&self) -> Result<Bundle, olm_bundle::InvalidBundle> {
        Bundle::load(self.clone().file("manifests/csv.yaml", &self.csv).files)
    }

    pub fn load(&self) -> Bundle {
        self.try_load().expect("the bundle is valid")
    }

    pub fn errors(&self) -> Vec<String> {
        lines(&self.try_load().expect_err("the bundle is invalid").0.errors)
    }

    pub fn render(&self, config: Value) -> Vec<Object> {
        render(&self.load(), &options(config)).expect("the configuration is valid").objects
    }
}

pub fn options(config: Value) -> Options {
    Options {
        namespace: "ops".into(),
        config: config.as_object().cloned().unwrap_or_default(),
        ..Options::default()
    }
}

pub fn webhook(kind: &str, more: Value) -> Value {
    let mut webhook = json!({
        "type": kind,
        "generateName": "widgets.example.com-",
        "deploymentName": "widgets",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "rules": [{"apiGroups": ["example.com"], "apiVersions": ["v1"], "operations": ["*"], "resources": ["widgets"]}],
    });
    for (key, value) in more.as_object().into_iter().flatten() {
        webhook[key] = value.clone();
    }
    webhook
}

/// A CRD with one version, whose objects have a `spec` of this schema.
pub fn crd(spec: Value) -> Value {
    crd_of(&[("v1", spec)])
}

/// A CRD that serves all of `versions`, and stores the first.
pub fn crd_of(versions: &[(&str, Value)]) -> Value {
    let stored = versions[0].0;
    let versions = versions.iter().map(|(name, spec)| {
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        json!({"name": name, "served": true, "storage": *name == stored, "schema": schema})
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": versions.collect::<Value>(),
        },
        "status": {"storedVersions": [stored]},
    })
}

/// The only object of a kind.
pub fn one<'a>(objects: &'a [Object], kind: &str) -> &'a Value {
    let found: Vec<&Object> = objects.iter().filter(|object| object.kind() == kind).collect();
    assert_eq!(found.len(), 1, "there should be one {kind}");
    found[0]
}

pub fn pod(objects: &[Object]) -> &Value {
    &one(objects, "Deployment")["spec"]["template"]["spec"]
}

pub fn lines(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}
