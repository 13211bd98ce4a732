//! The options of pulling, and the files that they name. Each file is read whenever it is needed, so a change
//! takes no restart.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{cache::CacheOptions, error::Cause};

/// Whole-image pulls that run at once against one registry, and so the connections kept open to it.
pub(crate) const PULLS_PER_REGISTRY: usize = 8;

/// How a [`Puller`](crate::Puller) reaches registries.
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
    /// Whether all credentials belong to one person, so that the cache need not keep their images apart.
    pub single_user: bool,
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
            single_user: false,
        }
    }
}

/// Where a configuration file is.
#[derive(Clone, Debug)]
pub enum SettingsFile {
    /// A file that someone named. Without it, nothing is pulled.
    Required(PathBuf),
    /// A customary place, where there may be nothing.
    IfPresent(PathBuf),
}

impl SettingsFile {
    pub(crate) fn from_env(variable: &str, customary: &str) -> Self {
        let named = env::var_os(variable).filter(|path| !path.is_empty());
        named.map_or_else(|| Self::IfPresent(customary.into()), |path| Self::Required(path.into()))
    }

    pub(crate) fn path(&self) -> &Path {
        let (Self::Required(path) | Self::IfPresent(path)) = self;
        path
    }

    /// Blocks.
    pub(crate) fn read(&self) -> Result<Option<Vec<u8>>, Cause> {
        match (fs::read(self.path()), self) {
            (Err(error), Self::IfPresent(_)) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            (read, _) => read.map(Some).map_err(|error| unusable(self.path(), &error)),
        }
    }
}

/// The files of a directory that have an extension, in order. Blocks.
pub(crate) fn listing(directory: &Path, extension: &str) -> Result<Vec<PathBuf>, Cause> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
    };
    let mut paths: Vec<PathBuf> = entries.map_err(|error| unusable(directory, &error))?;
    paths.retain(|path| path.extension().is_some_and(|it| it == extension));
    paths.sort();
    Ok(paths)
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>, Cause> {
    fs::read(path).map_err(|error| unusable(path, &error))
}

pub(crate) fn unusable(path: &Path, why: &dyn std::fmt::Display) -> Cause {
    Cause::Settings(format!("cannot use {}: {why}", path.display()))
}

/// Runs what reads files off the async threads.
pub(crate) async fn load<T: Send + 'static>(
    read: impl FnOnce() -> Result<T, Cause> + Send + 'static,
) -> Result<T, Cause> {
    tokio::task::spawn_blocking(read).await.map_err(|error| Cause::Settings(error.to_string()))?
}

/// Some editors on Windows start a file with a byte order mark.
pub(crate) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
