//! Paths of several upgrade edges.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::iter::successors;
use std::ops::Range;

use itertools::Itertools;

use crate::Release;
use crate::package::Listing;

/// How many paths of several edges are kept as alternatives. Each can be as long as the channel.
const MAX_PATHS: usize = 256;

/// Listings to install one after the other. Never empty.
pub(crate) type Path<'a> = Vec<&'a Listing>;

/// The listings that may be passed through, and the channels whose edges join them.
///
/// With a `skipRange` on each version, the number of edges is the square of the number of versions. So edges are
/// never listed: the nodes are sorted by version, which makes the sources of a `skipRange` a few ranges of nodes.
pub(crate) struct UpgradeGraph<'a> {
    /// Newest first.
    nodes: Vec<&'a Listing>,
    best_first: Vec<usize>,
    by_name: HashMap<&'a str, usize>,
    channels: &'a [String],
}

impl<'a> UpgradeGraph<'a> {
    /// The listings come best first.
    pub fn new(listings: Vec<&'a Listing>, channels: &'a [String]) -> Self {
        let mut ranked = listings.into_iter().enumerate().collect_vec();
        ranked.sort_by_key(|(_, listing)| Reverse(&listing.release.version));
        let best_first = (0..ranked.len()).sorted_by_key(|&node| ranked[node].0).collect();
        let nodes = ranked.into_iter().map(|(_, listing)| listing).collect_vec();
        let by_name = nodes.iter().enumerate().map(|(node, it)| (it.release.name.as_str(), node)).collect();
        Self { nodes, best_first, by_name, channels }
    }

    /// The nodes that this one [follows](Listing::follows).
    fn sources(&self, node: usize) -> Vec<Range<usize>> {
        let listing = self.nodes[node];
        let named = listing.supersedes(self.channels).filter_map(|name| self.by_name.get(name));
        let lower = self.nodes.partition_point(|it| it.release.version >= listing.release.version);
        let ranges = listing.skip_ranges(self.channels);
        let spans =
            ranges.flat_map(|range| range.spans(&self.nodes[lower..], |&it| it.release.version.number()));
        named
            .map(|&from| from..from + 1)
            .chain(spans.map(|span| lower + span.start..lower + span.end))
            .collect()
    }

    /// For each first step from `start` that is no destination or leads on to a better one, a shortest path to
    /// the best destination that it leads to.
    pub fn paths_towards(&self, start: &Release, is_destination: impl Fn(&Listing) -> bool) -> Vec<Path<'a>> {
        let mut next: Vec<Option<usize>> = vec![None; self.nodes.len()];
        let mut unreached: BTreeSet<_> = (0..self.nodes.len()).collect();
        let mut reached = Vec::new();
        // A breadth-first search backwards from each destination, so that better ones claim nodes first.
        for &destination in self.best_first.iter().filter(|&&node| is_destination(self.nodes[node])) {
            let mut frontier = VecDeque::from_iter(unreached.take(&destination));
            while let Some(to) = frontier.pop_front() {
                reached.push(to);
                let mut sources = Vec::new();
                for span in self.sources(to) {
                    sources.extend(unreached.extract_if(span, |_| true));
                }
                sources.sort_by_key(|&from| (self.nodes[from].deprecated, from));
                sources.iter().for_each(|&from| next[from] = Some(to));
                frontier.extend(sources);
            }
        }
        reached.retain(|&node| next[node].is_some() && self.nodes[node].follows(start, self.channels));
        let path = |first| successors(Some(first), |&node| next[node]).map(|node| self.nodes[node]).collect();
        reached.into_iter().take(MAX_PATHS).map(path).collect()
    }

    /// A shortest path to each listing that is at most `limit` edges from `start`, through listings that are
    /// `passable`.
    pub fn paths_from(
        &self,
        start: &Release,
        limit: usize,
        passable: impl Fn(&Listing) -> bool,
    ) -> Vec<Path<'a>> {
        let (mut level, mut unreached): (Vec<_>, Vec<_>) =
            self.best_first.iter().partition(|&&node| self.nodes[node].follows(start, self.channels));
        let (mut previous, mut reached) = (vec![None; self.nodes.len()], level.clone());
        for _ in 1..limit {
            let stops = level.into_iter().filter(|&node: &usize| passable(self.nodes[node]));
            let (deprecated, sound): (BTreeSet<_>, BTreeSet<_>) =
                stops.partition(|&node| self.nodes[node].deprecated);
            if sound.is_empty() && deprecated.is_empty() {
                break;
            }
            let is_next = |node: &mut usize| {
                let sources = self.sources(*node);
                let newest = |stops: &BTreeSet<usize>| {
                    sources.iter().filter_map(|span| stops.range(span.clone()).next()).min().copied()
                };
                previous[*node] = newest(&sound).or_else(|| newest(&deprecated));
                previous[*node].is_some()
            };
            level = unreached.extract_if(.., is_next).collect();
            reached.extend(&level);
        }
        let path = |end| {
            let mut path =
                successors(Some(end), |&node| previous[node]).map(|node| self.nodes[node]).collect_vec();
            path.reverse();
            path
        };
        reached.into_iter().map(path).collect()
    }
}
