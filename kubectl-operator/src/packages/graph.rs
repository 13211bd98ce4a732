//! A channel's upgrade graph, as data to draw.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use olm_fbc::{ChannelEntry, Package, schema};
use olm_resolve::{CatalogRange, Version};
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Channel {
    pub name: String,
    /// Newest first.
    pub versions: Vec<String>,
    /// To those versions, with the newest destination first.
    pub edges: Vec<Edge>,
    pub deprecation: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Edge {
    pub from: String,
    pub to: String,
    pub kind: EdgeKind,
    /// A skipRange stands for an edge from each version in it. It is drawn from the oldest in the channel, and
    /// from the oldest outside it. If the catalog has none in it, `from` is the range.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum EdgeKind {
    Replaces,
    Skips,
    SkipRange,
}

impl Channel {
    /// The channels of a package, by name, with `stable-3.9` before `stable-3.10`.
    pub fn all(package: &Package) -> Vec<Self> {
        let parsed = olm_resolve::Package::new("", package);
        let versions = parsed.releases().map(|release| (release.name.as_str(), &release.version)).collect();
        let channels = package.channels.iter().sorted_by_cached_key(|channel| natural(&channel.name));
        channels.map(|channel| Self::new(package, channel, &versions)).collect()
    }

    /// Its versions, and then the others that its edges come from.
    pub fn nodes(&self) -> Vec<&String> {
        self.versions.iter().chain(self.edges.iter().map(|edge| &edge.from)).unique().collect()
    }

    /// `versions` is by bundle name. An edge from a bundle that the catalog lacks is left out.
    fn new(package: &Package, source: &olm_fbc::Channel, versions: &HashMap<&str, &Version>) -> Self {
        let entries =
            source.entries.iter().filter_map(|entry| Some((*versions.get(entry.name.as_str())?, entry)));
        let entries: Vec<(&Version, &ChannelEntry)> =
            entries.sorted_by_key(|(version, _)| Reverse(*version)).collect();
        let own: HashSet<_> = entries.iter().map(|(_, entry)| entry.name.as_str()).collect();
        let outside = versions
            .iter()
            .filter(|(name, _)| !own.contains(*name))
            .map(|(_, it)| *it)
            .sorted()
            .collect_vec();
        let mut edges = Vec::new();
        for (to, entry) in &entries {
            let edge =
                |from: &Version, kind| Edge { from: from.to_string(), to: to.to_string(), kind, range: None };
            let replaces = entry.replaces.iter().map(|name| (name, EdgeKind::Replaces));
            let named = replaces.chain(entry.skips.iter().map(|name| (name, EdgeKind::Skips)));
            edges.extend(named.filter_map(|(name, kind)| Some(edge(versions.get(name.as_str())?, kind))));
            if let Some(range) =
                entry.skip_range.as_ref().and_then(|range| range.parse::<CatalogRange>().ok())
            {
                let is_source = |from: &&Version| from < to && range.contains(from.number());
                let oldest = entries.iter().rev().map(|(from, _)| *from).find(is_source);
                let mut sources = oldest
                    .into_iter()
                    .chain(outside.iter().copied().find(is_source))
                    .map(Version::to_string)
                    .collect_vec();
                sources.extend(entry.skip_range.clone().filter(|_| sources.is_empty()));
                let edge = |from| Edge {
                    from,
                    to: to.to_string(),
                    kind: EdgeKind::SkipRange,
                    range: entry.skip_range.clone(),
                };
                edges.extend(sources.into_iter().map(edge));
            }
        }
        Self {
            name: source.name.clone(),
            versions: entries.iter().map(|(version, _)| version.to_string()).collect(),
            edges,
            deprecation: package.deprecation(schema::CHANNEL, &source.name).map(str::to_owned),
        }
    }
}

/// A key that orders the numbers in a name by their values.
fn natural(name: &str) -> Vec<(Option<u128>, String)> {
    let parts = name.chars().chunk_by(char::is_ascii_digit);
    parts
        .into_iter()
        .map(|(_, part)| part.collect::<String>())
        .map(|part| (part.parse().ok(), part))
        .collect()
}
