//! Why a file cannot be read.

/// A cause and its place in the file.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub cause: Cause,
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// The source failed; the file itself may be fine.
    #[error(transparent)]
    Io(std::io::Error),
    /// It is not JSON or YAML, or not what a catalog may hold.
    #[error("{0}")]
    Invalid(String),
    /// A document is over [`Limits::blob_bytes`](crate::Limits::blob_bytes).
    #[error("the document is larger than the blob limit of {}", size(*.0))]
    TooLarge(usize),
    /// A document has more values than its size limit allows for.
    #[error("the document has more than the {0} values that the blob limit allows")]
    TooManyValues(usize),
    /// YAML aliases stand for more than [`Limits::blob_bytes`](crate::Limits::blob_bytes).
    #[error("YAML aliases expand to more than the blob limit of {}", size(*.0))]
    TooManyAliases(usize),
    /// The documents so far are over [`Limits::parsed_bytes`](crate::Limits::parsed_bytes).
    #[error("once parsed, the documents up to here take more memory than the limit of {}", size(*.0))]
    TooLargeParsed(usize),
    /// A document is over [`Limits::nesting`](crate::Limits::nesting).
    #[error("lists and objects are nested deeper than the nesting limit of {0}")]
    TooDeep(usize),
}

impl Cause {
    /// Whether a higher [`Limits::blob_bytes`](crate::Limits::blob_bytes) might let the file through.
    pub fn is_size_limit(&self) -> bool {
        matches!(self, Self::TooLarge(_) | Self::TooManyValues(_) | Self::TooManyAliases(_))
    }
    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    pub(super) fn at(self, line: usize) -> Error {
        Error { line, cause: self }
    }
}

fn size(bytes: usize) -> String {
    if bytes.is_multiple_of(1 << 20) { format!("{} MiB", bytes >> 20) } else { format!("{bytes} bytes") }
}

/// Quotes the start of some untrusted text for a message.
pub(super) fn excerpt(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(60)];
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
