//! Fetches manifests and blobs as they are stored, to copy an image without changing its digest.

use std::{
    io::{self, Read},
    path::Path,
};

use bytes::Bytes;
use reqwest::Method;
use tokio::io::AsyncWriteExt;

use crate::{
    Cause, Descriptor, Digest, Error, ImageRef, Puller,
    blob::Download,
    registry::{manifest_types, read_capped},
};

impl Puller {
    /// The manifest or index that `reference` names. No signature is checked.
    pub async fn stored_manifest(&self, reference: &ImageRef) -> Result<Bytes, Error> {
        self.document(reference).await.map(|(_, bytes)| bytes).map_err(|cause| Error::new(reference, cause))
    }

    /// A whole blob, through the cache. The caller has compared its declared size with a limit.
    pub async fn stored_blob(&self, image: &ImageRef, blob: &Descriptor) -> Result<Bytes, Error> {
        self.blob(image, blob).await.map_err(|cause| Error::new(image, cause))
    }

    /// Streams a blob into a file. Only success means that the file has the right digest.
    pub async fn download(&self, image: &ImageRef, blob: &Descriptor, path: &Path) -> Result<(), Error> {
        let unwritable = |error| Cause::Settings(format!("cannot write {}: {error}", path.display()));
        let download = async {
            let mut file = tokio::fs::File::create(path).await.map_err(unwritable)?;
            let mut download = Download::start(self.registries(), image, blob).await?;
            while let Some(chunk) = download.chunk().await? {
                file.write_all(&chunk).await.map_err(unwritable)?;
            }
            file.flush().await.map_err(unwritable)
        };
        download.await.map_err(|cause| Error::new(image, cause))
    }

    /// The index of the manifests that refer to `digest`, unless the registry lacks the referrers API.
    pub async fn referrers(&self, image: &ImageRef, digest: &Digest) -> Result<Option<Bytes>, Error> {
        let path = format!("referrers/{digest}");
        let index = match self.registries().request(Method::GET, image, &path, manifest_types()).await {
            Ok(response) => read_capped(response, "the list of referrers", self.max_manifest_bytes()).await,
            // Registries that predate the API turn its path away in different ways.
            Err(Cause::NotFound(_) | Cause::Denied(_)) => return Ok(None),
            Err(Cause::Refused(answer)) if ["400", "405", "406"].iter().any(|it| answer.starts_with(it)) => {
                return Ok(None);
            }
            Err(cause) => Err(cause),
        };
        index.map(Some).map_err(|cause| Error::new(image, cause))
    }
}

impl Digest {
    /// Whether this is the digest of all that `content` gives.
    pub fn matches(&self, mut content: impl Read) -> io::Result<bool> {
        let (mut verifier, mut buffer) = (self.verifier(), vec![0; 256 << 10]);
        loop {
            match content.read(&mut buffer)? {
                0 => return Ok(verifier.finish().is_ok()),
                count => verifier.update(&buffer[..count]),
            }
        }
    }
}
