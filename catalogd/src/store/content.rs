//! One immutable catalog on disk: its blobs, their index and the compressed forms.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use olm_fbc::Summary;
use tempfile::TempDir;
use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::CancellationToken;

use super::{
    Digest, Encoding, Entry, Filter, Footprint, Index, Line, Listing, Sealed, Slices,
    summaries::{self, Afford},
};
use crate::failure::Failure;

const BLOBS: &str = "all.jsonl";
const INDEX: &str = "index";
/// A form that could not be made, as on a full disk, is not tried again for every request.
const FORM_RETRY: Duration = Duration::from_secs(30);

/// Bounds the memory and the cores that compression takes, however many catalogs there are.
static FORM_MAKERS: Semaphore = Semaphore::const_new(2);

/// The blobs, and what is kept in memory about them.
#[derive(Debug)]
struct Indexed {
    blobs: Arc<File>,
    index: Index,
    summaries: Vec<Summary>,
    _footprint: Footprint,
}

impl Indexed {
    fn new(blobs: Arc<File>, index: Index, summaries: Vec<Summary>) -> Box<Self> {
        let footprint = Footprint::default();
        footprint.add((index.weight() + summaries.iter().map(Summary::weight).sum::<usize>()) as u64);
        Box::new(Self { blobs, index, summaries, _footprint: footprint })
    }
}

/// Content that is complete, and not yet in the store. Dropping it removes its files.
#[derive(Debug)]
pub struct Draft {
    written: Written,
    digest: Digest,
}

/// A [`Draft`] but for its digest, which can be worked out meanwhile.
#[derive(Debug)]
pub struct Written {
    directory: TempDir,
    indexed: Box<Indexed>,
}

impl Written {
    /// `digest` is the SHA-256 of all the blobs.
    pub fn named(self, digest: Digest) -> Draft {
        Draft { written: self, digest }
    }
}

impl Draft {
    /// `fill` writes the blobs that `listing` describes.
    pub fn write(
        scratch: &Path,
        listing: Listing,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
        afford: impl Afford,
    ) -> Result<Written, Failure> {
        let write = || {
            let directory = TempDir::new_in(scratch)?;
            let mut blobs = File::create_new(directory.path().join(BLOBS))?;
            fill(&mut blobs)?;
            Sealed::create(directory.path(), INDEX, |file| Ok(serde_json::to_writer(file, &listing)?))?;
            Ok((directory, Arc::new(blobs)))
        };
        let (directory, blobs) = write().map_err(Failure::of_disk)?;
        let index = Index::new(listing);
        let summaries = summaries::make(&blobs, &index, afford)?;
        summaries::save(directory.path(), &summaries).map_err(Failure::of_disk)?;
        Ok(Written { directory, indexed: Indexed::new(blobs, index, summaries) })
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub(super) fn move_to(mut self, directory: PathBuf) -> io::Result<Content> {
        std::fs::rename(self.written.directory.path(), &directory)?;
        self.written.directory.disable_cleanup(true);
        Ok(Content::new(directory, self.digest, self.written.indexed))
    }
}

#[derive(Clone, Debug, Default)]
enum Form {
    #[default]
    Unmade,
    Made(Sealed),
    Failed(Instant),
}

#[derive(Debug)]
pub struct Content {
    directory: PathBuf,
    digest: Digest,
    indexed: Box<Indexed>,
    forms: [Arc<Mutex<Form>>; 2],
    retired: CancellationToken,
    package_digests: parking_lot::Mutex<HashMap<String, Digest>>,
}

impl Content {
    fn new(directory: PathBuf, digest: Digest, indexed: Box<Indexed>) -> Self {
        let (forms, retired, package_digests) = Default::default();
        Self { directory, digest, indexed, forms, retired, package_digests }
    }

    /// Opens stored content, and reads all of it to see that it is what its name says.
    pub(super) fn open(directory: PathBuf, digest: Digest) -> io::Result<Self> {
        let blobs = Arc::new(File::open(directory.join(BLOBS))?);
        let saved = Sealed::find(&directory, INDEX)?.ok_or_else(|| damaged("its index is missing"))?;
        let index = Index::new(serde_json::from_reader(BufReader::new(saved.bytes))?);
        verify(&blobs, &index, digest)?;
        let summaries = summaries::open(&directory, &blobs, &index)?;
        Ok(Self::new(directory, digest, Indexed::new(blobs, index, summaries)))
    }

    pub(super) fn verify(&self) -> io::Result<()> {
        verify(&self.indexed.blobs, self.index(), self.digest)
    }

    /// Forgets each compressed form that is damaged, so that the next request has it made again. Blocks.
    pub(super) fn verify_forms(&self) {
        for form in &self.forms {
            let Form::Made(made) = form.blocking_lock().clone() else { continue };
            if Digest::of_stream(made.bytes).ok() != Some(made.digest) {
                *form.blocking_lock() = Form::Unmade;
            }
        }
    }

    /// The SHA-256 of all the blobs.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn index(&self) -> &Index {
        &self.indexed.index
    }

    /// One for each package, sorted by name.
    pub fn summaries(&self) -> &[Summary] {
        &self.indexed.summaries
    }

    /// The SHA-256 of a package's blobs. Blocks.
    pub fn package_digest(&self, name: &str) -> io::Result<Digest> {
        let digest = Digest::of_stream(self.slices(self.index().package(name)))?;
        self.package_digests.lock().insert(name.into(), digest);
        Ok(digest)
    }

    /// The same, if it has been asked for before.
    pub fn known_package_digest(&self, name: &str) -> Option<Digest> {
        self.package_digests.lock().get(name).copied()
    }

    /// The blobs that pass the filter, in the catalog's order.
    pub fn select<'a, 'f>(&'a self, filter: &Filter<'f>) -> impl Iterator<Item = &'a Entry> + use<'a, 'f> {
        self.index().select(filter)
    }

    pub fn all(&self) -> Slices {
        Slices::whole(self.indexed.blobs.clone(), self.index().length()).raising(&self.retired)
    }

    pub fn slices<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) -> Slices {
        Slices::new(self.indexed.blobs.clone(), entries.into_iter().map(Entry::range)).raising(&self.retired)
    }

    /// Blocks.
    pub fn read(&self, entry: &Entry) -> io::Result<Line> {
        Line::read(self.slices([entry]), entry.length)
    }

    /// Marks content that no catalog points to, or that is damaged. Its readers finish undisturbed.
    pub(super) fn retire(&self) {
        self.retired.cancel();
    }

    pub fn is_retired(&self) -> bool {
        self.retired.is_cancelled()
    }

    pub async fn retirement(&self) {
        self.retired.cancelled().await;
    }

    /// All the blobs, compressed. Waits while the form is made, and gives nothing if it cannot be.
    pub async fn form(self: &Arc<Self>, encoding: Encoding) -> Option<Sealed> {
        let mut form = self.forms[encoding as usize].clone().lock_owned().await;
        match &*form {
            Form::Made(made) => return Some(made.clone()),
            Form::Failed(at) if at.elapsed() < FORM_RETRY => return None,
            Form::Failed(_) | Form::Unmade => {}
        }
        let turn = FORM_MAKERS.acquire().await.ok()?;
        let content = self.clone();
        // The job holds the lock, so it is neither lost nor repeated when a client hangs up.
        let job = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let made = content.find_or_make(encoding).inspect_err(|error| {
                if !content.is_retired() {
                    tracing::warn!(%error, digest = %content.digest, ?encoding, "cannot compress a catalog");
                }
            });
            *form = made.as_ref().map_or(Form::Failed(Instant::now()), |made| Form::Made(made.clone()));
            made.ok()
        });
        job.await.ok()?
    }

    /// Makes the forms in the background, before anyone asks.
    pub fn prepare_forms(self: &Arc<Self>) {
        let content = self.clone();
        tokio::spawn(async move {
            for encoding in [Encoding::Gzip, Encoding::Zstd] {
                content.retired.run_until_cancelled(content.form(encoding)).await;
            }
        });
    }

    fn find_or_make(&self, encoding: Encoding) -> io::Result<Sealed> {
        let form = match Sealed::find(&self.directory, encoding.name())? {
            Some(found) => found,
            None => Sealed::create(&self.directory, encoding.name(), |file| {
                let blobs = WhileWanted { blobs: self.all(), retired: &self.retired };
                encoding.encode(blobs, self.index().length(), file)
            })?,
        };
        Ok(Sealed { bytes: form.bytes.raising(&self.retired), ..form })
    }
}

/// Ends the compression of content that has been replaced, which would hold up that of its successor.
struct WhileWanted<'a> {
    blobs: Slices,
    retired: &'a CancellationToken,
}

impl Read for WhileWanted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.retired.is_cancelled() {
            return Err(io::Error::other("the content is no longer served"));
        }
        self.blobs.read(buffer)
    }
}

fn verify(blobs: &Arc<File>, index: &Index, digest: Digest) -> io::Result<()> {
    let intact = Digest::of_stream(Slices::whole(blobs.clone(), index.length()))? == digest;
    intact.then_some(()).ok_or_else(|| damaged("its bytes do not match its digest"))
}

fn damaged(how: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, how)
}
