//! Turns the roles that are bound to the deployments' accounts into a ClusterServiceVersion's permissions.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::manifests::{Manifests, same_namespace};
use crate::author::bundle::fields::{entries, items, items_mut, name, remove, set, text};
use crate::connection::title;

/// Returns `permissions` and `clusterPermissions`. `home` is the deployments' namespace, if they name one.
pub fn absorb(manifests: &mut Manifests, deployments: &[Value], home: &Value) -> Value {
    let accounts: BTreeSet<&str> = deployments.iter().map(account).collect();
    let is_local =
        |subject: &Value| subject["kind"] == "ServiceAccount" && same_namespace(&subject["namespace"], home);
    let is_operator = |subject: &Value| is_local(subject) && accounts.contains(text(&subject["name"]));

    let mut grants: BTreeMap<(&str, String), Vec<Value>> = BTreeMap::new();
    let mut absorbed = BTreeSet::new();
    for mut binding in manifests.take(is_binding) {
        let list = if binding["kind"] == "RoleBinding" { "permissions" } else { "clusterPermissions" };
        let (ours, others): (Vec<_>, Vec<_>) =
            items(&binding["subjects"]).iter().cloned().partition(is_operator);
        // Only the cluster knows the rules of an aggregated role, or of one that the manifests lack.
        let role = manifests.0.iter().find(|role| binds(&binding, role) && role["aggregationRule"].is_null());
        if let Some(role) = role.filter(|_| !ours.is_empty()) {
            for subject in &ours {
                let rules = grants.entry((list, text(&subject["name"]).to_owned())).or_default();
                rules.extend_from_slice(items(&role["rules"]));
            }
            absorbed.insert(title(role));
            if others.is_empty() {
                continue;
            }
            set(&mut binding, &[], "subjects", others);
        }
        // The installer fills in the namespace of a subject that has none.
        for subject in items_mut(&mut binding, "/subjects") {
            let name = &subject["name"];
            if is_operator(subject)
                || (is_local(subject)
                    && manifests.of_kind("ServiceAccount").any(|it| it["metadata"]["name"] == *name))
            {
                remove(subject, "", "namespace");
            }
        }
        manifests.0.push(binding);
    }

    let bindings: Vec<Value> = manifests.0.iter().filter(|it| is_binding(it)).cloned().collect();
    let has_other_uses = |role: &Value| {
        bindings.iter().any(|binding| binds(binding, role))
            || entries(&role["metadata"]["labels"]).any(|(label, _)| label.contains("aggregate-to"))
    };
    manifests.take(|it| absorbed.contains(&title(it)) && !has_other_uses(it));
    manifests.take(|it| is_bare_account(it) && grants.keys().any(|(_, account)| account == name(it)));

    let mut strategy = BTreeMap::<&str, Vec<Value>>::new();
    for ((list, account), rules) in grants {
        strategy.entry(list).or_default().push(json!({"serviceAccountName": account, "rules": rules}));
    }
    json!(strategy)
}

/// The deployments' namespace. Where they leave it to `kubectl apply -n`, a binding of their account may tell it.
pub fn home<'a>(manifests: &'a Manifests, deployments: &'a [Value]) -> Option<&'a str> {
    let subjects = manifests.0.iter().filter(|it| is_binding(it)).flat_map(|it| items(&it["subjects"]));
    let ours = subjects.filter(|it| {
        it["kind"] == "ServiceAccount" && deployments.iter().any(|own| it["name"] == account(own))
    });
    let named = deployments.iter().map(|it| &it["metadata"]).chain(ours);
    named.map(|it| text(&it["namespace"])).find(|namespace| !namespace.is_empty())
}

/// Takes out the binding that lets an API service check its callers, which the installer makes itself.
pub fn absorb_auth_reader(manifests: &mut Manifests) {
    if manifests.of_kind("APIService").next().is_some() {
        manifests.take(|it| {
            it["kind"] == "RoleBinding"
                && it["metadata"]["namespace"] == "kube-system"
                && it["roleRef"]["name"] == "extension-apiserver-authentication-reader"
        });
    }
}

fn account(deployment: &Value) -> &str {
    let pod = &deployment["spec"]["template"]["spec"];
    pod["serviceAccountName"].as_str().or(pod["serviceAccount"].as_str()).unwrap_or("default")
}

fn is_binding(object: &Value) -> bool {
    matches!(text(&object["kind"]), "RoleBinding" | "ClusterRoleBinding")
}

fn binds(binding: &Value, role: &Value) -> bool {
    binding["roleRef"]["kind"] == role["kind"] && binding["roleRef"]["name"] == name(role)
}

/// Whether the account that the installer creates for a grant would do as well.
fn is_bare_account(object: &Value) -> bool {
    object["kind"] == "ServiceAccount"
        && entries(object).all(|(key, _)| matches!(key.as_str(), "apiVersion" | "kind" | "metadata"))
        && ["labels", "annotations"].iter().all(|key| object["metadata"][*key].is_null())
}
