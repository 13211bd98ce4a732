//! Puts rules into few, short lines.

use std::collections::{BTreeMap, BTreeSet};

use super::Rule;

/// How much a permission gives away, the most first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Danger {
    /// It leads to others' credentials, or to any other permission.
    Escalates,
    Writes,
    Reads,
}

impl Danger {
    fn of(rule: &Rule, resource: &str) -> Self {
        let has = |verbs: &[&str]| rule.verbs.iter().any(|verb| verbs.contains(&verb.as_str()));
        let writes = !rule.verbs.iter().all(|verb| ["get", "list", "watch"].contains(&verb.as_str()));
        let escalates = match resource {
            "*" => rule.api_groups.iter().any(|group| ["*", "", super::GROUP].contains(&group.as_str())),
            "secrets" | "nodes/proxy" | "pods/exec" | "pods/attach" | "serviceaccounts/token" => true,
            "roles" | "clusterroles" | "rolebindings" | "clusterrolebindings" => writes,
            "mutatingwebhookconfigurations" | "validatingwebhookconfigurations" => writes,
            _ => has(&["escalate", "bind", "impersonate", "approve"]),
        };
        if escalates {
            Self::Escalates
        } else if writes {
            Self::Writes
        } else {
            Self::Reads
        }
    }
}

/// Lines such as `get, list secrets, deployments.apps in namespace "shop"`.
pub fn lines(rules: &[Rule], scope: Option<&str>) -> Vec<String> {
    rated_lines(rules, scope).into_iter().map(|(_, line)| line).collect()
}

/// The same, each with the greatest danger in it.
pub fn rated_lines(rules: &[Rule], scope: Option<&str>) -> Vec<(Danger, String)> {
    let mut dangers: BTreeMap<String, Danger> = BTreeMap::new();
    let mut verbs: BTreeMap<(String, &[String]), BTreeSet<&str>> = BTreeMap::new();
    for rule in rules {
        for (target, danger) in targets(rule) {
            dangers.entry(target.clone()).and_modify(|known| *known = danger.min(*known)).or_insert(danger);
            verbs
                .entry((target, &rule.resource_names))
                .or_default()
                .extend(rule.verbs.iter().map(String::as_str));
        }
    }
    let mut names: BTreeMap<(String, String, bool), Vec<&str>> = BTreeMap::new();
    for ((target, named), verbs) in verbs {
        let verbs =
            if verbs.contains("*") { "all verbs on".to_owned() } else { Vec::from_iter(verbs).join(", ") };
        names.entry((verbs, target, named.is_empty())).or_default().extend(named.iter().map(String::as_str));
    }
    let mut targets: BTreeMap<(String, Vec<&str>), Vec<String>> = BTreeMap::new();
    for ((verbs, target, _), names) in names {
        targets.entry((verbs, names)).or_default().push(target);
    }
    let mut lines = Vec::new();
    for ((verbs, names), targets) in targets {
        let named = if names.is_empty() { String::new() } else { format!(" named {}", names.join(", ")) };
        lines.extend(targets.chunks(6).map(|targets| {
            let line = format!("{verbs} {}{named} {}", targets.join(", "), place(scope));
            let danger = targets.iter().map(|target| dangers[target]).min().unwrap_or(Danger::Reads);
            (danger, line.replace(char::is_control, " "))
        }));
    }
    lines
}

pub fn place(scope: Option<&str>) -> String {
    scope.map_or_else(|| "cluster-wide".to_owned(), |namespace| format!("in namespace {namespace:?}"))
}

fn targets(rule: &Rule) -> Vec<(String, Danger)> {
    let urls = rule.non_resource_urls.iter().map(|url| (format!("URL {url}"), Danger::of(rule, "")));
    let (mut targets, resources) = (Vec::from_iter(urls), rule.resources.iter());
    match rule.api_groups.as_slice() {
        [] => {}
        [group] => targets.extend(resources.map(|it| (qualified(it, group), Danger::of(rule, it)))),
        groups => {
            let danger = resources.map(|it| Danger::of(rule, it)).min().unwrap_or(Danger::Reads);
            targets.push((format!("{} of the groups {groups:?}", rule.resources.join(", ")), danger));
        }
    }
    targets
}

/// As kubectl writes it: `deployments.apps/scale`.
fn qualified(resource: &str, group: &str) -> String {
    match (resource, group) {
        ("*", "*") => "all resources".to_owned(),
        ("*", "") => "all core resources".to_owned(),
        ("*", group) => format!("all resources of {group}"),
        (resource, "") => resource.to_owned(),
        (resource, group) => match resource.split_once('/') {
            Some((resource, subresource)) => format!("{resource}.{group}/{subresource}"),
            None => format!("{resource}.{group}"),
        },
    }
}
