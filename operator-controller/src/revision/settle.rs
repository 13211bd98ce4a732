//! Carries out the fate of one object that a revision wants, with as few requests as possible.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use olm_api::extension::CrdEnforcement;
use olm_api::object_set::CollisionProtection;
use olm_bundle::fields::text;
use olm_cluster::{Definition, Error, Precondition, Target, kinds};
use olm_plan::autoscalers::would_be_overruled;
use olm_plan::fate::{
    Claim, Fate, Ownership, Reason, Recreation, Refusal, Situation, Update, fate, is_install_namespace,
};
use olm_plan::inventory::Reach;
use olm_plan::{access, crd};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::contention::{self, Contention};
use super::pass::{Pass, Settled, Verdict};
use super::setback::Setback;
use super::wanted::Wanted;
use crate::cache::Summary;
use crate::storage_versions;

/// How often a write is retried at once when someone else changed the object in between.
const ATTEMPTS: usize = 4;

/// An object as it was just read.
pub struct Found {
    pub object: Value,
    pub summary: Summary,
}

impl<'de> Deserialize<'de> for Found {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let parse = || {
            Ok(Self { object: serde_json::from_str(json.get())?, summary: serde_json::from_str(json.get())? })
        };
        parse().map_err(|error: serde_json::Error| serde::de::Error::custom(error))
    }
}

/// What came of carrying out a fate.
struct Done {
    settled: Settled,
    summary: Option<Summary>,
    expires: Option<Instant>,
    /// Whether this only readied the object, whose fate is now to be asked for again.
    is_preliminary: bool,
}

impl Done {
    fn new(settled: Settled, summary: impl Into<Option<Summary>>) -> Self {
        Self { settled, summary: summary.into(), expires: None, is_preliminary: false }
    }
}

impl Pass<'_> {
    /// The last verdict on an object, if it still holds.
    pub fn verdict(&self, target: &Target) -> Option<(Settled, Option<Arc<Summary>>)> {
        let summary = self.context.managed.get(target);
        let holds = |it: &&Verdict| {
            it.digest == summary.as_ref().map(|it| it.digest)
                && it.expires.is_none_or(|at| Instant::now() < at)
        };
        let has_yielded =
            |it: &Arc<Summary>| self.claim(&it.ownership(), CollisionProtection::Prevent) == Claim::Yield;
        match self.state.verdicts.get(&target.id()).filter(holds) {
            Some(verdict) => Some((verdict.settled.clone(), summary)),
            None => summary.filter(has_yielded).map(|summary| (Settled::Present, Some(summary))),
        }
    }

    pub fn claim(&self, owner: &Ownership, protection: CollisionProtection) -> Claim {
        owner.claim(self.family, self.revision, protection, |other| self.context.is_active(other))
    }

    /// Creates, takes over, repairs or leaves an object.
    pub async fn settle(&mut self, mut wanted: Wanted) -> Result<(Settled, Option<Arc<Summary>>), Setback> {
        // Creating what no cache has, and reading it only if that fails, spares a request for each new object.
        let mut presumed_absent = self.context.managed.get(&wanted.target).is_none()
            && !is_install_namespace(&wanted.target, self.revision, self.family);
        let mut attempts = 1..ATTEMPTS;
        let done = loop {
            let is_presumed = std::mem::take(&mut presumed_absent);
            let found = if is_presumed { None } else { self.context.reader.get(&wanted.target).await? };
            let fate = self.decide(&wanted, found.as_ref()).await?;
            if is_presumed && matches!(fate, Fate::Leave(Reason::Ran { .. })) {
                continue;
            }
            match self.carry_out(&wanted.target, fate, found).await {
                Err(Setback::Request(error)) if error.is_conflict() && attempts.next().is_some() => {}
                Err(Setback::Request(error))
                    if wanted.facts.immutable.is_none() && error.immutable_field().is_some() =>
                {
                    wanted.facts.immutable = error.immutable_field();
                }
                Err(Setback::Request(error)) => return Err(self.refusal(&wanted.target, error)),
                Ok(done) if done.is_preliminary && attempts.next().is_some() => {}
                Ok(done) if done.is_preliminary => {
                    return Err(Setback::Refused(format!(
                        "the objects of {} keep being stored at a version that goes",
                        wanted.target
                    )));
                }
                done => break done?,
            }
        };
        Ok(self.remember(&wanted.target, done))
    }

    /// Finds out whether [`settle`](Self::settle) would go through, without changing the object.
    pub async fn rehearse(&mut self, mut wanted: Wanted) -> Result<(), Setback> {
        let found: Option<Found> = self.context.reader.get(&wanted.target).await?;
        let (target, live) = (wanted.target.clone(), found.as_ref().map_or(&Value::Null, |it| &it.object));
        let version = text(&live["metadata"]["resourceVersion"]);
        loop {
            let tried = match self.decide(&wanted, found.as_ref()).await? {
                Fate::Refuse(refusal) => return Err(self.refuse(&target, refusal).await?),
                Fate::Create(mut object) => {
                    self.writer.dry_run().apply(&target, &mut object, Precondition::Absent).await
                }
                Fate::Recreate(recreation) => return self.validate(&target, &recreation).await,
                // A dry run can't try an update that needs an earlier write: a patch, or a storage migration.
                Fate::Update(Update { mut object, preparation: None, .. })
                    if !self.must_migrate(&target, live, &object) =>
                {
                    self.writer.dry_run().apply(&target, &mut object, Precondition::Unchanged(version)).await
                }
                _ => Ok(IgnoredAny),
            };
            match tried {
                Err(error) if wanted.facts.immutable.is_none() && error.immutable_field().is_some() => {
                    wanted.facts.immutable = error.immutable_field();
                }
                // A webhook that is down answers 500, and this phase may be what brings it back.
                Err(error) if !error.is_conflict() && error.code() != Some(500) => {
                    return Err(self.refusal(&target, error));
                }
                _ => return Ok(()),
            }
        }
    }

    async fn decide(&mut self, wanted: &Wanted, found: Option<&Found>) -> Result<Fate, Setback> {
        let (Wanted { target, manifest, protection, facts, .. }, context) = (wanted, self.context);
        let predecessors =
            if target.kind.is(&kinds::CRD) { Arc::default() } else { self.predecessors().await? };
        let shipped = predecessors.get(&target.id()).into_iter().flatten();
        let earlier: Vec<_> =
            shipped.filter_map(|(it, stored)| Some((it.clone(), stored.decode().ok()?))).collect();
        let mut facts = facts.clone();
        if let Some(Found { object, .. }) =
            found.filter(|it| !facts.autoscaled && it.object["spec"]["replicas"].is_number())
        {
            facts.autoscaled =
                would_be_overruled(&manifest.decode()?, object, target, &self.apis, &context.reader).await?;
        }
        let situation = Situation {
            target,
            revision: self.revision,
            family: self.family,
            protection: *protection,
            earlier: &earlier,
            is_active: &|other| context.is_active(other),
            facts: &facts,
        };
        Ok(manifest.process(|object| fate(Some(object), found.map(|it| &it.object), &situation))?)
    }

    async fn carry_out(
        &mut self,
        target: &Target,
        fate: Fate,
        found: Option<Found>,
    ) -> Result<Done, Setback> {
        let leave = |settled, found: Option<Found>| Ok(Done::new(settled, found.map(|it| it.summary)));
        match (fate, found) {
            (Fate::Create(object), _) if is_install_namespace(target, self.revision, self.family) => {
                self.writer.create::<IgnoredAny>(target, &object).await?;
                Ok(Done::new(Settled::Done, None))
            }
            (Fate::Create(object), _) => self.create(target, object).await,
            (Fate::Update(update), Some(found)) => self.update(target, update, found).await,
            (Fate::Recreate(recreation), Some(found)) => self.recreate(target, recreation, found).await,
            (Fate::Delete, Some(found)) if found.summary.metadata.deletion_timestamp.is_none() => {
                if target.kind.is_workload() {
                    self.prepare_deletion(&[(target, &found)], &Reach::default()).await?;
                }
                self.delete(target, &found).await?;
                Ok(Done::new(Settled::Done, None))
            }
            (Fate::Refuse(refusal), _) => Err(self.refuse(target, refusal).await?),
            (Fate::Share { with: None, .. }, None) => Err(Setback::NoNamespace(target.name.clone())),
            (Fate::Share { with, patch }, found) => {
                let summary = match patch {
                    Some(patch) => Some(self.writer.patch(target, &patch).await?),
                    None => found.map(|it| it.summary),
                };
                Ok(Done::new(if with.is_some() { Settled::Present } else { Settled::Done }, summary))
            }
            (Fate::Leave(Reason::Unchanged | Reason::NotOurs), found) => leave(Settled::Present, found),
            (Fate::Leave(Reason::Terminating), found) => Ok(terminating(found.map(|it| it.summary))),
            (Fate::Leave(Reason::OtherEvent), found) => leave(
                Settled::Omitted(format!("{target}: left out, as it is a hook for another event")),
                found,
            ),
            (Fate::Leave(Reason::Ran { succeeded: false }), found) => {
                let (revision, key) = (self.revision.name(), olm_api::keys::RUNS);
                let way_out =
                    format!("to run it again, remove the annotation {key} from ClusterObjectSet {revision}");
                leave(Settled::Unready(format!("it failed, and has been cleaned up: {way_out}")), found)
            }
            (_, found) => leave(Settled::Done, found),
        }
    }

    fn remember(&mut self, target: &Target, done: Done) -> (Settled, Option<Arc<Summary>>) {
        let cache = self.context.managed.of(&target.kind);
        // No watch would keep the summary of an object without our label current.
        let watched = done.summary.filter(|it| it.family().is_some() || target.kind.is(&kinds::CRD));
        let summary = watched.map(|it| cache.record(it)).or_else(|| self.context.managed.get(target));
        let is_access =
            self.family.extension.as_ref().is_some_and(|extension| access::concerns(target, extension));
        let verdict = Verdict {
            has_premises: is_access || !matches!(done.settled, Settled::Present),
            settled: done.settled.clone(),
            digest: summary.as_ref().map(|it| it.digest),
            expires: done.expires,
        };
        self.state.verdicts.insert(target.id(), verdict);
        (done.settled, summary)
    }

    async fn create(&mut self, target: &Target, mut object: Value) -> Result<Done, Setback> {
        let last = self.state.verdicts.get(&target.id()).map(|verdict| &verdict.settled);
        let is_repair =
            matches!(last, Some(Settled::Present | Settled::Unrepaired(_))) && self.revision.has_succeeded();
        if let Some(postponed) = self.postponed(target, &[], None).filter(|_| is_repair) {
            return Ok(postponed);
        }
        let recreation = self.state.recreations.get(&target.id());
        recreation.inspect(|it| object.clone_from(&it.object));
        let mut summary = self.writer.apply(target, &mut object, Precondition::Absent).await?;
        if let Some(additions) = self.state.recreations.remove(&target.id()).and_then(|it| it.additions) {
            summary = self.writer.patch(target, &additions).await?;
        }
        if is_repair {
            self.count_repair(target);
        }
        Ok(Done::new(Settled::Present, Some(summary)))
    }

    async fn update(&mut self, target: &Target, update: Update, found: Found) -> Result<Done, Setback> {
        let Update { mut object, preparation, changes, is_repair, .. } = update;
        let is_contested = is_repair && changes.iter().any(|change| change.by_others);
        if let Some(postponed) =
            self.postponed(target, &changes, Some(&found.summary)).filter(|_| is_contested)
        {
            return Ok(postponed);
        }
        let mut version = text(&found.object["metadata"]["resourceVersion"]).to_owned();
        // Every write to a CRD is checked. `changes` would miss a dropped field, which looks like a live default.
        if target.kind.is(&kinds::CRD) {
            if let Some(refused) = self.check_schema(&found, &object).await? {
                return Ok(refused);
            }
            if self.must_migrate(target, &found.object, &object) {
                storage_versions::migrate(&found.object, &object, &self.context.reader, &self.writer).await?;
                return Ok(Done { is_preliminary: true, ..Done::new(Settled::Done, None) });
            }
        }
        let unchanged = version.clone();
        if let Some(preparation) = preparation {
            let prepared: Summary = self.writer.patch(target, &preparation).await?;
            version = prepared.metadata.resource_version.unwrap_or_default();
        }
        let summary: Summary =
            self.writer.apply(target, &mut object, Precondition::Unchanged(&version)).await?;
        if is_contested && summary.metadata.resource_version.as_ref() != Some(&unchanged) {
            self.count_repair(target);
        }
        Ok(Done::new(Settled::Present, summary))
    }

    async fn recreate(
        &mut self,
        target: &Target,
        mut plan: Box<Recreation>,
        found: Found,
    ) -> Result<Done, Setback> {
        if let Some(attempt) = plan.attempt.take() {
            return self.update(target, attempt, found).await;
        }
        self.validate(target, &plan).await?;
        tracing::info!(%target, field = plan.field, "recreating an object, since an immutable field changes");
        let is_gone = self.delete_for_recreation(target, &found, plan.keeps_pods).await?;
        self.state.recreations.insert(target.id(), plan);
        self.state.verdicts.remove(&target.id());
        if is_gone { self.create(target, Value::Null).await } else { Ok(terminating(None)) }
    }

    /// A create is validated before its name is found to be taken, so a conflict means that it would work.
    async fn validate(&self, target: &Target, recreation: &Recreation) -> Result<(), Setback> {
        match self.writer.dry_run().create::<IgnoredAny>(target, &recreation.object).await {
            Err(error) if !error.is_conflict() => Err(self.refusal(target, error)),
            _ => Ok(()),
        }
    }

    /// The objects under a CRD may have changed since its revision was checked, by any amount of time.
    async fn check_schema(&mut self, found: &Found, new: &Value) -> Result<Option<Done>, Setback> {
        let enforcement = match self.family.extension.as_ref().map(|it| it.spec.crd_enforcement()) {
            _ if !self.revision.is_generated() => return Ok(None),
            Some(CrdEnforcement::None) => return Ok(None),
            // What Strict asks of an upgrade was settled when the revision was made.
            _ => CrdEnforcement::StoredData,
        };
        let suspects = self.state.suspects.entry(found.summary.name_any()).or_default();
        let findings = crd::check(&found.object, new, enforcement, suspects, &self.context.reader).await?;
        *suspects = crd::suspects(&findings);
        Ok(crd::refusal(&findings, enforcement).map(|message| {
            // What runs is not held up by a repair that can't be made.
            let (settled, pause) = match self.revision.has_succeeded() {
                true => (Settled::Unrepaired(format!("is not repaired: {message}")), Duration::from_secs(60)),
                false => (Settled::Refused(Setback::Refused(message)), Duration::from_secs(2)),
            };
            Done { expires: Some(Instant::now() + pause), ..Done::new(settled, found.summary.clone()) }
        }))
    }

    fn must_migrate(&self, target: &Target, live: &Value, new: &Value) -> bool {
        target.kind.is(&kinds::CRD)
            && self.revision.is_generated()
            && Definition::new(live).must_migrate_for(&Definition::new(new))
    }

    fn postponed(
        &self,
        target: &Target,
        changes: &[olm_plan::fate::Change],
        summary: Option<&Summary>,
    ) -> Option<Done> {
        let until = self.state.contentions.get(&target.id())?.postponed_until(Instant::now())?;
        Some(Done {
            expires: Some(until),
            ..Done::new(Settled::Unrepaired(contention::describe(changes)), summary.cloned())
        })
    }

    fn count_repair(&mut self, target: &Target) {
        let earlier = self.state.contentions.get(&target.id()).copied();
        self.state.contentions.insert(target.id(), Contention::after_repair(earlier, Instant::now()));
    }

    /// Of a shared object, the holder is first told what we want it to become.
    async fn refuse(&self, target: &Target, refusal: Refusal) -> Result<Setback, Error> {
        if let Refusal::Shared { patch: Some(patch), .. } = &refusal {
            self.writer.patch::<IgnoredAny>(target, patch).await?;
        }
        let message = format!("{target} {refusal}");
        Ok(if matches!(refusal, Refusal::Collision(_)) {
            Setback::Collision(message)
        } else {
            Setback::Refused(message)
        })
    }

    fn refusal(&self, target: &Target, error: Error) -> Setback {
        if error.lacks_namespace() {
            return Setback::NoNamespace(target.namespace.clone());
        }
        let confidential = target.kind.is(&kinds::SECRET) || self.revision.is_confidential();
        Setback::Request(if confidential { error.without_values() } else { error })
    }
}

fn terminating(summary: Option<Summary>) -> Done {
    let settled = Settled::Unready("it is being deleted, and will be recreated".into());
    Done { expires: Some(Instant::now() + Duration::from_secs(2)), ..Done::new(settled, summary) }
}
