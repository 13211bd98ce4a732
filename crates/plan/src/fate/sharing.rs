//! Objects that more than one extension ships.
//!
//! One family holds such an object. Each other adds an annotation with a digest of the content that it ships. The
//! holder changes the object only to content that all of them ship, and hands it on when it goes.

use olm_api::{Revision, keys};
use olm_bundle::fields::{entries, set};
use olm_cluster::{Target, kinds};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::claim::points_at;
use super::fields::{Field, covers};
use super::{Collision, Fate, Ownership, Reason, Refusal, Situation, theirs, update};
use crate::Family;

/// Whether the object is the namespace that the extension is installed in.
pub fn is_install_namespace(target: &Target, revision: &Revision, family: &Family) -> bool {
    target.kind.is(&kinds::NAMESPACE)
        && revision.is_generated()
        && family.extension.as_ref().is_some_and(|extension| extension.spec.namespace == target.name)
}

/// The install namespace is the admin's, even if `spec.objects` has it made. It gets the shipped labels and
/// annotations, and loses those that an earlier revision shipped and nobody has changed.
pub fn install_namespace(mut wanted: Value, live: Option<&Value>, situation: &Situation) -> Fate {
    let annotations = wanted.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    if annotations.and_then(|all| all.remove(keys::ADDED)).is_some() && live.is_none() {
        return Fate::Create(wanted);
    }
    let (mut metadata, live) = (json!({}), live.unwrap_or(&Value::Null));
    for map in ["labels", "annotations"] {
        let (wanted, live) = (&wanted["metadata"][map], &live["metadata"][map]);
        let before = situation.earlier.iter().flat_map(|(_, shipped)| entries(&shipped["metadata"][map]));
        for (key, _) in before.filter(|(key, value)| wanted[key].is_null() && live[key] == **value) {
            set(&mut metadata, &[map], key, Value::Null);
        }
        for (key, value) in entries(wanted).filter(|(key, value)| live[key] != **value) {
            set(&mut metadata, &[map], key, value.clone());
        }
    }
    Fate::Share { with: None, patch: (metadata != json!({})).then(|| json!({"metadata": metadata})) }
}

/// The name that a generated object takes if its own is someone else's. Nothing refers to these by name, and
/// their names come from scaffolding that many bundles have in common.
pub fn with_suffix(target: &Target, family: &str) -> Option<Target> {
    let is_generated = target.kind.configures_webhooks()
        || target.kind.is(&kinds::CLUSTER_ROLE_BINDING) && target.name.ends_with("-system:auth-delegator")
        || target.kind.is(&kinds::ROLE_BINDING) && target.namespace == "kube-system";
    let stem = target.name[..target.name.floor_char_boundary(180)].trim_end_matches(['.', '-']);
    is_generated.then(|| Target { name: format!("{stem}-{}", family.replace('_', "-")), ..target.clone() })
}

/// Shares another extension's object, if it is what we would have made.
pub fn join(wanted: &Value, live: &Value, collision: Collision, situation: &Situation) -> Fate {
    let Situation { target, revision, family, .. } = situation;
    let may_share = revision.is_generated() && !target.kind.is(&kinds::CRD);
    let (Collision::Family(holder), true) = (&collision, may_share) else {
        return Fate::Refuse(Refusal::Collision(collision));
    };
    let (key, digest) = (annotation(&family.name), digest(wanted));
    let recorded = &live["metadata"]["annotations"][&key];
    // The annotation says what the newest revision ships, and repairs are the holder's.
    let is_replaced = family.history.newest().is_some_and(|it| it.number() > revision.number());
    if is_replaced && !recorded.is_null() || revision.has_succeeded() && *recorded == digest {
        return Fate::Share { with: Some(holder.clone()), patch: None };
    }
    let patch = (*recorded != digest).then(|| patch(live, json!({"annotations": {&key: digest}})));
    match is_equal(wanted, live, situation) {
        true => Fate::Share { with: Some(holder.clone()), patch },
        false if recorded.is_null() => Fate::Refuse(Refusal::Collision(collision)),
        false => Fate::Refuse(Refusal::Shared { with: holder.clone(), patch }),
    }
}

/// Why the holder's new revision may not change the object.
pub fn objection(wanted: &Value, live: &Value, owner: &Ownership, situation: &Situation) -> Option<Refusal> {
    let is_new = owner.revision.is_some_and(|number| number != situation.revision.number());
    let mut sharers = active_sharers(owner, situation).filter(|_| is_new);
    let (sharer, _) = sharers.find(|(_, shipped)| **shipped != digest(wanted))?;
    (!is_equal(wanted, live, situation)).then(|| Refusal::Shared { with: sharer.clone(), patch: None })
}

/// Stops sharing an object that someone else holds.
pub fn withdraw(live: &Value, owner: &Ownership, family: &Family) -> Fate {
    if owner.family.as_ref() == Some(&family.name) || !owner.sharers.contains_key(&family.name) {
        return Fate::Leave(Reason::NotOurs);
    }
    let annotations = json!({"annotations": {annotation(&family.name): null}});
    Fate::Share { with: owner.family.clone(), patch: Some(patch(live, annotations)) }
}

/// Makes the object that of a family that shares it, if there is one. That family's next apply does the rest.
pub fn hand_on(live: &Value, owner: &Ownership, situation: &Situation) -> Option<Fate> {
    let (heir, _) = active_sharers(owner, situation).next()?;
    let owners: Vec<_> = owner.owners.iter().filter(|it| !points_at(it, situation.family)).collect();
    let metadata = json!({
        "labels": {keys::OWNER_NAME: heir},
        "annotations": {keys::PACKAGE_NAME: null, keys::REVISION: "0", annotation(heir): null},
        "ownerReferences": owners,
    });
    Some(Fate::Share { with: Some(heir.clone()), patch: Some(patch(live, metadata)) })
}

fn active_sharers<'a>(
    owner: &'a Ownership,
    situation: &'a Situation,
) -> impl Iterator<Item = (&'a String, &'a String)> {
    owner.sharers.iter().filter(|(name, _)| **name != situation.family.name && (situation.is_active)(name))
}

/// Labels mostly say which package an object came with. Those that aggregate a role change what it does.
fn content(object: &Value) -> Value {
    let is_content = |name: &str| !["apiVersion", "kind", "metadata", "status"].contains(&name);
    let mut content: Map<_, _> =
        entries(object).filter(|(name, _)| is_content(name)).map(|(k, v)| (k.clone(), v.clone())).collect();
    let labels = entries(&object["metadata"]["labels"]).filter(|(key, _)| key.contains("aggregate"));
    let labels: Map<_, _> = labels.map(|(key, value)| (key.clone(), value.clone())).collect();
    content.insert("metadata".into(), json!({"labels": labels}));
    content.into()
}

/// Whether the live object has all that we ship, less what others own, and its holder applied nothing more.
fn is_equal(wanted: &Value, live: &Value, situation: &Situation) -> bool {
    fn has_more(wanted: &Value, field: &Field) -> bool {
        if !field.is_granular() && field.live.is_object() {
            return entries(field.live).any(|(name, _)| wanted[name].is_null() && name != "apiGroup");
        }
        let mut applied = field.children().filter(|(name, child)| *name != "metadata" && child.is_ours());
        applied.any(|(name, child)| wanted[name].is_null() || has_more(&wanted[name], &child))
            || field.keyed().is_some_and(|list| {
                list.beside(wanted).any(|(item, wanted)| wanted.is_some_and(|it| has_more(it, item)))
            })
    }
    let (mut wanted, root) =
        (update::normalised(wanted.clone(), &situation.target.kind), Field::root(live, &Value::Null));
    theirs::respect(&mut wanted, &root, false, situation);
    let (wanted, found) = (content(&wanted), content(live));
    covers(&wanted, &found) && wanted["metadata"] == found["metadata"] && !has_more(&wanted, &root)
}

fn digest(wanted: &Value) -> String {
    hex::encode(&Sha256::digest(content(wanted).to_string())[..8])
}

fn annotation(family: &str) -> String {
    format!("{}{family}", keys::SHARED_WITH)
}

fn patch(live: &Value, mut metadata: Value) -> Value {
    metadata["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    json!({"metadata": metadata})
}
