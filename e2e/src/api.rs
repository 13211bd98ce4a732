//! Terse calls to the API server as its administrator, with objects as JSON and named by their paths.

use serde_json::{Value, json};

use crate::{
    Cluster, Reply, Request,
    wait::{PATIENCE, poll},
};

/// The path of ClusterCatalogs.
pub const CATALOGS: &str = "/apis/olm.operatorframework.io/v1/clustercatalogs";
/// The path of ClusterExtensions.
pub const EXTENSIONS: &str = "/apis/olm.operatorframework.io/v1/clusterextensions";
/// The path of ClusterObjectSets.
pub const OBJECT_SETS: &str = "/apis/olm.operatorframework.io/v1/clusterobjectsets";
/// The path of CustomResourceDefinitions.
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// The condition of that type, or null if it is missing or describes an older generation.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let current = |found: &Value| {
        found.get("observedGeneration").is_none_or(|observed| *observed == object["metadata"]["generation"])
    };
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|found| found["type"] == kind && current(found)).unwrap_or(&Value::Null)
}

/// The RBAC rule to read these catalogs' content, or every catalog's if none is named.
pub fn reader_rule(catalogs: &[&str]) -> Value {
    json!({
        "apiGroups": ["olm.operatorframework.io"],
        "resources": ["clustercatalogs/content"],
        "resourceNames": catalogs,
        "verbs": ["get"],
    })
}

impl Cluster {
    /// A request to finish and send, for when a refusal is expected.
    pub fn request(&self, method: &str, path: &str) -> Request {
        Request::new(method, &format!("{}{path}", self.url)).token(&self.admin_token)
    }

    /// The object, or null if there is none.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let reply = self.request("GET", path).send();
        if reply.status == 404 { Value::Null } else { accepted(path, &reply) }
    }

    /// Whether there is such an object.
    #[track_caller]
    pub fn exists(&self, path: &str) -> bool {
        !self.get(path).is_null()
    }

    /// The items of a collection. The path may have a query, such as `?labelSelector=a=b`.
    #[track_caller]
    pub fn list(&self, collection: &str) -> Vec<Value> {
        self.get(collection)["items"].as_array().cloned().unwrap_or_default()
    }

    /// Creates an object, and gives its path.
    #[track_caller]
    pub fn create(&self, collection: &str, object: Value) -> String {
        let created = accepted(collection, &self.request("POST", collection).json(&object).send());
        format!("{collection}/{}", created["metadata"]["name"].as_str().unwrap_or_default())
    }

    /// Sends a JSON merge patch, and gives the result.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: Value) -> Value {
        let request = self.request("PATCH", path).body("application/merge-patch+json", patch.to_string());
        accepted(path, &request.send())
    }

    /// Applies an object on the server's side, by force, as `manager`.
    #[track_caller]
    pub fn apply(&self, path: &str, manager: &str, object: Value) -> Value {
        let request = self.request("PATCH", &format!("{path}?fieldManager={manager}&force=true"));
        accepted(path, &request.body("application/apply-patch+yaml", object.to_string()).send())
    }

    /// Asks for a deletion, and does not wait. The path may have `?propagationPolicy=`.
    #[track_caller]
    pub fn delete(&self, path: &str) {
        let reply = self.request("DELETE", path).send();
        if reply.status != 404 {
            accepted(path, &reply);
        }
    }

    /// Deletes an object, and waits until it is gone.
    #[track_caller]
    pub fn remove(&self, path: &str) {
        let uid = self.get(path)["metadata"]["uid"].take();
        self.delete(path);
        // A controller may put another in its place between two looks.
        self.wait_until(path, "deletion", |it| it.is_null() || it["metadata"]["uid"] != uid);
    }

    /// Waits until the object, which is null while it is missing, satisfies `holds`, and gives it.
    #[track_caller]
    pub fn wait_until(&self, path: &str, what: &str, mut holds: impl FnMut(&Value) -> bool) -> Value {
        let mut last = Value::Null;
        let reached = poll(PATIENCE, || {
            last = self.get(path);
            holds(&last).then_some(())
        });
        let (generation, status) = (&last["metadata"]["generation"], &last["status"]);
        assert!(
            reached.is_some(),
            "waited {PATIENCE:?} for {what} on {path}; at generation {generation}: {status:#}"
        );
        last
    }

    /// Waits for a current condition with that status, and gives the object.
    #[track_caller]
    pub fn wait_for(&self, path: &str, kind: &str, status: &str) -> Value {
        self.wait_until(path, &format!("{kind}={status}"), |object| {
            condition(object, kind)["status"] == status
        })
    }

    /// Waits for a current condition whose message contains `text`, and gives the object.
    #[track_caller]
    pub fn wait_says(&self, path: &str, kind: &str, text: &str) -> Value {
        self.wait_until(path, &format!("{kind} to say {text:?}"), |object| {
            condition(object, kind)["message"].as_str().is_some_and(|message| message.contains(text))
        })
    }

    /// Waits until there is such an object, and gives it.
    #[track_caller]
    pub fn wait_exists(&self, path: &str) -> Value {
        self.wait_until(path, "creation", |object| !object.is_null())
    }

    /// Waits until there is no such object.
    #[track_caller]
    pub fn wait_gone(&self, path: &str) {
        self.wait_until(path, "deletion", Value::is_null);
    }

    /// Makes sure that a namespace exists.
    #[track_caller]
    pub fn namespace(&self, name: &str) {
        let reply =
            self.request("POST", "/api/v1/namespaces").json(&json!({"metadata": {"name": name}})).send();
        if reply.status != 409 {
            accepted(name, &reply);
        }
    }

    /// Creates a ServiceAccount with cluster-wide `rules`, and gives a token once they are in force.
    /// Its ClusterRole and binding are both named `<namespace>-<name>`.
    #[track_caller]
    pub fn account(&self, namespace: &str, name: &str, rules: &[Value]) -> String {
        self.namespace(namespace);
        self.create(
            &format!("/api/v1/namespaces/{namespace}/serviceaccounts"),
            json!({"metadata": {"name": name}}),
        );
        let role = format!("{namespace}-{name}");
        // The authoriser learns of roles by a watch. This rule shows when it has.
        let marker = format!("/e2e/{role}");
        let rules = [rules, &[json!({"nonResourceURLs": [marker], "verbs": ["get"]})]].concat();
        self.create(&format!("{RBAC}/clusterroles"), json!({"metadata": {"name": role}, "rules": rules}));
        let binding = json!({
            "metadata": {"name": role},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
        });
        self.create(&format!("{RBAC}/clusterrolebindings"), binding);
        let token = self.token(namespace, name, &[]);
        let probe = || Request::get(&format!("{}{marker}", self.url)).token(&token).send().status == 404;
        crate::until("the account's rules to apply", probe);
        token
    }

    /// A token of a ServiceAccount for these audiences, or for the API server if none is named.
    #[track_caller]
    pub fn token(&self, namespace: &str, account: &str, audiences: &[&str]) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let wanted = json!({"spec": {"audiences": audiences, "expirationSeconds": 30 * 86_400}});
        let minted = accepted(&path, &self.request("POST", &path).json(&wanted).send());
        minted["status"]["token"].as_str().expect("the reply has a token").to_owned()
    }
}

#[track_caller]
fn accepted(path: &str, reply: &Reply) -> Value {
    assert!(reply.status < 300, "{path}: the API server answered {}: {:.1000}", reply.status, reply.text());
    reply.json()
}
