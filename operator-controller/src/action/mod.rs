//! The action reconciler: starts and follows the runs of one extension, makes its scheduled ones, and deletes old ones.

pub mod gate;
mod outcome;
mod start;
mod test_hooks;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::events::EventType;
use olm_api::conditions::{COMPLETE, Editor, FAILED, Readiness};
use olm_api::{ExtensionAction, keys};
use olm_bundle::fields::items;
use olm_cluster::{Error, kinds};
use olm_plan::Family;
use olm_plan::actions::{Schedules, surplus};
use serde_json::{Value, json};

use self::outcome::Report;
use crate::context::Context;
use crate::diagnosis::Diagnosis;
use crate::queue::{Next, Reconciler};

const RETRY: Next = Next::Retry(Duration::from_secs(30));

pub struct Actions(pub Arc<Context>);

#[derive(Default)]
pub struct ActionState {
    /// The UIDs of the runs whose Job this process has yet to make. If it dies first, they never start.
    starting: HashSet<String>,
    /// Those of old runs that stay.
    spared: HashSet<String>,
    diagnosis: Diagnosis,
}

impl Reconciler for Actions {
    const NAME: &str = "extensionaction";
    type State = ActionState;

    async fn reconcile(&self, name: &str, state: &mut ActionState) -> Next {
        let (context, family) = (&*self.0, self.0.family(name));
        let or_retry = |result: Result<Next, Error>| {
            result.unwrap_or_else(|error| {
                if !error.is_conflict() && !error.is_not_found() {
                    tracing::warn!(extension = name, %error, "reconciling actions failed");
                }
                RETRY
            })
        };
        let mut runs = context.runs.group(name);
        for uids in [&mut state.starting, &mut state.spared] {
            uids.retain(|uid| runs.iter().any(|run| run.metadata.uid.as_ref() == Some(uid)));
        }
        runs.retain(|run| run.ending().is_none() && run.metadata.deletion_timestamp.is_none());
        let idle: Vec<_> = runs.iter().filter_map(|run| outcome::idle_job(run, context)).collect();
        let mut next = state.diagnosis.update(&Vec::from_iter(&idle), &context.reader).await;
        for run in runs {
            next = next.or(or_retry(advance(run, &family, context, state).await));
        }
        next = next.or(or_retry(follow_schedules(&family, context).await));
        next = next.or(or_retry(prune(name, context, &mut state.spared).await));
        if next == Next::OnChange && context.runs.group(name).is_empty() { Next::Forget } else { next }
    }
}

async fn advance(
    mut run: Arc<ExtensionAction>,
    family: &Family,
    context: &Context,
    state: &mut ActionState,
) -> Result<Next, Error> {
    let is_unmade = run.job().is_none() || run.uid().is_some_and(|uid| state.starting.contains(&uid));
    let (report, next) = match is_unmade {
        true => start::run(&mut run, family, context, &mut state.starting).await?,
        false => (outcome::observe(&run, context, &state.diagnosis).await?, Next::OnChange),
    };
    publish(&run, report, context).await.map(|()| next)
}

async fn publish(run: &ExtensionAction, report: Report, context: &Context) -> Result<(), Error> {
    let Report { result, reason, message, job, outputs, files } = report;
    let mut status = run.status.clone().unwrap_or_default();
    status.observed_generation = run.metadata.generation.unwrap_or_default();
    (status.job, status.outputs, status.files) = (job, outputs, files);
    let mut conditions = Editor::new(&mut status.conditions, run.metadata.generation);
    let (readiness, ending) = match result {
        None => (Readiness::Reconciling, None),
        Some(true) => (Readiness::Ready, Some(COMPLETE)),
        Some(false) => (Readiness::Stalled, Some(FAILED)),
    };
    conditions.set_readiness(readiness, reason, &message);
    ending.inspect(|type_| conditions.set(type_, true, reason, &message));
    if run.status.as_ref() != Some(&status) {
        let updated = ExtensionAction { status: Some(status), ..run.clone() };
        context
            .runs
            .record(context.writer.put_status(&kinds::ACTION.object_of(&run.metadata), &updated).await?);
        // Nobody watches a scheduled run, and the others are reported by their step.
        if result == Some(false)
            && run.labels().get(keys::TRIGGER).is_some_and(|trigger| trigger == "Schedule")
            && let Some(extension) = context.extensions.get("", &run.spec.extension)
        {
            let message = format!("action {} failed, as run {}: {message}", run.spec.action, run.name_any());
            context.announce(&extension, EventType::Warning, "ActionFailed", &message).await;
        }
    }
    Ok(())
}

async fn follow_schedules(family: &Family, context: &Context) -> Result<Next, Error> {
    let Schedules { due, record, next } =
        Schedules::of(family, &context.runs.group(&family.name), Timestamp::now());
    for run in due {
        create(&run, context).await?;
    }
    if let Some((record, extension)) = record.zip(family.extension.as_ref()) {
        let patch = json!({"metadata": {"uid": extension.uid(), "annotations": {keys::SCHEDULED: record}}});
        context.patch_extension(extension, &patch).await?;
    }
    // Timers stand still while a machine is suspended, and schedules don't.
    Ok(next.map_or(Next::OnChange, |time| Next::at(time).or(Next::After(Duration::from_secs(3600)))))
}

/// Makes a run of the controller's own. Its name is taken only by the same run.
async fn create(run: &ExtensionAction, context: &Context) -> Result<(), Error> {
    match context.writer.create(&kinds::ACTION.object_of(&run.metadata), run).await {
        Err(error) if error.is_conflict() => Ok(()),
        created => created.map(|created| drop(context.runs.record(created))),
    }
}

async fn prune(family: &str, context: &Context, spared: &mut HashSet<String>) -> Result<Next, Error> {
    for run in surplus(&context.runs.group(family)) {
        let (target, uid) = (kinds::ACTION.object_of(&run.metadata), run.uid().unwrap_or_default());
        if spared.contains(&uid) {
            continue;
        }
        if context.reader.get(&target).await?.is_some_and(|live| is_applied(&live)) {
            spared.insert(uid);
        } else if context.writer.delete_by_uid(&target, &uid).await? {
            context.runs.forget(run);
        }
    }
    Ok(Next::OnChange)
}

/// Whether a run comes from a manifest. Whatever applied that would make it anew, and it would run again.
fn is_applied(run: &Value) -> bool {
    let (metadata, marks) =
        (&run["metadata"], ["kubectl.kubernetes.io/last-applied-configuration", "meta.helm.sh/release-name"]);
    marks.iter().any(|key| !metadata["annotations"][key].is_null())
        || items(&metadata["managedFields"]).iter().any(|manager| manager["operation"] == "Apply")
}
