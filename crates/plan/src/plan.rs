//! What should happen to one extension.

use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use olm_api::conditions::{AVAILABLE, CONTENT_MISSING};
use olm_api::extension::{AvailableUpgrade, ClusterExtensionSpec};

use olm_api::{ClusterExtension, Revision, keys};
use olm_cluster::Target;
use olm_resolve::{Decision, Failure, FailureKind, Member, Release, Resolution};

use crate::draft::objects_of;
use crate::{Comparison, Configuration, Draft, Family, Inputs, Reads, Snapshot, Stop};
use crate::{checks, offer, rollback, source};

/// What should happen to an extension. Status reports the decision whether or not the step can be taken.
pub struct Plan {
    /// The version to run, its dependencies, and why newer ones were passed over.
    pub decision: Decision,
    /// Whether the plans of other extensions bear on the decision.
    pub is_joint: bool,
    /// When the plan may change with the clock alone.
    pub recheck_at: Option<Timestamp>,
    /// What a source other than a catalog names, if that was only just read.
    pub identified: Option<Arc<Release>>,
    /// The merged settings.
    pub configuration: Result<Configuration, Stop>,
    /// Whether the installed revision has the settings that the spec has now.
    pub has_current_settings: bool,
    /// An upgrade that is held back, and what the next [`Snapshot`] should remember of it.
    pub offer: Result<Option<(AvailableUpgrade, Arc<Comparison>)>, Stop>,
    /// What to do now.
    pub step: Result<Step, Stop>,
}

/// What to do now.
#[derive(Debug)]
pub enum Step {
    /// The newest revision is the one that is wanted.
    Current {
        /// The CRDs that it may take from other extensions, if it is still rolling out.
        handovers: Vec<Target>,
    },
    /// The catalog names another image for the installed version, which can't be pulled. What runs will do.
    Postponed,
    /// The extensions in the decision's `wait_for` must move first.
    Waiting,
    /// Make this the newest revision, if its findings are clear.
    Revise(Box<Draft>),
}

/// Chooses a version, and drafts and checks a revision if the newest one isn't that.
pub async fn plan(extension: &ClusterExtension, seen: &Snapshot, reads: &impl Reads) -> Result<Plan, Stop> {
    let (name, spec) = (extension.name_any(), &extension.spec);
    refuse_foreign(spec, &seen.family)?;
    let identified = identify(extension, seen, reads).await?;
    let informed = identified.as_ref().map(|(_, member)| seen.with_member(member.clone()));
    let seen = informed.as_ref().unwrap_or(seen);
    let Resolution { result, group, recheck_at, .. } = seen.resolve(&name, reads).await;
    let decision = result.map_err(|failure| explain(failure, &seen.family))?;

    let configuration = Configuration::read(spec, reads).await;
    let offer = match (&decision.offer, &configuration) {
        (Some(offer), Ok(configuration)) => {
            offer::describe(offer, extension, configuration, seen, reads).await.map(Some)
        }
        _ => Ok(None),
    };
    let step = match &configuration {
        Err(stop) => Err(stop.clone()),
        Ok(_) if spec.paused => Err(Stop::Paused),
        Ok(configuration) => step(&decision, spec, configuration, seen, reads).await,
    };
    let has_current_settings = seen.family.installed_release().zip(configuration.as_ref().ok()).is_some_and(
        |(installed, configuration)| {
            Inputs::new(&installed, spec, configuration, seen).made(seen.family.history.installed())
        },
    );
    let renew_at = seen.family.history.newest().filter(|it| !it.is_due()).and_then(Revision::renew_at);
    Ok(Plan {
        is_joint: !group.is_empty() || !decision.dependencies.is_empty(),
        identified: identified.map(|(release, _)| release),
        decision,
        recheck_at: recheck_at.into_iter().chain(renew_at).min(),
        configuration,
        has_current_settings,
        offer,
        step,
    })
}

/// Whether a revision has lost its Secrets, which a draft of the same inputs can restore.
pub fn lacks_content(revision: &Revision) -> bool {
    revision.condition(AVAILABLE).is_some_and(|available| available.reason == CONTENT_MISSING)
}

/// Revisions outlive an extension that was deleted with `--cascade=orphan`, and wait for the same package.
fn refuse_foreign(spec: &ClusterExtensionSpec, family: &Family) -> Result<(), Stop> {
    let foreign =
        family.history.active().find_map(|it| Some((it, it.package().filter(|it| *it != spec.package())?)));
    foreign.map_or(Ok(()), |(revision, other)| {
        Err(Stop::Blocked(format!(
            "ClusterObjectSet {} runs package {other:?} under this extension's name: delete it, or use another name",
            revision.name(),
        )))
    })
}

/// Does nothing for a catalog source, or once the release is known.
pub(crate) async fn identify(
    extension: &ClusterExtension,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Option<(Arc<Release>, Member)>, Stop> {
    let unread = seen.members.get(&extension.name_any()).filter(|member| member.awaits_content());
    let Some((member, source)) = unread.zip(extension.spec.source.direct()) else { return Ok(None) };
    let release = Arc::new(source::identify(source, &extension.spec, seen, reads).await?);
    let mut member = Member::clone(member);
    member.supply(&release);
    Ok(Some((release, member)))
}

/// A failure to resolve, with the way out if a restore is the cause.
fn explain(mut failure: Failure, family: &Family) -> Failure {
    if let Some(version) = family.restored_version().filter(|_| failure.kind != FailureKind::CatalogDown) {
        failure.message += &format!(
            "; version {version} was installed before: restore its revisions, or remove the annotation {}",
            keys::INSTALLED_VERSION,
        );
    }
    failure
}

async fn step(
    decision: &Decision,
    spec: &ClusterExtensionSpec,
    configuration: &Configuration,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Step, Stop> {
    let (history, inputs) = (&seen.family.history, Inputs::new(&decision.release, spec, configuration, seen));
    if inputs.made(history.newest().filter(|it| !it.has_failed() && !lacks_content(it) && !it.is_due())) {
        return Ok(Step::Current { handovers: late_handovers(decision, spec, seen, reads).await? });
    }
    if !decision.wait_for.is_empty() {
        return Ok(Step::Waiting);
    }
    match draft(decision, &inputs, seen, reads).await {
        Err(Stop::Image(_) | Stop::Unavailable(_)) if only_the_image_moved(&inputs, &seen.family) => {
            Ok(Step::Postponed)
        }
        draft => Ok(Step::Revise(draft.map_err(|stop| stop.about(&decision.release))?.into())),
    }
}

/// The checked revision for a decision.
pub(crate) async fn draft(
    decision: &Decision,
    inputs: &Inputs<'_>,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Draft, Stop> {
    let (spec, mut draft) = (inputs.spec, Draft::of(inputs, seen, reads).await?);
    draft.provenance.occasion = rollback::occasion(&decision.release, spec, &seen.family);
    draft.provenance.request = Some(rollback::request(&decision.release, spec, &seen.family));
    let kept = rollback::keep_newer_crds(&mut draft, seen, reads).await;
    if draft.findings.unless_inaccessible("changes to CRDs", kept)?.is_some() {
        checks::run(&mut draft, &decision.handovers, spec, seen, reads).await?;
    }
    Ok(draft)
}

/// For a revision that was made, and collided, before the owner of its CRDs was ready to let them go.
async fn late_handovers(
    decision: &Decision,
    spec: &ClusterExtensionSpec,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Vec<Target>, Stop> {
    let Some(rolling) = seen.family.history.rolling().filter(|_| !decision.handovers.is_empty()) else {
        return Ok(Vec::new());
    };
    let mut draft =
        Draft::new(decision.release.clone(), objects_of(rolling, seen, reads).await?, rolling.provenance());
    checks::run(&mut draft, &decision.handovers, spec, seen, reads).await?;
    if draft.findings.are_clear() { Ok(draft.handovers) } else { Err(Stop::Refused(draft.findings)) }
}

fn only_the_image_moved(inputs: &Inputs, family: &Family) -> bool {
    family.installed_release().filter(|_| family.history.rolling().is_none()).is_some_and(|installed| {
        (&installed.name, &installed.version) == (&inputs.release.name, &inputs.release.version)
            && installed.image != inputs.release.image
            && inputs.spec.source.direct().is_none()
            && Inputs { release: &installed, ..*inputs }.made(family.history.installed())
    })
}
