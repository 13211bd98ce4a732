//! A numbered, immutable release, and how it differs from the one before.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use olm_api::catalog::CatalogSource;
use olm_api::conditions::{self, shorten};
use olm_api::model::{ClusterExtensionModelSpec, Pin, ReleaseSummary};
use serde::{Deserialize, Serialize};

use crate::{Content, Decision, Health, Labels, Resources, Situation};

/// How many releases are retained besides those that are in use.
const HISTORY: usize = 10;
/// How many are retained at most, however many the clusters are spread over.
const MOST: usize = 40;

/// One release. This is a stored format.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Release {
    /// What status says of it.
    pub summary: ReleaseSummary,
    /// What it holds.
    pub content: Content,
}

impl Release {
    /// The release after `before`. It is a rollback if the spec asks for one.
    pub fn new(
        number: i64,
        content: Content,
        spec: &ClusterExtensionModelSpec,
        before: Option<&Self>,
    ) -> Self {
        let mut summary = ReleaseSummary {
            number,
            created_at: conditions::now(),
            cause: String::new(),
            request: request_digest(spec),
            repeats: spec.rollback_to,
            pins: content.pins.clone(),
            catalogs: content.catalogs.iter().map(|(name, it)| (name.clone(), address(&it.source))).collect(),
        };
        let changes = changes(before.map_or(&BTreeMap::new(), |it| &it.summary.pins), &summary.pins);
        summary.cause = match (spec.rollback_to, before) {
            (Some(number), _) => format!("a rollback to release {number}"),
            _ if !changes.is_empty() => shorten(&changes.join(", "), 512),
            (_, Some(before)) if before.content.secrets != content.secrets => "a change to a Secret".into(),
            (_, Some(_)) => "a change of settings".into(),
            (_, None) => "the first release".into(),
        };
        Self { summary, content }
    }

    /// Its number.
    pub fn number(&self) -> i64 {
        self.summary.number
    }

    /// The resources for a cluster with these labels.
    pub fn render(&self, model: &str, labels: &Labels) -> Result<Resources, String> {
        let mut resources = self.content.render(model, labels)?;
        // A catalog that can't be pinned must still be fetched anew for each release, and only a change to its spec
        // does that. In between, it is asked about once a day.
        let minutes = Some(1440 + self.number() % 100);
        for CatalogSource { http, repository, .. } in
            resources.catalogs.iter_mut().map(|it| &mut it.spec.source)
        {
            http.iter_mut()
                .filter(|it| it.checksum.is_none())
                .for_each(|it| it.poll_interval_minutes = minutes);
            repository.iter_mut().for_each(|it| it.poll_interval_minutes = minutes);
        }
        Ok(resources)
    }
}

/// A digest of the fields that a release is made from. The others only say who gets it when.
pub fn request_digest(spec: &ClusterExtensionModelSpec) -> String {
    match spec.rollback_to {
        Some(number) => crate::digest(&number),
        None => crate::digest(&(&spec.catalogs, &spec.extensions, &spec.access, &spec.overrides)),
    }
}

/// What is added, moved and removed between two sets of pins, a line each.
pub fn changes(old: &BTreeMap<String, Pin>, new: &BTreeMap<String, Pin>) -> Vec<String> {
    let line = |name: &String| match (old.get(name), new.get(name)) {
        (None, Some(new)) => Some(format!("{name} {} is added", new.version)),
        (Some(old), None) => Some(format!("{name} {} is removed", old.version)),
        (Some(old), Some(new)) if old.catalog != new.catalog => {
            let from = new.catalog.as_ref().map_or("no catalog".into(), |name| format!("catalog {name}"));
            Some(format!("{name} {} → {}, from {from}", old.version, new.version))
        }
        (Some(old), Some(new)) if old != new => Some(format!("{name} {} → {}", old.version, new.version)),
        _ => None,
    };
    old.keys().merge(new.keys()).dedup().filter_map(line).collect()
}

/// The newest few releases, and the older ones that a stage or a cluster still needs.
pub fn retained(all: &[ReleaseSummary], situation: &Situation, decision: &Decision) -> Vec<ReleaseSummary> {
    let attempted = decision.stages.iter().flat_map(|it| &it.attempts).map(|it| it.release);
    let running = situation.clusters.iter().filter_map(|it| it.report.release);
    let good = decision.stages.iter().filter_map(|it| it.last_good);
    let in_use = good.chain(situation.spec.rollback_to).chain(attempted).chain(running);
    // A cluster that has yet to report may run any of them.
    let is_known = situation.clusters.iter().all(|it| it.report.health != Health::Unknown);
    let in_use = in_use.chain(all.iter().filter(|_| !is_known).map(|it| it.number));
    let newest = all.iter().take(HISTORY).map(|it| it.number);
    let kept: BTreeSet<_> = newest.chain(in_use).unique().take(MOST).collect();
    all.iter().filter(|it| kept.contains(&it.number)).cloned().collect()
}

fn address(CatalogSource { image, http, repository, .. }: &CatalogSource) -> String {
    let url = http.as_ref().map(|it| &it.url).or(repository.as_ref().map(|it| &it.url));
    image.as_ref().map(|it| &it.ref_).or(url).cloned().unwrap_or_default()
}
