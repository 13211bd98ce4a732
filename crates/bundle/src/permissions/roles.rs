//! Finds the roles among some objects, and the role that a binding refers to.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::{GROUP, Rule};
use crate::fields::{is_empty, items, name, text};
use crate::object::{group, namespace};

/// A Role, or without a namespace a ClusterRole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RoleRef {
    /// A Role's namespace.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

impl RoleRef {
    /// The role that `object` refers to, if it is a binding.
    pub(super) fn bound_by(object: &Value) -> Option<Self> {
        let role = &object["roleRef"];
        (group(object) == GROUP && text(&object["kind"]).ends_with("RoleBinding")).then(|| Self {
            namespace: namespace(object).filter(|_| role["kind"] == "Role").map(str::to_owned),
            name: text(&role["name"]).to_owned(),
        })
    }

    /// A rule that allows `verb` on this role.
    pub(super) fn rule(&self, verb: &str) -> Rule {
        let resource = if self.namespace.is_some() { "roles" } else { "clusterroles" };
        Rule { resource_names: vec![self.name.clone()], ..Rule::new(&[verb], GROUP, &[resource]) }
    }
}

impl fmt::Display for RoleRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", if self.namespace.is_some() { "Role" } else { "ClusterRole" }, self.name)
    }
}

/// The roles among `objects`.
pub(super) fn roles<'a>(objects: &[&'a Value]) -> BTreeMap<RoleRef, &'a Value> {
    let roles = objects.iter().filter(|it| group(it) == GROUP && text(&it["kind"]).ends_with("Role"));
    roles
        .map(|&it| (RoleRef { namespace: namespace(it).map(str::to_owned), name: name(it).to_owned() }, it))
        .collect()
}

pub(super) fn is_aggregated(role: &Value) -> bool {
    !is_empty(&role["aggregationRule"])
}

/// A role's rules, less those that have no effect in `scope`.
pub(super) fn rules(role: &Value, scope: Option<&str>) -> Vec<Rule> {
    let rules = items(&role["rules"]).iter().filter_map(|rule| Rule::deserialize(rule).ok());
    rules.filter(|rule| scope.is_none() || rule.non_resource_urls.is_empty()).collect()
}
