//! The files that configure pulling. Each is read whenever it is needed, so a change takes no restart.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use crate::Cause;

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
