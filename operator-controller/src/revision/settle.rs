//! Makes one object what its revision says, with as few requests as possible.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use olm_api::keys;
use olm_api::object_set::CollisionProtection;
use olm_bundle::fields::entries;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::claim::{self, Claim, Marks};
use super::{Pass, Stop, desired, managers};
use crate::cluster::{Error, Precondition, Sighting, Target, kinds};
use crate::definition::Definition;
use crate::family::Revision;

/// How often a write is retried at once when someone else changed the object in between.
const ATTEMPTS: usize = 4;

/// The groups under `k8s.io` that the API server itself defines, and whose objects are only settings.
const REPLACEABLE_GROUPS: [&str; 7] = [
    "admissionregistration",
    "apiregistration",
    "networking",
    "node",
    "rbac.authorization",
    "scheduling",
    "storage",
];

/// An object as it was just read.
pub struct Found {
    pub object: Value,
    pub seen: Sighting,
}

impl Found {
    pub fn metadata(&self) -> &ObjectMeta {
        &self.seen.metadata
    }

    fn version(&self) -> &str {
        self.metadata().resource_version.as_deref().unwrap_or_default()
    }
}

impl<'de> Deserialize<'de> for Found {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let parse = || {
            Ok(Self { object: serde_json::from_str(json.get())?, seen: serde_json::from_str(json.get())? })
        };
        parse().map_err(|error: serde_json::Error| serde::de::Error::custom(error))
    }
}

impl Pass<'_> {
    /// The object's sighting, if that shows that there is nothing to do.
    pub fn settled(&self, target: &Target) -> Option<Arc<Sighting>> {
        let seen = self.context.live.get(target)?;
        (self.memory.settled.get(&target.id()) == Some(&seen.digest)
            || self.claim(&seen.metadata, CollisionProtection::Prevent) == Claim::Yield)
            .then_some(seen)
    }

    /// Creates, takes over or repairs an object.
    pub async fn settle(
        &mut self,
        target: &Target,
        mut object: Value,
        protection: CollisionProtection,
    ) -> Result<Arc<Sighting>, Stop> {
        desired::stamp(&mut object, target, &self.family.name, self.set);
        let mut presumed_absent = self.context.live.get(target).is_none();
        let mut attempts = 1..ATTEMPTS;
        loop {
            let found: Option<Found> = if std::mem::take(&mut presumed_absent) {
                None
            } else {
                self.context.cluster.get(target).await?
            };
            let written = match found {
                None => self.actor.apply(target, &mut object, Precondition::Absent).await,
                Some(found) => match self.claim(found.metadata(), protection) {
                    Claim::Yield => return Ok(Arc::new(found.seen)),
                    Claim::Collide(reason) => return Err(Stop::Collision(format!("{target} {reason}"))),
                    _ if found.metadata().deletion_timestamp.is_some() => {
                        return Err(Stop::Retry(format!("{target} is being deleted, and will be recreated")));
                    }
                    claim => self.update(target, &mut object, found, claim == Claim::Adopt).await,
                },
            };
            match written {
                Ok(seen) => {
                    self.memory.settled.insert(target.id(), seen.digest);
                    return Ok(self.context.live.of(&target.kind).record(seen));
                }
                Err(error) if error.is_conflict() && attempts.next().is_some() => {}
                Err(error) => return Err(self.refusal(target, error)),
            }
        }
    }

    /// Finds out whether [`settle`](Self::settle) would go through, without changing anything.
    pub async fn rehearse(
        &self,
        target: &Target,
        mut object: Value,
        protection: CollisionProtection,
    ) -> Result<(), Stop> {
        desired::stamp(&mut object, target, &self.family.name, self.set);
        let found: Option<Found> = self.context.cluster.get(target).await?;
        let precondition = match &found {
            None => Precondition::Absent,
            Some(found) => match self.claim(found.metadata(), protection) {
                Claim::Collide(reason) => return Err(Stop::Collision(format!("{target} {reason}"))),
                Claim::Own
                    if managers::was_applied(&found.object) && !self.must_migrate(target, found, &object) =>
                {
                    Precondition::Unchanged(found.version())
                }
                // These are prepared by writes of their own, which a dry run can't stand in for.
                _ => return Ok(()),
            },
        };
        match self.actor.rehearsal().apply::<IgnoredAny>(target, &mut object, precondition).await {
            Err(error)
                if !error.is_conflict()
                    && !found.is_some_and(|found| is_replaceable(target, &error, &found.object, &object)) =>
            {
                Err(self.refusal(target, error))
            }
            _ => Ok(()),
        }
    }

    pub fn claim(&self, metadata: &ObjectMeta, protection: CollisionProtection) -> Claim {
        let is_alive = |other: &str| self.context.sets.group(other).iter().any(|set| set.is_active());
        claim::claim(&Marks::on(metadata), self.family, self.set, protection, is_alive)
    }

    async fn update(
        &self,
        target: &Target,
        object: &mut Value,
        mut found: Found,
        adopting: bool,
    ) -> Result<Sighting, Error> {
        if adopting || found.seen.mark(keys::ADOPTED).is_some() {
            desired::mark(object, "annotations", keys::ADOPTED, "true");
        }
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
        let is_new_to_us = !managers::was_applied(&found.object);
        let stale_owner = target.kind.holds_data()
            && found.seen.owner_references().iter().any(|o| claim::is_kin(o, self.family));
        if !is_new_to_us && !stale_owner && desired::is_met(object, &found.object) {
            return Ok(found.seen);
        }
        if self.must_migrate(target, &found, object) {
            Definition::new(&found.object)
                .migrate_for(&Definition::new(object), &self.context.cluster, &self.actor)
                .await?;
            found = self.context.cluster.get(target).await?.unwrap_or(found);
        }
        if is_new_to_us || adopting || stale_owner {
            found = self.take_over(target, found, adopting).await?;
        }
        match self.actor.apply::<Found>(target, object, Precondition::Unchanged(found.version())).await {
            Ok(applied) if is_new_to_us => self.monopolise(target, applied).await,
            Err(error) if is_replaceable(target, &error, &found.object, object) => {
                self.replace(target, object, &found).await
            }
            applied => Ok(applied?.seen),
        }
    }

    fn must_migrate(&self, target: &Target, found: &Found, object: &Value) -> bool {
        target.kind.is(&kinds::CRD)
            && self.set.is_generated()
            && Definition::new(&found.object).must_migrate_for(&Definition::new(object))
    }

    /// Makes room for us among an object's owners and field managers.
    async fn take_over(&self, target: &Target, found: Found, adopting: bool) -> Result<Found, Error> {
        let strangers =
            found.seen.owner_references().iter().filter(|owner| !claim::is_kin(owner, self.family)).cloned();
        let mut owners: Vec<_> = strangers.collect();
        owners
            .iter_mut()
            .filter(|owner| owner.controller == Some(true))
            .for_each(|owner| owner.controller = Some(false));
        // What an installer put into these may be the only copy, such as a generated password.
        let keeps_fields = target.kind.is(&kinds::SECRET)
            || target.kind.is(&kinds::CONFIG_MAP)
            || target.kind.holds_data() && !target.kind.is(&kinds::CRD);
        let inherits = adopting && !keeps_fields && !managers::was_applied(&found.object);
        let inherited = inherits.then(|| managers::inherit(&found.object)).flatten();
        if inherited.is_none() && owners == found.seen.owner_references() {
            return Ok(found);
        }
        let mut patch = json!({"metadata": {"resourceVersion": found.version(), "ownerReferences": owners}});
        if let Some(managers) = inherited {
            patch["metadata"]["managedFields"] = managers.into();
        }
        self.actor.patch(target, &patch).await
    }

    async fn monopolise(&self, target: &Target, mut found: Found) -> Result<Sighting, Error> {
        let mut attempts = 1..ATTEMPTS;
        while let Some(managers) = managers::monopolise(&found.object) {
            let patch = json!({"metadata": {"resourceVersion": found.version(), "managedFields": managers}});
            match self.actor.patch(target, &patch).await {
                Err(error) if error.is_conflict() && attempts.next().is_some() => {
                    found = self.context.cluster.get(target).await?.ok_or(error)?;
                }
                patched => return patched,
            }
        }
        Ok(found.seen)
    }

    async fn replace(&self, target: &Target, object: &mut Value, found: &Found) -> Result<Sighting, Error> {
        // A create is validated before its name is found to be taken, so a conflict means that it would work.
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
        if let Err(error) = self.actor.rehearsal().create::<IgnoredAny>(target, object).await
            && !error.is_conflict()
        {
            return Err(error);
        }
        tracing::info!(%target, "recreating an object, since an immutable field changes");
        self.actor.delete(target, found.metadata()).await?;
        self.actor.apply(target, object, Precondition::Absent).await
    }

    fn refusal(&self, target: &Target, error: Error) -> Stop {
        if error.lacks_namespace() {
            return Stop::NoNamespace(format!(
                "namespace {:?} doesn't exist or is being deleted: create it",
                target.namespace
            ));
        }
        let confidential = target.kind.is(&kinds::SECRET) || self.set.note(keys::CONFIDENTIAL).is_some();
        Stop::from(if confidential { error.without_values() } else { error })
    }
}

/// Whether an immutable field is in the way, and deleting the object loses nothing. What a custom resource
/// stands for is unknown, and a Secret or a ConfigMap may have gained keys.
fn is_replaceable(target: &Target, error: &Error, found: &Value, wanted: &Value) -> bool {
    let (kind, group) = (&target.kind, target.kind.group.as_str());
    let is_built_in = !group.contains('.')
        || group.strip_suffix(".k8s.io").is_some_and(|name| REPLACEABLE_GROUPS.contains(&name));
    let is_wanted =
        |key: &String| ["data", "binaryData", "stringData"].iter().any(|map| wanted[map].get(key).is_some());
    let mut keys = entries(&found["data"]).chain(entries(&found["binaryData"])).map(|(key, _)| key);
    error.changes_immutable_field() && is_built_in && !kind.holds_data() && keys.all(is_wanted)
}
