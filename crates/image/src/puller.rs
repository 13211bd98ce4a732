//! The entry point: from a reference to a digest, an image's contents, or a layer's stream.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::{Method, Response};
use tokio::sync::Semaphore;

use crate::{
    CacheOptions, Cause, Credentials, Descriptor, Digest, Error, Image, ImageRef, LayerReader, PublicKey,
    SettingsFile, SetupError,
    admission::Verdicts,
    blob::Download,
    cache::Cache,
    manifest::{self, Document, Manifest},
    registry::{Registries, announced_digest, manifest_types, read_capped},
};

/// Whole-image pulls that run at once against one registry, and so the connections kept open to it.
pub(crate) const PULLS_PER_REGISTRY: usize = 8;
const MAX_INDEX_DEPTH: usize = 4;

/// How a [`Puller`] reaches registries.
#[derive(Clone, Debug)]
pub struct PullerOptions {
    /// A directory whose `*.crt` files are trusted beside the system's roots, and whose `*.cert` and `*.key`
    /// are client certificates.
    pub ca_dir: Option<PathBuf>,
    /// Without `ca_dir`: directories with one such directory for each host.
    pub certs_dirs: Vec<PathBuf>,
    /// Mirrors and blocked registries.
    pub registries_conf: SettingsFile,
    /// The signatures that images need.
    pub policy: SettingsFile,
    /// The time allowed for a connection and its handshake.
    pub connect_timeout: Duration,
    /// How long a registry may stay silent.
    pub stall_timeout: Duration,
    /// Further attempts after a 429, a 5xx or a broken connection.
    pub retries: u32,
    /// The largest manifest, index or image configuration.
    pub max_manifest_bytes: u64,
    /// Where manifests and small blobs are kept, so that a pull by digest needs no registry.
    pub cache: Option<CacheOptions>,
}

impl Default for PullerOptions {
    fn default() -> Self {
        Self {
            ca_dir: None,
            certs_dirs: vec!["/etc/containers/certs.d".into(), "/etc/docker/certs.d".into()],
            registries_conf: SettingsFile::from_env(
                "CONTAINERS_REGISTRIES_CONF",
                "/etc/containers/registries.conf",
            ),
            policy: SettingsFile::from_env("CONTAINERS_POLICY_JSON", "/etc/containers/policy.json"),
            connect_timeout: Duration::from_secs(10),
            stall_timeout: Duration::from_secs(30),
            retries: 3,
            max_manifest_bytes: 4 << 20,
            cache: None,
        }
    }
}

/// Pulls images. Make one and clone it: clones share connections, tokens and the cache.
#[derive(Clone)]
pub struct Puller {
    shared: Arc<Shared>,
    registries: Registries,
    keys: Option<Arc<[PublicKey]>>,
}

struct Shared {
    cache: Option<Cache>,
    slots: Mutex<HashMap<String, Weak<Semaphore>>>,
    verdicts: Verdicts,
}

impl Puller {
    /// Checks the directory of certificates, and opens the cache.
    pub fn new(options: PullerOptions) -> Result<Self, SetupError> {
        let cache = options.cache.clone().map(Cache::open).transpose()?;
        let shared = Arc::new(Shared { cache, slots: Mutex::default(), verdicts: Verdicts::new() });
        Ok(Self { shared, registries: Registries::new(options.into()).map_err(SetupError::Tls)?, keys: None })
    }

    /// A clone that logs in with these credentials.
    #[must_use]
    pub fn with_credentials(&self, credentials: Credentials) -> Self {
        let mut puller = self.clone();
        puller.registries.credentials = credentials.into();
        puller
    }

    /// A clone that, beside what the policy asks, takes only images that one of these keys has signed.
    #[must_use]
    pub fn with_keys(&self, keys: Vec<PublicKey>) -> Self {
        Self { keys: Some(keys.into()), ..self.clone() }
    }

    /// What it was made with.
    pub fn options(&self) -> &PullerOptions {
        &self.registries.options
    }

    /// The registry and the mirrors that a pull may ask, and so may need credentials for.
    pub async fn hosts(&self, reference: &ImageRef) -> Vec<String> {
        let mut hosts = Vec::new();
        // Some mirrors serve only digests, and a pull by tag goes on by digest.
        for reference in [reference.with_digest(Digest::of(b"")), reference.clone()] {
            let endpoints = self.registries.endpoints(&reference).await.unwrap_or_default();
            hosts.extend(endpoints.iter().map(|endpoint| endpoint.image.registry().to_owned()));
        }
        hosts.sort();
        hosts.dedup();
        hosts
    }

    /// The digest that `reference` names now: one `HEAD` request for a tag, and none for a digest.
    /// No signature is checked.
    pub async fn resolve(&self, reference: &ImageRef) -> Result<Digest, Error> {
        if let Some(digest) = reference.digest() {
            return Ok(digest.clone());
        }
        let resolved = async {
            let announced = match self.request_manifest(Method::HEAD, reference, reference.version()).await {
                Ok(response) => announced_digest(&response),
                // A refusal of HEAD has no body to give the reason, and some registries only know GET.
                Err(Cause::NotFound(_) | Cause::Denied(_)) => None,
                Err(Cause::Refused(answer)) if answer.starts_with("405") => None,
                Err(cause) => return Err(cause),
            };
            match announced {
                Some(digest) => Ok(digest),
                None => Ok(self.document(reference).await?.0),
            }
        };
        resolved.await.map_err(|cause| Error::new(reference, cause))
    }

    /// Fetches the manifest and the configuration, by way of the index if there is one.
    pub async fn image(&self, reference: &ImageRef) -> Result<Image, Error> {
        let image = async {
            let (reference, Manifest { config, layers }) = self.manifest(reference).await?;
            let labels = match &config {
                Some(config) if config.size > self.max_manifest_bytes() => {
                    return Err(Cause::too_large("the configuration", self.max_manifest_bytes()));
                }
                Some(config) => manifest::labels(&self.blob(&reference, config).await?)?,
                None => BTreeMap::new(),
            };
            Ok(Image { reference, labels, layers, is_artifact: config.is_none() })
        };
        image.await.map_err(|cause| Error::new(reference, cause))
    }

    /// Starts to download a layer, and gives its uncompressed bytes. Dropping the reader stops it.
    ///
    /// Call this within a Tokio runtime (`spawn_blocking` counts), and read on a blocking thread.
    pub fn open_layer(&self, image: &Image, layer: &Descriptor) -> LayerReader {
        LayerReader::open(self.clone(), image.reference.clone(), layer.clone())
    }

    pub(crate) fn registries(&self) -> &Registries {
        &self.registries
    }

    pub(crate) fn keys(&self) -> Option<&[PublicKey]> {
        self.keys.as_deref()
    }

    pub(crate) fn verdicts(&self) -> &Verdicts {
        &self.shared.verdicts
    }

    pub(crate) fn max_manifest_bytes(&self) -> u64 {
        self.options().max_manifest_bytes
    }

    /// The queue for one registry, so that a slow one holds up no other.
    pub(crate) fn slots(&self, registry: &str) -> Arc<Semaphore> {
        let mut all = self.shared.slots.lock();
        all.get(registry).and_then(Weak::upgrade).unwrap_or_else(|| {
            all.retain(|_, slots| slots.strong_count() > 0);
            let slots = Arc::new(Semaphore::new(PULLS_PER_REGISTRY));
            all.insert(registry.to_owned(), Arc::downgrade(&slots));
            slots
        })
    }

    /// What `reference` names, by digest, and the manifest that it leads to, if the image is admitted.
    pub(crate) async fn manifest(&self, reference: &ImageRef) -> Result<(ImageRef, Manifest), Cause> {
        let required = self.requirements(Some(reference)).await?;
        let (digest, mut bytes) = self.document(reference).await?;
        self.check(reference, &digest, &required).await?;
        let pinned = reference.with_digest(digest);
        for _ in 0..MAX_INDEX_DEPTH {
            match manifest::parse(&bytes)? {
                Document::Manifest(manifest) => return Ok((pinned, manifest)),
                Document::Index(chosen) => bytes = self.document_at(&pinned, &chosen).await?,
            }
        }
        Err(Cause::Malformed(format!("its indexes nest {MAX_INDEX_DEPTH} or more deep")))
    }

    /// A whole blob, verified. The caller has compared its declared size with a limit.
    pub(crate) async fn blob(&self, image: &ImageRef, blob: &Descriptor) -> Result<Bytes, Cause> {
        if let Some(bytes) = self.recall(&blob.digest).await.filter(|bytes| bytes.len() as u64 == blob.size) {
            return Ok(bytes);
        }
        let bytes = Download::start(self.registries(), image, blob).await?.collect().await?;
        self.remember(&blob.digest, &bytes).await;
        Ok(bytes)
    }

    pub(crate) async fn document(&self, reference: &ImageRef) -> Result<(Digest, Bytes), Cause> {
        if let Some(digest) = reference.digest() {
            return Ok((digest.clone(), self.document_at(reference, digest).await?));
        }
        let response = self.request_manifest(Method::GET, reference, reference.version()).await?;
        let announced = announced_digest(&response);
        let bytes = read_capped(response, "the manifest", self.max_manifest_bytes()).await?;
        let digest = match announced {
            Some(digest) => digest.verify(&bytes).map(|()| digest)?,
            None => Digest::of(&bytes),
        };
        self.remember(&digest, &bytes).await;
        Ok((digest, bytes))
    }

    /// A manifest or an index from wherever `image` is.
    async fn document_at(&self, image: &ImageRef, digest: &Digest) -> Result<Bytes, Cause> {
        if let Some(bytes) = self.recall(digest).await {
            return Ok(bytes);
        }
        let response = self.request_manifest(Method::GET, image, digest.as_str()).await?;
        let bytes = read_capped(response, "the manifest", self.max_manifest_bytes()).await?;
        digest.verify(&bytes)?;
        self.remember(digest, &bytes).await;
        Ok(bytes)
    }

    async fn request_manifest(
        &self,
        method: Method,
        image: &ImageRef,
        version: &str,
    ) -> Result<Response, Cause> {
        self.registries.request(method, image, &format!("manifests/{version}"), manifest_types()).await
    }

    async fn recall(&self, digest: &Digest) -> Option<Bytes> {
        self.shared.cache.as_ref()?.get(digest).await
    }

    async fn remember(&self, digest: &Digest, bytes: &Bytes) {
        if let Some(cache) = &self.shared.cache {
            cache.put(digest, bytes.clone()).await;
        }
    }
}
