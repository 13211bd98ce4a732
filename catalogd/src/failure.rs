//! Why a catalog could not be loaded, by what may help.

use std::io;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// Nothing will change until the spec does.
    #[error("{0}")]
    Blocked(String),
    /// This very input will never load, but its source may come to hold another.
    #[error("{0}")]
    Invalid(String),
    /// Another attempt may succeed.
    #[error("{0}")]
    Transient(String),
    /// As `Transient`, and what was served before no longer has the signature that is required.
    #[error("{0}")]
    Withheld(String),
}

impl Failure {
    pub fn of_disk(error: io::Error) -> Self {
        Self::Transient(format!("cannot write to the cache directory: {error}"))
    }

    pub fn past_limit(what: &str, limit: u64, flag: &str) -> Self {
        Self::Invalid(format!("{what} is larger than the limit of {limit} bytes (--{flag})"))
    }
}

impl From<olm_image::Error> for Failure {
    fn from(error: olm_image::Error) -> Self {
        if error.is_permanent() {
            Self::Invalid(error.to_string())
        } else {
            Self::Transient(error.to_string())
        }
    }
}

/// An error in reading a source. One in writing goes through [`Failure::of_disk`].
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.downcast::<olm_image::Error>() {
            Ok(error) => error.into(),
            Err(error) => match error.kind() {
                io::ErrorKind::FileTooLarge | io::ErrorKind::InvalidData => Self::Invalid(error.to_string()),
                _ => Self::Transient(error.to_string()),
            },
        }
    }
}

impl From<tokio::task::JoinError> for Failure {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Transient(format!("the work was cut short: {error}"))
    }
}
