//! Carries out a plan: creates dependencies, writes a revision, and deletes old ones.

use std::collections::HashSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use olm_api::revision::Amendment;
use olm_api::{ClusterExtension, History, Revision};
use olm_cluster::{Definition, Error, Propagation, kinds};
use olm_plan::actions::Gate;
use olm_plan::{Draft, Family, Plan, Reads, Step, Stop, lacks_content};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::dependencies;
use crate::action::gate;
use crate::context::Context;
use crate::storage_versions;

/// How many earlier revisions stay as history.
const RETAINED: usize = 5;
/// Of how many versions the last revision that ran stays, however many changes of settings came after it.
const RETAINED_VERSIONS: usize = 3;
/// Larger Secrets are read back, so that none waits in memory for its revision's turn.
const HANDED_OVER_BYTES: usize = 128 << 10;

pub async fn run(
    step: Result<Step, Stop>,
    plan: &Plan,
    extension: &Arc<ClusterExtension>,
    context: &Context,
    reads: &impl Reads,
) -> Result<(), Stop> {
    let (step, decision) = (step?, &plan.decision);
    dependencies::create_missing(decision, extension, context, reads).await?;
    match step {
        Step::Current { handovers } => {
            refresh(plan, extension, context).await?;
            dependencies::ask_for(&handovers, extension, context).await?;
        }
        Step::Postponed => {}
        Step::Waiting => dependencies::await_ready(decision, context)?,
        Step::Revise(draft) => {
            revise(*draft, plan, extension, context, reads)
                .await
                .map_err(|stop| stop.about(&decision.release))?;
        }
    }
    plan.offer.as_ref().map_err(Stop::clone)?;
    decision.problem.clone().map_or(Ok(()), |problem| Err(problem.into()))
}

async fn revise(
    draft: Draft,
    plan: &Plan,
    extension: &Arc<ClusterExtension>,
    context: &Context,
    reads: &impl Reads,
) -> Result<(), Stop> {
    if !draft.findings.are_clear() {
        return Err(Stop::Refused(draft.findings));
    }
    let family = context.family_of(extension);
    if let Some(hold) = gate::hold(Gate::before_upgrade(&draft, &family), &family, context).await? {
        return Err(hold.into());
    }
    prepare_dropped_crds(&draft, extension, context).await?;
    let _agreement = dependencies::confirm(plan, extension, context, reads).await?;
    dependencies::ask_for(&draft.handovers, extension, context).await?;
    create_revision(draft, extension, context, None).await
}

/// Brings up to date what can change on the newest revision without changing its objects.
async fn refresh(plan: &Plan, extension: &Arc<ClusterExtension>, context: &Context) -> Result<(), Error> {
    let Some(revision) = context.family_of(extension).history.newest().cloned() else { return Ok(()) };
    let release = &plan.decision.release;
    let (deadline, annotations) = (extension.spec.progress_deadline_minutes, release.annotations());
    let outdated = annotations.iter().any(|(key, value)| revision.annotations().get(key) != Some(value));
    if outdated || revision.spec.progress_deadline_minutes != deadline {
        let patch =
            json!({"metadata": {"annotations": annotations}, "spec": {"progressDeadlineMinutes": deadline}});
        context.patch_revision(&revision, &patch).await?;
    }
    // A return to the revision restores these. A catalog's range is no part of that, and changes often.
    let request = olm_plan::request(release, &extension.spec, &context.family_of(extension));
    let is_recorded = revision.provenance().request.is_some_and(|recorded| {
        (&recorded.config, &recorded.customization) == (&request.config, &request.customization)
            && recorded.source.direct() == request.source.direct()
    });
    if !is_recorded && request.fits() {
        context.amend(&revision, Amendment::Request(&request)).await?;
    }
    let sourced = plan.configuration.iter().find_map(|it| it.sourced.as_ref());
    if let Some(digest) = sourced.filter(|digest| revision.provenance().sourced.as_ref() != Some(digest)) {
        context.amend(&revision, Amendment::Sourced(digest)).await?;
    }
    Ok(())
}

/// While the installed operator's webhook still answers, readies the CRDs that a draft drops to do without it.
async fn prepare_dropped_crds(
    draft: &Draft,
    extension: &ClusterExtension,
    context: &Context,
) -> Result<(), Error> {
    let (reader, writer) = (&context.reader, context.writer_as(extension.spec.account().as_ref())?);
    for summary in context.managed.of(&kinds::CRD).group(&Family::name_of(extension)) {
        let target = kinds::CRD.object_of(&summary.metadata);
        let is_dropped = draft.crds().all(|crd| crd.name() != target.name);
        // An operator that is broken must not keep its successor out. The teardown tries again, and reports.
        if is_dropped
            && let Some(crd) = reader.get::<Value>(&target).await?
            && let Err(error) = storage_versions::consolidate(Definition::new(&crd), reader, &writer).await
        {
            tracing::warn!(%target, %error, "cannot convert the objects of a CRD that is dropped");
        }
    }
    Ok(())
}

/// Makes the draft the newest revision, with `amendment` recorded from the start.
pub async fn create_revision(
    mut draft: Draft,
    extension: &Arc<ClusterExtension>,
    context: &Context,
    amendment: Option<Amendment<'_>>,
) -> Result<(), Stop> {
    let (family, home) = (context.family_of(extension), &context.settings.namespace);
    let twin = family
        .history
        .newest()
        .filter(|it| !it.has_failed() && !it.is_due() && it.inputs() == draft.provenance.inputs.as_deref());
    if let Some(twin) = twin {
        // A restore may have brought its Secrets back while the draft was made.
        if !lacks_content(twin) {
            return Ok(());
        }
        let again = Draft::new(draft.release.clone(), draft.objects.clone(), twin.provenance());
        let (set, secrets) = again.pack(extension, twin.number(), home)?;
        if set.spec.phases == twin.spec.phases {
            store(secrets, context).await?;
            context.revision_queue.wake(&family.name);
            return Ok(());
        }
        draft.provenance.occasion = olm_api::revision::Occasion::Restore;
    }
    for revision in expendable(&family.history) {
        let target = kinds::OBJECT_SET.object_of(&revision.metadata);
        context.writer.delete(&target, &revision.metadata, Propagation::Background).await?;
    }
    let (mut set, secrets) = draft.pack(extension, family.next_number(), home)?;
    set.annotations_mut().extend(amendment.iter().flat_map(Amendment::entries));
    let mut secrets = store(secrets, context).await?;
    secrets.retain(|it| {
        it.data.iter().flatten().map(|(_, bytes)| bytes.0.len()).sum::<usize>() <= HANDED_OVER_BYTES
    });

    let targets: Vec<_> = secrets.iter().map(|secret| kinds::SECRET.object_of(&secret.metadata)).collect();
    context.just_written.lock().extend(targets.iter().cloned().zip(secrets));
    let created = context.writer.create(&kinds::OBJECT_SET.object_of(&set.metadata), &set).await;
    if created.is_err() {
        context.just_written.lock().retain(|target, _| !targets.contains(target));
    }
    let revision = Revision::from(context.sets.record(created?));
    context.update_roster(extension);
    tracing::info!(revision = revision.name(), bundle = revision.bundle_name(), "created a revision");
    Ok(())
}

/// Writes the Secrets, and returns those that are new. A name is a hash, so one that is taken needs no write.
async fn store(secrets: Vec<Secret>, context: &Context) -> Result<Vec<Secret>, Error> {
    let mut written = Vec::new();
    for secret in secrets {
        match context
            .writer
            .terse()
            .create::<IgnoredAny>(&kinds::SECRET.object_of(&secret.metadata), &secret)
            .await
        {
            Ok(_) => written.push(secret),
            Err(error) if error.is_conflict() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(written)
}

/// The history beyond both limits. A failed revision stays for as long as it keeps its version from returning.
fn expendable(history: &History) -> Vec<&Revision> {
    let mut versions = HashSet::new();
    let last_of_each = history.iter().filter(|it| it.has_succeeded() && versions.insert(it.bundle_name()));
    let retained: Vec<_> =
        last_of_each.take(RETAINED_VERSIONS).chain(history.installed()).map(Revision::number).collect();
    let is_expendable = |it: &&Revision| {
        !retained.contains(&it.number())
            && it.failed_request().is_none()
            && it.metadata.deletion_timestamp.is_none()
    };
    history.iter().skip(RETAINED).filter(is_expendable).collect()
}

#[cfg(test)]
mod tests {
    use olm_api::{ClusterObjectSet, keys};

    use super::*;

    #[test]
    fn changes_of_settings_never_evict_the_versions_to_roll_back_to() {
        let versions = ["1", "2", "2", "3", "4", "4", "4", "4", "4", "4"];
        let revision = |(version, number): (&str, i64)| {
            let annotations = json!({keys::BUNDLE_NAME: version, keys::OUTCOME: "Succeeded"});
            let spec =
                json!({"lifecycleState": "Active", "revision": number, "collisionProtection": "Prevent"});
            serde_json::from_value::<ClusterObjectSet>(
                json!({"metadata": {"annotations": annotations}, "spec": spec}),
            )
            .unwrap()
        };
        let history = versions.into_iter().zip(1..).map(revision).collect();
        assert_eq!(expendable(&history).iter().map(|it| it.number()).collect::<Vec<_>>(), [5, 2, 1]);
    }
}
