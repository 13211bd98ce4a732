//! Solves a group twice: as if no gate were closed, to know what is on offer, and then with the gates.

use itertools::Itertools;
use olm_api::extension::DependencyPolicy;

use super::encode::Encoded;
use super::gate::{Circumstances, Gate, dependency_went_ahead};
use super::menu::Move;
use super::universe::Universe;
use crate::solver::{CandidateId, Goal, Solution, Unsolved};
use crate::{Hold, Member};

/// About a second's work.
const SOLVER_STEPS: u64 = 2_000_000;

pub(super) struct Run {
    pub goal: Goal,
    pub solution: Solution,
}

pub(super) struct Verdict<'a> {
    pub universe: Universe<'a>,
    pub encoded: Encoded<'a>,
    /// By candidate.
    pub gates: Vec<Gate>,
    pub ideal: Run,
    /// Absent when the gates make no difference.
    gated: Option<Run>,
}

impl<'a> Verdict<'a> {
    pub fn new(universe: Universe<'a>) -> Result<Self, Unsolved> {
        let encoded = Encoded::new(&universe);
        if universe.is_too_large() {
            return Err(Unsolved::OutOfSteps);
        }
        let run = |gates: &[Gate]| {
            let goal = goal(&universe, &encoded, gates);
            encoded.problem.solve(&goal, SOLVER_STEPS).map(|solution| Run { goal, solution })
        };
        let ideal = run(&vec![Gate::Open; universe.candidates.len()])?;
        let gates = (0..universe.candidates.len())
            .map(|id| gate(&universe, &encoded, &ideal.solution, id))
            .collect_vec();
        let hindered = ideal.solution.chosen.iter().flatten().any(|&id| gates[id] != Gate::Open);
        let gated = hindered.then(|| run(&gates)).transpose()?;
        Ok(Self { universe, encoded, gates, ideal, gated })
    }

    pub fn actual(&self) -> &Run {
        self.gated.as_ref().unwrap_or(&self.ideal)
    }
}

fn goal(universe: &Universe, encoded: &Encoded, gates: &[Gate]) -> Goal {
    let is_banned =
        |id: CandidateId| matches!(gates[id], Gate::Closed(_)) || encoded.preempted.contains_key(&id);
    let mut goal = Goal { banned: (0..gates.len()).map(is_banned).collect(), ..Goal::default() };
    let (mut pins, mut newcomers) = (Vec::new(), Vec::new());
    for &slot in &encoded.precedence {
        let mut options = universe.slots[slot].candidates.clone();
        options.retain(|&id| !goal.banned[id]);
        options.sort_by_key(|&id| (universe.candidates[id].lenient, gates[id] == Gate::OnDemand));
        let Some(stay) = universe.stay(slot) else {
            newcomers.extend((!options.is_empty()).then(|| options.clone()));
            goal.ranking.push(options);
            continue;
        };
        // If a running extension has an unmet requirement, meeting it comes before any extension's upgrade. Else
        // a dependency that is still to be installed could be made impossible by a newer version of another.
        let needs = |id: CandidateId| encoded.problem.candidates[id].needs.len();
        if let Some((&last, strict)) = options.split_last()
            && universe.candidates[last].lenient
            && needs(last) < needs(stay)
        {
            goal.wishes.push(strict.to_vec());
        }
        // A user's own pin or channel comes before anyone's preference for newer versions.
        let on_spec =
            options.iter().copied().filter(|&id| universe.candidates[id].choice.on_spec).collect_vec();
        if !universe.candidates[stay].choice.on_spec && !on_spec.is_empty() {
            pins.push(on_spec);
        }
        goal.musts.push(options.clone());
        goal.ranking.push(options);
    }
    goal.wishes.extend(pins.into_iter().chain(newcomers));
    goal
}

fn gate(universe: &Universe, encoded: &Encoded, ideal: &Solution, id: CandidateId) -> Gate {
    let candidate = &universe.candidates[id];
    let Some((member, gates)) = &universe.slots[candidate.slot].member else { return Gate::Open };
    // Under the `Require` policy, all versions of a first install are held while the best one lacks dependencies.
    // Otherwise an old version that happens to need nothing would be installed instead.
    let judged = ideal.chosen[candidate.slot].filter(|_| member.current().is_none() && !may_create(member));
    let missing = missing(universe, encoded, ideal, judged.unwrap_or(id));

    let replaces_rollout = member.rolling.is_some()
        && member
            .current()
            .zip(member.installed.as_ref())
            .is_some_and(|(current, it)| !current.same_bundle(it))
        && universe.stay(candidate.slot).is_some_and(|stay| !universe.candidates[stay].choice.on_spec);
    let joint = candidate.choice.kind == Move::Upgrade
        && !candidate.needs.is_empty()
        && dependency_went_ahead(member, &candidate.choice, universe.links());
    let circumstances = Circumstances { brings_extensions: !missing.is_empty(), joint, replaces_rollout };
    match gates.check(&candidate.choice, circumstances) {
        Gate::Open | Gate::OnDemand if !missing.is_empty() && !may_create(member) => {
            Gate::Closed(Hold::Missing(missing))
        }
        gate => gate,
    }
}

pub(super) fn may_create(member: &Member) -> bool {
    member.spec().dependency_policy() == DependencyPolicy::Install
        && !member.spec().paused
        && !member.is_deleting()
}

/// The candidate's needs that take a new extension, in words.
fn missing(universe: &Universe, encoded: &Encoded, ideal: &Solution, id: CandidateId) -> Vec<String> {
    let problem = &encoded.problem;
    let is_chosen = ideal.chosen[problem.slot(id)] == Some(id);
    let describe = |&need: &usize| {
        // Existing extensions rank first, so if the best is new, all are.
        let provider = ideal
            .providers
            .get(&need)
            .copied()
            .filter(|_| is_chosen)
            .or(problem.needs[need].iter().next())?;
        let slot = Some(&universe.slots[problem.slot(provider)]).filter(|slot| slot.member.is_none())?;
        let test = &universe.needs[need].ask.requirement.test;
        Some(if test.names(slot.package) {
            test.to_string()
        } else {
            format!("{test} (from {})", slot.package)
        })
    };
    problem.candidates[id].needs.iter().filter_map(describe).collect()
}
