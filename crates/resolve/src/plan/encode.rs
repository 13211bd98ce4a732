//! States a universe as a problem for the solver: who can meet each need, in what order, and who decides first.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::menu::Move;
use super::universe::{Ask, Universe};
use crate::Member;
use crate::requirement::{Test, spans};
use crate::solver::{Candidate, CandidateId, Claim, Problem, Satisfiers, Shared, SlotId};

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
            |need: &usize| needs[*need].iter().any(|id| universe.candidates[id].choice.kind == Move::Stay);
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

    /// Keeps a dependency out if another extension provides one of its kinds, since a CRD has only one owner.
    ///
    /// Extensions that exist anyway all claim as holder 0, so the solver sees no conflict among them. If two of
    /// them do ship one CRD, the revision that comes second reports it.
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

fn satisfiers(universe: &Universe) -> Vec<Satisfiers> {
    if universe.needs.is_empty() {
        return Vec::new();
    }
    let eligible =
        universe.slots.iter().filter(|slot| slot.member().is_none_or(|it| universe.links().is_principal(it)));
    let everyone = eligible.flat_map(|slot| &slot.candidates).copied().collect_vec();
    let by_package = everyone.iter().copied().into_group_map_by(|&id| universe.release(id).package.as_str());
    let apis = everyone
        .iter()
        .flat_map(|&id| universe.release(id).properties.provides.iter().map(move |api| (api, id)));
    let by_api = apis.unique().into_group_map();

    // Those that pass all of a test but its range, best first, cut into lists of falling versions of one slot.
    let mut lists: HashMap<_, Vec<Shared>> = HashMap::new();
    let mut satisfiers = Vec::new();
    for ask in universe.needs.iter().map(|need| &need.ask) {
        let (range, rest) = ask.requirement.test.split();
        let key = (rest.clone(), ask.package, ask.catalog, &ask.scope, ask.staying);
        let lists = lists.entry(key).or_insert_with(|| {
            let pool = match (rest.package, &ask.requirement.test) {
                (Some(package), _) => by_package.get(package),
                (None, Test::Api(api)) => by_api.get(api),
                (None, _) => Some(&everyone),
            };
            let pool = pool.into_iter().flatten().copied().filter(|&id| is_available(universe, ask, id));
            let passing = pool.filter(|&id| rest.passes(universe.release(id), &universe.meter));
            let sorted = passing.sorted_by_cached_key(|&id| preference(universe, ask, id)).collect_vec();
            let continues = |&a: &CandidateId, &b: &CandidateId| {
                universe.candidates[a].slot == universe.candidates[b].slot
                    && universe.release(a).version >= universe.release(b).version
            };
            sorted.chunk_by(continues).map(Shared::from).collect()
        });
        let stretches = lists.iter().flat_map(|list| {
            spans(range, list, |&id| universe.release(id)).into_iter().map(|span| (list.clone(), span))
        });
        satisfiers.push(stretches.collect());
    }
    satisfiers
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
        needs.flat_map(|&need| problem.slots_for(need)).map(|slot| places[slot]).collect::<BTreeSet<_>>()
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
