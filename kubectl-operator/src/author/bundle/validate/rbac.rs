//! Checks roles and bindings: what the API server refuses, and what users will hesitate to grant.

use olm_bundle::Object;
use serde_json::Value;

use super::report::Found;
use crate::author::bundle::fields::{items, text, texts};

/// The verbs that Kubernetes and its common add-ons ask about.
const VERBS: [&str; 19] = [
    "*",
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "deletecollection",
    "bind",
    "escalate",
    "impersonate",
    "use",
    "approve",
    "sign",
    "attest",
    "proxy",
    "admin",
    "view",
];

pub fn check_csv(strategy: &Value, found: &mut Found) {
    for list in ["permissions", "clusterPermissions"] {
        for (index, grant) in items(&strategy[list]).iter().enumerate() {
            let path = format!("spec.install.spec.{list}[{index}]");
            if matches!(text(&grant["serviceAccountName"]), "" | "default")
                && !items(&grant["rules"]).is_empty()
            {
                let message =
                    "these permissions go to the default account, which other pods in the namespace use too";
                found.warning(&format!("{path}.serviceAccountName"), message, "give the operator its own");
            }
            rules(&format!("{path}.rules"), &grant["rules"], found);
        }
    }
}

pub fn check_role(role: &Object, found: &mut Found) {
    rules("rules", &role["rules"], found);
    for (index, rule) in items(&role["rules"]).iter().enumerate() {
        if role.kind() == "Role" && !items(&rule["nonResourceURLs"]).is_empty() {
            let message = format!("{role} grants URLs, which are in no namespace");
            found.error(
                &format!("rules[{index}].nonResourceURLs"),
                message,
                "move the rule to a ClusterRole",
            );
        }
    }
}

pub fn check_binding(binding: &Object, found: &mut Found) {
    let role = &binding["roleRef"];
    let fits = role["kind"] == "ClusterRole" || (role["kind"] == "Role" && binding.kind() == "RoleBinding");
    if !fits || text(&role["name"]).is_empty() {
        let fix = "name a ClusterRole or, in a RoleBinding, a Role";
        found.error("roleRef", format!("{binding} refers to no role that it can bind"), fix);
    } else if role["kind"] == "ClusterRole" && role["name"] == "cluster-admin" {
        found.warning(
            "roleRef.name",
            format!("{binding} grants cluster-admin"),
            "list what the operator needs",
        );
    }
    for (index, subject) in items(&binding["subjects"]).iter().enumerate() {
        if !matches!(text(&subject["kind"]), "ServiceAccount" | "User" | "Group")
            || text(&subject["name"]).is_empty()
        {
            let fix = "give it a name, and the kind ServiceAccount, User or Group";
            found.error(&format!("subjects[{index}]"), format!("{binding} has an invalid subject"), fix);
        }
    }
}

fn rules(path: &str, rules: &Value, found: &mut Found) {
    for (index, rule) in items(rules).iter().enumerate() {
        let path = format!("{path}[{index}]");
        let has = |key: &str| !items(&rule[key]).is_empty();
        if !has("verbs") {
            found.error(&path, "the rule has no verbs", "list them, or remove the rule");
        }
        if has("nonResourceURLs") {
            if has("apiGroups") || has("resources") || has("resourceNames") {
                found.error(&path, "the rule is about both URLs and resources", "split it in two");
            }
            continue;
        }
        if !has("apiGroups") || !has("resources") {
            found.error(&path, "the rule lacks apiGroups or resources", "list both; the core group is \"\"");
        }
        for verb in texts(&rule["verbs"]).filter(|verb| !VERBS.contains(verb)) {
            let fix = "use verbs such as get, list, watch, create, update, patch and delete";
            found.warning(&format!("{path}.verbs"), format!("{verb:?} is not a verb of Kubernetes"), fix);
        }
        if ["apiGroups", "resources", "verbs"].iter().all(|key| texts(&rule[*key]).any(|it| it == "*")) {
            found.warning(&path, "the rule allows everything", "list what the operator needs");
        }
    }
}
