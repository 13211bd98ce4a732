//! Reads files of JSON or YAML documents, as catalog blobs or as plain values.
//!
//! Both parsers fill a [`tree::Tree`], which is then written out, so the two formats cannot drift apart.

mod blob;
mod budget;
mod error;
mod input;
mod json;
mod number;
mod scalar;
mod stray;
mod stream;
mod string;
mod tree;
mod yaml;

use std::io::Read;

use serde_json::Value;

pub use blob::Blob;
pub use budget::{Budget, footprint};
pub use error::{Cause, Error};
pub use stray::Stray;
use stream::{Document, Stream};
pub use yaml::YamlText;

/// How much documents may ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The size of one document, both as written and with its aliases expanded. At most 1 GiB.
    pub blob_bytes: usize,
    /// How deep lists and objects may nest. At most 1024.
    pub nesting: usize,
    /// The memory of all the values that [`documents`] or one [`Budget`] makes. Blobs stay text, and take none.
    pub parsed_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { blob_bytes: 64 << 20, nesting: 512, parsed_bytes: 128 << 20 }
    }
}

impl Limits {
    /// Trees count in 32 bits, and are walked on the stack.
    fn clamped(self) -> Self {
        Self { blob_bytes: self.blob_bytes.min(1 << 30), nesting: self.nesting.min(1024), ..self }
    }

    /// A value costs more in memory than in text, so their number has a limit of its own.
    fn values(self) -> usize {
        (self.blob_bytes / 16).max(1 << 16)
    }
}

/// A step through a catalog file.
#[derive(Debug)]
pub enum Piece {
    /// JSON is parsed as it is read.
    Blob(Blob),
    /// YAML is slow to parse but quick to split, so the caller chooses the thread that parses it.
    Yaml(YamlText),
}

impl Piece {
    /// Does what parsing is left.
    pub fn parse(self) -> Result<Vec<Blob>, Error> {
        match self {
            Self::Blob(blob) => Ok(vec![blob]),
            Self::Yaml(text) => text.parse(),
        }
    }
}

/// Streams one catalog file, holding one document at a time. It ends after its first error.
pub struct Reader<'r>(Option<Stream<'r>>);

impl<'r> Reader<'r> {
    /// Reads from `source`, which needs no buffering.
    pub fn new(source: impl Read + 'r, limits: Limits) -> Self {
        Self(Some(Stream::new(source, limits.clamped())))
    }
}

impl Iterator for Reader<'_> {
    type Item = Result<Piece, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let piece = self.0.as_mut()?.next().transpose().map(|document| match document? {
            Document::Json { line, root } => Blob::new(line, root).map(Piece::Blob),
            Document::Yaml(text) => Ok(Piece::Yaml(text)),
        });
        if !matches!(piece, Some(Ok(_))) {
            self.0 = None;
        }
        piece
    }
}

/// The blobs of one catalog file, parsed on this thread. It ends after its first error.
pub fn blobs<'r>(source: impl Read + 'r, limits: Limits) -> impl Iterator<Item = Result<Blob, Error>> + 'r {
    let mut reader = Some(Reader::new(source, limits));
    let mut parsed = Vec::new().into_iter();
    std::iter::from_fn(move || {
        loop {
            if let Some(blob) = parsed.next() {
                return Some(Ok(blob));
            }
            match reader.as_mut()?.next()?.and_then(Piece::parse) {
                Ok(blobs) => parsed = blobs.into_iter(),
                Err(error) => {
                    reader = None;
                    return Some(Err(error));
                }
            }
        }
    })
}

/// Every document of a JSON or YAML file with the line it starts on, as Kubernetes' Go tools read them.
///
/// Empty documents are left out. Since all are held at once, they share one [`Budget`].
///
/// ```
/// let documents = olm_fbc::documents(b"# a comment\n---\nready: yes\nmode: 0644\n", Default::default())?;
/// assert_eq!(documents, [(3, serde_json::json!({"ready": true, "mode": 420}))]);
/// # Ok::<(), olm_fbc::Error>(())
/// ```
pub fn documents(bytes: &[u8], limits: Limits) -> Result<Vec<(usize, Value)>, Error> {
    Budget::new(limits).documents(bytes)
}
