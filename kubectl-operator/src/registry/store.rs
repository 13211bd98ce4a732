//! One way to read and write images, whether they are in registries or in an OCI layout.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Cursor, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use olm_image::{Cause, Descriptor, Digest, Image, ImageRef};
use serde_json::Value;
use tempfile::{NamedTempFile, TempPath};

use super::manifest::{Manifest, descriptor};
use super::reference::with_tag;
use super::{Layout, Registries};

/// A larger layer goes to a temporary file, and not through memory and the cache.
const MAX_CACHED_BYTES: u64 = 256 << 20;

#[derive(Clone)]
pub enum Store {
    Registries(Registries),
    Layout(Arc<Layout>),
}

/// A file with a blob's verified content.
pub(super) struct BlobFile {
    pub path: PathBuf,
    _temporary: Option<TempPath>,
}

/// The tag under which cosign, and registries without the referrers API, keep things about `digest`.
pub(super) fn tag_about(image: &ImageRef, digest: &Digest, suffix: &str) -> Result<ImageRef> {
    with_tag(image, &format!("{}{suffix}", digest.as_str().replace(':', "-")))
}

/// Reading, which for registries goes by way of their mirrors.
impl Store {
    /// An image's labels and layers.
    pub async fn image(&self, image: &ImageRef) -> Result<Image> {
        let layout = match self {
            Self::Registries(registries) => return Ok(registries.puller(image).await?.image(image).await?),
            Self::Layout(layout) => layout,
        };
        let mut manifest = self.required_manifest(image).await?;
        let reference = image.with_digest(manifest.digest.clone());
        while let Some(entry) = manifest.list("manifests").iter().find(|it| it["platform"]["os"] != "unknown")
        {
            manifest = self.required_manifest(&image.with_digest(descriptor(entry)?.digest)).await?;
        }
        let config = fs::read(layout.verified(&descriptor(&manifest.json["config"])?.digest)?)?;
        let config: Value = serde_json::from_slice(&config)?;
        let labels = serde_json::from_value(config["config"]["Labels"].clone()).unwrap_or_default();
        let layers = manifest.list("layers").iter().map(descriptor).collect::<Result<_>>()?;
        Ok(Image { reference, labels, layers, is_artifact: false })
    }

    /// A blob's verified bytes, as stored.
    pub async fn open(&self, image: &ImageRef, blob: &Descriptor) -> Result<Box<dyn BufRead + Send>> {
        Ok(match self {
            Self::Registries(registries) if blob.size <= MAX_CACHED_BYTES => {
                Box::new(Cursor::new(registries.puller(image).await?.stored_blob(image, blob).await?))
            }
            _ => Box::new(BufReader::new(File::open(&self.blob(image, blob).await?.path)?)),
        })
    }

    pub(super) async fn manifest(&self, image: &ImageRef) -> Result<Option<Manifest>> {
        match self {
            Self::Layout(layout) => layout.manifest(image),
            Self::Registries(registries) => {
                match registries.puller(image).await?.stored_manifest(image).await {
                    Err(error) if matches!(error.cause(), Cause::NotFound(_)) => Ok(None),
                    bytes => Manifest::read(bytes?).map(Some).with_context(|| format!("image {image}")),
                }
            }
        }
    }

    pub(super) async fn required_manifest(&self, image: &ImageRef) -> Result<Manifest> {
        self.manifest(image).await?.with_context(|| match self {
            Self::Layout(layout) => format!("image {image}: not found in {}", layout.folder().display()),
            Self::Registries(_) => format!("image {image}: not found in the registry"),
        })
    }

    pub(super) async fn blob(&self, image: &ImageRef, blob: &Descriptor) -> Result<BlobFile> {
        match self {
            Self::Layout(layout) => {
                let (layout, digest) = (layout.clone(), blob.digest.clone());
                let path = tokio::task::spawn_blocking(move || layout.verified(&digest)).await??;
                Ok(BlobFile { path, _temporary: None })
            }
            Self::Registries(registries) => {
                let file = NamedTempFile::new()?.into_temp_path();
                registries.puller(image).await?.download(image, blob, &file).await?;
                Ok(BlobFile { path: file.to_path_buf(), _temporary: Some(file) })
            }
        }
    }

    /// The index entries of the manifests that have `digest` as their subject.
    pub(super) async fn referrers(&self, image: &ImageRef, digest: &Digest) -> Result<Vec<Value>> {
        let mut index = None;
        if let Self::Registries(registries) = self {
            let listed = registries.puller(image).await?.referrers(image, digest).await?;
            index = listed.and_then(|bytes| Manifest::read(bytes).ok());
        }
        if index.as_ref().is_none_or(|index| index.list("manifests").is_empty()) {
            index = self.manifest(&tag_about(image, digest, "")?).await?;
        }
        Ok(index.map_or_else(Vec::new, |index| index.list("manifests").to_vec()))
    }
}

/// Writing, which goes to the very place that a reference names.
impl Store {
    pub(super) async fn existing(&self, image: &ImageRef) -> Result<Option<Manifest>> {
        match self {
            Self::Layout(layout) => layout.manifest(image),
            Self::Registries(registries) => {
                registries.pusher(image).await?.manifest(image).await?.map(Manifest::read).transpose()
            }
        }
    }

    pub(super) async fn has_blob(&self, image: &ImageRef, blob: &Descriptor) -> Result<bool> {
        match self {
            Self::Layout(layout) => Ok(layout.has(blob)),
            Self::Registries(registries) => Ok(registries.pusher(image).await?.has_blob(image, blob).await?),
        }
    }

    pub(super) async fn put_blob(&self, image: &ImageRef, blob: &Descriptor, file: &Path) -> Result<()> {
        match self {
            Self::Layout(layout) => {
                let (layout, digest, file) = (layout.clone(), blob.digest.clone(), File::open(file)?);
                tokio::task::spawn_blocking(move || layout.put(&digest, file)).await?
            }
            Self::Registries(registries) => {
                Ok(registries.pusher(image).await?.put_blob(image, blob, file).await?)
            }
        }
    }

    pub(super) async fn put_bytes(&self, image: &ImageRef, bytes: &[u8]) -> Result<()> {
        let mut file = NamedTempFile::new()?;
        file.write_all(bytes)?;
        let blob = Descriptor { digest: Digest::of(bytes), size: bytes.len() as u64, file: None };
        self.put_blob(image, &blob, file.path()).await
    }

    /// Tells whether the store itself lists the manifest as a referrer of its subject.
    pub(super) async fn put_manifest(&self, image: &ImageRef, manifest: &Manifest) -> Result<bool> {
        match self {
            Self::Layout(layout) => {
                layout.put(&manifest.digest, &manifest.bytes[..])?;
                if image.tag().is_some() {
                    layout.name(image, manifest);
                }
                Ok(false)
            }
            Self::Registries(registries) => {
                let pusher = registries.pusher(image).await?;
                Ok(pusher.put_manifest(image, manifest.media_type(), manifest.bytes.clone()).await?)
            }
        }
    }
}
