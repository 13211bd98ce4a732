//! The identities of a revision's objects and what they say about each other, without the objects themselves.

use std::collections::HashSet;
use std::sync::Arc;

use kube::ResourceExt;
use olm_api::labels::Selector;
use olm_api::object_set::{CollisionProtection, ObservedPhase};
use olm_api::{Revision, keys};
use olm_bundle::fields::{name, text};
use olm_bundle::hooks::{Timing, goes_after_success, is_hook, timing};
use olm_bundle::selection;
use olm_cluster::storage::{Content, Unreadable};
use olm_cluster::{Apis, Id, Kind, Target, is_built_in, kinds};
use olm_resolve::{Format, Release};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::fate::{runs_once, with_suffix};
use crate::inventory::Reach;
use crate::webhooks::Workload;

/// Metadata that belongs to the API server or to the controller.
const RESERVED: [&str; 6] =
    ["uid", "generation", "generateName", "finalizers", "ownerReferences", "resourceVersion"];

/// All that the controller keeps of a revision between passes.
#[derive(Default)]
pub struct Outline {
    /// The objects, by phase.
    pub phases: Vec<Vec<Entry>>,
    /// For `status.observedPhases`.
    pub digests: Vec<ObservedPhase>,
    /// The serving certificates that the objects ask for.
    pub certificates: Vec<CertificateRequest>,
    /// Whether the content can't change under the revision, so that reading it once is enough.
    pub sealed: bool,
    /// Whether an extension made it from a registry+v1 bundle.
    pub is_bundle: bool,
    /// What runs its pods.
    pub workloads: Vec<Workload>,
    /// The API groups that those may write to.
    pub reach: Reach,
    /// The namespaces that it follows.
    pub selector: Option<Selector>,
    /// The kind, namespace and name of what its autoscalers scale.
    autoscaled: HashSet<[String; 3]>,
    /// The groups of its CRDs.
    groups: HashSet<String>,
}

/// One object of a revision.
pub struct Entry {
    /// Its group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Which existing object it may take.
    pub protection: CollisionProtection,
    /// Where the object is in the content: its phase, and its place in the phase.
    pub position: (usize, usize),
    /// The certificate whose CA the object must trust, as an index into [`Outline::certificates`].
    pub trusts: Option<usize>,
    /// Whether it is a hook.
    pub is_hook: bool,
    /// Whether it is a hook for another event than the revision's.
    pub is_idle: bool,
    /// Whether it is a Job, or a Pod that is a hook.
    pub runs_once: bool,
    /// Whether it is a hook that is deleted once the revision has succeeded.
    pub is_transient: bool,
    /// Whether it follows the revision's selector.
    pub follows: bool,
    /// The memory that it takes once parsed.
    pub footprint: usize,
}

/// A certificate for a Service.
pub struct CertificateRequest {
    /// Where it goes.
    pub secret: Target,
    /// The Service, in the same namespace.
    pub service: String,
}

/// Whether an object can be applied to a cluster.
pub enum Placement {
    /// It goes here.
    At(Target),
    /// It waits for its API in the background.
    Omitted,
    /// The revision can't do without it, and the cluster doesn't serve it.
    Unserved,
}

/// Why a revision's objects can't be applied.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Malformed {
    /// They can't be read.
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    /// One has no kind, or no name that fits in a path.
    #[error("an object of kind {0:?} and name {1:?} is not valid")]
    Nameless(String, String),
    /// One sets this field of its metadata.
    #[error("{0} is not valid: it must not set metadata.{1}")]
    Reserved(String, &'static str),
    /// One is there twice.
    #[error("duplicate object: {0}")]
    Duplicate(String),
    /// The Secrets of these phases have been replaced.
    #[error(
        "resolved content of {} phase(s) has changed: {}; restore the Secret, or make a new revision",
        .0.len(),
        .0.join(", ")
    )]
    Changed(Vec<String>),
}

impl Entry {
    /// Its API group.
    pub fn group(&self) -> &str {
        self.api_version.rsplit_once('/').map_or("", |(group, _)| group)
    }

    /// Where the object goes, if the cluster serves its kind at its version.
    pub fn target(&self, apis: &Apis) -> Option<Target> {
        Some(apis.kind(&self.api_version, &self.kind)?.object(&self.namespace, &self.name))
    }

    /// The object's name for messages, while its kind isn't served. It has no path.
    pub fn presumed_target(&self) -> Target {
        let version = self.api_version.rsplit('/').next().unwrap_or_default().into();
        let (group, name, namespaced) = (self.group().into(), self.kind.clone(), !self.namespace.is_empty());
        Arc::new(Kind { group, version, name, plural: String::new(), namespaced })
            .object(&self.namespace, &self.name)
    }

    /// Where the object is, at whatever version the cluster serves.
    pub fn whereabouts(&self, apis: &Apis) -> Option<Target> {
        let any = || Some(apis.find(self.group(), &self.kind)?.object(&self.namespace, &self.name));
        self.target(apis).or_else(any)
    }

    /// Whether it is a workload that is told the names of the selected namespaces.
    pub fn lists_namespaces(&self) -> bool {
        self.follows && !selection::is_copied(&self.kind)
    }

    /// What status says while it is [omitted](Placement::Omitted).
    pub fn omission(&self) -> String {
        let Self { kind, name, api_version, .. } = self;
        format!("{kind} {name}: left out until the cluster serves {kind} in {api_version}")
    }
}

impl Outline {
    /// Reads each object once.
    pub fn of(revision: &Revision, content: &Content) -> Result<Self, Malformed> {
        let release = Release::from_annotations(revision.annotations()).filter(|_| revision.is_generated());
        let mut outline = Self {
            // A set may be created empty, and be given its phases later.
            sealed: !content.phases.is_empty() && content.phases.iter().flatten().all(|stored| stored.sealed),
            is_bundle: release.is_some_and(|release| release.format() == Format::Bundle),
            ..Self::default()
        };
        for (p, (phase, stored)) in revision.spec.phases.iter().zip(&content.phases).enumerate() {
            let mut hash = Sha256::new_with_prefix(format!(r#"{{"name":"{}","objects":["#, phase.name));
            let mut entries = Vec::new();
            for (i, (spec, stored)) in phase.objects.iter().zip(stored).enumerate() {
                let object = stored.decode()?;
                hash.update(if i == 0 { "" } else { "," });
                hash.update(olm_bundle::fields::go_json(&object));
                let protection = spec.collision_protection.or(phase.collision_protection);
                entries.push(outline.add(
                    &object,
                    revision,
                    protection.unwrap_or(revision.spec.collision_protection),
                    (p, i),
                )?);
            }
            let digest = format!("sha256:{}", hex::encode(hash.chain_update("]}").finalize()));
            outline.digests.push(ObservedPhase { name: phase.name.clone(), digest });
            outline.phases.push(entries);
        }
        outline.refuse_duplicates()?;
        outline.refuse_changes(revision)?;
        Ok(outline)
    }

    /// The objects, in the order in which they are applied.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.phases.iter().flatten()
    }

    /// The objects that are copied into each selected namespace.
    pub fn originals(&self) -> impl Iterator<Item = &Entry> {
        self.entries().filter(|entry| entry.follows && selection::is_copied(&entry.kind))
    }

    /// An extension can do without another operator's API, such as a monitor's. It can't do without Kubernetes'
    /// own, one that it brings itself, or the issuer of its certificates.
    pub fn place(&self, entry: &Entry, revision: &Revision, apis: &Apis) -> Placement {
        let group = entry.group();
        let is_needed = is_built_in(group) || self.groups.contains(group) || group == "cert-manager.io";
        match entry.target(apis) {
            Some(target) => Placement::At(target),
            None if revision.is_generated() && !is_needed => Placement::Omitted,
            None => Placement::Unserved,
        }
    }

    /// The other name that an object takes if its own is someone else's.
    pub fn alias(&self, target: &Target, family: &str) -> Option<Target> {
        with_suffix(target, family).filter(|_| self.is_bundle)
    }

    /// Everything that the revision may have on the cluster.
    pub fn identities(&self, family: &str, apis: &Apis) -> impl Iterator<Item = Id> {
        let shipped = self.entries().filter_map(|entry| entry.whereabouts(apis));
        let shipped = shipped.flat_map(|target| self.alias(&target, family).into_iter().chain([target]));
        shipped.chain(self.certificates.iter().map(|it| it.secret.clone())).map(|target| target.id())
    }

    /// Whether the revision has an autoscaler for the object.
    pub fn is_autoscaled(&self, target: &Target) -> bool {
        self.autoscaled.contains(&[&target.kind.name, &target.namespace, &target.name].map(String::clone))
    }

    fn add(
        &mut self,
        object: &Value,
        revision: &Revision,
        protection: CollisionProtection,
        position: (usize, usize),
    ) -> Result<Entry, Malformed> {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        let (kind, name) = (text(&object["kind"]).to_owned(), name(object).to_owned());
        if kind.is_empty() || matches!(name.as_str(), "" | "." | "..") {
            return Err(Malformed::Nameless(kind, name));
        }
        if let Some(field) = RESERVED.iter().find(|field| !metadata[**field].is_null()) {
            return Err(Malformed::Reserved(format!("{kind} {name}"), field));
        }
        let trusts = CertificateRequest::of(object).map(|request| {
            self.certificates.iter().position(|known| known.secret == request.secret).unwrap_or_else(|| {
                self.certificates.push(request);
                self.certificates.len() - 1
            })
        });
        let namespace = text(&metadata["namespace"]).to_owned();
        if let Some((kind, scaled)) = crate::autoscalers::scaled_by(object) {
            self.autoscaled.insert([kind, &namespace, scaled].map(str::to_owned));
        }
        if kind == kinds::CRD.name {
            self.groups.insert(text(&spec["group"]).to_owned());
        }
        self.workloads.extend(Workload::of(object));
        let api_version = text(&object["apiVersion"]).to_owned();
        self.reach.add(object);
        let is_idle = revision.is_generated() && timing(object, revision.occasion()) == Timing::Never;
        let selector = selection::selector(object).filter(|_| self.is_bundle);
        let follows =
            selector.is_some_and(|selector| *self.selector.get_or_insert(selector.clone()) == selector);
        let (runs_once, footprint) = (runs_once(object, revision), olm_fbc::footprint(object));
        Ok(Entry {
            api_version,
            kind,
            namespace,
            name,
            protection,
            position,
            trusts,
            is_hook: is_hook(object),
            is_idle,
            runs_once,
            is_transient: revision.is_generated() && goes_after_success(object),
            follows,
            footprint,
        })
    }

    fn refuse_duplicates(&self) -> Result<(), Malformed> {
        let mut seen = HashSet::new();
        let twice = self.entries().find(|it| !seen.insert((it.group(), &it.kind, &it.namespace, &it.name)));
        twice.map_or(Ok(()), |entry| Err(Malformed::Duplicate(format!("{} {}", entry.kind, entry.name))))
    }

    fn refuse_changes(&self, revision: &Revision) -> Result<(), Malformed> {
        let observed = revision.status.iter().flat_map(|status| &status.observed_phases);
        let changed = observed.filter(|phase| !self.sealed && !self.digests.contains(phase));
        let changed: Vec<_> = changed.map(|phase| format!("phase {:?}", phase.name)).collect();
        if changed.is_empty() { Ok(()) } else { Err(Malformed::Changed(changed)) }
    }
}

impl CertificateRequest {
    fn of(object: &Value) -> Option<Self> {
        let (namespace, name) =
            object["metadata"]["annotations"][keys::INJECT_CA_FROM].as_str()?.split_once('/')?;
        let clients = ["/webhooks/0/clientConfig", "/spec/conversion/webhook/clientConfig", "/spec"];
        let service = clients.iter().find_map(|client| object.pointer(client)?.get("service"))?;
        let request =
            Self { secret: kinds::SECRET.object(namespace, name), service: service["name"].as_str()?.into() };
        (service["namespace"] == namespace).then_some(request)
    }
}
