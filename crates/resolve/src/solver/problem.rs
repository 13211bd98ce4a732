//! What the solver is asked, and what it answers.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

pub(crate) type SlotId = usize;
pub(crate) type CandidateId = usize;
pub(crate) type NeedId = usize;

/// Candidates for slots, of which each holds at most one.
#[derive(Debug, Default)]
pub(crate) struct Problem {
    pub slots: Vec<Vec<CandidateId>>,
    pub candidates: Vec<Candidate>,
    /// By need.
    pub needs: Vec<Satisfiers>,
}

#[derive(Debug, Default)]
pub(crate) struct Candidate {
    pub slot: SlotId,
    pub needs: Vec<NeedId>,
    pub claims: Vec<Claim>,
}

/// Candidates of one slot, best first, of which many needs each take a stretch.
pub(crate) type Shared = Rc<[CandidateId]>;

/// The candidates that satisfy a need, best first.
///
/// They are stretches of shared lists. A list for each need would take quadratic time and space where each of a
/// package's versions accepts most versions of a dependency.
#[derive(Debug, Default)]
pub(crate) struct Satisfiers(Vec<(Shared, Range<usize>)>);

impl FromIterator<(Shared, Range<usize>)> for Satisfiers {
    fn from_iter<I: IntoIterator<Item = (Shared, Range<usize>)>>(stretches: I) -> Self {
        Self(stretches.into_iter().filter(|(_, span)| !span.is_empty()).collect())
    }
}

impl Satisfiers {
    pub(super) fn stretches(&self) -> &[(Shared, Range<usize>)] {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = CandidateId> {
        self.0.iter().flat_map(|(list, span)| &list[span.clone()]).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, candidate: CandidateId) -> bool {
        self.iter().any(|other| other == candidate)
    }
}

/// All chosen candidates that claim one resource must name the same holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Claim {
    pub resource: usize,
    pub holder: usize,
}

/// What is asked of a problem. Each set lists candidates of one slot, best first.
#[derive(Debug, Default)]
pub(crate) struct Goal {
    /// Sets of which one candidate must be chosen.
    pub musts: Vec<Vec<CandidateId>>,
    /// Sets of which one is chosen if that can be done, earlier sets first.
    pub wishes: Vec<Vec<CandidateId>>,
    /// The order in which slots get their best candidate. Other slots are filled only to meet a need.
    pub ranking: Vec<Vec<CandidateId>>,
    /// By candidate: whether it is out of the question.
    pub banned: Vec<bool>,
}

#[derive(Debug, Default)]
pub(crate) struct Solution {
    /// By slot.
    pub chosen: Vec<Option<CandidateId>>,
    /// For each need of a chosen candidate, the one that meets it.
    pub providers: HashMap<NeedId, CandidateId>,
    /// The musts, and the wishes that were granted.
    pub(super) granted: Vec<Vec<CandidateId>>,
}

/// Why there is no solution.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unsolved {
    Impossible,
    OutOfSteps,
}

impl Problem {
    pub fn slot(&self, candidate: CandidateId) -> SlotId {
        self.candidates[candidate].slot
    }

    /// The slots that can meet the need, some perhaps more than once.
    pub fn slots_for(&self, need: NeedId) -> impl Iterator<Item = SlotId> {
        self.needs[need].0.iter().map(|(list, _)| self.slot(list[0]))
    }

    /// The only slot that can meet the need.
    pub fn sole_slot(&self, need: NeedId) -> Option<SlotId> {
        let mut slots = self.slots_for(need);
        slots.next().filter(|&first| slots.all(|slot| slot == first))
    }
}
