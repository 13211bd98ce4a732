//! The places that a catalog can come from.
//!
//! A source does two things. It pins itself, cheaply, to a name for what it holds now; and if that name
//! is new, it feeds its files to an ingest.

mod image;
mod local;

use std::{path::PathBuf, str::FromStr};

use olm_image::{ImageRef, Puller};

use crate::{failure::Failure, ingest::Intake};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Image(ImageRef),
    /// A directory, a tarball or a single catalog file.
    Local(PathBuf),
}

/// A source, with a name for exactly what it held when it was looked at.
pub struct Pinned {
    pub identity: String,
    source: Source,
}

/// Supplies files to an ingest, on a blocking thread.
pub type Feed = Box<dyn FnOnce(&mut Intake) -> Result<(), Failure> + Send>;

/// A source's files, and the directory among them that is the catalog.
pub struct Opened {
    pub directory: String,
    pub feed: Feed,
}

impl Source {
    pub fn image(reference: &str) -> Result<Self, Failure> {
        reference.parse::<ImageRef>().map(Self::Image).map_err(|error| Failure::Blocked(error.to_string()))
    }

    /// Whether what the source holds can never change.
    pub fn is_immutable(&self) -> bool {
        matches!(self, Self::Image(reference) if reference.digest().is_some())
    }

    pub async fn pin(&self, puller: &Puller) -> Result<Pinned, Failure> {
        match self {
            Self::Image(reference) => {
                let pinned = reference.with_digest(puller.resolve(reference).await?);
                Ok(Pinned { identity: pinned.to_string(), source: Self::Image(pinned) })
            }
            Self::Local(path) => {
                let path = path.clone();
                let identity = tokio::task::spawn_blocking(move || local::fingerprint(&path)).await??;
                Ok(Pinned { identity, source: self.clone() })
            }
        }
    }
}

impl Pinned {
    pub async fn open(&self, puller: &Puller) -> Result<Opened, Failure> {
        match &self.source {
            Source::Image(reference) => image::open(puller, reference).await,
            Source::Local(path) => Ok(local::open(path.clone())),
        }
    }
}

/// As on the command line: a path if there is one, or else an image.
impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if std::fs::exists(text).unwrap_or(true) {
            return Ok(Self::Local(text.into()));
        }
        Self::image(text).map_err(|why| format!("there is no file or directory {text:?}, and {why}"))
    }
}
