//! Uninstalls an extension that is being deleted.

use std::time::Duration;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube::runtime::events::EventType;
use olm_api::conditions::{self, PROGRESSING};
use olm_api::extension::DataPolicy;
use olm_api::keys;
use serde_json::Value;

use super::{Stop, Subject, automatic, ownership, report, status};
use crate::cluster::{Error, Target, kinds};
use crate::definition::Definition;
use crate::family::Revision;
use crate::queue::Next;

/// How many of the objects that hold up an uninstall are named.
const EXAMPLES: usize = 5;

pub async fn run(subject: &Subject<'_>) -> Result<Next, Error> {
    let Subject { context, extension, .. } = subject;
    if !extension.finalizers().iter().any(|name| name.starts_with(olm_api::GROUP)) {
        return Ok(Next::OnChange);
    }
    let message = match ownership::is_orphaning(subject).await? {
        true => {
            automatic::keep_for_orphan(subject).await?;
            "Left everything running, as --cascade=orphan asks".to_owned()
        }
        false => match uninstall(subject).await {
            Ok(kept) if kept.is_empty() => "Uninstalled".to_owned(),
            Ok(kept) => format!("Uninstalled, and kept what may hold data: {}", kept.join(", ")),
            Err(stop) => {
                report::publish(subject, status::uninstalling(subject, &stop)).await?;
                return Ok(Next::Retry(Duration::from_secs(5)));
            }
        },
    };
    ownership::dissolve(subject).await?;
    context.announce(extension, EventType::Normal, "Uninstalled", &message).await;
    Ok(Next::OnChange)
}

/// Returns the names of what was kept.
async fn uninstall(subject: &Subject<'_>) -> Result<Vec<String>, Stop> {
    await_dependents(subject)?;
    let policy = subject.extension.spec.data_policy();
    if policy == DataPolicy::Delete {
        delete_custom_resources(subject).await?;
    }
    delete_revisions(subject).await?;
    let kept = sweep_data(subject, policy).await?;
    sweep_secrets(subject).await?;
    Ok(kept)
}

fn await_dependents(subject: &Subject) -> Result<(), Stop> {
    let context = subject.context;
    let dependents = olm_resolve::needed_by(
        &subject.extension.name_any(),
        &context.roster.members(),
        &context.apis.current().facts(),
    );
    match dependents.is_empty() {
        true => Ok(()),
        false => Err(Stop::Wait(format!(
            "waiting for the extensions that need this one to go: {}",
            dependents.join(", ")
        ))),
    }
}

/// Custom resources go while their operator still runs, so that it can finish its finalizers.
async fn delete_custom_resources(subject: &Subject<'_>) -> Result<(), Stop> {
    let (reader, writer) = (&subject.context.cluster, subject.actor()?);
    let mut remaining = Vec::new();
    for target in crds(subject) {
        let Some(crd) = reader.get::<Value>(&target).await? else { continue };
        let definition = Definition::new(&crd);
        let Ok(kind) = definition.readable() else { continue };
        match definition.delete_instances(reader, &writer).await {
            Err(error) if error.is_not_found() => continue,
            deleted => deleted?,
        }
        for instance in definition.some_instances(reader, EXAMPLES).await? {
            let finalizers = instance.finalizers.as_deref().unwrap_or_default().join(", ");
            remaining.push(format!("{} (finalizers: {finalizers})", kind.object_of(&instance)));
        }
    }
    if remaining.is_empty() {
        return Ok(());
    }
    remaining.truncate(EXAMPLES);
    Err(Stop::Wait(format!(
        "waiting for the operator to finish deleting custom resources, such as {}",
        remaining.join(", ")
    )))
}

/// The oldest revision goes first. In the other order, it would take its objects back from the newest.
async fn delete_revisions(subject: &Subject<'_>) -> Result<(), Stop> {
    let mut sets = subject.family().sets;
    sets.retain(|set| {
        set.note(keys::PACKAGE_NAME).is_none_or(|package| package == subject.extension.spec.package())
    });
    for set in sets.iter().rev().filter(|set| set.metadata.deletion_timestamp.is_none()) {
        subject
            .context
            .cluster
            .delete(&set.target(), &ObjectMeta { uid: set.uid(), ..ObjectMeta::default() })
            .await?;
    }
    let Some(set) = sets.last() else { return Ok(()) };
    let stuck = conditions::find(set.conditions(), PROGRESSING).filter(|c| {
        c.reason == "Retrying" && c.observed_generation == set.metadata.generation && !set.is_active()
    });
    Err(Stop::Wait(match stuck {
        Some(condition) => format!("removing revision {}: {}", set.name_any(), condition.message),
        None => "removing the extension's objects".into(),
    }))
}

/// Deals with the data that revisions left, those that were archived long ago included.
async fn sweep_data(subject: &Subject<'_>, policy: DataPolicy) -> Result<Vec<String>, Stop> {
    let (reader, writer) = (&subject.context.cluster, subject.actor()?);
    let selector = format!("{}={}", keys::OWNER_NAME, subject.name);
    let mut kept = Vec::new();
    for kind in kinds::holding_data() {
        let mut pages = reader.pages(kind, &selector, 100);
        while let Some(page) = pages.metadata().await? {
            for metadata in page.into_iter().filter(|m| is_ours(subject, m) && m.deletion_timestamp.is_none())
            {
                let target = kind.object_of(&metadata);
                let adopted = metadata.annotations.iter().any(|notes| notes.contains_key(keys::ADOPTED));
                let goes = match kind.is(&kinds::CRD) {
                    true => (policy == DataPolicy::Delete || !adopted) && is_empty(subject, &target).await?,
                    false => policy == DataPolicy::Delete,
                };
                match goes {
                    true => drop(writer.delete(&target, &metadata).await?),
                    false => kept.push(target.to_string()),
                }
            }
        }
    }
    Ok(kept)
}

async fn is_empty(subject: &Subject<'_>, crd: &Target) -> Result<bool, Stop> {
    let reader = &subject.context.cluster;
    let Some(crd) = reader.get::<Value>(crd).await? else { return Ok(true) };
    Ok(Definition::new(&crd).has_instances(reader).await.is_ok_and(|has| !has))
}

/// A crash between writing a revision's Secrets and the revision leaves Secrets that nothing owns.
async fn sweep_secrets(subject: &Subject<'_>) -> Result<(), Stop> {
    let Subject { context, name, .. } = subject;
    if !subject.family().sets.is_empty() {
        return Ok(());
    }
    let selector = format!("{}={name},{}", keys::OWNER_NAME, keys::REVISION_NAME);
    context
        .just_written
        .lock()
        .retain(|_, secret| secret.labels().get(keys::OWNER_NAME).is_none_or(|owner| owner != name));
    Ok(context.cluster.delete_all(&kinds::SECRET, &context.namespace, &selector).await?)
}

fn crds(subject: &Subject) -> Vec<Target> {
    let seen = subject.context.live.of(&kinds::CRD).group(subject.name);
    seen.iter()
        .filter(|seen| is_ours(subject, &seen.metadata))
        .map(|seen| kinds::CRD.object_of(&seen.metadata))
        .collect()
}

fn is_ours(subject: &Subject, metadata: &ObjectMeta) -> bool {
    let note = |key| Some(metadata.annotations.as_ref()?.get(key)?.as_str());
    note(keys::PACKAGE_NAME) == Some(subject.extension.spec.package())
        && note(keys::HAND_OVER_TO).is_none_or(|heir| heir == subject.name)
}
