//! The identities of a revision's objects, which is all that stays in memory between passes.

use std::collections::HashSet;

use olm_api::object_set::{CollisionProtection, ObservedPhase};
use olm_api::{ClusterObjectSet, keys};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::content::Content;
use super::{Stop, certificates};
use crate::cluster::Target;
use crate::cluster::apis::Survey;

/// Metadata that belongs to the API server or to the controller.
const RESERVED: [&str; 6] =
    ["uid", "generation", "generateName", "finalizers", "ownerReferences", "resourceVersion"];

pub struct Outline {
    pub phases: Vec<Vec<Entry>>,
    pub digests: Vec<ObservedPhase>,
    /// The serving certificates that the objects ask for.
    pub certificates: Vec<certificates::Request>,
    /// Whether the content can't change under the set, so that reading it once is enough.
    pub sealed: bool,
}

pub struct Entry {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub protection: CollisionProtection,
    /// Where the object is in the content: its phase, and its place in the phase.
    pub position: (usize, usize),
    /// The certificate whose CA the object must trust, as an index into [`Outline::certificates`].
    pub trusts: Option<usize>,
}

impl Entry {
    /// Where the object goes, if the cluster serves its kind.
    pub fn target(&self, apis: &Survey) -> Option<Target> {
        Some(apis.kind(&self.api_version, &self.kind)?.object(&self.namespace, &self.name))
    }
}

impl Outline {
    pub fn of(set: &ClusterObjectSet, content: &Content) -> Result<Self, Stop> {
        let sealed = content.phases.iter().flatten().all(|stored| stored.sealed);
        let mut outline = Self { phases: Vec::new(), digests: Vec::new(), certificates: Vec::new(), sealed };
        for (p, (phase, stored)) in set.spec.phases.iter().zip(&content.phases).enumerate() {
            let mut hash = Sha256::new_with_prefix(format!(r#"{{"name":"{}","objects":["#, phase.name));
            let mut entries = Vec::new();
            for (i, (spec, stored)) in phase.objects.iter().zip(stored).enumerate() {
                let object = stored.decode()?;
                hash.update(if i == 0 { "" } else { "," });
                hash.update(as_go_writes(&object));
                let protection = spec.collision_protection.or(phase.collision_protection);
                entries.push(outline.entry(
                    &object,
                    protection.unwrap_or(set.spec.collision_protection),
                    (p, i),
                )?);
            }
            let digest = format!("sha256:{}", hex::encode(hash.chain_update("]}").finalize()));
            outline.digests.push(ObservedPhase { name: phase.name.clone(), digest });
            outline.phases.push(entries);
        }
        outline.refuse_duplicates()?;
        outline.refuse_changes(set)?;
        Ok(outline)
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.phases.iter().flatten()
    }

    fn entry(
        &mut self,
        object: &Value,
        protection: CollisionProtection,
        position: (usize, usize),
    ) -> Result<Entry, Stop> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let metadata = &object["metadata"];
        let (kind, name) = (text(&object["kind"]), text(&metadata["name"]));
        if kind.is_empty() || matches!(name.as_str(), "" | "." | "..") {
            return Err(Stop::Invalid(format!("an object of kind {kind:?} and name {name:?} is not valid")));
        }
        if let Some(field) = RESERVED.iter().find(|field| !metadata[**field].is_null()) {
            return Err(Stop::Invalid(format!(
                "{kind} {name} is not valid: it must not set metadata.{field}"
            )));
        }
        let request = metadata["annotations"][keys::INJECT_CA_FROM].as_str();
        let trusts = request.and_then(|secret| certificates::Request::of(object, secret)).map(|request| {
            self.certificates.iter().position(|known| known.secret == request.secret).unwrap_or_else(|| {
                self.certificates.push(request);
                self.certificates.len() - 1
            })
        });
        let (api_version, namespace) = (text(&object["apiVersion"]), text(&metadata["namespace"]));
        Ok(Entry { api_version, kind, namespace, name, protection, position, trusts })
    }

    fn refuse_duplicates(&self) -> Result<(), Stop> {
        let mut seen = HashSet::new();
        let twice = self.entries().find(|entry| {
            let group = entry.api_version.rsplit_once('/').map(|(group, _)| group);
            !seen.insert((group, &entry.kind, &entry.namespace, &entry.name))
        });
        twice.map_or(Ok(()), |entry| {
            Err(Stop::Invalid(format!("duplicate object: {} {}", entry.kind, entry.name)))
        })
    }

    fn refuse_changes(&self, set: &ClusterObjectSet) -> Result<(), Stop> {
        let observed = set.status.iter().flat_map(|status| &status.observed_phases);
        let changed = observed.filter(|phase| !self.sealed && !self.digests.contains(phase));
        let changed: Vec<_> = changed.map(|phase| format!("phase {:?}", phase.name)).collect();
        if changed.is_empty() {
            return Ok(());
        }
        Err(Stop::Blocked(format!(
            "resolved content of {} phase(s) has changed: {}; restore the Secret, or make a new revision",
            changed.len(),
            changed.join(", "),
        )))
    }
}

/// Upstream's phase digests are over JSON with Go's escapes for HTML.
fn as_go_writes(object: &Value) -> String {
    let escapes = [
        ('<', r"\u003c"),
        ('>', r"\u003e"),
        ('&', r"\u0026"),
        ('\u{2028}', r"\u2028"),
        ('\u{2029}', r"\u2029"),
    ];
    escapes.iter().fold(object.to_string(), |json, (from, to)| json.replace(*from, to))
}
