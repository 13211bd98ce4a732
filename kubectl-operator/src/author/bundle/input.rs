//! Where a bundle comes from: a folder or an image.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use olm_bundle::Bundle;
use olm_image::{Files, ImageRef, Limits};
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::connection::Flags;
use crate::registry::Registries;

/// The parts of a folder that make up its bundle.
const PARTS: [&str; 3] = ["manifests", "metadata", "tests"];

/// A bundle, as named on the command line.
#[derive(Clone, Debug)]
pub enum Input {
    Folder(PathBuf),
    Image(ImageRef),
}

impl FromStr for Input {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = Path::new(text);
        if path.is_dir() {
            Ok(Self::Folder(path.to_owned()))
        } else if path.exists() {
            Err("this is a file; name the folder that holds manifests/ and metadata/".to_owned())
        } else if path.is_absolute() || text.starts_with('.') {
            Err("there is no such folder".to_owned())
        } else {
            let neither = |error| format!("there is no such folder, and it is not an image: {error}");
            text.trim_start_matches("oci://").parse().map(Self::Image).map_err(neither)
        }
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::Image(image) => image.fmt(f),
        }
    }
}

impl Input {
    pub async fn files(&self, flags: &Flags) -> Result<Files> {
        match self {
            Self::Folder(path) => read_folder(path),
            Self::Image(image) => Registries::new(flags)?.pull_files(image).await,
        }
    }

    pub async fn load(&self, flags: &Flags) -> Result<Bundle> {
        Bundle::load(self.files(flags).await?).with_context(|| self.to_string())
    }
}

/// The files of a bundle folder, by their paths within it.
pub fn read_folder(folder: &Path) -> Result<Files> {
    ensure!(
        folder.join("manifests").is_dir(),
        "{} is not a bundle: it has no manifests/ folder. `bundle generate` makes one from plain manifests, \
         and `bundle convert` from package manifests",
        folder.display()
    );
    read_files(folder, &PARTS)
}

/// The files under some parts of a folder, less hidden files and editors' backups.
pub fn read_files(folder: &Path, parts: &[&str]) -> Result<Files> {
    let root = folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
    let (mut files, mut size) = (Files::new(), 0);
    let limit = Limits::default().max_bytes;
    for part in parts.iter().map(|part| folder.join(part)).filter(|part| part.exists()) {
        for entry in WalkDir::new(part).follow_links(true).into_iter().filter_entry(is_wanted) {
            let entry = entry?;
            let path = entry.path();
            let unreadable = || format!("cannot read {}", path.display());
            // What is read may be published, so a link must not bring in a file from elsewhere.
            if !path.canonicalize().with_context(unreadable)?.starts_with(&root) {
                bail!("{} links to outside {}; copy it in instead", path.display(), folder.display());
            }
            if entry.file_type().is_file() {
                size += entry.metadata()?.len();
                ensure!(size <= limit, "{} is over the limit of {} MiB", folder.display(), limit >> 20);
                let name = path.strip_prefix(folder)?.iter().map(|it| it.to_string_lossy()).join("/");
                files.insert(name, fs::read(path).with_context(unreadable)?);
            }
        }
    }
    Ok(files)
}

fn is_wanted(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.depth() == 0 || !(name.starts_with(['.', '#']) || name.ends_with('~'))
}

/// Whether a file's name says that it is YAML or JSON.
pub fn is_manifest(path: &str) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// The path of `metadata/<name>.yaml`, under whichever extension the bundle has it.
pub fn metadata_path(files: &Files, name: &str) -> Option<String> {
    ["yaml", "yml", "json"].iter().map(|it| format!("metadata/{name}.{it}")).find(|it| files.contains_key(it))
}

/// A file's documents, each with its first line.
pub fn documents(bytes: &[u8]) -> Result<Vec<(usize, Value)>, olm_fbc::Error> {
    olm_fbc::documents(bytes, olm_fbc::Limits::default())
}
