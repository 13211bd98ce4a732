//! The solver against brute force, on small random problems.

use itertools::Itertools;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const SLOTS: usize = 5;
const VERSIONS: usize = 3;
const CANDIDATES: usize = SLOTS * VERSIONS;

type Choice = Vec<Option<CandidateId>>;

fn subset() -> impl Strategy<Value = Vec<usize>> {
    proptest::sample::subsequence((0..VERSIONS).collect_vec(), 1..=VERSIONS).prop_shuffle()
}

fn of_slot(slot: SlotId, versions: &[usize]) -> Vec<CandidateId> {
    versions.iter().map(|version| slot * VERSIONS + version).collect()
}

fn satisfiers(candidates: &[CandidateId]) -> Satisfiers {
    candidates
        .chunk_by(|a, b| a / VERSIONS == b / VERSIONS)
        .map(|list| (list.into(), 0..list.len()))
        .collect()
}

fn problem() -> impl Strategy<Value = Problem> {
    let need = vec((0..SLOTS, subset()), 0..3)
        .prop_map(|parts| parts.iter().flat_map(|(slot, set)| of_slot(*slot, set)).unique().collect_vec());
    let claim = proptest::option::weighted(0.3, (0..2usize, 0..3usize));
    vec((vec(need, 0..3), claim), CANDIDATES).prop_map(|candidates| {
        let slots = (0..SLOTS).map(|slot| of_slot(slot, &[0, 1, 2])).collect();
        let mut problem = Problem { slots, ..Problem::default() };
        for (id, (needs, claim)) in candidates.into_iter().enumerate() {
            let first = problem.needs.len();
            problem.needs.extend(needs.iter().map(|need| satisfiers(need)));
            let claims = claim.map(|(resource, holder)| Claim { resource, holder }).into_iter().collect();
            let needs = (first..problem.needs.len()).collect();
            problem.candidates.push(Candidate { slot: id / VERSIONS, needs, claims });
        }
        problem
    })
}

fn goal() -> impl Strategy<Value = Goal> {
    (vec((subset(), proptest::bool::weighted(0.25)), 1..4), vec(proptest::bool::weighted(0.08), CANDIDATES))
        .prop_map(|(asked, banned)| {
            let mut goal = Goal { banned, ..Goal::default() };
            for (slot, (versions, must)) in asked.iter().enumerate() {
                goal.ranking.push(of_slot(slot, versions));
                if *must { &mut goal.musts } else { &mut goal.wishes }.push(of_slot(slot, versions));
            }
            goal
        })
}

fn has(choice: &Choice, set: &[CandidateId]) -> bool {
    set.iter().any(|&id| choice[id / VERSIONS] == Some(id))
}

fn consistent(problem: &Problem, goal: &Goal, choice: &Choice) -> bool {
    let chosen = || choice.iter().flatten().map(|&id| &problem.candidates[id]);
    let claims = chosen().flat_map(|candidate| &candidate.claims).collect_vec();
    choice.iter().flatten().all(|&id| !goal.banned[id])
        && goal.musts.iter().all(|set| has(choice, set))
        && chosen()
            .flat_map(|candidate| &candidate.needs)
            .all(|&need| has(choice, &problem.needs[need].iter().collect_vec()))
        && claims.iter().all(|a| claims.iter().all(|b| a.resource != b.resource || a.holder == b.holder))
}

/// Lists every consistent choice, and strikes out the less preferred ones.
fn brute_force(problem: &Problem, goal: &Goal) -> Option<Choice> {
    let every = problem.slots.iter().map(|slot| slot.iter().copied().map(Some).chain([None]).collect_vec());
    let mut left =
        every.multi_cartesian_product().filter(|choice| consistent(problem, goal, choice)).collect_vec();
    left.first()?;
    let mut prefer = |set: &[CandidateId]| {
        let possible = left.iter().any(|choice| has(choice, set));
        left.retain(|choice| !possible || has(choice, set));
        possible
    };
    goal.wishes.iter().for_each(|wish| _ = prefer(wish));
    let mut order =
        goal.ranking.iter().filter_map(|set| set.iter().copied().find(|&id| prefer(&[id]))).collect_vec();
    let mut next = 0;
    while let Some(&dependent) = order.get(next) {
        for options in
            problem.candidates[dependent].needs.iter().map(|&need| problem.needs[need].iter().collect_vec())
        {
            if !options.iter().any(|option| order.contains(option)) {
                order.extend(options.iter().find(|&&id| prefer(&[id])));
            }
        }
        next += 1;
    }
    Some((0..SLOTS).map(|slot| order.iter().copied().find(|id| id / VERSIONS == slot)).collect())
}

proptest! {
    #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_answer_is_the_one_that_brute_force_prefers(problem in problem(), goal in goal()) {
        let found = problem.solve(&goal, u64::MAX).ok().map(|solution| solution.chosen);
        prop_assert!(found.iter().all(|choice| consistent(&problem, &goal, choice)));
        prop_assert_eq!(found, brute_force(&problem, &goal));
    }

    #[test]
    fn every_candidate_that_was_passed_over_has_a_dead_end(problem in problem(), goal in goal()) {
        let Ok(solution) = problem.solve(&goal, u64::MAX) else { return Ok(()) };
        for options in &goal.ranking {
            let better = options.iter().take_while(|&&id| solution.chosen[id / VERSIONS] != Some(id));
            for &id in better.filter(|&&id| !goal.banned[id]) {
                prop_assert!(problem.dead_end(&goal, &solution, id).is_some(), "candidate {}", id);
            }
        }
    }
}

#[test]
fn a_search_that_passes_its_limit_is_given_up() {
    // Nine pigeons and eight holes, which takes any clause-learning solver exponential time.
    let (mut problem, mut goal) = (Problem::default(), Goal::default());
    for slot in 0..9 {
        problem.slots.push((slot * 8..slot * 8 + 8).collect());
        let perch =
            |resource| Candidate { slot, needs: Vec::new(), claims: vec![Claim { resource, holder: slot }] };
        problem.candidates.extend((0..8).map(perch));
    }
    goal.musts.clone_from(&problem.slots);
    goal.banned = vec![false; problem.candidates.len()];
    assert_eq!(problem.solve(&goal, 500).err(), Some(Unsolved::OutOfSteps));
}

#[test]
fn thousands_of_versions_that_fail_alike_are_ruled_out_together() {
    // Version n of slot 0 needs one of the first n + 1 of slot 1, and slot 2, which needs one from `oldest` on.
    const COUNT: usize = 3000;
    for oldest in [0, 1, 1700, COUNT - 1] {
        let (library, cap): (Shared, _) = ((COUNT..2 * COUNT).collect(), 2 * COUNT);
        let slots = vec![(0..COUNT).collect(), library.to_vec(), vec![cap]];
        let mut problem = Problem { slots, ..Problem::default() };
        let stretches = (0..COUNT).map(|n| (library.clone(), 0..n + 1));
        let stretches = stretches.chain([([cap].into(), 0..1), (library.clone(), oldest..COUNT)]);
        problem.needs.extend(stretches.map(|stretch| Satisfiers::from_iter([stretch])));
        let candidate = |slot, needs| Candidate { slot, needs, claims: Vec::new() };
        problem.candidates.extend((0..COUNT).map(|n| candidate(0, vec![n, COUNT])));
        problem.candidates.extend((0..COUNT).map(|_| candidate(1, Vec::new())));
        problem.candidates.push(candidate(2, vec![COUNT + 1]));
        let wanted = vec![problem.slots[0].clone()];
        let goal =
            Goal { musts: wanted.clone(), ranking: wanted, banned: vec![false; cap + 1], ..Goal::default() };
        // Trying them one by one would take COUNT² / 2 steps.
        let chosen = problem.solve(&goal, 100 * COUNT as u64).map(|solution| solution.chosen);
        assert_eq!(chosen, Ok(vec![Some(oldest), Some(COUNT + oldest), Some(cap)]));
    }
}
