//! What a package offers once it is installed: actions, and endpoints for integrations.

use serde::{Deserialize, Serialize};

use crate::extension::Action;

/// A package's declarations, as its revisions record them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Declarations {
    /// The publisher's actions.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<Action>,
    /// What other extensions can use.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub provides: Vec<Provided>,
    /// What it can use of others.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Required>,
    /// The names of its test hooks, in their order. They may hold a Secret's values, so they stay among the objects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<String>,
}

/// An endpoint of a provider.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Provided {
    /// What `spec.integrations` gives as `endpoint`.
    pub name: String,
    /// Such as `postgresql`.
    pub interface: String,
    /// The Secret in the install namespace that consumers get.
    pub secret: String,
    /// The workloads whose ready pods count as its scale. None means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deployments: Vec<String>,
}

/// What a consumer can be given.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Required {
    /// What `spec.integrations` gives as `name`.
    pub name: String,
    /// The provider's must be the same.
    pub interface: String,
    /// Whether it runs without it.
    #[serde(default)]
    pub optional: bool,
    /// The workloads that get it. None means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deployments: Vec<String>,
}

impl Declarations {
    /// The most JSON that a publisher may declare, since it shares a revision's 256 KiB of annotations.
    pub const MAX_BYTES: usize = 32 << 10;

    /// Every action of an extension whose spec has `own`: the publisher's, the tests, and then the admin's.
    pub fn actions_with(&self, own: &[Action]) -> Vec<Action> {
        let test = |name: &String| Action {
            name: name.clone(),
            description: Some("A test of the chart".into()),
            ..Action::default()
        };
        let mut all = self.actions.clone();
        let tests = self.tests.iter().filter(|name| self.actions.iter().all(|it| it.name != **name));
        all.extend(tests.map(test));
        for action in own.iter().cloned() {
            match all.iter_mut().find(|known| known.name == action.name) {
                Some(known) => *known = action.or(std::mem::take(known)),
                None => all.push(action),
            }
        }
        all
    }

    /// The requirement of this name.
    pub fn requirement(&self, name: &str) -> Option<&Required> {
        self.requires.iter().find(|required| required.name == name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_admin_replaces_single_fields_of_a_publishers_action() {
        let backup = json!({"name": "backup", "job": {"a": 1}, "before": ["Upgrade"], "timeout": "5m"});
        let declared: Declarations = from_value(json!({"actions": [backup]})).unwrap();
        let own =
            json!([{"name": "audit", "job": {}}, {"name": "backup", "before": [], "schedule": "@daily"}]);
        assert_eq!(
            json!(declared.actions_with(&from_value::<Vec<_>>(own).unwrap())),
            json!([
                {"name": "backup", "job": {"a": 1}, "before": [], "timeout": "5m", "schedule": "@daily"},
                {"name": "audit", "job": {}},
            ])
        );
    }
}
