//! Puts rules into few, short lines.

use std::collections::{BTreeMap, BTreeSet};

use super::Rule;

/// Lines such as `get, list secrets, deployments.apps in namespace "shop"`.
pub fn lines(rules: &[Rule], scope: Option<&str>) -> Vec<String> {
    let mut verbs: BTreeMap<(String, &[String]), BTreeSet<&str>> = BTreeMap::new();
    for rule in rules {
        for target in targets(rule) {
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
        lines.extend(
            targets
                .chunks(6)
                .map(|targets| format!("{verbs} {}{named} {}", targets.join(", "), place(scope))),
        );
    }
    lines.iter().map(|line| line.replace(char::is_control, " ")).collect()
}

pub fn place(scope: Option<&str>) -> String {
    scope.map_or_else(|| "cluster-wide".to_owned(), |namespace| format!("in namespace {namespace:?}"))
}

fn targets(rule: &Rule) -> Vec<String> {
    let mut targets: Vec<String> = rule.non_resource_urls.iter().map(|url| format!("URL {url}")).collect();
    match rule.api_groups.as_slice() {
        [] => {}
        [group] => targets.extend(rule.resources.iter().map(|resource| qualified(resource, group))),
        groups => targets.push(format!("{} of the groups {groups:?}", rule.resources.join(", "))),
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
