//! A bounded directory of manifests and blobs, each named by its digest and verified when read.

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

use crate::{Digest, SetupError};

const PARTIAL: &str = "partial-";

/// Where the cache lives, and how large it may grow.
#[derive(Clone, Debug)]
pub struct CacheOptions {
    /// A directory for the cache alone. It is created if it is missing.
    pub directory: PathBuf,
    /// Past this, what was used longest ago is removed.
    pub max_bytes: u64,
}

#[derive(Clone)]
pub(crate) struct Cache {
    options: Arc<CacheOptions>,
    index: Arc<Mutex<Index>>,
}

struct Index {
    sizes: LruCache<Digest, u64>,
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
    pub(crate) async fn get(&self, digest: &Digest) -> Option<Bytes> {
        self.index.lock().sizes.get(digest)?;
        let (path, digest) = (self.path(digest), digest.clone());
        let read = move || fs::read(path).ok().filter(|bytes| digest.verify(bytes).is_ok());
        spawn_blocking(read).await.ok()?.map(Bytes::from)
    }

    /// A cache that cannot be written fails no pull.
    pub(crate) async fn put(&self, digest: &Digest, bytes: Bytes) {
        let (cache, digest) = (self.clone(), digest.clone());
        if let Ok(Err(error)) = spawn_blocking(move || cache.write(digest, &bytes)).await {
            tracing::warn!(%error, directory = %self.options.directory.display(), "cannot cache a blob");
        }
    }

    fn scan(&self) -> io::Result<()> {
        fs::create_dir_all(&self.options.directory)?;
        for entry in fs::read_dir(&self.options.directory)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if let Ok(digest) = name.replacen('-', ":", 1).parse() {
                self.admit(digest, entry.metadata()?.len());
            } else if name.starts_with(PARTIAL) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    fn write(&self, digest: Digest, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() as u64 <= self.options.max_bytes {
            let mut file = tempfile::NamedTempFile::with_prefix_in(PARTIAL, &self.options.directory)?;
            file.write_all(bytes)?;
            file.persist(self.path(&digest))?;
            self.admit(digest, bytes.len() as u64);
        }
        Ok(())
    }

    fn admit(&self, digest: Digest, size: u64) {
        let mut evicted = Vec::new();
        let mut index = self.index.lock();
        index.total = index.total + size - index.sizes.put(digest, size).unwrap_or(0);
        while index.total > self.options.max_bytes
            && let Some((oldest, size)) = index.sizes.pop_lru()
        {
            index.total -= size;
            evicted.push(oldest);
        }
        drop(index);
        for digest in evicted {
            let _ = fs::remove_file(self.path(&digest));
        }
    }

    fn path(&self, digest: &Digest) -> PathBuf {
        self.options.directory.join(digest.as_str().replace(':', "-"))
    }
}
