//! The choices of one extension, best first, before other extensions and gates are considered.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use olm_api::extension::UpgradeConstraintPolicy as Policy;

use super::catalogs::{Found, Outage, Source};
use super::newest::Heads;
use super::wanted::{Refusal, Wanted, upgrading_from};
use crate::package::Listing;
use crate::upgrade_graph::Path;
use crate::{Deprecations, Failure, FailureKind, Hold, Member, Package, Release};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Move {
    /// Keep what runs or is rolling out.
    Stay,
    /// Nothing has been installed yet.
    Install,
    Upgrade,
    /// Go back to a release that has run here before.
    Return,
}

/// One thing that an extension could do next.
#[derive(Clone)]
pub(super) struct Choice<'a> {
    pub kind: Move,
    /// The release that the solver works with. On a `CatalogPath` that is the next stop, and on a path that a
    /// dependent asks for, it is the last.
    pub release: &'a Arc<Release>,
    /// If it takes several edges: every release to install, in order.
    pub path: Vec<&'a Arc<Release>>,
    /// Whether it is, or leads to, what the spec asks for.
    pub on_spec: bool,
    /// Where a catalog lists it.
    pub listed: Option<(Source<'a>, &'a Listing)>,
}

impl<'a> Choice<'a> {
    pub fn new(kind: Move, release: &'a Arc<Release>) -> Self {
        Self { kind, release, path: Vec::new(), on_spec: true, listed: None }
    }

    pub fn listed(kind: Move, source: Source<'a>, listing: &'a Listing) -> Self {
        Self { listed: Some((source, listing)), ..Self::new(kind, &listing.release) }
    }

    pub fn along(self, path: &[&'a Listing]) -> Self {
        Self {
            path: path.iter().filter(|_| path.len() > 1).map(|listing| &listing.release).collect(),
            ..self
        }
    }

    /// The release to run now.
    pub fn first_stop(&self) -> &'a Arc<Release> {
        self.path.first().unwrap_or(&self.release)
    }

    /// The release that an approval names.
    pub fn destination(&self) -> &'a Arc<Release> {
        self.path.last().unwrap_or(&self.release)
    }
}

#[derive(Default)]
pub(super) struct Menu<'a> {
    /// Those after `Stay` are taken only if another extension needs them.
    pub choices: Vec<Choice<'a>>,
    /// Releases that match the spec but are never chosen.
    pub refused: Vec<(&'a Arc<Release>, Refusal)>,
    /// Why the catalogs offer nothing.
    pub problem: Option<Failure>,
    /// What another catalog offers, which would be chosen if the extension didn't stay with its own.
    pub elsewhere: Option<Choice<'a>>,
    pub deprecations: Option<Deprecations>,
    pub heads: Option<Heads<'a>>,
    /// Some of the package's blobs that can't be read, and may have held an upgrade.
    pub unreadable: &'a [String],
}

/// Which moves to list beyond the extension's own next step, in case a dependent needs one.
#[derive(Clone, Copy, Default)]
pub(super) struct Latitude {
    /// Upgrades over several edges.
    pub detours: bool,
    /// Returns to retained revisions, for a dependent that is rolling back.
    pub retreat: bool,
}

/// The package, in each selected catalog that has it.
type Listed<'a> = Found<'a, &'a Package>;

/// What one catalog offers.
struct Bid<'a> {
    source: Source<'a>,
    package: &'a Package,
    paths: Vec<Path<'a>>,
}

impl<'a> Menu<'a> {
    /// For an extension that can't do anything new.
    pub fn frozen(member: &'a Member, problem: Failure) -> Self {
        let stay =
            member.current().map(|current| Choice { on_spec: false, ..Choice::new(Move::Stay, current) });
        Self { choices: stay.into_iter().collect(), problem: Some(problem), ..Self::default() }
    }

    pub fn new(wanted: &Wanted<'a>, found: &Listed<'a>, home: Option<&str>, latitude: Latitude) -> Self {
        let member = wanted.member;
        let mut menu = Self::default();
        let mut bids =
            found.hits.iter().map(|&(source, package)| menu.bid(wanted, source, package)).collect_vec();
        bids.retain(|bid| !bid.paths.is_empty());
        if let Some(home) = home {
            menu.elsewhere = elsewhere(member, home, &bids);
            menu.refused.retain(|(release, _)| release.catalog.as_deref() == Some(home));
            bids.retain(|bid| bid.source.name == home);
        }
        let winner = winner(wanted, found, home, &bids)
            .and_then(|bid| bid.ok_or_else(|| menu.nothing_fits(wanted, found, home)));
        let listed = found.hits.iter().find(|(source, _)| home.is_none_or(|home| source.name == home));
        let consulted = winner.as_ref().map(|bid| bid.package).ok().or(listed.map(|hit| hit.1));
        menu.deprecations = consulted.map(|it| it.deprecations(wanted.channels, member.installed.as_deref()));
        menu.heads = consulted.and_then(|package| Heads::of(wanted, package));
        menu.unreadable = consulted.map_or(&[], |it| &it.unreadable[..it.unreadable.len().min(3)]);
        let winner = winner.map_err(|failure| menu.problem = Some(failure)).ok();

        if let Some(current) = member.current() {
            menu.list_moves(wanted, found, winner, current);
            if let Some(bid) = winner {
                menu.refused.retain(|(release, _)| release.catalog.as_deref() == Some(bid.source.name));
            }
            menu.add_last_resorts(wanted, winner, latitude);
        } else {
            // The best catalog for a dependency is its dependent's, which the solver knows. So all are listed.
            let running = bids.iter().filter(|bid| match member.is_automatic() {
                true => found.outage_above(bid.source.priority).is_none(),
                false => winner.is_some_and(|winner| winner.source == bid.source),
            });
            for bid in running {
                menu.choices
                    .extend(bid.paths.iter().map(|path| Choice::listed(Move::Install, bid.source, path[0])));
            }
        }
        menu
    }

    pub fn stay(&self) -> Option<&Choice<'a>> {
        self.choices.iter().find(|choice| choice.kind == Move::Stay)
    }

    fn bid(&mut self, wanted: &Wanted<'a>, source: Source<'a>, package: &'a Package) -> Bid<'a> {
        let mut paths = wanted.paths(package);
        paths.retain(|path| {
            let refusal = wanted.refusal(&path[0].release);
            refusal.map(|refusal| self.refused.push((&path[0].release, refusal))).is_none()
        });
        // A dependency keeps to the default channel, or to the one that it was taken from.
        if let Some(current) = wanted.member.current().filter(|_| wanted.member.is_automatic()) {
            let home = package.listings.iter().find(|listing| listing.release.version == current.version);
            let home = home.filter(|home| !home.in_default_channel);
            let at_home = |it: &Listing| {
                it.in_default_channel || home.is_some_and(|home| it.shares_a_channel_with(home))
            };
            let strays = |it: &Listing| it.release.version != current.version && !at_home(it);
            paths.sort_by_key(|path| wanted.channels.is_empty() && strays(path[0]));
        }
        Bid { source, package, paths }
    }

    /// Lists the catalog's choices in its order, with `Stay` in the place of the running version.
    fn list_moves(
        &mut self,
        wanted: &Wanted<'a>,
        found: &Listed<'a>,
        bid: Option<&Bid<'a>>,
        current: &'a Arc<Release>,
    ) {
        let installed = wanted.member.installed.as_ref();
        let kind = |release: &Release| match installed {
            _ if release.same_bundle(current) => Move::Stay,
            None => Move::Install,
            Some(installed) if release.same_bundle(installed) => Move::Return,
            Some(_) => Move::Upgrade,
        };
        let paths = bid.into_iter().flat_map(|bid| bid.paths.iter().map(|path| (bid.source, path)));
        let mut choices = paths
            .map(|(source, path)| Choice::listed(kind(&path[0].release), source, path[0]).along(path))
            .collect_vec();

        // The catalog may list the running version with another image, or not at all.
        let place = choices.iter().position(|choice| choice.release.version == current.version);
        let mut worse = place.map(|place| choices.split_off(place)).unwrap_or_default();
        let stay = match worse.first() {
            Some(listed) if listed.kind == Move::Stay => listed.clone(),
            rebuilt => {
                choices.extend(rebuilt.cloned());
                Choice {
                    on_spec: suits(wanted, found, current),
                    ..Choice::new(Move::Stay, recorded(found, current))
                }
            }
        };
        worse.retain(|choice| choice.release.version > current.version);

        // While an upgrade rolls out, `back` is the release that it replaces. A rollout that the spec still allows
        // is left only for a newer version. Otherwise a release that ran before is a way out that needs no edge.
        let back = installed.filter(|installed| !installed.same_bundle(current));
        if stay.on_spec && back.is_some() && place.is_none() {
            choices.retain(|choice| choice.release.version > current.version);
        } else if !stay.on_spec {
            let back = back.filter(|installed| suits(wanted, found, installed));
            let retained =
                wanted.pinned_retained().filter(|it| it.version < current.version || choices.is_empty());
            if let Some(earlier) =
                retained.or(back.filter(|_| choices.iter().all(|it| it.kind != Move::Return)))
            {
                choices.insert(
                    if retained.is_some() { 0 } else { choices.len() },
                    Choice::new(Move::Return, earlier),
                );
                self.problem = None;
            }
        }
        // With no catalog selected, or on the way back to a retained revision, there is nothing to wait for.
        let is_returning = back.is_some() && wanted.pinned_retained().is_some();
        if stay.on_spec && (found.searched == 0 || is_returning) {
            self.problem = None;
        }
        self.choices = choices.into_iter().chain([stay]).chain(worse).collect();
    }

    fn add_last_resorts(&mut self, wanted: &Wanted<'a>, bid: Option<&Bid<'a>>, latitude: Latitude) {
        let member = wanted.member;
        let Some(stay) = self.stay().filter(|stay| stay.on_spec).map(|stay| stay.release) else { return };
        let at_rest = member.installed.as_ref().is_some_and(|installed| installed.same_bundle(stay));
        if let Some(bid) =
            bid.filter(|_| latitude.detours && at_rest && wanted.policy != Policy::SelfCertified)
        {
            let paths = wanted.detours(bid.package, stay);
            let choice =
                |path: &Path<'a>| Some(Choice::listed(Move::Upgrade, bid.source, path.last()?).along(path));
            self.choices.extend(paths.iter().filter_map(choice));
        }
        if latitude.retreat {
            let earlier =
                member.installed.iter().chain(&member.retained).filter(|it| it.version < stay.version);
            let usable =
                earlier.filter(|release| wanted.in_range(release) && wanted.refusal(release).is_none());
            self.choices.extend(usable.map(|release| Choice::new(Move::Return, release)));
        }
    }

    fn nothing_fits(&self, wanted: &Wanted<'a>, found: &Listed<'a>, home: Option<&str>) -> Failure {
        let counts = |source: &Source| home.is_none_or(|home| source.name == home);
        let packages = || found.hits.iter().filter(|(source, _)| counts(source)).map(|&(_, package)| package);
        let (kind, detail) = if let Some((release, refusal)) = self.refused.first() {
            let unsupported = matches!(refusal, Refusal::Cluster(_));
            let kind = if unsupported { FailureKind::Unsupported } else { FailureKind::NotFound };
            (kind, format!(": {release} {}", refusal.text()))
        } else if let Some((home, (source, listing))) =
            home.zip(self.elsewhere.as_ref().and_then(|it| it.listed))
        {
            let (release, hold) = (&listing.release, Hold::Catalog(source.name.to_owned()));
            (FailureKind::NotFound, format!(": its own catalog {home:?} has none, and {release} is {hold}"))
        } else if let Some(outage) = found.outages.iter().find(|outage| counts(&outage.source)) {
            (FailureKind::CatalogDown, format!(": {outage}"))
        } else if let Some(blob) = packages().find_map(|package| package.unreadable.first()) {
            (FailureKind::NotFound, format!(": the catalog has an unreadable {blob}"))
        } else if let Some(release) = packages().find_map(|package| wanted.missed_prerelease(package)) {
            let version = release.version.number();
            let example = format!(">={}.{}.{}-0", version.major, version.minor, version.patch);
            let detail = format!(
                ": {version} is a prerelease, which only a range that mentions one can match, such as {example:?}"
            );
            (FailureKind::NotFound, detail)
        } else {
            (FailureKind::NotFound, String::new())
        };
        wanted.failure(kind, "no bundles found", &detail)
    }
}

impl Bid<'_> {
    fn is_deprecated(&self) -> bool {
        self.paths[0].last().is_some_and(|end| end.deprecated)
    }
}

/// The best bundle of the catalog that would win a first install, if that isn't `home`. A tie goes to `home`.
fn elsewhere<'a>(member: &Member, home: &str, bids: &[Bid<'a>]) -> Option<Choice<'a>> {
    let merit = |bid: &&Bid| (bid.is_deprecated(), Reverse(bid.source.priority), bid.source.name != home);
    let best = bids.iter().min_by_key(merit).filter(|best| best.source.name != home)?;
    let path = &best.paths[0];
    // There is nothing to gain from a catalog that merely lists what runs, or an older version of it.
    let gains = member.current().is_none_or(|current| {
        !current.same_bundle(&path[0].release) && path[path.len() - 1].release.version >= current.version
    });
    // A dependency's catalog was chosen to suit its dependent, whatever the priorities.
    let is_stranded = bids.iter().all(|bid| bid.source.name != home);
    let choice = Choice::listed(Move::Upgrade, best.source, path[0]).along(path);
    (is_stranded || gains && !member.is_automatic()).then_some(choice)
}

/// The one catalog that the extension takes its bundles from.
fn winner<'a, 'b>(
    wanted: &Wanted,
    found: &Listed,
    home: Option<&str>,
    bids: &'b [Bid<'a>],
) -> Result<Option<&'b Bid<'a>>, Failure> {
    let member = wanted.member;
    let down = |outage: Outage| {
        Failure::new(FailureKind::CatalogDown, format!("{}{outage}", upgrading_from(member)))
    };
    if let Some(home) = home {
        let outage = found.outages.iter().find(|outage| outage.source.name == home);
        return outage.map_or(Ok(bids.first()), |&outage| Err(down(outage)));
    }
    let survivors = bids.iter().min_set_by_key(|bid| bid.is_deprecated());
    let Some(&best) = survivors.first() else { return Ok(None) };
    if let Some(outage) = found.outage_above(best.source.priority) {
        return Err(down(outage));
    }
    if !member.is_automatic()
        && survivors.get(1).is_some_and(|next| next.source.priority == best.source.priority)
    {
        let names = survivors.iter().map(|bid| bid.source.name).sorted().join(" ");
        let detail = format!(" in multiple catalogs with the same priority [{names}]");
        return Err(wanted.failure(FailureKind::Ambiguous, "found bundles", &detail));
    }
    Ok(Some(best))
}

fn listings_of<'a>(found: &Listed<'a>, release: &Release) -> impl Iterator<Item = &'a Listing> {
    let listings = found.hits.iter().flat_map(|&(_, package)| &package.listings);
    listings.filter(|listing| listing.release.version == release.version)
}

/// Whether a release on the cluster is what the spec asks for. One that catalogs have dropped keeps its channel.
fn suits(wanted: &Wanted, found: &Listed, release: &Release) -> bool {
    let in_channel = listings_of(found, release).map(|listing| listing.is_in(wanted.channels)).max();
    wanted.in_range(release) && in_channel.unwrap_or(true)
}

/// The fullest record of a release: a catalog's, if the revision has only what upstream wrote.
fn recorded<'a>(found: &Listed<'a>, release: &'a Arc<Release>) -> &'a Arc<Release> {
    let mut listed = listings_of(found, release).map(|listing| &listing.release);
    listed.find(|listed| release.catalog.is_none() && listed.same_bundle(release)).unwrap_or(release)
}
