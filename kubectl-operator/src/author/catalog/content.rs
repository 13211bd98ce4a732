//! A catalog's files, less what `.indexignore` leaves out, and the blobs in them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use ignore::gitignore::GitignoreBuilder;
use itertools::Itertools;
use olm_fbc::{Blob, Limits, Outline, Place, Violation};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::threads;

const IGNORE_FILE: &str = ".indexignore";

pub struct Catalog {
    /// In the order in which servers read them.
    pub files: Vec<File>,
    _spool: Option<TempDir>,
}

pub struct File {
    /// Its path within the catalog.
    pub name: String,
    /// What messages call it.
    pub shown: Arc<str>,
    /// Where its content is.
    pub path: PathBuf,
}

impl Catalog {
    /// A folder, or one file.
    pub fn at(root: &Path) -> Result<Self> {
        let mut found = BTreeMap::new();
        for entry in WalkDir::new(root).follow_links(true) {
            let path = match entry {
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) if entry.depth() > 0 && !entry.file_type().is_file() => continue,
                Ok(entry) => entry.into_path(),
                // It may be ignored. If it is not, reading it tells what is wrong.
                Err(error) if error.depth() > 0 => error.path().unwrap_or(root).to_owned(),
                Err(error) => bail!("cannot read {}: {}", root.display(), std::io::Error::from(error).kind()),
            };
            let within = if path == root {
                Path::new(root.file_name().unwrap_or_default())
            } else {
                path.strip_prefix(root)?
            };
            found.insert(within.iter().map(|part| part.to_string_lossy()).join("/"), path);
        }
        let files =
            found.into_iter().map(|(name, path)| File { name, shown: path.to_string_lossy().into(), path });
        Ok(Self { files: select(files.collect())?, _spool: None })
    }

    pub fn spooled(files: BTreeMap<String, PathBuf>, spool: TempDir) -> Result<Self> {
        let files = files.into_iter().map(|(name, path)| File { shown: name.as_str().into(), name, path });
        Ok(Self { files: select(files.collect())?, _spool: Some(spool) })
    }

    /// The outline of all that can be read, and for each file that cannot, why not.
    pub fn survey(&self) -> (Outline, Vec<Violation>) {
        let read = |file: &File| {
            let mut outline = Outline::default();
            let fault = file.blobs().try_for_each(|blob| blob.map(|blob| outline.add(&file.shown, &blob)));
            (outline, fault.err())
        };
        let (mut whole, mut faults) = (Outline::default(), Vec::new());
        for (outline, fault) in threads::map(&self.files, read) {
            whole.append(outline);
            faults.extend(fault);
        }
        (whole, faults)
    }

    /// The blobs of all its files.
    pub fn blobs(&self) -> impl Iterator<Item = Result<Blob>> {
        self.files.iter().flat_map(File::blobs).map(|blob| Ok(blob?))
    }

    /// Fails if a server would refuse the catalog.
    pub fn outline(&self) -> Result<Outline> {
        let (outline, faults) = self.survey();
        faults.into_iter().next().map_or(Ok(outline), |fault| Err(fault.into()))
    }
}

impl File {
    /// Ends after its first fault.
    pub fn blobs(&self) -> impl Iterator<Item = Result<Blob, Violation>> {
        let fault = |line, message| Violation { place: Place { file: self.shown.clone(), line }, message };
        let (file, unopened) = match fs::File::open(&self.path) {
            Ok(file) => (Some(file), None),
            Err(error) => (None, Some(Err(fault(1, format!("cannot read it: {error}"))))),
        };
        let blobs = file.into_iter().flat_map(|file| olm_fbc::blobs(file, Limits::default()));
        blobs
            .map(move |blob| blob.map_err(|error| fault(error.line, error.cause.to_string())))
            .chain(unopened)
    }
}

/// Depth first and by name. The deepest `.indexignore` has the last word.
fn select(files: Vec<File>) -> Result<Vec<File>> {
    let (rules, mut files): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|it| Path::new(&it.name).ends_with(IGNORE_FILE));
    files.sort_by(|a, b| a.name.split('/').cmp(b.name.split('/')));
    let mut ignored = vec![false; files.len()];
    for File { name, shown, path } in rules.iter().sorted_by_key(|file| file.name.len()) {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {shown}"))?;
        let mut patterns = GitignoreBuilder::new(".");
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            patterns.add_line(None, line.trim()).with_context(|| format!("{shown}, line {number}"))?;
        }
        let (patterns, folder) = (patterns.build()?, name.strip_suffix(IGNORE_FILE).unwrap_or_default());
        let first = files.partition_point(|file| file.name.split('/').lt(folder.split('/')));
        let below = files[first..].iter().map_while(|file| file.name.strip_prefix(folder));
        for (name, ignored) in below.zip(&mut ignored[first..]) {
            let verdict = patterns.matched_path_or_any_parents(name, false);
            *ignored = verdict.is_ignore() || (*ignored && verdict.is_none());
        }
    }
    Ok(files.into_iter().zip(ignored).filter_map(|(file, ignored)| (!ignored).then_some(file)).collect())
}
