//! The extensions with their dependencies and integrations, as a picture, and the integrations that could be made.

use std::collections::{BTreeMap, HashMap};

use askama::Template;
use axum::extract::State;
use itertools::Itertools;
use olm_api::{ClusterExtension, keys};
use olm_plan::Reads;

use super::Shared;
use super::access::denial;
use super::installed::Extension;
use super::page::{Badge, Reply, link, show};
use crate::extensions::integrations::{Link, Side, declarations, links, matches};
use crate::planning::Planner;
use crate::terminal::brief;

const WIDTH: usize = 216;
const HEIGHT: usize = 48;
const COLUMN: usize = WIDTH + 72;
const ROW: usize = HEIGHT + 22;

struct Node {
    name: String,
    label: String,
    version: String,
    health: Badge,
    x: usize,
    y: usize,
}

struct Arrow {
    shape: String,
    class: &'static str,
    title: String,
}

#[derive(Template)]
#[template(path = "connections.html")]
struct Page {
    nodes: Vec<Node>,
    arrows: Vec<Arrow>,
    size: (usize, usize),
    integrations: Vec<(Link, String)>,
    /// What each would do, and the address of its plan.
    suggestions: Vec<(String, String)>,
    names: Vec<String>,
    denial: Option<String>,
}

/// A column for each name, to the right of all that need it. In a cycle, one arrow points back.
fn columns<'a>(names: &[&'a String], links: &'a [Link]) -> HashMap<&'a String, usize> {
    let needing = links.iter().into_group_map_by(|it| &it.to);
    let (mut columns, mut left) = (HashMap::new(), names.to_vec());
    while !left.is_empty() {
        let before = |name| needing.get(name).into_iter().flatten().map(|it| columns.get(&it.from).copied());
        let name = left.remove(
            left.iter().position(|name| before(*name).all(|it: Option<usize>| it.is_some())).unwrap_or(0),
        );
        let column = before(name).flatten().map(|it| it + 1).max().unwrap_or(0);
        columns.insert(name, column);
    }
    columns
}

fn nodes(all: &BTreeMap<String, Extension>, links: &[Link]) -> Vec<Node> {
    let linked = links.iter().flat_map(|it| [&it.from, &it.to]).unique().collect_vec();
    let (mut places, mut filled) = (columns(&linked, links), HashMap::<usize, usize>::new());
    // Those without a link come last, and take the same room.
    let width = places.values().map(|it| it + 1).max().unwrap_or(3);
    let lone = all.keys().filter(|name| !places.contains_key(name)).collect_vec();
    let top = places.values().counts().into_values().max().unwrap_or(0);
    places.extend(lone.iter().enumerate().map(|(index, name)| (*name, index % width)));
    let node = |(index, name): (usize, &String)| {
        let (column, known) = (places[name], all.get(name));
        let row = filled.entry(column).or_default();
        *row = (*row).max(if index < linked.len() { 0 } else { top }) + 1;
        Node {
            name: name.clone(),
            label: brief(name, 22),
            version: known
                .and_then(|it| it.state.version.as_deref())
                .map(|it| brief(it, 12))
                .unwrap_or_default(),
            health: known.map_or_else(|| Badge::new("bad", "Missing"), Extension::health),
            x: column * COLUMN + 2,
            y: (*row - 1) * ROW + 2,
        }
    };
    linked.iter().copied().chain(lone).enumerate().map(node).collect()
}

fn arrow(link: &Link, nodes: &HashMap<&String, &Node>) -> Arrow {
    let (from, to) = (nodes[&link.from], nodes[&link.to]);
    // An integration lies a little below a dependency between the same two.
    let (class, drop) = if link.integration.is_some() { ("integration", 8) } else { ("dependency", 0) };
    let (start, end) = if from.x < to.x { (from.x + WIDTH, to.x - 2) } else { (from.x, to.x + WIDTH + 2) };
    let ([a, b], middle) = (
        [from, to].map(|it| it.y + HEIGHT / 2 - 4 + drop + usize::from(from.x >= to.x) * 8),
        start.midpoint(end),
    );
    let title = match &link.integration {
        Some(name) => format!("{} integrates with {}, as {name}", link.from, link.to),
        None => format!("{} depends on {}", link.from, link.to),
    };
    Arrow { shape: format!("M{start} {a}C{middle} {a} {middle} {b} {end} {b}"), class, title }
}

/// The endpoints that suit what a package requires and doesn't have yet.
fn suggestions(planner: &Planner, all: &BTreeMap<String, Extension>) -> Vec<(String, String)> {
    let side =
        |name: &String| (Side::from(name.as_str()), declarations(&planner.family(&keys::label_value(name))));
    let sides = all
        .keys()
        .map(side)
        .filter(|(_, it)| !it.provides.is_empty() || !it.requires.is_empty())
        .collect_vec();
    let mut found = Vec::new();
    for ((consumer, needs), (provider, offers)) in sides.iter().cartesian_product(&sides) {
        let (name, other) = (&consumer.extension, &provider.extension);
        let has = |wanted: &String| {
            all[name].state.resource.spec.customization.integrations.iter().any(|it| it.name == *wanted)
        };
        for it in matches((consumer, needs), (provider, offers)) {
            if name != other && !needs.requires.is_empty() && !has(&it.name) {
                let endpoint = it.endpoint.unwrap_or_default();
                let query = [
                    ("name", &**name),
                    ("kind", "integrate"),
                    ("integration", &it.name),
                    ("provider", other),
                    ("endpoint", &endpoint),
                ];
                found.push((
                    format!("{name} can take {endpoint} of {other}, as {}", it.name),
                    link("change", &query),
                ));
            }
        }
    }
    found
}

pub async fn page(State(console): Shared) -> Reply {
    let cluster = &console.cluster;
    let (planner, denial) =
        tokio::join!(Planner::new(cluster), denial::<ClusterExtension>(cluster, &["patch"], ""));
    let planner = planner?;
    let resources = planner
        .seen
        .members
        .keys()
        .filter_map(|name| Some((name.clone(), planner.snapshot(name).family.extension?)));
    let all: BTreeMap<_, _> =
        resources.map(|(name, it)| (name, Extension::new(ClusterExtension::clone(&it)))).collect();
    let links = all.values().flat_map(|it| links(&it.state.resource)).collect_vec();
    let nodes = nodes(&all, &links);
    let by_name = nodes.iter().map(|it| (&it.name, it)).collect();
    let undo = |it: &Link| {
        let query = [("name", &*it.from), ("kind", "undo"), ("integration", it.integration.as_ref()?)];
        Some((it.clone(), link("change", &query)))
    };
    show(&Page {
        arrows: links.iter().map(|it| arrow(it, &by_name)).collect(),
        size: nodes.iter().fold((0, 0), |(x, y), it| (x.max(it.x + WIDTH + 4), y.max(it.y + HEIGHT + 4))),
        integrations: links.iter().filter_map(undo).collect(),
        suggestions: suggestions(&planner, &all),
        names: all.into_keys().collect(),
        nodes,
        denial,
    })
}
