//! An RBAC rule, and which part of it other rules don't cover.

use serde::{Deserialize, Serialize};

/// A rule that spells out more combinations than this is judged as a whole.
const MAX_COMBINATIONS: usize = 20_000;

/// Kubernetes' PolicyRule. It serialises as Go's does, since generated names hold a hash of that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    /// What may be done.
    pub verbs: Vec<String>,
    /// The groups of `resources`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<String>,
    /// Plural names, or `plural/subresource`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    /// The only objects that the rule covers, or none for all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    /// Paths such as `/metrics`.
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    pub non_resource_urls: Vec<String>,
}

impl Rule {
    pub(crate) fn new(verbs: &[&str], group: &str, resources: &[&str]) -> Self {
        let owned = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect();
        Self {
            verbs: owned(verbs),
            api_groups: owned(&[group]),
            resources: owned(resources),
            ..Self::default()
        }
    }

    /// The parts of this rule that none of `held` allows.
    pub(super) fn beyond(&self, held: &[&Self]) -> Vec<Self> {
        if held.iter().any(|it| it.covers(self)) {
            return Vec::new();
        }
        let lists =
            [&self.verbs, &self.api_groups, &self.resources, &self.resource_names, &self.non_resource_urls];
        if lists.iter().map(|list| list.len().max(1)).fold(1, usize::saturating_mul) > MAX_COMBINATIONS {
            return vec![self.clone()];
        }
        let lacking = |mut target: Self| {
            let relevant: Vec<&&Self> = held.iter().filter(|it| it.covers(&target)).collect();
            let verbs = self.verbs.iter().filter(|verb| !relevant.iter().any(|it| allows(&it.verbs, verb)));
            target.verbs = verbs.cloned().collect();
            (!target.verbs.is_empty()).then_some(target)
        };
        self.targets().into_iter().filter_map(lacking).collect()
    }

    /// A rule without verbs for each URL, resource or named object that this one is about.
    fn targets(&self) -> Vec<Self> {
        let urls = self.non_resource_urls.iter();
        let mut targets: Vec<Self> =
            urls.map(|url| Self { non_resource_urls: vec![url.clone()], ..Self::default() }).collect();
        for group in &self.api_groups {
            for resource in &self.resources {
                let all = Self::new(&[], group, &[resource]);
                let names = self.resource_names.iter();
                targets.extend(names.map(|name| Self { resource_names: vec![name.clone()], ..all.clone() }));
                targets.extend(self.resource_names.is_empty().then_some(all));
            }
        }
        targets
    }

    /// Whether this rule alone allows all that `other` does, as Kubernetes' escalation check has it.
    fn covers(&self, other: &Self) -> bool {
        let resource = |resource: &String| {
            let of_any = resource.split_once('/').map(|(_, subresource)| format!("*/{subresource}"));
            allows(&self.resources, resource) || of_any.is_some_and(|it| self.resources.contains(&it))
        };
        let url = |url: &String| {
            let is_under = |held: &String| held.ends_with('*') && url.starts_with(held.trim_end_matches('*'));
            self.non_resource_urls.iter().any(|held| held == url || is_under(held))
        };
        let names = self.resource_names.is_empty()
            || (!other.resource_names.is_empty()
                && other.resource_names.iter().all(|name| self.resource_names.contains(name)));
        names
            && other.api_groups.iter().all(|group| allows(&self.api_groups, group))
            && other.resources.iter().all(resource)
            && other.verbs.iter().all(|verb| allows(&self.verbs, verb))
            && other.non_resource_urls.iter().all(url)
    }
}

fn allows(held: &[String], wanted: &str) -> bool {
    held.iter().any(|held| held == "*" || held == wanted)
}
