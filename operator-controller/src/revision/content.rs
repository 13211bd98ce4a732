//! Reads a revision's objects from the set itself and from its Secrets.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use olm_api::object_set::{ObjectRef, PhaseObject};
use olm_api::{ClusterObjectSet, keys};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Stop, packing};
use crate::cluster::{Target, kinds};
use crate::context::Context;
use crate::family::Revision;

/// The objects of a set as they are stored, by phase. They are decoded one at a time, when needed.
pub struct Content {
    pub phases: Vec<Vec<Stored>>,
}

pub struct Stored {
    bytes: Vec<u8>,
    /// Whether the set itself fixes these bytes, by holding them or by naming their hash.
    pub sealed: bool,
}

impl Stored {
    pub fn decode(&self) -> Result<Value, Stop> {
        let object = packing::decode(&self.bytes)
            .map_err(|e| Stop::Blocked(format!("a stored object is unreadable: {e}")))?;
        match object["metadata"].is_object() {
            true => Ok(object),
            false => Err(Stop::Blocked("a stored object has no metadata".into())),
        }
    }
}

impl Content {
    /// Runs work that reads every object. If they are large, other tasks move off this thread meanwhile.
    pub fn digest<T>(&self, work: impl FnOnce() -> T) -> T {
        let bytes: usize = self.phases.iter().flatten().map(|stored| stored.bytes.len()).sum();
        if bytes > 64 << 10 { tokio::task::block_in_place(work) } else { work() }
    }

    pub async fn load(context: &Context, set: &ClusterObjectSet) -> Result<Self, Stop> {
        let locate = |reference: &ObjectRef| {
            let namespace =
                if reference.namespace.is_empty() { &context.namespace } else { &reference.namespace };
            (namespace.clone(), reference.name.clone())
        };
        let objects = set.spec.phases.iter().flat_map(|phase| &phase.objects);
        let wanted: BTreeSet<_> = objects.filter_map(|object| object.ref_.as_ref()).map(locate).collect();
        let mut secrets = BTreeMap::new();
        for (namespace, name) in wanted {
            let secret = read(context, set, &kinds::SECRET.object(&namespace, &name)).await?;
            secrets.insert((namespace, name), secret);
        }
        refuse_mutable(&secrets)?;

        let stored = |object: &PhaseObject| {
            let Some(reference) = &object.ref_ else {
                return Ok(Stored { bytes: json!(object.object).to_string().into_bytes(), sealed: true });
            };
            let data =
                secrets.get(&locate(reference)).and_then(|secret| secret.data.as_ref()?.get(&reference.key));
            let missing =
                || Stop::Missing(format!("Secret {} has no key {:?}", reference.name, reference.key));
            let bytes = data.ok_or_else(missing)?.0.clone();
            Ok(Stored { sealed: packing::key(&bytes) == reference.key, bytes })
        };
        let phases = set.spec.phases.iter().map(|phase| phase.objects.iter().map(stored).collect());
        Ok(Self { phases: phases.collect::<Result<_, Stop>>()? })
    }
}

async fn read(context: &Context, set: &ClusterObjectSet, target: &Target) -> Result<Secret, Stop> {
    let just_written = context.just_written.lock().remove(target);
    let secret = match just_written {
        Some(secret) => Some(secret),
        None => context.cluster.get(target).await?,
    };
    let secret: Secret = secret.ok_or_else(|| {
        Stop::Missing(format!("{target}, which holds objects of this revision, doesn't exist"))
    })?;
    // The Secrets are written before their set, and a restore drops their owner.
    let made_for_set = secret.labels().get(keys::REVISION_NAME) == Some(&keys::label_value(&set.name_any()));
    let owned = secret.owner_references().iter().any(|owner| Some(&owner.uid) == set.metadata.uid.as_ref());
    if made_for_set && !owned && set.metadata.deletion_timestamp.is_none() {
        let patch = json!({"metadata": {"ownerReferences": [set.as_owner()]}});
        context.cluster.patch::<IgnoredAny>(target, &patch).await?;
    }
    Ok(secret)
}

fn refuse_mutable(secrets: &BTreeMap<(String, String), Secret>) -> Result<(), Stop> {
    let mutable = secrets.iter().filter(|(_, secret)| secret.immutable != Some(true));
    let names: Vec<_> = mutable.map(|((namespace, name), _)| format!("{namespace}/{name}")).collect();
    if names.is_empty() {
        return Ok(());
    }
    Err(Stop::Blocked(format!(
        "the following secrets are not immutable (referenced secrets must have immutable set to true): {}",
        names.join(", "),
    )))
}
