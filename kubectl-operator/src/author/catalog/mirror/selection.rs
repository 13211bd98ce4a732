//! Chooses the bundles of a mirror: those asked for, the upgrade paths between them, and what they require.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use olm_bundle::summarize;
use olm_fbc::{Blob, Channel, ChannelEntry, Deprecation, Package, schema};
use olm_resolve::{Providers, Release, SpecRange};
use serde_json::Value;

use crate::author::catalog::edit::member;
use crate::terminal::count;

/// How many bytes of a remark may be a list of versions.
const LISTED: usize = 200;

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

pub struct Selection<'a> {
    chosen: BTreeMap<&'a str, Chosen<'a>>,
    /// Where the result differs from what was asked for, and what its users will run into.
    pub remarks: Vec<String>,
}

/// The part of one package that is taken.
struct Chosen<'a> {
    package: &'a Package,
    channels: BTreeSet<&'a str>,
    bundles: BTreeSet<String>,
    /// The bundles that nobody named, but that a path or a requirement needs.
    extra: BTreeSet<String>,
    /// The channels that each bundle is in.
    homes: HashMap<&'a str, Vec<&'a str>>,
    /// Whether its paths have been filled in since it last changed.
    is_joined: bool,
    /// Replaces the package's own default channel, if that is not taken.
    default_channel: Option<&'a str>,
}

impl<'a> Selection<'a> {
    /// `earlier` is what the destination has. Where both have a package, upgrade paths lead from there.
    pub fn new(packages: &'a [Package], selectors: &[Selector], earlier: &[Package]) -> Result<Self> {
        let chosen = packages.iter().map(|package| (package.name.as_str(), Chosen::nothing_of(package)));
        let mut selection = Self { chosen: chosen.collect(), remarks: Vec::new() };
        if selectors.is_empty() {
            for chosen in selection.chosen.values_mut() {
                chosen.bundles.extend(chosen.package.bundles.iter().map(|bundle| bundle.name.clone()));
            }
        } else {
            let graphs: BTreeMap<_, _> =
                packages.iter().map(|it| (&*it.name, olm_resolve::Package::new("", it))).collect();
            for selector in selectors {
                let known = selection.chosen.get_mut(&*selector.package).zip(graphs.get(&*selector.package));
                let (chosen, graph) =
                    known.with_context(|| format!("the catalog has no package {:?}", selector.package))?;
                chosen.select(selector, graph)?;
            }
            selection.complete(&graphs, earlier);
            for (chosen, graph) in selection.chosen.values_mut().zip(graphs.values()) {
                chosen.choose_default_channel(graph);
                selection.remarks.extend(chosen.remarks(graph));
            }
        }
        selection.chosen.retain(|_, chosen| !chosen.bundles.is_empty());
        Ok(selection)
    }

    /// A bundle that fills a path may have requirements, and one that meets them may need a path.
    fn complete(&mut self, graphs: &BTreeMap<&str, olm_resolve::Package>, earlier: &[Package]) {
        let (providers, mut served, mut unmet) =
            (Providers::new(graphs.values()), HashSet::new(), BTreeSet::new());
        let mut earlier: HashMap<_, _> = earlier.iter().map(|package| (&package.name, package)).collect();
        loop {
            let mut fresh = Vec::new();
            for (chosen, graph) in self.chosen.values_mut().zip(graphs.values()) {
                if !std::mem::replace(&mut chosen.is_joined, true) {
                    earlier.remove(&chosen.package.name).into_iter().for_each(|it| chosen.keep(it));
                    chosen.fill_paths(graph);
                    let taken = graph.releases().filter(|it| chosen.bundles.contains(&it.name));
                    fresh.extend(taken.filter(|it| served.insert((&it.package, &it.name))));
                }
            }
            if fresh.is_empty() {
                return self.remarks.extend(unmet);
            }
            for release in fresh {
                for need in providers.needs(release) {
                    match need.providers.first() {
                        _ if need.providers.iter().any(|provider| self.has(provider)) => {}
                        Some(best) => {
                            self.chosen.get_mut(&*best.package).into_iter().for_each(|it| it.take(&best.name))
                        }
                        None => drop(unmet.insert(format!(
                            "warning: {} needs {}, which this catalog lacks",
                            release.package, need.what
                        ))),
                    }
                }
            }
        }
    }

    fn has(&self, release: &Release) -> bool {
        self.chosen.get(&*release.package).is_some_and(|chosen| chosen.bundles.contains(&release.name))
    }

    pub fn summary(&self) -> String {
        let bundles = self.chosen.values().map(|chosen| chosen.bundles.len()).sum();
        format!("{} of {}", count(bundles, "bundle"), count(self.chosen.len(), "package"))
    }

    /// The bundles that are taken.
    pub fn bundles(&self) -> impl Iterator<Item = &olm_fbc::Bundle> {
        self.chosen.values().flat_map(|it| it.package.bundles.iter().filter(|b| it.bundles.contains(&b.name)))
    }

    /// What is left of a blob. Fields and schemas that OLM doesn't know stay.
    pub fn prune(&self, blob: Blob) -> Result<Option<Blob>> {
        let Some(chosen) = self.chosen.get(blob.owner()) else {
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
            schema::PACKAGE => match chosen.default_channel {
                Some(channel) => edit("defaultChannel", &|name| *name = channel.into()),
                None => Ok(Some(blob)),
            },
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

impl<'a> Chosen<'a> {
    fn nothing_of(package: &'a Package) -> Self {
        let entries = package.channels.iter().flat_map(|channel| {
            channel.entries.iter().map(|entry| (entry.name.as_str(), channel.name.as_str()))
        });
        Self {
            package,
            channels: BTreeSet::new(),
            bundles: BTreeSet::new(),
            extra: BTreeSet::new(),
            homes: entries.into_group_map(),
            is_joined: true,
            default_channel: None,
        }
    }

    fn select(&mut self, selector: &Selector, graph: &olm_resolve::Package) -> Result<()> {
        let mut found = false;
        let is_asked =
            |channel: &&Channel| selector.channel.as_ref().is_none_or(|name| *name == channel.name);
        for channel in self.package.channels.iter().filter(is_asked) {
            let mut members = graph.channel(&channel.name);
            match &selector.versions {
                Versions::All => {}
                Versions::Latest => {
                    // A hotfix such as 1.0.0-1 sorts below the 1.0.0 that it replaces.
                    let replaced: HashSet<_> = channel.entries.iter().flat_map(|it| &it.replaces).collect();
                    members = Vec::from_iter(members.into_iter().rfind(|it| !replaced.contains(&it.name)));
                }
                Versions::Range(range) => members.retain(|it| range.contains(it.version.number())),
            }
            found |= !members.is_empty();
            self.channels.extend(members.first().map(|_| channel.name.as_str()));
            self.bundles.extend(members.iter().map(|release| release.name.clone()));
        }
        let channels = self.package.channels.iter().map(|channel| &channel.name).join(", ");
        ensure!(found, "no bundle matches {:?}; the package's channels are {channels}", selector.text);
        self.is_joined = false;
        Ok(())
    }

    /// Takes again what an earlier mirror has, as far as the catalog still lists it.
    fn keep(&mut self, earlier: &Package) {
        for channel in &earlier.channels {
            for entry in &channel.entries {
                let mut homes = self.homes.get(&*entry.name).into_iter().flatten();
                if let Some(home) = homes.find(|home| **home == channel.name) {
                    self.channels.insert(home);
                    self.bundles.insert(entry.name.clone());
                }
            }
        }
    }

    /// Takes a dependency, with one channel that has it: a chosen one, the default, or any.
    fn take(&mut self, bundle: &str) {
        let homes = self.homes.get(bundle).into_iter().flatten().copied();
        let best =
            homes.max_by_key(|name| (self.channels.contains(name), *name == self.package.default_channel));
        self.channels.extend(best);
        self.bundles.insert(bundle.to_owned());
        self.extra.insert(bundle.to_owned());
        self.is_joined = false;
    }

    /// Takes a shortest path from each bundle to the next one that is taken. No path goes past the channel's
    /// newest taken bundle, since clusters would upgrade to whatever lies there.
    fn fill_paths(&mut self, graph: &olm_resolve::Package) {
        for channel in self.package.channels.iter().filter(|it| self.channels.contains(&*it.name)) {
            let entries: HashMap<_, _> = channel.entries.iter().map(|entry| (&entry.name, entry)).collect();
            let newest_first = graph.channel(&channel.name).into_iter().rev().map(|release| &release.name);
            let passable = newest_first.skip_while(|name| !self.bundles.contains(*name)).collect_vec();
            let taken = passable.iter().copied().filter(|name| self.bundles.contains(*name)).collect_vec();
            let passable: HashSet<_> = passable.into_iter().collect();

            // Searches backwards from all taken bundles at once, and notes for each bundle the step towards them.
            let (mut next, mut frontier) = (HashMap::new(), VecDeque::from(taken.clone()));
            while let Some(to) = frontier.pop_front() {
                for from in entries.get(to).into_iter().flat_map(|entry| superseded(entry)) {
                    if passable.contains(from) && !next.contains_key(from) {
                        next.insert(from, to);
                        frontier.extend(Some(from).filter(|from| !self.bundles.contains(*from)));
                    }
                }
            }
            for mut from in taken {
                while let Some(&to) = next.get(from)
                    && self.bundles.insert(to.clone())
                {
                    self.extra.insert(to.clone());
                    from = to;
                }
            }
        }
    }

    /// The channel with the newest version. Names sort wrongly (`v1.9`, `v1.10`), so they only settle a tie.
    fn choose_default_channel(&mut self, graph: &olm_resolve::Package) {
        if !self.channels.contains(&*self.package.default_channel) {
            let newest = |channel: &&str| {
                let newest = graph.channel(channel).into_iter().rfind(|it| self.bundles.contains(&it.name));
                newest.map(|release| &release.version)
            };
            self.default_channel = self.channels.iter().copied().max_by_key(newest);
        }
    }

    fn remarks(&self, graph: &olm_resolve::Package) -> Vec<String> {
        let (package, mut remarks) = (&self.package.name, Vec::new());
        if !self.extra.is_empty() {
            let extra = graph.releases().filter(|it| self.extra.contains(&it.name)).map(|it| &it.version);
            let versions = summarize(extra, LISTED);
            remarks.push(format!("{package}: for upgrade paths and requirements, also taking {versions}"));
        }
        if let Some(channel) = self.default_channel {
            let own = &self.package.default_channel;
            remarks.push(format!(
                "{package}: the default channel {own} is left out, and {channel} takes its place"
            ));
        }
        for channel in self.package.channels.iter().filter(|it| self.channels.contains(&*it.name)) {
            let taken = channel.entries.iter().filter(|entry| self.bundles.contains(&entry.name));
            let below: HashSet<_> = taken.clone().flat_map(superseded).collect();
            let heads = taken.map(|entry| &entry.name).filter(|name| !below.contains(name)).collect_vec();
            if heads.len() > 1 {
                remarks.push(format!(
                    "warning: {package}: channel {} is left with several heads ({}), which `catalog validate` \
                     refuses; to join them, ask for a version that replaces or skips them",
                    channel.name,
                    summarize(heads, LISTED)
                ));
            }
        }
        remarks
    }
}

fn superseded(entry: &ChannelEntry) -> impl Iterator<Item = &String> {
    entry.replaces.iter().chain(&entry.skips)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A channel's name, and its entries as `VERSION`, `VERSION<REPLACED` or `VERSION<REPLACED<SKIPPED…`.
    type Channels<'a> = &'a [(&'a str, &'a str)];

    fn package(channels: Channels) -> Result<Package> {
        let mut lines =
            json!({"schema": "olm.package", "name": "kite", "defaultChannel": channels[0].0}).to_string();
        for (name, written) in channels {
            let mut entries = Vec::new();
            for mut versions in written.split(' ').map(|entry| entry.split('<')) {
                let (own, replaces) = (versions.next(), versions.next());
                entries.push(json!({"name": own, "replaces": replaces, "skips": versions.collect_vec()}));
                let version =
                    json!({"type": "olm.package", "value": {"packageName": "kite", "version": own}});
                let bundle =
                    json!({"schema": "olm.bundle", "package": "kite", "name": own, "properties": [version]});
                lines += &bundle.to_string();
            }
            lines += &json!({"schema": "olm.channel", "package": "kite", "name": name, "entries": entries})
                .to_string();
        }
        Ok(Package::from_lines("kite", lines.as_bytes())?)
    }

    /// The bundles that are taken, and the remarks.
    fn select(channels: Channels, selector: &str, earlier: &[Package]) -> Result<(String, String)> {
        let packages = [package(channels)?];
        let selection = Selection::new(&packages, &[selector.parse()?], earlier)?;
        Ok((selection.chosen["kite"].bundles.iter().join(" "), selection.remarks.join("\n")))
    }

    #[test]
    fn no_path_leads_past_the_newest_version_that_was_asked_for() -> Result<()> {
        let forked = [("a", "1.0.0 1.0.1<1.0.0 1.0.2<1.0.0 2.0.0<1.0.0<1.0.1<1.0.2")];
        let (taken, remarks) = select(&forked, "kite@1.x", &[])?;
        assert_eq!(taken, "1.0.0 1.0.1 1.0.2");
        assert!(remarks.contains("several heads (1.0.1; 1.0.2)"), "{remarks}");
        Ok(())
    }

    #[test]
    fn a_gap_is_bridged_by_its_shortest_path_which_is_named() -> Result<()> {
        let channel = [("a", "1.0.0 1.0.1<1.0.0 1.1.0<1.0.0 1.2.0<1.1.0 1.3.0<1.2.0<1.1.0 1.4.0<1.3.0")];
        let (taken, remarks) = select(&channel, "kite@1.0.0 || 1.3.0", &[])?;
        assert_eq!(taken, "1.0.0 1.1.0 1.3.0");
        assert_eq!(remarks, "kite: for upgrade paths and requirements, also taking 1.1.0");
        let earlier = [package(&[("a", "1.1.0")])?];
        assert_eq!(select(&channel, "kite@latest", &earlier)?.0, "1.1.0 1.3.0 1.4.0");
        Ok(())
    }

    #[test]
    fn the_latest_version_may_be_a_hotfix_that_sorts_lower() -> Result<()> {
        assert_eq!(select(&[("a", "0.9.0 1.0.0<0.9.0 1.0.0-1<1.0.0")], "kite@latest", &[])?.0, "1.0.0-1");
        Ok(())
    }

    #[test]
    fn the_newest_channel_that_is_left_becomes_the_default() -> Result<()> {
        let channels = [("v1.11", "1.11.0"), ("v1.9", "1.9.0"), ("v1.10", "1.10.0")];
        let remarks = select(&channels, "kite@<1.11.0", &[])?.1;
        assert_eq!(remarks, "kite: the default channel v1.11 is left out, and v1.10 takes its place");
        assert_eq!(select(&channels, "kite", &[])?.1, "");
        Ok(())
    }

    #[test]
    fn a_long_channel_is_walked_once() -> Result<()> {
        let entries = (1..20_000).map(|minor| format!("1.{minor}.0<1.{}.0", minor - 1)).join(" ");
        let started = std::time::Instant::now();
        let (taken, _) = select(&[("a", &format!("1.0.0 {entries}"))], "kite@1.0.0 || 1.19999.0", &[])?;
        assert_eq!(taken.split(' ').count(), 20_000);
        assert!(started.elapsed().as_secs() < 60, "a walk for each version takes many minutes");
        Ok(())
    }
}
