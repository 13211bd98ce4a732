//! States a universe as a problem for the solver: who can meet each need, in what order, and who decides first.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::choice::Move;
use super::universe::{Ask, Universe};
use crate::Member;
use crate::requirement::Test;
use crate::solver::{Candidate, CandidateId, Claim, Problem, SlotId};

pub(super) type Kind<'a> = (&'a str, &'a str);

pub(super) struct Encoded<'a> {
    pub problem: Problem,
    /// The group and kind behind each resource that candidates claim.
    pub resources: Vec<Kind<'a>>,
    /// Candidates that provide an API which an extension outside the group has.
    pub preempted: HashMap<CandidateId, (&'a Member, Kind<'a>)>,
    /// The slots that are not optional, dependents before their dependencies.
    pub precedence: Vec<SlotId>,
}

impl<'a> Encoded<'a> {
    pub fn new(universe: &Universe<'a>) -> Self {
        let needs = satisfiers(universe);
        let is_met_today =
            |need: &usize| needs[*need].iter().any(|&id| universe.candidates[id].choice.kind == Move::Stay);
        let candidates = universe.candidates.iter().map(|candidate| Candidate {
            slot: candidate.slot,
            needs: candidate
                .needs
                .iter()
                .copied()
                .filter(|need| !candidate.lenient || is_met_today(need))
                .collect(),
            claims: Vec::new(),
        });
        let candidates = candidates.collect();
        let problem = Problem {
            slots: universe.slots.iter().map(|it| it.candidates.clone()).collect(),
            candidates,
            needs,
        };
        let precedence = precedence(universe, &problem);
        let mut encoded = Self { problem, resources: Vec::new(), preempted: HashMap::new(), precedence };
        encoded.claim_apis(universe);
        encoded
    }

    /// A dependency is brought in only if it would be the one provider of its APIs. Extensions that are there
    /// anyway share one claim: if they collide, their revisions say so, and name the CRD.
    fn claim_apis(&mut self, universe: &Universe<'a>) {
        let mut resources = HashMap::new();
        let ids = 0..universe.candidates.len();
        let (optional, fixed): (Vec<_>, Vec<_>) =
            ids.partition(|&id| universe.slots[self.problem.slot(id)].is_optional());
        for id in optional {
            for kind in universe.release(id).kinds().unique() {
                let resource = *resources.entry(kind).or_insert_with(|| {
                    self.resources.push(kind);
                    self.resources.len() - 1
                });
                let holder = self.problem.slot(id) + 1;
                self.problem.candidates[id].claims.push(Claim { resource, holder });
                let outsider =
                    universe.links().of_kind(kind).into_iter().find(|it| universe.slot_of(it).is_none());
                self.preempted.extend(outsider.map(|member| (id, (member, kind))));
            }
        }
        for id in fixed.into_iter().filter(|_| !resources.is_empty()) {
            let claimed = universe.release(id).kinds().filter_map(|kind| resources.get(&kind)).unique();
            self.problem.candidates[id].claims.extend(claimed.map(|&resource| Claim { resource, holder: 0 }));
        }
        let claims = self.problem.candidates.iter().flat_map(|candidate| &candidate.claims);
        let holders = claims.unique().counts_by(|claim| claim.resource);
        for candidate in &mut self.problem.candidates {
            candidate.claims.retain(|claim| holders[&claim.resource] > 1);
        }
    }
}

fn satisfiers(universe: &Universe) -> Vec<Vec<CandidateId>> {
    if universe.needs.is_empty() {
        return Vec::new();
    }
    let eligible =
        universe.slots.iter().filter(|slot| slot.member().is_none_or(|it| universe.links().is_principal(it)));
    let everyone = eligible.flat_map(|slot| &slot.candidates).copied().collect_vec();
    let by_package = everyone.iter().copied().into_group_map_by(|&id| &universe.release(id).package);
    let apis = everyone
        .iter()
        .flat_map(|&id| universe.release(id).properties.provides.iter().map(move |api| (api, id)));
    let by_api = apis.unique().into_group_map();

    let satisfiers = |ask: &Ask| {
        let test = &ask.requirement.test;
        let pool = match test {
            Test::Package(package, _) => by_package.get(package),
            Test::Api(api) => by_api.get(api),
            _ => Some(&everyone),
        };
        let pool = pool.into_iter().flatten().copied().filter(|&id| is_available(universe, ask, id));
        let passing = pool.filter(|&id| test.passes(universe.release(id), &universe.meter));
        passing.sorted_by_cached_key(|&id| preference(universe, ask, id)).collect()
    };
    universe.needs.iter().map(|need| satisfiers(&need.ask)).collect()
}

fn is_available(universe: &Universe, ask: &Ask, id: CandidateId) -> bool {
    let candidate = &universe.candidates[id];
    let slot = &universe.slots[candidate.slot];
    slot.package != ask.package
        && match slot.member() {
            Some(member) => ask.staying || !member.is_deleting(),
            None => candidate.choice.listed.is_some_and(|(source, _)| ask.scope.contains(&source)),
        }
}

/// Lower is better: what is installed, the dependent's catalog, priority, the default channel, the newest.
fn preference(universe: &Universe, ask: &Ask, id: CandidateId) -> impl Ord {
    let candidate = &universe.candidates[id];
    let slot = &universe.slots[candidate.slot];
    let presence = (slot.member().is_none(), slot.member().is_none_or(|member| member.current().is_none()));
    let merit = candidate.choice.listed.filter(|_| slot.is_optional()).map(|(source, listing)| {
        let origin = (Some(source.name) != ask.catalog, Reverse(source.priority));
        (origin, listing.deprecated, !listing.in_default_channel, slot.package, listing.rank(), source.name)
    });
    (presence, merit, slot.package, id)
}

/// A topological order. In a tie or a cycle, declared extensions go first, then installed ones, then older ones.
fn precedence(universe: &Universe, problem: &Problem) -> Vec<SlotId> {
    let seniority = |id: SlotId| {
        let slot = &universe.slots[id];
        let standing = slot.member().map(|it| {
            (
                it.is_automatic(),
                it.current().is_none(),
                it.extension.metadata.creation_timestamp.as_ref(),
                it.name(),
            )
        });
        (standing.is_none(), standing, slot.package)
    };
    let slots = (0..universe.slots.len()).sorted_by_key(|&id| seniority(id)).collect_vec();
    let mut places = vec![0; slots.len()];
    slots.iter().enumerate().for_each(|(place, &slot)| places[slot] = place);
    let dependencies = |&slot: &SlotId| {
        let needs = problem.slots[slot].iter().flat_map(|&id| &problem.candidates[id].needs).unique();
        needs
            .flat_map(|&need| &problem.needs[need])
            .map(|&id| places[problem.slot(id)])
            .collect::<BTreeSet<_>>()
    };
    let edges = slots.iter().map(dependencies).collect_vec();
    let mut dependents = vec![0; slots.len()];
    edges.iter().flatten().for_each(|&place| dependents[place] += 1);

    let mut waiting: BTreeSet<_> = (0..slots.len()).map(|place| (dependents[place] > 0, place)).collect();
    let mut order = Vec::new();
    while let Some((_, place)) = waiting.pop_first() {
        order.push(slots[place]);
        for &next in &edges[place] {
            dependents[next] -= 1;
            if dependents[next] == 0 && waiting.remove(&(true, next)) {
                waiting.insert((false, next));
            }
        }
    }
    order.retain(|&slot| !universe.slots[slot].is_optional());
    order
}
