//! Questions about a whole catalog, without a cluster: what leads nowhere, and what nothing provides.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use crate::cel_rule::Meter;
use crate::package::Listing;
use crate::ranking::Ranking;
use crate::requirement::{Test, spans};
use crate::{Package, Query, Release, Trait};

impl Package {
    /// A channel's bundles, oldest first.
    pub fn channel(&self, channel: &str) -> Vec<&Release> {
        self.ascending(&[channel.to_owned()]).into_iter().map(|listing| &*listing.release).collect()
    }

    /// Those of `installed` that can neither upgrade within the channel, nor are its latest bundle.
    pub fn dead_ends<'a>(&self, channel: &str, mut installed: Vec<&'a Release>) -> Vec<&'a Release> {
        let channels = [channel.to_owned()];
        let (ranking, mut listings) = (Ranking::new(self, &channels), self.ascending(&channels));
        listings.sort_by_key(|listing| ranking.position(&listing.release));
        let replaced: HashSet<_> = listings.iter().flat_map(|listing| listing.replaces(&channels)).collect();
        let listed: HashSet<_> = listings.iter().map(|listing| &listing.release.name).collect();
        installed.retain(|from| {
            let is_passed = |it: &&Listing| ranking.position(&it.release) <= ranking.position(from);
            let (rest, later) = listings.split_at(listings.partition_point(is_passed));
            let is_latest =
                later.is_empty() && rest.last().is_some_and(|it| it.release.version == from.version);
            // A bundle that has left the channel gives way to its replacement, whatever the version.
            let is_replaced = !listed.contains(&from.name) && replaced.contains(&*from.name);
            !is_latest && !is_replaced && !later.iter().any(|listing| listing.follows(from, &channels))
        });
        installed
    }

    /// Why planning passes over some of its bundles, whatever the cluster.
    pub fn defects(&self) -> impl Iterator<Item = &String> {
        self.unreadable.iter().chain(self.releases().filter_map(|it| it.properties.defect.as_ref()))
    }

    fn ascending(&self, channels: &[String]) -> Vec<&Listing> {
        let listings = self.listings.iter().filter(|listing| listing.is_in(channels));
        listings.sorted_by_key(|listing| &listing.release.version).collect()
    }
}

/// The bundles of some packages, and which of them meet each other's requirements.
pub struct Providers<'a> {
    listings: Vec<&'a Listing>,
    /// For each test that some bundle sets, the places in `listings` of those that pass it, best first.
    passing: HashMap<&'a Test, Vec<Stretch>>,
}

/// Part of a list that all tests share which differ only in their range of versions.
type Stretch = (Arc<[usize]>, Range<usize>);

/// One requirement of a bundle.
pub struct Need<'a> {
    /// Reads as the object of "needs".
    pub what: String,
    /// The bundles that meet it: those of default channels first, and the newest of a package first.
    pub providers: Vec<&'a Release>,
}

impl<'a> Providers<'a> {
    /// Tries every requirement in `packages` on the bundles that might meet it.
    pub fn new(packages: impl IntoIterator<Item = &'a Package>) -> Self {
        let listings = packages.into_iter().flat_map(|package| &package.listings);
        let listings = listings.sorted_by_key(|it| (it.deprecated, !it.in_default_channel)).collect_vec();
        let mut index: HashMap<Query, Vec<usize>> = HashMap::new();
        for (at, Listing { release, .. }) in listings.iter().enumerate() {
            let apis = release.properties.provides.iter().cloned().map(Trait::Api);
            let labels = release.properties.labels.iter().cloned().map(Trait::Label);
            for query in
                apis.chain(labels).map(Query::Providers).chain([Query::Package(release.package.clone())])
            {
                index.entry(query).or_default().push(at);
            }
        }
        let all = (0..listings.len()).collect_vec();
        let found_by = |query: &Query| match query {
            Query::Providers(Trait::Property(_)) => all.as_slice(),
            _ => index.get(query).map_or(&[][..], Vec::as_slice),
        };
        let (mut passing, mut shared) = (HashMap::new(), HashMap::<_, Vec<Arc<[usize]>>>::new());
        for test in listings.iter().flat_map(|&listing| tests(&listing.release)) {
            passing.entry(test).or_insert_with(|| {
                let ((range, rest), release) = (test.split(), |at: &usize| &*listings[*at].release);
                let lists = shared.entry(rest).or_insert_with_key(|rest| {
                    let (leads, meter) = (test.leads(), Meter::new());
                    let candidates = leads.iter().flat_map(found_by).copied().sorted().dedup();
                    let usable = candidates.filter(|at| release(at).properties.defect.is_none());
                    let all = usable.filter(|at| rest.passes(release(at), &meter)).collect_vec();
                    all.chunk_by(|a, b| release(a).version >= release(b).version).map(Arc::from).collect()
                });
                let stretches = |list: &Arc<[usize]>| {
                    spans(range, list, release).into_iter().map(|span| (list.clone(), span)).collect_vec()
                };
                lists.iter().flat_map(stretches).collect()
            });
        }
        Self { listings, passing }
    }

    /// What one of these bundles requires of the others.
    pub fn needs(&self, release: &'a Release) -> impl Iterator<Item = Need<'a>> {
        tests(release).map(|test| Need {
            what: test.to_string(),
            providers: self.passing(test).map(|at| &*self.listings[at].release).collect(),
        })
    }

    /// The bundles that cannot be installed from these packages alone, each with the rest of a sentence
    /// about it. Requirements are followed to any depth, but not weighed against each other.
    pub fn unsatisfiable(&self) -> Vec<(&'a Release, String)> {
        let mut lost = self.listings.iter().map(|it| it.release.properties.defect.is_some()).collect_vec();
        let is_unmet = |test: &Test, lost: &[bool]| self.passing(test).all(|at| lost[at]);
        let mut spreading = true;
        while std::mem::take(&mut spreading) {
            for (at, listing) in self.listings.iter().enumerate() {
                if !lost[at] && tests(&listing.release).any(|test| is_unmet(test, &lost)) {
                    (lost[at], spreading) = (true, true);
                }
            }
        }
        let mut found = Vec::new();
        for release in self.listings.iter().map(|&listing| &*listing.release) {
            found.extend(
                release.properties.defect.iter().map(|why| (release, format!("is never chosen: {why}"))),
            );
            for test in tests(release).filter(|test| is_unmet(test, &lost)) {
                let why = match self.passing(test).next() {
                    Some(at) => format!(
                        "only bundles that lack something themselves, such as {},",
                        self.listings[at].release
                    ),
                    None => "no bundles".to_owned(),
                };
                found.push((release, format!("needs {test}, which {why} provide")));
            }
        }
        found
    }

    fn passing(&self, test: &Test) -> impl Iterator<Item = usize> {
        self.passing.get(test).into_iter().flatten().flat_map(|(list, span)| &list[span.clone()]).copied()
    }
}

fn tests(release: &Release) -> impl Iterator<Item = &Test> {
    release.properties.requires.iter().map(|requirement| &requirement.test)
}
