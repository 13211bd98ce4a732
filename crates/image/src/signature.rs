//! Finds an image's cosign signatures: under the `.sig` tag, and as Sigstore bundles that refer to it.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::Value;

use crate::{
    digest::Digest,
    error::Cause,
    fetcher::Fetcher,
    key::PublicKey,
    manifest::{Descriptor, Listed, Manifest, annotation},
    reference::ImageRef,
};

pub(crate) const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
pub(crate) const SIMPLE_SIGNING: &str = "cosign container image signature";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const IN_TOTO: &str = "application/vnd.in-toto+json";
/// Any other statement, such as a scan's result, is signed without vouching for the image.
const SIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
/// Of each format, the newest count.
const MAX_SIGNATURES: usize = 64;
const MAX_SIGNATURE_BYTES: u64 = 256 << 10;

/// A claim about the right digest, by someone who is not yet known.
pub(crate) struct Signature {
    message: Vec<u8>,
    signatures: Vec<Vec<u8>>,
    /// The name that the image was signed under, if the format has one.
    pub(crate) identity: Option<String>,
}

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Tag,
    Bundle,
}

impl Signature {
    pub(crate) fn is_by(&self, key: &PublicKey) -> bool {
        self.signatures.iter().any(|signature| key.signed(&self.message, signature))
    }

    fn simple(payload: &[u8], signature: &str, digest: &Digest) -> Option<Self> {
        let critical = &serde_json::from_slice::<Value>(payload).ok()?["critical"];
        let signature = Self {
            message: payload.into(),
            signatures: vec![BASE64_STANDARD.decode(signature).ok()?],
            identity: Some(critical["identity"]["docker-reference"].as_str()?.into()),
        };
        let about = &critical["image"]["docker-manifest-digest"];
        (critical["type"] == SIMPLE_SIGNING && about == digest.as_str()).then_some(signature)
    }

    fn bundled(bundle: &[u8], digest: &Digest) -> Option<Self> {
        let envelope = &serde_json::from_slice::<Value>(bundle).ok()?["dsseEnvelope"];
        let decode = |text: &Value| BASE64_STANDARD.decode(text.as_str()?).ok();
        let payload = decode(&envelope["payload"])?;
        let statement: Value = serde_json::from_slice(&payload).ok()?;
        let (algorithm, hex) = digest.as_str().split_once(':')?;
        let is_about = statement["subject"].as_array()?.iter().any(|it| it["digest"][algorithm] == hex);
        let signatures =
            envelope["signatures"].as_array()?.iter().take(4).filter_map(|it| decode(&it["sig"]));
        // DSSE signs this encoding of the type and the payload.
        let header = format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len());
        let message = [header.as_bytes(), &payload].concat();
        let signature = Self { message, signatures: signatures.collect(), identity: None };
        (is_about && statement["predicateType"] == SIGN_PREDICATE).then_some(signature)
    }
}

/// The signatures of `image`, which is at `digest`. What is malformed, or about another image, is left out.
pub(crate) async fn find(
    fetcher: &Fetcher,
    image: &ImageRef,
    digest: &Digest,
    format: Format,
) -> Result<Vec<Signature>, Cause> {
    let mut found = Vec::new();
    if let Format::Tag = format {
        let manifest = fetcher.attachment(image, image.about(digest, ".sig").version()).await?;
        for layer in manifest.iter().flat_map(Manifest::layers).rev().take(MAX_SIGNATURES) {
            if let Some(signature) = annotation(layer, SIGNATURE_ANNOTATION) {
                found.extend(Signature::simple(&payload(fetcher, image, layer).await?, signature, digest));
            }
        }
        return Ok(found);
    }
    let mut referrers = fetcher.referrers(image, digest).await?;
    // The artifactType only puts likely ones last: some registries report the configuration's type instead.
    referrers.sort_by_key(|it| it.artifact_type().as_ref().is_some_and(|it| it.as_ref().starts_with(BUNDLE)));
    for referrer in referrers.iter().rev().take(MAX_SIGNATURES).filter_map(|it| Descriptor::of(it).ok()) {
        let manifest = fetcher.attachment(image, referrer.digest.as_str()).await?;
        let is_bundle = |layer: &&Listed| layer.media_type().as_ref().starts_with(BUNDLE);
        let layer = manifest.as_ref().and_then(|it| it.layers().iter().find(is_bundle));
        if let Some(layer) = layer {
            found.extend(Signature::bundled(&payload(fetcher, image, layer).await?, digest));
        }
    }
    Ok(found)
}

/// Empty if it cannot be a signature.
async fn payload(fetcher: &Fetcher, image: &ImageRef, layer: &Listed) -> Result<Bytes, Cause> {
    match Descriptor::of(layer) {
        Ok(blob) if blob.size <= MAX_SIGNATURE_BYTES => fetcher.blob(image, &blob).await,
        _ => Ok(Bytes::new()),
    }
}
