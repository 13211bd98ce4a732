//! Finds the most preferred consistent set of candidates, knowing nothing of bundles.
//!
//! resolvo answers whether a set exists. Its own preference is a heuristic that shifts with the conflicts it
//! meets, so choices are then settled one at a time, in a stated order. That makes the answer a function of the
//! preferences alone, and lets every extension of a group arrive at it on its own.

mod dead_end;
mod oracle;
mod problem;
#[cfg(test)]
mod tests;
mod trim;

use std::collections::{HashMap, HashSet, VecDeque};

pub(crate) use dead_end::{DeadEnd, Obstacle};
use oracle::Oracle;
pub(crate) use problem::{
    Candidate, CandidateId, Claim, Goal, NeedId, Problem, Satisfiers, Shared, SlotId, Solution, Unsolved,
};

impl Problem {
    pub fn solve(&self, goal: &Goal, steps: u64) -> Result<Solution, Unsolved> {
        if let Some(solution) = self.without_search(goal) {
            return Ok(solution);
        }
        let mut search = Search {
            problem: self,
            oracle: Oracle::new(self, &goal.banned, steps),
            assumed: goal.musts.clone(),
            model: Vec::new(),
            solution: Solution { chosen: vec![None; self.slots.len()], ..Solution::default() },
            open: VecDeque::new(),
            allowed: goal.banned.iter().map(|banned| !banned).collect(),
        };
        search.grant(&goal.wishes)?;
        for options in &goal.ranking {
            if options.iter().any(|&option| search.modelled(option)) {
                search.settle(options)?;
            }
        }
        search.meet_needs()?;
        Ok(search.solution)
    }

    /// One slot whose best candidate needs nothing: by far the commonest case.
    fn without_search(&self, goal: &Goal) -> Option<Solution> {
        let [options] = &goal.ranking[..] else { return None };
        let best = *options.first()?;
        let granted = [&goal.musts[..], &goal.wishes].concat();
        let wanted = !granted.is_empty() && granted.iter().all(|set| set.contains(&best));
        (wanted && !goal.banned[best] && self.candidates[best].needs.is_empty()).then(|| {
            let mut chosen = vec![None; self.slots.len()];
            chosen[self.slot(best)] = Some(best);
            Solution { chosen, providers: HashMap::new(), granted }
        })
    }
}

struct Search<'a> {
    problem: &'a Problem,
    oracle: Oracle<'a>,
    assumed: Vec<Vec<CandidateId>>,
    /// By slot: some consistent set that honours all of `assumed`.
    model: Vec<Option<CandidateId>>,
    solution: Solution,
    /// Needs of settled candidates that have no provider yet.
    open: VecDeque<NeedId>,
    /// By candidate: false if it plainly contradicts what is settled, which spares the oracle a question.
    allowed: Vec<bool>,
}

impl Search<'_> {
    fn modelled(&self, candidate: CandidateId) -> bool {
        self.model[self.problem.slot(candidate)] == Some(candidate)
    }

    /// Whether these sets can be honoured too. If so, the model now does.
    fn admits(&mut self, sets: &[Vec<CandidateId>]) -> Result<bool, Unsolved> {
        let model = self.oracle.model(sets.iter().chain(&self.assumed))?;
        Ok(model.map(|model| self.model = model).is_some())
    }

    fn grant(&mut self, wishes: &[Vec<CandidateId>]) -> Result<(), Unsolved> {
        if self.admits(wishes)? {
            self.assumed.extend_from_slice(wishes);
        } else if self.admits(&[])? {
            for wish in wishes {
                if wish.iter().any(|&option| self.modelled(option))
                    || self.admits(std::slice::from_ref(wish))?
                {
                    self.assumed.push(wish.clone());
                }
            }
        } else {
            return Err(Unsolved::Impossible);
        }
        self.solution.granted = self.assumed.clone();
        Ok(())
    }

    /// Chooses the first of the options that can be had. The model must hold one of them.
    fn settle(&mut self, options: &[CandidateId]) -> Result<CandidateId, Unsolved> {
        let best = loop {
            let place =
                options.iter().position(|&option| self.modelled(option)).ok_or(Unsolved::Impossible)?;
            let better: Vec<_> =
                options[..place].iter().copied().filter(|&option| self.allowed[option]).collect();
            if better.is_empty() || !self.admits(&[better])? {
                break options[place];
            }
        };
        let problem = self.problem;
        self.assumed.push(vec![best]);
        self.solution.chosen[problem.slot(best)] = Some(best);
        self.narrow(problem.slot(best), [best]);
        for &need in &problem.candidates[best].needs {
            self.open.push_back(need);
            if let Some(slot) = problem.sole_slot(need) {
                self.narrow(slot, problem.needs[need].iter());
            }
        }
        Ok(best)
    }

    fn narrow(&mut self, slot: SlotId, kept: impl IntoIterator<Item = CandidateId>) {
        let kept = HashSet::<_>::from_iter(kept);
        for candidate in &self.problem.slots[slot] {
            self.allowed[*candidate] &= kept.contains(candidate);
        }
    }

    fn meet_needs(&mut self) -> Result<(), Unsolved> {
        let problem = self.problem;
        while let Some(need) = self.open.pop_front() {
            if !self.solution.providers.contains_key(&need) {
                let options: Vec<_> = problem.needs[need].iter().collect();
                let settled = options
                    .iter()
                    .find(|&&option| self.solution.chosen[problem.slot(option)] == Some(option));
                let provider = match settled {
                    Some(&provider) => provider,
                    None => self.settle(&options)?,
                };
                self.solution.providers.insert(need, provider);
            }
        }
        Ok(())
    }
}
