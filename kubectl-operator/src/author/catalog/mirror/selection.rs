//! Chooses the bundles of a mirror: those asked for, the upgrade paths between them, and what they require.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use olm_fbc::{Blob, Channel, ChannelEntry, Deprecation, Package, schema};
use olm_resolve::{Providers, Release, SpecRange};
use serde_json::Value;

use crate::author::catalog::edit::member;
use crate::terminal::{count, note};

/// `NAME[/CHANNEL][@VERSIONS]`.
#[derive(Clone, Debug)]
pub struct Selector {
    text: String,
    package: String,
    channel: Option<String>,
    versions: Versions,
}

#[derive(Clone, Debug)]
enum Versions {
    All,
    Latest,
    Range(SpecRange),
}

impl FromStr for Selector {
    type Err = olm_resolve::RangeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, versions) = match text.split_once('@') {
            None => (text, Versions::All),
            Some((name, "latest")) => (name, Versions::Latest),
            Some((name, range)) => (name, Versions::Range(range.parse()?)),
        };
        let (package, channel) = name.split_once('/').map_or((name, None), |(a, b)| (a, Some(b.to_owned())));
        Ok(Self { text: text.to_owned(), package: package.to_owned(), channel, versions })
    }
}

pub struct Selection<'a>(BTreeMap<&'a str, Chosen<'a>>);

/// The part of one package that is taken.
struct Chosen<'a> {
    package: &'a Package,
    channels: BTreeSet<&'a str>,
    bundles: BTreeSet<String>,
}

impl<'a> Selection<'a> {
    pub fn new(packages: &'a [Package], selectors: &[Selector]) -> Result<Self> {
        let chosen = |package: &'a Package| {
            let mut chosen = Chosen { package, channels: BTreeSet::new(), bundles: BTreeSet::new() };
            if selectors.is_empty() {
                chosen.bundles.extend(package.bundles.iter().map(|bundle| bundle.name.clone()));
            }
            (package.name.as_str(), chosen)
        };
        let mut selection = Self(packages.iter().map(chosen).collect());
        if !selectors.is_empty() {
            let graphs: BTreeMap<_, _> =
                packages.iter().map(|it| (&*it.name, olm_resolve::Package::new("", it))).collect();
            for selector in selectors {
                let known = selection.0.get_mut(&*selector.package).zip(graphs.get(&*selector.package));
                let (chosen, graph) =
                    known.with_context(|| format!("the catalog has no package {:?}", selector.package))?;
                chosen.select(selector, graph)?;
            }
            selection.complete(&graphs);
        }
        selection.0.retain(|_, chosen| !chosen.bundles.is_empty());
        Ok(selection)
    }

    /// A bundle that fills a path may have requirements, and one that meets them may need a path.
    fn complete(&mut self, graphs: &BTreeMap<&str, olm_resolve::Package>) {
        let (providers, mut served, mut unmet) =
            (Providers::new(graphs.values()), HashSet::new(), BTreeSet::new());
        loop {
            self.0.values_mut().zip(graphs.values()).for_each(|(chosen, graph)| chosen.join_heads(graph));
            let all = graphs.values().flat_map(olm_resolve::Package::releases);
            let fresh = all.filter(|it| self.has(it) && served.insert((&it.package, &it.name))).collect_vec();
            if fresh.is_empty() {
                return unmet.iter().for_each(|warning: &String| note!("warning: {warning}"));
            }
            for release in fresh {
                for need in providers.needs(release) {
                    match need.providers.first() {
                        _ if need.providers.iter().any(|provider| self.has(provider)) => {}
                        Some(best) => {
                            self.0.get_mut(&*best.package).into_iter().for_each(|it| it.take(&best.name))
                        }
                        None => drop(unmet.insert(format!(
                            "{} needs {}, which this catalog lacks",
                            release.package, need.what
                        ))),
                    }
                }
            }
        }
    }

    fn has(&self, release: &Release) -> bool {
        self.0.get(&*release.package).is_some_and(|chosen| chosen.bundles.contains(&release.name))
    }

    pub fn summary(&self) -> String {
        let bundles = self.0.values().map(|chosen| chosen.bundles.len()).sum();
        format!("{} of {}", count(bundles, "bundle"), count(self.0.len(), "package"))
    }

    /// The images of the bundles, and those that they run, as written.
    pub fn images(&self) -> impl Iterator<Item = &str> {
        let bundles =
            self.0.values().flat_map(|it| it.package.bundles.iter().filter(|b| it.bundles.contains(&b.name)));
        let images = bundles.flat_map(|it| it.related_images.iter().map(|it| &it.image).chain([&it.image]));
        images.map(String::as_str).filter(|image| !image.is_empty())
    }

    /// What is left of a blob. Fields and schemas that OLM doesn't know stay.
    pub fn prune(&self, blob: Blob) -> Result<Option<Blob>> {
        let Some(chosen) = self.0.get(blob.owner()) else {
            return Ok(blob.owner().is_empty().then_some(blob));
        };
        let edit = |key: &str, change: &dyn Fn(&mut Value)| {
            let mut value = serde_json::from_slice(&blob.json)?;
            change(member(&mut value, key));
            Ok(Some(Blob::of(&value)?))
        };
        let retain = |keep: &dyn Fn(&Blob) -> bool| {
            let keep = |entry: &Value| Blob::of(entry).is_ok_and(|entry| keep(&entry));
            edit("entries", &|entries| entries.as_array_mut().into_iter().for_each(|it| it.retain(keep)))
        };
        match blob.schema.as_str() {
            schema::PACKAGE => edit("defaultChannel", &|name| *name = chosen.default_channel().into()),
            schema::CHANNEL if !chosen.channels.contains(&*blob.name) => Ok(None),
            schema::CHANNEL => retain(&|entry| chosen.bundles.contains(&entry.name)),
            schema::BUNDLE if !chosen.bundles.contains(&blob.name) => Ok(None),
            schema::DEPRECATIONS => retain(&|entry| {
                entry.decode().is_ok_and(|Deprecation { reference, .. }| match reference.schema.as_str() {
                    schema::CHANNEL => chosen.channels.contains(&*reference.name),
                    schema::BUNDLE => chosen.bundles.contains(&reference.name),
                    _ => true,
                })
            }),
            _ => Ok(Some(blob)),
        }
    }
}

impl Chosen<'_> {
    fn select(&mut self, selector: &Selector, graph: &olm_resolve::Package) -> Result<()> {
        let mut found = false;
        let names = self.package.channels.iter().map(|channel| channel.name.as_str());
        for channel in names.filter(|name| selector.channel.as_deref().is_none_or(|it| it == *name)) {
            let mut members = graph.channel(channel);
            match &selector.versions {
                Versions::All => {}
                Versions::Latest => members = Vec::from_iter(members.pop()),
                Versions::Range(range) => members.retain(|it| range.contains(it.version.number())),
            }
            found |= !members.is_empty();
            self.channels.extend(members.first().map(|_| channel));
            self.bundles.extend(members.iter().map(|release| release.name.clone()));
        }
        let channels = self.package.channels.iter().map(|channel| &channel.name).join(", ");
        ensure!(found, "no bundle matches {:?}; the package's channels are {channels}", selector.text);
        Ok(())
    }

    /// Takes a dependency, with one channel that has it: a chosen one, the default, or any.
    fn take(&mut self, bundle: &str) {
        let having = self.package.channels.iter().filter(|it| it.entries.iter().any(|it| it.name == bundle));
        let names = having.map(|channel| channel.name.as_str());
        let best =
            names.max_by_key(|name| (self.channels.contains(name), *name == self.package.default_channel));
        self.channels.extend(best);
        self.bundles.insert(bundle.to_owned());
    }

    /// Follows edges from the oldest loose end of each channel, until all that is taken leads to one head.
    fn join_heads(&mut self, graph: &olm_resolve::Package) {
        for channel in self.package.channels.iter().filter(|it| self.channels.contains(&*it.name)) {
            let ages: BTreeMap<_, _> =
                graph.channel(&channel.name).iter().map(|it| &it.name).zip(0..).collect();
            let oldest_first = channel.entries.iter().filter(|it| ages.contains_key(&it.name));
            let oldest_first = oldest_first.sorted_by_key(|entry| ages.get(&entry.name)).collect_vec();
            loop {
                let taken = oldest_first.iter().filter(|it| self.bundles.contains(&it.name));
                let taken = Channel { entries: taken.map(|&it| it.clone()).collect(), ..Channel::default() };
                let heads = taken.heads().collect_vec();
                let successor = |head: &&ChannelEntry| {
                    oldest_first.iter().find(|it| it.replaces.iter().chain(&it.skips).contains(&head.name))
                };
                match heads.iter().find_map(successor) {
                    Some(next) if heads.len() > 1 && self.bundles.insert(next.name.clone()) => {}
                    _ => break,
                }
            }
        }
    }

    fn default_channel(&self) -> &str {
        let own = self.package.default_channel.as_str();
        self.channels.get(own).or(self.channels.last()).copied().unwrap_or(own)
    }
}
