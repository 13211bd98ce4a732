//! A catalog on this machine: a directory, a tarball, a single file or a Helm repository.

use std::{
    fs::{self, File},
    io::{self, BufReader, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use url::Url;
use walkdir::WalkDir;

use super::{Opened, http};
use crate::{
    failure::Failure,
    ingest::Intake,
    store::{CHUNK, Digesting},
};

const CATALOG_EXTENSIONS: [&str; 4] = ["json", "jsonl", "yaml", "yml"];

/// Changes whenever a file is written, added, removed or renamed. No file is read.
pub(super) fn fingerprint(root: &Path) -> Result<String, Failure> {
    let mut sink = Digesting::new(io::sink());
    let root = fs::canonicalize(root).map_err(unreadable(root))?;
    for entry in WalkDir::new(&root).sort_by_file_name() {
        let entry = entry.map_err(io::Error::other)?;
        let about = fs::symlink_metadata(entry.path()).map_err(unreadable(entry.path()))?;
        writeln!(sink, "{:?}", (entry.path(), about.ino(), about.len(), about.ctime(), about.ctime_nsec()))?;
    }
    Ok(format!("{}@{}", root.display(), sink.finish().1))
}

pub(super) fn open(path: PathBuf) -> Opened {
    let feed = move |intake: &mut Intake| {
        let index = if path.is_dir() { path.join("index.yaml") } else { path.clone() };
        if let Ok(mut file) = File::open(&index)
            && http::is_index(&mut file)
            && let Ok(url) = Url::from_file_path(fs::canonicalize(&index).map_err(unreadable(&index))?)
        {
            return (http::open(file, url).feed)(intake);
        }
        if path.is_dir() {
            return directory(&fs::canonicalize(&path).map_err(unreadable(&path))?, intake);
        }
        let file = File::open(&path).map_err(unreadable(&path))?;
        if CATALOG_EXTENSIONS
            .iter()
            .any(|known| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(known)))
        {
            return intake.file(path.file_name().unwrap_or_default().to_string_lossy().into(), file);
        }
        intake.layer(olm_image::decompress(BufReader::with_capacity(CHUNK, file))?)
    };
    Opened { directory: String::new(), feed: Box::new(feed) }
}

fn directory(root: &Path, intake: &mut Intake) -> Result<(), Failure> {
    let within = |path: &Path| path.strip_prefix(root).ok().map(|path| path.to_string_lossy().into_owned());
    for entry in WalkDir::new(root) {
        let entry = entry.map_err(io::Error::other)?;
        let (path, name) = (entry.path(), within(entry.path()).unwrap_or_default());
        if entry.file_type().is_file() {
            intake.file(name, File::open(path).map_err(unreadable(path))?)?;
        } else if entry.file_type().is_symlink() {
            match fs::canonicalize(path).ok().and_then(|target| within(&target)) {
                Some(target) => intake.link(name, target)?,
                None => tracing::warn!(?path, "skipping a link that leads to nothing inside the catalog"),
            }
        }
    }
    Ok(())
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Failure {
    move |error| Failure::Transient(format!("cannot read {}: {error}", path.display()))
}
