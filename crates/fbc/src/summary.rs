//! The few facts about a package that a list of packages shows.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::decode::Members;
use crate::model::keep_last;
use crate::{Bundle, Channel, ChannelEntry, DisplayMetadata, Package, schema};

/// Summaries stay in memory, so a catalog must not decide how large their text is.
const MAX_DESCRIPTION_CHARS: usize = 300;
const MAX_LABEL_CHARS: usize = 100;
const MAX_LABELS: usize = 32;
/// What a text on the heap takes beside its bytes, with the `String` that points to it.
const TEXT_OVERHEAD: usize = 48;

/// A package at a glance. The descriptive fields are those of the default channel's head.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Summary {
    /// The package's name.
    pub name: String,
    /// A title; may be empty.
    pub display_name: String,
    /// A sentence or two on one line.
    pub description: String,
    /// Who publishes it.
    pub provider: String,
    /// Such as `Database`.
    pub categories: Vec<String>,
    /// Search terms.
    pub keywords: Vec<String>,
    /// The channel that its authors recommend.
    pub default_channel: String,
    /// Sorted by name.
    pub channels: Vec<ChannelSummary>,
    /// Whether its `olm.package` blob has an icon.
    pub has_icon: bool,
    /// Why the whole package is deprecated, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deprecation: Option<String>,
}

impl Summary {
    /// Roughly the bytes of memory that it takes.
    pub fn weight(&self) -> usize {
        let own = [&self.name, &self.display_name, &self.description, &self.provider, &self.default_channel];
        let channels = self.channels.iter().flat_map(|channel| {
            [&channel.name, &channel.head, &channel.version].into_iter().chain(&channel.deprecation)
        });
        let labels = self.categories.iter().chain(&self.keywords).chain(&self.deprecation);
        size_of::<Self>() + weight(own.into_iter().chain(labels).chain(channels))
    }
}

fn weight<'a>(texts: impl IntoIterator<Item = &'a String>) -> usize {
    texts.into_iter().map(|text| TEXT_OVERHEAD + text.len()).sum()
}

/// A channel at a glance.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ChannelSummary {
    /// The channel's name.
    pub name: String,
    /// The bundle that nothing replaces or skips; of several, the one with the highest version.
    pub head: String,
    /// The head's version.
    pub version: String,
    /// How many bundles the channel has.
    pub entries: usize,
    /// Why the channel is deprecated, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deprecation: Option<String>,
}

/// Summarises a package from its blobs, in any order, keeping only a little of each.
#[derive(Debug)]
pub struct SummaryBuilder {
    /// Without its bundles.
    package: Package,
    bundles: HashMap<String, Brief>,
    weight: usize,
}

#[derive(Debug)]
struct Brief {
    version: String,
    /// Only the descriptive fields are set.
    about: Summary,
}

impl SummaryBuilder {
    /// Starts on the package `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            package: Package { name: name.into(), ..Package::default() },
            bundles: HashMap::new(),
            weight: 0,
        }
    }

    /// Takes in one line. A malformed blob adds nothing: browsing shows what it can.
    pub fn add(&mut self, line: &[u8]) {
        let line = without_crds(line);
        let Ok(blob) = serde_json::from_slice::<Members>(&line) else { return };
        let channels = self.package.channels.len();
        if self.package.add(&blob).is_err() {
            return;
        }
        if let Some(bundle) = self.package.bundles.pop() {
            let brief = Brief::of(&bundle);
            self.weight +=
                2 * size_of::<Brief>() + weight([&bundle.name, &brief.version]) + brief.about.weight();
            self.bundles.insert(bundle.name, brief);
        }
        self.package.properties = Vec::new();
        for channel in self.package.channels.iter_mut().skip(channels) {
            channel.properties = Vec::new();
            let texts = channel.entries.iter().flat_map(|entry| {
                [&entry.name].into_iter().chain(&entry.replaces).chain(&entry.skips).chain(&entry.skip_range)
            });
            self.weight += 2 * size_of::<Channel>() + weight([&channel.name, &channel.package]);
            self.weight += channel.entries.len() * size_of::<ChannelEntry>() + weight(texts);
        }
    }

    /// Roughly the bytes of memory that it keeps, beside the package's own blob and its deprecations.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// The bundles that can head a channel, once all channels have been added. The summary depends on no
    /// others, provided that it [has a default head](Self::has_default_head).
    pub fn possible_heads(&self) -> HashSet<&str> {
        let mut names = HashSet::new();
        for channel in &self.package.channels {
            let mut heads: Vec<_> = channel.heads().collect();
            if heads.is_empty() {
                heads.extend(&channel.entries);
            }
            names.extend(heads.into_iter().map(|entry| entry.name.as_str()));
        }
        names
    }

    /// Whether the bundle that heads the default channel has been added. If not, the newest of all is shown.
    pub fn has_default_head(&self) -> bool {
        let default =
            self.package.channels.iter().rfind(|channel| channel.name == self.package.default_channel);
        default.is_some_and(|channel| {
            let head = self.channel(channel, None).head;
            !head.is_empty() && self.bundles.contains_key(&head)
        })
    }

    /// The summary of all that was added.
    pub fn finish(mut self) -> Summary {
        keep_last(&mut self.package.channels, |channel| &channel.name);
        let package = &self.package;
        let deprecated: HashMap<&str, &str> = (package.deprecations.iter())
            .filter(|entry| entry.reference.schema == schema::CHANNEL)
            .map(|entry| (entry.reference.name.as_str(), entry.message.as_str()))
            .collect();
        let mut channels: Vec<_> = (package.channels.iter())
            .map(|channel| self.channel(channel, deprecated.get(channel.name.as_str()).copied()))
            .collect();
        channels.sort_by(|a, b| a.name.cmp(&b.name));

        let default = channels.iter().find(|channel| channel.name == package.default_channel);
        let shown = default.and_then(|channel| self.bundles.get(&channel.head)).or_else(|| {
            let newest = self.bundles.iter().max_by_key(|(name, brief)| (precedence(&brief.version), *name));
            newest.map(|(_, brief)| brief)
        });
        let mut about = shown.map(|brief| brief.about.clone()).unwrap_or_default();
        if about.description.is_empty() {
            about.description = first_paragraph(&package.description);
        }
        Summary {
            name: package.name.clone(),
            default_channel: package.default_channel.clone(),
            channels,
            has_icon: package.icon.as_ref().is_some_and(|icon| !icon.base64data.is_empty()),
            deprecation: package.deprecation(schema::PACKAGE, "").map(sentence),
            ..about
        }
    }

    fn channel(&self, channel: &Channel, deprecation: Option<&str>) -> ChannelSummary {
        let version = |name: &str| self.bundles.get(name).map_or("", |brief| &brief.version);
        // A channel whose edges form a cycle has no head, and shows its newest entry.
        let head = (channel.heads().max_by_key(|entry| precedence(version(&entry.name))))
            .or_else(|| channel.entries.iter().max_by_key(|entry| precedence(version(&entry.name))))
            .map_or("", |entry| &entry.name);
        ChannelSummary {
            name: channel.name.clone(),
            head: head.to_owned(),
            version: version(head).to_owned(),
            entries: channel.entries.len(),
            deprecation: deprecation.map(sentence),
        }
    }
}

/// Embedded CRDs are most of a bundle, and each level of decoding would scan them again. This cuts each
/// down to its opening, by which it is still known for a CRD.
fn without_crds(mut line: &[u8]) -> Vec<u8> {
    // The base64 is that of `{"apiVersion":"apiextensions.k8s.io/`.
    const OPENING: &[u8] = br#""value":{"data":"eyJhcGlWZXJzaW9uIjoiYXBpZXh0ZW5zaW9ucy5rOHMuaW8v"#;
    let (finder, mut kept) = (memchr::memmem::Finder::new(OPENING), Vec::new());
    while let Some(at) = finder.find(line) {
        let (before, rest) = line.split_at(at + OPENING.len());
        kept.extend_from_slice(before);
        line = &rest[memchr::memchr2(b'"', b'\\', rest).unwrap_or_default()..];
    }
    kept.extend_from_slice(line);
    kept
}

impl Brief {
    fn of(bundle: &Bundle) -> Self {
        let version = bundle.version().map(|property| label(&property.version)).unwrap_or_default();
        Self { version, about: bundle.display().as_ref().map(describe).unwrap_or_default() }
    }
}

fn describe(display: &DisplayMetadata) -> Summary {
    let short =
        display.annotations.get("description").map(|text| sentence(text)).filter(|text| !text.is_empty());
    Summary {
        display_name: label(&display.display_name),
        description: short.unwrap_or_else(|| first_paragraph(&display.description)),
        provider: label(&display.provider.name),
        categories: display.categories().take(MAX_LABELS).map(label).collect(),
        keywords: (display.keywords.iter().map(|keyword| label(keyword)))
            .filter(|keyword| !keyword.is_empty())
            .take(MAX_LABELS)
            .collect(),
        ..Summary::default()
    }
}

fn precedence(version: &str) -> Option<semver::Version> {
    version.parse().ok()
}

/// The first run of Markdown lines that are not headings, rules, images or HTML.
fn first_paragraph(markdown: &str) -> String {
    let is_prose = |line: &&str| {
        line.contains(char::is_alphanumeric)
            && !["#", "![", "[![", "<"].iter().any(|mark| line.starts_with(mark))
    };
    let lines = markdown.lines().map(str::trim).skip_while(|line| !is_prose(line)).take_while(is_prose);
    one_line(lines.flat_map(str::split_whitespace), MAX_DESCRIPTION_CHARS)
}

fn sentence(text: &str) -> String {
    one_line(text.split_whitespace(), MAX_DESCRIPTION_CHARS)
}

fn label(text: &str) -> String {
    one_line(text.split_whitespace(), MAX_LABEL_CHARS)
}

fn one_line<'a>(words: impl Iterator<Item = &'a str>, limit: usize) -> String {
    let spaced = words.flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let mut characters = spaced.filter(|character| !character.is_control());
    let mut line: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}
