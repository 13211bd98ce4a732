//! Why a pull or a push failed, in one sentence that is fit for a status condition.

use std::{
    fmt, io,
    path::{Path, PathBuf},
};

use reqwest::StatusCode;

use crate::{
    digest::{Digest, Mismatch},
    reference::ImageRef,
};

/// A failed pull or push. Its `Display` names the image and the whole chain of causes.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{subject}: {cause}")]
pub struct Error {
    subject: String,
    cause: Cause,
}

impl Error {
    pub(crate) fn new(image: &ImageRef, cause: Cause) -> Self {
        Self { subject: format!("image {image}"), cause }
    }

    pub(crate) fn of_repository(image: &ImageRef, cause: Cause) -> Self {
        Self { subject: format!("repository {}/{}", image.registry(), image.repository()), cause }
    }

    /// The query is left out, since it may hold a signature.
    pub fn of_download(url: &url::Url, cause: Cause) -> Self {
        let [scheme, rest] = [url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath]];
        Self { subject: format!("cannot download {scheme}://{rest}"), cause }
    }

    /// What went wrong.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }

    /// Whether the fault is in the image itself, so that pulling the same digest again cannot help.
    pub fn is_permanent(&self) -> bool {
        matches!(self.cause, Cause::Malformed(_) | Cause::TooLarge(_))
    }
}

/// The kinds of failure.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// No connection, or one that broke or stalled.
    #[error("{0}")]
    Transport(String),
    /// The registry has no such manifest or blob.
    #[error("not found in the registry ({0})")]
    NotFound(String),
    /// The registry wants other credentials.
    #[error("access denied ({0}): check the image's name and the pull secret")]
    Denied(String),
    /// Any other refusal, with the reason that the registry gave.
    #[error("the registry answered {1}")]
    Refused(StatusCode, String),
    /// A reply that the distribution specification doesn't allow.
    #[error("the registry answered {0}")]
    Protocol(String),
    /// The bytes that arrived are not the ones that were asked for.
    #[error("wrong digest: expected {expected}, but the server sent {found}")]
    WrongDigest {
        /// What the reference or the manifest names.
        expected: Digest,
        /// What arrived.
        found: Digest,
    },
    /// A blob is longer or shorter than the manifest says.
    #[error("blob {digest} does not have the size of {expected} bytes that its manifest declares")]
    WrongSize {
        /// The blob.
        digest: Digest,
        /// Its declared size.
        expected: u64,
    },
    /// A manifest, configuration or layer that cannot be read.
    #[error("{0}")]
    Malformed(String),
    /// Something is past its limit, which the message names.
    #[error("{0}")]
    TooLarge(String),
    /// The image lacks a signature that the keys or the policy require.
    #[error("not trusted: {0}")]
    Untrusted(String),
    /// A configuration file blocks the image, or cannot be read.
    #[error("{0}")]
    Settings(String),
    /// A file of an image or of an OCI layout cannot be read or written.
    #[error("{0}")]
    File(String),
}

impl Cause {
    /// One failure for all the places that were tried. It is "not found" only if it is so everywhere.
    pub(crate) fn of_all(image: &ImageRef, mut failures: Vec<(ImageRef, Self)>) -> Self {
        let alone = failures.len() == 1;
        if let Some((_, cause)) =
            failures.pop_if(|(place, _)| alone && place.canonical() == image.canonical())
        {
            return cause;
        }
        let each: Vec<_> =
            failures.iter().map(|(place, cause)| format!("at {}: {cause}", place.registry())).collect();
        let absent = failures.iter().all(|(_, cause)| matches!(cause, Self::NotFound(_)));
        if absent { Self::NotFound(each.join("; ")) } else { Self::Transport(each.join("; ")) }
    }

    /// `action` is what failed, such as "read".
    pub(crate) fn of_file(action: &str, path: &Path, why: impl fmt::Display) -> Self {
        Self::File(format!("cannot {action} {}: {why}", path.display()))
    }

    pub(crate) fn too_large(what: &str, limit: u64) -> Self {
        Self::TooLarge(format!("{what} is larger than the limit of {limit} bytes"))
    }
}

impl From<Mismatch> for Cause {
    fn from(Mismatch { expected, found }: Mismatch) -> Self {
        Self::WrongDigest { expected, found }
    }
}

impl From<reqwest::Error> for Cause {
    fn from(error: reqwest::Error) -> Self {
        // The URL of a redirected blob holds a signature, so only its host is told.
        let host = error.url().and_then(|url| url.host_str()).unwrap_or("the registry").to_owned();
        let what = match (error.is_connect(), error.is_timeout()) {
            (true, _) => "cannot connect to",
            (false, true) => "timed out waiting for",
            (false, false) => "lost the connection to",
        };
        Self::Transport(format!("{what} {host}: {}", chain(&error.without_url())))
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::FileTooLarge => Self::TooLarge(error.to_string()),
            _ => Self::Malformed(error.to_string()),
        }
    }
}

/// Why a [`Puller`](crate::Puller) could not be made.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// The directory of CA certificates is unreadable, or holds none.
    #[error("cannot load CA certificates: {0}")]
    Tls(Cause),
    /// The cache directory is unusable.
    #[error("cannot use {} as the image cache: {}", .0.display(), .1)]
    Cache(PathBuf, io::Error),
}

pub(crate) fn chain(error: &dyn std::error::Error) -> String {
    let mut causes: Vec<_> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}
