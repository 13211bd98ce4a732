//! Which of a package's bundles comes later than another.
//!
//! That is a matter of version, unless a bundle `replaces` one with a higher version. The hotfix 0.5.0-1 sorts
//! below 0.5.0, as any prerelease does. If it replaces 0.5.0, it ranks just above that, and still below 0.5.1.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;

use crate::package::Listing;
use crate::{Package, Release, Version};

/// The highest version on a bundle's chain of `replaces`, and how many edges after that the bundle comes.
type Position<'a> = (&'a Version, usize);

/// The order of a package's bundles in some channels.
#[derive(Default)]
pub(crate) struct Ranking<'a> {
    /// By name, the bundles that rank above their own version. In most packages there are none.
    raised: HashMap<&'a str, Position<'a>>,
}

impl<'a> Ranking<'a> {
    pub fn new(package: &'a Package, channels: &[String]) -> Self {
        let mut ranking = Self::default();
        if !package.replaces_downwards {
            return ranking;
        }
        let by_name: HashMap<_, _> = package.releases().map(|it| (it.name.as_str(), &**it)).collect();
        let edges = package.listings.iter().flat_map(|listing| {
            let replaced = listing.replaces(channels).filter_map(|name| by_name.get(name));
            replaced.map(|old| (old.name.as_str(), &*listing.release))
        });
        let edges = edges.collect_vec();
        let mut unvisited = edges.iter().counts_by(|(_, new)| new.name.as_str());
        let successors = edges.into_iter().into_group_map();
        // Each bundle is visited after all that it replaces. Those in a cycle never are, and keep their versions.
        let mut ready = by_name.into_values().filter(|it| !unvisited.contains_key(&*it.name)).collect_vec();
        let mut floors: HashMap<&str, Position> = HashMap::new();
        while let Some(release) = ready.pop() {
            let floor = floors.remove(&*release.name).filter(|floor| *floor.0 > release.version);
            ranking.raised.extend(floor.map(|floor| (release.name.as_str(), floor)));
            let (version, steps) = ranking.position(release);
            for &next in successors.get(&*release.name).into_iter().flatten() {
                let floor = floors.entry(&next.name).or_insert((version, steps + 1));
                *floor = (*floor).max((version, steps + 1));
                let left = unvisited.entry(&next.name).and_modify(|left| *left -= 1).or_default();
                ready.extend((*left == 0).then_some(next));
            }
        }
        ranking
    }

    /// Higher is later.
    pub fn position(&self, release: &'a Release) -> Position<'a> {
        self.raised.get(&*release.name).copied().unwrap_or((&release.version, 0))
    }

    /// Lower is better: not deprecated, and then latest.
    pub fn rank(&self, listing: &'a Listing) -> impl Ord + use<'a> {
        (listing.deprecated, Reverse((self.position(&listing.release), &listing.release.version)))
    }

    /// The package's listings, best first.
    pub fn sorted(&self, package: &'a Package) -> Vec<&'a Listing> {
        let mut listings = package.listings.iter().collect_vec();
        if !self.raised.is_empty() {
            listings.sort_by_cached_key(|listing| self.rank(listing));
        }
        listings
    }
}
