//! The entry point for pulls: from a reference to a digest, an image's contents, or a layer's stream.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{
    admission::{Admitted, Verdicts, fingerprint},
    cache::Cache,
    credentials::Credentials,
    digest::Digest,
    error::{Cause, Error, SetupError},
    fetcher::Fetcher,
    files::{Files, Limits},
    key::PublicKey,
    layer::LayerReader,
    layers::RemoteLayers,
    manifest::{Descriptor, Image, MAX_INDEX_DEPTH, Manifest, too_deep},
    policy::{self, Identity, Requirement},
    reference::ImageRef,
    registry::Registries,
    settings::{self, PULLS_PER_REGISTRY, PullerOptions},
};

/// Pulls images. Make one and clone it: clones share connections, tokens and the cache.
#[derive(Clone)]
pub struct Puller {
    pub(crate) fetcher: Fetcher,
    keys: Option<Arc<[PublicKey]>>,
    verdicts: Arc<Verdicts>,
    slots: Arc<Mutex<HashMap<String, Weak<Semaphore>>>>,
}

impl Puller {
    /// Checks the directory of certificates, and opens the cache.
    pub fn new(options: PullerOptions) -> Result<Self, SetupError> {
        let cache = options.cache.clone().map(Cache::open).transpose()?;
        let fetcher =
            Fetcher { registries: Registries::new(options.into()).map_err(SetupError::Tls)?, cache };
        Ok(Self { fetcher, keys: None, verdicts: Verdicts::new().into(), slots: Arc::default() })
    }

    /// A clone that logs in with these credentials.
    #[must_use]
    pub fn with_credentials(&self, credentials: Credentials) -> Self {
        let mut puller = self.clone();
        puller.fetcher.registries.credentials = credentials.into();
        puller
    }

    /// A clone that, beside what the policy asks, takes only images that one of these keys has signed.
    #[must_use]
    pub fn with_keys(&self, keys: Vec<PublicKey>) -> Self {
        Self { keys: Some(keys.into()), ..self.clone() }
    }

    /// What it was made with.
    pub fn options(&self) -> &PullerOptions {
        &self.fetcher.registries.options
    }

    /// The registry and the mirrors that a pull may ask, and so may need credentials for.
    pub async fn hosts(&self, reference: &ImageRef) -> Vec<String> {
        let mut hosts = Vec::new();
        // Some mirrors serve only digests, and a pull by tag goes on by digest.
        for reference in [reference.with_digest(Digest::of(b"")), reference.clone()] {
            let endpoints = self.fetcher.registries.endpoints(&reference).await.unwrap_or_default();
            hosts.extend(endpoints.iter().map(|endpoint| endpoint.image.registry().to_owned()));
        }
        hosts.sort();
        hosts.dedup();
        hosts
    }

    /// The digest that `reference` names now: one `HEAD` request for a tag, and none for a digest.
    /// No signature is checked.
    pub async fn resolve(&self, reference: &ImageRef) -> Result<Digest, Error> {
        self.fetcher.resolve(reference).await.map_err(|cause| Error::new(reference, cause))
    }

    /// Resolves a reference, and checks the signatures that the keys and the policy ask for.
    pub async fn admit(&self, reference: &ImageRef) -> Result<Admitted, Error> {
        let failed = |cause| Error::new(reference, cause);
        let required = self.requirements(Some(reference)).await.map_err(failed)?;
        let digest = self.resolve(reference).await?;
        self.verdicts.check(&self.fetcher, reference, &digest, &required).await.map_err(failed)?;
        Ok(Admitted { reference: reference.with_digest(digest), terms: fingerprint(&required) })
    }

    /// A digest of the signatures that are required of an image now, if any are. It asks no registry.
    ///
    /// What was admitted on the same terms needs no new check.
    pub async fn terms(&self, reference: &ImageRef) -> Result<Option<Digest>, Error> {
        let required = self.requirements(Some(reference)).await;
        required.map(|required| fingerprint(&required)).map_err(|cause| Error::new(reference, cause))
    }

    /// Checks that the policy's default accepts content that comes from no registry, and so has no signature.
    pub async fn admit_unsigned(&self) -> Result<(), Cause> {
        let refusal =
            || Cause::Untrusted("the signature policy requires a signature, which only an image has".into());
        self.requirements(None).await?.is_empty().then_some(()).ok_or_else(refusal)
    }

    /// Fetches the manifest and the configuration, by way of the index if there is one.
    pub async fn image(&self, reference: &ImageRef) -> Result<Image, Error> {
        let limit = self.options().max_manifest_bytes;
        let image = async {
            let (pinned, manifest) = self.admitted_manifest(reference).await?;
            let configuration = match manifest.configuration()? {
                Some(blob) if blob.size > limit => return Err(Cause::too_large("the configuration", limit)),
                Some(blob) => Some(self.fetcher.blob(&pinned, &blob).await?),
                None => None,
            };
            manifest.describe(pinned, configuration.as_deref())
        };
        image.await.map_err(|cause| Error::new(reference, cause))
    }

    /// Starts to download a layer, and gives its uncompressed bytes. Dropping the reader stops it.
    ///
    /// Call this within a Tokio runtime (`spawn_blocking` counts), and read on a blocking thread.
    pub fn open_layer(&self, image: &Image, layer: &Descriptor) -> LayerReader {
        LayerReader::open(self.fetcher.registries.clone(), image.reference.clone(), layer.clone())
    }

    /// The image's files, with its layers merged and the links among them followed.
    pub async fn pull_files(&self, reference: &ImageRef, limits: Limits) -> Result<Files, Error> {
        let layers = self.layers(reference, limits).await?.download().await?;
        let stopped = |error| Error::new(reference, Cause::Transport(format!("unpacking stopped: {error}")));
        tokio::task::spawn_blocking(move || layers.unpack(limits)).await.map_err(stopped)?
    }

    /// The first stage of [`pull_files`](Self::pull_files).
    pub async fn layers<'a>(
        &'a self,
        reference: &'a ImageRef,
        limits: Limits,
    ) -> Result<RemoteLayers<'a>, Error> {
        let _slot = self.slots(reference.registry()).acquire_owned().await.ok();
        let layers = async {
            let (pinned, manifest) = self.admitted_manifest(reference).await?;
            let remote = RemoteLayers {
                fetcher: &self.fetcher,
                reference,
                pinned,
                layers: manifest.contents()?,
                _slot,
            };
            if remote.size() > limits.max_bytes {
                Err(Cause::too_large("the image", limits.max_bytes))
            } else {
                Ok(remote)
            }
        };
        layers.await.map_err(|cause| Error::new(reference, cause))
    }

    /// What `reference` names, by digest, and the manifest that it leads to, if the image is admitted.
    pub(crate) async fn admitted_manifest(
        &self,
        reference: &ImageRef,
    ) -> Result<(ImageRef, Manifest), Cause> {
        let required = self.requirements(Some(reference)).await?;
        let (digest, mut bytes) = self.fetcher.manifest(reference).await?;
        self.verdicts.check(&self.fetcher, reference, &digest, &required).await?;
        let pinned = reference.with_digest(digest);
        for _ in 0..MAX_INDEX_DEPTH {
            let manifest = Manifest::read(bytes)?;
            let Some(chosen) = manifest.chosen()? else { return Ok((pinned, manifest)) };
            bytes = self.fetcher.manifest_at(&pinned, &chosen).await?;
        }
        Err(too_deep())
    }

    async fn requirements(&self, image: Option<&ImageRef>) -> Result<Vec<Requirement>, Cause> {
        let (file, image) = (self.options().policy.clone(), image.cloned());
        let mut required = settings::load(move || policy::requirements(&file, image.as_ref())).await?;
        required.extend(
            self.keys.iter().map(|keys| Requirement { keys: keys.to_vec(), identity: Identity::Any }),
        );
        Ok(required)
    }

    /// The queue for one registry, so that a slow one holds up no other.
    fn slots(&self, registry: &str) -> Arc<Semaphore> {
        let mut all = self.slots.lock();
        all.get(registry).and_then(Weak::upgrade).unwrap_or_else(|| {
            all.retain(|_, slots| slots.strong_count() > 0);
            let slots = Arc::new(Semaphore::new(PULLS_PER_REGISTRY));
            all.insert(registry.to_owned(), Arc::downgrade(&slots));
            slots
        })
    }
}
