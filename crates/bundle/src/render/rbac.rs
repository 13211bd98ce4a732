//! ServiceAccounts, roles and bindings for a CSV's permissions.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Install, object};
use crate::config::Watch;
use crate::csv::{Deployment, Permission};
use crate::fields::{items, text};
use crate::permissions::Rule;
use crate::{Object, names};

const GROUP: &str = "rbac.authorization.k8s.io";
const API_VERSION: &str = "rbac.authorization.k8s.io/v1";

pub(super) fn generate(install: &Install) -> Vec<Object> {
    let strategy = &install.csv.spec.install.spec;
    let accounts: BTreeSet<&str> = strategy
        .permissions
        .iter()
        .chain(&strategy.cluster_permissions)
        .map(Permission::service_account)
        .collect();
    let mut objects: Vec<Object> = accounts
        .into_iter()
        .filter(|name| *name != "default")
        .map(|name| object("v1", "ServiceAccount", Some(install.namespace), name, Value::Null))
        .collect();

    let mut namespaces = BTreeSet::from_iter(install.config.watch.namespaces());
    if let Watch::Many(_) | Watch::Selected(..) = install.config.watch {
        // As in OLM v0: the operator keeps its leases and its settings where it runs.
        namespaces.insert(install.namespace);
    }
    for namespace in namespaces {
        let grants = strategy.permissions.iter().flat_map(|it| grant(install, it, Some(namespace)));
        objects.extend(grants.update(|grant| install.follow_selector(grant)));
    }
    objects.extend(strategy.cluster_permissions.iter().flat_map(|it| grant(install, it, None)));
    if let Watch::All = install.config.watch {
        for permission in &strategy.permissions {
            let mut permission = permission.clone();
            let see_namespaces = Rule::new(&["get", "list", "watch"], "", &["namespaces"]);
            permission.rules.get_or_insert_default().push(see_namespaces);
            objects.extend(grant(install, &permission, None));
        }
    }
    objects
}

/// A shipped binding names the bundle's own accounts in the namespace that its author used. For each such
/// binding, this gives another, of the same role to the same accounts in the install namespace. The shipped one
/// stays as it is, as with upstream: some operators run pods in that fixed namespace.
pub(super) fn follow_namespace(install: &Install, objects: &[Object]) -> Vec<Object> {
    let accounts = objects.iter().filter(|it| it.kind() == "ServiceAccount").map(Object::name);
    let running = install.csv.spec.install.spec.deployments.iter().map(Deployment::service_account);
    let own: BTreeSet<&str> = accounts.chain(running).filter(|name| *name != "default").collect();
    let companion = |shipped: &Object| {
        let accounts = items(&shipped["subjects"]).iter().filter(|it| it["kind"] == "ServiceAccount");
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            accounts.partition(|it| ["", install.namespace].contains(&text(&it["namespace"])));
        let misplaced: BTreeSet<&str> = (elsewhere.iter().map(|it| text(&it["name"])))
            .filter(|name| own.contains(name) && here.iter().all(|it| it["name"] != *name))
            .collect();
        let role = (text(&shipped["roleRef"]["kind"]), text(&shipped["roleRef"]["name"]));
        let subjects: Vec<_> = misplaced.iter().map(|name| service_account(install, name)).collect();
        let name = format!("{}-in-{}", shipped.name(), install.namespace);
        (!subjects.is_empty()).then(|| binding(shipped.namespace(), &name, role, subjects))
    };
    objects
        .iter()
        .filter(|it| it.group() == GROUP && it.kind().ends_with("Binding"))
        .filter_map(companion)
        .collect()
}

fn grant(install: &Install, permission: &Permission, namespace: Option<&str>) -> [Object; 2] {
    let name = names::role(&install.csv.metadata.name, permission);
    // URLs are in no namespace, and the API server refuses a Role that names one.
    let rules =
        permission.rules.iter().flatten().filter(|it| namespace.is_none() || it.non_resource_urls.is_empty());
    let role = role(namespace, &name, &rules.cloned().collect::<Vec<_>>());
    let subjects = vec![service_account(install, permission.service_account())];
    let binding = binding(namespace, &name, (role.kind(), &name), subjects);
    [role, binding]
}

pub(super) fn service_account(install: &Install, name: &str) -> Value {
    json!({"kind": "ServiceAccount", "name": name, "namespace": install.namespace})
}

/// A Role, or without a namespace a ClusterRole.
pub(crate) fn role(namespace: Option<&str>, name: &str, rules: &[Rule]) -> Object {
    let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
    object(API_VERSION, kind, namespace, name, json!({"rules": (!rules.is_empty()).then_some(rules)}))
}

/// A RoleBinding, or without a namespace a ClusterRoleBinding, to the role of the given kind and name.
pub(crate) fn binding(
    namespace: Option<&str>,
    name: &str,
    role: (&str, &str),
    subjects: Vec<Value>,
) -> Object {
    let kind = if namespace.is_some() { "RoleBinding" } else { "ClusterRoleBinding" };
    let role = json!({"apiGroup": GROUP, "kind": role.0, "name": role.1});
    object(API_VERSION, kind, namespace, name, json!({"roleRef": role, "subjects": subjects}))
}
