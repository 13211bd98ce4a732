//! Applies a revision's phases in order, each once the one before it is ready.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::outline::{Entry, Outline};
use super::{Pass, Stop, certificates, probes};
use crate::cluster::{Id, Sighting, Target, kinds};
use crate::family::Revision;

/// How far a rollout came.
#[derive(Default)]
pub struct Progress {
    /// Why the current phase is not ready. Empty once all phases are.
    pub waiting_for: Vec<String>,
    /// Objects whose kind the cluster doesn't serve, and grants without their namespace.
    pub omitted: Vec<String>,
    /// Whether one of them waits for a namespace, which no watch tells of.
    pub awaits_namespace: bool,
}

impl Pass<'_> {
    /// `taken` holds the objects that later revisions have reached in this pass, and gains ours.
    pub async fn roll_out(&mut self, taken: &mut HashSet<Id>) -> Result<Progress, Stop> {
        let outline = self.outline().await?;
        let result = self.apply_phases(&outline, taken).await;
        if let Err(Stop::NoNamespace(_)) = result {
            self.withdraw_interceptors(&outline).await?;
        }
        if result.as_ref().is_ok_and(|progress| progress.waiting_for.is_empty()) {
            self.memory.published = true;
        } else if self.set.has_succeeded() {
            self.publish_authorities(&outline).await?;
        }
        result
    }

    /// Runs the probes, and writes nothing. What was left out stays so.
    pub async fn inspect(&self, outline: &Outline) -> Result<Progress, Stop> {
        let omitted = self.set.status.iter().flat_map(|status| status.omitted.clone()).collect();
        let mut progress = Progress { omitted, ..Progress::default() };
        // An empty object fails whatever probe is meant for it.
        let is_probed = |target: &Target| {
            probes::failure(&self.set.spec.progression_probes, target, &Value::Null).is_some()
        };
        for target in outline.entries().filter_map(|entry| entry.target(&self.apis)).filter(is_probed) {
            let seen = match self.context.live.get(&target) {
                None => self.context.cluster.get(&target).await?.map(Arc::new),
                seen => seen,
            };
            progress.waiting_for.extend(match seen {
                Some(seen) => self.probe(&target, &seen).await?,
                None => Some(format!("{target} is missing")),
            });
        }
        Ok(progress)
    }

    async fn apply_phases(&mut self, outline: &Outline, taken: &mut HashSet<Id>) -> Result<Progress, Stop> {
        let mut progress = Progress::default();
        for entry in outline.entries().filter(|entry| self.is_optional(entry, outline)) {
            let Entry { kind, name, api_version, .. } = entry;
            progress
                .omitted
                .push(format!("{kind} {name}: left out until the cluster serves {kind} in {api_version}"));
        }
        for (phase, entries) in self.set.spec.phases.iter().zip(&outline.phases) {
            if !entries.iter().any(|entry| entry.kind == kinds::NAMESPACE.name) {
                self.issue_certificates(outline).await?;
            }
            let mut objects = Vec::new();
            for entry in entries.iter().filter(|entry| !self.is_optional(entry, outline)) {
                let unserved = || {
                    Stop::Retry(format!("the cluster doesn't serve {} in {}", entry.kind, entry.api_version))
                };
                let target = entry.target(&self.apis).ok_or_else(unserved)?;
                if self.is_homeless_grant(&target).await? {
                    progress.omitted.push(format!("{target}: left out until its namespace exists"));
                    progress.awaits_namespace = true;
                } else {
                    objects.push((entry, target));
                }
            }
            progress.waiting_for =
                self.apply_phase(&objects, taken).await.map_err(|stop| stop.in_phase(&phase.name))?;
            if !progress.waiting_for.is_empty() {
                break;
            }
        }
        Ok(progress)
    }

    /// An extension's object waits for its API in the background, unless the revision itself brings that API.
    fn is_optional(&self, entry: &Entry, outline: &Outline) -> bool {
        let brings_api = || {
            let group = entry.api_version.split('/').next();
            let mut crds = outline.entries().filter(|other| other.kind == kinds::CRD.name);
            crds.any(|crd| crd.name.split_once('.').map(|(_, group)| group) == group)
        };
        let issues_certificates = entry.api_version.starts_with("cert-manager.io/");
        self.set.is_generated() && entry.target(&self.apis).is_none() && !issues_certificates && !brings_api()
    }

    /// A tenant's namespace may come and go, and the operator doesn't depend on it.
    async fn is_homeless_grant(&self, target: &Target) -> Result<bool, Stop> {
        let is_grant =
            self.set.is_generated() && target.kind.name == "RoleBinding" && target.name.starts_with("olm:");
        if !is_grant || self.context.live.get(target).is_some() {
            return Ok(false);
        }
        let home: Option<Sighting> =
            self.context.cluster.get(&kinds::NAMESPACE.object("", &target.namespace)).await?;
        Ok(home.is_none_or(|home| home.metadata.deletion_timestamp.is_some()))
    }

    async fn apply_phase(
        &mut self,
        objects: &[(&Entry, Target)],
        taken: &mut HashSet<Id>,
    ) -> Result<Vec<String>, Stop> {
        self.rehearse_phase(objects).await?;
        let mut failures = Vec::new();
        let mut stop: Option<Stop> = None;
        for (entry, target) in objects {
            let seen = match taken.insert(target.id()) {
                true => self.apply(entry, target).await.map(Some),
                false => Ok(self.context.live.get(target)),
            };
            match seen {
                Ok(Some(seen)) => failures.extend(self.probe(target, &seen).await?),
                Ok(None) => {}
                // One broken object doesn't keep its neighbours from being repaired.
                Err(next) => stop = Some(if let Some(first) = stop { first.and(next) } else { next }),
            }
        }
        stop.map_or(Ok(failures), Err)
    }

    /// A phase that changes something that runs is tried out first, so that it isn't left half applied.
    async fn rehearse_phase(&mut self, objects: &[(&Entry, Target)]) -> Result<(), Stop> {
        let first_install = self.set.is_generated() && self.family.installed().is_none();
        let pending: Vec<_> = objects.iter().filter(|(_, target)| self.settled(target).is_none()).collect();
        if first_install || self.set.has_succeeded() || pending.len() < 2 {
            return Ok(());
        }
        // A dry run doesn't create the namespace that its neighbours need.
        let brings_namespace = objects.iter().any(|(_, target)| target.kind.is(&kinds::NAMESPACE));
        for (entry, target) in pending {
            let object = self.object(entry, target).await?;
            match self.rehearse(target, object, entry.protection).await {
                Err(Stop::NoNamespace(_)) if brings_namespace => {}
                result => result?,
            }
        }
        Ok(())
    }

    async fn apply(&mut self, entry: &Entry, target: &Target) -> Result<Arc<Sighting>, Stop> {
        if target.kind.namespaced && target.namespace.is_empty() {
            return Err(Stop::Retry(format!("{target} is not valid: it needs a namespace")));
        }
        if let Some(seen) = self.settled(target) {
            return Ok(seen);
        }
        let object = self.object(entry, target).await?;
        self.settle(target, object, entry.protection).await
    }

    async fn object(&mut self, entry: &Entry, target: &Target) -> Result<Value, Stop> {
        let (phase, index) = entry.position;
        let mut object = self.content().await?.phases[phase][index].decode()?;
        if let Some(issued) = entry.trusts.and_then(|index| self.memory.certificates.get(&index)) {
            certificates::inject(&mut object, &issued.bundle);
        }
        // Real bundles misspell fields of other operators' kinds. A create drops those, but an apply fails.
        let definition = kinds::CRD.object("", &format!("{}.{}", target.kind.plural, target.kind.group));
        if self.set.is_generated()
            && self.context.live.get(&definition).is_some()
            && let Some(crd) = self.context.cluster.get(&definition).await?
        {
            olm_bundle::crd::prune(&crd, &mut object);
        }
        Ok(object)
    }

    async fn probe(&self, target: &Target, seen: &Sighting) -> Result<Option<String>, Stop> {
        let probes = &self.set.spec.progression_probes;
        let object = match probes::need_whole_object(probes, &target.kind) {
            true => self.context.cluster.get(target).await?.unwrap_or_default(),
            false => seen.for_probes(),
        };
        Ok(probes::failure(probes, target, &object))
    }
}
