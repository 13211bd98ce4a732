//! `catalog diff`: what changes for a catalog's users.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use itertools::Itertools;
use olm_fbc::{Bundle, Channel, ChannelEntry, Package, schema};
use serde::Serialize;
use serde_json::json;

use super::Report;
use super::source::Source;
use crate::registry::Registries;
use crate::terminal::{self, Exit, count, note, out};

#[derive(Debug, clap::Args)]
pub struct Diff {
    /// The catalog that users have: a folder, a file, an image, or oci:DIR
    old: Source,
    /// The catalog that they would get
    new: Source,
    /// Fail if a version loses its way to the newest of its channel
    #[arg(long)]
    fail_on_stranded: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Report,
}

#[derive(Serialize)]
struct Change {
    package: String,
    change: Kind,
    schema: &'static str,
    name: String,
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Added,
    Removed,
    Changed,
    Stranded,
}

/// The changes to one package.
struct Changes<'a> {
    package: &'a str,
    found: Vec<Change>,
}

impl Diff {
    pub async fn run(self, registries: &Registries) -> Result<()> {
        let read = async |source: &Source| {
            let outline = source.open(registries).await?.outline()?;
            anyhow::Ok(outline.packages().map(|it| (it.name.clone(), it)).collect::<BTreeMap<_, _>>())
        };
        let (old, new) = tokio::try_join!(read(&self.old), read(&self.new))?;
        let names = old.keys().merge(new.keys()).dedup();
        let changes = names.flat_map(|name| compare(name, old.get(name), new.get(name))).collect_vec();
        match self.output {
            Report::Json => terminal::print_json(&json!({"changes": changes}))?,
            Report::Text if changes.is_empty() => note!("No changes"),
            Report::Text => changes.chunk_by(|a, b| a.package == b.package).for_each(print),
        }
        let stranding = changes.iter().filter(|it| it.change == Kind::Stranded).count();
        if stranding > 0 {
            note!("The update strands versions in {}", count(stranding, "channel"));
        }
        if stranding > 0 && self.fail_on_stranded { Err(Exit::Findings.into()) } else { Ok(()) }
    }
}

fn print(changes: &[Change]) {
    out!("{}", changes[0].package);
    for Change { change, schema, name, detail, .. } in changes {
        let sign = match change {
            Kind::Added => '+',
            Kind::Removed => '-',
            Kind::Changed => '~',
            Kind::Stranded => '!',
        };
        let (what, colon) = (schema.trim_start_matches("olm."), if detail.is_empty() { "" } else { ": " });
        terminal::print_diff_line("  ", &format!("{sign} {what} {name}{colon}{detail}"));
    }
}

fn compare(name: &str, old: Option<&Package>, new: Option<&Package>) -> Vec<Change> {
    let mut changes = Changes { package: name, found: Vec::new() };
    match (old, new) {
        (None, _) => changes.add(Kind::Added, schema::PACKAGE, name, ""),
        (_, None) => changes.add(Kind::Removed, schema::PACKAGE, name, ""),
        (Some(old), Some(new)) if old.default_channel != new.default_channel => {
            let detail = format!("default channel {} -> {}", old.default_channel, new.default_channel);
            changes.add(Kind::Changed, schema::PACKAGE, name, &detail);
        }
        _ => {}
    }
    let absent = Package::default();
    let (old, new) = (old.unwrap_or(&absent), new.unwrap_or(&absent));
    changes.channels(old, new);
    for (name, old, new) in paired(&old.bundles, &new.bundles, |bundle| &bundle.name) {
        changes.bundle(name, old, new);
    }
    for notice in new.deprecations.iter().filter(|notice| !old.deprecations.contains(notice)) {
        let what = Some(notice.reference.name.as_str()).filter(|it| !it.is_empty()).unwrap_or(name);
        changes.add(Kind::Added, schema::DEPRECATIONS, what, &terminal::brief(&notice.message, 200));
    }
    for notice in &old.deprecations {
        if new.deprecation(&notice.reference.schema, &notice.reference.name).is_none() {
            let what = Some(notice.reference.name.as_str()).filter(|it| !it.is_empty()).unwrap_or(name);
            changes.add(Kind::Removed, schema::DEPRECATIONS, what, "");
        }
    }
    changes.found
}

impl Changes<'_> {
    fn add(&mut self, change: Kind, schema: &'static str, name: &str, detail: &str) {
        self.found.push(Change {
            package: self.package.into(),
            change,
            schema,
            name: name.into(),
            detail: detail.into(),
        });
    }

    fn channels(&mut self, old: &Package, new: &Package) {
        let [before, after] = [old, new].map(|package| olm_resolve::Package::new("", package));
        for (name, old, new) in paired(&old.channels, &new.channels, |channel| &channel.name) {
            let (had, has) = (before.channel(name), after.channel(name));
            let [was, is] =
                [&had, &has].map(|it| it.last().map_or("none".into(), |it| it.version.to_string()));
            match old.zip(new) {
                None if old.is_none() => {
                    self.add(Kind::Added, schema::CHANNEL, name, &format!("newest {is}"))
                }
                None => self.add(Kind::Removed, schema::CHANNEL, name, ""),
                Some((old, new)) => {
                    let newest = (was != is).then(|| format!("newest {was} -> {is}"));
                    let detail = newest.into_iter().chain(entry_changes(old, new)).join("; ");
                    if !detail.is_empty() {
                        self.add(Kind::Changed, schema::CHANNEL, name, &detail);
                    }
                }
            }
            // What led nowhere before is not this update's doing.
            let known: HashSet<_> = before.dead_ends(name, had.clone()).iter().map(|it| &it.name).collect();
            let installed = had.into_iter().chain(has).filter(|it| !known.contains(&it.name)).collect();
            let stranded: BTreeSet<_> =
                after.dead_ends(name, installed).iter().map(|it| &it.version).collect();
            if !stranded.is_empty() {
                let detail = format!("no way forward from {}", stranded.iter().join(", "));
                self.add(Kind::Stranded, schema::CHANNEL, name, &detail);
            }
        }
    }

    fn bundle(&mut self, name: &str, old: Option<&Bundle>, new: Option<&Bundle>) {
        let Some((old, new)) = old.zip(new) else {
            return self.add(
                if old.is_none() { Kind::Added } else { Kind::Removed },
                schema::BUNDLE,
                name,
                "",
            );
        };
        let [had, has] = [old, new].map(|bundle| {
            let properties = bundle.properties.iter().map(|it| (it.kind.as_str(), it.value.get()));
            let images = bundle.related_images.iter().filter(|it| it.image != bundle.image);
            properties.chain(images.map(|it| ("relatedImages", it.image.as_str()))).collect::<BTreeSet<_>>()
        });
        let image = (old.image != new.image).then(|| format!("image {} -> {}", old.image, new.image));
        let others = had.symmetric_difference(&has).map(|(kind, _)| format!("other {kind}")).dedup();
        let detail = image.into_iter().chain(others).join("; ");
        if !detail.is_empty() {
            self.add(Kind::Changed, schema::BUNDLE, name, &detail);
        }
    }
}

fn entry_changes(old: &Channel, new: &Channel) -> impl Iterator<Item = String> {
    let edges = |entry: &ChannelEntry| {
        (
            entry.replaces.clone(),
            entry.skips.iter().cloned().collect::<BTreeSet<_>>(),
            entry.skip_range.clone(),
        )
    };
    let entries = paired(&old.entries, &new.entries, |entry| &entry.name).into_iter();
    let changed = entries.filter_map(|(name, old, new)| match (old, new) {
        (None, _) => Some(("gains", name)),
        (_, None) => Some(("loses", name)),
        (Some(old), Some(new)) => (edges(old) != edges(new)).then_some(("has other edges to", name)),
    });
    let groups = changed.into_group_map().into_iter().sorted();
    groups.map(|(what, names)| format!("{what} {}", names.join(", "))).collect_vec().into_iter()
}

/// Each name of either list, with its old and its new item.
fn paired<'a, T>(
    old: &'a [T],
    new: &'a [T],
    name: fn(&T) -> &String,
) -> Vec<(&'a str, Option<&'a T>, Option<&'a T>)> {
    let [old, new] =
        [old, new].map(|items| items.iter().map(|it| (name(it), it)).collect::<BTreeMap<_, _>>());
    let names = old.keys().merge(new.keys()).dedup();
    names.map(|&name| (name.as_str(), old.get(name).copied(), new.get(name).copied())).collect()
}
