//! Fetches manifests, blobs and referrers as they are stored, through the cache. It checks no signature.

use std::collections::BTreeSet;

use bytes::Bytes;
use reqwest::{Method, Response, StatusCode};

use crate::{
    blob::Download,
    cache::{Access, Cache},
    credentials::Login,
    digest::Digest,
    error::Cause,
    manifest::{Descriptor, Listed, Manifest},
    reference::ImageRef,
    registry::{Registries, announced_digest, manifest_types, read_capped},
};

#[derive(Clone)]
pub(crate) struct Fetcher {
    pub(crate) registries: Registries,
    pub(crate) cache: Option<Cache>,
}

impl Fetcher {
    /// The digest that `reference` names now.
    pub(crate) async fn resolve(&self, reference: &ImageRef) -> Result<Digest, Cause> {
        if let Some(digest) = reference.digest() {
            return Ok(digest.clone());
        }
        let announced = match self.request_manifest(Method::HEAD, reference, reference.version()).await {
            Ok(response) => announced_digest(&response),
            // A refusal of HEAD has no body to give the reason, and some registries only know GET.
            Err(
                Cause::NotFound(_) | Cause::Denied(_) | Cause::Refused(StatusCode::METHOD_NOT_ALLOWED, _),
            ) => None,
            Err(cause) => return Err(cause),
        };
        match announced {
            Some(digest) => Ok(digest),
            None => Ok(self.manifest(reference).await?.0),
        }
    }

    /// The manifest or index that `reference` names, and its digest.
    pub(crate) async fn manifest(&self, reference: &ImageRef) -> Result<(Digest, Bytes), Cause> {
        if let Some(digest) = reference.digest() {
            return Ok((digest.clone(), self.manifest_at(reference, digest).await?));
        }
        let response = self.request_manifest(Method::GET, reference, reference.version()).await?;
        let announced = announced_digest(&response);
        let bytes = self.read_manifest(response).await?;
        let digest = match announced {
            Some(digest) => digest.verify(&bytes).map(|()| digest)?,
            None => Digest::of(&bytes),
        };
        self.remember(&reference.with_digest(digest.clone()), &digest, &bytes).await;
        Ok((digest, bytes))
    }

    /// A manifest or an index from wherever `image` is.
    pub(crate) async fn manifest_at(&self, image: &ImageRef, digest: &Digest) -> Result<Bytes, Cause> {
        if let Some(bytes) = self.recall(image, digest).await {
            return Ok(bytes);
        }
        let bytes =
            self.read_manifest(self.request_manifest(Method::GET, image, digest.as_str()).await?).await?;
        digest.verify(&bytes)?;
        self.remember(image, digest, &bytes).await;
        Ok(bytes)
    }

    /// A whole blob, verified. The caller has compared its declared size with a limit.
    pub(crate) async fn blob(&self, image: &ImageRef, blob: &Descriptor) -> Result<Bytes, Cause> {
        if let Some(bytes) = self.recall(image, &blob.digest).await.filter(|it| it.len() as u64 == blob.size)
        {
            return Ok(bytes);
        }
        let bytes = Download::start(&self.registries, image, blob).await?.collect().await?;
        self.remember(image, &blob.digest, &bytes).await;
        Ok(bytes)
    }

    /// A manifest beside `image`, by tag or digest, unless it is missing or unreadable. Its digest is not checked.
    pub(crate) async fn attachment(
        &self,
        image: &ImageRef,
        version: &str,
    ) -> Result<Option<Manifest>, Cause> {
        match self.request_manifest(Method::GET, image, version).await {
            Err(Cause::NotFound(_)) => Ok(None),
            response => Ok(Manifest::read(self.read_manifest(response?).await?).ok()),
        }
    }

    /// The manifests that have `digest` as their subject.
    pub(crate) async fn referrers(&self, image: &ImageRef, digest: &Digest) -> Result<Vec<Listed>, Cause> {
        let (pages, trouble) = match self.registries.pages(image, &format!("referrers/{digest}")).await {
            Ok(pages) => (pages, None),
            // Registries that predate the API turn its path away in different ways.
            Err(Cause::NotFound(_) | Cause::Denied(_)) => (Vec::new(), None),
            Err(Cause::Refused(status, _)) if matches!(status.as_u16(), 400 | 405 | 406) => {
                (Vec::new(), None)
            }
            Err(cause) => (Vec::new(), Some(cause)),
        };
        let indexes = pages.into_iter().filter_map(|page| Manifest::read(page).ok());
        let listed: Vec<_> = indexes.flat_map(|index| index.manifests().to_vec()).collect();
        if !listed.is_empty() {
            return Ok(listed);
        }
        // Where the API is missing, or was when the image was signed, a tag holds the same index.
        match self.attachment(image, image.about(digest, "").version()).await? {
            Some(index) => Ok(index.manifests().to_vec()),
            None => trouble.map_or(Ok(Vec::new()), Err),
        }
    }

    async fn request_manifest(
        &self,
        method: Method,
        image: &ImageRef,
        version: &str,
    ) -> Result<Response, Cause> {
        self.registries.request(method, image, &format!("manifests/{version}"), manifest_types()).await
    }

    async fn read_manifest(&self, response: Response) -> Result<Bytes, Cause> {
        read_capped(response, "the manifest", self.registries.options.max_manifest_bytes).await
    }

    /// What was fetched without any login is public, and so serves those who have one too.
    async fn recall(&self, image: &ImageRef, digest: &Digest) -> Option<Bytes> {
        let (cache, own, public) = (self.cache.as_ref()?, self.access(image).await?, access(image, []));
        match cache.get(&own, digest).await {
            None if own != public => cache.get(&public, digest).await,
            found => found,
        }
    }

    async fn remember(&self, image: &ImageRef, digest: &Digest, bytes: &Bytes) {
        if let Some(cache) = &self.cache
            && let Some(access) = self.access(image).await
        {
            cache.put(&access, digest, bytes.clone()).await;
        }
    }

    /// Any of the image's mirrors may have answered, so the logins for all of them count.
    async fn access(&self, image: &ImageRef) -> Option<Access> {
        let Registries { options, credentials, .. } = &self.registries;
        if options.single_user || credentials.is_empty() {
            return Some(access(image, []));
        }
        let endpoints = self.registries.endpoints(image).await.ok()?;
        let logins = endpoints.iter().filter_map(|endpoint| credentials.lookup(&endpoint.image));
        Some(access(image, logins.collect::<BTreeSet<_>>()))
    }
}

fn access<'a>(image: &ImageRef, logins: impl IntoIterator<Item = &'a Login>) -> Access {
    let secrets = logins.into_iter().map(|login| match login {
        Login::Password { username, password } => vec![username, password],
        Login::IdentityToken(token) => vec![token],
    });
    let described = serde_json::json!([image.location(), secrets.collect::<Vec<_>>()]);
    Access(Digest::of(described.to_string().as_bytes()))
}
