//! One extension's part of its group's verdict, as a plan or a failure.

use std::sync::Arc;

use itertools::Itertools;
use olm_api::extension::{DependencyStatus, UpgradeConstraintPolicy, VersionNote};

use super::gate::{Gate, Gates};
use super::home::with_selector;
use super::menu::{Choice, Move};
use super::universe::Slot;
use super::verdict::{Verdict, may_create};
use super::wanted::{Refusal, upgrading_from};
use crate::new_extension::watched;
use crate::solver::{CandidateId, SlotId};
use crate::{Decision, Failure, FailureKind, Hold, Member, Offer, Release};

const MAX_PASSED_OVER: usize = 3;

pub(super) struct Report<'v, 'a> {
    pub verdict: &'v Verdict<'a>,
    pub id: SlotId,
    pub member: &'a Member,
    pub gates: &'v Gates<'a>,
}

/// A newer release that was not chosen. It has a `hold`, and can be offered, if the obstacle may go away.
struct PassedOver<'a> {
    release: &'a Arc<Release>,
    message: String,
    hold: Option<fn(String) -> Hold>,
}

impl<'v, 'a> Report<'v, 'a> {
    pub fn plan(&self) -> Result<Decision, Failure> {
        let verdict = self.verdict;
        let Some(chosen) = verdict.chosen(self.id) else { return Err(self.why_nothing()) };
        let (choice, ideal) = (self.choice(chosen), self.ideal().unwrap_or(chosen));
        let mut problem = self.slot().menu.problem.clone().filter(|_| choice.kind == Move::Stay);
        if !self.choice(ideal).on_spec {
            let failure = self.why_nothing();
            // A rollback needs a plan although the spec still asks for the version that failed, and so does
            // the offer of another catalog that has what the spec asks for.
            if self.member.failed.is_empty() && self.slot().menu.elsewhere.is_none() {
                return Err(failure);
            }
            problem = Some(failure);
        }
        let passed_over = self.passed_over(ideal);
        let heading =
            if choice.kind == Move::Stay && choice.path.is_empty() { self.choice(ideal) } else { choice };
        let dependency = |slot: SlotId| {
            let release = verdict.universe.release(verdict.chosen(slot)?);
            let (package, version) = (release.package.clone(), release.version.to_string());
            Some(DependencyStatus { name: verdict.name(slot), package, version })
        };
        let note = |it: &PassedOver| VersionNote {
            version: it.release.version.to_string(),
            message: it.message.clone(),
        };
        let decision = Decision {
            release: with_selector(choice.first_stop(), self.member, verdict.universe.world.catalogs),
            satisfies_spec: choice.on_spec && choice.path.is_empty(),
            problem,
            offer: self.offer(chosen, ideal, &passed_over).or_else(|| self.offer_from_elsewhere(chosen)),
            path: self.path(heading),
            create: if may_create(self.member) {
                verdict.new_extensions(self.id, self.member)
            } else {
                Vec::new()
            },
            dependencies: verdict.dependencies(self.id).into_iter().filter_map(dependency).collect(),
            wait_for: verdict.waits(self.id).into_iter().map(|slot| verdict.name(slot)).collect(),
            handovers: verdict.handovers(self.id),
            passed_over: passed_over.iter().map(note).collect(),
            warnings: self.warnings(chosen),
            deprecations: self.slot().menu.deprecations.clone(),
            newest: None,
        };
        let newest = self.slot().menu.heads.as_ref().and_then(|heads| heads.describe(&decision, self.member));
        Ok(Decision { newest, ..decision })
    }

    fn slot(&self) -> &'v Slot<'a> {
        &self.verdict.universe.slots[self.id]
    }

    fn choice(&self, id: CandidateId) -> &'v Choice<'a> {
        &self.verdict.universe.candidates[id].choice
    }

    fn ideal(&self) -> Option<CandidateId> {
        self.verdict.ideal.solution.chosen[self.id]
    }

    /// Why the extension gets no release that its spec allows.
    fn why_nothing(&self) -> Failure {
        let (verdict, slot) = (self.verdict, self.slot());
        let Some(&best) = slot.candidates.iter().find(|&&id| self.choice(id).on_spec) else {
            let nothing = || {
                Failure::new(
                    FailureKind::NotFound,
                    format!("no bundles found for package {:?}", slot.package),
                )
            };
            return slot.menu.problem.clone().unwrap_or_else(nothing);
        };
        let ideal = self.ideal().filter(|&id| self.choice(id).on_spec);
        let cause = match ideal.map(|id| (id, &verdict.gates[id])) {
            Some((id, Gate::Closed(hold))) => {
                let kind =
                    if matches!(hold, Hold::Missing(_)) { FailureKind::Missing } else { FailureKind::Idle };
                return Failure::new(
                    kind,
                    format!("{} is not installed yet: {hold}", self.choice(id).release),
                );
            }
            _ if slot.is_optional() => {
                let dependents = self.member.required_by().join(", ");
                let message = format!(
                    "it is a dependency of [{dependents}], and nothing that can be installed needs it now"
                );
                return Failure::new(FailureKind::Idle, message);
            }
            Some((id, _)) => verdict.explain(verdict.actual(), id),
            None => verdict.explain(&verdict.ideal, best),
        };
        let opening = format!("{}no version of {:?} fits", upgrading_from(self.member), slot.package);
        let message = match slot.candidates.iter().filter(|&&id| self.choice(id).on_spec).count() {
            1 => format!("{opening}: {cause}"),
            count => format!(
                "{opening}; as for {}, the best of {count}, {cause}",
                self.choice(ideal.unwrap_or(best)).release.version
            ),
        };
        Failure::new(cause.kind, message)
    }

    fn passed_over(&self, ideal: CandidateId) -> Vec<PassedOver<'a>> {
        let (verdict, slot) = (self.verdict, self.slot());
        let is_newer = |release: &Release| release.version > self.choice(ideal).destination().version;
        let refused = slot.menu.refused.iter().filter(|(release, _)| is_newer(release)).take(MAX_PASSED_OVER);
        let refused = refused.map(|(release, refusal)| PassedOver {
            release,
            message: format!("it {}", refusal.text()),
            hold: matches!(refusal, Refusal::Cluster(_)).then_some(Hold::Cluster),
        });
        // A dependency's first version is its dependent's choice, not its own.
        let better = slot.candidates.iter().take_while(|&&id| id != ideal && !slot.is_optional());
        let better = better
            .filter(|&&id| self.choice(id).kind != Move::Stay && is_newer(self.choice(id).destination()));
        let infeasible = better.take(MAX_PASSED_OVER).map(|&id| PassedOver {
            release: self.choice(id).destination(),
            message: verdict.explain(&verdict.ideal, id).message,
            hold: Some(Hold::Requirement),
        });
        let all = refused.chain(infeasible).sorted_by(|a, b| b.release.version.cmp(&a.release.version));
        all.dedup_by(|a, b| a.release.version == b.release.version).take(MAX_PASSED_OVER).collect()
    }

    fn offer(&self, chosen: CandidateId, ideal: CandidateId, passed_over: &[PassedOver]) -> Option<Offer> {
        let verdict = self.verdict;
        let offer = |id, hold| self.offer_of(self.choice(id), hold);
        self.member.installed.as_ref()?;
        match (self.choice(chosen).kind, self.choice(ideal).kind) {
            (Move::Upgrade, _) => self.gates.asks_for_approval().then(|| offer(chosen, Hold::Cleared)),
            (Move::Stay, Move::Stay) => passed_over.iter().find_map(|it| {
                Some(self.offer_of(&Choice::new(Move::Upgrade, it.release), it.hold?(it.message.clone())))
            }),
            (Move::Stay, _) => Some(match &verdict.gates[ideal] {
                Gate::Closed(hold) => offer(ideal, hold.clone()),
                Gate::OnDemand => offer(ideal, Hold::Approval),
                Gate::Open => {
                    offer(ideal, Hold::Requirement(verdict.explain(verdict.actual(), ideal).message))
                }
            }),
            _ => None,
        }
    }

    fn offer_from_elsewhere(&self, chosen: CandidateId) -> Option<Offer> {
        let choice =
            self.slot().menu.elsewhere.as_ref().filter(|_| self.choice(chosen).kind == Move::Stay)?;
        Some(self.offer_of(choice, Hold::Catalog(choice.release.catalog.clone()?)))
    }

    fn offer_of(&self, choice: &Choice, hold: Hold) -> Offer {
        let release = choice.destination();
        let via = choice.path.iter().dropping_back(1).map(|&stop| stop.clone()).collect();
        Offer { release: release.clone(), via, catalog: self.member.other_catalog(release).cloned(), hold }
    }

    fn path(&self, choice: &Choice) -> Vec<String> {
        let walks = self
            .member
            .filter()
            .is_some_and(|it| it.upgrade_constraint_policy == UpgradeConstraintPolicy::CatalogPath);
        let arriving =
            self.member.installed.as_ref().is_some_and(|installed| !installed.same_bundle(choice.release));
        let last_step = (walks && arriving && choice.path.is_empty()).then_some(&choice.release);
        choice.path.iter().chain(last_step).map(|release| release.version.to_string()).collect()
    }

    fn warnings(&self, chosen: CandidateId) -> Vec<String> {
        let (verdict, release) = (self.verdict, self.choice(chosen).first_stop());
        let platform = release.properties.platform.warnings(verdict.universe.world.platform);
        let mut warnings = platform.iter().map(|warning| format!("{release} {warning}")).collect_vec();
        if let Some(strict) =
            verdict.universe.stay(self.id).filter(|_| verdict.universe.candidates[chosen].lenient)
        {
            let cause = match &verdict.gates[strict] {
                Gate::Closed(hold) => hold.to_string(),
                _ => verdict.explain(verdict.actual(), strict).message,
            };
            warnings.push(format!("{release} runs with a requirement unmet: {cause}"));
        }
        warnings.extend(
            self.gates.window().filter(|it| matches!(it, Hold::InvalidWindow(_))).map(Hold::to_string),
        );
        warnings.extend(
            self.slot().menu.unreadable.iter().map(|blob| format!("the catalog has an unreadable {blob}")),
        );
        warnings.extend(verdict.dependencies(self.id).into_iter().filter_map(|slot| self.blind_spot(slot)));
        warnings
    }

    /// A dependency has one configuration, which may leave out what this extension watches.
    fn blind_spot(&self, dependency: SlotId) -> Option<String> {
        let (dependency, spec) = (self.verdict.universe.slots[dependency].member()?, self.member.spec());
        let (theirs, ours) = (watched(dependency.spec()), watched(spec));
        let ours = if ours.is_empty() { vec![spec.namespace.as_str()] } else { ours };
        let missed = ours.into_iter().find(|namespace| !theirs.is_empty() && !theirs.contains(namespace))?;
        Some(format!(
            "its dependency {:?} doesn't watch namespace {missed:?}, only {}",
            dependency.name(),
            theirs.join(", ")
        ))
    }
}
