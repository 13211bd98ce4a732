//! One way to read and write images, whether they are in registries or in an OCI layout.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Cursor},
    path::{Path, PathBuf},
    sync::Arc,
};

use oci_spec::image::MediaType;
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;

use super::{layout::Layout, remote::Remote};
use crate::{
    blob::Download,
    digest::Digest,
    error::{Cause, Error},
    manifest::{Descriptor, Image, Listed, MAX_INDEX_DEPTH, Manifest, too_deep},
    reference::ImageRef,
};

/// A larger layer goes to a temporary file, and not through memory and the cache.
const MAX_CACHED_BYTES: u64 = 256 << 20;

/// Where images are kept.
#[derive(Clone)]
pub enum Store {
    /// In the registries that their references name.
    Remote(Remote),
    /// In a folder, each under its full reference.
    Layout(Arc<Layout>),
}

/// An image in a store.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// Where it is kept.
    pub store: &'a Store,
    /// What it is called there.
    pub image: &'a ImageRef,
}

/// A file with a blob's verified content.
pub(super) struct BlobFile {
    pub(super) path: PathBuf,
    _temporary: Option<TempPath>,
}

/// Reading, which for registries goes by way of their mirrors.
impl Store {
    /// An image's labels and layers.
    pub async fn image(&self, image: &ImageRef) -> Result<Image, Error> {
        let layout = match self {
            Self::Remote(remote) => return remote.puller(image).await.image(image).await,
            Self::Layout(layout) => layout,
        };
        let mut manifest = self.required_manifest(image).await?;
        let (pinned, failed) = (image.with_digest(manifest.digest.clone()), |cause| Error::new(image, cause));
        for _ in 0..MAX_INDEX_DEPTH {
            let Some(chosen) = manifest.chosen().map_err(failed)? else {
                let describe = || {
                    let configuration = manifest.configuration()?.map(|blob| layout.read(&blob.digest));
                    manifest.describe(pinned, configuration.transpose()?.as_deref())
                };
                return describe().map_err(failed);
            };
            manifest = self.required_manifest(&image.with_digest(chosen)).await?;
        }
        Err(failed(too_deep()))
    }

    /// A blob's verified bytes, as stored.
    pub async fn open(&self, image: &ImageRef, blob: &Descriptor) -> Result<Box<dyn BufRead + Send>, Error> {
        let failed = |cause| Error::new(image, cause);
        if let Self::Remote(remote) = self
            && blob.size <= MAX_CACHED_BYTES
        {
            let bytes = remote.puller(image).await.fetcher.blob(image, blob).await;
            return Ok(Box::new(Cursor::new(bytes.map_err(failed)?)));
        }
        let BlobFile { path, _temporary } = self.blob(image, blob).await?;
        let file = File::open(&path).map_err(|error| failed(Cause::of_file("read", &path, error)))?;
        Ok(Box::new(BufReader::new(file)))
    }

    pub(super) async fn manifest(&self, image: &ImageRef) -> Result<Option<Manifest>, Error> {
        let found = match self {
            Self::Layout(layout) => layout.manifest(image),
            Self::Remote(remote) => match remote.puller(image).await.fetcher.manifest(image).await {
                Err(Cause::NotFound(_)) => Ok(None),
                fetched => fetched.and_then(|(_, bytes)| Manifest::read(bytes)).map(Some),
            },
        };
        found.map_err(|cause| Error::new(image, cause))
    }

    pub(super) async fn required_manifest(&self, image: &ImageRef) -> Result<Manifest, Error> {
        let missing = || match self {
            Self::Layout(layout) => Cause::File(format!("not found in {}", layout.folder().display())),
            Self::Remote(_) => Cause::NotFound("it has no such manifest".into()),
        };
        self.manifest(image).await?.ok_or_else(|| Error::new(image, missing()))
    }

    pub(super) async fn blob(&self, image: &ImageRef, blob: &Descriptor) -> Result<BlobFile, Error> {
        let file = match self {
            Self::Layout(layout) => {
                let (layout, digest) = (layout.clone(), blob.digest.clone());
                blocking(move || layout.verified(&digest))
                    .await
                    .map(|path| BlobFile { path, _temporary: None })
            }
            Self::Remote(remote) => download(remote, image, blob).await,
        };
        file.map_err(|cause| Error::new(image, cause))
    }

    /// The manifests that have `digest` as their subject.
    pub(super) async fn referrers(&self, image: &ImageRef, digest: &Digest) -> Result<Vec<Listed>, Error> {
        let listed = match self {
            Self::Remote(remote) => remote.puller(image).await.fetcher.referrers(image, digest).await,
            Self::Layout(layout) => (layout.manifest(&image.about(digest, "")))
                .map(|index| index.map_or_else(Vec::new, |index| index.manifests().to_vec())),
        };
        listed.map_err(|cause| Error::new(image, cause))
    }
}

/// Writing, which goes to the very place that a reference names.
impl Store {
    /// The digest of what a push to `image` would replace.
    pub async fn digest(&self, image: &ImageRef) -> Result<Option<Digest>, Error> {
        Ok(self.existing(image).await?.map(|manifest| manifest.digest))
    }

    pub(super) async fn existing(&self, image: &ImageRef) -> Result<Option<Manifest>, Error> {
        let found = match self {
            Self::Layout(layout) => layout.manifest(image),
            Self::Remote(remote) => {
                remote.pusher(image).await.manifest(image).await?.map(Manifest::read).transpose()
            }
        };
        found.map_err(|cause| Error::new(image, cause))
    }

    pub(super) async fn has_blob(&self, image: &ImageRef, blob: &Descriptor) -> Result<bool, Error> {
        match self {
            Self::Layout(layout) => Ok(layout.has(blob)),
            Self::Remote(remote) => remote.pusher(image).await.has_blob(image, blob).await,
        }
    }

    pub(super) async fn put_blob(
        &self,
        image: &ImageRef,
        blob: &Descriptor,
        file: &Path,
    ) -> Result<(), Error> {
        let layout = match self {
            Self::Remote(remote) => return remote.pusher(image).await.put_blob(image, blob, file).await,
            Self::Layout(layout) => layout.clone(),
        };
        let (digest, file) = (blob.digest.clone(), file.to_owned());
        let put =
            move || layout.put(&digest, File::open(&file).map_err(|it| Cause::of_file("read", &file, it))?);
        blocking(put).await.map_err(|cause| Error::new(image, cause))
    }

    /// Stores a small blob, and gives its entry for a manifest.
    pub(super) async fn put_bytes(
        &self,
        image: &ImageRef,
        kind: MediaType,
        bytes: &[u8],
    ) -> Result<Listed, Error> {
        let (blob, failed) = (Descriptor::of_bytes(bytes), |cause| Error::new(image, cause));
        let file = temporary().map_err(failed)?;
        fs::write(&file, bytes).map_err(|error| failed(Cause::of_file("write", &file, error)))?;
        self.put_blob(image, &blob, &file).await?;
        blob.listed_as(kind).map_err(failed)
    }

    /// Tells whether the store itself lists the manifest as a referrer of its subject.
    pub(super) async fn put_manifest(&self, image: &ImageRef, manifest: &Manifest) -> Result<bool, Error> {
        match self {
            Self::Layout(layout) => {
                let name = |()| image.tag().map_or(Ok(()), |_| layout.name(image, manifest));
                let stored = layout.put(&manifest.digest, &manifest.bytes[..]).and_then(name);
                stored.map(|()| false).map_err(|cause| Error::new(image, cause))
            }
            Self::Remote(remote) => {
                let (pusher, kind) = (remote.pusher(image).await, manifest.media_type());
                pusher.put_manifest(image, kind.as_ref(), manifest.bytes.clone()).await
            }
        }
    }
}

async fn download(remote: &Remote, image: &ImageRef, blob: &Descriptor) -> Result<BlobFile, Cause> {
    let (puller, path) = (remote.puller(image).await, temporary()?);
    let unwritable = |error| Cause::of_file("write", &path, error);
    let mut file = tokio::fs::File::create(&path).await.map_err(unwritable)?;
    let mut download = Download::start(&puller.fetcher.registries, image, blob).await?;
    while let Some(chunk) = download.chunk().await? {
        file.write_all(&chunk).await.map_err(unwritable)?;
    }
    file.flush().await.map_err(unwritable)?;
    Ok(BlobFile { path: path.to_path_buf(), _temporary: Some(path) })
}

fn temporary() -> Result<TempPath, Cause> {
    let file = NamedTempFile::new().map_err(|error| Cause::of_file("write to", &std::env::temp_dir(), error));
    Ok(file?.into_temp_path())
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Cause> + Send + 'static,
) -> Result<T, Cause> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Cause::File(error.to_string()))?
}
