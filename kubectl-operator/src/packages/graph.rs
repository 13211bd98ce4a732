//! A channel's upgrade graph, as data to draw.

use std::cmp::Reverse;
use std::collections::HashMap;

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
    /// Between those versions, with the newest destination first.
    pub edges: Vec<Edge>,
    pub deprecation: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Edge {
    pub from: String,
    pub to: String,
    pub kind: EdgeKind,
    /// A skipRange stands for an edge from each version in it. It is drawn once, from the oldest.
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
    /// The channels of a package, by name.
    pub fn all(package: &Package) -> Vec<Self> {
        let parsed = olm_resolve::Package::new("", package);
        let versions = parsed.releases().map(|release| (release.name.as_str(), &release.version)).collect();
        let channels = package.channels.iter().sorted_by_key(|channel| &channel.name);
        channels.map(|channel| Self::new(package, channel, &versions)).collect()
    }

    /// `versions` is by bundle name. An edge from a bundle that the catalog lacks is left out.
    fn new(package: &Package, source: &olm_fbc::Channel, versions: &HashMap<&str, &Version>) -> Self {
        let entries =
            source.entries.iter().filter_map(|entry| Some((*versions.get(entry.name.as_str())?, entry)));
        let entries: Vec<(&Version, &ChannelEntry)> =
            entries.sorted_by_key(|(version, _)| Reverse(*version)).collect();
        let mut edges = Vec::new();
        for (to, entry) in &entries {
            let edge = |from: &Version, kind, range| Edge {
                from: from.to_string(),
                to: to.to_string(),
                kind,
                range,
            };
            let replaces = entry.replaces.iter().map(|name| (name, EdgeKind::Replaces));
            let named = replaces.chain(entry.skips.iter().map(|name| (name, EdgeKind::Skips)));
            edges.extend(
                named.filter_map(|(name, kind)| Some(edge(versions.get(name.as_str())?, kind, None))),
            );
            if let Some(range) =
                entry.skip_range.as_ref().and_then(|range| range.parse::<CatalogRange>().ok())
            {
                let oldest =
                    entries.iter().rev().find(|(from, _)| from != to && range.contains(from.number()));
                edges.extend(
                    oldest.map(|(from, _)| edge(from, EdgeKind::SkipRange, entry.skip_range.clone())),
                );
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
