//! Reads manifests, indexes and image configurations.

use std::collections::BTreeMap;

use oci_client::{
    client::{current_platform_resolver, linux_amd64_resolver},
    manifest::{IMAGE_CONFIG_MEDIA_TYPE, IMAGE_DOCKER_CONFIG_MEDIA_TYPE, ImageIndexEntry, OciDescriptor},
};
use serde::Deserialize;

use crate::{Cause, Digest, ImageRef, InvalidDigest, clean_path};

const TITLE: &str = "org.opencontainers.image.title";
/// How ORAS marks a directory.
const UNPACK: &str = "io.deis.oras.content.unpack";
const ARCHIVES: [&str; 4] = [".tar", ".tgz", ".tar.gz", ".tar.zst"];

/// An image's table of contents.
#[derive(Clone, Debug)]
pub struct Image {
    /// The reference by digest. For a multi-platform image, that is the digest of its index.
    pub reference: ImageRef,
    /// The labels of its configuration.
    pub labels: BTreeMap<String, String>,
    /// Its layers, lowest first.
    pub layers: Vec<Descriptor>,
    /// Whether it is a plain OCI artifact, as from `oras push` or `flux push artifact`, which has no labels.
    pub is_artifact: bool,
}

/// A blob of an image. A descriptor's `urls` are dropped: an image must not steer requests elsewhere.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Descriptor {
    /// The digest of the bytes as stored, which are usually compressed.
    pub digest: Digest,
    /// The number of those bytes.
    pub size: u64,
    /// The file's path, if this layer of an artifact is one file and no tar archive.
    pub file: Option<String>,
}

pub(crate) struct Manifest {
    /// An artifact has none that says anything.
    pub(crate) config: Option<Descriptor>,
    pub(crate) layers: Vec<Descriptor>,
}

pub(crate) enum Document {
    Manifest(Manifest),
    /// An index, reduced to the manifest to use.
    Index(Digest),
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Document, Cause> {
    #[derive(Deserialize)]
    struct Raw {
        manifests: Option<Vec<ImageIndexEntry>>,
        config: Option<OciDescriptor>,
        layers: Option<Vec<OciDescriptor>>,
    }
    match serde_json::from_slice(bytes).map_err(malformed)? {
        Raw { manifests: Some(entries), .. } => {
            let chosen = choose(&entries).ok_or_else(|| malformed("the index lists no image"))?;
            Ok(Document::Index(chosen.parse().map_err(malformed::<InvalidDigest>)?))
        }
        Raw { config: Some(config), layers, .. } => {
            let is_image =
                [IMAGE_CONFIG_MEDIA_TYPE, IMAGE_DOCKER_CONFIG_MEDIA_TYPE].contains(&&*config.media_type);
            let layer =
                |raw| Ok(Descriptor { file: file_name(raw).filter(|_| !is_image), ..descriptor(raw)? });
            Ok(Document::Manifest(Manifest {
                config: is_image.then(|| descriptor(&config)).transpose()?,
                layers: layers.iter().flatten().map(layer).collect::<Result<_, Cause>>()?,
            }))
        }
        Raw { .. } => Err(malformed("it is neither an OCI nor a Docker schema 2 manifest or index")),
    }
}

/// Nothing in a catalog or a bundle is run, so any platform will do when ours is missing.
fn choose(entries: &[ImageIndexEntry]) -> Option<String> {
    // BuildKit lists its attestations under the platform unknown/unknown.
    let is_image = |entry: &&ImageIndexEntry| {
        entry.platform.as_ref().is_none_or(|platform| platform.os.to_string() != "unknown")
    };
    current_platform_resolver(entries)
        .or_else(|| linux_amd64_resolver(entries))
        .or_else(|| entries.iter().find(is_image).map(|entry| entry.digest.clone()))
}

fn descriptor(raw: &OciDescriptor) -> Result<Descriptor, Cause> {
    Ok(Descriptor {
        digest: raw.digest.parse().map_err(malformed::<InvalidDigest>)?,
        size: raw.size.try_into().map_err(|_| malformed("a blob has a negative size"))?,
        file: None,
    })
}

/// The media type is no guide: ORAS calls any file a tar archive.
fn file_name(layer: &OciDescriptor) -> Option<String> {
    let annotations =
        layer.annotations.as_ref().filter(|all| all.get(UNPACK).is_none_or(|it| it != "true"))?;
    let path = clean_path(annotations.get(TITLE)?);
    (!path.is_empty() && !ARCHIVES.iter().any(|ending| path.ends_with(ending))).then_some(path)
}

fn malformed<E: std::fmt::Display>(error: E) -> Cause {
    Cause::Malformed(format!("unreadable manifest: {error:.300}", error = error.to_string()))
}

pub(crate) fn labels(configuration: &[u8]) -> Result<BTreeMap<String, String>, Cause> {
    #[derive(Deserialize)]
    struct File {
        config: Option<Config>,
    }
    #[derive(Deserialize)]
    struct Config {
        #[serde(rename = "Labels")]
        labels: Option<BTreeMap<String, String>>,
    }
    if configuration.is_empty() {
        return Ok(BTreeMap::new());
    }
    let file: File = serde_json::from_slice(configuration)
        .map_err(|error| Cause::Malformed(format!("unreadable configuration: {:.300}", error.to_string())))?;
    Ok(file.config.and_then(|config| config.labels).unwrap_or_default())
}
