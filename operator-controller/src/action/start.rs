//! Makes the Job of a run, at most once.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use olm_api::action::name_from;
use olm_api::conditions::moment;
use olm_api::{ExtensionAction, keys};
use olm_bundle::actions::Run;
use olm_cluster::{Error, MANAGER, kinds};
use olm_plan::actions::{Admitted, Denial, admit};
use olm_plan::{Family, Stop};
use serde_json::json;

use super::outcome::Report;
use super::test_hooks;
use crate::context::Context;
use crate::queue::Next;

/// How long a run waits for an extension that is applied together with it.
const EXTENSION_PATIENCE: Duration = Duration::from_secs(10);
/// How long it waits for a rollout. Much later, nobody would expect it any more.
const ROLLOUT_PATIENCE: Duration = Duration::from_secs(3600);

/// `starting` holds the run's UID from when it is marked as started until its Job is known to exist, or to be refused.
pub async fn run(
    run: &mut Arc<ExtensionAction>,
    family: &Family,
    context: &Context,
    starting: &mut HashSet<String>,
) -> Result<(Report, Next), Error> {
    let admitted = match admit(run, family) {
        Ok(admitted) => admitted,
        Err(denial) => return Ok(refuse(run, family, denial)),
    };
    let uid = run.uid().unwrap_or_default();
    let name = name_from(&run.name_any(), &uid);
    // The mark is an annotation, since a restore from backup drops status.
    if run.job().is_none() {
        starting.insert(uid.clone());
        let metadata = json!({"resourceVersion": run.resource_version(), "annotations": {keys::JOB: name}});
        let target = kinds::ACTION.object_of(&run.metadata);
        *run = context.runs.record(context.writer.patch(&target, &json!({"metadata": metadata})).await?);
    }
    let is_confidential = admitted.action.job.is_none() && admitted.revision.is_confidential();
    let report = match create_job(run, &name, admitted, family, context).await {
        Ok(()) => Report::running(&name, None),
        Err(Stop::Request(error)) if error.code().is_none_or(|code| code >= 500 || code == 429) => {
            return Err(error);
        }
        Err(Stop::Request(error)) if is_confidential => Report::failed("JobRefused", error.without_values()),
        Err(stop) => Report::failed("JobRefused", stop),
    };
    // Until a refusal is in status, the next pass must try again, and not take the Job for lost.
    if report.result.is_none() {
        starting.remove(&uid);
    }
    Ok((report, Next::OnChange))
}

fn refuse(
    run: &ExtensionAction,
    family: &Family,
    Denial { reason, message, may_pass }: Denial,
) -> (Report, Next) {
    let patience = if family.extension.is_some() { ROLLOUT_PATIENCE } else { EXTENSION_PATIENCE };
    let deadline = run.creation_timestamp().and_then(|created| moment(&created).checked_add(patience).ok());
    match deadline.filter(|deadline| may_pass && Timestamp::now() < *deadline) {
        Some(deadline) => (Report { reason: "Pending", message, ..Report::default() }, Next::at(deadline)),
        None => (Report::failed(reason, message), Next::OnChange),
    }
}

async fn create_job(
    run: &ExtensionAction,
    name: &str,
    Admitted { mut action, parameters, revision }: Admitted,
    family: &Family,
    context: &Context,
) -> Result<(), Stop> {
    let writer = context.writer_as(family.account(&revision).as_ref())?;
    let own = family.extension.as_ref().map_or(&[][..], |it| &it.spec.customization.images);
    let mut images = [&context.settings.defaults.images, own];
    if action.job.is_none() {
        action.job = Some(test_hooks::prepare(&action.name, &revision, family, context, &writer).await?);
        // Those of the revision's objects have been replaced.
        images = [&[], &[]];
    }
    let spec = Run { action: &action, parameters: &parameters, folder: name, images }.job_spec();
    let labels = json!({"app.kubernetes.io/managed-by": MANAGER, keys::OWNER_NAME: family.name});
    let owner = OwnerReference { controller: Some(true), ..run.owner_ref(&()).unwrap_or_default() };
    let job = json!({"metadata": {"name": name, "labels": labels, "ownerReferences": [owner]}, "spec": spec});
    let jobs = context.managed.of(&kinds::JOB);
    match writer.create(&kinds::JOB.object(&run.namespace().unwrap_or_default(), name), &job).await {
        Ok(created) => drop(jobs.record(created)),
        Err(error) if error.is_conflict() => {}
        Err(error) => return Err(error.into()),
    }
    tracing::info!(extension = family.name, action = action.name, job = name, "started an action");
    Ok(())
}
