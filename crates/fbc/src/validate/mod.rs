//! The rules of `opm validate`, checked on an outline of the catalog that is small enough to keep.

mod bundles;
mod channels;
mod packages;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;

use crate::{Blob, Bundle, Channel, Deprecation, Package, Property, Template, model::keep_last, schema};

/// Where a blob starts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The file, as the caller named it.
    pub file: Arc<str>,
    /// Counted from 1.
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}

/// A broken rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{place}: {message}")]
pub struct Violation {
    /// The blob that breaks it.
    pub place: Place,
    /// What is wrong, and the way out.
    pub message: String,
}

/// Checks of text whose grammar belongs to other crates. Each gives the reason for a refusal.
#[derive(Clone, Copy)]
pub struct Grammars {
    /// For a `skipRange`.
    pub range: fn(&str) -> Result<(), String>,
    /// For an image reference.
    pub image: fn(&str) -> Result<(), String>,
}

/// A catalog without its descriptions, icons and manifests, filled one blob at a time.
#[derive(Debug, Default)]
pub struct Outline {
    packages: BTreeMap<String, Parts>,
    /// What showed while the whole of a blob was at hand.
    violations: Vec<Violation>,
    templates: Vec<Place>,
}

/// The blobs that name one package, duplicates included.
#[derive(Debug, Default)]
struct Parts {
    headers: Vec<Part<Package>>,
    channels: Vec<Part<Channel>>,
    bundles: Vec<Part<Bundle>>,
    deprecations: Vec<Part<Deprecations>>,
}

#[derive(Debug)]
struct Part<T> {
    place: Place,
    schema: String,
    name: String,
    /// A blob that doesn't decode still exists, so that what refers to it is not blamed too.
    content: Option<T>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Deprecations {
    entries: Vec<Deprecation>,
}

impl<T> Part<T> {
    fn violation(&self, message: impl fmt::Display) -> Violation {
        Violation {
            place: self.place.clone(),
            message: format!("{} {:?}: {message}", self.schema, self.name),
        }
    }
}

impl Outline {
    /// Takes in a blob of `file`.
    pub fn add(&mut self, file: &Arc<str>, blob: &Blob) {
        let place = Place { file: file.clone(), line: blob.line };
        let found = &mut self.violations;
        let known = [schema::PACKAGE, schema::CHANNEL, schema::BUNDLE, schema::DEPRECATIONS];
        if blob.schema.is_empty() {
            let message =
                "the blob has no \"schema\"; list files that are not catalog content in .indexignore";
            return found.push(Violation { place, message: message.into() });
        } else if !known.contains(&blob.schema.as_str()) {
            return self.templates.extend(Template::is_schema(&blob.schema).then_some(place));
        }
        let parts = self.packages.entry(blob.owner().to_owned()).or_default();
        match blob.schema.as_str() {
            schema::PACKAGE => {
                let mut part: Part<Package> = read(place, blob, found);
                part.content.iter_mut().for_each(|it| (it.description, it.icon) = Default::default());
                parts.headers.push(part);
            }
            schema::CHANNEL => parts.channels.push(read(place, blob, found)),
            schema::BUNDLE => {
                let mut part: Part<Bundle> = read(place, blob, found);
                found.extend(part.content.iter().flat_map(bundles::faults).map(|it| part.violation(it)));
                if let Some(Bundle { properties, .. }) = &mut part.content {
                    properties
                        .retain(|it| ![Property::BUNDLE_OBJECT, Property::CSV_METADATA].contains(&&*it.kind));
                    properties.shrink_to_fit();
                }
                parts.bundles.push(part);
            }
            _ => parts.deprecations.push(read(place, blob, found)),
        }
    }

    /// Takes in the outline of the files that come next.
    pub fn append(&mut self, later: Self) {
        self.violations.extend(later.violations);
        self.templates.extend(later.templates);
        for (name, more) in later.packages {
            let parts = self.packages.entry(name).or_default();
            parts.headers.extend(more.headers);
            parts.channels.extend(more.channels);
            parts.bundles.extend(more.bundles);
            parts.deprecations.extend(more.deprecations);
        }
    }

    /// Every broken rule, in the order of files and lines.
    pub fn violations(&self, grammars: Grammars) -> Vec<Violation> {
        let mut found = self.violations.clone();
        for (name, parts) in &self.packages {
            packages::check(name, parts, &mut found);
            channels::check(parts, grammars, &mut found);
            bundles::check(parts, grammars, &mut found);
        }
        found.sort_by(|a, b| a.place.cmp(&b.place));
        found
    }

    /// The blobs that are templates, which a server does not expand.
    pub fn templates(&self) -> &[Place] {
        &self.templates
    }

    /// Each package as a server would read it, by name.
    pub fn packages(&self) -> impl Iterator<Item = Package> {
        fn contents<T>(parts: &[Part<T>]) -> impl DoubleEndedIterator<Item = &T> {
            parts.iter().filter_map(|part| part.content.as_ref())
        }
        self.packages.iter().map(|(name, parts)| {
            let mut package = Package {
                name: name.clone(),
                channels: contents(&parts.channels).cloned().collect(),
                bundles: contents(&parts.bundles).cloned().collect(),
                deprecations: contents(&parts.deprecations)
                    .next_back()
                    .map_or(vec![], |it| it.entries.clone()),
                ..contents(&parts.headers).next_back().cloned().unwrap_or_default()
            };
            keep_last(&mut package.channels, |channel| &channel.name);
            keep_last(&mut package.bundles, |bundle| &bundle.name);
            package
        })
    }

    /// Where a package's `olm.package`, or its `olm.channel` or `olm.bundle` of that name, starts.
    pub fn place(&self, package: &str, schema: &str, name: &str) -> Option<&Place> {
        fn among<'a, T>(parts: &'a [Part<T>], name: &str) -> Option<&'a Place> {
            parts.iter().rfind(|part| part.name == name).map(|part| &part.place)
        }
        let parts = self.packages.get(package)?;
        match schema {
            schema::PACKAGE => among(&parts.headers, package),
            schema::CHANNEL => among(&parts.channels, name),
            schema::BUNDLE => among(&parts.bundles, name),
            _ => None,
        }
    }
}

fn read<T: for<'a> Deserialize<'a>>(place: Place, blob: &Blob, found: &mut Vec<Violation>) -> Part<T> {
    let name = if blob.schema == schema::DEPRECATIONS { &blob.package } else { &blob.name };
    let mut part = Part { place, schema: blob.schema.clone(), name: name.clone(), content: None };
    match blob.decode() {
        Ok(content) => part.content = Some(content),
        Err(error) => found.push(part.violation(error)),
    }
    part
}

/// Blames each blob that has no name, or the name of an earlier one.
fn check_names<T>(parts: &[Part<T>], found: &mut Vec<Violation>) {
    let mut first = HashMap::new();
    for (index, part) in parts.iter().enumerate() {
        let earliest = *first.entry(&part.name).or_insert(index);
        if part.name.is_empty() {
            found.push(part.violation("it has no name"));
        } else if earliest != index {
            found.push(
                part.violation(format_args!("it is also defined in {}; keep one", parts[earliest].place)),
            );
        }
    }
}
