//! Removes a revision's objects, in the order that keeps the cluster working and its data safe.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use kube::ResourceExt;
use olm_api::keys;
use olm_cluster::{Definition, Id, Propagation, Target, kinds};
use olm_plan::Outline;
use olm_plan::fate::{Facts, Fate, Situation, fate, is_install_namespace};
use olm_plan::inventory::Reach;
use serde::de::IgnoredAny;
use serde_json::json;

use super::delete_hooks::{POST_DELETE, PRE_DELETE};
use super::pass::Pass;
use super::setback::Setback;
use super::settle::Found;
use crate::cache::Summary;
use crate::storage_versions;

impl Pass<'_> {
    /// Removes what this revision holds, except data and the objects that are `wanted` by revisions in force.
    pub async fn tear_down(&mut self, wanted: &HashSet<Id>) -> Result<(), Setback> {
        let mut runs = self.revision.runs();
        self.run_hooks(PRE_DELETE, &mut runs).await?;
        if !self.has_begun(POST_DELETE) {
            self.remove_holdings(wanted).await?;
        }
        // Once more, for what those hooks brought.
        if self.run_hooks(POST_DELETE, &mut runs).await? || self.has_begun(POST_DELETE) {
            self.remove_holdings(wanted).await?;
        }
        Ok(())
    }

    async fn remove_holdings(&mut self, wanted: &HashSet<Id>) -> Result<(), Setback> {
        let (phases, reach) = self.holdings().await?;
        let (inherited, mut phases): (Vec<_>, Vec<Vec<_>>) = (phases.into_iter().rev())
            .map(|phase| {
                phase.into_iter().rev().partition::<Vec<_>, _>(|target| wanted.contains(&target.id()))
            })
            .unzip();
        for target in inherited.iter().flatten() {
            self.release(target).await?;
        }
        let mut extract = |goes_first: &dyn Fn(&Target) -> bool| {
            phases
                .iter_mut()
                .flat_map(|phase| phase.extract_if(.., |target| goes_first(target)))
                .collect_vec()
        };
        // Whatever calls the operator, or may wait for it to remove a finalizer, goes while it still runs.
        let interceptors = extract(&|target| target.kind.intercepts_requests());
        let finalized = extract(&|target| {
            let holds_keys = target.kind.is(&kinds::SECRET) || target.kind.is(&kinds::CONFIG_MAP);
            target.kind.is_custom()
                || holds_keys
                    && self.context.managed.get(target).is_some_and(|it| !it.finalizers().is_empty())
        });
        self.remove_all(&interceptors, &reach).await?;
        self.remove_all(&finalized, &reach).await?;
        for target in phases.iter().flatten().filter(|target| target.kind.is(&kinds::CRD)) {
            self.stop_converting(target).await?;
        }
        for phase in &phases {
            self.remove_all(phase, &reach).await?;
        }
        Ok(())
    }

    /// Removes webhooks and API services whose server has lost its namespace. They would block requests for
    /// good, and with that the deletion of the namespace.
    pub async fn withdraw_interceptors(&self, outline: &Outline) -> Result<(), Setback> {
        for target in outline.entries().filter_map(|entry| entry.target(&self.apis)).collect_vec() {
            let target = self.existing_alias(&target, outline).await.unwrap_or(target);
            if !target.kind.intercepts_requests() || self.context.managed.get(&target).is_none() {
                continue;
            }
            let Some(found) = self.held(&target).await? else { continue };
            let service = ["/webhooks/0/clientConfig/service/namespace", "/spec/service/namespace"];
            let Some(name) = service.iter().find_map(|pointer| found.object.pointer(pointer)?.as_str())
            else {
                continue;
            };
            let namespace: Option<Summary> =
                self.context.reader.get(&kinds::NAMESPACE.object("", name)).await?;
            if namespace.is_none_or(|namespace| namespace.metadata.deletion_timestamp.is_some()) {
                self.writer.delete(&target, &found.summary.metadata, Propagation::Background).await?;
            }
        }
        Ok(())
    }

    /// The revision's objects by phase, and the API groups that its workloads may have made objects in.
    async fn holdings(&mut self) -> Result<(Vec<Vec<Target>>, Reach), Setback> {
        let outline = match self.outline().await {
            Ok(outline) => outline,
            // Without its content, a revision is what the watches have seen of it.
            Err(Setback::Content(_)) => {
                return Ok((vec![self.context.managed.family(&self.family.name)], Reach::everything()));
            }
            Err(setback) => return Err(setback),
        };
        let mut phases =
            vec![outline.certificates.iter().map(|request| request.secret.clone()).collect_vec()];
        phases.push(self.copies(&outline).await);
        for entries in &outline.phases {
            let mut targets = entries.iter().filter_map(|entry| entry.whereabouts(&self.apis)).collect_vec();
            targets.retain(|target| !is_install_namespace(target, self.revision, self.family));
            for target in targets.clone() {
                targets.extend(self.existing_alias(&target, &outline).await);
            }
            phases.push(targets);
        }
        Ok((phases, outline.reach.clone()))
    }

    /// The object, if it exists and neither a later revision nor anyone else has it.
    async fn held(&self, target: &Target) -> Result<Option<Found>, Setback> {
        let found: Option<Found> = self.context.reader.get(target).await?;
        Ok(found.filter(|found| found.summary.ownership().is_held_by(self.family, self.revision)))
    }

    /// Keeps the garbage collector away from an object that stays.
    async fn release(&self, target: &Target) -> Result<(), Setback> {
        let is_us = |uid: &String| Some(uid) == self.revision.metadata.uid.as_ref();
        let cached = self.context.managed.get(target);
        if cached.is_some_and(|it| !it.owner_references().iter().any(|owner| is_us(&owner.uid))) {
            return Ok(());
        }
        let Some(summary) = self.context.reader.get::<Summary>(target).await? else { return Ok(()) };
        let owners = summary.owner_references().iter().filter(|owner| !is_us(&owner.uid)).collect_vec();
        if owners.len() < summary.owner_references().len() {
            let patch = json!({"metadata": {"resourceVersion": summary.resource_version(), "ownerReferences": owners}});
            self.writer.patch::<IgnoredAny>(target, &patch).await?;
        }
        Ok(())
    }

    async fn stop_converting(&self, target: &Target) -> Result<(), Setback> {
        let Some(found) = self.held(target).await? else { return Ok(()) };
        storage_versions::stop_converting(&found.object, &self.context.reader, &self.writer).await.map_err(
            |error| {
                Setback::Refused(format!(
                    "the objects of {target} must be converted before their operator can go: {error}"
                ))
            },
        )
    }

    async fn remove_all(&self, targets: &[Target], reach: &Reach) -> Result<(), Setback> {
        let (mut workloads, mut kept, mut lingering) = (Vec::new(), Vec::new(), Vec::new());
        for target in targets {
            let Some(found) = self.context.reader.get::<Found>(target).await? else { continue };
            match self.fate_of_dropped(target, &found).await {
                Fate::Share { patch: Some(patch), .. } => {
                    self.writer.patch::<IgnoredAny>(target, &patch).await?;
                }
                Fate::Keep(data) => {
                    tracing::info!(%target, "keeping an object, since {data}");
                    self.release(target).await?;
                    kept.push(target);
                }
                Fate::Delete
                    if target.kind.is_workload() && found.summary.metadata.deletion_timestamp.is_none() =>
                {
                    workloads.push((target, found));
                }
                Fate::Delete => lingering.extend(self.remove(target, &found).await?),
                _ => {}
            }
        }
        self.record_kept(&kept).await?;
        self.prepare_deletion(&workloads.iter().map(|(target, found)| (*target, found)).collect_vec(), reach)
            .await?;
        for (target, found) in &workloads {
            lingering.extend(self.remove(target, found).await?);
        }
        if lingering.is_empty() { Ok(()) } else { Err(Setback::AwaitingDeletion(lingering)) }
    }

    async fn fate_of_dropped(&self, target: &Target, found: &Found) -> Fate {
        let (Self { context, family, revision, .. }, crd) = (self, Definition::new(&found.object));
        let empty =
            target.kind.is(&kinds::CRD) && crd.has_instances(&context.reader).await.is_ok_and(|has| !has);
        let (protection, facts) = (revision.spec.collision_protection, &Facts { empty, ..Facts::default() });
        let is_active = &|other: &str| context.is_active(other);
        fate(
            None,
            Some(&found.object),
            &Situation { target, revision, family, protection, earlier: &[], is_active, facts },
        )
    }

    /// Deletes an object, and describes it if it must be waited for. Storage goes in its own time, after its users.
    async fn remove(&self, target: &Target, found: &Found) -> Result<Option<String>, Setback> {
        // This also starts the watch that tells when it has gone, and that lets go of a Job.
        self.context.managed.of(&target.kind);
        let is_gone =
            found.summary.metadata.deletion_timestamp.is_none() && self.delete(target, found).await?;
        let is_storage =
            [&kinds::NAMESPACE, &kinds::VOLUME, &kinds::VOLUME_CLAIM].iter().any(|it| target.kind.is(it));
        Ok((!is_gone && !is_storage).then(|| match found.summary.finalizers() {
            [] => target.to_string(),
            names => format!("{target} (finalizers {})", json!(names)),
        }))
    }

    /// No revision will name these any more. Their kinds are what status and a later uninstall find them by.
    async fn record_kept(&self, kept: &[&Target]) -> Result<(), Setback> {
        let family = self.context.family(&self.family.name);
        let Some(extension) = family.extension.as_ref().filter(|_| self.revision.is_generated()) else {
            return Ok(());
        };
        let known: BTreeSet<_> = family.kept_kinds().collect();
        let all: BTreeSet<_> =
            kept.iter().map(|it| (&*it.kind.group, &*it.kind.name)).chain(known.clone()).collect();
        if all != known {
            let kinds = all.iter().map(|(group, kind)| format!("{group}/{kind}")).join(",");
            let patch =
                json!({"metadata": {"uid": extension.uid(), "annotations": {keys::KEPT_KINDS: kinds}}});
            self.context.patch_extension(extension, &patch).await?;
        }
        Ok(())
    }
}
