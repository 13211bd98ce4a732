//! Signs images with a cosign key, under the `.sig` tag that every version of cosign and Podman reads.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1, ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair, UnparsedPublicKey,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use crypto_secretbox::XSalsa20Poly1305;
use crypto_secretbox::aead::{Aead, KeyInit};
use olm_image::{Digest, ImageRef};
use serde_json::{Value, json};

use super::Store;
use super::manifest::{CONFIG, Manifest, entry};
use super::store::tag_about;

const PAYLOAD: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const PASSWORD: &str = "COSIGN_PASSWORD";
/// scrypt's N·r·p, at eight times cosign's strongest setting. It bounds both time and memory.
const MAX_WORK: u64 = 1 << 23;

/// Whether to sign.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct SignFlags {
    /// Sign with this key from `cosign generate-key-pair`, whose password is in COSIGN_PASSWORD
    #[arg(long, value_name = "FILE")]
    sign_key: Option<PathBuf>,
}

pub struct SigningKey(EcdsaKeyPair);

impl SignFlags {
    pub fn load(&self) -> Result<Option<SigningKey>> {
        let Some(path) = &self.sign_key else { return Ok(None) };
        let password = std::env::var_os(PASSWORD).unwrap_or_default();
        let read = || SigningKey::from_pem(&std::fs::read_to_string(path)?, password.as_encoded_bytes());
        read().map(Some).with_context(|| format!("cannot use the signing key {}", path.display()))
    }
}

impl SigningKey {
    fn from_pem(text: &str, password: &[u8]) -> Result<Self> {
        let pem = text.split_once("-----BEGIN ").and_then(|(_, rest)| rest.split_once("-----"));
        let (label, rest) = pem.context("it is not a PEM file")?;
        let body: String = rest.split("-----").take(1).flat_map(str::split_whitespace).collect();
        let content = BASE64_STANDARD.decode(body).map_err(|_| anyhow!("its content is not base64"))?;
        let pkcs8 = match label {
            "ENCRYPTED SIGSTORE PRIVATE KEY" | "ENCRYPTED COSIGN PRIVATE KEY" => decrypt(&content, password)?,
            "PRIVATE KEY" => content,
            other => bail!("it holds a {other:?}, not a private key such as cosign.key"),
        };
        let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &pkcs8);
        pair.map(Self)
            .map_err(|_| anyhow!("it is not an ECDSA P-256 key, as `cosign generate-key-pair` makes"))
    }

    /// Adds a signature to those that the image has, unless one of them is ours already.
    pub(super) async fn sign(&self, store: &Store, image: &ImageRef, digest: &Digest) -> Result<()> {
        let critical = json!({
            "identity": {"docker-reference": format!("{}/{}", image.registry(), image.repository())},
            "image": {"docker-manifest-digest": digest.as_str()},
            "type": "cosign container image signature",
        });
        let payload = json!({"critical": critical, "optional": null}).to_string().into_bytes();
        let tag = tag_about(image, digest, ".sig")?;
        let mut layers = store.existing(&tag).await?.map_or_else(Vec::new, |it| it.list("layers").to_vec());
        let public = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, self.0.public_key().as_ref());
        let is_ours = |layer: &Value| {
            bytes_at(&layer["annotations"][SIGNATURE]).is_some_and(|it| public.verify(&payload, &it).is_ok())
        };
        if layers.iter().any(is_ours) {
            return Ok(());
        }
        let signature = self.0.sign(&SystemRandom::new(), &payload).map_err(|_| anyhow!("signing failed"))?;
        let mut layer = entry(PAYLOAD, &payload);
        layer["annotations"] = json!({SIGNATURE: BASE64_STANDARD.encode(signature)});
        layers.push(layer);
        store.put_bytes(&tag, &payload).await?;
        put_layers(store, &tag, layers).await
    }
}

/// Tags an image of cosign's kind, whose layers are in the store already.
pub(super) async fn put_layers(store: &Store, tag: &ImageRef, layers: Vec<Value>) -> Result<()> {
    let digests: Vec<_> = layers.iter().map(|layer| &layer["digest"]).collect();
    let rootfs = json!({"diff_ids": digests, "type": "layers"});
    let config = json!({"architecture": "", "config": {}, "os": "", "rootfs": rootfs}).to_string();
    store.put_bytes(tag, config.as_bytes()).await?;
    store.put_manifest(tag, &Manifest::image(entry(CONFIG, config.as_bytes()), layers)).await.map(drop)
}

/// cosign seals a key in a NaCl secretbox, under the scrypt of its password.
fn decrypt(content: &[u8], password: &[u8]) -> Result<Vec<u8>> {
    const DAMAGED: &str = "it is damaged, or not encrypted with scrypt and nacl/secretbox";
    let sealed: Value = serde_json::from_slice(content).ok().context(DAMAGED)?;
    let (kdf, cipher) = (&sealed["kdf"], &sealed["cipher"]);
    ensure!(kdf["name"] == "scrypt" && cipher["name"] == "nacl/secretbox", DAMAGED);
    let [n, r, p] = ["N", "r", "p"].map(|name| kdf["params"][name].as_u64().unwrap_or_default());
    ensure!(n.is_power_of_two() && (1..=MAX_WORK).contains(&n.saturating_mul(r).saturating_mul(p)), DAMAGED);
    let parameters = scrypt::Params::new(n.ilog2() as u8, r as u32, p as u32, 32).ok().context(DAMAGED)?;
    let nonce: [u8; 24] = bytes_at(&cipher["nonce"]).and_then(|it| it.try_into().ok()).context(DAMAGED)?;
    let (salt, ciphertext) = bytes_at(&kdf["salt"]).zip(bytes_at(&sealed["ciphertext"])).context(DAMAGED)?;

    let mut key = [0; 32];
    scrypt::scrypt(password, &salt, &parameters, &mut key).ok().context(DAMAGED)?;
    let opened = XSalsa20Poly1305::new(&key.into()).decrypt(&nonce.into(), &ciphertext[..]);
    opened.map_err(|_| anyhow!("the password is wrong: set {PASSWORD} to the key's"))
}

fn bytes_at(text: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.as_str()?).ok()
}
