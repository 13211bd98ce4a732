//! Copies an image with all its platforms and signatures, and leaves out what has arrived before.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, ensure};
use futures::future::BoxFuture;
use indicatif::{HumanBytes, ProgressBar};
use olm_image::{Digest, ImageRef};

use super::manifest::{Manifest, descriptor};
use super::store::tag_about;
use super::{SigningKey, Store};

/// cosign's signatures, attestations and bills of materials.
const COSIGN_TAGS: [&str; 3] = [".sig", ".att", ".sbom"];
const MAX_INDEX_DEPTH: usize = 4;

/// An image in a store.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub store: &'a Store,
    pub image: &'a ImageRef,
}

pub struct Copier<'a> {
    progress: &'a ProgressBar,
    bytes: AtomicU64,
}

impl<'a> Copier<'a> {
    pub fn new(progress: &'a ProgressBar) -> Self {
        Self { progress, bytes: AtomicU64::new(0) }
    }

    /// The size of the blobs that had to be copied.
    pub fn bytes(&self) -> HumanBytes {
        HumanBytes(self.bytes.load(Relaxed))
    }

    /// Copies an image, signs it if there is a key, and gives its new reference by digest.
    ///
    /// The tag moves last, so that nobody who follows it finds the image incomplete or unsigned.
    pub async fn publish(
        &self,
        from: Place<'_>,
        to: Place<'_>,
        key: Option<&SigningKey>,
    ) -> Result<ImageRef> {
        let manifest = from.store.required_manifest(from.image).await?;
        let digest = &manifest.digest;
        ensure!(
            to.image.digest().is_none_or(|it| it == digest),
            "{} is not the image's digest, {digest}",
            to.image
        );
        let pinned = to.image.with_digest(digest.clone());
        // A mirror that resolved the tag is known by this name, and has the rest of the image.
        let from = Place { image: &from.image.with_digest(digest.clone()), ..from };
        self.content(from, Place { image: &pinned, ..to }, &manifest, 0).await?;
        self.attachments(from, to, digest).await?;
        for platform in manifest.list("manifests") {
            self.attachments(from, to, &descriptor(platform)?.digest).await?;
        }
        if let Some(key) = key {
            key.sign(to.store, &pinned, digest).await?;
        }
        match to.store {
            Store::Layout(layout) => layout.name(to.image, &manifest),
            store if !holds(to, &manifest).await? => drop(store.put_manifest(to.image, &manifest).await?),
            Store::Registries(_) => {}
        }
        Ok(pinned)
    }

    /// A manifest is stored after all that it lists, so one that is there already is whole.
    fn content<'b>(
        &'b self,
        from: Place<'b>,
        to: Place<'b>,
        manifest: &'b Manifest,
        depth: usize,
    ) -> BoxFuture<'b, Result<()>> {
        Box::pin(async move {
            ensure!(depth <= MAX_INDEX_DEPTH, "image {}: its indexes nest too deep", from.image);
            if holds(to, manifest).await? && is_listed(to, manifest).await? {
                return Ok(());
            }
            for entry in manifest.list("manifests") {
                let digest = descriptor(entry)?.digest;
                let child = from.store.required_manifest(&from.image.with_digest(digest.clone())).await?;
                self.content(from, Place { image: &to.image.with_digest(digest), ..to }, &child, depth + 1)
                    .await?;
            }
            for blob in manifest.blobs()? {
                if !to.store.has_blob(to.image, &blob).await? {
                    to.store
                        .put_blob(to.image, &blob, &from.store.blob(from.image, &blob).await?.path)
                        .await?;
                    self.bytes.fetch_add(blob.size, Relaxed);
                    self.progress.set_message(self.bytes().to_string());
                }
            }
            if !to.store.put_manifest(to.image, manifest).await? {
                list_as_referrer(to, manifest).await?;
            }
            Ok(())
        })
    }

    async fn attachments(&self, from: Place<'_>, to: Place<'_>, digest: &Digest) -> Result<()> {
        for suffix in COSIGN_TAGS {
            let Some(theirs) = from.store.manifest(&tag_about(from.image, digest, suffix)?).await? else {
                continue;
            };
            self.content(
                from,
                Place { image: &to.image.with_digest(theirs.digest.clone()), ..to },
                &theirs,
                0,
            )
            .await?;
            let tag = tag_about(to.image, digest, suffix)?;
            // The destination may have signatures of its own under that tag.
            let ours = to.store.existing(&tag).await?;
            let mut layers = ours.as_ref().map_or(&[][..], |ours| ours.list("layers")).to_vec();
            let known = layers.len();
            layers.extend(
                theirs.list("layers").iter().filter(|it| !layers.contains(it)).cloned().collect::<Vec<_>>(),
            );
            match known {
                0 => drop(to.store.put_manifest(&tag, &theirs).await?),
                _ if layers.len() > known => super::sign::put_layers(to.store, &tag, layers).await?,
                _ => {}
            }
        }
        for entry in from.store.referrers(from.image, digest).await? {
            let digest = descriptor(&entry)?.digest;
            let referrer = from.store.required_manifest(&from.image.with_digest(digest.clone())).await?;
            self.content(from, Place { image: &to.image.with_digest(digest), ..to }, &referrer, 0).await?;
        }
        Ok(())
    }
}

async fn holds(place: Place<'_>, manifest: &Manifest) -> Result<bool> {
    Ok(place.store.existing(place.image).await?.is_some_and(|there| there.digest == manifest.digest))
}

/// An interrupted run may have stored a referrer, and not yet listed it.
async fn is_listed(place: Place<'_>, manifest: &Manifest) -> Result<bool> {
    let Some(subject) = manifest.subject()? else { return Ok(true) };
    let referrers = place.store.referrers(place.image, &subject).await?;
    Ok(referrers.iter().any(|entry| entry["digest"] == manifest.digest.as_str()))
}

/// Without the referrers API, clients keep the list themselves, under a tag.
async fn list_as_referrer(to: Place<'_>, manifest: &Manifest) -> Result<()> {
    let Some(subject) = manifest.subject()? else { return Ok(()) };
    let tag = tag_about(to.image, &subject, "")?;
    let mut entries =
        to.store.existing(&tag).await?.map_or_else(Vec::new, |it| it.list("manifests").to_vec());
    if entries.iter().any(|entry| entry["digest"] == manifest.digest.as_str()) {
        return Ok(());
    }
    let (mut entry, json) = (manifest.entry(), &manifest.json);
    let artifact_type = json.get("artifactType").or(json.pointer("/config/mediaType"));
    for (key, value) in [("artifactType", artifact_type), ("annotations", json.get("annotations"))] {
        value.into_iter().for_each(|value| entry[key] = value.clone());
    }
    entries.push(entry);
    to.store.put_manifest(&tag, &Manifest::index(entries)).await.map(drop)
}
