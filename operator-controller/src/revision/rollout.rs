//! Applies a revision's phases in order, each once what it depends on is ready.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use olm_api::extension::DataPolicy;
use olm_bundle::{HOOK_PHASES, RESOURCES_PHASE};
use olm_cluster::{Definition, Id, Propagation, Target, is_built_in, kinds};
use olm_plan::fate::{Fate, disposal};
use olm_plan::{Entry, Outline, Placement, access, readiness};
use serde_json::Value;

use super::pass::{Pass, Settled};
use super::setback::Setback;
use super::settle::Found;
use crate::action::gate::Hold;
use crate::cache::Summary;

/// A CRD that discovery lacks for longer than this serves no version.
const DISCOVERY_TIME: Duration = Duration::from_secs(60);

/// How far a rollout came.
#[derive(Default)]
pub struct Progress {
    /// What is not ready. Empty once all phases are.
    pub waiting_for: Vec<Unready>,
    /// Objects whose kind the cluster doesn't serve, grants without their namespace, and hooks for other events.
    pub omitted: Vec<String>,
    /// Objects that are not repaired for now.
    pub warnings: Vec<String>,
    /// Whether something is waited for that no watch tells of.
    pub must_poll: bool,
    /// Whether a grant waits for its namespace, which no watch tells of either.
    pub awaits_namespace: bool,
    /// The action that a revision whose objects are ready waits for.
    pub hold: Option<Hold>,
}

pub struct Unready {
    pub target: Target,
    pub failure: String,
    /// Whether the phases after its own wait for it.
    holds_up: bool,
}

impl Pass<'_> {
    /// `taken` holds the objects that later revisions have reached in this pass, and gains ours.
    pub async fn roll_out(&mut self, taken: &mut HashSet<Id>) -> Result<Progress, Setback> {
        let outline = self.outline().await?;
        self.follow_bindings(&outline).await;
        let mut departing = Vec::new();
        let result = self.apply_phases(&outline, taken, &mut departing).await;
        for copy in &departing {
            self.withdraw(copy, taken).await?;
        }
        taken.extend(self.state.displaced.iter().cloned());
        if let Err(Setback::NoNamespace(name)) = &result {
            // No watch tells when the install namespace goes, and the revision may be the one to make it.
            self.state.verdicts.remove(&kinds::NAMESPACE.object("", name).id());
            self.withdraw_interceptors(&outline).await?;
        }
        if result
            .as_ref()
            .is_ok_and(|progress| progress.waiting_for.is_empty() && progress.warnings.is_empty())
        {
            self.state.published = true;
        } else if self.revision.has_succeeded() {
            self.publish_authorities(&outline).await?;
        }
        result
    }

    /// Judges a revision that has succeeded, and writes nothing. What was left out stays so.
    pub async fn inspect(&self, outline: &Outline) -> Result<Progress, Setback> {
        let omitted = self.revision.status.iter().flat_map(|status| status.omitted.clone()).collect();
        let mut progress = Progress { omitted, ..Progress::default() };
        let lasting = outline.entries().filter(|entry| !entry.is_transient && !entry.is_idle);
        let targets = lasting.filter_map(|entry| entry.target(&self.apis));
        for target in
            targets.filter(|target| readiness::is_judged(self.revision, &target.kind)).collect::<Vec<_>>()
        {
            let summary = match self.context.managed.get(&target) {
                None => self.context.reader.get(&target).await?.map(Arc::new),
                cached => cached,
            };
            // A Job or a Pod is absent once its TTL has passed.
            let may_be_absent = target.kind.is(&kinds::JOB) || target.kind.is(&kinds::POD);
            if summary.is_some() || !may_be_absent {
                let failure = self.judge(&target, summary.as_deref()).await?;
                progress.waiting_for.extend(failure.map(|failure| Unready {
                    target,
                    failure,
                    holds_up: false,
                }));
            }
        }
        Ok(progress)
    }

    async fn apply_phases(
        &mut self,
        outline: &Outline,
        taken: &mut HashSet<Id>,
        departing: &mut Vec<Target>,
    ) -> Result<Progress, Setback> {
        let mut progress = Progress { omitted: self.omissions(outline)?, ..Progress::default() };
        // A custom resource may need its operator's webhook, or its API, from a later phase.
        let mut deferred = None;
        let phases = &self.revision.spec.phases;
        for (index, (phase, entries)) in phases.iter().zip(&outline.phases).enumerate() {
            if phase.name == RESOURCES_PHASE
                && self.revision.is_generated()
                && progress.waiting_for.iter().any(|unready| unready.target.kind.is_workload())
            {
                continue;
            }
            if entries.iter().any(Entry::lists_namespaces) {
                self.follow_selector(outline, taken, &mut progress, departing).await?;
            }
            if !entries.iter().any(|entry| entry.kind == kinds::NAMESPACE.name) {
                self.issue_certificates(outline).await?;
            }
            let objects = self.placed(entries, outline, &mut progress, &mut deferred).await?;
            self.rehearse_phase(&objects, outline).await.map_err(|it| it.in_phase(&phase.name))?;
            let mut setback: Option<Setback> = None;
            for (entry, target) in objects {
                let is_custom = self.revision.is_generated() && target.kind.is_custom();
                let waiting = progress.waiting_for.len();
                // One broken object doesn't keep its neighbours from being repaired.
                match self.apply(entry, target, &phase.name, outline, taken, &mut progress).await {
                    Ok(()) => {}
                    Err(failed @ Setback::Request(_)) if is_custom => _ = deferred.get_or_insert(failed),
                    Err(next) => {
                        setback = Some(if let Some(first) = setback { first.and(next) } else { next })
                    }
                }
                // A hook begins when the one before it has ended.
                let is_running = setback.is_some() || progress.waiting_for.len() > waiting;
                if is_running && entry.runs_once && HOOK_PHASES.contains(&phase.name.as_str()) {
                    break;
                }
            }
            setback.map_or(Ok(()), |setback| Err(setback.in_phase(&phase.name)))?;
            // A stored revision may have a phase in parts, such as `deploy-2`, which don't wait for each other.
            let stem =
                |name: &'_ str| name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-').to_owned();
            let goes_on = self.revision.is_generated()
                && phases.get(index + 1).is_some_and(|next| stem(&next.name) == stem(&phase.name));
            if !goes_on && progress.waiting_for.iter().any(|unready| unready.holds_up) {
                break;
            }
        }
        progress.must_poll |= deferred.is_some();
        deferred.filter(|_| progress.waiting_for.is_empty()).map_or(Ok(progress), Err)
    }

    /// What waits for its API in the background. One of Kubernetes' own kinds that isn't served stops a new
    /// revision before its first write, since its predecessor would be torn down with nothing in its place.
    fn omissions(&self, outline: &Outline) -> Result<Vec<String>, Setback> {
        let mut omitted = Vec::new();
        for entry in outline.entries() {
            match outline.place(entry, self.revision, &self.apis) {
                Placement::Unserved
                    if self.revision.is_generated() && is_built_in(entry.group()) && !entry.is_idle =>
                {
                    if !self.revision.has_succeeded() {
                        return Err(unserved(entry));
                    }
                    omitted.push(entry.omission());
                }
                Placement::Omitted => omitted.push(entry.omission()),
                _ => {}
            }
        }
        Ok(omitted)
    }

    /// The objects of a phase that can be applied now, with the names that they have.
    async fn placed<'e>(
        &self,
        entries: &'e [Entry],
        outline: &Outline,
        progress: &mut Progress,
        deferred: &mut Option<Setback>,
    ) -> Result<Vec<(&'e Entry, Target)>, Setback> {
        let mut objects = Vec::new();
        for entry in entries {
            match outline.place(entry, self.revision, &self.apis) {
                Placement::Unserved if !self.revision.is_generated() => return Err(unserved(entry)),
                Placement::Unserved | Placement::Omitted if self.is_being_discovered(entry) => {
                    let (target, failure) = (entry.presumed_target(), "its API is about to be served".into());
                    progress.waiting_for.push(Unready { target, failure, holds_up: false });
                    progress.must_poll = true;
                }
                Placement::Unserved if !is_built_in(entry.group()) => {
                    _ = deferred.get_or_insert(unserved(entry))
                }
                Placement::Unserved => {
                    let workload =
                        entry.whereabouts(&self.apis).filter(|it| it.kind.is_workload() && !entry.is_idle);
                    if let Some(target) = workload.filter(|it| self.context.managed.get(it).is_none()) {
                        let failure = unserved(entry).to_string();
                        progress.waiting_for.push(Unready { target, failure, holds_up: false });
                    }
                }
                Placement::Omitted => {}
                Placement::At(target) if self.is_homeless_grant(&target).await? => {
                    progress.omitted.push(format!("{target}: left out until its namespace exists"));
                    progress.awaits_namespace = true;
                }
                Placement::At(target) => {
                    objects.push((entry, self.existing_alias(&target, outline).await.unwrap_or(target)))
                }
            }
        }
        Ok(objects)
    }

    /// Discovery trails a new CRD by some seconds. Meanwhile its objects are neither errors, nor left out of a
    /// revision that would then count as ready.
    fn is_being_discovered(&self, entry: &Entry) -> bool {
        !self.revision.has_succeeded()
            && self.revision.age() < DISCOVERY_TIME
            && entry.whereabouts(&self.apis).is_none()
            && self
                .context
                .managed
                .of(&kinds::CRD)
                .all()
                .iter()
                .any(|it| it.defines(entry.group(), &entry.kind))
    }

    /// The alias of an object, if it has taken that.
    pub async fn existing_alias(&self, target: &Target, outline: &Outline) -> Option<Target> {
        let alias = outline.alias(target, &self.family.name)?;
        self.context.managed.of(&alias.kind).listed().await;
        self.context.managed.get(&alias).is_some().then_some(alias)
    }

    /// A tenant's namespace may come and go, and the operator doesn't depend on it.
    async fn is_homeless_grant(&self, target: &Target) -> Result<bool, Setback> {
        if !self.revision.is_generated()
            || !access::is_grant(target)
            || self.context.managed.get(target).is_some()
        {
            return Ok(false);
        }
        let home: Option<Summary> =
            self.context.reader.get(&kinds::NAMESPACE.object("", &target.namespace)).await?;
        Ok(home.is_none_or(|home| home.metadata.deletion_timestamp.is_some()))
    }

    /// A phase that changes something that runs is tried out first, so that it isn't left half applied.
    async fn rehearse_phase(
        &mut self,
        objects: &[(&Entry, Target)],
        outline: &Outline,
    ) -> Result<(), Setback> {
        let first_install = self.revision.is_generated() && self.family.history.installed().is_none();
        let pending: Vec<_> = objects.iter().filter(|(_, target)| self.verdict(target).is_none()).collect();
        if first_install || self.revision.has_succeeded() || pending.len() < 2 {
            return Ok(());
        }
        // A dry run doesn't create the namespace that its neighbours need.
        let brings_namespace = objects.iter().any(|(_, target)| target.kind.is(&kinds::NAMESPACE));
        for (entry, target) in pending {
            let wanted = self.wanted(entry, target, outline).await?;
            match self.rehearse(wanted).await {
                Err(Setback::NoNamespace(_)) if brings_namespace => {}
                Err(Setback::Collision(_)) if outline.alias(target, &self.family.name).is_some() => {}
                // The running operator's webhook may refuse what only its successor accepts.
                Err(Setback::Request(_)) if self.revision.is_generated() && target.kind.is_custom() => {}
                result => result?,
            }
        }
        Ok(())
    }

    /// Settles one object, and adds to `progress` what there is to say about it.
    pub async fn apply(
        &mut self,
        entry: &Entry,
        mut target: Target,
        phase: &str,
        outline: &Outline,
        taken: &mut HashSet<Id>,
        progress: &mut Progress,
    ) -> Result<(), Setback> {
        if target.kind.namespaced && target.namespace.is_empty() {
            return Err(Setback::Refused(format!("{target} is not valid: it needs a namespace")));
        }
        let is_spent = entry.is_transient && self.revision.has_succeeded();
        let verdict = self.verdict(&target).filter(|(it, _)| !(is_spent && matches!(it, Settled::Present)));
        let (settled, summary) = match verdict {
            _ if !taken.insert(target.id()) => match self.context.managed.get(&target) {
                // How a later revision's Job ends is that revision's news.
                Some(summary) if !entry.runs_once => (Settled::Present, Some(summary)),
                _ => return Ok(()),
            },
            Some(verdict) => verdict,
            None => {
                let wanted = self.wanted(entry, &target, outline).await?;
                let alias = outline.alias(&target, &self.family.name).filter(|_| target.name == entry.name);
                match (self.settle(wanted).await, alias) {
                    (Err(Setback::Collision(_)), Some(alias)) => {
                        target = alias;
                        let wanted = self.wanted(entry, &target, outline).await?;
                        self.settle(wanted).await?
                    }
                    (settled, _) => settled?,
                }
            }
        };
        let (failure, holds_up) = match settled {
            Settled::Done => return Ok(()),
            Settled::Refused(setback) => return Err(setback),
            Settled::Omitted(line) => {
                progress.omitted.push(line);
                return Ok(());
            }
            Settled::Unready(failure) => {
                progress.must_poll = true;
                (Some(failure), !target.kind.is_workload() || self.holds_up(&target, phase, outline))
            }
            Settled::Present | Settled::Unrepaired(_) => {
                if let Settled::Unrepaired(warning) = settled {
                    progress.warnings.push(format!("{target} {warning}"));
                }
                (self.judge(&target, summary.as_deref()).await?, self.holds_up(&target, phase, outline))
            }
        };
        if target.kind.is(&kinds::CRD) && summary.is_some_and(|it| it.lacks_its_names()) {
            self.make_way_for(&target, outline).await?;
        }
        progress.waiting_for.extend(failure.map(|failure| Unready { target, failure, holds_up }));
        Ok(())
    }

    /// No phase of an extension waits for what only a later one can cause: a claim for its pod, a certificate for
    /// its issuer, or a workload for its webhook configuration. But a bundle's webhooks wait for their server, since
    /// the controller has given that all that it needs.
    fn holds_up(&self, target: &Target, phase: &str, outline: &Outline) -> bool {
        !self.revision.is_generated()
            || target.kind.is(&kinds::CRD)
            || target.kind.is(&kinds::NAMESPACE)
            || target.kind.is_workload() && (outline.is_bundle || phase.starts_with(HOOK_PHASES[0]))
    }

    /// Why an object is not ready, if it isn't.
    async fn judge(&self, target: &Target, summary: Option<&Summary>) -> Result<Option<String>, Setback> {
        let (revision, reader) = (self.revision, &self.context.reader);
        let object = match summary {
            _ if !readiness::is_judged(revision, &target.kind) => return Ok(None),
            None => return Ok(Some("it is missing".into())),
            Some(_) if readiness::needs_whole_object(revision, &target.kind) => {
                reader.get(target).await?.unwrap_or_default()
            }
            Some(summary) => summary.for_readiness(),
        };
        let failure = readiness::failure(revision, &target.kind, &object);
        let may_wait = failure.is_some() && revision.is_generated() && target.kind.is(&kinds::VOLUME_CLAIM);
        Ok(if may_wait && readiness::waits_for_consumer(target, reader).await? { None } else { failure })
    }

    /// A CRD is not served while the one that it succeeds under another name has its kind. That one would be torn
    /// down only after this revision has succeeded, so it goes now, if it holds nothing.
    async fn make_way_for(&mut self, new: &Target, outline: &Outline) -> Result<(), Setback> {
        let (context, wanted) =
            (self.context, outline.identities(&self.family.name, &self.apis).collect::<HashSet<_>>());
        let successor: Value = context.reader.get(new).await?.unwrap_or_default();
        for summary in context.managed.of(&kinds::CRD).group(&self.family.name) {
            let target = kinds::CRD.object_of(&summary.metadata);
            if wanted.contains(&target.id()) || !summary.ownership().is_held_by(self.family, self.revision) {
                continue;
            }
            let Some(Found { object, summary }) = context.reader.get(&target).await? else { continue };
            let old = Definition::new(&object);
            if !old.clashes_with(Definition::new(&successor)) {
                continue;
            }
            let is_empty = !old.has_instances(&context.reader).await?;
            if let Fate::Keep(data) = disposal(&kinds::CRD, &object, is_empty, DataPolicy::Keep) {
                return Err(Setback::Refused(format!(
                    "{new} needs a name that {target} has, which stays because {data}: save what you need, and delete it"
                )));
            }
            self.state.displaced.insert(target.id());
            self.writer.delete(&target, &summary.metadata, Propagation::Background).await?;
        }
        Ok(())
    }
}

fn unserved(entry: &Entry) -> Setback {
    Setback::Refused(format!("the cluster doesn't serve {} in {}", entry.kind, entry.api_version))
}
