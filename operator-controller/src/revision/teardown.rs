//! Removes a revision's objects, in the order that keeps the cluster working and its data safe.

use std::collections::HashSet;

use kube::ResourceExt;
use olm_api::keys;
use serde::de::IgnoredAny;
use serde_json::json;

use super::claim::{self, Marks};
use super::outline::Outline;
use super::settle::Found;
use super::status::AWAITING_DELETION;
use super::{Pass, Stop};
use crate::cluster::{Id, Target, kinds};
use crate::definition::Definition;

impl Pass<'_> {
    /// Removes what this revision holds, except data and the objects that are `wanted` by revisions in force.
    pub async fn tear_down(&mut self, wanted: &HashSet<Id>) -> Result<(), Stop> {
        let (inherited, mut phases): (Vec<_>, Vec<Vec<_>>) = (self.phases().await?.into_iter().rev())
            .map(|phase| {
                phase.into_iter().rev().partition::<Vec<_>, _>(|target| wanted.contains(&target.id()))
            })
            .unzip();
        for target in inherited.iter().flatten() {
            self.release(target).await?;
        }
        // Whatever calls the operator goes while the operator still answers.
        let interceptors =
            phases.iter_mut().flat_map(|phase| phase.extract_if(.., |t| t.kind.intercepts_requests()));
        self.remove_all(&interceptors.collect::<Vec<_>>()).await?;
        for target in phases.iter().flatten().filter(|target| target.kind.is(&kinds::CRD)) {
            self.detach(target).await?;
        }
        for phase in &phases {
            self.remove_all(phase).await?;
        }
        Ok(())
    }

    /// Removes webhooks and API services whose server has lost its namespace. They would block requests for
    /// good, and with that the deletion of the namespace.
    pub async fn withdraw_interceptors(&self, outline: &Outline) -> Result<(), Stop> {
        let targets = outline.entries().filter_map(|entry| entry.target(&self.apis));
        let present =
            |target: &Target| target.kind.intercepts_requests() && self.context.live.get(target).is_some();
        for target in targets.filter(present) {
            let Some(found) = self.held(&target).await? else { continue };
            let service = ["/webhooks/0/clientConfig/service/namespace", "/spec/service/namespace"];
            let Some(name) = service.iter().find_map(|pointer| found.object.pointer(pointer)?.as_str())
            else {
                continue;
            };
            let namespace: Option<Found> =
                self.context.cluster.get(&kinds::NAMESPACE.object("", name)).await?;
            if namespace.is_none_or(|namespace| namespace.metadata().deletion_timestamp.is_some()) {
                self.actor.delete(&target, found.metadata()).await?;
            }
        }
        Ok(())
    }

    async fn phases(&mut self) -> Result<Vec<Vec<Target>>, Stop> {
        match self.outline().await {
            Ok(outline) => {
                let secrets = outline.certificates.iter().map(|request| request.secret.clone()).collect();
                let phases = outline
                    .phases
                    .iter()
                    .map(|phase| phase.iter().filter_map(|e| e.target(&self.apis)).collect());
                Ok(std::iter::once(secrets).chain(phases).collect())
            }
            // Without its content, a revision is what the watches have seen of it.
            Err(Stop::Missing(_) | Stop::Blocked(_) | Stop::Invalid(_)) => {
                Ok(vec![self.context.live.family(&self.family.name)])
            }
            Err(stop) => Err(stop),
        }
    }

    /// The object, if it exists and neither a later revision nor anyone else has it.
    async fn held(&self, target: &Target) -> Result<Option<Found>, Stop> {
        let found: Option<Found> = self.context.cluster.get(target).await?;
        Ok(found.filter(|found| {
            let marks = Marks::on(found.metadata());
            claim::belongs(&marks, self.family, self.set)
                && marks.revision.is_some_and(|n| n <= self.set.spec.revision)
        }))
    }

    /// Keeps the garbage collector away from an object that stays.
    async fn release(&self, target: &Target) -> Result<(), Stop> {
        let is_us = |uid: &String| Some(uid) == self.set.metadata.uid.as_ref();
        let seen = self.context.live.get(target);
        if seen.is_some_and(|seen| !seen.owner_references().iter().any(|owner| is_us(&owner.uid))) {
            return Ok(());
        }
        let Some(Found { seen, .. }) = self.context.cluster.get(target).await? else { return Ok(()) };
        let owners: Vec<_> = seen.owner_references().iter().filter(|owner| !is_us(&owner.uid)).collect();
        if owners.len() < seen.owner_references().len() {
            let patch =
                json!({"metadata": {"resourceVersion": seen.resource_version(), "ownerReferences": owners}});
            self.actor.patch::<IgnoredAny>(target, &patch).await?;
        }
        Ok(())
    }

    async fn detach(&self, target: &Target) -> Result<(), Stop> {
        let Some(found) = self.held(target).await? else { return Ok(()) };
        Definition::new(&found.object).stop_converting(&self.context.cluster, &self.actor).await.map_err(
            |error| {
                Stop::Retry(format!(
                    "the objects of {target} must be converted before their operator can go: {error}"
                ))
            },
        )
    }

    async fn remove_all(&self, targets: &[Target]) -> Result<(), Stop> {
        let mut lingering = Vec::new();
        for target in targets {
            let Some(found) = self.held(target).await? else { continue };
            let gone = match found.metadata().deletion_timestamp {
                _ if self.must_stay(target, &found).await => self.release(target).await.map(|()| true)?,
                Some(_) => false,
                None => self.actor.delete(target, found.metadata()).await?,
            };
            if !gone {
                let finalizers = found.object["metadata"]["finalizers"].as_array();
                let finalizers =
                    finalizers.map(|names| format!(" (finalizers {})", json!(names))).unwrap_or_default();
                lingering.push(format!("{target}{finalizers}"));
            }
        }
        match lingering.is_empty() {
            true => Ok(()),
            false => Err(Stop::Retry(format!("{AWAITING_DELETION} {}", lingering.join(", ")))),
        }
    }

    /// Of what holds data, only a CRD that we created and that is known to be empty may go.
    async fn must_stay(&self, target: &Target, found: &Found) -> bool {
        if !target.kind.holds_data() {
            // Upstream's Helm runtime honoured this, and bundles rely on it.
            return found.object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep";
        }
        let stays = !target.kind.is(&kinds::CRD)
            || found.seen.mark(keys::ADOPTED).is_some()
            || found.seen.mark(keys::HAND_OVER_TO).is_some_and(|heir| heir != self.family.name)
            || Definition::new(&found.object).has_instances(&self.context.cluster).await.unwrap_or(true);
        if stays {
            tracing::info!(%target, "keeping an object that may hold data");
        }
        stays
    }
}
