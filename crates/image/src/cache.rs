//! A bounded directory of manifests and blobs, each verified when read.
//!
//! A digest is no secret: it stands in catalogs and in status. So content is filed under the [`Access`] that
//! fetched it, and serves only those who would make the same request of the same repository.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use crate::{digest::Digest, error::SetupError};

const PARTIAL: &str = "partial-";

/// Where the cache lives, and how large it may grow.
#[derive(Clone, Debug)]
pub struct CacheOptions {
    /// A directory for the cache alone. It is created if it is missing.
    pub directory: PathBuf,
    /// Past this, what was used longest ago is removed.
    pub max_bytes: u64,
}

/// A hash of a repository's name and of the logins that were shown for it.
#[derive(PartialEq)]
pub(crate) struct Access(pub(crate) Digest);

impl Access {
    fn file_name(&self, digest: &Digest) -> String {
        format!("{}-{}", self.0.hex(), digest.hex())
    }
}

#[derive(Clone)]
pub(crate) struct Cache {
    options: Arc<CacheOptions>,
    index: Arc<Mutex<Index>>,
}

struct Index {
    /// By file name.
    sizes: LruCache<String, u64>,
    total: u64,
}

impl Cache {
    pub(crate) fn open(options: CacheOptions) -> Result<Self, SetupError> {
        let index = Index { sizes: LruCache::unbounded(), total: 0 };
        let cache = Self { options: Arc::new(options), index: Arc::new(Mutex::new(index)) };
        cache.scan().map_err(|error| SetupError::Cache(cache.options.directory.clone(), error))?;
        Ok(cache)
    }

    /// A damaged file is a miss, and the download that follows replaces it.
    pub(crate) async fn get(&self, access: &Access, digest: &Digest) -> Option<Bytes> {
        let name = access.file_name(digest);
        self.index.lock().sizes.get(&name)?;
        let (path, digest) = (self.options.directory.join(name), digest.clone());
        let read = move || fs::read(path).ok().filter(|bytes| digest.verify(bytes).is_ok());
        spawn_blocking(read).await.ok()?.map(Bytes::from)
    }

    /// A cache that cannot be written fails no pull.
    pub(crate) async fn put(&self, access: &Access, digest: &Digest, bytes: Bytes) {
        let (cache, name) = (self.clone(), access.file_name(digest));
        if let Ok(Err(error)) = spawn_blocking(move || cache.write(name, &bytes)).await {
            tracing::warn!(%error, directory = %self.options.directory.display(), "cannot cache a blob");
        }
    }

    fn scan(&self) -> io::Result<()> {
        fs::create_dir_all(&self.options.directory)?;
        for entry in fs::read_dir(&self.options.directory)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(PARTIAL) {
                fs::remove_file(entry.path())?;
            } else if name
                .rsplit_once('-')
                .is_some_and(|(_, hash)| hash.len() >= 64 && hex::decode(hash).is_ok())
            {
                self.admit(name, entry.metadata()?.len());
            }
        }
        Ok(())
    }

    fn write(&self, name: String, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() as u64 <= self.options.max_bytes {
            let mut file = tempfile::NamedTempFile::with_prefix_in(PARTIAL, &self.options.directory)?;
            file.write_all(bytes)?;
            file.persist(self.options.directory.join(&name))?;
            self.admit(name, bytes.len() as u64);
        }
        Ok(())
    }

    fn admit(&self, name: String, size: u64) {
        let mut evicted = Vec::new();
        let mut index = self.index.lock();
        index.total = index.total + size - index.sizes.put(name, size).unwrap_or(0);
        while index.total > self.options.max_bytes
            && let Some((oldest, size)) = index.sizes.pop_lru()
        {
            index.total -= size;
            evicted.push(oldest);
        }
        drop(index);
        for name in evicted {
            let _ = fs::remove_file(self.options.directory.join(name));
        }
    }
}
