//! The Secrets that hold a revision's objects, in upstream's format.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use olm_api::keys;
use olm_api::object_set::ObjectRef;
use olm_bundle::stored::SECRET_BYTES;
pub use olm_bundle::stored::{decode, encode};
use sha2::{Digest, Sha256};

type Data = BTreeMap<String, ByteString>;

/// A revision's objects, ready to be stored.
pub struct Packed {
    pub secrets: Vec<Secret>,
    /// Where each object went, in the order given.
    pub refs: Vec<ObjectRef>,
}

/// The key under which a stored object goes: the hash of its bytes.
pub fn key(stored: &[u8]) -> String {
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
