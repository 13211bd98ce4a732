//! The order in which a group's moves happen: who waits for whom, and which CRDs change hands.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::menu::Move;
use super::verdict::Verdict;
use crate::new_extension::free_name;
use crate::requirement::Test;
use crate::solver::{CandidateId, NeedId, SlotId};
use crate::{Handover, Member, NewExtension};

impl Verdict<'_> {
    pub fn chosen(&self, slot: SlotId) -> Option<CandidateId> {
        self.actual().solution.chosen[slot]
    }

    /// The needs of the slot's chosen candidate, each with the slot that meets it.
    fn supply(&self, slot: SlotId) -> impl Iterator<Item = (NeedId, SlotId)> {
        let problem = &self.encoded.problem;
        let needs = self.chosen(slot).into_iter().flat_map(|id| &problem.candidates[id].needs);
        needs.filter_map(|&need| Some((need, problem.slot(*self.actual().solution.providers.get(&need)?))))
    }

    pub fn dependencies(&self, slot: SlotId) -> Vec<SlotId> {
        self.supply(slot).map(|(_, provider)| provider).unique().collect()
    }

    /// The name that the slot's extension has, or will have.
    pub fn name(&self, slot: SlotId) -> String {
        let slot = &self.universe.slots[slot];
        let new = || free_name(slot.package, self.universe.world.members);
        slot.member().map_or_else(new, |member| member.name().to_owned())
    }

    /// The missing dependencies of the slot's member, each after the dependent that it inherits settings from.
    pub fn new_extensions(&self, slot: SlotId, member: &Member) -> Vec<NewExtension> {
        let universe = &self.universe;
        let edges = (0..universe.slots.len())
            .flat_map(|from| self.dependencies(from).into_iter().map(move |to| (to, from)));
        let dependents = edges.into_group_map();
        let (mut created, mut order, mut seen) = (Vec::<NewExtension>::new(), vec![slot], HashSet::new());
        let mut next = 0_usize;
        while let Some(&dependent) = order.get(next) {
            for missing in self.dependencies(dependent) {
                let wanted = self.chosen(missing).filter(|_| universe.slots[missing].member.is_none());
                if let Some(id) = wanted.filter(|_| seen.insert(missing)) {
                    let inherited =
                        next.checked_sub(1).map_or(member.spec(), |at| &created[at].extension.spec);
                    created.push(NewExtension::new(
                        &self.name(missing),
                        universe.release(id),
                        (self.name(dependent), inherited),
                        dependents[&missing].iter().map(|&slot| self.name(slot)).sorted().join(","),
                        universe.world.platform.now,
                    ));
                    order.push(missing);
                }
            }
            next += 1;
        }
        created
    }

    /// The slots that must act before this one moves: its dependencies that aren't ready, and the dependents whose
    /// running versions the move would break. A wait that would close a cycle is left out, so that none deadlocks.
    pub fn waits(&self, slot: SlotId) -> Vec<SlotId> {
        if !self.moves(slot) {
            return Vec::new();
        }
        let mut waits = self.unready_dependencies(slot);
        waits.retain(|&other| !leads_to(other, slot, |slot| self.dependencies(slot)));
        let any_wait = |slot| [self.unready_dependencies(slot), self.endangered(slot)].concat();
        waits.extend(self.endangered(slot).into_iter().filter(|&other| !leads_to(other, slot, any_wait)));
        waits.into_iter().unique().collect()
    }

    fn moves(&self, slot: SlotId) -> bool {
        self.chosen(slot).is_some_and(|id| self.universe.candidates[id].choice.kind != Move::Stay)
    }

    fn unready_dependencies(&self, slot: SlotId) -> Vec<SlotId> {
        let settled = !self.moves(slot) && self.member(slot).is_some_and(|member| member.rolling.is_none());
        let unready =
            self.supply(slot).filter(|&(need, provider)| !settled && !self.serves_today(provider, need));
        unready.map(|(_, provider)| provider).collect()
    }

    fn member(&self, slot: SlotId) -> Option<&Member> {
        self.universe.slots[slot].member()
    }

    fn serves_today(&self, slot: SlotId, need: NeedId) -> bool {
        let universe = &self.universe;
        let Some((member, stay)) = self.member(slot).zip(universe.stay(slot)) else { return false };
        let test = &universe.needs[need].ask.requirement.test;
        member.ready
            && self.encoded.problem.needs[need].contains(stay)
            && member.installed.as_ref().is_some_and(|installed| {
                installed.same_bundle(universe.release(stay)) || test.passes(installed, &universe.meter)
            })
    }

    /// If the slot's move would take away what a running release needs: that release's slot, which has to upgrade
    /// first, or the new provider that it will use instead.
    fn endangered(&self, slot: SlotId) -> Vec<SlotId> {
        let (universe, problem) = (&self.universe, &self.encoded.problem);
        let Some((from, to)) = universe.stay(slot).zip(self.chosen(slot)).filter(|_| self.moves(slot)) else {
            return Vec::new();
        };
        let loses = |need: NeedId| {
            let mut others = problem.slots_for(need).filter(|&other| other != slot);
            problem.needs[need].contains(from)
                && !problem.needs[need].contains(to)
                && !others.any(|other| self.serves_today(other, need))
        };
        let first_to_act = |other: SlotId| {
            let (member, stay) = self.member(other).zip(universe.stay(other))?;
            if let Some(&need) = problem.candidates[stay].needs.iter().find(|&&need| loses(need)) {
                let successor = self.supply(other).find(|supply| supply.0 == need && !self.moves(other));
                return Some(successor.map_or(other, |(_, provider)| provider));
            }
            // The old release keeps running until the new one has rolled out.
            let outgoing = member.installed.as_ref().filter(|it| !it.same_bundle(universe.release(stay)))?;
            let mut tests = outgoing.properties.requires.iter().map(|requirement| &requirement.test);
            let passes = |test: &Test, id| test.passes(universe.release(id), &universe.meter);
            tests.any(|test| passes(test, from) && !passes(test, to)).then_some(other)
        };
        (0..universe.slots.len()).filter(|&other| other != slot).filter_map(first_to_act).collect()
    }

    /// The kinds that the slot's chosen release provides, and that another extension has now but is about to drop.
    pub fn handovers(&self, slot: SlotId) -> Vec<Handover> {
        let universe = &self.universe;
        let kinds = |id: Option<CandidateId>| id.into_iter().flat_map(|id| universe.release(id).kinds());
        let mut handovers = BTreeSet::new();
        for (other, member) in
            (0..universe.slots.len()).filter_map(|other| Some((other, self.member(other)?)))
        {
            let held = member.live().flat_map(|release| release.kinds()).chain(kinds(universe.stay(other)));
            let dropped = held.filter(|kind| other != slot && !kinds(self.chosen(other)).contains(kind));
            handovers.extend(dropped.filter(|kind| kinds(self.chosen(slot)).contains(kind)).map(
                |(group, kind)| Handover {
                    from: member.name().to_owned(),
                    group: group.to_owned(),
                    kind: kind.to_owned(),
                },
            ));
        }
        handovers.into_iter().collect()
    }
}

fn leads_to(from: SlotId, to: SlotId, next: impl Fn(SlotId) -> Vec<SlotId>) -> bool {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![from]);
    while let Some(slot) = pending.pop() {
        if slot == to {
            return true;
        }
        if seen.insert(slot) {
            pending.extend(next(slot));
        }
    }
    false
}
