//! Asks resolvo whether a consistent set of candidates exists.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt::Display;

use itertools::Itertools;
use resolvo::{
    Candidates, Condition, ConditionId, ConditionalRequirement, DenseIndex, Dependencies, DependencyProvider,
    Interner, KnownDependencies, NameId, SolvableId, Solver, SolverCache, StringId, UnsolvableOrCancelled,
    VersionSetId, VersionSetUnionId,
};

use super::problem::{CandidateId, Claim, Problem, Unsolved};
use super::trim::trim;

pub(super) struct Oracle<'a> {
    solver: Solver<Encoding<'a>>,
}

impl<'a> Oracle<'a> {
    pub fn new(problem: &'a Problem, banned: &'a [bool], steps: u64) -> Self {
        let mut encoding = Encoding {
            problem,
            banned,
            names: problem.candidates.iter().map(|candidate| candidate.slot).collect(),
            solvables: problem.slots.clone(),
            claims: HashMap::new(),
            sets: RefCell::default(),
            unions: RefCell::default(),
            requirements: RefCell::default(),
            steps: Cell::new(steps),
        };
        for &claim in problem.candidates.iter().flat_map(|candidate| &candidate.claims) {
            encoding.add(claim);
        }
        Self { solver: Solver::new(encoding) }
    }

    /// By slot, a consistent choice that includes one candidate of each set.
    pub fn model<'s>(
        &mut self,
        sets: impl Iterator<Item = &'s Vec<CandidateId>>,
    ) -> Result<Option<Vec<Option<CandidateId>>>, Unsolved> {
        let encoding = self.solver.provider();
        let problem = encoding.problem;
        let sets = sets.map(Vec::as_slice).collect_vec();
        let trimmed = sets.iter().map(|set| trim(problem, encoding.banned, set, &sets));
        let Some(requirements) = trimmed.map(|set| encoding.one_of(&set)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        encoding.spend(requirements.len());
        match self.solver.solve(resolvo::Problem::new().requirements(requirements)) {
            Ok(solvables) => {
                let mut model = vec![None; problem.slots.len()];
                for id in solvables
                    .into_iter()
                    .map(DenseIndex::to_index)
                    .filter(|&id| id < problem.candidates.len())
                {
                    model[problem.slot(id)] = Some(id);
                }
                Ok(Some(model))
            }
            Err(UnsolvableOrCancelled::Unsolvable(_)) => Ok(None),
            Err(UnsolvableOrCancelled::Cancelled(_)) => Err(Unsolved::OutOfSteps),
        }
    }
}

/// Slots are resolvo's packages, and candidates its solvables. A claimed resource is one more package, with a
/// solvable for each holder: resolvo picks one solvable of a package, so all claimants must agree.
struct Encoding<'a> {
    problem: &'a Problem,
    banned: &'a [bool],
    /// By solvable.
    names: Vec<usize>,
    /// By name.
    solvables: Vec<Vec<usize>>,
    claims: HashMap<Claim, usize>,
    /// Version sets: ascending solvables of one name.
    sets: RefCell<Vec<Vec<usize>>>,
    unions: RefCell<Vec<Vec<VersionSetId>>>,
    requirements: RefCell<HashMap<Vec<usize>, ConditionalRequirement>>,
    steps: Cell<u64>,
}

impl Encoding<'_> {
    fn add(&mut self, claim: Claim) {
        self.claims.entry(claim).or_insert_with(|| {
            let (name, solvable) = (self.problem.slots.len() + claim.resource, self.names.len());
            self.solvables.resize(self.solvables.len().max(name + 1), Vec::new());
            self.solvables[name].push(solvable);
            self.names.push(name);
            solvable
        });
    }

    /// A requirement for one of these solvables, unless all are banned.
    fn one_of(&self, solvables: &[usize]) -> Option<ConditionalRequirement> {
        let allowed: Vec<_> =
            solvables.iter().copied().filter(|&id| self.banned.get(id) != Some(&true)).collect();
        allowed.first()?;
        Some(*self.requirements.borrow_mut().entry(allowed).or_insert_with_key(|allowed| {
            self.spend(allowed.len());
            // resolvo tries a union's sets in order, so runs of ascending solvables carry any preference.
            let (mut sets, mut unions) = (self.sets.borrow_mut(), self.unions.borrow_mut());
            let first = sets.len();
            sets.extend(
                allowed.chunk_by(|&a, &b| a < b && self.names[a] == self.names[b]).map(<[_]>::to_vec),
            );
            if sets.len() == first + 1 {
                return VersionSetId::from_index(first).into();
            }
            unions.push((first..sets.len()).map(VersionSetId::from_index).collect());
            VersionSetUnionId::from_index(unions.len() - 1).into()
        }))
    }

    fn spend(&self, steps: usize) {
        self.steps.set(self.steps.get().saturating_sub(steps as u64));
    }
}

/// resolvo's own reports are not used, so everything displays as its number.
impl Interner for Encoding<'_> {
    type NameId = NameId;
    type SolvableId = SolvableId;

    fn display_solvable(&self, solvable: SolvableId) -> impl Display + '_ {
        solvable.to_index()
    }

    fn display_name(&self, name: NameId) -> impl Display + '_ {
        name.to_index()
    }

    fn display_version_set(&self, set: VersionSetId) -> impl Display + '_ {
        set.to_index()
    }

    fn display_string(&self, string: StringId) -> impl Display + '_ {
        string.to_index()
    }

    fn version_set_name(&self, set: VersionSetId) -> NameId {
        NameId::from_index(self.names[self.sets.borrow()[set.to_index()][0]])
    }

    fn solvable_name(&self, solvable: SolvableId) -> NameId {
        NameId::from_index(self.names[solvable.to_index()])
    }

    fn version_sets_in_union(&self, union: VersionSetUnionId) -> impl Iterator<Item = VersionSetId> {
        self.unions.borrow()[union.to_index()].clone().into_iter()
    }

    fn resolve_condition(&self, _: ConditionId) -> Condition {
        unreachable!("no requirement is given a condition")
    }
}

impl DependencyProvider for Encoding<'_> {
    async fn filter_candidates(
        &self,
        candidates: &[SolvableId],
        set: VersionSetId,
        inverse: bool,
    ) -> Vec<SolvableId> {
        let set = &self.sets.borrow()[set.to_index()];
        candidates.iter().copied().filter(|id| set.binary_search(&id.to_index()).is_ok() != inverse).collect()
    }

    async fn get_candidates(&self, name: NameId) -> Option<Candidates> {
        let candidates =
            self.solvables[name.to_index()].iter().copied().map(SolvableId::from_index).collect();
        Some(Candidates { candidates, ..Candidates::default() })
    }

    async fn sort_candidates(&self, _: &SolverCache<Self>, solvables: &mut [SolvableId]) {
        solvables.sort_by_key(|id| id.to_index());
    }

    async fn get_dependencies(&self, solvable: SolvableId) -> Dependencies {
        let Some(candidate) = self.problem.candidates.get(solvable.to_index()) else {
            return Dependencies::Known(KnownDependencies::default());
        };
        let needs = candidate
            .needs
            .iter()
            .map(|&need| self.one_of(&self.problem.needs[need].iter().collect::<Vec<_>>()));
        let claims = candidate.claims.iter().map(|claim| self.one_of(&[self.claims[claim]]));
        match needs.chain(claims).collect() {
            Some(requirements) => {
                Dependencies::Known(KnownDependencies { requirements, constrains: Vec::new() })
            }
            None => Dependencies::Unknown(StringId(0)),
        }
    }

    fn should_cancel_with_value(&self) -> Option<Box<dyn Any>> {
        self.spend(1);
        (self.steps.get() == 0).then(|| Box::new(()) as Box<dyn Any>)
    }
}
