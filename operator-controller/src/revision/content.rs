//! Reads the objects of revisions.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use olm_api::{Revision, keys};
use olm_bundle::stored::SECRET_BYTES;
use olm_cluster::storage::{Content, Stored, Unreadable};
use olm_cluster::{Apis, Id, Target, kinds};
use olm_plan::Family;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::budget::Share;
use crate::context::Context;

/// The objects of a revision's predecessors that are still in force, as each of them ships it. CRDs are left out.
pub type Predecessors = HashMap<Id, Vec<(Revision, Stored)>>;

/// A revision's objects, once there is memory for them.
pub async fn load(context: &Context, revision: &Revision) -> Result<(Content, Share), Unreadable> {
    let (home, mut secrets) = (&context.settings.namespace, Vec::new());
    let targets = Content::secrets(revision, home);
    let share = context.budgets.contents.take(targets.len() * SECRET_BYTES).await;
    for target in targets {
        secrets.push(read(context, revision, target).await?);
    }
    let content = Content::assemble(revision, home, &secrets)?;
    share.resize(content.size());
    Ok((content, share))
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
        content.process(|| {
            for stored in stored.flat_map(|(_, objects)| objects) {
                let target = stored.decode().ok().and_then(|object| apis.locate(&object));
                if let Some(target) = target.filter(|target| !target.kind.is(&kinds::CRD)) {
                    all.entry(target.id()).or_default().push((earlier.clone(), stored.clone()));
                }
            }
        });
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
        context.writer.terse().patch::<IgnoredAny>(&target, &patch).await?;
    }
    Ok(secret)
}
