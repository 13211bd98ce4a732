//! An operator's environment variables: those that OLM v0 added unasked, and those that readers must not see.

use std::collections::BTreeSet;

use itertools::Itertools;
use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::extension::{ConfigSource, ConfigSourceKind};
use serde_json::{Value, json};

use crate::connection::{MANAGER, items, text};

/// On OpenShift, OLM v0 copies these from the cluster's proxy settings into every container of an operator.
const PROXY: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
/// Both OLM v0 and olm-rs set this one themselves.
const CONDITION_NAME: &str = "OPERATOR_CONDITION_NAME";
/// The label that marks a Secret as one that `migrate` may write again.
pub(super) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// The variables of running Deployments that neither their CSV nor their Subscription accounts for.
#[derive(Default)]
pub(super) struct Undeclared<'a> {
    pub proxy: Vec<&'a Value>,
    pub others: BTreeSet<&'a str>,
}

fn variables(deployment: &Value) -> impl Iterator<Item = &Value> {
    items(&deployment["spec"]["template"]["spec"]["containers"]).iter().flat_map(|it| items(&it["env"]))
}

/// `configured` is the Subscription's `config.env`.
pub(super) fn undeclared<'a>(deployments: &[&'a Value], csv: &Value, configured: &[Value]) -> Undeclared<'a> {
    let shipped =
        items(&csv["spec"]["install"]["spec"]["deployments"]).iter().flat_map(variables).collect_vec();
    let mut found = Undeclared::default();
    for variable in deployments.iter().copied().flat_map(variables) {
        let name = text(&variable["name"]);
        if name == CONDITION_NAME || configured.iter().any(|it| it["name"] == name) {
            continue;
        }
        let namesakes = || shipped.iter().filter(|it| it["name"] == name);
        if PROXY.contains(&name) && !namesakes().any(|it| text(&it["value"]) == text(&variable["value"])) {
            found.proxy.push(variable);
        } else if namesakes().next().is_none() {
            found.others.insert(name);
        }
    }
    found.proxy = found.proxy.into_iter().unique_by(|variable| text(&variable["name"])).collect();
    found
}

/// Whether the value has a login in it, as `http://user:password@proxy` does, or the name suggests a secret.
fn is_sensitive(variable: &Value) -> bool {
    let (name, value) = (text(&variable["name"]).to_uppercase(), text(&variable["value"]));
    let has_login = value.contains('@') && !value.contains("@sha256:");
    let hints = ["PASS", "PWD", "SECRET", "TOKEN", "KEY", "CREDENTIAL", "AUTH"];
    has_login || !value.is_empty() && hints.iter().any(|hint| name.contains(hint))
}

/// Moves the variables out of the inline configuration if any is sensitive, and returns the Secret that now has
/// them. A Subscription can be read only in its namespace, but a ClusterExtension by every reader in the cluster.
///
/// They all move, since an inline list would replace the Secret's.
pub(super) fn move_to_secret(extension: &mut ClusterExtension) -> Option<Value> {
    let name = format!("olm-config-{}", extension.name_any());
    let config = extension.spec.config.as_mut()?;
    let inline = config.inline.as_mut()?;
    let deployment = inline.get_mut("deploymentConfig")?.as_object_mut()?;
    if !items(deployment.get("env")?).iter().any(is_sensitive) {
        return None;
    }
    let settings = json!({"env": deployment.remove("env")});
    if deployment.is_empty() {
        inline.remove("deploymentConfig");
    }
    config.inline.take_if(|inline| inline.is_empty());
    config.from.push(ConfigSource { kind: ConfigSourceKind::Secret, name: name.clone(), optional: false });
    let metadata =
        json!({"name": name, "namespace": extension.spec.namespace, "labels": {MANAGED_BY: MANAGER}});
    let data = json!({"deploymentConfig": settings.to_string()});
    Some(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}))
}
