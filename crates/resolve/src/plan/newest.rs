//! What is newer than an extension's version, whatever its spec allows, and what keeps it from there.

use olm_api::extension::Newest;

use super::wanted::Wanted;
use crate::package::Listing;
use crate::{Decision, Member, Package};

/// The newest bundles of an extension's package, in its own catalog.
pub(super) struct Heads<'a> {
    newest: &'a Listing,
    allowed: Option<&'a Listing>,
    in_range: bool,
    /// Whether the newest is in a channel that the spec follows.
    in_channel: bool,
}

impl<'a> Heads<'a> {
    /// Nobody is behind a deprecated bundle, or a prerelease that they haven't asked for.
    pub fn of(wanted: &Wanted, package: &'a Package) -> Option<Self> {
        let counts = |it: &&Listing| {
            let is_followed = wanted.accepts(it) || !wanted.channels.is_empty() && it.is_in(wanted.channels);
            !it.deprecated && (it.release.version.number().pre.is_empty() || is_followed)
        };
        let version = |it: &&'a Listing| &it.release.version;
        let listings = package.listings.iter().filter(counts);
        let (newest, allowed) = (
            listings.clone().max_by_key(version)?,
            listings.filter(|it| wanted.accepts(it)).max_by_key(version),
        );
        Some(Self {
            newest,
            allowed,
            in_range: wanted.in_range(&newest.release),
            in_channel: newest.is_in(wanted.channels),
        })
    }

    /// `None` if the newest version is installed, or is about to be the first.
    pub fn describe(&self, decision: &Decision, member: &Member) -> Option<Newest> {
        let (next, range) = (&decision.release.version, member.filter().and_then(|it| it.version.as_deref()));
        let current = member.installed.as_ref().map_or(next, |installed| &installed.version);
        let newest = Some(&self.newest.release.version).filter(|newest| *newest > current)?.to_string();
        let allowed =
            self.allowed.map(|it| &it.release.version).filter(|it| *it > current).map(ToString::to_string);
        let mut causes = Vec::new();
        if let Some(allowed) = &allowed {
            let passed_over = decision.passed_over.iter().find(|it| it.version == *allowed);
            causes.push(match (&decision.offer, passed_over) {
                _ if next > current => format!("it is on its way to {next}"),
                (Some(offer), _) => format!("{}: {}", offer.release.version, offer.hold),
                (_, Some(note)) => format!("{allowed}: {}", note.message),
                _ => format!("no upgrade edge leads straight from {current} to {allowed}"),
            });
        }
        if let Some(range) = range.filter(|_| !self.in_range) {
            causes.push(format!("the spec asks for version {range}"));
        }
        if !self.in_channel {
            causes.push(format!(
                "{newest} is only in channel {}",
                self.newest.channels().collect::<Vec<_>>().join(", ")
            ));
        }
        Some(Newest { version: newest, allowed, message: causes.join("; ") })
    }
}
