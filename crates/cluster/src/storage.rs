//! The Secrets that hold a revision's objects, in upstream's format.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use olm_api::object_set::{ObjectRef, PhaseObject};
use olm_api::{Revision, keys};
use olm_bundle::Object;
use olm_bundle::stored::{self, SECRET_BYTES};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Error, Objects, Target, compute_on, kinds};

type Data = BTreeMap<String, ByteString>;

/// A revision's objects, ready to be stored.
pub struct Packed {
    /// The Secrets to create.
    pub secrets: Vec<Secret>,
    /// Where each object went, in the order given.
    pub refs: Vec<ObjectRef>,
}

/// The key under which a stored object goes: the hash of its bytes.
fn key(stored: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(stored))
}

/// Fills as few Secrets as it takes with encoded objects, in order.
pub fn pack(namespace: &str, family: &str, set: &str, objects: Vec<Vec<u8>>) -> Packed {
    let mut batches: Vec<Data> = Vec::new();
    let mut places = Vec::new();
    let mut room = 0;
    for stored in objects {
        let key = key(&stored);
        if stored.len() > room {
            batches.push(Data::new());
            room = SECRET_BYTES;
        }
        room = room.saturating_sub(stored.len());
        places.push((batches.len() - 1, key.clone()));
        batches.last_mut().map(|batch| batch.insert(key, ByteString(stored)));
    }
    let names: Vec<_> = batches.iter().map(|data| secret_name(set, data)).collect();
    let reference = |(batch, key): (usize, String)| ObjectRef {
        name: names[batch].clone(),
        key,
        namespace: namespace.into(),
    };
    let refs = places.into_iter().map(reference).collect();
    let labels = [(keys::OWNER_NAME, family.to_owned()), (keys::REVISION_NAME, keys::label_value(set))];
    let secret = |(name, data)| Secret {
        metadata: ObjectMeta {
            name: Some(name),
            namespace: Some(namespace.to_owned()),
            labels: Some(labels.iter().map(|(key, value)| ((*key).to_owned(), value.clone())).collect()),
            ..ObjectMeta::default()
        },
        type_: Some(keys::OBJECT_DATA.to_owned()),
        immutable: Some(true),
        data: Some(data),
        string_data: None,
    };
    Packed { secrets: names.into_iter().zip(batches).map(secret).collect(), refs }
}

fn secret_name(set: &str, data: &Data) -> String {
    let hash =
        data.iter().fold(Sha256::new(), |hash, (key, value)| hash.chain_update(key).chain_update(&value.0));
    let prefix = set[..set.len().min(236)].trim_end_matches('.');
    format!("{prefix}-{}", hex::encode(&hash.finalize()[..8]))
}

/// Why a revision's objects can't be read.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unreadable {
    /// A Secret could not be fetched.
    #[error(transparent)]
    Request(#[from] Error),
    /// A Secret is gone.
    #[error("{0}, which holds objects of this revision, doesn't exist")]
    NoSecret(Target),
    /// A Secret lacks a key.
    #[error("Secret {} has no key {:?}", .0.name, .0.key)]
    NoKey(ObjectRef),
    /// These Secrets could change under the revision.
    #[error(
        "the following secrets are not immutable (referenced secrets must have immutable set to true): {}",
        .0.join(", ")
    )]
    Mutable(Vec<String>),
    /// The bytes are no object.
    #[error("a stored object is unreadable: {0}")]
    Corrupt(#[source] Arc<io::Error>),
}

/// The objects of a revision as they are stored. They are decoded one at a time, when needed.
pub struct Content {
    /// In the order of the revision's phases and their objects.
    pub phases: Vec<Vec<Stored>>,
}

/// One object, as bytes.
#[derive(Clone)]
pub struct Stored {
    bytes: Arc<[u8]>,
    /// Whether the revision itself fixes these bytes, by holding them or by naming their hash.
    pub sealed: bool,
}

impl From<&Value> for Stored {
    fn from(object: &Value) -> Self {
        Self { bytes: object.to_string().into_bytes().into(), sealed: true }
    }
}

impl Stored {
    /// Runs work on the object, off the async threads if it is large.
    pub fn process<T>(&self, work: impl FnOnce(Value) -> T) -> Result<T, Unreadable> {
        compute_on(stored::json_size(&self.bytes), || self.decode().map(work))
    }

    /// The object.
    pub fn decode(&self) -> Result<Value, Unreadable> {
        let object = stored::decode(&self.bytes).and_then(|object| match object["metadata"].is_object() {
            true => Ok(object),
            false => Err(io::Error::other("it has no metadata")),
        });
        object.map_err(|error| Unreadable::Corrupt(error.into()))
    }
}

impl Content {
    /// The Secrets that a revision refers to, each once. `home` is the namespace of those that name none.
    pub fn secrets(revision: &Revision, home: &str) -> Vec<Target> {
        let objects = revision.spec.phases.iter().flat_map(|phase| &phase.objects);
        let places = objects.filter_map(|object| object.ref_.as_ref()).map(|it| locate(it, home));
        let places: BTreeMap<_, _> = places.map(|it| (it.to_string(), it)).collect();
        places.into_values().collect()
    }

    /// Reads a revision's Secrets.
    pub async fn load(revision: &Revision, home: &str, objects: &impl Objects) -> Result<Self, Unreadable> {
        let mut secrets = Vec::new();
        for target in Self::secrets(revision, home) {
            let secret =
                objects.object(&target).await?.ok_or_else(|| Unreadable::NoSecret(target.clone()))?;
            let secret = serde_json::from_value(secret);
            secrets.push(secret.map_err(|error| Error::other(format!("reading {target}"), error))?);
        }
        Self::assemble(revision, home, &secrets)
    }

    /// Takes a revision's objects out of its [`secrets`](Self::secrets).
    pub fn assemble(revision: &Revision, home: &str, secrets: &[Secret]) -> Result<Self, Unreadable> {
        let place = |secret: &Secret| kinds::SECRET.object_of(&secret.metadata);
        let mutable = secrets.iter().filter(|secret| secret.immutable != Some(true)).map(place);
        let mutable: Vec<_> = mutable.map(|it| format!("{}/{}", it.namespace, it.name)).collect();
        if !mutable.is_empty() {
            return Err(Unreadable::Mutable(mutable));
        }
        let secrets: std::collections::HashMap<_, _> = secrets.iter().map(|it| (place(it), it)).collect();
        let stored = |object: &PhaseObject| {
            let Some(reference) = &object.ref_ else {
                return Ok(Stored::from(&json!(object.object)));
            };
            let data =
                secrets.get(&locate(reference, home)).and_then(|it| it.data.as_ref()?.get(&reference.key));
            let bytes = &data.ok_or_else(|| Unreadable::NoKey(reference.clone()))?.0[..];
            Ok(Stored { sealed: key(bytes) == reference.key, bytes: bytes.into() })
        };
        let phases = revision.spec.phases.iter().map(|phase| phase.objects.iter().map(stored).collect());
        Ok(Self { phases: phases.collect::<Result<_, Unreadable>>()? })
    }

    /// Runs work that reads every object, off the async threads if they are large.
    pub fn process<T>(&self, work: impl FnOnce() -> T) -> T {
        compute_on(self.phases.iter().flatten().map(|it| stored::json_size(&it.bytes)).sum(), work)
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.phases.iter().flatten().map(|stored| stored.bytes.len()).sum()
    }

    /// All objects, in the order in which they are applied.
    pub fn objects(&self) -> Result<Vec<Object>, Unreadable> {
        self.process(|| self.phases.iter().flatten().map(|stored| Ok(stored.decode()?.into())).collect())
    }
}

fn locate(reference: &ObjectRef, home: &str) -> Target {
    let namespace = if reference.namespace.is_empty() { home } else { &reference.namespace };
    kinds::SECRET.object(namespace, &reference.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_filled_in_order_up_to_their_limit() {
        let objects = (0..3).map(|i| vec![i; 400 << 10]).collect();
        let Packed { secrets, refs } = pack("system", "app", "app-1", objects);
        assert_eq!(secrets.iter().map(|s| s.data.as_ref().unwrap().len()).collect::<Vec<_>>(), [2, 1]);
        assert_eq!(refs[2].name, secrets[1].metadata.name.clone().unwrap());
        assert_eq!(refs[2].key, key(&vec![2; 400 << 10]));
    }
}
