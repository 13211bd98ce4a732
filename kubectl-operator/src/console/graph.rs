//! Lays out a channel's upgrade graph: a row for each version, newest on top, with long runs folded.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use olm_resolve::{CatalogRange, Package, Version};

use crate::packages::{Channel, Edge, EdgeKind};

const ROW: usize = 40;
/// Where the dots are. Arcs swing out to the left of them.
const SPINE: usize = 84;
/// So many of the newest versions, and of the first steps of the path, are never folded.
const NEWEST: usize = 10;
/// Longer skips are drawn only to the newest version and on the path. They would hide all else.
const LONG: usize = 6;

pub struct Graph {
    pub rows: Vec<Row>,
    pub arcs: Vec<Arc>,
    pub height: usize,
    pub path: Option<Path>,
}

/// Where upgrades lead from one version.
pub struct Path {
    pub from: String,
    pub steps: Vec<String>,
    /// Whether they stop short of the version that the channel prefers.
    pub is_dead_end: bool,
}

pub struct Row {
    pub y: usize,
    /// None for a run of folded versions, and for all that are outside the channel.
    pub version: Option<String>,
    pub folded: usize,
    pub class: &'static str,
    /// Where else it is reached from: a range, or versions outside the channel.
    pub sources: String,
}

pub struct Arc {
    pub shape: String,
    pub class: &'static str,
}

impl Path {
    /// As resolution takes it.
    pub fn new(package: &Package, channel: &Channel, from: &str) -> Option<Self> {
        let (channels, start) =
            ([channel.name.clone()], package.releases().find(|it| it.version.to_string() == from)?);
        let steps = package.upgrades_from(start, &channels);
        let is_dead_end = package.preferred(&channels) != Some(steps.last().copied().unwrap_or(start));
        Some(Self {
            from: from.into(),
            steps: steps.iter().map(|it| it.version.to_string()).collect(),
            is_dead_end,
        })
    }

    pub fn end(&self) -> &str {
        self.steps.last().unwrap_or(&self.from)
    }
}

impl Graph {
    /// With `unfolded`, every version has a row.
    pub fn new(channel: &Channel, installed: Option<&str>, path: Option<Path>, unfolded: bool) -> Self {
        let way = path
            .iter()
            .flat_map(|it| [&it.from].into_iter().chain(&it.steps))
            .map(String::as_str)
            .collect_vec();
        let marked: HashSet<_> =
            way.iter().take(NEWEST).chain(way.last()).copied().chain(installed).collect();
        let own: HashSet<_> = channel.versions.iter().map(String::as_str).collect();
        let arriving = channel.edges.iter().into_group_map_by(|it| it.to.as_str());
        let edges_to = |version: &str| arriving.get(version).into_iter().flatten();
        let sources = |version| {
            let outside = |edge: &&Edge| {
                edge.range.clone().or_else(|| (!own.contains(&*edge.from)).then(|| edge.from.clone()))
            };
            edges_to(version).filter_map(outside).unique().join(", ")
        };
        let class = |version: &str| match () {
            () if installed == Some(version) => "installed",
            () if way.contains(&version) => "on-path",
            () => "",
        };
        let unfolded = unfolded || channel.versions.len() <= NEWEST + 3;
        let (mut rows, mut places) = (Vec::<Row>::new(), HashMap::new());
        // A path may begin in another channel.
        let guest = way.first().copied().filter(|it| !own.contains(it));
        for (place, version) in channel.versions.iter().map(String::as_str).chain(guest).enumerate() {
            let y = rows.len() * ROW + ROW / 2;
            match rows.last_mut() {
                _ if unfolded || place < NEWEST || marked.contains(version) => {
                    rows.push(Row {
                        y,
                        version: Some(version.into()),
                        folded: 0,
                        class: class(version),
                        sources: sources(version),
                    });
                }
                // Only a chain is folded into one row, or a line through it would join what no edge does.
                Some(run)
                    if run.version.is_none()
                        && edges_to(&channel.versions[place - 1]).any(|it| leaves(it, version)) =>
                {
                    run.folded += 1
                }
                _ => rows.push(Row { y, version: None, folded: 1, class: "folded", sources: String::new() }),
            }
            places.insert(version, rows.len() - 1);
        }
        let elsewhere = rows.len();
        let oldest: HashMap<_, _> =
            channel.versions.iter().map(|it| (places[it.as_str()], it.as_str())).collect();
        let edges = channel.edges.iter().filter_map(|edge| {
            let (from, to) = (places.get(&*edge.from).copied().unwrap_or(elsewhere), *places.get(&*edge.to)?);
            let class = if edge.kind == EdgeKind::Replaces { "replaces" } else { "skips" };
            let is_drawn =
                oldest[&to] == edge.to && (class == "replaces" || to == 0 || from.abs_diff(to) <= LONG);
            is_drawn.then_some((from, to, class))
        });
        let steps = way
            .iter()
            .tuple_windows()
            .filter_map(|(from, to)| Some((*places.get(from)?, *places.get(to)?, "on-path")));
        let arcs = edges.chain(steps).filter(|(from, to, _)| from != to).unique().collect_vec();
        if arcs.iter().any(|(from, ..)| *from == elsewhere) {
            rows.push(Row {
                y: elsewhere * ROW + ROW / 2,
                version: None,
                folded: 0,
                class: "outside",
                sources: String::new(),
            });
        }
        let arcs = arcs.into_iter().map(|(from, to, class)| Arc { shape: shape(from, to), class }).collect();
        Self { height: rows.len() * ROW, rows, arcs, path }
    }
}

/// Whether an edge can be taken from this version.
fn leaves(edge: &Edge, version: &str) -> bool {
    let range = edge.range.as_ref().and_then(|it| it.parse::<CatalogRange>().ok());
    edge.from == version
        || range.zip(version.parse::<Version>().ok()).is_some_and(|(range, it)| range.contains(it.number()))
}

fn shape(from: usize, to: usize) -> String {
    let [start, end] = [from, to].map(|row| row * ROW + ROW / 2);
    let span = from.abs_diff(to) - 1;
    let x = SPINE as isize - (110 * span / (span + 2)) as isize;
    format!("M{SPINE} {start}C{x} {start} {x} {end} {SPINE} {end}")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Of the versions 1.0.0, 1.1.0 and so on, each of which replaces the one before unless `edit` says otherwise.
    fn graph(length: usize, edit: impl Fn(usize, &mut Value), from: &str, unfolded: bool) -> Graph {
        let name = |minor: usize| format!("kite.v1.{minor}.0");
        let mut entries = (0..length)
            .map(|it| json!({"name": name(it), "replaces": it.checked_sub(1).map(name)}))
            .collect_vec();
        entries.iter_mut().enumerate().for_each(|(minor, entry)| edit(minor, entry));
        let bundle = |minor| {
            let property = json!({"type": "olm.package", "value": {"packageName": "kite", "version": format!("1.{minor}.0")}});
            json!({"schema": "olm.bundle", "package": "kite", "name": name(minor), "image": "a", "properties": [property]})
        };
        let channel =
            json!({"schema": "olm.channel", "package": "kite", "name": "stable", "entries": entries});
        let lines = (0..length).map(bundle).chain([channel]).join("\n");
        let package = olm_fbc::Package::from_lines("kite", lines.as_bytes()).unwrap();
        let channel = Channel::all(&package).remove(0);
        Graph::new(&channel, Some(from), Path::new(&Package::new("", &package), &channel, from), unfolded)
    }

    #[test]
    fn five_hundred_versions_fold_around_the_installed_one() {
        let folded = graph(500, |_, _| {}, "1.100.0", false);
        assert!(folded.rows.len() < 25);
        assert_eq!(folded.rows.iter().map(|row| row.folded.max(1)).sum::<usize>(), 500);
        let installed = folded.rows.iter().find(|row| row.class == "installed");
        assert_eq!(installed.and_then(|row| row.version.as_deref()), Some("1.100.0"));
        assert_eq!(folded.path.map(|it| (it.steps.len(), it.is_dead_end)), Some((399, false)));
        assert_eq!(graph(500, |_, _| {}, "1.499.0", true).rows.len(), 500);
    }

    #[test]
    fn the_path_takes_a_skip_range_from_any_version_in_it() {
        let skip =
            |minor, entry: &mut Value| entry["skipRange"] = json!((minor == 4).then_some(">=1.0.0 <1.4.0"));
        assert_eq!(graph(6, skip, "1.1.0", false).path.unwrap().steps, ["1.4.0", "1.5.0"]);
    }

    #[test]
    fn no_line_leads_through_a_fold_where_no_edge_does() {
        let broken =
            graph(30, |minor, entry| drop((minor == 9).then(|| entry["replaces"].take())), "1.29.0", false);
        let folds =
            broken.rows.iter().filter(|row| row.version.is_none()).map(|row| row.folded).collect_vec();
        assert_eq!((folds, broken.arcs.len()), (vec![11, 9], 10));
    }
}
