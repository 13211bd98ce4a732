//! Rules out long runs of candidates that fail for the same reason, before resolvo sees them.
//!
//! resolvo tries candidates one by one, and reads all satisfiers of each. If thousands of versions need a newer
//! dependency than something else allows, that is quadratic. But if not even what the first `n` all need can be
//! had, none of them can, and a binary search finds the largest such `n`. This only spares work: what it misses,
//! resolvo finds.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use itertools::Itertools;

use super::problem::{CandidateId, NeedId, Problem, SlotId};

/// Up to this many candidates, trying each is cheaper than a search for those worth trying.
const LONG_SET: usize = 128;
/// How many levels of dependencies are looked at.
const MAX_DEPTH: usize = 8;

/// The set, less some candidates that can't be chosen together with one of each of `all` sets.
pub(super) fn trim<'s>(
    problem: &Problem,
    banned: &[bool],
    set: &'s [CandidateId],
    all: &[&[CandidateId]],
) -> Cow<'s, [CandidateId]> {
    if set.len() <= LONG_SET {
        return set.into();
    }
    let can_be_met =
        |id: CandidateId| problem.candidates[id].needs.iter().all(|&need| !problem.needs[need].is_empty());
    let mut set = set.iter().copied().filter(|&id| !banned[id] && can_be_met(id)).collect_vec();
    let others = all.iter().copied().filter(|other| other.len() <= LONG_SET);
    let is_hopeless = |last: &usize| contradict(problem, others.clone().chain([&set[..=*last]]));
    if !set.is_empty() && is_hopeless(&0) {
        let hopeless = (0..set.len()).collect_vec().partition_point(is_hopeless);
        set.drain(..hopeless);
    }
    set.into()
}

/// Whether choosing one of each set plainly leaves some slot without a candidate.
fn contradict<'s>(problem: &Problem, sets: impl Iterator<Item = &'s [CandidateId]>) -> bool {
    let of_one_slot = sets.filter_map(|set| {
        let slot = set.iter().map(|&id| problem.slot(id)).all_equal_value().ok()?;
        Some((slot, set.iter().copied().sorted().collect_vec()))
    });
    let (mut limits, mut left) = (of_one_slot.collect_vec(), HashMap::<SlotId, Vec<CandidateId>>::new());
    for _ in 0..MAX_DEPTH {
        let mut narrowed = Vec::new();
        for (slot, mut limit) in limits {
            let before = left.get(&slot);
            limit.retain(|id| before.is_none_or(|before| before.binary_search(id).is_ok()));
            if limit.is_empty() {
                return true;
            }
            if before.is_none_or(|before| before.len() > limit.len()) {
                left.insert(slot, limit);
                narrowed.push(slot);
            }
        }
        limits = narrowed.into_iter().unique().flat_map(|slot| common_needs(problem, &left[&slot])).collect();
    }
    false
}

/// For each slot that all of these candidates need: those there that at least one of them accepts, ascending.
fn common_needs(problem: &Problem, candidates: &[CandidateId]) -> Vec<(SlotId, Vec<CandidateId>)> {
    let mut by_slot: BTreeMap<SlotId, Vec<NeedId>> = BTreeMap::new();
    for &id in candidates {
        let needs =
            problem.candidates[id].needs.iter().filter_map(|&need| Some((problem.sole_slot(need)?, need)));
        needs
            .unique_by(|(slot, _)| *slot)
            .for_each(|(slot, need)| by_slot.entry(slot).or_default().push(need));
    }
    let union = |needs: Vec<NeedId>| {
        let stretches = needs.iter().flat_map(|&need| problem.needs[need].stretches());
        let (mut read_up_to, mut accepted) = (HashMap::new(), Vec::new());
        for (list, span) in stretches.sorted_by_key(|(_, span)| span.start) {
            let read = read_up_to.entry(Rc::as_ptr(list)).or_insert(0);
            accepted.extend_from_slice(list.get(span.start.max(*read)..span.end).unwrap_or_default());
            *read = span.end.max(*read);
        }
        accepted.into_iter().sorted().dedup().collect()
    };
    by_slot.retain(|_, needs| needs.len() == candidates.len());
    by_slot.into_iter().map(|(slot, needs)| (slot, union(needs))).collect()
}
