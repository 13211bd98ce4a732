//! Why a catalog couldn't be read.

use std::time::Duration;

use http::StatusCode;

/// Why a request failed. Messages don't name the catalog, and never hold the token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The catalog's status gives no address.
    #[error("it is not being served")]
    NotServed,
    /// The address, or a name that goes into it, can't be used.
    #[error("{0}")]
    Address(String),
    /// The CA directory can't be used.
    #[error("reading trusted CAs: {0}")]
    Trust(String),
    /// The token source failed.
    #[error("getting a token: {0}")]
    Token(String),
    /// The request or the reply didn't get through.
    #[error("{0}")]
    Transport(String),
    /// The server took too long.
    #[error("no answer within {0:?}")]
    Timeout(Duration),
    /// The server refused.
    #[error("catalogd answered {status}: {message}")]
    Refused {
        /// Its status code.
        status: StatusCode,
        /// The start of what it said.
        message: String,
    },
    /// The replica that answered has other content than the catalog's status names.
    #[error("a catalogd replica serves {served} while status names {expected}, and should catch up shortly")]
    Lagging {
        /// The digest that the replica has.
        served: String,
        /// The digest in status.
        expected: String,
    },
    /// The reply is over [`Options::max_reply_bytes`](crate::Options::max_reply_bytes).
    #[error("the reply is larger than the limit of {0} bytes")]
    TooLarge(usize),
    /// The reply is not what the route gives.
    #[error("the reply can't be understood: {0}")]
    Malformed(String),
}

impl Error {
    /// Whether the same request may succeed later with no one's help.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::Refused { status, .. } => {
                status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
            }
            Self::NotServed
            | Self::Token(_)
            | Self::Transport(_)
            | Self::Timeout(_)
            | Self::Lagging { .. } => true,
            Self::Address(_) | Self::Trust(_) | Self::TooLarge(_) | Self::Malformed(_) => false,
        }
    }

    pub(crate) fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(cause.to_string())
    }
}
