//! One immutable catalog on disk: its blobs, their index and the compressed forms.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use tempfile::TempDir;
use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::CancellationToken;

use super::{Digest, Encoding, Entry, Filter, Index, Listing, Sealed, Slices, packages::Packages};

const BLOBS: &str = "all.jsonl";
const INDEX: &str = "index";
/// A form that could not be made, as on a full disk, is not tried again for every request.
const FORM_RETRY: Duration = Duration::from_secs(30);

/// Bounds the memory and the cores that compression takes, however many catalogs there are.
static FORM_MAKERS: Semaphore = Semaphore::const_new(2);

/// Content that is complete, and not yet in the store. Dropping it removes its files.
#[derive(Debug)]
pub struct Draft {
    directory: TempDir,
    blobs: File,
    digest: Digest,
    index: Index,
}

impl Draft {
    /// `fill` writes the blobs that `listing` describes, and returns their digest.
    pub fn write(
        scratch: &Path,
        listing: Listing,
        fill: impl FnOnce(&mut File) -> io::Result<Digest>,
    ) -> io::Result<Self> {
        let directory = TempDir::new_in(scratch)?;
        let mut blobs = File::create_new(directory.path().join(BLOBS))?;
        let digest = fill(&mut blobs)?;
        Sealed::create(directory.path(), INDEX, |file| Ok(serde_json::to_writer(file, &listing)?))?;
        Ok(Self { directory, blobs, digest, index: Index::new(listing) })
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub(super) fn move_to(mut self, directory: PathBuf) -> io::Result<Content> {
        std::fs::rename(self.directory.path(), &directory)?;
        self.directory.disable_cleanup(true);
        Ok(Content::new(directory, self.blobs, self.digest, self.index))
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
    blobs: Arc<File>,
    digest: Digest,
    index: Index,
    forms: [Arc<Mutex<Form>>; 2],
    retired: CancellationToken,
    pub(super) packages: Packages,
}

impl Content {
    fn new(directory: PathBuf, blobs: File, digest: Digest, index: Index) -> Self {
        let (forms, retired, packages) = Default::default();
        Self { directory, blobs: Arc::new(blobs), digest, index, forms, retired, packages }
    }

    /// Opens stored content, and reads all of it to see that it is what its name says.
    pub(super) fn open(directory: PathBuf, digest: Digest) -> io::Result<Self> {
        let blobs = File::open(directory.join(BLOBS))?;
        let saved = Sealed::find(&directory, INDEX)?.ok_or_else(|| damaged("its index is missing"))?;
        let index = Index::new(serde_json::from_reader(BufReader::new(saved.bytes))?);
        let content = Self::new(directory, blobs, digest, index);
        content.verify()?;
        Ok(content)
    }

    pub(super) fn verify(&self) -> io::Result<()> {
        let all = Slices::whole(self.blobs.clone(), self.index.length());
        let intact = Digest::of_stream(all)? == self.digest;
        intact.then_some(()).ok_or_else(|| damaged("its bytes do not match its digest"))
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
        &self.index
    }

    /// The blobs that pass the filter, in the catalog's order.
    pub fn select<'a, 'f>(&'a self, filter: &Filter<'f>) -> impl Iterator<Item = &'a Entry> + use<'a, 'f> {
        self.index.select(filter)
    }

    pub fn all(&self) -> Slices {
        Slices::whole(self.blobs.clone(), self.index.length()).raising(&self.retired)
    }

    pub fn slices<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) -> Slices {
        Slices::new(self.blobs.clone(), entries.into_iter().map(Entry::range)).raising(&self.retired)
    }

    /// One blob's line, with its line feed. Blocks.
    pub fn read(&self, entry: &Entry) -> io::Result<Vec<u8>> {
        let mut line = vec![0; entry.length as usize];
        self.slices([entry]).read_exact(&mut line)?;
        Ok(line)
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
                encoding.encode(blobs, self.index.length(), file)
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

fn damaged(how: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, how)
}
