//! One package of one catalog, parsed once into the form that planning reads.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use olm_fbc::{Deprecation, schema};

use crate::ranking::Ranking;
use crate::requirement::Test;
use crate::{CatalogRange, Release};

/// A package's bundles, upgrade edges and deprecations.
#[derive(Debug)]
pub struct Package {
    /// Best first: not deprecated, then newest.
    pub(crate) listings: Vec<Listing>,
    /// What is wrong with the blobs that were left out.
    pub(crate) unreadable: Vec<String>,
    /// Whether some bundle replaces one of a higher version.
    pub(crate) replaces_downwards: bool,
    deprecations: Vec<Deprecation>,
}

/// A bundle's place in its package.
#[derive(Debug)]
pub(crate) struct Listing {
    pub release: Arc<Release>,
    pub deprecated: bool,
    pub in_default_channel: bool,
    entries: Vec<Entry>,
}

/// A bundle's entry in one channel.
#[derive(Debug)]
struct Entry {
    channel: Arc<str>,
    replaces: Option<String>,
    skips: Vec<String>,
    skip_range: Option<CatalogRange>,
}

/// The messages of the deprecation conditions. `None` means not deprecated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deprecations {
    /// For PackageDeprecated.
    pub package: Option<String>,
    /// For ChannelDeprecated.
    pub channel: Option<String>,
    /// For BundleDeprecated: about the installed bundle.
    pub bundle: Option<String>,
}

impl Deprecations {
    /// For Deprecated: all of the others.
    pub fn summary(&self) -> Option<String> {
        let messages = [&self.package, &self.channel, &self.bundle];
        messages.into_iter().flatten().cloned().reduce(|all, next| format!("{all}\n{next}"))
    }
}

impl Package {
    /// A bundle that can't be read is set aside, and doesn't hide the others.
    pub fn new(catalog: &str, source: &olm_fbc::Package) -> Self {
        let mut entries: HashMap<&str, Vec<Entry>> = HashMap::new();
        for channel in &source.channels {
            let name: Arc<str> = channel.name.as_str().into();
            for entry in &channel.entries {
                entries.entry(&entry.name).or_default().push(Entry {
                    channel: name.clone(),
                    replaces: entry.replaces.clone(),
                    skips: entry.skips.clone(),
                    // As upstream, which ignores a skipRange that doesn't parse.
                    skip_range: entry.skip_range.as_ref().and_then(|range| range.parse().ok()),
                });
            }
        }
        let references = source.deprecations.iter().map(|entry| &entry.reference);
        let deprecated: HashSet<_> =
            references.filter(|it| it.schema == schema::BUNDLE).map(|it| &it.name).collect();
        let mut unreadable = source.problems.iter().map(ToString::to_string).collect_vec();
        let mut listings = Vec::with_capacity(source.bundles.len());
        for bundle in &source.bundles {
            let mut entries = entries.remove(bundle.name.as_str()).unwrap_or_default();
            entries.shrink_to_fit();
            match Release::new(catalog, bundle) {
                Ok(release) => listings.push(Listing {
                    release: release.into(),
                    deprecated: deprecated.contains(&bundle.name),
                    in_default_channel: entries.iter().any(|entry| *entry.channel == source.default_channel),
                    entries,
                }),
                Err(error) => unreadable.push(format!("{} {:?}: {error}", schema::BUNDLE, bundle.name)),
            }
        }
        listings.sort_by(|a, b| a.rank().cmp(&b.rank()));
        let versions: HashMap<_, _> =
            listings.iter().map(|it| (&*it.release.name, &it.release.version)).collect();
        let replaces_downwards = listings.iter().any(|listing| {
            listing
                .replaces(&[])
                .any(|old| versions.get(old).is_some_and(|old| **old > listing.release.version))
        });
        Self { listings, unreadable, replaces_downwards, deprecations: source.deprecations.clone() }
    }

    /// Its bundles, best first: not deprecated, then newest.
    pub fn releases(&self) -> impl Iterator<Item = &Arc<Release>> {
        self.listings.iter().map(|listing| &listing.release)
    }

    /// The bundle that a first install from these channels takes, if the cluster suits it.
    pub fn preferred(&self, channels: &[String]) -> Option<&Arc<Release>> {
        Ranking::new(self, channels)
            .sorted(self)
            .into_iter()
            .find(|it| it.is_in(channels))
            .map(|it| &it.release)
    }

    /// The upgrades that follow one another from a bundle, by the edges of these channels alone. Each is the best
    /// successor, as under the default policy.
    pub fn upgrades_from(&self, start: &Release, channels: &[String]) -> Vec<&Arc<Release>> {
        let mut ranked = Ranking::new(self, channels).sorted(self);
        ranked.retain(|it| it.is_in(channels));
        let (mut path, mut from) = (Vec::new(), start);
        while let Some(place) =
            ranked.iter().position(|it| it.release.version == from.version || it.follows(from, channels))
            && ranked[place].release.version != from.version
        {
            path.push(&ranked[place].release);
            from = &ranked[place].release;
            ranked.truncate(place);
        }
        path
    }

    /// A package with no channel, edge or deprecation.
    pub(crate) fn of_one(release: Arc<Release>) -> Self {
        let listing = Listing { release, deprecated: false, in_default_channel: true, entries: Vec::new() };
        Self {
            listings: vec![listing],
            unreadable: Vec::new(),
            replaces_downwards: false,
            deprecations: Vec::new(),
        }
    }

    /// The packages that its best bundle requires by name. Planning is likely to ask for them next.
    pub fn likely_dependencies(&self) -> impl Iterator<Item = &str> {
        let requirements =
            self.listings.iter().take(1).flat_map(|listing| &listing.release.properties.requires);
        requirements.filter_map(|requirement| match &requirement.test {
            Test::Package(name, _) => Some(name.as_str()),
            _ => None,
        })
    }

    pub(crate) fn deprecations(&self, channels: &[String], installed: Option<&Release>) -> Deprecations {
        let messages = |schema: &str, concerns: &dyn Fn(&String) -> bool| {
            let entries =
                self.deprecations.iter().filter(|it| it.reference.schema == schema && !it.message.is_empty());
            let text = entries.filter(|it| concerns(&it.reference.name)).map(|it| &it.message).join("\n");
            (!text.is_empty()).then_some(text)
        };
        Deprecations {
            package: messages(schema::PACKAGE, &|_| true),
            channel: messages(schema::CHANNEL, &|name| channels.is_empty() || channels.contains(name)),
            bundle: messages(schema::BUNDLE, &|name| installed.is_some_and(|release| release.name == *name)),
        }
    }
}

impl Listing {
    /// Lower is better.
    pub fn rank(&self) -> impl Ord {
        (self.deprecated, Reverse(&self.release.version))
    }

    /// No channels means any channel, or none.
    pub fn is_in(&self, channels: &[String]) -> bool {
        channels.is_empty() || self.entries_in(channels).next().is_some()
    }

    pub fn channels(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| &*entry.channel)
    }

    pub fn shares_a_channel_with(&self, other: &Self) -> bool {
        self.entries.iter().any(|mine| other.entries.iter().any(|theirs| mine.channel == theirs.channel))
    }

    /// The names of the bundles that it replaces in these channels.
    pub fn replaces(&self, channels: &[String]) -> impl Iterator<Item = &str> {
        self.entries_in(channels).filter_map(|entry| entry.replaces.as_deref())
    }

    /// The names of the bundles that it replaces or skips in these channels.
    pub fn supersedes(&self, channels: &[String]) -> impl Iterator<Item = &str> {
        self.entries_in(channels)
            .flat_map(|entry| entry.replaces.iter().chain(&entry.skips))
            .map(String::as_str)
    }

    pub fn skip_ranges(&self, channels: &[String]) -> impl Iterator<Item = &CatalogRange> {
        self.entries_in(channels).filter_map(|entry| entry.skip_range.as_ref())
    }

    /// Whether an edge in these channels leads here. A `skipRange` only leads up: authors write `<2.0.0` on
    /// 1.1.0 without meaning it as the successor of 1.2.0.
    pub fn follows(&self, from: &Release, channels: &[String]) -> bool {
        self.supersedes(channels).any(|name| name == from.name)
            || self.release.version > from.version
                && self.skip_ranges(channels).any(|range| range.contains(from.version.number()))
    }

    fn entries_in(&self, channels: &[String]) -> impl Iterator<Item = &Entry> {
        self.entries
            .iter()
            .filter(|entry| channels.is_empty() || channels.iter().any(|name| *name == *entry.channel))
    }
}
