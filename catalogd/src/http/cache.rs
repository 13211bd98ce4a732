//! Keeps replies that took work to make: the small ones in memory, the rest in nameless files.

use std::{
    fs::File,
    io::{self, BufWriter, Seek, Write},
    path::PathBuf,
    sync::Arc,
};

use lru::LruCache;
use parking_lot::Mutex;
use tempfile::{SpooledData, SpooledTempFile};
use tokio::sync::Semaphore;

use super::reply::{Payload, Tagged};
use crate::{
    metrics::Metrics,
    store::{CHUNK, Digest, Digesting, Encoding, Slices},
    unsent::{Unsent, counted},
};

const LARGEST_IN_MEMORY: usize = 256 * 1024;
/// What an entry in memory costs beside its bytes.
const OVERHEAD: u64 = 256;
/// The least that a file counts for, which bounds the number of open files too.
const FILE_WEIGHT: u64 = 1024 * 1024;
/// Work on more input than this queues apart, so that it never delays a question about one package.
const HEAVY_INPUT: u64 = 16 * 1024 * 1024;

/// A digest of all that a reply depends on, and its encoding.
pub type Key = (Digest, Option<Encoding>);

pub struct Cache {
    memory: Mutex<Shelf>,
    disk: Mutex<Shelf>,
    scratch: PathBuf,
    light_work: Arc<Semaphore>,
    heavy_work: Arc<Semaphore>,
    metrics: Arc<Metrics>,
    pub unsent: Unsent,
}

impl Cache {
    pub fn new(memory_bytes: u64, disk_bytes: u64, scratch: PathBuf, metrics: Arc<Metrics>) -> Self {
        let [memory, disk] = [memory_bytes, disk_bytes].map(|room| Mutex::new(Shelf::new(room)));
        let [light_work, heavy_work] = [2, 1].map(|workers| Arc::new(Semaphore::new(workers)));
        Self { memory, disk, scratch, light_work, heavy_work, metrics, unsent: Unsent::new(memory_bytes) }
    }

    /// The reply under `key`, or else what `write` makes of `input_length` bytes on a blocking thread.
    pub async fn get(
        self: &Arc<Self>,
        key: Key,
        input_length: u64,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Tagged> {
        if let Some(reply) = self.recall(&key) {
            return Ok(reply);
        }
        let queue = if input_length > HEAVY_INPUT { &self.heavy_work } else { &self.light_work };
        let turn = queue.clone().acquire_owned().await.map_err(io::Error::other)?;
        // Someone ahead in the queue may have wanted the same.
        if let Some(reply) = self.recall(&key) {
            return Ok(reply);
        }
        let cache = self.clone();
        let job = move || {
            let _turn = turn;
            cache.make(key, write)
        };
        tokio::task::spawn_blocking(job).await?
    }

    /// These bytes in a form that any number of replies share. Blocks.
    pub fn share(&self, tag: Digest, bytes: &[u8]) -> io::Result<Tagged> {
        let key = (tag, None);
        let kept = self.recall(&key).map_or_else(|| self.make(key, |output| output.write_all(bytes)), Ok)?;
        Ok(Tagged { tag, ..kept })
    }

    /// Runs a little blocking work, such as reading one blob, in turn with other such work, without keeping its result.
    pub async fn light_work<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let turn = self.light_work.clone().acquire_owned().await.map_err(io::Error::other)?;
        let job = move || {
            let _turn = turn;
            work()
        };
        Ok(tokio::task::spawn_blocking(job).await?)
    }

    fn recall(&self, key: &Key) -> Option<Tagged> {
        let reply = [&self.memory, &self.disk].into_iter().find_map(|shelf| shelf.lock().get(key))?;
        self.metrics.reply_cache_hits.inc();
        Some(reply)
    }

    fn make(&self, key: Key, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Tagged> {
        self.metrics.reply_cache_misses.inc();
        let spool = SpooledTempFile::new_in(LARGEST_IN_MEMORY, &self.scratch);
        let mut writer = BufWriter::with_capacity(CHUNK, Digesting::new(spool));
        write(&mut writer)?;
        let (mut spool, tag) = writer.into_inner()?.finish();
        let length = spool.stream_position()?;
        // A reply can outlive its place on the shelf, so its bytes count for themselves.
        let share = if spool.is_rolled() { None } else { self.unsent.claim_spare(length as usize) };
        let (shelf, weight, payload) = match (spool.into_inner(), share) {
            (SpooledData::InMemory(bytes), Some(share)) => {
                (&self.memory, length + OVERHEAD, Payload::Memory(counted(bytes.into_inner(), share)))
            }
            (data, _) => {
                let bytes = Slices::whole(Arc::new(self.on_disk(data)?), length);
                (&self.disk, length.max(FILE_WEIGHT), Payload::Disk(bytes))
            }
        };
        let reply = Tagged { tag, payload };
        shelf.lock().put(key, reply.clone(), weight);
        Ok(reply)
    }

    fn on_disk(&self, data: SpooledData) -> io::Result<File> {
        match data {
            SpooledData::OnDisk(file) => Ok(file),
            SpooledData::InMemory(bytes) => {
                let mut file = tempfile::tempfile_in(&self.scratch)?;
                file.write_all(bytes.get_ref()).map(|()| file)
            }
        }
    }
}

/// The most recently used replies that fit.
struct Shelf {
    replies: LruCache<Key, (Tagged, u64)>,
    room: u64,
    used: u64,
}

impl Shelf {
    fn new(room: u64) -> Self {
        Self { replies: LruCache::unbounded(), room, used: 0 }
    }

    fn get(&mut self, key: &Key) -> Option<Tagged> {
        self.replies.get(key).map(|(reply, _)| reply.clone())
    }

    fn put(&mut self, key: Key, reply: Tagged, weight: u64) {
        if weight > self.room {
            return;
        }
        self.used += weight;
        self.used -= self.replies.put(key, (reply, weight)).map_or(0, |(_, replaced)| replaced);
        while self.used > self.room
            && let Some((_, (_, freed))) = self.replies.pop_lru()
        {
            self.used -= freed;
        }
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::registry::Registry;

    use super::*;

    #[tokio::test]
    async fn the_least_recently_used_reply_makes_room_in_memory_and_on_disk() {
        for length in [1000, LARGEST_IN_MEMORY + 1] {
            let metrics = Arc::new(Metrics::new(&mut Registry::default()));
            let room_for_two = (2 * (1000 + OVERHEAD), 2 * FILE_WEIGHT);
            let cache = Arc::new(Cache::new(room_for_two.0, room_for_two.1, std::env::temp_dir(), metrics));
            let mut made = String::new();
            for name in "abacab".chars() {
                let before = cache.metrics.reply_cache_misses.get();
                let bytes = vec![name as u8; length];
                let tag = Digest::of(&bytes);
                let reply = cache.get((tag, None), 0, move |out| out.write_all(&bytes)).await.unwrap();
                assert_eq!((reply.tag, reply.payload.length()), (tag, length as u64));
                made.extend((cache.metrics.reply_cache_misses.get() > before).then_some(name));
            }
            assert_eq!(made, "abcb");
        }
    }

    #[test]
    fn replies_that_clients_still_hold_send_further_ones_to_the_disk() {
        let metrics = Arc::new(Metrics::new(&mut Registry::default()));
        let cache = Cache::new(0, 0, std::env::temp_dir(), metrics);
        let reply = || cache.share(Digest::of(""), &[0; LARGEST_IN_MEMORY]).unwrap().payload;
        let unread: Vec<_> = (0..70).map(|_| reply()).collect();
        let in_memory = unread.iter().filter(|payload| matches!(payload, Payload::Memory(_)));
        assert_eq!(in_memory.map(Payload::length).sum::<u64>(), 16 << 20);
        drop(unread);
        assert!(matches!(reply(), Payload::Memory(_)));
    }
}
