//! What would become of each object, if a draft were rolled out.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use olm_api::{ClusterExtension, Revision};
use olm_bundle::Object;
use olm_cluster::storage::{Content, Unreadable};
use olm_cluster::{Definition, Id, Kind, Target, is_built_in, kinds};
use serde::Serialize;
use serde_json::Value;

use super::accept;
use crate::fate::{Change, Facts, Fate, Ownership, Reason, Refusal, Situation, Update, fate};
use crate::{Draft, Entry, Family, Finding, Findings, Outline, Placement, Reads, Snapshot, Stop, selection};

const EXISTING: &str = "what becomes of existing objects";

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
    /// If it is adopted, the fields that change.
    pub changes: Vec<Change>,
    /// Its manifest in the revision that holds it now.
    pub before: Option<Object>,
    /// Its manifest in the new revision.
    pub after: Option<Object>,
}

/// An object as each revision in force ships it, newest first.
type Manifests = Vec<(Revision, Value)>;

/// Packs the draft as the controller would, and asks for the fate of each object that it or a revision in force has.
pub(super) async fn fates(
    draft: Draft,
    extension: &ClusterExtension,
    seen: &Snapshot,
    findings: &mut Findings,
    notes: &mut Vec<String>,
    reads: &impl Reads,
) -> Result<Vec<ObjectFate>, Stop> {
    let trial = Trial::of(draft, extension, seen, reads).await;
    let Some(trial) = accept(trial, EXISTING, findings)? else { return Ok(Vec::new()) };
    let mut fates = Vec::new();
    for entry in trial.outline.entries() {
        match trial.outline.place(entry, &trial.revision, &seen.apis) {
            Placement::Omitted => notes.push(entry.omission()),
            _ if entry.is_idle => {
                notes.push(format!(
                    "{} {}: left out, as it is a hook for another event",
                    entry.kind, entry.name
                ));
            }
            _ => fates.extend(trial.of_entry(entry, findings).await?),
        }
    }
    for secret in trial.outline.certificates.iter().map(|it| &it.secret) {
        if !trial.earlier.contains_key(&secret.id()) {
            fates.push(ObjectFate::new(secret, Action::Create, "a serving certificate"));
        }
    }
    let missing = missing_namespaces(&fates, reads).await;
    let missing = findings.unless_inaccessible("whether its namespaces exist", missing)?;
    findings.all.extend(missing.into_iter().flatten().map(Finding::MissingNamespace));

    let wanted: HashSet<Id> = trial.outline.identities(&trial.family.name, &seen.apis).collect();
    for (target, manifests) in trial.earlier.values().filter(|(target, _)| !wanted.contains(&target.id())) {
        match findings.unless_inaccessible(EXISTING, trial.of_dropped(target, manifests).await)? {
            Some(fate) => fates.extend(fate),
            None => notes.push(format!("{target} is dropped, and goes unless it holds data")),
        }
    }
    Ok(fates)
}

/// A draft as the newest revision of its family.
struct Trial<'a, R> {
    revision: Revision,
    content: Content,
    outline: Outline,
    family: Family,
    /// What the revisions in force may have on the cluster.
    earlier: BTreeMap<Id, (Target, Manifests)>,
    /// The CRDs that their owners are asked to hand over before the revision is made.
    inherited: Vec<Target>,
    /// The kinds that its own CRDs define.
    defined: Vec<Arc<Kind>>,
    seen: &'a Snapshot,
    reads: &'a R,
}

impl<'a, R: Reads> Trial<'a, R> {
    async fn of(
        mut draft: Draft,
        extension: &ClusterExtension,
        seen: &'a Snapshot,
        reads: &'a R,
    ) -> Result<Self, Stop> {
        let (home, inherited) = (&seen.settings.namespace, draft.handovers.clone());
        let defined = draft.crds().map(|crd| Definition::new(crd)).map(|it| it.kind(it.storage())).collect();
        draft.objects = selection::expanded(&draft.objects, reads).await?;
        let (set, secrets) = draft.pack(extension, seen.family.next_number(), home)?;
        let revision = Revision::from(set);
        let content = Content::assemble(&revision, home, &secrets)?;
        let outline = outline(&revision, &content)?;
        let history = seen.family.history.iter().chain([&revision]).cloned().collect();
        let (family, earlier) = (Family { history, ..seen.family.clone() }, shipped(seen, reads).await?);
        Ok(Self { revision, content, outline, family, earlier, inherited, defined, seen, reads })
    }

    /// `None` if nothing that a user would call a change is written.
    async fn of_entry(&self, entry: &Entry, findings: &mut Findings) -> Result<Option<ObjectFate>, Stop> {
        let after = decode(&self.content, entry)?;
        let own_kind = self.defined.iter().find(|it| it.group == entry.group() && it.name == entry.kind);
        let target = match (entry.target(&self.seen.apis), own_kind) {
            (Some(target), _) => target,
            // Its CRD comes first. The object may exist already, at another version.
            (None, Some(kind)) => entry
                .whereabouts(&self.seen.apis)
                .unwrap_or_else(|| kind.object(&entry.namespace, &entry.name)),
            // The draft's own checks report Kubernetes' kinds.
            (None, None) => {
                let (object, api_version) =
                    (format!("{} {}", entry.kind, entry.name), entry.api_version.clone());
                findings.all.extend(
                    (!is_built_in(entry.group())).then_some(Finding::Unserved { object, api_version }),
                );
                return Ok(None);
            }
        };
        let manifests = self.earlier.get(&target.id()).map_or(&[][..], |(_, manifests)| manifests);
        let decided =
            findings.unless_inaccessible(EXISTING, self.decide(&target, &after, manifests).await)?;
        let live = decided.as_ref().and_then(|(_, live, _)| live.as_ref());
        let before = holder(manifests, live).map(|(_, manifest)| manifest);
        let is_same = before == Some(&after);
        let fate = match decided {
            Some((target, _, fate)) => self.in_words(&target, fate, is_same, findings),
            None if is_same => None,
            None => Some(ObjectFate::new(&target, before.map_or(Action::Create, |_| Action::Change), "")),
        };
        Ok(fate.map(|it| ObjectFate {
            before: before.cloned().map(Object::from),
            after: Some(after.into()),
            ..it
        }))
    }

    /// `is_same` is whether the manifest stays as it is, so that a write only records the new revision.
    fn in_words(
        &self,
        target: &Target,
        fate: Fate,
        is_same: bool,
        findings: &mut Findings,
    ) -> Option<ObjectFate> {
        let (action, detail) = match fate {
            Fate::Create(_) | Fate::Leave(Reason::Terminating) => (Action::Create, String::new()),
            Fate::Update(update) if update.adopts => {
                let adopted = ObjectFate::new(target, Action::Adopt, overwritten(&update));
                return Some(ObjectFate { changes: update.changes, ..adopted });
            }
            Fate::Update(_) | Fate::Share { with: None, patch: Some(_) } if !is_same => {
                (Action::Change, String::new())
            }
            Fate::Recreate(it) if !is_same || it.attempt.is_none() => {
                (Action::Recreate, format!("{} can't change in place", it.field))
            }
            Fate::Share { with: Some(other), patch: Some(_) } => {
                (Action::Share, format!("{other:?} has it too"))
            }
            Fate::Refuse(_) if self.inherited.contains(target) => {
                (Action::Adopt, "another extension hands it over".into())
            }
            Fate::Refuse(refusal) => {
                findings.all.push(Finding::Object { object: target.to_string(), refusal });
                (Action::Refuse, String::new())
            }
            _ => return None,
        };
        Some(ObjectFate::new(target, action, detail))
    }

    /// The fate of a wanted object under its own name or, if that is someone else's, under its alias.
    async fn decide(
        &self,
        target: &Target,
        wanted: &Value,
        earlier: &[(Revision, Value)],
    ) -> Result<(Target, Option<Value>, Fate), Stop> {
        let (mut target, mut alias) = (target.clone(), self.outline.alias(target, &self.family.name));
        loop {
            let live = self.reads.object(&target).await?;
            let facts = Facts { autoscaled: self.outline.is_autoscaled(&target), ..Facts::default() };
            let fate = self.fate(&target, &self.revision, (Some(wanted), live.as_ref()), earlier, &facts);
            match (fate, alias.take()) {
                (Fate::Refuse(Refusal::Collision(_)), Some(alias)) => target = alias,
                (fate, _) => return Ok((target, live, fate)),
            }
        }
    }

    async fn of_dropped(&self, target: &Target, manifests: &Manifests) -> Result<Option<ObjectFate>, Stop> {
        let Some(live) = self.reads.object(target).await? else { return Ok(None) };
        let Some((revision, _)) = holder(manifests, Some(&live)) else { return Ok(None) };
        let empty = target.kind.is(&kinds::CRD)
            && match Definition::new(&live).has_instances(self.reads).await {
                Err(error) if error.is_forbidden() => return Err(error.into()),
                has => has.is_ok_and(|has| !has),
            };
        let issued = manifests.iter().all(|(_, manifest)| manifest.is_null());
        let facts = Facts { empty, issued, ..Facts::default() };
        let (action, detail) = match self.fate(target, revision, (None, Some(&live)), &[], &facts) {
            Fate::Delete => (Action::Delete, String::new()),
            Fate::Keep(data) => (Action::Keep, data.to_string()),
            Fate::Share { with: Some(other), .. } => (Action::Keep, format!("{other:?} needs it")),
            _ => return Ok(None),
        };
        Ok(Some(ObjectFate::new(target, action, detail)))
    }

    fn fate(
        &self,
        target: &Target,
        revision: &Revision,
        (wanted, live): (Option<&Value>, Option<&Value>),
        earlier: &[(Revision, Value)],
        facts: &Facts,
    ) -> Fate {
        let (family, is_active) = (&self.family, &|name: &str| self.reads.is_active(name));
        let protection = revision.spec.collision_protection;
        fate(
            wanted.cloned(),
            live,
            &Situation { target, revision, family, protection, earlier, is_active, facts },
        )
    }
}

impl ObjectFate {
    fn new(target: &Target, action: Action, detail: impl Into<String>) -> Self {
        Self {
            target: target.clone(),
            action,
            detail: detail.into(),
            changes: Vec::new(),
            before: None,
            after: None,
        }
    }
}

fn outline(revision: &Revision, content: &Content) -> Result<Outline, Stop> {
    Outline::of(revision, content).map_err(|error| Stop::Blocked(error.to_string()))
}

fn decode(content: &Content, entry: &Entry) -> Result<Value, Stop> {
    Ok(content.phases[entry.position.0][entry.position.1].decode()?)
}

/// The objects of the revisions in force, under their aliases too. A serving certificate's manifest is null.
async fn shipped(seen: &Snapshot, reads: &impl Reads) -> Result<BTreeMap<Id, (Target, Manifests)>, Stop> {
    let mut all = BTreeMap::<_, (_, Manifests)>::new();
    for revision in seen.family.history.active() {
        let content = match Content::load(revision, &seen.settings.namespace, reads).await {
            // A revision that has lost its Secrets doesn't keep its successor out.
            Err(Unreadable::NoSecret(_)) => continue,
            content => content?,
        };
        let outline = outline(revision, &content)?;
        let mut add = |target: Target, manifest: Value| {
            all.entry(target.id()).or_insert((target, Vec::new())).1.push((revision.clone(), manifest));
        };
        for object in selection::expanded(&content.objects()?, reads).await? {
            let served = || Some(seen.apis.find(object.group(), object.kind())?.locate(&object));
            let Some(target) = seen.apis.locate(&object).or_else(served) else { continue };
            for target in outline.alias(&target, &seen.family.name).into_iter().chain([target]) {
                add(target, Value::clone(&object));
            }
        }
        outline.certificates.iter().for_each(|it| add(it.secret.clone(), Value::Null));
    }
    Ok(all)
}

/// The namespaces that new objects need and don't bring. A tenant's grant waits for its own in the background.
async fn missing_namespaces(fates: &[ObjectFate], reads: &impl Reads) -> Result<Vec<String>, Stop> {
    let created = fates.iter().filter(|it| it.action == Action::Create).map(|it| &it.target);
    let (brought, others): (Vec<_>, Vec<_>) = created.partition(|target| target.kind.is(&kinds::NAMESPACE));
    let mut known: HashSet<_> = brought.iter().map(|it| it.name.as_str()).chain([""]).collect();
    let mut missing = Vec::new();
    for target in others {
        if !crate::access::is_grant(target) && known.insert(&target.namespace) {
            let namespace = reads.object(&kinds::NAMESPACE.object("", &target.namespace)).await?;
            let is_missing = namespace.is_none_or(|it| !it["metadata"]["deletionTimestamp"].is_null());
            missing.extend(is_missing.then(|| target.namespace.clone()));
        }
    }
    Ok(missing)
}

/// The revision that wrote the live object last or, if that is none of these, the newest.
fn holder<'a>(manifests: &'a [(Revision, Value)], live: Option<&Value>) -> Option<&'a (Revision, Value)> {
    let number = live.and_then(|live| Ownership::of(live).revision);
    manifests.iter().find(|(revision, _)| Some(revision.number()) == number).or(manifests.first())
}

fn overwritten(update: &Update) -> String {
    let is_others = |it: &&Change| {
        it.manager.is_some() && !it.field.starts_with("metadata.labels.app.kubernetes.io/managed-by")
    };
    let fields: Vec<_> = update.changes.iter().filter(is_others).map(|change| &change.field).collect();
    if fields.is_empty() {
        String::new()
    } else {
        format!("overwrites {}", olm_bundle::summarize(fields, 512))
    }
}
