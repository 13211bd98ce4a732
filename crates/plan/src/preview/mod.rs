//! What the controller would do if an extension had some spec: its [`plan`], followed to the end of what needs
//! no one's help, with the fate of each object.

mod leftovers;
mod objects;

use std::collections::HashSet;
use std::error::Error as _;
use std::sync::Arc;

use kube::ResourceExt;
use olm_api::extension::{AvailableUpgrade, DependencyStatus, Upgrade, VersionNote};
use olm_api::{ClusterExtension, Revision};
use olm_cluster::storage::Unreadable;
use olm_resolve::{Decision, FailureKind, Format, Hold, Member, NewExtension};
use serde::Serialize;

pub use self::leftovers::Leftovers;
pub use self::objects::{Action, ObjectFate};
use crate::offer::{added_permissions, itinerary};
use crate::{Finding, Findings, Inputs, Plan, Reads, Snapshot, Step, Stop, plan};

const OBJECTS: &str = "its objects and permissions";

/// The cause of a failed read that was the account's in `actAs`. Unlike a right that whoever previews lacks, it
/// would stop the controller too.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct AccountDenied(pub olm_cluster::Error);

/// What would follow from writing an extension.
#[derive(Debug)]
pub struct Preview {
    /// The installed version.
    pub from: Option<String>,
    /// The version that comes next, which the objects are of, and all else that resolution says.
    pub decision: Decision,
    /// The versions after that one, on the way to the one that was asked for.
    pub then: Vec<String>,
    /// An upgrade that stays held back.
    pub held: Option<AvailableUpgrade>,
    /// The extensions that it needs, on any step of the way.
    pub dependencies: Vec<Dependency>,
    /// The objects that change, in the order in which they do.
    pub objects: Vec<ObjectFate>,
    /// What the installer of the adopted ones leaves behind.
    pub leftovers: Leftovers,
    /// Whether they hold values from a Secret, and so must not be shown.
    pub confidential: bool,
    /// What it and its new dependencies would be allowed to do, on any step of the way, that it isn't now.
    pub added_permissions: Vec<String>,
    /// What the checks found.
    pub findings: Findings,
    /// Deprecations, newer versions that are passed over, and what is left out or waited for.
    pub notes: Vec<String>,
}

/// An extension that another needs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Dependency {
    /// Its name.
    pub name: String,
    /// Its package.
    pub package: String,
    /// The version that it would run.
    pub version: String,
    /// Its installed version, if it exists already.
    pub from: Option<String>,
}

impl Preview {
    /// Whether the controller would refuse it, or be stopped halfway.
    pub fn is_refused(&self) -> bool {
        self.findings.all.iter().any(Finding::blocks)
    }

    /// Counts it as a refusal if `version` is held back by more than an approval or the clock.
    pub fn insist_on(&mut self, version: &str) {
        let is_awaited = self.held.as_ref().is_some_and(|held| held.version == version);
        let finding = lasting_hold(&self.decision).filter(|it| is_awaited && !self.findings.all.contains(it));
        self.findings.all.extend(finding);
    }
}

/// The cluster as it would be once `desired` has been written, and the bundle or manifests that it names are read.
pub async fn propose(
    desired: &ClusterExtension,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Snapshot, Stop> {
    let seen = seen.proposing(&Arc::new(desired.clone()));
    let identified = plan::identify(desired, &seen, reads).await?;
    Ok(identified.map_or_else(|| seen.clone(), |(_, member)| seen.with_member(member)))
}

/// The version that `desired` leads to once nothing holds it back for a time: no approval, window, pause, earlier
/// failure or objection of the operator.
pub async fn destination(
    desired: &ClusterExtension,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Decision, Stop> {
    let (name, mut extension) = (desired.name_any(), desired.clone());
    let approved_catalog = extension.spec.upgrade.take().and_then(|upgrade| upgrade.approved_catalog);
    extension.spec.upgrade =
        approved_catalog.is_some().then(|| Upgrade { approved_catalog, ..Upgrade::default() });
    extension.spec.paused = false;
    // A range lets a chart's next major version through, as an approval would.
    if let Some(filter) = extension.spec.source.catalog.as_mut()
        && seen.family.installed_release().is_some_and(|it| it.format() == Format::Chart)
    {
        let range = if filter.channels.is_empty() { "*" } else { ">=0.0.0-0" };
        filter.version.get_or_insert_with(|| range.into());
    }
    let mut seen = propose(&extension, seen, reads).await?;
    if let Some(member) = seen.members.get(&name) {
        seen =
            seen.with_member(Member { failed: Vec::new(), not_upgradeable: None, ..Member::clone(member) });
    }
    let decision = seen.resolve(&name, reads).await.result?;
    decision.problem.clone().map_or(Ok(decision), |problem| Err(problem.into()))
}

/// Works out what would follow from writing `desired`. Of an extension that exists, the spec and labels are taken.
pub async fn preview(
    desired: &ClusterExtension,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Preview, Stop> {
    let mut notes = Vec::new();
    let (extension, seen, plan) = settle(desired, seen, &mut notes, reads).await?;
    let Plan { decision, configuration, offer, step, .. } = plan;
    decision.problem.clone().map_or(Ok(()), Err)?;
    let (spec, version) = (&extension.spec, decision.release.version.to_string());
    let mut findings = Findings { enforcement: spec.crd_enforcement(), all: Vec::new() };
    let held = accept(offer, "the permissions that the waiting upgrade adds", &mut findings)?.flatten();
    let draft = match (step, &configuration) {
        (Ok(Step::Revise(draft)), _) => Ok(Some(*draft)),
        // The dependencies are installed first, by themselves.
        (Ok(Step::Waiting), Ok(configuration)) => {
            plan::draft(&decision, &Inputs::new(&decision.release, spec, configuration, &seen), &seen, reads)
                .await
                .map(Some)
        }
        (Ok(Step::Postponed), _) => {
            let because = "the catalog names another image for this version, which can't be pulled".into();
            findings.all.push(Finding::NotChecked { what: OBJECTS, because });
            Ok(None)
        }
        (step, _) => step.map(|_| None),
    };
    let mut draft = accept(draft, OBJECTS, &mut findings)?.flatten();
    let way = itinerary(&extension, decision.path.last().unwrap_or(&version), None, &seen, reads).await;
    let mut added = Vec::new();
    if let Some((draft, configuration)) = draft.as_mut().zip(configuration.as_ref().ok()) {
        findings.all.append(&mut draft.findings.all);
        notes.extend(draft.provenance.left_out.iter().cloned());
        notes.extend(crate::actions::notes(draft, &seen.family));
        let found = added_permissions(&way, Some(draft), spec, configuration, &seen, reads).await;
        added = accept(found, "added permissions", &mut findings)?.unwrap_or_default();
    }
    let confidential = draft.as_ref().is_some_and(|draft| draft.provenance.confidential)
        || seen.family.history.active().any(Revision::is_confidential);
    let objects = match draft {
        Some(draft) => objects::fates(draft, &extension, &seen, &mut findings, &mut notes, reads).await?,
        None => Vec::new(),
    };
    let leftovers = leftovers::leftovers(&objects, &seen.apis, reads).await;
    let leftovers =
        findings.unless_inaccessible("what the former installer leaves", leftovers)?.unwrap_or_default();
    if !decision.satisfies_spec {
        findings.all.extend(lasting_hold(&decision));
    }
    notes.extend(remarks(&decision));
    Ok(Preview {
        from: seen.family.installed_release().map(|release| release.version.to_string()),
        then: decision.path.iter().filter(|step| **step != version).cloned().collect(),
        held: held.map(|(upgrade, _)| upgrade).filter(|upgrade| !upgrade.approved),
        dependencies: dependencies(&decision, &way.dependencies, &seen),
        added_permissions: added,
        decision,
        objects,
        leftovers,
        confidential,
        findings,
        notes,
    })
}

/// The plan that the controller ends up with, once it is resumed, has published its offer and, if nothing happens
/// until then, its maintenance window has opened.
async fn settle(
    desired: &ClusterExtension,
    seen: &Snapshot,
    notes: &mut Vec<String>,
    reads: &impl Reads,
) -> Result<(ClusterExtension, Snapshot, Plan), Stop> {
    let mut extension = seen.family.extension.as_deref().unwrap_or(desired).clone();
    extension.metadata.labels.clone_from(&desired.metadata.labels);
    if extension.spec != desired.spec {
        extension.metadata.generation = extension.metadata.generation.map(|generation| generation + 1);
        extension.spec = desired.spec.clone();
    }
    if std::mem::take(&mut extension.spec.paused) {
        notes.push("it is paused: this is what happens once it is resumed".into());
    }
    let (mut compared, mut has_published) = (None, false);
    loop {
        let seen = Snapshot { compared, ..propose(&extension, seen, reads).await? };
        let plan = plan(&extension, &seen, reads).await?;
        let offered = plan.offer.as_ref().ok().cloned().flatten();
        compared = offered.as_ref().map(|(_, comparison)| comparison.clone());
        let window =
            extension.spec.upgrade.as_mut().map(|upgrade| &mut upgrade.window).filter(|it| it.is_some());
        match (plan.decision.offer.as_ref().map(|offer| &offer.hold), window) {
            // Under `OnPermissionChange`, an offer without added permissions approves itself at the next pass.
            (Some(Hold::Approval), _) if !std::mem::replace(&mut has_published, true) => {
                extension.status.get_or_insert_default().available_upgrade =
                    offered.map(|(upgrade, _)| upgrade);
            }
            (Some(hold @ Hold::Window { .. }), Some(window))
                if matches!(plan.step, Ok(Step::Current { .. })) =>
            {
                notes.push(hold.to_string());
                *window = None;
            }
            _ => return Ok((extension, seen, plan)),
        }
    }
}

/// What would stop the controller is a finding, and so is what only whoever previews can't reach.
fn accept<T>(
    result: Result<T, Stop>,
    what: &'static str,
    findings: &mut Findings,
) -> Result<Option<T>, Stop> {
    match findings.unless_inaccessible(what, result) {
        Err(stop) if stop.is_refusal() => {
            findings.all.push(stop.into());
            Ok(None)
        }
        result => result,
    }
}

impl Stop {
    /// Whether it is about the extension, so that the controller would meet it too. A request or a catalog that
    /// fails for whoever previews is not.
    pub fn is_refusal(&self) -> bool {
        match self.cause() {
            Self::Request(error) => error.source().is_some_and(|cause| cause.is::<AccountDenied>()),
            Self::Content(Unreadable::Request(_)) => false,
            Self::Unresolved(failure) => failure.kind != FailureKind::CatalogDown,
            _ => !self.is_lack_of_access(),
        }
    }
}

/// An upgrade that neither an approval nor the clock releases.
fn lasting_hold(decision: &Decision) -> Option<Finding> {
    let offer = decision.offer.as_ref()?;
    let passes = matches!(
        offer.hold,
        Hold::Cleared
            | Hold::Approval
            | Hold::Major
            | Hold::Catalog(_)
            | Hold::Window { .. }
            | Hold::Paused(_)
    );
    (!passes).then(|| Finding::Stopped(format!("{} is held back: {}", offer.release, offer.hold)))
}

fn remarks(decision: &Decision) -> impl Iterator<Item = String> {
    let passed_over =
        |VersionNote { version, message }: &VersionNote| format!("{version} is passed over: {message}");
    (decision.deprecations.iter().filter_map(|it| Some(format!("deprecated: {}", it.summary()?))))
        .chain(decision.warnings.iter().cloned())
        .chain(decision.passed_over.iter().map(passed_over))
}

/// A new dependency, as its dependent's status would list it.
pub fn status_of(new: &NewExtension) -> DependencyStatus {
    let (package, version) = (new.release.package.clone(), new.release.version.to_string());
    DependencyStatus { name: new.extension.name_any(), package, version }
}

fn dependencies(decision: &Decision, later: &[NewExtension], seen: &Snapshot) -> Vec<Dependency> {
    let created = decision.create.iter().chain(later).map(status_of);
    let mut listed = HashSet::new();
    let all =
        decision.dependencies.iter().cloned().chain(created).filter(|it| listed.insert(it.name.clone()));
    let installed = |name: &str| Some(seen.members.get(name)?.installed.as_ref()?.version.to_string());
    all.map(|DependencyStatus { name, package, version }| Dependency {
        from: installed(&name),
        name,
        package,
        version,
    })
    .collect()
}
