//! Registries as the plugin's flags and the user's own files describe them, with progress on the terminal.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use olm_bundle::Bundle;
use olm_image::publish::{Built, Copier, InvalidSigningKey, Logins, Place, Remote, SigningKey, Store};
use olm_image::{
    CacheOptions, Digest, FileRef, Files, ImageRef, Limits, Puller, PullerOptions, SettingsFile, WebLogin,
};

use crate::connection::Flags;
use crate::terminal::note;

/// How many images are pulled or copied at once.
pub const PARALLEL_PULLS: usize = 8;
const CACHE_BYTES: u64 = 2 << 30;
const PASSWORD: &str = "COSIGN_PASSWORD";

/// Every registry. Clones share connections, logins and the cache.
#[derive(Clone)]
pub struct Registries(Remote);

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
        let files = flags.authfile.clone().map_or_else(login_files, |file| vec![file]);
        let logins = Logins::read(&files, |warning| note!("warning: {warning}"))?;
        Ok(Self(Remote::new(options, logins)?))
    }

    /// The files of a small image, such as a bundle.
    pub async fn pull_files(&self, image: &ImageRef) -> Result<Files> {
        Ok(self.0.puller(image).await.pull_files(image, Limits::default()).await?)
    }

    /// A file on a web server.
    pub async fn download(&self, file: &FileRef, login: Option<&WebLogin>, limit: u64) -> Result<Vec<u8>> {
        Ok(self.0.anonymous().download(file, login, limit, async |_| {}).await?.into())
    }

    /// The bundle in an image.
    pub async fn bundle(&self, image: &str) -> Result<Bundle> {
        let files = self.pull_files(&image.parse()?).await?;
        Ok(tokio::task::block_in_place(|| Bundle::load(files))?)
    }

    /// A puller with the user's logins for an image.
    pub async fn puller(&self, image: &ImageRef) -> Puller {
        self.0.puller(image).await
    }

    /// The digest that a reference names now.
    pub async fn resolve(&self, image: &ImageRef) -> Result<Digest> {
        Ok(self.0.puller(image).await.resolve(image).await?)
    }

    /// Pushes what the registry lacks, and gives the image's reference by digest.
    pub async fn push(&self, built: &Built, to: &ImageRef, key: Option<&SigningKey>) -> Result<ImageRef> {
        let (progress, store) = (progress(1, "Pushing"), self.store());
        Ok(copier(&progress).publish(built.place(), Place { store: &store, image: to }, key).await?)
    }

    pub fn store(&self) -> Store {
        Store::Remote(self.0.clone())
    }
}

/// Whether to sign.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct SignFlags {
    /// Sign with this key from `cosign generate-key-pair`, whose password is in COSIGN_PASSWORD
    #[arg(long, value_name = "FILE")]
    sign_key: Option<PathBuf>,
}

impl SignFlags {
    pub fn load(&self) -> Result<Option<SigningKey>> {
        let Some(path) = &self.sign_key else { return Ok(None) };
        let password = env::var_os(PASSWORD).unwrap_or_default();
        let read = || match SigningKey::from_pem(&std::fs::read_to_string(path)?, password.as_encoded_bytes())
        {
            Err(wrong @ InvalidSigningKey::WrongPassword) => {
                Err(anyhow!("{wrong}: set {PASSWORD} to the key's"))
            }
            key => Ok(key?),
        };
        read().map(Some).with_context(|| format!("cannot use the signing key {}", path.display()))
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

/// A copier that shows its bytes beside the bar.
pub fn copier(progress: &ProgressBar) -> Copier<'_> {
    Copier::new(|bytes| progress.set_message(HumanBytes(bytes).to_string()))
}

/// Where `docker login` and `podman login` write. The last is the one that Podman prefers.
fn login_files() -> Vec<PathBuf> {
    let usual = [
        user_folder("DOCKER_CONFIG", ".docker").map(|folder| folder.join("config.json")),
        user_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("containers/auth.json")),
        env::var_os("XDG_RUNTIME_DIR").map(|folder| Path::new(&folder).join("containers/auth.json")),
    ];
    usual.into_iter().flatten().filter(|path| path.is_file()).collect()
}

/// The folder that a variable names, or else its usual place in the home folder.
fn user_folder(variable: &str, usual: &str) -> Option<PathBuf> {
    let named = env::var_os(variable).filter(|folder| !folder.is_empty());
    named.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(usual)))
}
