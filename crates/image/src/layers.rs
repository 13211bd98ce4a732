//! A small image on its way into memory. Each stage tells what the next one starts from, so that a caller can
//! make room first.

use bytes::Bytes;

use crate::error::Cause;
use crate::fetcher::Fetcher;
use crate::manifest::Descriptor;
use crate::{Error, Files, ImageRef, Limits, files};

/// The layers of an admitted image, not yet downloaded.
pub struct RemoteLayers<'a> {
    pub(crate) fetcher: &'a Fetcher,
    pub(crate) reference: &'a ImageRef,
    pub(crate) pinned: ImageRef,
    pub(crate) layers: Vec<Descriptor>,
    /// A place in the queue of the image's registry.
    pub(crate) _slot: Option<tokio::sync::OwnedSemaphorePermit>,
}

/// The layers of an image, as they are stored.
pub struct Layers {
    reference: ImageRef,
    layers: Vec<(Option<String>, Bytes)>,
}

impl RemoteLayers<'_> {
    /// Their size together.
    pub fn size(&self) -> u64 {
        self.layers.iter().fold(0, |sum, layer| sum.saturating_add(layer.size))
    }

    /// Downloads them, or reads them from the cache.
    pub async fn download(self) -> Result<Layers, Error> {
        let mut layers = Vec::new();
        for layer in &self.layers {
            let bytes = self.fetcher.blob(&self.pinned, layer).await;
            layers.push((layer.file.clone(), bytes.map_err(|cause| Error::new(self.reference, cause))?));
        }
        Ok(Layers { reference: self.reference.clone(), layers })
    }
}

impl Layers {
    /// Whether one of them has this digest.
    pub fn has(&self, digest: &str) -> bool {
        self.layers.iter().any(|(_, bytes)| crate::Digest::of(bytes).as_str() == digest)
    }

    /// The image's files, with its layers merged and the links among them followed. Blocks.
    pub fn unpack(self, limits: Limits) -> Result<Files, Error> {
        files::unpack(self.layers, limits.max_bytes)
            .map_err(|error| Error::new(&self.reference, Cause::from(error)))
    }
}
