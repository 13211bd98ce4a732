//! Finds an image's cosign signatures: under the `.sig` tag, and as Sigstore bundles that refer to it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Cause, Descriptor, Digest, ImageRef, PublicKey, Puller,
    registry::{manifest_types, read_capped},
};

const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const SIMPLE_SIGNING: &str = "cosign container image signature";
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

/// An index or a manifest.
#[derive(Default, Deserialize)]
struct Listing {
    manifests: Option<Vec<Item>>,
    layers: Option<Vec<Item>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    media_type: String,
    digest: String,
    size: u64,
    annotations: Option<BTreeMap<String, String>>,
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

impl Puller {
    /// The signatures of `image`, which is at `digest`. What is malformed, or about another image, is left out.
    pub(crate) async fn signatures(
        &self,
        image: &ImageRef,
        digest: &Digest,
        format: Format,
    ) -> Result<Vec<Signature>, Cause> {
        let tag = format!("manifests/{}", digest.as_str().replace(':', "-"));
        let mut found = Vec::new();
        if let Format::Tag = format {
            for layer in newest(self.listing(image, &format!("{tag}.sig")).await?.layers) {
                let signature = layer.annotations.as_ref().and_then(|it| it.get(SIGNATURE_ANNOTATION));
                if let Some(signature) = signature {
                    found.extend(Signature::simple(&self.payload(image, &layer).await?, signature, digest));
                }
            }
            return Ok(found);
        }
        // Where the referrers API is missing or was when the image was signed, a tag holds the same index.
        let referrers = match self.listing(image, &format!("referrers/{digest}")).await {
            Ok(Listing { manifests: Some(referrers), .. }) if !referrers.is_empty() => Some(referrers),
            _ => self.listing(image, &tag).await?.manifests,
        };
        // Their artifactType is no guide: some registries report the configuration's type instead.
        for referrer in newest(referrers).filter_map(|item| item.digest.parse::<Digest>().ok()) {
            let layers = self.listing(image, &format!("manifests/{referrer}")).await?.layers;
            if let Some(layer) = layers.iter().flatten().find(|layer| layer.media_type.starts_with(BUNDLE)) {
                found.extend(Signature::bundled(&self.payload(image, layer).await?, digest));
            }
        }
        Ok(found)
    }

    /// Empty if there is none. Nothing in it is trusted, so its digest needs no check.
    async fn listing(&self, image: &ImageRef, path: &str) -> Result<Listing, Cause> {
        let response = match self.registries().request(Method::GET, image, path, manifest_types()).await {
            Err(Cause::NotFound(_)) => return Ok(Listing::default()),
            response => response?,
        };
        let bytes = read_capped(response, "a list of signatures", self.max_manifest_bytes()).await?;
        Ok(serde_json::from_slice(&bytes).unwrap_or_default())
    }

    /// Empty if it cannot be a signature.
    async fn payload(&self, image: &ImageRef, layer: &Item) -> Result<Bytes, Cause> {
        match layer.digest.parse() {
            Ok(digest) if layer.size <= MAX_SIGNATURE_BYTES => {
                self.blob(image, &Descriptor { digest, size: layer.size, file: None }).await
            }
            _ => Ok(Bytes::new()),
        }
    }
}

fn newest(items: Option<Vec<Item>>) -> impl Iterator<Item = Item> {
    items.unwrap_or_default().into_iter().rev().take(MAX_SIGNATURES)
}
