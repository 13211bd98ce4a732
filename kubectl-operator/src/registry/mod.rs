//! Registries as the user reaches them: with the logins of Docker and Podman, and a cache by digest.

mod built;
mod copy;
mod layout;
mod logins;
mod manifest;
mod reference;
mod sign;
mod store;

use std::env;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use olm_image::{CacheOptions, Digest, Files, ImageRef, Limits, Puller, PullerOptions, Pusher, SettingsFile};

pub use self::built::Built;
pub use self::copy::{Copier, Place};
pub use self::layout::Layout;
use self::logins::Logins;
pub use self::reference::runtime_reference;
pub use self::sign::{SignFlags, SigningKey};
pub use self::store::Store;
use crate::cluster::Flags;

/// How many images are pulled or copied at once.
pub const PARALLEL_PULLS: usize = 8;
const CACHE_BYTES: u64 = 2 << 30;

/// Every registry. Clones share connections, logins and the cache.
#[derive(Clone)]
pub struct Registries {
    puller: Puller,
    pusher: Pusher,
    logins: Arc<Logins>,
}

impl Registries {
    /// Reads the settings. No registry is contacted yet.
    pub fn new(flags: &Flags) -> Result<Self> {
        let mut options = PullerOptions { ca_dir: flags.registry_ca_dir.clone(), ..PullerOptions::default() };
        let own = user_folder("XDG_CONFIG_HOME", ".config").map(|it| it.join("containers/registries.conf"));
        if let Some(file) = flags.registries_conf.clone().or(own.filter(|file| file.exists())) {
            options.registries_conf = SettingsFile::Required(file);
        }
        // A cache only saves transfers, so a home that can't be written is no reason to stop.
        let cache =
            flags.cache().map(|it| it.join("images")).filter(|it| std::fs::create_dir_all(it).is_ok());
        options.cache = cache.map(|directory| CacheOptions { directory, max_bytes: CACHE_BYTES });
        Ok(Self {
            pusher: Pusher::new(options.clone())?,
            puller: Puller::new(options)?,
            logins: Logins::find(flags.authfile.as_deref())?.into(),
        })
    }

    /// The files of a small image, such as a bundle.
    pub async fn pull_files(&self, image: &ImageRef) -> Result<Files> {
        Ok(self.puller(image).await?.pull_files(image, Limits::default()).await?)
    }

    /// The digest that a reference names now.
    pub async fn resolve(&self, image: &ImageRef) -> Result<Digest> {
        Ok(self.puller(image).await?.resolve(image).await?)
    }

    /// Pushes what the registry lacks, and gives the image's reference by digest.
    pub async fn push(&self, built: &Built, to: &ImageRef, key: Option<&SigningKey>) -> Result<ImageRef> {
        let progress = progress(1, "Pushing");
        let store = Store::Registries(self.clone());
        Copier::new(&progress).publish(built.place(), Place { store: &store, image: to }, key).await
    }

    /// A puller that is logged in for `image`, at its mirrors too.
    async fn puller(&self, image: &ImageRef) -> Result<Puller> {
        Ok(self.puller.with_credentials(self.logins.at(self.puller.hosts(image).await).await))
    }

    async fn pusher(&self, image: &ImageRef) -> Result<Pusher> {
        Ok(self.pusher.with_credentials(self.logins.at(vec![image.registry().to_owned()]).await))
    }
}

/// A bar on standard error, which only a terminal shows.
pub fn progress(total: usize, doing: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {pos}/{len} {elapsed} {wide_msg}");
    let bar = ProgressBar::new(total as u64).with_prefix(doing.to_owned());
    let bar = bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "));
    bar.enable_steady_tick(std::time::Duration::from_millis(500));
    bar.with_finish(ProgressFinish::AndClear)
}

/// The folder that a variable names, or else its usual place in the home folder.
fn user_folder(variable: &str, usual: &str) -> Option<PathBuf> {
    let named = env::var_os(variable).filter(|folder| !folder.is_empty());
    named.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(usual)))
}
