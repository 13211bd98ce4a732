//! Gives up on upgrades that take too long, and makes the way back safe for data.
//!
//! Giving up only marks the revision as failed. Resolution then passes its version over, and the installed
//! one returns as a new revision, like any other change.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use kube::runtime::events::EventType;
use olm_api::conditions::{self, AVAILABLE, PROGRESSING};
use olm_api::extension::{CrdEnforcement, UpgradeConstraintPolicy};
use olm_api::{ClusterObjectSet, keys};
use olm_bundle::crd;
use olm_resolve::{Release, request_digest};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::bundles::{self, Draft};
use super::{Stop, Subject, crd_check, roster};
use crate::cluster::kinds;
use crate::definition::Definition;
use crate::family::{self, Revision};
use crate::queue::Next;
use crate::revision::status::age;

/// After a pause or a change of leader, an overdue upgrade gets this long to show that it has become ready.
const GRACE: Duration = Duration::from_secs(30);

/// Since when this process has followed the extension without a pause.
#[derive(Default)]
pub struct Memory(Option<Instant>);

/// The upgrade under way, and how long it has left, if it is to be rolled back.
fn pending(subject: &Subject, memory: &Memory) -> Option<(Arc<ClusterObjectSet>, Duration)> {
    let spec = &subject.extension.spec;
    let timeout = spec.upgrade.as_ref().filter(|_| !spec.paused)?.rollback_after()?;
    let family = subject.family();
    let (installed, rolling) = (family.installed()?, family.rolling()?);
    let is_upgrade = installed.note(keys::BUNDLE_NAME) != rolling.note(keys::BUNDLE_NAME);
    // A creation time is rounded down to the second.
    let left = (timeout + Duration::from_secs(1)).saturating_sub(age(rolling));
    let left = left.max(GRACE.min(timeout).saturating_sub(memory.0?.elapsed()));
    (is_upgrade && rolling.note(keys::OUTCOME).is_none()).then(|| (rolling.clone(), left))
}

pub fn timer(subject: &Subject, memory: &Memory) -> Next {
    pending(subject, memory)
        .map_or(Next::OnChange, |(_, left)| Next::After(left.max(Duration::from_millis(100))))
}

/// Marks an overdue upgrade as failed, and pardons failed versions that have been asked for anew.
pub async fn judge(subject: &Subject<'_>, memory: &mut Memory) -> Result<(), Stop> {
    memory.0 = (!subject.extension.spec.paused).then(|| memory.0.unwrap_or_else(Instant::now));
    let (context, request) = (subject.context, request_digest(&subject.extension.spec));
    let family = subject.family();
    for set in family
        .sets
        .iter()
        .filter(|set| set.note(keys::FAILED_REQUEST).is_some_and(|failed| failed != request))
    {
        let patch = json!({"metadata": {"annotations": {keys::FAILED_REQUEST: null}}});
        context.sets.record(context.cluster.patch(&set.target(), &patch).await?);
    }
    let Some((set, Duration::ZERO)) = pending(subject, memory) else { return Ok(()) };
    let last_word =
        [AVAILABLE, PROGRESSING].into_iter().find_map(|type_| conditions::find(set.conditions(), type_));
    let failure = format!(
        "version {} did not roll out in time, and was rolled back: {}",
        set.note(keys::BUNDLE_VERSION).unwrap_or_default(),
        last_word
            .map_or("its objects did not become ready".into(), |c| conditions::shorten(&c.message, 1024)),
    );
    let annotations =
        json!({keys::OUTCOME: family::FAILED, keys::FAILED_REQUEST: request, keys::FAILURE: failure});
    let patch = json!({"metadata": {"resourceVersion": set.resource_version(), "annotations": annotations}});
    context.sets.record(context.cluster.patch(&set.target(), &patch).await?);
    context.announce(&subject.extension, EventType::Warning, "RolledBack", &failure).await;
    Ok(())
}

/// When the draft returns to an earlier version, puts in the newer CRDs, since objects may already use them.
pub async fn keep_newer_crds(subject: &Subject<'_>, draft: &mut Draft) -> Result<(), Stop> {
    let family = subject.family();
    if roster::restored_version(&family).is_some() {
        return keep_live_crds(subject, draft).await;
    }
    let version = |annotations| Release::from_annotations(annotations).map(|release| release.version);
    let filter = subject.extension.spec.source.catalog.as_ref();
    let by_path = filter.is_some_and(|f| f.upgrade_constraint_policy == UpgradeConstraintPolicy::CatalogPath);
    let wanted = version(&draft.annotations);
    let stays = family.installed().is_some_and(|installed| version(installed.annotations()) == wanted);
    let returns = by_path && family.active().any(|set| version(set.annotations()) > wanted);
    let kept_before = family.active().any(|set| set.note(keys::KEPT_CRDS).is_some());
    let abandons = family.active().any(|set| version(set.annotations()) != wanted);
    if !(returns || stays && (abandons || kept_before)) {
        return Ok(());
    }
    // Oldest first, so that the revision that wrote a CRD last has the last word.
    for set in family.active().collect::<Vec<_>>().into_iter().rev() {
        let mut objects = bundles::objects_of(subject.context, set).await?;
        objects.retain(|object| object.kind() == kinds::CRD.name);
        for newer in objects {
            let target = kinds::CRD.object("", newer.name());
            let number = set.spec.revision.to_string();
            let applied = subject
                .context
                .live
                .get(&target)
                .is_some_and(|seen| seen.mark(keys::REVISION) == Some(&number));
            let older = draft
                .objects
                .iter_mut()
                .find(|object| object.kind() == newer.kind() && object.name() == newer.name());
            let Some(older) = older.filter(|older| applied && older["spec"] != newer["spec"]) else {
                continue;
            };
            if suits_older_operator(&newer, older) || !can_return(subject, older).await? {
                *older = newer;
                draft.annotations.insert(keys::KEPT_CRDS.into(), "true".into());
            }
        }
    }
    Ok(())
}

/// The same where no revision tells which CRDs are newer: after a restore, or an upgrade that upstream began.
pub async fn keep_live_crds(subject: &Subject<'_>, draft: &mut Draft) -> Result<(), Stop> {
    for older in draft.objects.iter_mut().filter(|object| object.kind() == kinds::CRD.name) {
        let Some(mut live) =
            subject.context.cluster.get::<Value>(&kinds::CRD.object("", older.name())).await?
        else {
            continue;
        };
        let differs = !block_in_place(|| crd::compare(&live, older)).is_empty();
        if differs && (suits_older_operator(&live, older) || !can_return(subject, older).await?) {
            // Whoever injected this goes on renewing it.
            let client = live.pointer_mut("/spec/conversion/webhook/clientConfig");
            client.and_then(Value::as_object_mut).map(|client| client.remove("caBundle"));
            older.value_mut()["spec"] = live["spec"].take();
            draft.annotations.insert(keys::KEPT_CRDS.into(), "true".into());
        }
    }
    Ok(())
}

/// The earlier operator needs the versions that it knows, and has no webhook for those that it doesn't.
fn suits_older_operator(newer: &Value, older: &Value) -> bool {
    let (newer, older) = (Definition::new(newer), Definition::new(older));
    older.served().all(|version| newer.served().any(|served| served == version))
        && (!newer.converts_by_webhook()
            || older.converts_by_webhook() && newer.served().all(|version| older.has(version)))
}

async fn can_return(subject: &Subject<'_>, older: &olm_bundle::Object) -> Result<bool, Stop> {
    Ok(crd_check::objections(subject, older, CrdEnforcement::StoredData).await?.is_empty())
}
