//! Writes an extension's revisions, and deletes the old ones.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use olm_api::conditions::{self, AVAILABLE};
use olm_api::object_set::{
    ClusterObjectSetSpec, CollisionProtection, LifecycleState, Phase, PhaseObject, Probe,
};
use olm_api::{ClusterObjectSet, keys};
use olm_bundle::Object;
use olm_resolve::Release;
use serde_json::json;

use super::bundles::{self, Draft};
use super::config::Config;
use super::{Stop, Subject};
use crate::cluster::kinds;
use crate::family::{self, Family, Revision};
use crate::revision::status::CONTENT_MISSING;
use crate::revision::{packing, probes};

/// How many earlier revisions stay as history.
const RETAINED: usize = 5;

/// Revisions outlive an extension that was deleted with `--cascade=orphan`, and wait for the same package.
pub fn refuse_foreign(subject: &Subject) -> Result<(), Stop> {
    let family = subject.family();
    let package = subject.extension.spec.package();
    let foreign = family
        .active()
        .find_map(|set| Some((set, set.note(keys::PACKAGE_NAME).filter(|other| *other != package)?)));
    foreign.map_or(Ok(()), |(set, other)| {
        Err(Stop::Blocked(format!(
            "ClusterObjectSet {} runs package {other:?} under this extension's name: delete it, or use another name",
            set.name_any(),
        )))
    })
}

/// Whether the newest revision is the one that is wanted. If so, what can change on it is brought up to date.
pub async fn is_current(subject: &Subject<'_>, release: &Release, config: &Config) -> Result<bool, Stop> {
    let (family, wanted) = (subject.family(), bundles::inputs(subject, release, config));
    let usable = |set: &&std::sync::Arc<ClusterObjectSet>| {
        set.note(keys::INPUTS) == Some(&wanted)
            && set.note(keys::OUTCOME) != Some(family::FAILED)
            && !lacks_content(set)
    };
    let Some(set) = family.active().next().filter(usable) else { return Ok(false) };
    let (deadline, annotations) = (subject.extension.spec.progress_deadline_minutes, release.annotations());
    let outdated = annotations.iter().any(|(key, value)| set.note(key) != Some(value));
    if outdated || set.spec.progress_deadline_minutes != deadline {
        let patch =
            json!({"metadata": {"annotations": annotations}, "spec": {"progressDeadlineMinutes": deadline}});
        subject.context.sets.record(subject.context.cluster.patch(&set.target(), &patch).await?);
    }
    Ok(true)
}

fn lacks_content(set: &ClusterObjectSet) -> bool {
    conditions::find(set.conditions(), AVAILABLE).is_some_and(|available| available.reason == CONTENT_MISSING)
}

/// Makes the draft the newest revision.
pub async fn create(subject: &Subject<'_>, draft: Draft) -> Result<(), Stop> {
    let (context, family) = (subject.context, subject.family());
    let inputs = draft.annotations.get(keys::INPUTS).map(String::as_str);
    let newest = family.active().next().filter(|set| set.note(keys::OUTCOME) != Some(family::FAILED));
    if let Some(set) = newest.filter(|set| set.note(keys::INPUTS) == inputs) {
        // A restore may have brought its Secrets back while the draft was made.
        if !lacks_content(set) {
            return Ok(());
        }
        let (phases, secrets) = pack(subject, &set.name_any(), draft.objects.clone()).await?;
        if phases == set.spec.phases {
            store(subject, secrets).await?;
            context.revision_queue.wake(subject.name);
            return Ok(());
        }
    }
    prune(subject, &family).await?;
    let number = next_number(subject, &family);
    let name = format!("{}-{number}", subject.extension.name_any());
    let probes = probes::standard(|kind| draft.objects.iter().any(|object| object.kind() == kind));
    let (phases, secrets) = pack(subject, &name, draft.objects).await?;
    let secrets = store(subject, secrets).await?;

    let set = assemble(subject, &name, number, draft.annotations, phases, probes);
    let targets: Vec<_> = secrets.iter().map(|secret| kinds::SECRET.object_of(&secret.metadata)).collect();
    context.just_written.lock().extend(targets.iter().cloned().zip(secrets));
    let created = context.cluster.create(&set.target(), &set).await;
    if created.is_err() {
        context.just_written.lock().retain(|target, _| !targets.contains(target));
    }
    context.sets.record(created?);
    context.roster.update(context, subject.name, &subject.extension);
    tracing::info!(revision = name, bundle = set.note(keys::BUNDLE_NAME), "created a revision");
    Ok(())
}

/// After a restore, the installed revision is made again under its own number, so that the two can't compete.
fn next_number(subject: &Subject, family: &Family) -> i64 {
    let recorded =
        subject.extension.annotations().get(keys::INSTALLED_REVISION).and_then(|n| n.parse::<i32>().ok());
    let next = family.sets.first().map_or(1, |newest| newest.spec.revision.saturating_add(1));
    next.max(recorded.unwrap_or(1).into())
}

fn assemble(
    subject: &Subject,
    name: &str,
    revision: i64,
    annotations: BTreeMap<String, String>,
    phases: Vec<Phase>,
    progression_probes: Vec<Probe>,
) -> ClusterObjectSet {
    let spec = &subject.extension.spec;
    let labels = [(keys::OWNER_KIND, kinds::EXTENSION.name.as_str()), (keys::OWNER_NAME, subject.name)];
    ClusterObjectSet {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some(labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect()),
            annotations: Some(annotations),
            finalizers: Some(vec![keys::TEARDOWN.into()]),
            ..ObjectMeta::default()
        },
        spec: ClusterObjectSetSpec {
            lifecycle_state: LifecycleState::Active,
            revision,
            collision_protection: if spec.adopts() {
                CollisionProtection::IfNoController
            } else {
                CollisionProtection::Prevent
            },
            phases,
            progress_deadline_minutes: spec.progress_deadline_minutes,
            progression_probes,
            act_as: family::account_of(&subject.extension),
        },
        status: None,
    }
}

async fn pack(
    subject: &Subject<'_>,
    set: &str,
    objects: Vec<Object>,
) -> Result<(Vec<Phase>, Vec<Secret>), Stop> {
    let (namespace, family, set) =
        (subject.context.namespace.clone(), subject.name.to_owned(), set.to_owned());
    let work = move || {
        let phases = olm_bundle::phases(objects).map_err(|error| Stop::Retry(error.to_string()))?;
        let encode = |object: &Object| {
            packing::encode(object).map_err(|e| Stop::Retry(format!("{object} can't be stored: {e}")))
        };
        let encoded = phases.iter().flat_map(|phase| &phase.objects).map(encode).collect::<Result<_, _>>()?;
        let packing::Packed { secrets, refs } = packing::pack(&namespace, &family, &set, encoded);
        let mut refs =
            refs.into_iter().map(|reference| PhaseObject { ref_: Some(reference), ..PhaseObject::default() });
        let phase = |phase: olm_bundle::Phase| Phase {
            objects: refs.by_ref().take(phase.objects.len()).collect(),
            name: phase.name,
            collision_protection: None,
        };
        Ok((phases.into_iter().map(phase).collect(), secrets))
    };
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Stop::Retry(format!("packing failed: {error}")))?
}

/// Writes the Secrets, and returns those that are new. A name is a hash, so one that is taken needs no write.
async fn store(subject: &Subject<'_>, secrets: Vec<Secret>) -> Result<Vec<Secret>, Stop> {
    let mut written = Vec::new();
    for secret in secrets {
        let target = kinds::SECRET.object_of(&secret.metadata);
        match subject.context.cluster.create::<serde::de::IgnoredAny>(&target, &secret).await {
            Ok(_) => written.push(secret),
            Err(error) if error.is_conflict() => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(written)
}

/// Deletes history beyond the limit. A failed revision stays for as long as it keeps its version from returning.
async fn prune(subject: &Subject<'_>, family: &Family) -> Result<(), Stop> {
    let installed = family.installed().map(|set| set.spec.revision);
    let expendable = |set: &&std::sync::Arc<ClusterObjectSet>| {
        Some(set.spec.revision) != installed
            && set.note(keys::FAILED_REQUEST).is_none()
            && set.metadata.deletion_timestamp.is_none()
    };
    for set in family.sets.iter().skip(RETAINED).filter(expendable) {
        subject.context.cluster.delete(&set.target(), &set.metadata).await?;
    }
    Ok(())
}
