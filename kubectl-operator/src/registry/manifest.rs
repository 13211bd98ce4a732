//! A manifest or an index, kept byte for byte, and what it points to.

use anyhow::{Context, Result};
use bytes::Bytes;
use olm_image::{Descriptor, Digest};
use serde_json::{Value, json};

pub const IMAGE: &str = "application/vnd.oci.image.manifest.v1+json";
pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const CONFIG: &str = "application/vnd.oci.image.config.v1+json";

pub struct Manifest {
    pub bytes: Bytes,
    pub digest: Digest,
    pub json: Value,
}

impl Manifest {
    pub fn read(bytes: Bytes) -> Result<Self> {
        let json: Value = serde_json::from_slice(&bytes).context("the manifest is not JSON")?;
        anyhow::ensure!(
            json["schemaVersion"] == 2,
            "the manifest is in neither OCI's nor Docker's current format"
        );
        Ok(Self { digest: Digest::of(&bytes), bytes, json })
    }

    pub fn image(config: Value, layers: Vec<Value>) -> Self {
        Self::of(json!({"schemaVersion": 2, "mediaType": IMAGE, "config": config, "layers": layers}))
    }

    pub fn index(manifests: Vec<Value>) -> Self {
        Self::of(json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}))
    }

    fn of(json: Value) -> Self {
        let bytes = Bytes::from(json.to_string());
        Self { digest: Digest::of(&bytes), bytes, json }
    }

    pub fn media_type(&self) -> &str {
        let by_shape = if self.json["manifests"].is_array() { INDEX } else { IMAGE };
        self.json["mediaType"].as_str().unwrap_or(by_shape)
    }

    /// How an index lists it.
    pub fn entry(&self) -> Value {
        json!({"mediaType": self.media_type(), "digest": self.digest.as_str(), "size": self.bytes.len()})
    }

    /// What it is about, if it is a referrer.
    pub fn subject(&self) -> Result<Option<Digest>> {
        Ok(self.json["subject"]["digest"].as_str().map(str::parse).transpose()?)
    }

    /// The entries under `manifests` or `layers`.
    pub fn list(&self, key: &str) -> &[Value] {
        self.json[key].as_array().map_or(&[], Vec::as_slice)
    }

    /// Its configuration and layers, less those that by their type stay with their maker.
    pub fn blobs(&self) -> Result<Vec<Descriptor>> {
        let is_foreign = |kind: &str| kind.contains(".foreign.") || kind.contains(".nondistributable.");
        let all = self.json.get("config").into_iter().chain(self.list("layers"));
        all.filter(move |entry| !entry["mediaType"].as_str().is_some_and(is_foreign))
            .map(descriptor)
            .collect()
    }
}

pub fn descriptor(entry: &Value) -> Result<Descriptor> {
    let digest = entry["digest"].as_str().context("a manifest's entry has no digest")?.parse()?;
    Ok(Descriptor {
        digest,
        size: entry["size"].as_u64().context("a manifest's entry has no size")?,
        file: None,
    })
}

/// How a manifest lists these bytes.
pub fn entry(media_type: &str, bytes: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": Digest::of(bytes).as_str(), "size": bytes.len()})
}
