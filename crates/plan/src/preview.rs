//! What the controller would do if an extension had some spec: its [`plan`], followed to the end of what needs
//! no one's help, with the fate of each object.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use kube::ResourceExt;
use olm_api::extension::{AvailableUpgrade, DependencyStatus, VersionNote};
use olm_api::{ClusterExtension, Revision};
use olm_bundle::Object;
use olm_cluster::storage::Content;
use olm_cluster::{Definition, Id, Target, kinds};
use olm_resolve::{Decision, Hold, NewExtension};
use serde::Serialize;

use crate::draft::objects_of;
use crate::fate::{Facts, Fate, Ownership, Reason, Refusal, Situation, fate};
use crate::offer::{added_permissions, itinerary};
use crate::{
    Draft, Family, Finding, Findings, Inputs, Outline, Placement, Plan, Reads, Snapshot, Step, Stop, plan,
};

/// What would follow from writing an extension.
#[derive(Debug)]
pub struct Preview {
    /// The installed version.
    pub from: Option<String>,
    /// The version that comes next, which the objects are of, and all else that resolution says.
    pub decision: Decision,
    /// The versions after that one, on the way to the one that was asked for.
    pub then: Vec<String>,
    /// An upgrade that stays held back.
    pub held: Option<AvailableUpgrade>,
    /// The extensions that it needs, on any step of the way.
    pub dependencies: Vec<Dependency>,
    /// The objects that change, in the order in which they do.
    pub objects: Vec<ObjectFate>,
    /// Whether they hold values from a Secret, and so must not be shown.
    pub confidential: bool,
    /// What it and its new dependencies would be allowed to do, on any step of the way, that it isn't now.
    pub added_permissions: Vec<String>,
    /// What the checks found.
    pub findings: Findings,
    /// Deprecations, newer versions that are passed over, and what is left out or waited for.
    pub notes: Vec<String>,
}

/// An extension that another needs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Dependency {
    /// Its name.
    pub name: String,
    /// Its package.
    pub package: String,
    /// The version that it would run.
    pub version: String,
    /// Its installed version, if it exists already.
    pub from: Option<String>,
}

/// A [`Fate`], for people.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Action {
    /// It is made.
    Create,
    /// It is changed in place.
    Change,
    /// Someone else's object is taken over.
    Adopt,
    /// It is deleted and made again.
    Recreate,
    /// Another extension has it too.
    Share,
    /// It is dropped, and goes.
    Delete,
    /// It is dropped, and stays.
    Keep,
    /// It stops the rollout.
    Refuse,
}

/// What would become of one object.
#[derive(Clone, Debug)]
pub struct ObjectFate {
    /// The object.
    pub target: Target,
    /// What is done.
    pub action: Action,
    /// Why, or with what consequence. Empty if that is plain.
    pub detail: String,
    /// Its manifest in the revision that holds it now.
    pub before: Option<Object>,
    /// Its manifest in the new revision.
    pub after: Option<Object>,
}

impl Preview {
    /// Whether the controller would refuse it, or be stopped halfway.
    pub fn is_refused(&self) -> bool {
        self.findings.all.iter().any(Finding::blocks)
    }
}

/// Works out what would follow from writing `desired`. Of an extension that exists, only the spec is taken.
pub async fn preview(
    desired: &ClusterExtension,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Preview, Stop> {
    let mut notes = Vec::new();
    let (extension, seen, plan) = settle(desired, seen, &mut notes, reads).await?;
    let Plan { decision, configuration, offer, step, .. } = plan;
    decision.problem.clone().map_or(Ok(()), Err)?;
    let (spec, version) = (&extension.spec, decision.release.version.to_string());
    let mut findings = Findings { enforcement: spec.crd_enforcement(), all: Vec::new() };
    let held = accept(offer, "the permissions that the waiting upgrade adds", &mut findings)?.flatten();
    let draft = match (step, &configuration) {
        (Ok(Step::Revise(draft)), _) => Ok(Some(*draft)),
        // The dependencies are installed first, by themselves.
        (Ok(Step::Waiting), Ok(configuration)) => {
            plan::draft(&decision, &Inputs::new(&decision.release, spec, configuration, &seen), &seen, reads)
                .await
                .map(Some)
        }
        (step, _) => step.map(|_| None),
    };
    let mut draft = accept(draft, "its objects and permissions", &mut findings)?.flatten();
    let way = itinerary(&extension, decision.path.last().unwrap_or(&version), None, &seen, reads).await;
    let mut added = Vec::new();
    if let Some((draft, configuration)) = draft.as_mut().zip(configuration.as_ref().ok()) {
        findings.all.append(&mut draft.findings.all);
        notes.extend(draft.provenance.left_out.iter().cloned());
        let found = added_permissions(&way, Some(draft), spec, configuration, &seen, reads).await;
        added = accept(found, "added permissions", &mut findings)?.unwrap_or_default();
    }
    let confidential = draft.as_ref().is_some_and(|draft| draft.provenance.confidential)
        || seen.family.history.active().any(Revision::is_confidential);
    let objects = match draft {
        Some(draft) => fates(draft, &extension, &seen, &mut findings, &mut notes, reads).await?,
        None => Vec::new(),
    };
    notes.extend(remarks(&decision));
    Ok(Preview {
        from: seen.family.installed_release().map(|release| release.version.to_string()),
        then: decision.path.iter().filter(|step| **step != version).cloned().collect(),
        held: held.map(|(upgrade, _)| upgrade).filter(|upgrade| !upgrade.approved),
        dependencies: dependencies(&decision, &way.dependencies, &seen),
        added_permissions: added,
        decision,
        objects,
        confidential,
        findings,
        notes,
    })
}

/// The plan that the controller ends up with, once it is resumed, has published its offer and, if nothing happens
/// until then, its maintenance window has opened.
async fn settle(
    desired: &ClusterExtension,
    seen: &Snapshot,
    notes: &mut Vec<String>,
    reads: &impl Reads,
) -> Result<(Arc<ClusterExtension>, Snapshot, Plan), Stop> {
    let mut extension = seen.family.extension.as_deref().unwrap_or(desired).clone();
    if extension.spec != desired.spec {
        extension.metadata.generation = extension.metadata.generation.map(|generation| generation + 1);
        extension.spec = desired.spec.clone();
    }
    if std::mem::take(&mut extension.spec.paused) {
        notes.push("it is paused: this is what happens once it is resumed".into());
    }
    let (mut compared, mut has_published) = (None, false);
    loop {
        let proposed = Arc::new(extension.clone());
        let seen = Snapshot { compared, ..seen.proposing(&proposed) };
        let plan = plan(&proposed, &seen, reads).await?;
        let offered = plan.offer.as_ref().ok().cloned().flatten();
        compared = offered.as_ref().map(|(_, comparison)| comparison.clone());
        let window =
            extension.spec.upgrade.as_mut().map(|upgrade| &mut upgrade.window).filter(|it| it.is_some());
        match (plan.decision.offer.as_ref().map(|offer| &offer.hold), window) {
            // Under `OnPermissionChange`, an offer without added permissions approves itself at the next pass.
            (Some(Hold::Approval), _) if !std::mem::replace(&mut has_published, true) => {
                extension.status.get_or_insert_default().available_upgrade =
                    offered.map(|(upgrade, _)| upgrade);
            }
            (Some(hold @ Hold::Window { .. }), Some(window))
                if matches!(plan.step, Ok(Step::Current { .. })) =>
            {
                notes.push(hold.to_string());
                *window = None;
            }
            _ => return Ok((proposed, seen, plan)),
        }
    }
}

/// What would stop the controller is a finding, and so is what only whoever previews can't reach.
fn accept<T>(
    result: Result<T, Stop>,
    what: &'static str,
    findings: &mut Findings,
) -> Result<Option<T>, Stop> {
    match findings.unless_inaccessible(what, result) {
        Err(stop) if !matches!(stop.cause(), Stop::Request(_)) => {
            findings.all.push(Finding::Stopped(stop.to_string()));
            Ok(None)
        }
        result => result,
    }
}

fn remarks(decision: &Decision) -> impl Iterator<Item = String> {
    let passed_over =
        |VersionNote { version, message }: &VersionNote| format!("{version} is passed over: {message}");
    (decision.deprecations.iter().filter_map(|it| Some(format!("deprecated: {}", it.summary()?))))
        .chain(decision.warnings.iter().cloned())
        .chain(decision.passed_over.iter().map(passed_over))
}

fn dependencies(decision: &Decision, later: &[NewExtension], seen: &Snapshot) -> Vec<Dependency> {
    let created = decision.create.iter().chain(later).map(|new| DependencyStatus {
        name: new.extension.name_any(),
        package: new.release.package.clone(),
        version: new.release.version.to_string(),
    });
    let mut listed = HashSet::new();
    let all =
        decision.dependencies.iter().cloned().chain(created).filter(|it| listed.insert(it.name.clone()));
    let installed = |name: &str| Some(seen.members.get(name)?.installed.as_ref()?.version.to_string());
    all.map(|DependencyStatus { name, package, version }| Dependency {
        from: installed(&name),
        name,
        package,
        version,
    })
    .collect()
}

/// An object of the revisions in force, as each of them ships it, newest first.
type Shipped = (Target, Vec<(Revision, serde_json::Value)>);

/// Packs the draft as the controller would, and asks for the fate of each object that it or a revision in force has.
async fn fates(
    draft: Draft,
    extension: &ClusterExtension,
    seen: &Snapshot,
    findings: &mut Findings,
    notes: &mut Vec<String>,
    reads: &impl Reads,
) -> Result<Vec<ObjectFate>, Stop> {
    let (home, inherited) = (&seen.settings.namespace, draft.handovers.clone());
    let Some((set, secrets)) = accept(draft.pack(extension, seen.family.next_number(), home), "", findings)?
    else {
        return Ok(Vec::new());
    };
    let revision = Revision::from(set);
    let content = Content::assemble(&revision, home, &secrets)?;
    let outline = Outline::of(&revision, &content).map_err(|error| Stop::Blocked(error.to_string()));
    let Some(outline) = accept(outline, "", findings)? else { return Ok(Vec::new()) };
    let history = seen.family.history.iter().chain([&revision]).cloned().collect();
    let trial = Trial { family: Family { history, ..seen.family.clone() }, revision, outline, inherited };
    let found = async {
        let mut earlier = shipped(seen, reads).await?;
        let mut fates = trial.of_wanted(&content, &mut earlier, seen, notes, reads).await?;
        let missing = missing_namespaces(&fates, &extension.spec.namespace, reads).await?;
        let kept: HashSet<Id> = trial.outline.identities(&trial.family.name, &seen.apis).collect();
        for (target, manifests) in earlier.into_values().filter(|(target, _)| !kept.contains(&target.id())) {
            fates.extend(trial.of_dropped(target, manifests, reads).await?.map(|fate| (fate, None)));
        }
        Ok::<_, Stop>((fates, missing))
    };
    let Some((fates, missing)) =
        findings.unless_inaccessible("what becomes of existing objects", found.await)?
    else {
        let created = content.objects()?.into_iter().filter(|_| seen.family.history.newest().is_none());
        let fate =
            |it: Object| Some(ObjectFate::new(seen.apis.locate(&it)?, Action::Create, "", None, Some(it)));
        return Ok(created.filter_map(fate).collect());
    };
    findings.all.extend(missing.into_iter().map(Finding::MissingNamespace));
    let refused = fates.iter().filter_map(|(it, refusal)| Some((it.target.to_string(), refusal.clone()?)));
    findings.all.extend(refused.map(|(object, refusal)| Finding::Object { object, refusal }));
    Ok(fates.into_iter().map(|(fate, _)| fate).collect())
}

async fn shipped(seen: &Snapshot, reads: &impl Reads) -> Result<BTreeMap<Id, Shipped>, Stop> {
    let mut all = BTreeMap::<_, Shipped>::new();
    for revision in seen.family.history.active() {
        for object in objects_of(revision, seen, reads).await? {
            let Some(kind) = seen.apis.find(object.group(), object.kind()) else { continue };
            let target = kind.locate(&object);
            all.entry(target.id())
                .or_insert((target, Vec::new()))
                .1
                .push((revision.clone(), object.into_value()));
        }
    }
    Ok(all)
}

/// The install namespace is the caller's to create, and a tenant's grant waits for its namespace in the background.
async fn missing_namespaces(
    fates: &[(ObjectFate, Option<Refusal>)],
    home: &str,
    reads: &impl Reads,
) -> Result<Vec<String>, Stop> {
    let created = fates.iter().filter(|(it, _)| it.action == Action::Create).map(|(it, _)| &it.target);
    let (brought, others): (Vec<_>, Vec<_>) = created.partition(|target| target.kind.is(&kinds::NAMESPACE));
    let mut known: HashSet<_> = brought.iter().map(|it| it.name.as_str()).chain(["", home]).collect();
    let mut missing = Vec::new();
    for target in others.into_iter().filter(|target| !crate::access::is_grant(target)) {
        if known.insert(&target.namespace) {
            let namespace = reads.object(&kinds::NAMESPACE.object("", &target.namespace)).await?;
            let is_missing = namespace.is_none_or(|it| !it["metadata"]["deletionTimestamp"].is_null());
            missing.extend(is_missing.then(|| target.namespace.clone()));
        }
    }
    Ok(missing)
}

/// A revision that is not written, in the family that it would join.
struct Trial {
    revision: Revision,
    family: Family,
    outline: Outline,
    /// The CRDs that their owners are asked to hand over before the revision is made.
    inherited: Vec<Target>,
}

impl Trial {
    async fn of_wanted(
        &self,
        content: &Content,
        earlier: &mut BTreeMap<Id, Shipped>,
        seen: &Snapshot,
        notes: &mut Vec<String>,
        reads: &impl Reads,
    ) -> Result<Vec<(ObjectFate, Option<Refusal>)>, Stop> {
        let mut fates = Vec::new();
        for entry in self.outline.entries() {
            let after = Object::from(content.phases[entry.position.0][entry.position.1].decode()?);
            let target = match self.outline.place(entry, &self.revision, &seen.apis) {
                Placement::At(target) => target,
                Placement::Omitted => {
                    notes.push(entry.omission());
                    continue;
                }
                // Its CRD comes first. If it is one of Kubernetes' own kinds, that is a finding already.
                Placement::Unserved => {
                    let kind = olm_cluster::Kind {
                        name: entry.kind.clone(),
                        ..olm_cluster::Kind::clone(&kinds::POD)
                    };
                    let target = Arc::new(kind).object(&entry.namespace, &entry.name);
                    fates.push((ObjectFate::new(target, Action::Create, "", None, Some(after)), None));
                    continue;
                }
            };
            let manifests = earlier.remove(&target.id()).map(|(_, manifests)| manifests).unwrap_or_default();
            let (target, live, fate) = self.decide(target, &after, &manifests, reads).await?;
            let before =
                holder(&manifests, live.as_ref()).map(|(_, manifest)| Object::from(manifest.clone()));
            let is_same = before.as_ref().is_some_and(|before| **before == *after);
            let (action, detail, refusal) = match fate {
                Fate::Create(_) | Fate::Leave(Reason::Terminating) => (Action::Create, String::new(), None),
                Fate::Update(update) if update.adopts => (Action::Adopt, overwritten(&update), None),
                Fate::Update(_) if !is_same => (Action::Change, String::new(), None),
                Fate::Recreate(it) if !is_same || it.attempt.is_none() => {
                    (Action::Recreate, format!("{} can't change in place", it.field), None)
                }
                Fate::Share { with: Some(other), patch: Some(_) } => {
                    (Action::Share, format!("{other:?} has it too"), None)
                }
                Fate::Share { with: None, patch: Some(_) } => (Action::Change, String::new(), None),
                Fate::Refuse(_) if self.inherited.contains(&target) => {
                    (Action::Adopt, "another extension hands it over".into(), None)
                }
                Fate::Refuse(refusal) => (Action::Refuse, format!("it {refusal}"), Some(refusal)),
                Fate::Leave(Reason::OtherEvent) => {
                    notes.push(format!("{target}: left out, as it is a hook for another event"));
                    continue;
                }
                _ => continue,
            };
            fates.push((ObjectFate::new(target, action, detail, before, Some(after)), refusal));
        }
        Ok(fates)
    }

    /// The fate of a wanted object under its own name or, if that is someone else's, under its alias.
    async fn decide(
        &self,
        target: Target,
        wanted: &Object,
        earlier: &[(Revision, serde_json::Value)],
        reads: &impl Reads,
    ) -> Result<(Target, Option<serde_json::Value>, Fate), Stop> {
        let mut alias = self.outline.alias(&target, &self.family.name);
        let mut target = target;
        loop {
            let live = reads.object(&target).await?;
            let facts = Facts { autoscaled: self.outline.is_autoscaled(&target), ..Facts::default() };
            let (revision, family, is_active) =
                (&self.revision, &self.family, &|name: &str| reads.is_active(name));
            let protection = revision.spec.collision_protection;
            let situation = Situation {
                target: &target,
                revision,
                family,
                protection,
                earlier,
                is_active,
                facts: &facts,
            };
            match (fate(Some((**wanted).clone()), live.as_ref(), &situation), alias.take()) {
                (Fate::Refuse(Refusal::Collision(_)), Some(alias)) => target = alias,
                (fate, _) => return Ok((target, live, fate)),
            }
        }
    }

    async fn of_dropped(
        &self,
        target: Target,
        manifests: Vec<(Revision, serde_json::Value)>,
        reads: &impl Reads,
    ) -> Result<Option<ObjectFate>, Stop> {
        let Some(live) = reads.object(&target).await? else { return Ok(None) };
        let Some((revision, before)) = holder(&manifests, Some(&live)) else { return Ok(None) };
        let empty = target.kind.is(&kinds::CRD)
            && match Definition::new(&live).has_instances(reads).await {
                Err(error) if error.is_forbidden() => return Err(error.into()),
                has => has.is_ok_and(|has| !has),
            };
        let (family, is_active) = (&self.family, &|name: &str| reads.is_active(name));
        let (protection, facts) = (revision.spec.collision_protection, &Facts { empty, ..Facts::default() });
        let situation =
            Situation { target: &target, revision, family, protection, earlier: &[], is_active, facts };
        let (action, detail) = match fate(None, Some(&live), &situation) {
            Fate::Delete => (Action::Delete, String::new()),
            Fate::Keep(data) => (Action::Keep, data.to_string()),
            Fate::Share { with: Some(other), .. } => (Action::Keep, format!("{other:?} needs it")),
            _ => return Ok(None),
        };
        Ok(Some(ObjectFate::new(target, action, detail, Some(before.clone().into()), None)))
    }
}

impl ObjectFate {
    fn new(
        target: Target,
        action: Action,
        detail: impl Into<String>,
        before: Option<Object>,
        after: Option<Object>,
    ) -> Self {
        Self { target, action, detail: detail.into(), before, after }
    }
}

/// The revision that wrote the live object last or, if that is none of these, the newest.
fn holder<'a>(
    manifests: &'a [(Revision, serde_json::Value)],
    live: Option<&serde_json::Value>,
) -> Option<&'a (Revision, serde_json::Value)> {
    let number = live.and_then(|live| Ownership::of(live).revision);
    manifests.iter().find(|(revision, _)| Some(revision.number()) == number).or(manifests.first())
}

fn overwritten(update: &crate::fate::Update) -> String {
    let is_others = |it: &&crate::fate::Change| {
        it.manager.is_some() && !it.field.starts_with("metadata.labels.app.kubernetes.io/managed-by")
    };
    let fields: Vec<_> = update.changes.iter().filter(is_others).map(|change| &change.field).collect();
    if fields.is_empty() {
        String::new()
    } else {
        format!("overwrites {}", olm_bundle::summarize(fields, 512))
    }
}
