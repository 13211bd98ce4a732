//! Uninstalls an extension that is being deleted.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use kube::ResourceExt;
use kube::runtime::events::EventType;
use olm_api::conditions::PROGRESSING;
use olm_api::extension::DataPolicy;
use olm_api::{ClusterExtension, keys};
use olm_bundle::fields::{text, texts};
use olm_cluster::{Definition, Error, Propagation, Target, Writer, kinds};
use olm_plan::actions::Gate;
use olm_plan::fate::{Fate, disposal};
use olm_plan::inventory::{Inventory, holdings, kinds_of, leftover_kinds};
use olm_plan::{Family, Stop};
use serde::Deserialize;
use serde_json::Value;

use super::{automatic, ownership, report, status};
use crate::action::gate;
use crate::context::Context;
use crate::queue::Next;
use crate::storage_versions::for_each_instance;

/// How many of the objects that hold up an uninstall are named.
const EXAMPLES: usize = 5;

/// `kept` is what will stay, once that is known.
pub async fn run(
    extension: &Arc<ClusterExtension>,
    context: &Context,
    kept: &mut Option<Vec<String>>,
) -> Result<Next, Error> {
    if !extension.finalizers().iter().any(|name| name.starts_with(olm_api::GROUP)) {
        return Ok(Next::OnChange);
    }
    let message = match ownership::is_orphaning(extension, context).await? {
        true => {
            automatic::keep_for_orphan(extension, context).await?;
            "Left everything running, as --cascade=orphan asks".to_owned()
        }
        false => match uninstall(extension, context, kept).await {
            Ok(kept) if kept.is_empty() => "Uninstalled".to_owned(),
            Ok(kept) => format!("Uninstalled, and kept what may hold data: {}", kept.join(", ")),
            Err(stop) => {
                let mut status =
                    status::uninstalling(&context.latest(extension), &context.family_of(extension), &stop);
                kept.iter().for_each(|kept| status.kept = status::abridged(kept.clone()));
                report::publish(extension, status, context).await?;
                let is_held = matches!(stop, Stop::Awaited(_) | Stop::Blocked(_));
                return Ok(if is_held { Next::OnChange } else { Next::Retry(Duration::from_secs(5)) });
            }
        },
    };
    ownership::dissolve(extension, context).await?;
    context.announce(extension, EventType::Normal, "Uninstalled", &message).await;
    Ok(Next::OnChange)
}

/// Returns the names of what was kept.
async fn uninstall(
    extension: &Arc<ClusterExtension>,
    context: &Context,
    kept: &mut Option<Vec<String>>,
) -> Result<Vec<String>, Stop> {
    let seen = context.snapshot(extension);
    let dependents = olm_plan::uninstall::needed_by(extension, &seen);
    if !dependents.is_empty() {
        return Err(Stop::Wait(format!(
            "waiting for the extensions that need this one to go: {}",
            dependents.join(", ")
        )));
    }
    let (family, writer) = (&seen.family, context.writer_as(extension.spec.account().as_ref())?);
    if let Some(hold) = gate::hold(Gate::before_uninstall(family), family, context).await? {
        return Err(hold.into());
    }
    if family.history.newest().is_some() {
        if family.data_policy() == DataPolicy::Delete {
            delete_custom_resources(family, context, &writer).await?;
        }
        // What can't be counted stays all the same, and the sweep names it.
        let inventory =
            Inventory::take(family, &context.settings.namespace, &seen.apis, &context.reader).await;
        *kept = inventory.ok().map(|inventory| inventory.kept(family.data_policy()));
    }
    delete_revisions(family, extension, context).await?;
    let left = sweep_data(family, context, &writer).await?;
    sweep_secrets(family, context).await?;
    Ok(kept.iter().flatten().cloned().chain(left).unique().collect())
}

/// Custom resources go while their operator still runs, so that it can finish its finalizers: all of the extension's
/// own CRDs, and those that it ships of others'.
async fn delete_custom_resources(family: &Family, context: &Context, writer: &Writer) -> Result<(), Stop> {
    let (reader, mut remaining) = (&context.reader, Vec::new());
    let delete = async |target: Target, object: Value| {
        if object["metadata"]["deletionTimestamp"].is_null() {
            writer.delete_by_uid(&target, text(&object["metadata"]["uid"])).await?;
        }
        Ok(())
    };
    for crd in holdings(family, &kinds::CRD, reader).await? {
        let Ok(instances) = Definition::new(&crd).instances() else { continue };
        match for_each_instance(&instances.kind, reader, delete).await {
            Err(error) if error.is_not_found() => continue,
            deleted => deleted?,
        }
        remaining.extend(
            instances
                .clone()
                .first(EXAMPLES, reader)
                .await?
                .into_iter()
                .map(|it| (instances.kind.locate(&it), it)),
        );
    }
    let (shipped, _) = kinds_of(family, &context.settings.namespace, &context.apis.current(), reader).await?;
    for kind in
        shipped.iter().filter(|kind| kind.is_custom() && olm_plan::fate::may_hold_data(kind)).collect_vec()
    {
        for object in holdings(family, kind, reader).await? {
            if matches!(disposal(kind, &object, false, DataPolicy::Delete), Fate::Delete) {
                delete(kind.locate(&object), object.clone()).await?;
                remaining.push((kind.locate(&object), object));
            }
        }
    }
    let describe = |(target, object): &(Target, Value)| {
        format!("{target} (finalizers: {})", texts(&object["metadata"]["finalizers"]).join(", "))
    };
    match remaining.iter().map(describe).unique().take(EXAMPLES).join(", ") {
        none if none.is_empty() => Ok(()),
        some => Err(Stop::Wait(format!(
            "waiting for the operator to finish deleting custom resources, such as {some}"
        ))),
    }
}

/// The oldest revision goes first. In the other order, it would take its objects back from the newest.
async fn delete_revisions(
    family: &Family,
    extension: &ClusterExtension,
    context: &Context,
) -> Result<(), Stop> {
    let own = family
        .history
        .iter()
        .filter(|it| it.package().is_none_or(|it| it == extension.spec.package()))
        .collect_vec();
    for revision in own.iter().rev().filter(|it| it.metadata.deletion_timestamp.is_none()).collect_vec() {
        let target = kinds::OBJECT_SET.object_of(&revision.metadata);
        context.writer.delete_by_uid(&target, &revision.uid().unwrap_or_default()).await?;
    }
    let Some(oldest) = own.last() else { return Ok(()) };
    let stuck = oldest.condition(PROGRESSING).filter(|it| {
        it.reason == status::RETRYING
            && it.observed_generation == oldest.metadata.generation
            && !oldest.is_active()
    });
    Err(Stop::Wait(match stuck {
        Some(condition) => format!("removing revision {}: {}", oldest.name(), condition.message),
        None => "removing the extension's objects".into(),
    }))
}

/// Deals with the data that revisions left, those that were archived long ago included, and names what stays.
async fn sweep_data(family: &Family, context: &Context, writer: &Writer) -> Result<Vec<String>, Error> {
    let (reader, mut kept) = (&context.reader, Vec::new());
    for kind in leftover_kinds(family, &context.apis.current()) {
        for object in holdings(family, &kind, reader).await? {
            let (target, crd) = (kind.locate(&object), Definition::new(&object));
            let is_empty = kind.is(&kinds::CRD) && crd.has_instances(reader).await.is_ok_and(|has| !has);
            match disposal(&kind, &object, is_empty, family.data_policy()) {
                Fate::Delete => {
                    let read = Deserialize::deserialize(&object["metadata"]);
                    let read = read.map_err(|error| Error::other(format!("reading {target}"), error))?;
                    writer.delete(&target, &read, Propagation::Background).await?;
                }
                _ => kept.push(target.to_string()),
            }
        }
    }
    Ok(kept)
}

/// A crash between writing a revision's Secrets and the revision leaves Secrets that nothing owns.
async fn sweep_secrets(family: &Family, context: &Context) -> Result<(), Error> {
    if !family.history.is_empty() {
        return Ok(());
    }
    context
        .just_written
        .lock()
        .retain(|_, secret| secret.labels().get(keys::OWNER_NAME) != Some(&family.name));
    let selector = format!("{},{}", family.selector(), keys::REVISION_NAME);
    context.writer.delete_all(&kinds::SECRET, &context.settings.namespace, &selector).await
}
