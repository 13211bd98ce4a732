//! The rules for a package and its deprecations.

use std::collections::HashSet;

use super::{Part, Parts, Violation, check_names};
use crate::{Deprecation, Package, schema};

impl Package {
    /// Whether a package may have this name: it must be a DNS label.
    pub fn is_valid_name(name: &str) -> bool {
        (1..=63).contains(&name.len())
            && name.trim_matches('-') == name
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    }
}

pub(super) fn check(name: &str, parts: &Parts, found: &mut Vec<Violation>) {
    check_names(&parts.headers, found);
    check_deprecations(parts, found);
    let Some(header) = parts.headers.first() else {
        let why = match name {
            "" => "it has no \"package\"".to_owned(),
            _ => format!("its package {name:?} is unknown; add an olm.package blob of that name"),
        };
        found.extend(parts.channels.iter().map(|part| part.violation(&why)));
        found.extend(parts.bundles.iter().map(|part| part.violation(&why)));
        return found.extend(parts.deprecations.iter().map(|part| part.violation(&why)));
    };
    let mut blame = |message: &str| found.push(header.violation(message));
    if !name.is_empty() && !Package::is_valid_name(name) {
        blame("its name must be at most 63 lowercase letters, digits and inner hyphens");
    }
    if parts.channels.is_empty() {
        blame("it has no channel; add a bundle to one");
    }
    match header.content.as_ref().map(|package| package.default_channel.as_str()) {
        Some("") => blame("it has no \"defaultChannel\""),
        Some(default) if !parts.channels.is_empty() && !names(&parts.channels).contains(default) => {
            blame(&format!("its default channel {default:?} does not exist"));
        }
        _ => {}
    }
}

fn names<T>(parts: &[Part<T>]) -> HashSet<&str> {
    parts.iter().map(|part| part.name.as_str()).collect()
}

fn check_deprecations(parts: &Parts, found: &mut Vec<Violation>) {
    let Some((first, later)) = parts.deprecations.split_first() else { return };
    let again = format!("the package has deprecations in {} already; merge the two", first.place);
    found.extend(later.iter().map(|part| part.violation(&again)));
    let (channels, bundles) = (names(&parts.channels), names(&parts.bundles));
    for part in &parts.deprecations {
        let mut seen = HashSet::new();
        let entries = part.content.iter().flat_map(|content| &content.entries);
        for (index, Deprecation { reference, message }) in entries.enumerate() {
            let mut blame = |what: &str| found.push(part.violation(format_args!("entries[{index}] {what}")));
            let (kind, name) = (reference.schema.as_str(), reference.name.as_str());
            match kind {
                schema::PACKAGE if name.is_empty() => {}
                schema::PACKAGE => blame("refers to the package, and so must have no name"),
                schema::CHANNEL if channels.contains(name) => {}
                schema::BUNDLE if bundles.contains(name) => {}
                schema::CHANNEL | schema::BUNDLE => blame(&format!("refers to the unknown {kind} {name:?}")),
                _ => blame(&format!(
                    "must refer to an olm.package, olm.channel or olm.bundle, not to {kind:?}"
                )),
            }
            if !seen.insert((kind, name)) {
                blame("repeats an earlier reference");
            }
            if message.is_empty() {
                blame("has no message");
            }
        }
    }
}
