//! The places that a catalog can come from.
//!
//! A source does two things. It pins itself, cheaply, to a name for what it holds now; and if that name
//! is new, it feeds its files to an ingest.

mod charts;
mod config_map;
mod http;
mod image;
mod local;
mod spec;

use std::{fs::File, path::PathBuf, str::FromStr, sync::Arc};

use k8s_openapi::api::core::v1::ConfigMap;
use olm_image::{Admitted, ImageRef, PublicKey, Puller};
use olm_service::{pulling::PullSecrets, watches::Watches};

use self::http::{Download, Downloader};
pub use self::spec::{Handling, from_status, to_status};
use crate::{
    failure::Failure,
    ingest::Intake,
    store::{Digest, Origin},
};

/// How the identities of these kinds of source begin. A digest follows.
const HTTP: &str = "HTTP ";
const CONFIG_MAP: &str = "ConfigMap ";
const REPOSITORY: &str = "Repository ";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Image(ImageRef),
    Http(Download),
    /// By its name in the system namespace.
    ConfigMap(String),
    /// The tags of a chart.
    Repository(ImageRef),
    /// A directory, a tarball or a single catalog file.
    Local(PathBuf),
}

/// The means to reach sources.
pub struct Sources {
    puller: Puller,
    downloader: Downloader,
    pub cluster: Option<InCluster>,
}

/// What only a catalogd in a cluster has.
pub struct InCluster {
    pub namespace: String,
    pub secrets: PullSecrets,
    pub config_maps: Watches<ConfigMap>,
}

/// A source, with a name for exactly what it held when it was looked at.
pub struct Pinned {
    pub identity: String,
    pub verified_with: Option<String>,
    pub handle: Handle,
}

pub enum Handle {
    Image(Puller, ImageRef),
    /// None if it was not downloaded again.
    Download(Option<File>, url::Url),
    Repository(Puller, ImageRef, Vec<Admitted>),
    ConfigMap(Arc<ConfigMap>),
    Local(PathBuf),
}

/// Supplies files to an ingest, on a blocking thread.
pub type Feed = Box<dyn FnOnce(&mut Intake) -> Result<(), Failure> + Send>;

/// A source's files, and the directory among them that is the catalog.
pub struct Opened {
    pub directory: String,
    pub feed: Feed,
}

impl Source {
    pub fn image(reference: &str) -> Result<Self, Failure> {
        reference.parse::<ImageRef>().map(Self::Image).map_err(|error| Failure::Blocked(error.to_string()))
    }

    pub fn repository(url: &str) -> Result<Self, Failure> {
        let repository = olm_image::charts::repository(url);
        repository.map(Self::Repository).map_err(|error| Failure::Blocked(error.to_string()))
    }

    /// Whether what the source holds can never change.
    pub fn is_immutable(&self) -> bool {
        matches!(self, Self::Image(reference) if reference.digest().is_some())
    }
}

impl Sources {
    pub fn new(puller: Puller, scratch: PathBuf, max_bytes: u64, cluster: Option<InCluster>) -> Self {
        Self { downloader: Downloader::new(puller.clone(), scratch, max_bytes), puller, cluster }
    }

    /// Looks at a source, and checks its signature. What has an identity that `is_known` will not be opened.
    pub async fn pin(
        &self,
        source: &Source,
        handling: &Handling,
        is_known: impl Fn(&str) -> bool,
    ) -> Result<Pinned, Failure> {
        let unsigned = |identity, handle| Pinned { identity, verified_with: None, handle };
        match source {
            Source::Image(reference) => {
                let puller = self.logged_in(handling).await?;
                let Admitted { reference, terms } = puller.admit(reference).await?;
                let (identity, verified_with) = (reference.to_string(), terms.map(|terms| terms.to_string()));
                Ok(Pinned { identity, verified_with, handle: Handle::Image(puller, reference) })
            }
            Source::Http(download) => self.download(download, handling, is_known).await,
            Source::Repository(repository) => {
                let puller = self.logged_in(handling).await?;
                let tags = puller.chart_tags(repository).await?;
                let identity = format!("{REPOSITORY}{}", charts::fingerprint(&tags));
                Ok(unsigned(identity, Handle::Repository(puller, repository.clone(), tags)))
            }
            Source::ConfigMap(name) => {
                self.admit_unsigned().await?;
                let map = self.config_map(name).await.map_err(Failure::Transient)?;
                Ok(unsigned(format!("{CONFIG_MAP}{}", config_map::fingerprint(&map)), Handle::ConfigMap(map)))
            }
            Source::Local(path) => {
                let root = path.clone();
                let identity = tokio::task::spawn_blocking(move || local::fingerprint(&root)).await??;
                Ok(unsigned(identity, Handle::Local(path.clone())))
            }
        }
    }

    /// What an index stands for depends on where it is, so its URL is part of its identity.
    async fn download(
        &self,
        download: &Download,
        handling: &Handling,
        is_known: impl Fn(&str) -> bool,
    ) -> Result<Pinned, Failure> {
        self.admit_unsigned().await?;
        let login = match handling.web_secret.as_ref().zip(self.cluster.as_ref()) {
            Some((name, cluster)) => {
                Some(cluster.secrets.web_login(name, &download.url).await.map_err(Failure::Transient)?)
            }
            None => None,
        };
        let base = Digest::of(download.url.as_str());
        let identities = |digest: Digest| [format!("{HTTP}{digest}"), format!("{HTTP}{digest} {base}")];
        let is_either = |digest| identities(digest).iter().any(|identity| is_known(identity));
        let (digest, mut file) = self.downloader.fetch(download, login.as_ref(), is_either).await?;
        let [plain, of_index] = identities(digest);
        let is_index = file.as_mut().map_or_else(|| is_known(&of_index), http::is_index);
        let (identity, handle) =
            (if is_index { of_index } else { plain }, Handle::Download(file, download.url.clone()));
        Ok(Pinned { identity, verified_with: None, handle })
    }

    /// Whether content that was loaded earlier meets the keys and the policy of today. Unless those have
    /// changed, no registry is asked.
    pub async fn still_trusts(&self, origin: &Origin, handling: &Handling) -> Result<(), Failure> {
        // A list of tags has no signature. Each chart's is checked again when it is installed.
        if origin.source.starts_with(REPOSITORY) {
            return Ok(());
        }
        let Ok(reference) = origin.source.parse::<ImageRef>() else { return self.admit_unsigned().await };
        let terms = self.with_keys(handling)?.terms(&reference).await?;
        if terms.is_some_and(|terms| Some(terms.as_str()) != origin.verified_with.as_deref()) {
            self.logged_in(handling).await?.admit(&reference).await?;
        }
        Ok(())
    }

    fn with_keys(&self, handling: &Handling) -> Result<Puller, Failure> {
        let Some(keys) = &handling.keys else { return Ok(self.puller.clone()) };
        let keys = keys.iter().map(|pem| PublicKey::from_pem(pem.as_bytes())).collect::<Result<_, _>>();
        let invalid = |error| Failure::Blocked(format!("an entry of spec.verify.publicKeys is {error}"));
        Ok(self.puller.with_keys(keys.map_err(invalid)?))
    }

    async fn logged_in(&self, handling: &Handling) -> Result<Puller, Failure> {
        let puller = self.with_keys(handling)?;
        let Some(cluster) = &self.cluster else { return Ok(puller) };
        let credentials = cluster.secrets.with(handling.pull_secret.as_deref()).await;
        Ok(puller.with_credentials(credentials.map_err(Failure::Transient)?))
    }

    async fn admit_unsigned(&self) -> Result<(), Failure> {
        self.puller.admit_unsigned().await.map_err(|cause| Failure::Transient(cause.to_string()))
    }

    async fn config_map(&self, name: &str) -> Result<Arc<ConfigMap>, String> {
        let InCluster { namespace, config_maps, .. } = self.cluster.as_ref().ok_or("there is no cluster")?;
        let map = config_maps.get(namespace, name).await?;
        map.ok_or_else(|| format!("the ConfigMap {namespace}/{name} doesn't exist"))
    }
}

impl Handle {
    pub async fn open(self) -> Result<Opened, Failure> {
        match self {
            Self::Image(puller, reference) => image::open(&puller, &reference).await,
            Self::Repository(puller, repository, tags) => charts::open(&puller, &repository, &tags).await,
            Self::Download(Some(file), url) => Ok(http::open(file, url)),
            Self::Download(None, _) => {
                Err(Failure::Transient("the download is no longer in the store".into()))
            }
            Self::ConfigMap(map) => Ok(config_map::open(map)),
            Self::Local(path) => Ok(local::open(path)),
        }
    }
}

/// As on the command line: a URL, a path if there is one, or else an image.
impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.starts_with("oci://") {
            return Self::repository(text).map_err(|why| why.to_string());
        }
        if let Ok(olm_image::FileRef { url, digest: None }) = text.parse() {
            return Ok(Self::Http(Download { url: olm_image::charts::index_url(url), checksum: None }));
        }
        if std::fs::exists(text).unwrap_or(true) {
            return Ok(Self::Local(text.into()));
        }
        Self::image(text).map_err(|why| format!("there is no file or directory {text:?}, and {why}"))
    }
}
