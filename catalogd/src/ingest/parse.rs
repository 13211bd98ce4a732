//! Parses queued files into canonical lines, in a spool on the disk.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::Path,
    sync::{Arc, OnceLock, mpsc::Receiver},
};

use olm_fbc::{Blob, Cause, Gvk};
use parking_lot::Mutex;
use tempfile::SpooledData;
use tokio::sync::Semaphore;

use super::{
    Packages,
    budget::{Budget, Usage},
};
use crate::{
    failure::Failure,
    store::{CHUNK, Fact, Footprint, Listing},
};

/// Nearly all real blobs are smaller.
const ORDINARY_BLOB: u64 = 4 << 20;

/// Where a file's outcome is put once it is known.
pub(super) type Slot = Arc<OnceLock<Parsed>>;

pub(super) enum Parsed {
    Blobs(Blobs),
    /// The text of an `.indexignore`.
    Patterns(String),
    /// What is wrong with it, which matters only if the file turns out to count.
    Broken(String),
}

pub(super) struct Blobs {
    pub spool: Arc<File>,
    pub range: Range<u64>,
    pub listing: Listing,
}

pub(super) struct Job {
    pub raw: SpooledData,
    pub slot: Slot,
}

impl Job {
    /// The file, from its start.
    pub fn reader(&mut self) -> io::Result<&mut dyn Read> {
        match &mut self.raw {
            SpooledData::InMemory(bytes) => bytes.rewind().map(|()| bytes as _),
            SpooledData::OnDisk(file) => file.rewind().map(|()| file as _),
        }
    }
}

/// Who may parse, among all catalogs: a few files of ordinary blobs, and one with blobs up to the limit.
pub(super) struct Lanes {
    ordinary: Semaphore,
    oversized: Semaphore,
}

impl Lanes {
    pub fn new(ordinary: usize) -> Self {
        Self { ordinary: Semaphore::new(ordinary), oversized: Semaphore::new(1) }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Parser<'a> {
    pub lanes: &'a Lanes,
    pub budget: &'a Budget<'a>,
    pub packages: &'a Packages,
    pub scratch: &'a Path,
}

impl Parser<'_> {
    /// Takes jobs until there are no more, or the ingest has failed.
    pub fn work(self, queue: &Mutex<Receiver<Job>>) {
        let worked = tempfile::tempfile_in(self.scratch).map_err(Failure::of_disk).and_then(|spool| {
            let spool = Arc::new(spool);
            std::iter::from_fn(|| queue.lock().recv().ok()).try_for_each(|job| self.parse(job, &spool))
        });
        if let Err(failure) = worked {
            self.budget.abort(&failure);
        }
    }

    fn parse(self, mut job: Job, spool: &Arc<File>) -> Result<(), Failure> {
        let limit = self.budget.limits.max_blob_size;
        let mut outcome = self.attempt(&mut job, spool, &self.lanes.ordinary, limit.min(ORDINARY_BLOB))?;
        if limit > ORDINARY_BLOB && outcome.as_ref().is_err_and(|error| error.cause.is_size_limit()) {
            outcome = self.attempt(&mut job, spool, &self.lanes.oversized, limit)?;
        }
        let parsed = match outcome {
            Ok(blobs) => Parsed::Blobs(blobs),
            Err(error) => Parsed::Broken(match error.cause {
                Cause::Io(error) => return Err(error.into()),
                Cause::TooDeep(_) => format!("{error} (--max-nesting)"),
                _ if error.cause.is_size_limit() => format!("{error} (--max-blob-size)"),
                _ => error.to_string(),
            }),
        };
        job.slot.get_or_init(|| parsed);
        Ok(())
    }

    /// The outer error ends the ingest; the inner one is the file's own.
    fn attempt(
        self,
        job: &mut Job,
        spool: &Arc<File>,
        lane: &Semaphore,
        blob_limit: u64,
    ) -> Result<Result<Blobs, olm_fbc::Error>, Failure> {
        let _turn = futures::executor::block_on(lane.acquire());
        let limits = self.budget.limits.of_documents(blob_limit);
        let mut output = BufWriter::with_capacity(2 * CHUNK, &**spool);
        let start = output.stream_position().map_err(Failure::of_disk)?;
        let (mut listing, mut used, held) = (Listing::default(), Usage::default(), Footprint::default());
        for blob in olm_fbc::blobs(job.reader()?, limits) {
            let blob = match blob {
                Ok(blob) if self.packages.keeps(blob.owner()) => blob,
                Ok(_) => {
                    self.budget.check()?;
                    continue;
                }
                Err(error) => {
                    output.seek(SeekFrom::Start(start)).map_err(Failure::of_disk)?;
                    return Ok(Err(error));
                }
            };
            output.write_all(&blob.json).map_err(Failure::of_disk)?;
            used.bytes += blob.json.len() as u64;
            list(blob, &mut listing);
            used.index = listing.weight() as u64;
            self.budget.afford(used, &held)?;
        }
        output.flush().map_err(Failure::of_disk)?;
        drop(held);
        self.budget.spend(used)?;
        Ok(Ok(Blobs { spool: spool.clone(), range: start..start + used.bytes, listing }))
    }
}

fn list(blob: Blob, listing: &mut Listing) {
    listing.push(&blob.schema, &blob.package, &blob.name, blob.json.len() as u64);
    let apis =
        blob.provides.into_iter().map(|Gvk { group, version, kind }| Fact::Api { group, version, kind });
    let labels = blob.labels.into_iter().map(Fact::Label);
    for fact in apis.chain(labels).chain(blob.property_types.into_iter().map(Fact::Property)) {
        listing.add_fact(fact);
    }
}
