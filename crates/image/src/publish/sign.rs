//! Signs images with a cosign key, under the `.sig` tag that every version of cosign and Podman reads.

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{
        ECDSA_P256_SHA256_ASN1, ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair, UnparsedPublicKey,
    },
};
use base64::prelude::{BASE64_STANDARD, Engine};
use crypto_secretbox::{
    XSalsa20Poly1305,
    aead::{Aead, KeyInit},
};
use oci_spec::image::MediaType;
use serde_json::{Value, json};

use super::store::Store;
use crate::{
    digest::Digest,
    error::{Cause, Error},
    manifest::{Listed, Manifest, annotate, annotation},
    reference::ImageRef,
    signature::{SIGNATURE_ANNOTATION, SIMPLE_SIGNING},
};

const PAYLOAD: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
/// scrypt's N·r·p, at eight times cosign's strongest setting. It bounds both time and memory.
const MAX_WORK: u64 = 1 << 23;

/// A private key, as `cosign generate-key-pair` makes.
pub struct SigningKey(EcdsaKeyPair);

/// Why a file is no [`SigningKey`].
#[derive(Debug, thiserror::Error)]
pub enum InvalidSigningKey {
    /// It has no PEM section.
    #[error("it is not a PEM file")]
    NotPem,
    /// Its PEM section has another label.
    #[error("it holds a {0:?}, not a private key such as cosign.key")]
    NotPrivate(String),
    /// Its encryption is not cosign's.
    #[error("it is damaged, or not encrypted with scrypt and nacl/secretbox")]
    Damaged,
    /// It doesn't decrypt.
    #[error("the password is wrong")]
    WrongPassword,
    /// It is a key of another type.
    #[error("it is not an ECDSA P-256 key, as `cosign generate-key-pair` makes")]
    WrongType,
}

impl SigningKey {
    /// Reads a file such as `cosign.key`. A key that is not encrypted needs no password.
    pub fn from_pem(text: &str, password: &[u8]) -> Result<Self, InvalidSigningKey> {
        let pem = text.split_once("-----BEGIN ").and_then(|(_, rest)| rest.split_once("-----"));
        let (label, rest) = pem.ok_or(InvalidSigningKey::NotPem)?;
        let body: String = rest.split("-----").take(1).flat_map(str::split_whitespace).collect();
        let content = BASE64_STANDARD.decode(body).map_err(|_| InvalidSigningKey::NotPem)?;
        let pkcs8 = match label {
            "ENCRYPTED SIGSTORE PRIVATE KEY" | "ENCRYPTED COSIGN PRIVATE KEY" => {
                decrypt(&content, password).ok_or(InvalidSigningKey::Damaged)??
            }
            "PRIVATE KEY" => content,
            other => return Err(InvalidSigningKey::NotPrivate(other.to_owned())),
        };
        let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &pkcs8);
        pair.map(Self).map_err(|_| InvalidSigningKey::WrongType)
    }

    /// Adds a signature to those that the image has, unless one of them is ours already.
    pub(super) async fn sign(&self, store: &Store, image: &ImageRef, digest: &Digest) -> Result<(), Error> {
        let critical = json!({
            "identity": {"docker-reference": format!("{}/{}", image.registry(), image.repository())},
            "image": {"docker-manifest-digest": digest.as_str()},
            "type": SIMPLE_SIGNING,
        });
        let payload = json!({"critical": critical, "optional": null}).to_string().into_bytes();
        let tag = image.about(digest, ".sig");
        let mut layers = store.existing(&tag).await?.map_or_else(Vec::new, |it| it.layers().to_vec());
        let public = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, self.0.public_key().as_ref());
        let is_ours = |layer: &Listed| {
            let signature =
                annotation(layer, SIGNATURE_ANNOTATION).and_then(|it| BASE64_STANDARD.decode(it).ok());
            signature.is_some_and(|it| public.verify(&payload, &it).is_ok())
        };
        if layers.iter().any(is_ours) {
            return Ok(());
        }
        let signature = (self.0.sign(&SystemRandom::new(), &payload).map(|it| BASE64_STANDARD.encode(it)))
            .map_err(|_| Error::new(image, Cause::Settings("the key failed to sign".into())))?;
        let mut layer = store.put_bytes(&tag, PAYLOAD.into(), &payload).await?;
        annotate(&mut layer, SIGNATURE_ANNOTATION, signature);
        layers.push(layer);
        put_layers(store, &tag, layers).await
    }
}

/// Tags an image of cosign's kind, whose layers are in the store already.
pub(super) async fn put_layers(store: &Store, tag: &ImageRef, layers: Vec<Listed>) -> Result<(), Error> {
    let rootfs = json!({"diff_ids": layers.iter().map(Listed::digest).collect::<Vec<_>>(), "type": "layers"});
    let config = json!({"architecture": "", "config": {}, "os": "", "rootfs": rootfs}).to_string();
    let config = store.put_bytes(tag, MediaType::ImageConfig, config.as_bytes()).await?;
    let manifest = Manifest::image(config, layers).map_err(|cause| Error::new(tag, cause))?;
    store.put_manifest(tag, &manifest).await.map(drop)
}

/// cosign seals a key in a NaCl secretbox, under the scrypt of its password. None if `content` is no such box.
fn decrypt(content: &[u8], password: &[u8]) -> Option<Result<Vec<u8>, InvalidSigningKey>> {
    let sealed: Value = serde_json::from_slice(content).ok()?;
    let (kdf, cipher) = (&sealed["kdf"], &sealed["cipher"]);
    let [n, r, p] = ["N", "r", "p"].map(|name| kdf["params"][name].as_u64().unwrap_or_default());
    let is_bounded = n.is_power_of_two() && (1..=MAX_WORK).contains(&n.saturating_mul(r).saturating_mul(p));
    if kdf["name"] != "scrypt" || cipher["name"] != "nacl/secretbox" || !is_bounded {
        return None;
    }
    let bytes_at = |text: &Value| BASE64_STANDARD.decode(text.as_str()?).ok();
    let parameters = scrypt::Params::new(n.ilog2() as u8, r as u32, p as u32, 32).ok()?;
    let nonce: [u8; 24] = bytes_at(&cipher["nonce"])?.try_into().ok()?;
    let (salt, ciphertext) = (bytes_at(&kdf["salt"])?, bytes_at(&sealed["ciphertext"])?);

    let mut key = [0; 32];
    scrypt::scrypt(password, &salt, &parameters, &mut key).ok()?;
    let opened = XSalsa20Poly1305::new(&key.into()).decrypt(&nonce.into(), &ciphertext[..]);
    Some(opened.map_err(|_| InvalidSigningKey::WrongPassword))
}
