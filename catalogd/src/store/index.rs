//! Finds blobs by schema, package, name and what they provide, without reading them.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use itertools::{Either, Itertools};
use olm_fbc::schema;
use serde::{Deserialize, Serialize};

/// What a text on the heap takes beside its bytes.
const TEXT_OVERHEAD: usize = 32;

/// One blob. A key that it lacks is empty.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub schema: Arc<str>,
    pub package: Arc<str>,
    pub name: Arc<str>,
    /// Of its line, with the line feed.
    pub length: u64,
    #[serde(skip)]
    offset: u64,
}

impl Entry {
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.length
    }

    /// While an index is built, an entry is in its file's listing, in the catalog's, and in each order.
    fn weight(&self) -> usize {
        let keys = KEYS.iter().map(|key| size_of::<usize>() + TEXT_OVERHEAD + key(self).len());
        2 * size_of::<Self>() + keys.sum::<usize>()
    }
}

/// Something that a bundle can be looked up by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fact {
    /// It provides this API.
    Api { group: String, version: String, kind: String },
    /// It has this `olm.label`.
    Label(String),
    /// It has a property of this type.
    Property(String),
}

impl Fact {
    /// It is in two listings too, each a B-tree whose nodes may be half empty.
    fn weight(&self) -> usize {
        let texts = match self {
            Self::Api { group, version, kind } => {
                3 * TEXT_OVERHEAD + group.len() + version.len() + kind.len()
            }
            Self::Label(text) | Self::Property(text) => TEXT_OVERHEAD + text.len(),
        };
        2 * (2 * size_of::<(Self, Vec<usize>)>() + TEXT_OVERHEAD + texts)
    }
}

/// A position in a list that grows by doubling, in two listings.
const HOLDER_WEIGHT: usize = 4 * size_of::<usize>();

/// The blobs of a file or of a whole catalog, in order. This is the part of an index that is saved.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    entries: Vec<Entry>,
    #[serde(with = "pairs")]
    facts: BTreeMap<Fact, Vec<usize>>,
    #[serde(skip)]
    weight: usize,
}

impl Listing {
    pub fn push(&mut self, schema: &str, package: &str, name: &str, length: u64) {
        let last = self.entries.last();
        let share = |text: &str, earlier: Option<&Arc<str>>| {
            earlier.filter(|earlier| ***earlier == *text).cloned().unwrap_or_else(|| text.into())
        };
        let entry = Entry {
            schema: share(schema, last.map(|last| &last.schema)),
            package: share(package, last.map(|last| &last.package)),
            name: name.into(),
            length,
            offset: 0,
        };
        self.weight += entry.weight();
        self.entries.push(entry);
    }

    /// Records a fact about the blob that was pushed last.
    pub fn add_fact(&mut self, fact: Fact) {
        let Some(position) = self.entries.len().checked_sub(1) else { return };
        let holders = self.facts.entry(fact).or_insert_with_key(|fact| {
            self.weight += fact.weight();
            Vec::new()
        });
        if holders.last() != Some(&position) {
            self.weight += HOLDER_WEIGHT;
            holders.push(position);
        }
    }

    pub fn append(&mut self, other: &Self) {
        let first = self.entries.len();
        self.entries.extend_from_slice(&other.entries);
        for (fact, holders) in &other.facts {
            self.facts.entry(fact.clone()).or_default().extend(holders.iter().map(|at| first + at));
        }
        self.weight += other.weight;
    }

    /// Roughly the bytes of memory that indexing these blobs takes.
    pub fn weight(&self) -> usize {
        self.weight
    }
}

/// Exact values that a blob must have.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filter<'a> {
    pub schema: Option<&'a str>,
    pub package: Option<&'a str>,
    pub name: Option<&'a str>,
}

impl<'a> Filter<'a> {
    /// For a package's own blob, and for those that belong to it.
    fn of_package(name: &'a str) -> [Self; 2] {
        let own = Self { schema: Some(schema::PACKAGE), name: Some(name), package: None };
        [own, Self { package: Some(name), ..Self::default() }]
    }
}

type Key = fn(&Entry) -> &str;
const KEYS: [Key; 3] = [|entry| &entry.schema, |entry| &entry.package, |entry| &entry.name];

#[derive(Debug)]
pub struct Index {
    listing: Listing,
    /// For each key, the entries' positions, sorted by that key and then by position.
    orders: [Vec<usize>; 3],
}

impl Index {
    pub fn new(mut listing: Listing) -> Self {
        listing.entries.shrink_to_fit();
        let mut offset = 0;
        for entry in &mut listing.entries {
            entry.offset = offset;
            offset += entry.length;
        }
        let entries = &listing.entries;
        let orders = KEYS.map(|key| (0..entries.len()).sorted_by_key(|&at| key(&entries[at])).collect());
        Self { listing, orders }
    }

    /// As [`Listing::weight`], which a stored listing does not remember.
    pub fn weight(&self) -> usize {
        let facts =
            self.listing.facts.iter().map(|(fact, holders)| fact.weight() + holders.len() * HOLDER_WEIGHT);
        self.listing.entries.iter().map(Entry::weight).chain(facts).sum()
    }

    /// The length of all the blobs together.
    pub fn length(&self) -> u64 {
        self.listing.entries.last().map_or(0, |last| last.range().end)
    }

    /// The blobs that pass the filter, in the catalog's order.
    pub fn select<'a, 'f>(&'a self, filter: &Filter<'f>) -> impl Iterator<Item = &'a Entry> + use<'a, 'f> {
        let entries = &self.listing.entries;
        let wanted = [filter.schema, filter.package, filter.name];
        let candidates = match self.narrowest(filter) {
            Some(positions) => Either::Left(positions.iter().map(|&at| &entries[at])),
            None => Either::Right(entries.iter()),
        };
        candidates.filter(move |entry| {
            KEYS.iter().zip(wanted).all(|(key, value)| value.is_none_or(|value| key(entry) == value))
        })
    }

    /// How many entries [`select`](Self::select) looks at.
    pub fn candidates(&self, filter: &Filter) -> usize {
        self.narrowest(filter).map_or(self.listing.entries.len(), <[_]>::len)
    }

    /// The positions that pass whichever of the filter's values the fewest have.
    fn narrowest(&self, filter: &Filter) -> Option<&[usize]> {
        let entries = &self.listing.entries;
        itertools::izip!(KEYS, &self.orders, [filter.schema, filter.package, filter.name])
            .filter_map(|(key, order, value)| {
                let value = value?;
                let rest = &order[order.partition_point(|&at| key(&entries[at]) < value)..];
                Some(&rest[..rest.partition_point(|&at| key(&entries[at]) == value)])
            })
            .min_by_key(|positions| positions.len())
    }

    /// How many entries [`package`](Self::package) looks at.
    pub fn package_candidates(&self, name: &str) -> usize {
        Filter::of_package(name).iter().map(|filter| self.candidates(filter)).sum()
    }

    /// A package's own blob and all that belong to it, in the catalog's order.
    pub fn package<'a, 'n>(&'a self, name: &'n str) -> impl Iterator<Item = &'a Entry> + use<'a, 'n> {
        let [own, members] = Filter::of_package(name).map(|filter| self.select(&filter));
        own.merge_by(members, |a, b| a.offset <= b.offset).dedup_by(|a, b| a.offset == b.offset)
    }

    /// The names of the packages, sorted.
    pub fn packages(&self) -> impl Iterator<Item = &str> {
        let blobs = self.select(&Filter { schema: Some(schema::PACKAGE), ..Filter::default() });
        blobs.map(|entry| &*entry.name).filter(|name| !name.is_empty()).sorted_unstable().dedup()
    }

    /// The bundles of which some wanted fact holds, in the catalog's order.
    pub fn holders(&self, wanted: impl Fn(&Fact) -> bool) -> impl Iterator<Item = &Entry> {
        let holders = self.listing.facts.iter().filter(|(fact, _)| wanted(fact)).flat_map(|(_, at)| at);
        holders.sorted_unstable().dedup().filter_map(|&at| self.listing.entries.get(at))
    }
}

/// JSON has only strings for keys.
mod pairs {
    use serde::{Deserializer, Serializer};

    use super::{BTreeMap, Deserialize, Fact};

    type Facts = BTreeMap<Fact, Vec<usize>>;

    pub fn serialize<S: Serializer>(facts: &Facts, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(facts)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Facts, D::Error> {
        Vec::deserialize(deserializer).map(Facts::from_iter)
    }
}
