//! Takes in the files of a source, and queues those of the catalog for parsing.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Seek, Write},
    path::Path,
    sync::{Arc, OnceLock, mpsc::SyncSender},
};

use olm_image::{Entry, EntryKind, Tree};
use tempfile::SpooledData;

use super::{
    budget::{Budget, Limits, Usage},
    parse::{Job, Parsed, Slot},
    selection::IGNORE_FILE,
};
use crate::{failure::Failure, store::CHUNK};

/// A larger file waits for its parser on the disk.
const LARGEST_IN_MEMORY: u64 = 128 * 1024;
const LARGEST_IGNORE_FILE: u64 = 64 * 1024;
/// The memory that remembering a file takes, beside its path.
const FILE_OVERHEAD: usize = 256;

pub struct Intake<'a> {
    directory: &'a str,
    directory_seen: bool,
    tree: Tree<Slot>,
    unpacked: u64,
    jobs: SyncSender<Job>,
    budget: &'a Budget<'a>,
    scratch: &'a Path,
}

impl<'a> Intake<'a> {
    pub(super) fn new(
        directory: &'a str,
        jobs: SyncSender<Job>,
        budget: &'a Budget,
        scratch: &'a Path,
    ) -> Self {
        let directory_seen = directory.is_empty();
        Self { directory, directory_seen, tree: Tree::default(), unpacked: 0, jobs, budget, scratch }
    }

    /// Stacks an uncompressed tar stream on what came before.
    pub fn layer(&mut self, stream: impl Read) -> Result<(), Failure> {
        self.tree.begin_layer();
        // The limit is applied here, where its flag can be named, and to files outside the catalog too.
        let room = self.budget.limits.max_catalog_size.saturating_sub(self.unpacked);
        let mut stream = stream.take(room.saturating_add(1));
        let walked = olm_image::walk(&mut stream, u64::MAX, |entry, content| self.entry(entry, content));
        match stream.limit() {
            0 => Err(self.budget.limits.catalog_too_large()),
            _ => walked.map(drop),
        }
    }

    fn entry(&mut self, entry: Entry, content: &mut dyn Read) -> Result<(), Failure> {
        self.budget.check()?;
        if let EntryKind::File { size } = entry.kind {
            self.count(size)?;
        }
        let inside = is_below(&entry.path, self.directory);
        let is_root = entry.path == self.directory;
        self.directory_seen |= inside || (is_root && entry.kind == EntryKind::Directory);
        match entry.kind {
            EntryKind::File { size } if inside => {
                let raw = self.spool(content, size)?;
                self.queue(entry, raw)
            }
            // Its bytes came by under the other name, and were not kept.
            EntryKind::HardLink { ref target } if inside && !is_below(target, self.directory) => {
                let why =
                    format!("it is a hard link to {target:?}, which is outside the catalog: copy the file");
                let slot = Arc::new(Parsed::Broken(why).into());
                self.apply(Entry { kind: EntryKind::File { size: 0 }, ..entry }, Some(slot))
            }
            // A whiteout of a parent reaches the catalog too.
            _ if inside || is_root || is_below(self.directory, &entry.path) => self.apply(entry, None),
            _ => Ok(()),
        }
    }

    /// Adds a file that is on a local disk already.
    pub fn file(&mut self, path: String, file: File) -> Result<(), Failure> {
        let size = file.metadata()?.len();
        self.count(size)?;
        self.queue(Entry { path, kind: EntryKind::File { size } }, SpooledData::OnDisk(file))
    }

    /// Adds a file whose size is not known.
    pub fn stream(&mut self, path: String, content: impl Read) -> Result<(), Failure> {
        let room = self.budget.limits.max_catalog_size.saturating_sub(self.unpacked);
        let file = self.spool_to_disk(&mut content.take(room.saturating_add(1)))?;
        self.file(path, file)
    }

    /// Adds a file that the source has made up.
    pub fn bytes(&mut self, path: String, bytes: Vec<u8>) -> Result<(), Failure> {
        let size = bytes.len() as u64;
        self.budget.check()?;
        self.count(size)?;
        let raw = self.spool(&mut bytes.as_slice(), size)?;
        self.queue(Entry { path, kind: EntryKind::File { size } }, raw)
    }

    pub fn limits(&self) -> &Limits {
        self.budget.limits
    }

    /// Adds a symbolic link. Both paths are from the root.
    pub fn link(&mut self, path: String, target: String) -> Result<(), Failure> {
        self.apply(Entry { path, kind: EntryKind::Symlink { target } }, None)
    }

    /// The files of the catalog, by their paths within it. Some are still being parsed.
    pub(super) fn finish(self) -> Result<BTreeMap<String, Slot>, Failure> {
        if !self.directory_seen {
            let directory = format!("/{}", self.directory);
            return Err(Failure::Invalid(format!(
                "the image has no directory {directory:?}, which its label names"
            )));
        }
        Ok(self.tree.files(self.directory)?)
    }

    fn count(&mut self, size: u64) -> Result<(), Failure> {
        self.unpacked = self.unpacked.saturating_add(size);
        self.budget.limits.admit(Usage { bytes: self.unpacked, index: 0 })
    }

    /// Sets a file aside whole, so that a parser, which all catalogs share, never waits for a network.
    fn spool(&self, content: &mut dyn Read, size: u64) -> Result<SpooledData, Failure> {
        if size <= LARGEST_IN_MEMORY {
            let mut bytes = vec![0; size as usize];
            content.read_exact(&mut bytes)?;
            return Ok(SpooledData::InMemory(io::Cursor::new(bytes)));
        }
        self.spool_to_disk(content).map(SpooledData::OnDisk)
    }

    fn spool_to_disk(&self, content: &mut dyn Read) -> Result<File, Failure> {
        let mut file = tempfile::tempfile_in(self.scratch).map_err(Failure::of_disk)?;
        let mut buffer = vec![0; 2 * CHUNK];
        while let count @ 1.. = content.read(&mut buffer)? {
            self.budget.check()?;
            file.write_all(&buffer[..count]).map_err(Failure::of_disk)?;
        }
        file.rewind().map_err(Failure::of_disk)?;
        Ok(file)
    }

    fn queue(&mut self, entry: Entry, raw: SpooledData) -> Result<(), Failure> {
        let slot = Arc::new(OnceLock::new());
        let mut job = Job { raw, slot: slot.clone() };
        if entry.path.rsplit('/').next() == Some(IGNORE_FILE) {
            let mut patterns = Vec::new();
            job.reader()?.take(LARGEST_IGNORE_FILE + 1).read_to_end(&mut patterns)?;
            self.budget.spend(Usage { bytes: 0, index: patterns.len() as u64 })?;
            slot.get_or_init(|| match patterns.len() as u64 > LARGEST_IGNORE_FILE {
                true => Parsed::Broken(format!("it is larger than the limit of {LARGEST_IGNORE_FILE} bytes")),
                false => Parsed::Patterns(String::from_utf8_lossy(&patterns).into()),
            });
        } else {
            self.jobs.send(job).map_err(|_| Failure::Transient("the parsers have stopped".into()))?;
        }
        self.apply(entry, Some(slot))
    }

    fn apply(&mut self, entry: Entry, slot: Option<Slot>) -> Result<(), Failure> {
        let target = if let EntryKind::Symlink { target } = &entry.kind { target.len() } else { 0 };
        self.budget.spend(Usage { bytes: 0, index: (FILE_OVERHEAD + entry.path.len() + target) as u64 })?;
        self.tree.apply(entry, slot);
        Ok(())
    }
}

fn is_below(path: &str, directory: &str) -> bool {
    directory.is_empty() || path.strip_prefix(directory).is_some_and(|rest| rest.starts_with('/'))
}
