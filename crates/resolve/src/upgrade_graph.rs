//! Paths of several upgrade edges.

use std::collections::VecDeque;
use std::iter::successors;

use crate::Release;
use crate::package::Listing;

/// Listings to install one after the other. Never empty.
pub(crate) type Path<'a> = Vec<&'a Listing>;

/// The listings that may be passed through, and the channels whose edges join them.
pub(crate) struct UpgradeGraph<'a, 'c> {
    pub nodes: Vec<&'a Listing>,
    pub channels: &'c [String],
}

impl<'a> UpgradeGraph<'a, '_> {
    /// For each first step from `start`, a shortest path to the best destination that the step leads to.
    pub fn paths_towards(&self, start: &Release, is_destination: impl Fn(&Listing) -> bool) -> Vec<Path<'a>> {
        let mut next: Vec<Option<usize>> = vec![None; self.nodes.len()];
        let mut unreached: Vec<_> = (0..self.nodes.len()).collect();
        let mut reached = Vec::new();
        for destination in (0..self.nodes.len()).filter(|&node| is_destination(self.nodes[node])) {
            let Ok(place) = unreached.binary_search(&destination) else { continue };
            let mut frontier = VecDeque::from([unreached.remove(place)]);
            while let Some(to) = frontier.pop_front() {
                reached.push(to);
                let leads_here =
                    |from: &mut usize| self.nodes[to].follows(&self.nodes[*from].release, self.channels);
                for from in unreached.extract_if(.., leads_here) {
                    next[from] = Some(to);
                    frontier.push_back(from);
                }
            }
        }
        let first_steps = reached.into_iter().filter(|&node| self.nodes[node].follows(start, self.channels));
        first_steps
            .map(|first| successors(Some(first), |&node| next[node]).map(|n| self.nodes[n]).collect())
            .collect()
    }

    /// A shortest path to each listing that is at most `limit` edges from `start`, through listings that are
    /// `passable`.
    pub fn paths_from(
        &self,
        start: &Release,
        limit: usize,
        passable: impl Fn(&Listing) -> bool,
    ) -> Vec<Path<'a>> {
        let mut unreached = self.nodes.clone();
        let mut paths: Vec<Path> = unreached
            .extract_if(.., |node| node.follows(start, self.channels))
            .map(|node| vec![node])
            .collect();
        let mut extended = 0;
        while let Some(path) = paths.get(extended).filter(|path| path.len() < limit).cloned() {
            if let Some(end) = path.last().filter(|end| passable(end)) {
                let onward = unreached.extract_if(.., |node| node.follows(&end.release, self.channels));
                paths.extend(onward.map(|node| [&path[..], &[node]].concat()));
            }
            extended += 1;
        }
        paths
    }
}
