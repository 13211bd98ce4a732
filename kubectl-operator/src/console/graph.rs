//! Lays out a channel's upgrade graph: a row for each version, newest on top, with long runs folded.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use olm_resolve::{CatalogRange, Version};

use crate::packages::{Channel, EdgeKind};

const ROW: usize = 34;
/// Where the dots are. Arcs swing out to the left of them.
const SPINE: usize = 84;
/// So many of the newest versions, and of the first steps from the installed one, are never folded.
const NEWEST: usize = 10;
/// Longer skips are drawn only to the newest version and on the path. They would hide all else.
const LONG: usize = 6;

pub struct Graph {
    pub rows: Vec<Row>,
    pub arcs: Vec<Arc>,
    pub height: usize,
    /// The versions that upgrades pass through, after the installed one.
    pub path: Vec<String>,
}

pub struct Row {
    pub y: usize,
    /// None for a run of folded versions.
    pub version: Option<String>,
    pub folded: usize,
    pub class: &'static str,
    pub range: Option<String>,
}

pub struct Arc {
    pub shape: String,
    pub class: &'static str,
}

impl Graph {
    /// The version `shown` is never folded, and with `unfolded` none is.
    pub fn new(channel: &Channel, installed: Option<&str>, shown: &str, unfolded: bool) -> Self {
        let path = installed.map(|from| path(channel, from)).unwrap_or_default();
        let marked: HashSet<_> =
            path.iter().take(NEWEST).map(String::as_str).chain(installed).chain([shown]).collect();
        let ranges: HashMap<_, _> =
            channel.edges.iter().filter_map(|it| Some((&it.to, it.range.as_ref()?))).collect();
        let unfolded = unfolded || channel.versions.len() <= NEWEST + 3;
        let (mut rows, mut places) = (Vec::<Row>::new(), HashMap::new());
        for (place, version) in channel.versions.iter().enumerate() {
            let y = rows.len() * ROW + ROW / 2;
            let visible = unfolded || place < NEWEST || marked.contains(version.as_str());
            match rows.last_mut() {
                _ if visible => {
                    let on_path = if path.contains(version) { "on-path" } else { "" };
                    let class = if installed == Some(version) { "installed" } else { on_path };
                    let range = ranges.get(version).map(ToString::to_string);
                    rows.push(Row { y, version: Some(version.clone()), folded: 0, class, range });
                }
                Some(run) if run.version.is_none() => run.folded += 1,
                _ => rows.push(Row { y, version: None, folded: 1, class: "folded", range: None }),
            }
            places.insert(version.as_str(), rows.len() - 1);
        }
        let between = |from: &str, to: &str, class| Some((*places.get(from)?, *places.get(to)?, class));
        let edges = channel.edges.iter().filter_map(|edge| {
            between(&edge.from, &edge.to, if edge.kind == EdgeKind::Replaces { "replaces" } else { "skips" })
        });
        let edges =
            edges.filter(|&(from, to, class)| class == "replaces" || to == 0 || from.abs_diff(to) <= LONG);
        let steps = installed.into_iter().chain(path.iter().map(String::as_str)).tuple_windows();
        let steps = steps.filter_map(|(from, to)| between(from, to, "on-path"));
        let arcs = edges.chain(steps).filter(|(from, to, _)| from != to).unique();
        let arcs = arcs.map(|(from, to, class)| Arc { shape: shape(from, to), class }).collect();
        Self { height: rows.len() * ROW, rows, arcs, path }
    }
}

fn shape(from: usize, to: usize) -> String {
    let [start, end] = [from, to].map(|row| row * ROW + ROW / 2);
    let span = from.abs_diff(to) - 1;
    let x = SPINE as isize - (110 * span / (span + 2)) as isize;
    format!("M{SPINE} {start}C{x} {start} {x} {end} {SPINE} {end}")
}

/// From each version, goes to the newest that an edge leads to.
fn path(channel: &Channel, installed: &str) -> Vec<String> {
    let edges = channel.edges.iter().filter_map(|edge| {
        let range = edge.range.as_ref().and_then(|it| it.parse::<CatalogRange>().ok());
        Some((edge, edge.to.parse::<Version>().ok()?, range))
    });
    let (edges, mut path) = (edges.collect_vec(), Vec::new());
    let Ok(mut at) = installed.parse::<Version>() else { return path };
    loop {
        let name = path.last().map_or(installed, String::as_str);
        let next = edges.iter().find(|(edge, to, range)| {
            *to > at && (edge.from == name || range.as_ref().is_some_and(|it| it.contains(at.number())))
        });
        let Some((edge, to, _)) = next else { return path };
        at = to.clone();
        path.push(edge.to.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::packages::Edge;

    fn chain(length: usize) -> Channel {
        let versions = (0..length).rev().map(|minor| format!("1.{minor}.0")).collect_vec();
        let edge = |(to, from): (&String, &String)| Edge {
            from: from.clone(),
            to: to.clone(),
            kind: EdgeKind::Replaces,
            range: None,
        };
        let edges = versions.iter().tuple_windows().map(edge).collect();
        Channel { name: "stable".into(), versions, edges, deprecation: None }
    }

    #[test]
    fn five_hundred_versions_fold_around_the_installed_one() {
        let graph = Graph::new(&chain(500), Some("1.100.0"), "1.499.0", false);
        assert!(graph.rows.len() < 25);
        assert_eq!(graph.rows.iter().map(|row| row.folded.max(1)).sum::<usize>(), 500);
        let installed = graph.rows.iter().find(|row| row.class == "installed");
        assert_eq!(installed.and_then(|row| row.version.as_deref()), Some("1.100.0"));
        assert_eq!(graph.path.len(), 399);
        assert_eq!(Graph::new(&chain(500), None, "1.499.0", true).rows.len(), 500);
    }

    #[test]
    fn the_path_takes_a_skip_range_from_any_version_in_it() {
        let mut channel = chain(6);
        let range = Some(">=1.0.0 <1.4.0".into());
        channel
            .edges
            .insert(1, Edge { from: "1.0.0".into(), to: "1.4.0".into(), kind: EdgeKind::SkipRange, range });
        assert_eq!(path(&channel, "1.1.0"), ["1.4.0", "1.5.0"]);
        assert!(path(&channel, "1.5.0").is_empty());
    }
}
