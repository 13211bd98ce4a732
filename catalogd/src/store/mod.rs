//! Keeps content by its digest, and for each catalog a pointer to one digest.
//!
//! ```text
//! lock                  held by the one process that uses the store
//! v1/catalogs/<name>    a pointer, replaced by rename
//! v1/content/<hex>/     all.jsonl, index.<hex>, summaries.<hex>, gzip.<hex>, zstd.<hex>
//! v1/scratch/           work in progress
//! ```
//!
//! Whatever changes the store blocks.

mod content;
mod digest;
mod encoding;
mod footprint;
mod index;
mod line;
mod sealed;
mod slices;
mod summaries;

use std::{
    collections::HashMap,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use itertools::Itertools;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

pub use self::{
    content::{Content, Draft},
    digest::{Digest, Digesting},
    encoding::Encoding,
    footprint::Footprint,
    index::{Entry, Fact, Filter, Index, Listing},
    line::Line,
    sealed::Sealed,
    slices::Slices,
};

/// Raise this when the layout, the index or the canonical form of a blob changes.
const FORMAT: u32 = 1;
/// The unit of reading and writing: large enough to amortise a system call, and small enough to
/// stay in the processor's cache and to be held for each of many clients.
pub const CHUNK: usize = 64 * 1024;

/// Where a catalog's content came from, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// Names the input exactly, so that the same source and packages mean the same content.
    pub source: String,
    pub unpacked: SystemTime,
    /// A digest of the choice of packages, which the content depends on too.
    pub filtered_with: Option<String>,
    /// A digest of the keys and the policy that the source's signature satisfied.
    pub verified_with: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Pointer {
    digest: Digest,
    #[serde(flatten)]
    origin: Origin,
}

/// What is served under one name.
#[derive(Debug)]
pub struct Catalog {
    pub content: Arc<Content>,
    pub origin: Origin,
}

/// Content to publish.
pub enum Candidate {
    New(Draft),
    Held(Arc<Content>),
}

impl Candidate {
    pub fn digest(&self) -> Digest {
        match self {
            Self::New(draft) => draft.digest(),
            Self::Held(content) => content.digest(),
        }
    }
}

pub struct Store {
    pointers: PathBuf,
    contents: PathBuf,
    scratch: PathBuf,
    catalogs: RwLock<HashMap<String, Arc<Catalog>>>,
    /// Orders changes to the disk. Readers never wait for it.
    writer: Mutex<()>,
    _lock: File,
}

impl Store {
    /// Opens or creates a store, and keeps of it what is intact and in this format.
    pub fn open(directory: &Path) -> io::Result<Self> {
        fs::create_dir_all(directory)?;
        let lock = File::options().create(true).append(true).open(directory.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another catalogd is using it"),
            TryLockError::Error(error) => error,
        })?;
        let current = format!("v{FORMAT}");
        sweep(directory, |name| name == current || !is_store(&directory.join(name)))?;
        let [pointers, contents, scratch] =
            ["catalogs", "content", "scratch"].map(|part| directory.join(&current).join(part));
        let (catalogs, writer) = Default::default();
        let store = Self { pointers, contents, scratch, catalogs, writer, _lock: lock };
        store.make_directories()?;
        sweep(&store.scratch, |_| false)?;
        sweep(&store.pointers, |name| {
            let loaded = store.load(name);
            loaded
                .inspect_err(|error| tracing::warn!(catalog = name, %error, "discarding stored content"))
                .is_ok()
        })?;
        store.collect(&[]);
        Ok(store)
    }

    /// Also for a store that is open, whose directories a cleaner of temporary files may have removed.
    pub fn make_directories(&self) -> io::Result<()> {
        [&self.pointers, &self.contents, &self.scratch].into_iter().try_for_each(fs::create_dir_all)
    }

    fn load(&self, name: &str) -> io::Result<()> {
        let Pointer { digest, origin } = serde_json::from_slice(&fs::read(self.pointers.join(name))?)?;
        let content = match self.content(digest) {
            Some(shared) => shared,
            None => {
                let directory = self.contents.join(digest.hex());
                sweep(&directory, |file| !file.starts_with(".tmp"))?;
                Arc::new(Content::open(directory, digest)?)
            }
        };
        self.catalogs.write().insert(name.into(), Arc::new(Catalog { content, origin }));
        Ok(())
    }

    /// A directory for temporary files, on the same file system as the content.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    pub fn get(&self, name: &str) -> Option<Arc<Catalog>> {
        self.catalogs.read().get(name).filter(|catalog| !catalog.content.is_retired()).cloned()
    }

    pub fn names(&self) -> Vec<String> {
        self.catalogs.read().keys().cloned().collect()
    }

    /// Any catalog, under whatever name, that `wanted` accepts.
    pub fn find(&self, wanted: impl Fn(&Catalog) -> bool) -> Option<Arc<Catalog>> {
        let catalogs = self.catalogs.read();
        catalogs.values().find(|catalog| !catalog.content.is_retired() && wanted(catalog)).cloned()
    }

    fn content(&self, digest: Digest) -> Option<Arc<Content>> {
        self.find(|catalog| catalog.content.digest() == digest).map(|catalog| catalog.content.clone())
    }

    /// Points `name`, which must be a valid catalog name, to the content.
    pub fn publish(&self, name: &str, candidate: Candidate, origin: Origin) -> io::Result<Arc<Catalog>> {
        let _writing = self.writer.lock();
        let published = self.admit(candidate).and_then(|content| {
            let file = NamedTempFile::new_in(&self.scratch)?;
            serde_json::to_writer(&file, &Pointer { digest: content.digest(), origin: origin.clone() })?;
            file.persist(self.pointers.join(name))?;
            Ok(Arc::new(Catalog { content, origin }))
        });
        let old = published.iter().find_map(|new| self.catalogs.write().insert(name.into(), new.clone()));
        self.collect(old.as_slice());
        published
    }

    fn admit(&self, candidate: Candidate) -> io::Result<Arc<Content>> {
        match candidate {
            Candidate::Held(content) if content.is_retired() => {
                Err(io::Error::other("the content was dropped while it was being shared"))
            }
            Candidate::Held(content) => Ok(content),
            Candidate::New(draft) => {
                if let Some(equal) = self.content(draft.digest()) {
                    return Ok(equal);
                }
                // A damaged copy may be in the way.
                self.collect(&[]);
                let directory = self.contents.join(draft.digest().hex());
                draft.move_to(directory).map(Arc::new)
            }
        }
    }

    /// Stops serving `name`.
    pub fn remove(&self, name: &str) -> io::Result<()> {
        let _writing = self.writer.lock();
        let Some(old) = self.catalogs.write().remove(name) else { return Ok(()) };
        self.collect(&[old]);
        fs::remove_file(self.pointers.join(name)).or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => Ok(()),
            _ => Err(error),
        })
    }

    /// Reads all content again, retires what is damaged, and deletes what is not needed.
    pub fn scrub(&self) {
        let contents = self.catalogs.read().values().map(|catalog| catalog.content.clone()).collect_vec();
        for content in contents.iter().unique_by(|content| content.digest()) {
            if let Err(error) = content.verify() {
                tracing::error!(%error, digest = %content.digest(), "stored content is damaged, and will be rebuilt");
                content.retire();
            }
            content.verify_forms();
        }
        let _writing = self.writer.lock();
        self.collect(&[]);
    }

    /// Deletes content that no catalog points to. What cannot be deleted now is tried next time.
    fn collect(&self, replaced: &[Arc<Catalog>]) {
        for old in replaced.iter().filter(|old| self.content(old.content.digest()).is_none()) {
            old.content.retire();
        }
        let needed = |name: &str| Digest::from_hex(name).and_then(|digest| self.content(digest)).is_some();
        if let Err(error) = sweep(&self.contents, needed) {
            tracing::warn!(%error, "cannot delete unused content");
        }
    }
}

/// The cache directory may hold other people's files: only a store of some format is ours to delete.
fn is_store(path: &Path) -> bool {
    let version = path.file_name().and_then(|name| name.to_str()?.strip_prefix('v')?.parse::<u32>().ok());
    version.is_some() && path.join("catalogs").is_dir() && path.join("content").is_dir()
}

/// Deletes the entries of a directory that `keep` does not accept.
fn sweep(directory: &Path, keep: impl Fn(&str) -> bool) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if !keep(&entry.file_name().to_string_lossy()) {
            match entry.file_type()?.is_dir() {
                true => fs::remove_dir_all(entry.path())?,
                false => fs::remove_file(entry.path())?,
            }
        }
    }
    Ok(())
}
