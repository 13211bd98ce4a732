//! The entry point: from a reference to a digest, an image's contents, or a layer's stream.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
};
use parking_lot::Mutex;
use reqwest::{
    Certificate, Method, Response,
    header::{ACCEPT, HeaderMap, HeaderValue},
};
use tokio::sync::Semaphore;

use crate::{
    CacheOptions, Cause, Descriptor, Digest, Error, Image, ImageRef, LayerReader, SetupError,
    blob::Download,
    cache::Cache,
    error::chain,
    manifest::{self, Document, Manifest},
    registry::{Registries, read_capped},
};

/// Whole-image pulls that run at once against one registry, and so the connections kept open to it.
const PULLS_PER_REGISTRY: usize = 8;
const MAX_INDEX_DEPTH: usize = 4;

/// How a [`Puller`] reaches registries.
#[derive(Clone, Debug)]
pub struct PullerOptions {
    /// A directory whose `*.crt` files are trusted beside the system's roots.
    pub ca_dir: Option<PathBuf>,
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
}

struct Shared {
    registries: Registries,
    max_manifest_bytes: u64,
    cache: Option<Cache>,
    slots: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Puller {
    /// Loads the trusted roots and opens the cache.
    pub fn new(options: PullerOptions) -> Result<Self, SetupError> {
        let roots = options.ca_dir.as_deref().map(load_roots).transpose()?.unwrap_or_default();
        let client = reqwest::Client::builder()
            .user_agent(concat!("olm-rs/", env!("CARGO_PKG_VERSION")))
            .tls_certs_merge(roots)
            .https_only(true)
            // On one HTTP/2 connection, layers whose readers are busy would use up the others' window.
            .http1_only()
            .pool_max_idle_per_host(PULLS_PER_REGISTRY)
            .connect_timeout(options.connect_timeout)
            .read_timeout(options.stall_timeout)
            .build()
            .map_err(|error| SetupError::Client(chain(&error)))?;
        let shared = Shared {
            registries: Registries::new(client, options.retries),
            max_manifest_bytes: options.max_manifest_bytes,
            cache: options.cache.map(Cache::open).transpose()?,
            slots: Mutex::default(),
        };
        Ok(Self { shared: Arc::new(shared) })
    }

    /// The digest that `reference` names now: one `HEAD` request for a tag, and none for a digest.
    pub async fn resolve(&self, reference: &ImageRef) -> Result<Digest, Error> {
        if let Some(digest) = reference.digest() {
            return Ok(digest.clone());
        }
        let resolved = async {
            let announced = match self.request_manifest(Method::HEAD, reference).await {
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
            let (digest, Manifest { config, layers }) = self.manifest(reference).await?;
            if config.size > self.shared.max_manifest_bytes {
                return Err(Cause::too_large("the configuration", self.shared.max_manifest_bytes));
            }
            let labels = manifest::labels(&self.blob(reference, &config).await?)?;
            Ok(Image { reference: reference.with_digest(digest), labels, layers })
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
        &self.shared.registries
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

    /// The digest of what `reference` names, and the manifest that it leads to.
    pub(crate) async fn manifest(&self, reference: &ImageRef) -> Result<(Digest, Manifest), Cause> {
        let (digest, mut bytes) = self.document(reference).await?;
        for _ in 0..MAX_INDEX_DEPTH {
            match manifest::parse(&bytes)? {
                Document::Manifest(manifest) => return Ok((digest, manifest)),
                Document::Index(chosen) => bytes = self.document(&reference.with_digest(chosen)).await?.1,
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

    async fn document(&self, reference: &ImageRef) -> Result<(Digest, Bytes), Cause> {
        if let Some(digest) = reference.digest()
            && let Some(bytes) = self.recall(digest).await
        {
            return Ok((digest.clone(), bytes));
        }
        let response = self.request_manifest(Method::GET, reference).await?;
        let expected = reference.digest().cloned().or_else(|| announced_digest(&response));
        let bytes = read_capped(response, "the manifest", self.shared.max_manifest_bytes).await?;
        let digest = match expected {
            Some(digest) => digest.verify(&bytes).map(|()| digest)?,
            None => Digest::of(&bytes),
        };
        self.remember(&digest, &bytes).await;
        Ok((digest, bytes))
    }

    async fn request_manifest(&self, method: Method, reference: &ImageRef) -> Result<Response, Cause> {
        let accepted = [
            OCI_IMAGE_MEDIA_TYPE,
            OCI_IMAGE_INDEX_MEDIA_TYPE,
            IMAGE_MANIFEST_MEDIA_TYPE,
            IMAGE_MANIFEST_LIST_MEDIA_TYPE,
        ];
        let headers = HeaderMap::from_iter(accepted.map(|kind| (ACCEPT, HeaderValue::from_static(kind))));
        let path = format!("manifests/{}", reference.version());
        self.registries().request(method, reference, &path, headers).await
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

fn announced_digest(response: &Response) -> Option<Digest> {
    response.headers().get("docker-content-digest")?.to_str().ok()?.parse().ok()
}

fn load_roots(directory: &Path) -> Result<Vec<Certificate>, SetupError> {
    let failed = |path: &Path, error: &dyn std::error::Error| SetupError::Roots(path.into(), chain(error));
    let mut roots = Vec::new();
    for entry in fs::read_dir(directory).map_err(|error| failed(directory, &error))? {
        let path = entry.map_err(|error| failed(directory, &error))?.path();
        if path.extension().is_some_and(|extension| extension == "crt") {
            let pem = fs::read(&path).map_err(|error| failed(&path, &error))?;
            roots.extend(Certificate::from_pem_bundle(&pem).map_err(|error| failed(&path, &error))?);
        }
    }
    if roots.is_empty() {
        return Err(SetupError::Roots(
            directory.into(),
            "no *.crt file there holds a PEM certificate".into(),
        ));
    }
    Ok(roots)
}
