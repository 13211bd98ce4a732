//! What a set of objects grants, and what one set grants beyond another.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::roles::{RoleRef, is_aggregated, roles, rules};
use super::wording::{Danger, place, rated_lines};
use super::{GROUP, Rule};
use crate::fields::{entries, items, name, text};
use crate::object::{group, namespace};

/// All that `objects` grant, as short lines.
pub fn granted<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    added([], objects)
}

/// What `new` grants and `old` doesn't, as short lines, the most dangerous first.
///
/// The extension's own ServiceAccounts count as one holder, so renaming a role or an account adds nothing.
pub fn added<'a>(
    old: impl IntoIterator<Item = &'a Value>,
    new: impl IntoIterator<Item = &'a Value>,
) -> Vec<String> {
    let (old, new) = (grants(&Vec::from_iter(old)), grants(&Vec::from_iter(new)));
    let mut added = Vec::new();
    for ((holder, scope), grant) in &new {
        let scopes = BTreeSet::from([None, scope.clone()]);
        let before: Vec<&Grant> =
            scopes.into_iter().filter_map(|scope| old.get(&(holder.clone(), scope))).collect();
        let held: Vec<&Rule> = before.iter().flat_map(|grant| &grant.rules).collect();
        let beyond: Vec<Rule> = grant.rules.iter().flat_map(|rule| rule.beyond(&held)).collect();

        let had_everything = Rule::new(&["*"], "*", &["*"]).beyond(&held).is_empty();
        let unseen = grant
            .unseen
            .iter()
            .filter(|it| !had_everything && !before.iter().any(|old| old.unseen.contains(*it)));
        let unseen = unseen.map(|what| (Danger::Escalates, format!("{what} {}", place(scope.as_deref()))));
        added.extend(unseen.chain(rated_lines(&beyond, scope.as_deref())).map(
            |(danger, line)| match holder {
                Holder::Extension => (danger, line),
                Holder::Other(holder) => (danger, format!("for {holder}: {line}")),
            },
        ));
    }
    added.sort_by_key(|(danger, _)| *danger);
    added.into_iter().map(|(_, line)| line).collect()
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Extension,
    Other(String),
}

#[derive(Default)]
struct Grant {
    rules: Vec<Rule>,
    /// Roles whose rules only the cluster knows.
    unseen: BTreeSet<String>,
}

/// Grants by holder and namespace.
fn grants(objects: &[&Value]) -> BTreeMap<(Holder, Option<String>), Grant> {
    let roles = roles(objects);
    let accounts = own_accounts(objects);
    let conditions: Vec<&str> =
        objects.iter().filter(|it| it["kind"] == "OperatorCondition").map(|it| name(it)).collect();
    // Each version has an OperatorCondition under a new name; the right to it is nothing new.
    let is_own_condition = |rule: &Rule| {
        rule.api_groups == ["operators.coreos.com"]
            && rule.resources == ["operatorconditions"]
            && matches!(rule.resource_names.as_slice(), [only] if conditions.contains(&only.as_str()))
    };

    let mut grants: BTreeMap<_, Grant> = BTreeMap::new();
    for binding in objects {
        let Some(bound) = RoleRef::bound_by(binding) else { continue };
        let scope = namespace(binding);
        let holders: BTreeSet<_> =
            items(&binding["subjects"]).iter().map(|it| holder(it, scope, &accounts)).collect();
        for holder in holders {
            let grant = grants.entry((holder, scope.map(str::to_owned))).or_default();
            match roles.get(&bound) {
                None => grant.unseen.extend([format!("all that {bound} allows")]),
                Some(role) if is_aggregated(role) => {
                    let selectors = items(&role["aggregationRule"]["clusterRoleSelectors"]).iter();
                    grant
                        .unseen
                        .extend(selectors.map(|it| format!("all that ClusterRoles matching {it} allow")));
                    let parts = roles.values().filter(|part| may_aggregate(role, part));
                    grant.rules.extend(parts.flat_map(|part| rules(part, scope)));
                }
                Some(role) => {
                    grant.rules.extend(rules(role, scope).into_iter().filter(|it| !is_own_condition(it)))
                }
            }
        }
    }
    for role in roles.values().filter(|role| role["kind"] == "ClusterRole") {
        for (label, _) in entries(&role["metadata"]["labels"]).filter(|(_, value)| *value == "true") {
            if let Some(target) = label.strip_prefix(GROUP).and_then(|it| it.strip_prefix("/aggregate-to-")) {
                let holder = Holder::Other(format!("holders of ClusterRole {target:?}"));
                grants.entry((holder, None)).or_default().rules.extend(rules(role, None));
            }
        }
    }
    grants
}

/// Expressions are taken to match, which can only overstate a grant.
fn may_aggregate(role: &Value, part: &Value) -> bool {
    let selects = |selector: &Value| {
        entries(&selector["matchLabels"]).all(|(key, value)| part["metadata"]["labels"][key] == *value)
    };
    part["kind"] == "ClusterRole"
        && items(&role["aggregationRule"]["clusterRoleSelectors"]).iter().any(selects)
}

/// The namespaces and names of the accounts that the objects create or run as.
fn own_accounts<'a>(objects: &[&'a Value]) -> BTreeSet<(&'a str, &'a str)> {
    let account = |object: &&'a Value| {
        let pod = object.pointer("/spec/template/spec");
        let account = match (group(object), text(&object["kind"])) {
            ("", "ServiceAccount") => name(object),
            _ => pod?["serviceAccountName"].as_str().unwrap_or("default"),
        };
        Some((namespace(object)?, account))
    };
    objects.iter().filter_map(account).collect()
}

fn holder(subject: &Value, scope: Option<&str>, own: &BTreeSet<(&str, &str)>) -> Holder {
    let (kind, name) = (text(&subject["kind"]), text(&subject["name"]));
    let namespace = subject["namespace"].as_str().or(scope).unwrap_or_default();
    match kind {
        "ServiceAccount" if own.contains(&(namespace, name)) => Holder::Extension,
        "ServiceAccount" => Holder::Other(format!("ServiceAccount {:?}", format!("{namespace}/{name}"))),
        "Group" => Holder::Other(format!("Group {name:?}")),
        _ => Holder::Other(format!("User {name:?}")),
    }
}
