//! Records how Jobs end, so that one that is cleaned up doesn't run again.
//!
//! A Job with a TTL of zero is gone a moment after it ends, and the controller may be down then. So each is
//! created with a finalizer, which stays until its result is on its revision.

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use olm_api::keys;
use olm_api::revision::Amendment;
use olm_bundle::fields::{items, text};
use olm_bundle::hooks::goes_after_failure;
use olm_cluster::{Error, Target, kinds};
use olm_plan::fate::run_key;
use olm_plan::readiness::result_of_run;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::settle::Found;
use crate::context::Context;

/// Records and lets go of the family's Jobs that have completed or are being deleted. A failed one is held until it
/// is deleted: if a person does that, it runs again. If its own policy asks for that, it doesn't.
pub async fn record(context: &Context, family: &str) -> Result<(), Error> {
    for kind in [&kinds::JOB, &kinds::POD] {
        for cached in
            context.managed.if_watched(kind).iter().flat_map(|cache| cache.group(family)).collect::<Vec<_>>()
        {
            let has_ended = result_of_run(&cached.for_readiness()).is_some()
                || cached.metadata.deletion_timestamp.is_some();
            if has_ended && cached.finalizers().iter().any(|name| name == keys::RECORD_RUN) {
                release(context, family, &kind.object_of(&cached.metadata)).await?;
            }
        }
    }
    Ok(())
}

async fn release(context: &Context, family: &str, target: &Target) -> Result<(), Error> {
    let Some(Found { object, summary }) = context.reader.get(target).await? else { return Ok(()) };
    let is_discarded = result_of_run(&object) == Some(false) && goes_after_failure(&object);
    let result =
        result_of_run(&object).filter(|succeeded| *succeeded || is_discarded || has_expired(&object));
    if result.is_none() && summary.metadata.deletion_timestamp.is_none() {
        return Ok(());
    }
    let (history, number) = (context.family(family).history, summary.ownership().revision);
    let holder = history.active().find(|it| Some(it.number()) == number && !it.has_succeeded());
    if let Some((revision, succeeded)) = holder.zip(result) {
        let mut runs = revision.runs();
        runs.insert(run_key(target), succeeded);
        context.amend(revision, Amendment::Runs(&runs)).await?;
    }
    if is_discarded && summary.metadata.deletion_timestamp.is_none() {
        // The finalizer goes at the next pass, so a crash in between leaves nothing undone.
        return context.writer.delete_by_uid(target, &summary.uid().unwrap_or_default()).await.map(drop);
    }
    let others: Vec<_> = summary.finalizers().iter().filter(|name| *name != keys::RECORD_RUN).collect();
    let patch = json!({"metadata": {"resourceVersion": summary.resource_version(), "finalizers": others}});
    context.writer.patch::<IgnoredAny>(target, &patch).await.map(drop)
}

/// Whether a failed Job is being deleted no sooner than its TTL asks.
fn has_expired(job: &Value) -> bool {
    let expired = || {
        let time = |value: &Value| text(value).parse::<Timestamp>().ok();
        let failure = items(&job["status"]["conditions"]).iter().find(|it| it["type"] == "Failed")?;
        let ttl = SignedDuration::from_secs(job["spec"]["ttlSecondsAfterFinished"].as_i64()?);
        Some(
            time(&job["metadata"]["deletionTimestamp"])?
                .duration_since(time(&failure["lastTransitionTime"])?)
                >= ttl,
        )
    };
    expired() == Some(true)
}
