//! The rules for a channel's entries and its upgrade graph.

use std::collections::{HashMap, HashSet};

use super::{Grammars, Parts, Violation, check_names};
use crate::{Channel, ChannelEntry};

/// Enough names to find the fault by.
const LISTED: usize = 10;

pub(super) fn check(parts: &Parts, grammars: Grammars, found: &mut Vec<Violation>) {
    check_names(&parts.channels, found);
    let bundles: HashSet<_> = parts.bundles.iter().map(|part| &part.name).collect();
    for part in &parts.channels {
        let Some(channel) = &part.content else { continue };
        let mut seen = HashSet::new();
        for entry in &channel.entries {
            let name = &entry.name;
            let mut blame = |what: &str| found.push(part.violation(format_args!("entry {name:?} {what}")));
            if !seen.insert(name) {
                blame("is listed more than once");
            } else if !bundles.contains(name) {
                blame("has no olm.bundle in this package");
            }
            if entry.skips.iter().any(String::is_empty) {
                blame("skips an empty name");
            }
            if let Some(Err(why)) = entry.skip_range.as_deref().map(grammars.range) {
                blame(&format!("has an invalid skipRange: {why}"));
            }
        }
        found.extend(graph_fault(channel).map(|fault| part.violation(fault)));
    }
}

fn graph_fault(channel: &Channel) -> Option<String> {
    let mut named = HashSet::new();
    let heads: Vec<_> = channel.heads().filter(|head| named.insert(&head.name)).collect();
    let head = match heads[..] {
        [head] => head,
        [] if channel.entries.is_empty() => return Some("it has no entries".into()),
        [] => return Some("it has no head: its entries replace or skip each other in a cycle".into()),
        _ => {
            let (count, names) = (heads.len(), list(&heads));
            return Some(format!("it has {count} heads, {names}; all but one must be replaced or skipped"));
        }
    };
    let entries: HashMap<_, _> = channel.entries.iter().map(|entry| (&entry.name, entry)).collect();
    let skipped: HashSet<_> = channel.entries.iter().flat_map(|entry| &entry.skips).collect();
    let mut chain = HashSet::new();
    let mut next = Some(head);
    while let Some(entry) = next {
        if !chain.insert(&entry.name) {
            return Some(format!("following \"replaces\" from {:?} leads back to it: a cycle", entry.name));
        }
        let replaced = entry.replaces.as_ref().filter(|name| !skipped.contains(name));
        next = replaced.and_then(|name| entries.get(name).copied());
    }
    let is_stranded = |entry: &&ChannelEntry| !chain.contains(&entry.name) && !skipped.contains(&entry.name);
    let stranded: Vec<_> = channel.entries.iter().filter(is_stranded).collect();
    (!stranded.is_empty()).then(|| {
        let names = list(&stranded);
        format!(
            "it strands {names}: an entry must be skipped, or on the \"replaces\" chain from {:?}",
            head.name
        )
    })
}

fn list(entries: &[&ChannelEntry]) -> String {
    let names: Vec<_> = entries.iter().take(LISTED).map(|entry| format!("{:?}", entry.name)).collect();
    match entries.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}
