//! Reads the objects of revisions.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use olm_api::{Revision, keys};
use olm_cluster::storage::{Content, Unreadable};
use olm_cluster::{Apis, Id, Target, kinds};
use olm_plan::Family;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::context::Context;

/// The objects of a revision's predecessors that are still in force, as each of them ships it. CRDs are left out.
pub type Predecessors = HashMap<Id, Vec<(Revision, Value)>>;

pub async fn load(context: &Context, revision: &Revision) -> Result<Content, Unreadable> {
    let (home, mut secrets) = (&context.settings.namespace, Vec::new());
    for target in Content::secrets(revision, home) {
        secrets.push(read(context, revision, target).await?);
    }
    Content::assemble(revision, home, &secrets)
}

/// A predecessor whose Secrets are lost must not hold up its successor, so it counts as having no objects.
pub async fn predecessors(
    context: &Context,
    family: &Family,
    revision: &Revision,
    apis: &Apis,
) -> Result<Predecessors, Unreadable> {
    let mut all = Predecessors::new();
    for earlier in family.history.active().filter(|it| it.number() < revision.number()) {
        let content = match Content::load(earlier, &context.settings.namespace, &context.reader).await {
            Err(error @ Unreadable::Request(_)) => return Err(error),
            Err(_) => continue,
            Ok(content) => content,
        };
        let phases = earlier.spec.phases.iter().zip(&content.phases);
        let stored = phases.filter(|(phase, _)| !earlier.is_generated() || !phase.name.starts_with("crds"));
        for object in stored.flat_map(|(_, objects)| objects).filter_map(|stored| stored.decode().ok()) {
            if let Some(target) = apis.locate(&object).filter(|target| !target.kind.is(&kinds::CRD)) {
                all.entry(target.id()).or_default().push((earlier.clone(), object));
            }
        }
    }
    Ok(all)
}

async fn read(context: &Context, revision: &Revision, target: Target) -> Result<Secret, Unreadable> {
    let just_written = context.just_written.lock().remove(&target);
    let secret = match just_written {
        Some(secret) => Some(secret),
        None => context.reader.get(&target).await?,
    };
    let secret: Secret = secret.ok_or_else(|| Unreadable::NoSecret(target.clone()))?;
    // The Secrets are written before their set, and a restore drops their owner.
    let made_for_it = secret.labels().get(keys::REVISION_NAME) == Some(&keys::label_value(revision.name()));
    let owned =
        secret.owner_references().iter().any(|owner| Some(&owner.uid) == revision.metadata.uid.as_ref());
    if made_for_it && !owned && revision.metadata.deletion_timestamp.is_none() {
        let patch = json!({"metadata": {"ownerReferences": [revision.as_owner()]}});
        context.writer.patch::<IgnoredAny>(&target, &patch).await?;
    }
    Ok(secret)
}
