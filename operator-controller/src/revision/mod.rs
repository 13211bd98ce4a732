//! The revision reconciler: makes the cluster hold what ClusterObjectSets say.
//!
//! It works on one [family](Family) at a time, so two revisions never race for an object. What becomes of each
//! object is not decided here: it asks for the object's [fate](olm_plan::fate), and carries that out.

mod bindings;
mod certificates;
pub mod content;
mod contention;
mod delete_hooks;
mod deletion;
mod jobs;
mod pass;
mod rollout;
mod selection;
mod setback;
mod settle;
mod soak;
mod status;
mod teardown;
mod wanted;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use olm_api::object_set::ClusterObjectSetStatus;
use olm_api::revision::Amendment;
use olm_api::{ClusterObjectSet, Revision, keys};
use olm_cluster::{Error, Id, kinds};
use olm_plan::Family;
use olm_plan::actions::Gate;
use serde_json::json;

use self::pass::{Pass, RevisionState};
use self::rollout::Progress;
use self::setback::Setback;
pub use self::settle::Found;
use self::soak::Soak;
use crate::action::gate;
use crate::context::Context;
use crate::queue::{Next, Reconciler};

const RETRY: Next = Next::Retry(Duration::from_secs(10));
const NAMESPACE_POLL: Next = Next::After(Duration::from_secs(20));
/// Most waits of a new revision, as for a CRD to be established, end sooner and aren't worth a status write.
const QUIET_TIME: Duration = Duration::from_secs(3);

/// How often a rollout's status is written while all that changes is that it waits for fewer objects.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// By the revision's UID.
type States = HashMap<String, RevisionState>;

pub struct Revisions(pub Arc<Context>);

impl Reconciler for Revisions {
    const NAME: &str = "clusterobjectset";
    type State = States;

    async fn reconcile(&self, name: &str, states: &mut States) -> Next {
        let converged = async {
            jobs::record(&self.0, name).await?;
            let family = self.0.family(name);
            states.retain(|uid, _| family.history.iter().any(|it| it.metadata.uid.as_ref() == Some(uid)));
            if family.history.is_empty() {
                self.0.namespaces.forget(name);
                Ok(Next::Forget)
            } else {
                converge(&self.0, &family, states).await
            }
        };
        converged.await.unwrap_or_else(|error: Error| {
            if !error.is_conflict() && !error.is_not_found() {
                tracing::warn!(family = name, %error, "reconciling revisions failed");
            }
            RETRY
        })
    }
}

async fn converge(context: &Context, family: &Family, states: &mut States) -> Result<Next, Error> {
    let (history, mut next, mut taken) = (&family.history, Next::OnChange, HashSet::new());
    // Only the newest revision rolls out. The installed one is repaired meanwhile, and the rest stand still.
    let in_charge = |it: &&Revision| {
        Some(it.number()) == history.newest().map(Revision::number)
            || Some(it.name()) == history.installed().map(Revision::name)
    };
    for revision in history.active().filter(in_charge).collect::<Vec<_>>() {
        if context.sets.get("", revision.name()).is_none_or(|now| !Revision::from(now).is_active()) {
            continue;
        }
        let state = states.entry(revision.uid().unwrap_or_default()).or_default();
        let mut pass = Pass::new(context, family, revision, state)?;
        next = next.or(if family.is_paused() {
            stand_by(&mut pass).await
        } else {
            drive(&mut pass, &mut taken).await?
        });
        next = next.or(pass.state.time_to_next_task().map_or(Next::OnChange, Next::After));
    }
    if family.is_paused() {
        return Ok(next);
    }
    for revision in history.iter().rev().filter(|it| !it.is_active()) {
        if !retire(context, family, revision, states).await? {
            next = next.or(Next::Retry(Duration::from_secs(5)));
            // In an uninstall, a later revision may hold the server that this one's webhooks still need.
            if history.newest().is_none() {
                break;
            }
        }
    }
    Ok(next)
}

/// Rolls out or repairs one revision, and reports on it.
async fn drive(pass: &mut Pass<'_>, taken: &mut HashSet<Id>) -> Result<Next, Error> {
    let (context, family) = (pass.context, pass.family);
    let mut revision = set_finalizer(context, pass.revision, true).await?;
    let mut outcome = pass.roll_out(taken).await;
    if let Some(progress) = outcome.as_mut().ok().filter(|progress| progress.waiting_for.is_empty()) {
        progress.hold = gate::hold(Gate::after_rollout(&revision, family), family, context).await?;
    }
    let next_look = diagnose(pass, &outcome).await;
    let complete =
        outcome.as_ref().is_ok_and(|progress| progress.waiting_for.is_empty() && progress.hold.is_none());
    // No watch covers a hand-written set's Secrets, or every field that its probes can read.
    let must_poll = outcome.as_ref().map_or(true, |it| it.must_poll) || !revision.is_generated() && !complete;
    let retry = if must_poll { RETRY } else { Next::OnChange };
    let age = pass.state.first_seen.get_or_insert_with(Instant::now).elapsed();
    let quiet = match revision.has_succeeded() {
        true => pass.state.bindings.quiet_time(),
        false if revision.status.is_none() => QUIET_TIME.saturating_sub(age),
        false => Duration::ZERO,
    };
    if outcome.is_ok() && !complete && !quiet.is_zero() {
        return Ok(Next::After(quiet).or(retry));
    }
    pass.state.release_content();

    let soak = Soak::of(&revision, family).filter(|soak| !complete || !soak.left().is_zero());
    if complete && soak.is_none() && revision.recorded_outcome().is_none() && !revision.spec.phases.is_empty()
    {
        revision = context.amend(&revision, Amendment::Succeeded).await?;
    }
    let mut status = status::active(&revision, &outcome, &pass.state.diagnosis);
    soak.iter().for_each(|soak| soak.record(&mut status, &revision));
    if let Some(outline) = pass.state.outline.as_ref().filter(|_| status.observed_phases.is_empty()) {
        status.observed_phases.clone_from(&outline.digests);
    }
    // Reporting each of a hundred CRDs as it is established would slow down the API server that does it.
    let lull =
        pass.state.reported.map_or(Duration::ZERO, |at| PROGRESS_INTERVAL.saturating_sub(at.elapsed()));
    if !lull.is_zero() && status::only_waits_for_less(&revision, &status) {
        return Ok(Next::After(lull).or(next_look).or(retry));
    }
    if revision.status.as_ref() != Some(&status) {
        pass.state.reported = Some(Instant::now());
    }
    report(context, &revision, status).await?;
    let replaced =
        family.history.active().filter(|it| revision.has_succeeded() && it.number() < revision.number());
    for earlier in replaced.collect::<Vec<_>>() {
        context.patch_revision(earlier, &json!({"spec": {"lifecycleState": "Archived"}})).await?;
    }
    let deadline = status::time_to_deadline(&revision).filter(|left| !left.is_zero());
    let grants = if outcome.is_ok_and(|it| it.awaits_namespace) { NAMESPACE_POLL } else { Next::OnChange };
    let soaked = soak.filter(|_| complete).map_or(Next::OnChange, |soak| Next::After(soak.left()));
    Ok(deadline.map_or(Next::OnChange, Next::After).or(soaked).or(grants).or(next_look).or(retry))
}

/// All that a paused revision does: it renews certificates, and tells whether its objects are still ready.
async fn stand_by(pass: &mut Pass<'_>) -> Next {
    let done = async {
        let (outline, mut next_look) = (pass.outline().await?, Next::OnChange);
        pass.state.release_content();
        if pass.revision.has_succeeded() {
            let outcome = Ok(pass.inspect(&outline).await?);
            next_look = diagnose(pass, &outcome).await;
            report(
                pass.context,
                pass.revision,
                status::active(pass.revision, &outcome, &pass.state.diagnosis),
            )
            .await?;
        }
        pass.issue_certificates(&outline).await?;
        pass.publish_authorities(&outline).await.map(|()| next_look)
    };
    done.await.unwrap_or(RETRY)
}

async fn diagnose(pass: &mut Pass<'_>, outcome: &Result<Progress, Setback>) -> Next {
    let unready = outcome.iter().flat_map(|progress| &progress.waiting_for).map(|it| &it.target);
    let workloads: Vec<_> = unready.filter(|target| target.kind.is_workload()).collect();
    pass.state.diagnosis.update(&workloads, &pass.context.reader).await
}

/// Tears down a revision that is archived or being deleted, and tells whether that is done.
async fn retire(
    context: &Context,
    family: &Family,
    revision: &Revision,
    states: &mut States,
) -> Result<bool, Error> {
    let has = |finalizer: &str| revision.finalizers().iter().any(|name| name == finalizer);
    let mut teardown = Ok(());
    if has(keys::TEARDOWN) && !has("orphan") {
        teardown = async {
            let wanted = wanted_objects(context, family, states).await?;
            let state = states.entry(revision.uid().unwrap_or_default()).or_default();
            let torn_down = Pass::new(context, family, revision, state)?.tear_down(&wanted).await;
            state.release_content();
            torn_down
        }
        .await;
    }
    if teardown.is_err() {
        return report(context, revision, status::leaving(revision, &teardown)).await.map(|()| false);
    }
    states.remove(&revision.uid().unwrap_or_default());
    let revision = set_finalizer(context, revision, false).await?;
    if revision.metadata.deletion_timestamp.is_none() {
        report(context, &revision, status::leaving(&revision, &teardown)).await?;
    }
    Ok(true)
}

/// The objects of all revisions in force.
async fn wanted_objects(
    context: &Context,
    family: &Family,
    states: &mut States,
) -> Result<HashSet<Id>, Setback> {
    let mut wanted = HashSet::new();
    for revision in family.history.active().collect::<Vec<_>>() {
        let mut pass = Pass::new(
            context,
            family,
            revision,
            states.entry(revision.uid().unwrap_or_default()).or_default(),
        )?;
        let outline = pass.outline().await?;
        pass.state.release_content();
        wanted.extend(outline.identities(&family.name, &pass.apis));
    }
    Ok(wanted)
}

async fn set_finalizer(context: &Context, revision: &Revision, present: bool) -> Result<Revision, Error> {
    let target = kinds::OBJECT_SET.object_of(&revision.metadata);
    Ok(context.set_finalizer(&context.sets, &target, revision, keys::TEARDOWN, present).await?.into())
}

async fn report(context: &Context, revision: &Revision, status: ClusterObjectSetStatus) -> Result<(), Error> {
    if revision.status.as_ref() != Some(&status) {
        let updated = ClusterObjectSet { status: Some(status), ..(**revision).clone() };
        let target = kinds::OBJECT_SET.object_of(&revision.metadata);
        context.sets.record(context.writer.put_status(&target, &updated).await?);
    }
    Ok(())
}
