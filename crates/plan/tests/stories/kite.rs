//! The kite operator, to be bent into each story's shape.

use olm_fbc::{Bundle, Property};
use serde_json::{Value, json};

pub const CRD: &str = "kites.example.com";

/// One version: a Deployment that may read pods, and the CRD of Kites.
pub struct Kite {
    pub version: &'static str,
    is_plain: bool,
    rules: Vec<Value>,
    api_versions: Vec<&'static str>,
    fields: Value,
    objects: Vec<Value>,
}

impl Kite {
    /// Its Kites are at v1, and have a `spec.size`.
    pub fn new(version: &'static str) -> Self {
        let fields = json!({"size": {"type": "integer"}});
        Self {
            version,
            is_plain: false,
            rules: Vec::new(),
            api_versions: vec!["v1"],
            fields,
            objects: Vec::new(),
        }
        .reading("pods")
    }

    /// Lets the operator read one more resource, everywhere.
    pub fn reading(mut self, resource: &str) -> Self {
        self.rules.push(json!({"apiGroups": [""], "resources": [resource], "verbs": ["get"]}));
        self
    }

    /// Adds or replaces a field of a Kite's `spec`.
    pub fn field(mut self, name: &str, schema: Value) -> Self {
        self.fields[name] = schema;
        self
    }

    /// Sets the CRD's versions. The last is stored.
    pub fn serving(self, api_versions: &[&'static str]) -> Self {
        Self { api_versions: api_versions.into(), ..self }
    }

    pub fn shipping(mut self, api_version: &str, kind: &str) -> Self {
        self.objects.push(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "extra"}}));
        self
    }

    /// Makes it plain manifests, which keep their API versions and may be of any kind. It has no Deployment then.
    pub fn plain(self) -> Self {
        Self { is_plain: true, ..self }
    }

    /// Its entry in the catalog.
    pub fn blob(&self) -> Value {
        let identity =
            json!({"type": "olm.package", "value": {"packageName": "kite", "version": self.version}});
        let plain = self.is_plain.then(|| json!({"type": Property::MEDIA_TYPE, "value": Bundle::PLAIN}));
        let properties: Vec<_> = plain.into_iter().chain([identity]).collect();
        json!({"schema": "olm.bundle", "package": "kite", "name": self.name(), "image": self.image(), "properties": properties})
    }

    pub fn name(&self) -> String {
        format!("kite.v{}", self.version)
    }

    pub fn image(&self) -> String {
        format!("registry.invalid/kite:{}", self.version)
    }

    pub fn tarball(&self) -> Vec<u8> {
        let labels = json!({"app": "kite"});
        let pod =
            json!({"serviceAccountName": "kite", "containers": [{"name": "manager", "image": self.version}]});
        let deployment = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        let csv = json!({
            "apiVersion": "operators.coreos.com/v1alpha1",
            "kind": "ClusterServiceVersion",
            "metadata": {"name": self.name()},
            "spec": {
                "version": self.version,
                "installModes": [{"type": "AllNamespaces", "supported": true}],
                "customresourcedefinitions": {"owned": [{"name": CRD}]},
                "install": {"strategy": "deployment", "spec": {
                    "deployments": [{"name": "kite", "spec": deployment}],
                    "clusterPermissions": [{"serviceAccountName": "kite", "rules": self.rules}],
                }},
            },
        });
        let manifests = (!self.is_plain)
            .then_some(csv)
            .into_iter()
            .chain([self.crd()])
            .chain(self.objects.clone())
            .enumerate();
        let manifests = manifests.map(|(index, object)| (format!("manifests/{index}.json"), object));
        let annotations =
            json!({"annotations": {"operators.operatorframework.io.bundle.package.v1": "kite"}});
        let all = manifests.chain([("metadata/annotations.yaml".into(), annotations)]);
        let mut tarball = tar::Builder::new(Vec::new());
        for (path, content) in all {
            let (content, mut header) = (content.to_string(), tar::Header::new_gnu());
            header.set_size(content.len() as u64);
            tarball.append_data(&mut header, path, content.as_bytes()).expect("a short path");
        }
        tarball.into_inner().expect("a tarball")
    }

    fn crd(&self) -> Value {
        let spec = json!({"type": "object", "properties": self.fields});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        let version = |name| json!({"name": name, "served": true, "storage": Some(name) == self.api_versions.last(), "schema": schema});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": CRD},
            "spec": {
                "group": "example.com",
                "scope": "Namespaced",
                "names": {"kind": "Kite", "plural": "kites"},
                "versions": self.api_versions.iter().map(version).collect::<Value>(),
            },
        })
    }
}
