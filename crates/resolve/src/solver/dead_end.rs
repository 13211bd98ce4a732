//! Shows why a candidate can't be had, by following the most promising choices until one need can't be met.
//!
//! A full proof would cover every combination of versions. One dead end is what a person can act on.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::problem::{CandidateId, Goal, NeedId, Problem, Solution};

/// A need that nothing can meet.
#[derive(Debug)]
pub(crate) struct DeadEnd {
    /// Who has which need. `None` when it is the goal that asks for `blocked`.
    pub need: Option<(CandidateId, NeedId)>,
    /// The most telling candidate that would have met it, and what is in its way.
    pub blocked: Option<(CandidateId, Obstacle)>,
    /// For each candidate that was chosen to meet a need, whose need that was.
    pub parents: HashMap<CandidateId, CandidateId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Obstacle {
    Banned,
    /// The goal wants another candidate of its slot.
    Unwanted,
    /// This candidate has its slot.
    Taken(CandidateId),
    /// This candidate's need asks for something else in its slot.
    Narrowed(CandidateId, NeedId),
    /// This candidate holds this resource, which it claims.
    Rival(CandidateId, usize),
}

/// A set of which one candidate must be chosen, and whose need it is.
type Open = (Vec<CandidateId>, Option<(CandidateId, NeedId)>);

impl Problem {
    /// Why `target` was not chosen, given all that takes precedence over its slot.
    pub fn dead_end(&self, goal: &Goal, solution: &Solution, target: CandidateId) -> Option<DeadEnd> {
        let slot = self.slot(target);
        let ranked = goal.ranking.iter().filter_map(|options| options.first()).map(|&first| self.slot(first));
        let earlier = ranked.take_while(|&other| other != slot && solution.chosen[slot].is_some());
        let settled: Vec<_> = earlier.filter_map(|other| solution.chosen[other]).collect();
        let sets = settled.chunks(1).chain(solution.granted.iter().map(Vec::as_slice));

        let mut walk = Walk {
            problem: self,
            obstacles: goal.banned.iter().map(|banned| banned.then_some(Obstacle::Banned)).collect(),
            chosen: vec![false; self.candidates.len()],
            open: Vec::new(),
            parents: HashMap::new(),
        };
        for set in sets.filter(|set| set.first().is_some_and(|&first| self.slot(first) != slot)) {
            walk.narrow(set, Obstacle::Unwanted);
            walk.open.push((set.to_vec(), None));
        }
        let doomed = walk.doomed();
        walk.choose(target);
        walk.run(&doomed)
    }
}

struct Walk<'a> {
    problem: &'a Problem,
    /// By candidate.
    obstacles: Vec<Option<Obstacle>>,
    chosen: Vec<bool>,
    open: Vec<Open>,
    parents: HashMap<CandidateId, CandidateId>,
}

impl Walk<'_> {
    fn run(mut self, doomed: &[bool]) -> Option<DeadEnd> {
        loop {
            self.open.retain(|(set, _)| !set.iter().any(|&candidate| self.chosen[candidate]));
            let free =
                |set: &[CandidateId]| set.iter().copied().filter(|&c| self.obstacles[c].is_none()).collect();
            let options = self.open.iter().map(|(set, need)| -> (Vec<_>, _, _) { (free(set), set, *need) });
            // The tightest spot first, so that a guess is made only when nothing is forced.
            let (free, set, need) = options.min_by_key(|(free, _, need)| {
                (
                    !free.is_empty(),
                    free.iter().filter(|&&candidate| !doomed[candidate]).count(),
                    need.is_none(),
                )
            })?;
            let Some(&next) = free.iter().find(|&&candidate| !doomed[candidate]).or(free.first()) else {
                let blocked =
                    set.iter().filter_map(|&candidate| Some((candidate, self.obstacles[candidate]?)));
                let blocked = blocked.min_by_key(|(_, obstacle)| matches!(obstacle, Obstacle::Unwanted));
                return Some(DeadEnd { need, blocked, parents: self.parents });
            };
            self.parents.extend(need.map(|(parent, _)| (next, parent)));
            self.choose(next);
        }
    }

    /// By candidate: whether it fails whatever else is chosen.
    fn doomed(&self) -> Vec<bool> {
        let mut doomed: Vec<_> = self.obstacles.iter().map(Option::is_some).collect();
        // For each shared list, the places that were not doomed when they were last looked at.
        let mut hopeful: HashMap<*const [CandidateId], BTreeSet<usize>> = HashMap::new();
        let mut is_hopeless = |need: NeedId, doomed: &[bool]| {
            self.problem.needs[need].stretches().iter().all(|(list, span)| {
                let places = hopeful.entry(Rc::as_ptr(list)).or_insert_with(|| (0..list.len()).collect());
                while let Some(&place) = places.range(span.clone()).next() {
                    if !doomed[list[place]] {
                        return false;
                    }
                    places.remove(&place);
                }
                true
            })
        };
        let mut spreading = true;
        while std::mem::take(&mut spreading) {
            // Providers are mostly found after their dependents, so few passes are needed in this direction.
            for (id, candidate) in self.problem.candidates.iter().enumerate().rev() {
                if !doomed[id] && candidate.needs.iter().any(|&need| is_hopeless(need, &doomed)) {
                    (doomed[id], spreading) = (true, true);
                }
            }
        }
        doomed
    }

    fn choose(&mut self, id: CandidateId) {
        let problem = self.problem;
        self.chosen[id] = true;
        self.narrow(&[id], Obstacle::Taken(id));
        for claim in &problem.candidates[id].claims {
            for (other, candidate) in problem.candidates.iter().enumerate() {
                if candidate.claims.iter().any(|c| c.resource == claim.resource && c.holder != claim.holder) {
                    self.obstacles[other].get_or_insert(Obstacle::Rival(id, claim.resource));
                }
            }
        }
        for &need in &problem.candidates[id].needs {
            let set: Vec<_> = problem.needs[need].iter().collect();
            if problem.sole_slot(need).is_some() {
                self.narrow(&set, Obstacle::Narrowed(id, need));
            }
            self.open.push((set, Some((id, need))));
        }
    }

    /// Puts the obstacle in the way of all the other candidates of the slot that `kept` belongs to.
    fn narrow(&mut self, kept: &[CandidateId], obstacle: Obstacle) {
        let spared: HashSet<_> = kept.iter().collect();
        for other in kept.iter().take(1).flat_map(|&first| &self.problem.slots[self.problem.slot(first)]) {
            if !spared.contains(other) {
                self.obstacles[*other].get_or_insert(obstacle);
            }
        }
    }
}
