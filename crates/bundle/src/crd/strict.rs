//! Upstream's `Strict` check: the changes to a CRD that could harm some stored object.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::fmt;

use serde_json::Value;

use super::{Version, converts_by_webhook, version, versions};
use crate::fields::{entries, is_empty, items, same, text, texts};
use crate::summarize;

/// A change that `Strict` refuses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// The scope changes, which the API server never allows.
    Scope {
        /// `Namespaced` or `Cluster`.
        from: String,
        /// The other.
        to: String,
    },
    /// A version in `status.storedVersions` is gone.
    StoredVersionRemoved {
        /// Its name.
        version: String,
    },
    /// A schema might refuse or prune what was accepted before.
    Schema {
        /// The version whose new schema might.
        version: String,
        /// The lower served version that it was compared with, if not with its own old schema.
        lower: Option<String>,
        /// The field, such as `^.spec.ports[*].name`.
        path: String,
        /// Upstream's name for the check, such as `maximum` or `existingFieldRemoval`.
        check: String,
        /// What changed.
        detail: String,
    },
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scope { from, to } => write!(f, "scope: changed from {from} to {to}"),
            Self::StoredVersionRemoved { version } => {
                write!(f, "storedVersionRemoval: stored version {version:?} is removed")
            }
            Self::Schema { version, lower, path, check, detail } => {
                if let Some(lower) = lower {
                    write!(f, "{lower} -> ")?;
                }
                write!(f, "{version}: {path}: {check}: {detail}")
            }
        }
    }
}

/// The changes that `Strict` refuses, from the CRD in the cluster, with its status, to a new one.
pub fn compare(old: &Value, new: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    let (from, to) = (text(&old["spec"]["scope"]), text(&new["spec"]["scope"]));
    if from != to {
        changes.push(Change::Scope { from: from.to_owned(), to: to.to_owned() });
    }
    let removed = texts(&old["status"]["storedVersions"]).filter(|stored| version(new, stored).is_none());
    changes.extend(removed.map(|version| Change::StoredVersionRemoved { version: version.to_owned() }));

    for before in versions(old) {
        if let Some(after) = version(new, before.name) {
            changes.extend(differences(before, after).iter().map(|it| it.change(after, None)));
        }
    }
    if !converts_by_webhook(new) {
        let mut served: Vec<Version> = versions(new).filter(|version| version.served).collect();
        served.sort_by_key(|version| priority(version.name));
        for (index, &lower) in served.iter().enumerate() {
            for &higher in &served[index + 1..] {
                changes.extend(between_versions(old, lower, higher));
            }
        }
    }
    changes
}

/// The differences between two served versions that the old CRD didn't already have.
fn between_versions(old: &Value, lower: Version, higher: Version) -> Vec<Change> {
    let served = |name| version(old, name).filter(|version| version.served && !converts_by_webhook(old));
    let known =
        served(lower.name).zip(served(higher.name)).map(|(a, b)| differences(a, b)).unwrap_or_default();
    let known: HashSet<_> = known.iter().map(Difference::identity).collect();
    let fresh = differences(lower, higher).into_iter().filter(|it| !known.contains(&it.identity()));
    fresh.map(|it| it.change(higher, Some(lower))).collect()
}

/// Kubernetes' order of versions, lowest first: unconventional names, alpha, beta, stable.
fn priority(name: &str) -> (Option<(u8, u64, u64)>, Reverse<&str>) {
    let conventional = name.strip_prefix('v').and_then(|rest| {
        let staged = [(0, "alpha"), (1, "beta")]
            .into_iter()
            .find_map(|(rank, stage)| Some((rank, rest.split_once(stage)?)));
        let (rank, (major, minor)) = staged.unwrap_or((2, (rest, "0")));
        Some((rank, major.parse().ok()?, minor.parse().ok()?))
    });
    (conventional, Reverse(name))
}

struct Difference<'a> {
    path: String,
    check: &'a str,
    detail: String,
    /// The values that differ, where `detail` doesn't spell them out.
    values: Option<(&'a Value, &'a Value)>,
}

impl Difference<'_> {
    fn identity(&self) -> (String, String, Option<String>) {
        (self.path.clone(), self.detail.clone(), self.values.map(|(old, new)| format!("{old} {new}")))
    }

    fn change(&self, version: Version, lower: Option<Version>) -> Change {
        Change::Schema {
            version: version.name.to_owned(),
            lower: lower.map(|lower| lower.name.to_owned()),
            path: self.path.clone(),
            check: self.check.to_owned(),
            detail: self.detail.clone(),
        }
    }
}

fn differences<'a>(old: Version<'a>, new: Version<'a>) -> Vec<Difference<'a>> {
    let mut found = Vec::new();
    if !old.schema.is_null() {
        walk("^", old.schema, new.schema, &mut found);
    }
    found
}

fn walk<'a>(path: &str, old: &'a Value, new: &'a Value, found: &mut Vec<Difference<'a>>) {
    let mut report =
        |check, detail, values| found.push(Difference { path: path.to_owned(), check, detail, values });
    if new.is_null() {
        return report("existingFieldRemoval", "the field is removed".to_owned(), None);
    }
    let keywords: BTreeSet<&str> =
        entries(old).chain(entries(new)).map(|(keyword, _)| keyword.as_str()).collect();
    for keyword in keywords {
        let (before, after) = (&old[keyword], &new[keyword]);
        if ["description", "properties", "items"].contains(&keyword) || is_unchanged(keyword, before, after) {
            continue;
        }
        match keyword {
            "type" | "nullable" | "pattern" | "default" => {
                report(keyword, changed(before, after), Some((before, after)))
            }
            "enum" if is_empty(before) => report(keyword, format!("only {} is allowed", brief(after)), None),
            "enum" | "required" | "oneOf" => {
                if let Some(detail) = membership(keyword, before, after) {
                    report(keyword, detail, None);
                }
            }
            "minimum" | "minLength" | "minItems" | "minProperties" | "maximum" | "maxLength" | "maxItems"
            | "maxProperties" => {
                let tighter = match (before.as_f64(), after.as_f64()) {
                    (Some(before), Some(after)) => (after > before) == keyword.starts_with("min"),
                    (_, after) => after.is_some(),
                };
                if tighter {
                    report(keyword, changed(before, after), None);
                }
            }
            _ => report("unhandled", format!("{keyword} {}", changed(before, after)), Some((before, after))),
        }
    }
    for (name, before) in entries(&old["properties"]) {
        walk(&format!("{path}.{name}"), before, &new["properties"][name], found);
    }
    if !old["items"].is_null() {
        walk(&format!("{path}[*]"), &old["items"], &new["items"], found);
    }
}

/// The API server stores no empty or false keyword, save those for which that has a meaning.
fn is_unchanged(keyword: &str, before: &Value, after: &Value) -> bool {
    let meaningful = ["default", "example", "additionalProperties"].contains(&keyword);
    same(before, after) || (!meaningful && is_empty(before) && is_empty(after))
}

/// The harmful change, if any, to a keyword that holds a set.
fn membership(keyword: &str, before: &Value, after: &Value) -> Option<String> {
    let only_in = |these: &Value, those: &Value| {
        let those: HashSet<String> = items(those).iter().map(Value::to_string).collect();
        let only: Value =
            items(these).iter().filter(|item| !those.contains(&item.to_string())).cloned().collect();
        (!is_empty(&only)).then(|| brief(&only))
    };
    match keyword {
        "enum" => only_in(before, after).map(|values| format!("no longer lists {values}")),
        "required" => only_in(after, before).map(|names| format!("now requires {names}")),
        _ => only_in(before, after)
            .or_else(|| only_in(after, before))
            .map(|it| format!("alternatives differ in {it}")),
    }
}

fn changed(before: &Value, after: &Value) -> String {
    match (brief(before), brief(after)) {
        (_, new) if before.is_null() => format!("{new} is added"),
        (old, _) if after.is_null() => format!("{old} is removed"),
        (old, new) if old == new => "is changed".to_owned(),
        (old, new) => format!("is changed from {old} to {new}"),
    }
}

fn brief(value: &Value) -> String {
    summarize([value], 120)
}
