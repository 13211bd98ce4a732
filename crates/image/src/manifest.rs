//! Manifests, indexes and image configurations: what they list, and how new ones are written.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
/// What a manifest or an index says about one thing that it lists.
pub(crate) use oci_spec::image::Descriptor as Listed;
use oci_spec::image::{Arch, ImageIndexBuilder, ImageManifestBuilder, MediaType, Os, SCHEMA_VERSION};
use serde::{Deserialize, Serialize};

use crate::{charts, digest::Digest, error::Cause, reference::ImageRef, walk::clean_path};

pub(crate) const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
pub(crate) const DOCKER_INDEX: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
const DOCKER_CONFIG: &str = "application/vnd.docker.container.image.v1+json";
pub(crate) const MAX_INDEX_DEPTH: usize = 4;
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

impl Descriptor {
    pub(crate) fn of(listed: &Listed) -> Result<Self, Cause> {
        let digest = listed.digest().as_ref().parse().map_err(malformed)?;
        Ok(Self { digest, size: listed.size(), file: None })
    }

    pub(crate) fn of_bytes(bytes: &[u8]) -> Self {
        Self { digest: Digest::of(bytes), size: bytes.len() as u64, file: None }
    }

    /// How a manifest lists it.
    pub(crate) fn listed_as(&self, media_type: MediaType) -> Result<Listed, Cause> {
        let digest: oci_spec::image::Digest = self.digest.as_str().parse().map_err(malformed)?;
        Ok(Listed::new(media_type, self.size, digest))
    }
}

/// A manifest or an index. It keeps its bytes, since its digest depends on them.
pub(crate) struct Manifest {
    pub(crate) bytes: Bytes,
    pub(crate) digest: Digest,
    fields: Fields,
}

/// The fields of both kinds. oci-spec's own types refuse the `null` that Go writes for an empty list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    schema_version: Option<u32>,
    media_type: Option<MediaType>,
    artifact_type: Option<MediaType>,
    manifests: Option<Vec<Listed>>,
    config: Option<Listed>,
    layers: Option<Vec<Listed>>,
    subject: Option<Listed>,
    annotations: Option<HashMap<String, String>>,
}

impl Manifest {
    pub(crate) fn read(bytes: Bytes) -> Result<Self, Cause> {
        let fields: Fields = serde_json::from_slice(&bytes).map_err(malformed)?;
        if fields.config.is_none() && fields.manifests.is_none() && fields.schema_version != Some(2) {
            return Err(malformed("it is neither an OCI nor a Docker schema 2 manifest or index"));
        }
        Ok(Self { digest: Digest::of(&bytes), bytes, fields })
    }

    pub(crate) fn image(config: Listed, layers: Vec<Listed>) -> Result<Self, Cause> {
        let builder = ImageManifestBuilder::default().schema_version(SCHEMA_VERSION);
        let image = builder.media_type(MediaType::ImageManifest).config(config).layers(layers).build();
        Self::write(&image.map_err(malformed)?)
    }

    pub(crate) fn index(manifests: Vec<Listed>) -> Result<Self, Cause> {
        let builder = ImageIndexBuilder::default().schema_version(SCHEMA_VERSION);
        Self::write(
            &builder.media_type(MediaType::ImageIndex).manifests(manifests).build().map_err(malformed)?,
        )
    }

    /// A `Value` sorts its keys, so the same content always has the same digest.
    fn write(typed: &impl Serialize) -> Result<Self, Cause> {
        Self::read(serde_json::to_value(typed).map_err(malformed)?.to_string().into())
    }

    pub(crate) fn media_type(&self) -> MediaType {
        let by_shape =
            if self.fields.config.is_some() { MediaType::ImageManifest } else { MediaType::ImageIndex };
        self.fields.media_type.clone().unwrap_or(by_shape)
    }

    /// How an index lists it.
    pub(crate) fn listed(&self) -> Result<Listed, Cause> {
        Descriptor::of_bytes(&self.bytes).listed_as(self.media_type())
    }

    /// How the list of its subject's referrers has it.
    pub(crate) fn listed_as_referrer(&self) -> Result<Listed, Cause> {
        let Fields { artifact_type, config, annotations, .. } = &self.fields;
        let mut listed = self.listed()?;
        listed.set_artifact_type(artifact_type.as_ref().or(config.as_ref().map(Listed::media_type)).cloned());
        listed.set_annotations(annotations.clone());
        Ok(listed)
    }

    /// What it is about, if it is a referrer.
    pub(crate) fn subject(&self) -> Result<Option<Digest>, Cause> {
        self.fields.subject.as_ref().map(|it| Ok(Descriptor::of(it)?.digest)).transpose()
    }

    /// What it lists, if it is an index.
    pub(crate) fn manifests(&self) -> &[Listed] {
        self.fields.manifests.as_deref().unwrap_or_default()
    }

    pub(crate) fn layers(&self) -> &[Listed] {
        self.fields.layers.as_deref().unwrap_or_default()
    }

    /// Its configuration and layers, less those that by their type stay with their maker.
    pub(crate) fn blobs(&self) -> Result<Vec<Descriptor>, Cause> {
        let is_foreign = |kind: &str| kind.contains(".foreign.") || kind.contains(".nondistributable.");
        let all = self.fields.config.iter().chain(self.layers());
        all.filter(|it| !is_foreign(it.media_type().as_ref())).map(Descriptor::of).collect()
    }

    /// The manifest to use, if this is an index.
    ///
    /// Nothing in a catalog or a bundle is run, so any platform will do when ours is missing.
    pub(crate) fn chosen(&self) -> Result<Option<Digest>, Cause> {
        if self.fields.manifests.is_none() && self.fields.config.is_some() {
            return Ok(None);
        }
        let of = |os: Os, architecture: Arch| {
            self.manifests().iter().find(move |it| {
                it.platform().as_ref().is_some_and(|it| *it.os() == os && *it.architecture() == architecture)
            })
        };
        // BuildKit lists its attestations under the platform unknown/unknown.
        let is_image =
            |it: &&Listed| it.platform().as_ref().is_none_or(|it| it.os().to_string() != "unknown");
        let chosen = of(Os::default(), Arch::default())
            .or_else(|| of(Os::Linux, Arch::Amd64))
            .or_else(|| self.manifests().iter().find(is_image));
        Ok(Some(Descriptor::of(chosen.ok_or_else(|| malformed("the index lists no image"))?)?.digest))
    }

    /// An artifact has no configuration that says anything.
    pub(crate) fn configuration(&self) -> Result<Option<Descriptor>, Cause> {
        let of_image = |it: &&Listed| {
            *it.media_type() == MediaType::ImageConfig || it.media_type().as_ref() == DOCKER_CONFIG
        };
        self.fields.config.as_ref().filter(of_image).map(Descriptor::of).transpose()
    }

    /// Its layers, lowest first, each with its path if it is one file of an artifact.
    pub(crate) fn contents(&self) -> Result<Vec<Descriptor>, Cause> {
        let is_artifact = self.configuration()?.is_none();
        let layer =
            |it| Ok(Descriptor { file: file_name(it).filter(|_| is_artifact), ..Descriptor::of(it)? });
        self.layers().iter().filter(|it| it.media_type().as_ref() != charts::PROVENANCE).map(layer).collect()
    }

    /// Its configuration, if it is a Helm chart.
    pub(crate) fn chart_configuration(&self) -> Result<Option<Descriptor>, Cause> {
        let config = self.fields.config.as_ref().filter(|it| it.media_type().as_ref() == charts::CONFIG);
        config.map(Descriptor::of).transpose()
    }

    /// The image that it describes, given the bytes of its [`configuration`](Self::configuration).
    pub(crate) fn describe(&self, reference: ImageRef, configuration: Option<&[u8]>) -> Result<Image, Cause> {
        let labels = labels(configuration.unwrap_or_default())?;
        Ok(Image { reference, labels, layers: self.contents()?, is_artifact: configuration.is_none() })
    }
}

pub(crate) fn annotation<'a>(listed: &'a Listed, key: &str) -> Option<&'a str> {
    listed.annotations().as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn annotate(listed: &mut Listed, key: &str, value: String) {
    let mut annotations = listed.annotations().clone().unwrap_or_default();
    annotations.insert(key.to_owned(), value);
    listed.set_annotations(Some(annotations));
}

pub(crate) fn too_deep() -> Cause {
    Cause::Malformed(format!("its indexes nest {MAX_INDEX_DEPTH} or more deep"))
}

/// The media type is no guide: ORAS calls any file a tar archive.
fn file_name(layer: &Listed) -> Option<String> {
    let path = clean_path(annotation(layer, TITLE).filter(|_| annotation(layer, UNPACK) != Some("true"))?);
    (!path.is_empty() && !ARCHIVES.iter().any(|ending| path.ends_with(ending))).then_some(path)
}

fn malformed(error: impl std::fmt::Display) -> Cause {
    Cause::Malformed(format!("unreadable manifest: {error:.300}", error = error.to_string()))
}

/// Only the labels are decoded, so that an oddity in another field stops no pull.
fn labels(configuration: &[u8]) -> Result<BTreeMap<String, String>, Cause> {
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
