//! Acts on what a plan says about other extensions.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::runtime::events::EventType;
use kube::{Resource, ResourceExt};
use olm_api::keys;
use olm_bundle::{Bundle, Object};
use olm_resolve::{NewExtension, Plan, Release};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::MutexGuard;

use super::{Decision, Stop, Subject, bundles, crd_check, fetch};
use crate::cluster::{Error, MANAGER, Precondition, Target, kinds};
use crate::context::Context;

/// Creates the extensions that are missing. The plan is made again under the lock, so that two dependents
/// can't each install a provider of their own.
pub async fn create_missing(subject: &Subject<'_>, plan: &Plan) -> Result<(), Stop> {
    if plan.create.is_empty() {
        return Ok(());
    }
    let (context, mut modes) = (subject.context, HashMap::new());
    for NewExtension { release, .. } in plan.create.iter().filter(|new| new.lacks_install_modes()) {
        let read = install_modes(subject, release).await.map_err(|stop| stop.about(release))?;
        modes.insert(release.image.clone(), read);
    }
    let _agreement = context.roster.agreement.lock().await;
    let mut specs = HashMap::new();
    for mut new in subject.resolve().await.result.map_err(Stop::Unresolved)?.create {
        if new.lacks_install_modes() {
            let changed = || Stop::Retry("the choice of dependencies changed meanwhile".into());
            new.set_install_modes(modes.get(&new.release.image).ok_or_else(changed)?);
        }
        new.place(specs.get(&new.dependent).unwrap_or(&subject.extension.spec));
        let NewExtension { mut extension, own_namespace, .. } = new;
        if own_namespace {
            extension.spec.namespace = namespace_for(context, &extension.spec.namespace).await?;
        }
        let (name, namespace) = (extension.name_any(), &extension.spec.namespace);
        specs.insert(name.clone(), extension.spec.clone());
        let Some(created) =
            unless_exists(context.cluster.create(&kinds::EXTENSION.object("", &name), &extension).await)?
        else {
            continue;
        };
        let created = context.extensions.record(created);
        context.roster.update(context, &keys::label_value(&name), &created);
        let message = format!("Created ClusterExtension {name}, in namespace {namespace}, as a dependency");
        context.announce(&subject.extension, EventType::Normal, "DependencyCreated", &message).await;
    }
    Ok(())
}

async fn install_modes(subject: &Subject<'_>, release: &Release) -> Result<Vec<&'static str>, Stop> {
    let (files, limits) =
        (fetch::release(subject, release).await?.files, subject.context.settings.document_limits);
    let read = move || Bundle::load_within(files, limits).map(|bundle| bundle.install_modes().names());
    let read = tokio::task::spawn_blocking(read).await.map_err(|error| Stop::Retry(error.to_string()))?;
    read.map_err(|error| Stop::Retry(error.to_string()))
}

/// A namespace that the controller made for a dependency: `wanted`, with a random suffix if someone else has that.
///
/// Whoever administers a namespace can use its ServiceAccounts, and whoever creates one can give it any label.
/// So the proof that it is ours is kept where tenants can't write: a ConfigMap in the system namespace, which
/// names it as its owner, by UID, and goes with it.
async fn namespace_for(context: &Context, wanted: &str) -> Result<String, Stop> {
    let (cluster, target) = (&context.cluster, kinds::NAMESPACE.object("", wanted));
    let record = kinds::CONFIG_MAP.object(&context.namespace, &format!("namespace-{wanted}"));
    let recorded = cluster.get::<ConfigMap>(&record).await?;
    if let Some(owner) = recorded.as_ref().and_then(|record| record.owner_references().first())
        && let Some(made) = cluster.get::<Namespace>(&kinds::NAMESPACE.object("", &owner.name)).await?
        && made.metadata.uid.as_ref() == Some(&owner.uid)
    {
        return match made.metadata.deletion_timestamp {
            None => Ok(owner.name.clone()),
            Some(_) => Err(Stop::Retry(format!("namespace {} is being deleted", owner.name))),
        };
    }
    let namespace = |key: &str, name: String| json!({"metadata": {key: name, "labels": {"app.kubernetes.io/managed-by": MANAGER}}});
    let made: Namespace =
        match unless_exists(cluster.create(&target, &namespace("name", wanted.into())).await)? {
            Some(made) => made,
            None => cluster.create(&target, &namespace("generateName", format!("{wanted:.56}-"))).await?,
        };
    let metadata = json!({"name": record.name, "ownerReferences": [made.owner_ref(&())]});
    let mut object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let version = recorded.and_then(|stale| stale.metadata.resource_version);
    let precondition = version.as_deref().map_or(Precondition::Absent, Precondition::Unchanged);
    cluster.apply::<IgnoredAny>(&record, &mut object, precondition).await?;
    Ok(made.name_any())
}

fn unless_exists<T>(created: Result<T, Error>) -> Result<Option<T>, Error> {
    match created {
        Err(error) if error.is_conflict() => Ok(None),
        created => created.map(Some),
    }
}

pub fn await_ready(plan: &Plan) -> Result<(), Stop> {
    if plan.wait_for.is_empty() {
        return Ok(());
    }
    let is_dependency = |name: &String| plan.dependencies.iter().any(|dependency| dependency.name == *name);
    let what = match plan.wait_for.iter().all(is_dependency) {
        true => "its dependencies to be ready",
        false => "other extensions to move first",
    };
    Err(Stop::Wait(format!("{} waits for {what}: {}", plan.release.name, plan.wait_for.join(", "))))
}

/// Makes sure that a choice still holds after the time that fetching took. While the guard lives, no other
/// extension commits to a choice that could contradict it.
pub async fn confirm<'a>(
    subject: &Subject<'a>,
    decision: &Decision,
) -> Result<Option<MutexGuard<'a, ()>>, Stop> {
    let changed = || Stop::Wait("the choice of version changed meanwhile, and is being made again".into());
    let current = subject.context.extensions.group(subject.name).pop();
    if current.is_none_or(|current| current.metadata.generation != subject.extension.metadata.generation) {
        return Err(changed());
    }
    let linked = olm_resolve::linked(&subject.extension.name_any(), &subject.context.roster.members());
    if !decision.is_joint && linked.is_empty() {
        return Ok(None);
    }
    let agreement = subject.context.roster.agreement.lock().await;
    let plan = subject.resolve().await.result.map_err(Stop::Unresolved)?;
    await_ready(&plan)?;
    if plan.release.same_bundle(&decision.plan.release) { Ok(Some(agreement)) } else { Err(changed()) }
}

/// The CRDs among `objects` that the plan lets this extension take from others.
pub fn handovers(subject: &Subject, plan: &Plan, objects: &[Object]) -> Vec<Target> {
    let context = subject.context;
    let crd = |handover: &olm_resolve::Handover| {
        // Not from discovery, which can trail a CRD that was installed a moment ago.
        let mut crds = objects.iter().filter(|object| object.kind() == kinds::CRD.name);
        let crd = crds.find(|crd| {
            crd["spec"]["group"] == handover.group && crd["spec"]["names"]["kind"] == handover.kind
        })?;
        let target = kinds::CRD.object("", crd.name());
        (context.live.get(&target)?.family()? == keys::label_value(&handover.from)).then_some(target)
    };
    plan.handovers.iter().filter_map(crd).collect()
}

/// Marks those CRDs, so that our revision may take them and their present owner lets them go.
pub async fn ask_for_handovers(subject: &Subject<'_>, plan: &Plan, objects: &[Object]) -> Result<(), Stop> {
    let live = &subject.context.live;
    let is_marked = |target: &Target| {
        live.get(target).is_some_and(|crd| crd.mark(keys::HAND_OVER_TO) == Some(subject.name))
    };
    for target in handovers(subject, plan, objects).into_iter().filter(|target| !is_marked(target)) {
        let patch = json!({"metadata": {"annotations": {keys::HAND_OVER_TO: subject.name}}});
        live.of(&kinds::CRD).record(subject.actor()?.patch(&target, &patch).await?);
    }
    Ok(())
}

/// Asks on behalf of a revision that was made, and collided, before the CRDs' owner was ready to let go.
pub async fn ask_late(subject: &Subject<'_>, plan: &Plan) -> Result<(), Stop> {
    let family = subject.family();
    let Some(set) = family.rolling().filter(|_| !plan.handovers.is_empty()) else { return Ok(()) };
    let objects = bundles::objects_of(subject.context, set).await?;
    crd_check::run(subject, &objects, plan).await?;
    ask_for_handovers(subject, plan, &objects).await
}
