//! Why a server could not start.

use std::io;

/// A failure to start. Its `Display` holds the whole chain of causes.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Flags that contradict each other.
    #[error("{0}")]
    Flags(String),
    /// No way to reach the API server.
    #[error("cannot configure the Kubernetes client: {0}")]
    Kubernetes(String),
    /// An address is taken, or not ours.
    #[error("cannot listen on {0}: {1}")]
    Bind(String, io::Error),
    /// An unusable certificate, key or profile.
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    /// The signal handlers could not be installed.
    #[error("cannot handle signals: {0}")]
    Signals(io::Error),
}

/// An error and its causes on one line, leaving out any cause that the text before it already quotes.
pub fn chain(error: &dyn std::error::Error) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}
