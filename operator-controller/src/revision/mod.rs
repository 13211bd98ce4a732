//! The revision reconciler: makes the cluster hold what ClusterObjectSets say.
//!
//! It works on one [family](crate::family) at a time, so two revisions never race for an object.

mod certificates;
mod claim;
pub mod content;
mod desired;
mod managers;
mod outline;
pub mod packing;
mod pass;
pub mod probes;
mod rollout;
mod settle;
pub mod status;
mod stop;
mod teardown;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use olm_api::object_set::ClusterObjectSetStatus;
use olm_api::{ClusterObjectSet, keys};
use pass::{Memory, Pass};
use serde_json::json;
pub use stop::Stop;

use crate::cluster::{Error, Id};
use crate::context::Context;
use crate::family::{self, Family, Revision};
use crate::queue::{Next, Reconciler};

const RETRY: Next = Next::Retry(Duration::from_secs(10));
const NAMESPACE_POLL: Next = Next::After(Duration::from_secs(20));
/// Most waits of a new revision, as for a CRD to be established, end sooner and aren't worth a status write.
const QUIET_TIME: Duration = Duration::from_secs(3);

type Memories = HashMap<String, Memory>;

pub struct Revisions(pub Arc<Context>);

impl Reconciler for Revisions {
    const NAME: &str = "clusterobjectset";
    type Memory = Memories;

    async fn reconcile(&self, name: &str, memories: &mut Memories) -> Next {
        let family = self.0.family(name);
        memories.retain(|uid, _| family.sets.iter().any(|set| set.metadata.uid.as_ref() == Some(uid)));
        if family.sets.is_empty() {
            return Next::Forget;
        }
        converge(&self.0, &family, memories).await.unwrap_or_else(|error| {
            if !error.is_conflict() && !error.is_not_found() {
                tracing::warn!(family = name, %error, "reconciling revisions failed");
            }
            RETRY
        })
    }
}

async fn converge(context: &Context, family: &Family, memories: &mut Memories) -> Result<Next, Error> {
    let mut next = Next::OnChange;
    let mut taken = HashSet::new();
    // Only the newest revision rolls out. The installed one is repaired meanwhile, and the rest stand still.
    let newest = family.active().next().map(|set| set.spec.revision);
    let in_charge = |set: &&Arc<ClusterObjectSet>| {
        Some(set.spec.revision) == newest
            || family.installed().is_some_and(|installed| Arc::ptr_eq(installed, set))
    };
    for set in family.active().filter(in_charge) {
        if context.sets.get("", &set.name_any()).is_none_or(|now| !now.is_active()) {
            continue;
        }
        let memory = memories.entry(set.uid().unwrap_or_default()).or_default();
        let mut pass = Pass::new(context, family, set, memory)?;
        next = next.or(if family.is_paused() {
            stand_by(&mut pass).await
        } else {
            drive(&mut pass, &mut taken).await?
        });
        next = next.or(memory.time_to_renewal().map_or(Next::OnChange, Next::After));
    }
    if family.is_paused() {
        return Ok(next);
    }
    for set in family.sets.iter().rev().filter(|set| !set.is_active()) {
        if !retire(context, family, set, memories).await? {
            next = next.or(Next::Retry(Duration::from_secs(5)));
            // In an uninstall, a later revision may hold the server that this one's webhooks still need.
            if family.active().next().is_none() {
                break;
            }
        }
    }
    Ok(next)
}

/// Rolls out or repairs one revision, and reports on it.
async fn drive(pass: &mut Pass<'_>, taken: &mut HashSet<Id>) -> Result<Next, Error> {
    let (context, family) = (pass.context, pass.family);
    let mut set =
        context.set_finalizer(&context.sets, &pass.set.target(), pass.set, keys::TEARDOWN, true).await?;
    let outcome = pass.roll_out(taken).await;
    let complete = outcome.as_ref().is_ok_and(|progress| progress.waiting_for.is_empty());
    let quiet = QUIET_TIME.saturating_sub(pass.memory.first_seen.get_or_insert_with(Instant::now).elapsed());
    if outcome.is_ok() && !complete && set.status.is_none() && !set.has_succeeded() && !quiet.is_zero() {
        return Ok(Next::After(quiet));
    }
    pass.memory.content = None;

    if complete && set.note(keys::OUTCOME).is_none() && !set.spec.phases.is_empty() {
        let annotations = json!({keys::OUTCOME: family::SUCCEEDED});
        let patch =
            json!({"metadata": {"resourceVersion": set.resource_version(), "annotations": annotations}});
        set = context.sets.record(context.cluster.patch(&set.target(), &patch).await?);
    }
    let mut status = status::active(&set, &outcome);
    if let Some(outline) = pass.memory.outline.as_ref().filter(|_| status.observed_phases.is_empty()) {
        status.observed_phases.clone_from(&outline.digests);
    }
    report(context, &set, status).await?;
    for earlier in
        family.active().filter(|other| set.has_succeeded() && other.spec.revision < set.spec.revision)
    {
        let patch = json!({"spec": {"lifecycleState": "Archived"}});
        context.sets.record(context.cluster.patch(&earlier.target(), &patch).await?);
    }
    let deadline =
        status::time_to_deadline(&set).filter(|left| !left.is_zero()).map_or(Next::OnChange, Next::After);
    // No watch covers a hand-written set's Secrets, or every field that its probes can read.
    let unwatched = !set.is_generated() && !complete;
    let grants =
        if outcome.as_ref().is_ok_and(|it| it.awaits_namespace) { NAMESPACE_POLL } else { Next::OnChange };
    Ok(deadline.or(grants).or(if outcome.is_err() || unwatched { RETRY } else { Next::OnChange }))
}

/// All that a paused revision does: it renews certificates, and tells whether its probes still pass.
async fn stand_by(pass: &mut Pass<'_>) -> Next {
    let done = async {
        let outline = pass.outline().await?;
        pass.memory.content = None;
        if pass.set.has_succeeded() {
            let status = status::active(pass.set, &Ok(pass.inspect(&outline).await?));
            report(pass.context, pass.set, status).await?;
        }
        pass.issue_certificates(&outline).await?;
        pass.publish_authorities(&outline).await
    };
    done.await.map_or(RETRY, |()| Next::OnChange)
}

/// Tears down a revision that is archived or being deleted, and tells whether that is done.
async fn retire(
    context: &Context,
    family: &Family,
    set: &ClusterObjectSet,
    memories: &mut Memories,
) -> Result<bool, Error> {
    let has = |finalizer: &str| set.finalizers().iter().any(|name| name == finalizer);
    let mut teardown = Ok(());
    if has(keys::TEARDOWN) && !has("orphan") {
        teardown = async {
            let wanted = wanted_objects(context, family, memories).await?;
            let memory = memories.entry(set.uid().unwrap_or_default()).or_default();
            Pass::new(context, family, set, memory)?.tear_down(&wanted).await
        }
        .await;
    }
    if teardown.is_err() {
        return report(context, set, status::leaving(set, &teardown)).await.map(|()| false);
    }
    memories.remove(&set.uid().unwrap_or_default());
    let set = context.set_finalizer(&context.sets, &set.target(), set, keys::TEARDOWN, false).await?;
    if set.metadata.deletion_timestamp.is_none() {
        report(context, &set, status::leaving(&set, &teardown)).await?;
    }
    Ok(true)
}

/// The objects of all revisions in force.
async fn wanted_objects(
    context: &Context,
    family: &Family,
    memories: &mut Memories,
) -> Result<HashSet<Id>, Stop> {
    let mut wanted = HashSet::new();
    for set in family.active() {
        let mut pass =
            Pass::new(context, family, set, memories.entry(set.uid().unwrap_or_default()).or_default())?;
        let outline = pass.outline().await?;
        pass.memory.content = None;
        wanted
            .extend(outline.entries().filter_map(|entry| entry.target(&pass.apis)).map(|target| target.id()));
        wanted.extend(outline.certificates.iter().map(|request| request.secret.id()));
    }
    Ok(wanted)
}

async fn report(
    context: &Context,
    set: &ClusterObjectSet,
    status: ClusterObjectSetStatus,
) -> Result<(), Error> {
    if set.status.as_ref() != Some(&status) {
        let updated = ClusterObjectSet { status: Some(status), ..set.clone() };
        context.sets.record(context.cluster.put_status(&set.target(), &updated).await?);
    }
    Ok(())
}
