//! Acts on what a plan says about other extensions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::runtime::events::EventType;
use kube::{Resource, ResourceExt};
use olm_api::conditions::{self, READY};
use olm_api::{ClusterExtension, keys};
use olm_cluster::{Error, MANAGER, Precondition, Target, kinds};
use olm_plan::{Family, Plan, Reads, Stop};
use olm_resolve::{Decision, NewExtension};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::MutexGuard;

use super::status::ROLLING_OUT;
use crate::context::Context;

/// Creates the extensions that are missing. The decision is made again under the lock, so that two dependents
/// can't each install a provider of their own.
pub async fn create_missing(
    decision: &Decision,
    dependent: &Arc<ClusterExtension>,
    context: &Context,
    reads: &impl Reads,
) -> Result<(), Stop> {
    if decision.create.is_empty() {
        return Ok(());
    }
    // This may pull bundles, which must not happen under the lock.
    let placed =
        olm_plan::placed(decision.create.clone(), &dependent.spec, &context.snapshot(dependent), reads)
            .await?;
    let _agreement = context.roster.agreement.lock().await;
    let mut specs = HashMap::new();
    for mut new in context.snapshot(dependent).resolve(&dependent.name_any(), reads).await.result?.create {
        if new.lacks_install_modes() {
            let known = placed.iter().find(|it| it.release.same_bundle(&new.release));
            new.release = known.ok_or_else(changed)?.release.clone();
        }
        new.place(specs.get(&new.dependent).unwrap_or(&dependent.spec));
        let NewExtension { mut extension, own_namespace, .. } = new;
        if own_namespace {
            extension.spec.namespace = namespace_for(context, &extension.spec.namespace).await?;
        }
        let (name, namespace) = (extension.name_any(), &extension.spec.namespace);
        specs.insert(name.clone(), extension.spec.clone());
        let created =
            unless_exists(context.writer.create(&kinds::EXTENSION.object("", &name), &extension).await)?;
        if let Some(created) = created {
            context.update_roster(&context.extensions.record(created));
            let message =
                format!("Created ClusterExtension {name}, in namespace {namespace}, as a dependency");
            context.announce(dependent, EventType::Normal, "DependencyCreated", &message).await;
        }
    }
    Ok(())
}

/// A namespace that the controller made for a dependency: `wanted`, with a random suffix if someone else has that.
///
/// Whoever administers a namespace can use its ServiceAccounts, and whoever creates one can give it any label.
/// So the proof that it is ours is kept where tenants can't write: a ConfigMap in the system namespace, which
/// names it as its owner, by UID, and goes with it.
async fn namespace_for(context: &Context, wanted: &str) -> Result<String, Stop> {
    let (Context { reader, writer, .. }, target) = (context, kinds::NAMESPACE.object("", wanted));
    let record = kinds::CONFIG_MAP.object(&context.settings.namespace, &format!("namespace-{wanted}"));
    let recorded = reader.get::<ConfigMap>(&record).await?;
    if let Some(owner) = recorded.as_ref().and_then(|record| record.owner_references().first())
        && let Some(made) = reader.get::<Namespace>(&kinds::NAMESPACE.object("", &owner.name)).await?
        && made.metadata.uid.as_ref() == Some(&owner.uid)
    {
        return match made.metadata.deletion_timestamp {
            None => Ok(owner.name.clone()),
            Some(_) => Err(Stop::Unavailable(format!("namespace {} is being deleted", owner.name))),
        };
    }
    let namespace = |key: &str, name: String| json!({"metadata": {key: name, "labels": {"app.kubernetes.io/managed-by": MANAGER}}});
    let made: Namespace =
        match unless_exists(writer.create(&target, &namespace("name", wanted.into())).await)? {
            Some(made) => made,
            None => writer.create(&target, &namespace("generateName", format!("{wanted:.56}-"))).await?,
        };
    let metadata = json!({"name": record.name, "ownerReferences": [made.owner_ref(&())]});
    let mut object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let version = recorded.and_then(|stale| stale.metadata.resource_version);
    let precondition = version.as_deref().map_or(Precondition::Absent, Precondition::Unchanged);
    writer.apply::<IgnoredAny>(&record, &mut object, precondition).await?;
    Ok(made.name_any())
}

fn unless_exists<T>(created: Result<T, Error>) -> Result<Option<T>, Error> {
    match created {
        Err(error) if error.is_conflict() => Ok(None),
        created => created.map(Some),
    }
}

/// Stops while other extensions must move first, and says what keeps them.
pub fn await_ready(decision: &Decision, context: &Context) -> Result<(), Stop> {
    if decision.wait_for.is_empty() {
        return Ok(());
    }
    let is_dependency =
        |name: &String| decision.dependencies.iter().any(|dependency| dependency.name == *name);
    let what = match decision.wait_for.iter().all(is_dependency) {
        true => "its dependencies to be ready",
        false => "other extensions to move first",
    };
    let waiting = format!("{} waits for {what}: {}", decision.release.name, decision.wait_for.join(", "));
    Err(Stop::Wait([waiting].into_iter().chain(trouble(&decision.wait_for, context)).join("; ")))
}

/// The error of the nearest of these extensions, or of those that they need, that has one of its own. One that only
/// waits is not quoted, or two that need each other would quote each other without end.
fn trouble(names: &[String], context: &Context) -> Option<String> {
    let (mut pending, mut visited) = (names.to_vec(), HashSet::new());
    while let Some(name) = pending.pop() {
        let extension = context.extensions.get("", &name).filter(|_| visited.insert(name.clone()));
        let Some(status) = extension.as_ref().and_then(|it| it.status.as_ref()) else { continue };
        match conditions::find(&status.conditions, READY).filter(|ready| ready.status != "True") {
            Some(ready) if ready.reason == ROLLING_OUT => {
                pending.extend(status.dependencies.iter().map(|it| it.name.clone()))
            }
            Some(ready) => return Some(format!("{name}: {}", conditions::shorten(&ready.message, 2048))),
            None => {}
        }
    }
    None
}

/// Makes sure that a decision still holds after the time that fetching took. While the guard lives, no other
/// extension commits to a decision that could contradict it.
pub async fn confirm<'a>(
    plan: &Plan,
    extension: &Arc<ClusterExtension>,
    context: &'a Context,
    reads: &impl Reads,
) -> Result<Option<MutexGuard<'a, ()>>, Stop> {
    let name = extension.name_any();
    if context
        .extensions
        .get("", &name)
        .is_none_or(|now| now.metadata.generation != extension.metadata.generation)
    {
        return Err(changed());
    }
    if !plan.is_joint && olm_resolve::linked(&name, &context.roster.members()).is_empty() {
        return Ok(None);
    }
    let agreement = context.roster.agreement.lock().await;
    let decision = context.snapshot(extension).resolve(&name, reads).await.result?;
    await_ready(&decision, context)?;
    if decision.release.same_bundle(&plan.decision.release) { Ok(Some(agreement)) } else { Err(changed()) }
}

fn changed() -> Stop {
    Stop::Wait("the choice of version changed meanwhile, and is being made again".into())
}

/// Annotates CRDs, so that our revision may take them and their present owner lets them go.
pub async fn ask_for(crds: &[Target], extension: &ClusterExtension, context: &Context) -> Result<(), Error> {
    let (family, cache) = (Family::name_of(extension), context.managed.of(&kinds::CRD));
    for crd in crds {
        if cache.get("", &crd.name).is_none_or(|it| it.ownership().heir.as_ref() != Some(&family)) {
            let patch = json!({"metadata": {"annotations": {keys::HAND_OVER_TO: family}}});
            cache.record(context.writer_as(extension.spec.account().as_ref())?.patch(crd, &patch).await?);
        }
    }
    Ok(())
}
