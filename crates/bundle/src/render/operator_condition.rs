//! OLM v0's OperatorCondition, through which an operator can say that it must not be upgraded yet.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::rbac::{binding, role, service_account};
use super::{Install, object};
use crate::Object;
use crate::csv::{Deployment, Permission};
use crate::fields::{items_mut, list_at};
use crate::permissions::Rule;

const VARIABLE: &str = "OPERATOR_CONDITION_NAME";

pub(super) fn generate(install: &Install) -> [Object; 3] {
    let (name, namespace) = (&install.csv.metadata.name, Some(install.namespace));
    let strategy = &install.csv.spec.install.spec;
    let permitted =
        strategy.permissions.iter().chain(&strategy.cluster_permissions).map(Permission::service_account);
    let accounts: BTreeSet<&str> =
        permitted.chain(strategy.deployments.iter().map(Deployment::service_account)).collect();
    let deployments: Vec<&str> = strategy.deployments.iter().map(|it| it.name.as_str()).collect();

    let spec = json!({"spec": {"deployments": deployments, "serviceAccounts": accounts}});
    let rule = Rule {
        resource_names: vec![name.clone()],
        ..Rule::new(&["get", "update", "patch"], "operators.coreos.com", &["operatorconditions"])
    };
    let subjects = accounts.iter().map(|account| service_account(install, account)).collect();
    [
        object("operators.coreos.com/v2", "OperatorCondition", namespace, name, spec),
        role(namespace, name, &[rule]),
        binding(namespace, name, ("Role", name), subjects),
    ]
}

/// Tells each container which object is its own.
pub(super) fn announce(install: &Install, deployment: &mut Value) {
    for container in items_mut(deployment, "/spec/template/spec/containers") {
        let env = list_at(container, "env");
        env.retain(|variable| variable["name"] != VARIABLE);
        env.push(json!({"name": VARIABLE, "value": install.csv.metadata.name}));
    }
}
