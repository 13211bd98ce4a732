//! Models, and clusters as each other's members.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Cluster, Plugin, SYSTEM_NAMESPACE, World, certificates};

/// The path of ClusterExtensionModels.
pub const MODELS: &str = "/apis/olm.operatorframework.io/v1/clusterextensionmodels";

/// An entry of a model's `extensions`. It and its namespace are named after the package, and `spec` is merged in.
pub fn model_extension(package: &str, spec: Value) -> Value {
    let mut own = json!({"namespace": package, "source": {"sourceType": "Catalog", "catalog": {"packageName": package}}});
    json_patch::merge(&mut own, &spec);
    json!({"name": package, "spec": own})
}

impl Cluster {
    /// Creates a model, and gives its path. It does not wait.
    #[track_caller]
    pub fn create_model(&self, name: &str, spec: Value) -> String {
        let (api_version, kind) = ("olm.operatorframework.io/v1", "ClusterExtensionModel");
        self.create(
            MODELS,
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}),
        )
    }

    /// A kubeconfig for this cluster that names no file.
    pub fn portable_kubeconfig(&self, token: &str) -> Value {
        let ca = BASE64_STANDARD.encode(fs::read(&certificates().ca).expect("the CA is readable"));
        json!({
            "clusters": [{"name": "it", "cluster": {"server": self.url, "certificate-authority-data": ca}}],
            "users": [{"name": "it", "user": {"token": token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        })
    }

    /// Registers a member as Cluster API would, or changes it, and gives the path of its Secret.
    #[track_caller]
    pub fn register(&self, name: &str, mut labels: Value, kubeconfig: &Value) -> String {
        labels["cluster.x-k8s.io/cluster-name"] = name.into();
        let path = format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/secrets/{name}-kubeconfig");
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": format!("{name}-kubeconfig"), "labels": labels},
            "type": "cluster.x-k8s.io/secret",
            "data": {"value": BASE64_STANDARD.encode(kubeconfig.to_string())},
        });
        self.apply(&path, "cluster-api", secret);
        path
    }
}

impl World {
    /// The [plugin](Self::plugin) for this cluster, with a context for each of these too.
    pub fn plugin_with_contexts(&self, others: &[(&str, &Cluster)]) -> Plugin {
        let all = || [("hub", &self.cluster)].into_iter().chain(others.iter().copied());
        let each = |entry: &dyn Fn(&str, &Cluster) -> Value| {
            Value::from_iter(all().map(|(name, it)| entry(name, it)))
        };
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": each(&|name, it| json!({"name": name, "cluster": {"server": it.url, "certificate-authority": certificates().ca}})),
            "users": each(&|name, it| json!({"name": name, "user": {"token": it.admin_token}})),
            "contexts": each(&|name, _| json!({"name": name, "context": {"cluster": name, "user": name}})),
            "current-context": "hub",
        });
        let path = self.directory().join("fleet.kubeconfig");
        fs::write(&path, config.to_string()).expect("the scratch directory is writable");
        self.plugin().with_kubeconfig(&path)
    }
}
