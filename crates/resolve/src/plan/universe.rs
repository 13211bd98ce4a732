//! Gathers the extensions and packages that have a bearing on one extension, with their choices and needs.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use olm_api::ClusterCatalog;

use super::catalogs::{Catalogs, Found, Outage, Scope};
use super::gate::{Circumstances, Gate, Gates};
use super::home::home;
use super::menu::{Choice, Latitude, Menu, Move};
use super::wanted::{Refusal, Wanted};
use crate::cel_rule::Meter;
use crate::links::{Links, is_alone};
use crate::new_extension::is_package_name;
use crate::package::Listing;
use crate::requirement::{Requirement, Unversioned, spans};
use crate::solver::{CandidateId, NeedId, SlotId};
use crate::{Failure, FailureKind, Member, Members, Package, Platform, Query, Release};

const MAX_CANDIDATES: usize = 100_000;

/// All that a plan depends on, apart from the content of catalogs.
#[derive(Clone, Copy)]
pub struct World<'a> {
    /// Every extension.
    pub members: &'a Members,
    /// Every catalog, in any order.
    pub catalogs: &'a [Arc<ClusterCatalog>],
    /// The cluster.
    pub platform: &'a Platform,
}

/// An extension, or a package that may become one. At most one of its candidates is chosen.
pub(super) struct Slot<'a> {
    pub package: &'a str,
    pub member: Option<(&'a Member, Gates<'a>)>,
    /// Its choices have moved to `candidates`.
    pub menu: Menu<'a>,
    pub candidates: Vec<CandidateId>,
    stay: Option<CandidateId>,
}

impl<'a> Slot<'a> {
    pub fn member(&self) -> Option<&'a Member> {
        self.member.as_ref().map(|(member, _)| *member)
    }

    /// Whether it is filled only if something needs it.
    pub fn is_optional(&self) -> bool {
        self.member().is_none_or(|member| member.is_automatic() && member.current().is_none())
    }
}

pub(super) struct Candidate<'a> {
    pub slot: SlotId,
    pub choice: Choice<'a>,
    pub needs: Vec<NeedId>,
    /// Marks a second copy of `Stay` that leaves out the needs that nothing installed meets. It is chosen last,
    /// so that an extension whose dependency is gone keeps running, and the rest of its group can be solved.
    pub lenient: bool,
    scope: Scope<'a>,
}

/// A requirement, and those facts about the bundle that has it which decide who may meet it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Ask<'a> {
    pub requirement: &'a Requirement,
    pub package: &'a str,
    pub catalog: Option<&'a str>,
    pub scope: Scope<'a>,
    /// Whether that bundle is installed already. Only then may an extension that is being deleted meet the need.
    pub staying: bool,
}

/// An ask, and what was found that might have met it. That is for the message if nothing does.
pub(super) struct Need<'a> {
    pub ask: Ask<'a>,
    pub extension: Option<&'a Member>,
    pub refused: Option<(&'a Release, String)>,
    pub outage: Option<Outage<'a>>,
}

/// The bundles of one package that pass all of a test but its range.
struct Prospects<'a> {
    newest_first: Vec<&'a Listing>,
    /// The places of those that no range has asked for yet.
    unasked: BTreeSet<usize>,
    /// Those that can't be installed on this cluster, by place.
    refused: BTreeMap<usize, Refusal>,
}

impl<'a> Prospects<'a> {
    fn new(package: &'a Package, test: &Unversioned, platform: &Platform, meter: &Meter) -> Self {
        let passing = package.listings.iter().filter(|listing| test.passes(&listing.release, meter));
        let newest_first = passing.sorted_by_key(|listing| Reverse(&listing.release.version)).collect_vec();
        let refusals = newest_first.iter().map(|listing| Refusal::of(&listing.release, platform));
        let refused: BTreeMap<_, _> =
            refusals.enumerate().filter_map(|(place, it)| Some((place, it?))).collect();
        let unasked = (0..newest_first.len()).filter(|place| !refused.contains_key(place)).collect();
        Self { newest_first, unasked, refused }
    }
}

pub(super) struct Universe<'a> {
    pub world: &'a World<'a>,
    pub slots: Vec<Slot<'a>>,
    pub candidates: Vec<Candidate<'a>>,
    pub needs: Vec<Need<'a>>,
    pub meter: Meter,
    catalogs: &'a Catalogs<'a>,
    links: OnceCell<Links<'a>>,
    by_name: HashMap<&'a str, SlotId>,
    by_new_package: HashMap<&'a str, SlotId>,
    by_ask: HashMap<Ask<'a>, NeedId>,
    /// The releases that have become candidates for a package without an extension.
    admitted: HashSet<*const Release>,
    /// By catalog, package and test.
    prospects: HashMap<(&'a str, String, Unversioned<'a>), Prospects<'a>>,
}

impl<'a> Universe<'a> {
    pub fn around(member: &'a Member, world: &'a World<'a>, catalogs: &'a Catalogs<'a>) -> Self {
        let mut universe = Self {
            world,
            slots: Vec::new(),
            candidates: Vec::new(),
            needs: Vec::new(),
            meter: Meter::new(),
            catalogs,
            links: OnceCell::new(),
            by_name: HashMap::new(),
            by_new_package: HashMap::new(),
            by_ask: HashMap::new(),
            admitted: HashSet::new(),
            prospects: HashMap::new(),
        };
        if is_alone(member, world.members) {
            universe.add_member(member, true);
        } else {
            universe.add_group(member);
        }
        let mut next = 0;
        while next < universe.candidates.len() && !universe.is_too_large() {
            universe.candidates[next].needs = universe.needs_of(next);
            next += 1;
        }
        universe
    }

    pub fn is_too_large(&self) -> bool {
        self.candidates.len() > MAX_CANDIDATES || self.meter.is_spent()
    }

    pub fn links(&self) -> &Links<'a> {
        self.links.get_or_init(|| Links::new(self.world.members))
    }

    pub fn slot_of(&self, member: &Member) -> Option<SlotId> {
        self.by_name.get(member.name()).copied()
    }

    pub fn release(&self, candidate: CandidateId) -> &'a Arc<Release> {
        self.candidates[candidate].choice.release
    }

    /// The candidate that keeps a slot as it is.
    pub fn stay(&self, slot: SlotId) -> Option<CandidateId> {
        self.slots[slot].stay
    }

    fn add_group(&mut self, member: &'a Member) {
        if self.slot_of(member).is_none() {
            self.links().group(member).into_iter().for_each(|member| self.add_member(member, false));
        }
    }

    fn add_member(&mut self, member: &'a Member, alone: bool) {
        let (mut menu, scope) =
            self.menu(member, alone).unwrap_or_else(|it| (Menu::frozen(member, it), [].into()));
        let mut choices = std::mem::take(&mut menu.choices);
        let may_move = choices.iter().any(|choice| matches!(choice.kind, Move::Upgrade | Move::Return));
        let sponsors =
            if may_move && member.is_automatic() { self.links().sponsors(member) } else { Vec::new() };
        let gates = Gates::new(member, sponsors, self.world.platform.now);

        // A choice without requirements or holds always works. Worse ones are dropped, so that their
        // dependencies need not be fetched.
        let is_certain = |choice: &Choice| {
            choice.release.properties.requires.is_empty()
                && gates.check(choice, Circumstances::default()) == Gate::Open
        };
        if let Some(last) = choices.iter().position(is_certain).filter(|_| alone) {
            let stay = choices.split_off(last + 1).into_iter().find(|choice| choice.kind == Move::Stay);
            choices.extend(stay);
        }
        let slot = self.slots.len();
        self.by_name.insert(member.name(), slot);
        self.slots.push(Slot {
            package: member.package(),
            member: Some((member, gates)),
            menu,
            candidates: Vec::new(),
            stay: None,
        });
        let lenient =
            choices.iter().find(|it| it.kind == Move::Stay && !it.release.properties.requires.is_empty());
        let lenient = lenient.cloned().map(|choice| (choice, true));
        for (choice, lenient) in choices.into_iter().map(|choice| (choice, false)).chain(lenient) {
            self.add_candidate(Candidate { slot, choice, needs: Vec::new(), lenient, scope: scope.clone() });
        }
    }

    fn menu(&self, member: &'a Member, alone: bool) -> Result<(Menu<'a>, Scope<'a>), Failure> {
        if member.is_deleting() {
            return Err(Failure::new(
                FailureKind::Idle,
                format!("extension {:?} is being deleted", member.name()),
            ));
        }
        let platform = self.world.platform;
        let (wanted, scope) = (Wanted::new(member, platform)?, self.catalogs.scope(member)?);
        let retreats = |(dependent, _): &(&Member, _)| {
            !dependent.failed.is_empty()
                || Wanted::new(dependent, platform).is_ok_and(|it| it.pinned_retained().is_some())
        };
        let latitude = Latitude {
            detours: !alone,
            retreat: member.is_automatic() && self.links().dependents(member).iter().any(retreats),
        };
        let found = match &member.direct {
            Some(package) => Found::direct(&**package),
            None => self.catalogs.package(&scope, member.package()),
        };
        let home = home(member, &found, self.world.catalogs);
        Ok((Menu::new(&wanted, &found, home, latitude), scope))
    }

    fn add_candidate(&mut self, candidate: Candidate<'a>) {
        let (slot, id) = (&mut self.slots[candidate.slot], self.candidates.len());
        slot.candidates.push(id);
        slot.stay = slot.stay.or((candidate.choice.kind == Move::Stay).then_some(id));
        self.candidates.push(candidate);
    }

    fn needs_of(&mut self, id: CandidateId) -> Vec<NeedId> {
        let (release, platform) = (self.release(id), self.world.platform);
        let (scope, staying) =
            (self.candidates[id].scope.clone(), self.candidates[id].choice.kind == Move::Stay);
        let (package, catalog) = (&release.package, release.catalog.as_deref());
        let open =
            release.properties.requires.iter().filter(|requirement| !requirement.test.is_served(platform));
        open.map(|requirement| {
            self.need(Ask { requirement, package, catalog, scope: scope.clone(), staying })
        })
        .collect()
    }

    fn need(&mut self, ask: Ask<'a>) -> NeedId {
        if let Some(&known) = self.by_ask.get(&ask) {
            return known;
        }
        let mut need = Need { ask: ask.clone(), extension: None, refused: None, outage: None };
        let test = &ask.requirement.test;
        let mut running = self.links().prospects(test);
        running.retain(|it| {
            it.package() != ask.package && it.current().is_some_and(|it| test.passes(it, &self.meter))
        });
        need.extension = running.first().copied();
        running.iter().for_each(|member| self.add_group(member));
        // What is installed is preferred, so catalogs are searched only when nothing installed will do.
        for lead in test.leads().into_iter().filter(|_| running.is_empty()) {
            match lead {
                Query::Package(package) => self.consider(&package, &mut need),
                Query::Providers(wanted) => {
                    let found = self.catalogs.providers(&ask.scope, wanted);
                    need.outage = need.outage.or(found.outages.first().copied());
                    found
                        .hits
                        .iter()
                        .flat_map(|hit| hit.1)
                        .for_each(|package| self.consider(package, &mut need));
                }
            }
        }
        self.by_ask.insert(ask, self.needs.len());
        self.needs.push(need);
        self.needs.len() - 1
    }

    /// Brings in the package's extension, or else those of its releases that meet the need.
    fn consider(&mut self, package: &str, need: &mut Need<'a>) {
        if package == need.ask.package || !is_package_name(package) {
            return;
        }
        if let Some(member) = self.links().of_package(package) {
            need.extension.get_or_insert(member);
            return self.add_group(member);
        }
        let found = self.catalogs.package(&need.ask.scope, package);
        need.outage = need.outage.or(found.outages.first().copied());
        let (range, rest) = need.ask.requirement.test.split();
        for (source, listed) in found.hits {
            if need.outage.is_some_and(|outage| outage.source.priority > source.priority) {
                continue;
            }
            let Prospects { newest_first, unasked, refused } = (self.prospects)
                .entry((source.name, package.to_owned(), rest.clone()))
                .or_insert_with(|| Prospects::new(listed, &rest, self.world.platform, &self.meter));
            let mut fresh = Vec::new();
            for span in spans(range, newest_first, |&listing| &listing.release) {
                if let Some((&place, refusal)) = refused.range(span.clone()).next() {
                    need.refused
                        .get_or_insert_with(|| (&newest_first[place].release, refusal.text().to_owned()));
                }
                fresh.extend(unasked.extract_if(span, |_| true).map(|place| newest_first[place]));
            }
            fresh.sort_by_key(|listing| listing.rank());
            for listing in fresh {
                self.admit(Choice::listed(Move::Install, source, listing), &need.ask.scope);
            }
        }
    }

    /// Makes a release a candidate for a package that has no extension yet.
    fn admit(&mut self, choice: Choice<'a>, scope: &Scope<'a>) {
        let package = choice.release.package.as_str();
        if self.admitted.insert(Arc::as_ptr(choice.release)) {
            let slot = *self.by_new_package.entry(package).or_insert_with(|| {
                let (menu, candidates) = Default::default();
                self.slots.push(Slot { package, member: None, menu, candidates, stay: None });
                self.slots.len() - 1
            });
            self.add_candidate(Candidate {
                slot,
                choice,
                needs: Vec::new(),
                lenient: false,
                scope: scope.clone(),
            });
        }
    }
}
