//! Copies an image with all its platforms and signatures, and leaves out what has arrived before.

use std::{
    pin::Pin,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{
    sign::{SigningKey, put_layers},
    store::{Place, Store},
};
use crate::{
    digest::Digest,
    error::{Cause, Error},
    manifest::{Descriptor, Listed, MAX_INDEX_DEPTH, Manifest, too_deep},
    reference::ImageRef,
};

/// cosign's signatures, attestations and bills of materials.
const COSIGN_TAGS: [&str; 3] = [".sig", ".att", ".sbom"];

/// Copies images, and counts the bytes.
pub struct Copier<'a> {
    report: Box<dyn Fn(u64) + Send + Sync + 'a>,
    bytes: AtomicU64,
}

impl<'a> Copier<'a> {
    /// `report` is told the [`bytes`](Self::bytes) so far after each blob.
    pub fn new(report: impl Fn(u64) + Send + Sync + 'a) -> Self {
        Self { report: Box::new(report), bytes: AtomicU64::new(0) }
    }

    /// The size of the blobs that had to be copied.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// Copies an image, signs it if there is a key, and gives its new reference by digest.
    ///
    /// The tag moves last, so that nobody who follows it finds the image incomplete or unsigned.
    pub async fn publish(
        &self,
        from: Place<'_>,
        to: Place<'_>,
        key: Option<&SigningKey>,
    ) -> Result<ImageRef, Error> {
        let manifest = from.store.required_manifest(from.image).await?;
        let digest = &manifest.digest;
        if to.image.digest().is_some_and(|it| it != digest) {
            return Err(Error::new(to.image, Cause::Malformed(format!("the image's digest is {digest}"))));
        }
        let pinned = to.image.with_digest(digest.clone());
        // A mirror that resolved the tag is known by this name, and has the rest of the image.
        let from = Place { image: &from.image.with_digest(digest.clone()), ..from };
        self.content(from, to, &manifest, 0).await?;
        self.attachments(from, to, digest).await?;
        for platform in manifest.manifests() {
            self.attachments(from, to, &digest_of(from, platform)?).await?;
        }
        if let Some(key) = key {
            key.sign(to.store, &pinned, digest).await?;
        }
        match to.store {
            Store::Layout(layout) => {
                layout.name(to.image, &manifest).map_err(|it| Error::new(to.image, it))?
            }
            store if !holds(to, &manifest).await? => drop(store.put_manifest(to.image, &manifest).await?),
            Store::Remote(_) => {}
        }
        Ok(pinned)
    }

    /// Stores a manifest by its digest, after all that it lists. So one that is there already is whole.
    fn content<'b>(
        &'b self,
        from: Place<'b>,
        to: Place<'b>,
        manifest: &'b Manifest,
        depth: usize,
    ) -> Pin<Box<dyn Future<Output = Result<(), Error>> + Send + 'b>> {
        Box::pin(async move {
            let to = Place { image: &to.image.with_digest(manifest.digest.clone()), ..to };
            let failed = |cause| Error::new(from.image, cause);
            if depth > MAX_INDEX_DEPTH {
                return Err(failed(too_deep()));
            }
            let subject = manifest.subject().map_err(failed)?;
            if holds(to, manifest).await? && is_listed(to, manifest, subject.as_ref()).await? {
                return Ok(());
            }
            for entry in manifest.manifests() {
                self.content(from, to, &listed_manifest(from, entry).await?, depth + 1).await?;
            }
            for blob in manifest.blobs().map_err(failed)? {
                if !to.store.has_blob(to.image, &blob).await? {
                    to.store
                        .put_blob(to.image, &blob, &from.store.blob(from.image, &blob).await?.path)
                        .await?;
                    (self.report)(self.bytes.fetch_add(blob.size, Relaxed) + blob.size);
                }
            }
            match (to.store.put_manifest(to.image, manifest).await?, subject) {
                (false, Some(subject)) => list_as_referrer(to, manifest, &subject).await,
                _ => Ok(()),
            }
        })
    }

    async fn attachments(&self, from: Place<'_>, to: Place<'_>, digest: &Digest) -> Result<(), Error> {
        for suffix in COSIGN_TAGS {
            let Some(theirs) = from.store.manifest(&from.image.about(digest, suffix)).await? else {
                continue;
            };
            self.content(from, to, &theirs, 0).await?;
            let tag = to.image.about(digest, suffix);
            // The destination may have signatures of its own under that tag.
            let ours = to.store.existing(&tag).await?.map_or_else(Vec::new, |it| it.layers().to_vec());
            let added: Vec<_> = theirs.layers().iter().filter(|it| !ours.contains(it)).cloned().collect();
            if ours.is_empty() {
                to.store.put_manifest(&tag, &theirs).await?;
            } else if !added.is_empty() {
                put_layers(to.store, &tag, [ours, added].concat()).await?;
            }
        }
        for entry in from.store.referrers(from.image, digest).await? {
            self.content(from, to, &listed_manifest(from, &entry).await?, 0).await?;
        }
        Ok(())
    }
}

fn digest_of(place: Place, entry: &Listed) -> Result<Digest, Error> {
    Descriptor::of(entry).map(|it| it.digest).map_err(|cause| Error::new(place.image, cause))
}

async fn listed_manifest(from: Place<'_>, entry: &Listed) -> Result<Manifest, Error> {
    from.store.required_manifest(&from.image.with_digest(digest_of(from, entry)?)).await
}

async fn holds(place: Place<'_>, manifest: &Manifest) -> Result<bool, Error> {
    Ok(place.store.digest(place.image).await?.is_some_and(|digest| digest == manifest.digest))
}

fn lists(entries: &[Listed], manifest: &Manifest) -> bool {
    entries.iter().any(|entry| entry.digest().as_ref() == manifest.digest.as_str())
}

/// An interrupted run may have stored a referrer, and not yet listed it.
async fn is_listed(place: Place<'_>, manifest: &Manifest, subject: Option<&Digest>) -> Result<bool, Error> {
    let Some(subject) = subject else { return Ok(true) };
    Ok(lists(&place.store.referrers(place.image, subject).await?, manifest))
}

/// Without the referrers API, clients keep the list themselves, under a tag.
async fn list_as_referrer(to: Place<'_>, manifest: &Manifest, subject: &Digest) -> Result<(), Error> {
    let (tag, failed) = (to.image.about(subject, ""), |cause| Error::new(to.image, cause));
    let mut entries = to.store.existing(&tag).await?.map_or_else(Vec::new, |it| it.manifests().to_vec());
    if !lists(&entries, manifest) {
        entries.push(manifest.listed_as_referrer().map_err(failed)?);
        to.store.put_manifest(&tag, &Manifest::index(entries).map_err(failed)?).await?;
    }
    Ok(())
}
