//! Failed requests, in words fit for a condition.

use std::fmt::{self, Display};

use kube::core::Status;

/// How the API server words its refusal to change a field in place. It has no error code for that.
const IMMUTABLE: [&str; 5] = [
    "field is immutable",
    "cannot change roleRef",
    "may not change once set",
    "may not be changed in an update",
    "updates to statefulset spec for fields other than",
];

/// A request that failed, and what it was for.
#[derive(Debug)]
pub struct Error {
    doing: String,
    cause: Cause,
}

#[derive(Debug)]
enum Cause {
    Refused(Box<Status>),
    Other(String),
}

impl Error {
    pub fn new(doing: impl Display, error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { doing: doing.to_string(), cause: Cause::Refused(status) },
            error => {
                let root =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source()).last();
                Self::other(doing, root.unwrap_or(&error))
            }
        }
    }

    pub fn other(doing: impl Display, cause: impl Display) -> Self {
        Self { doing: doing.to_string(), cause: Cause::Other(cause.to_string()) }
    }

    fn status(&self) -> Option<&Status> {
        match &self.cause {
            Cause::Refused(status) => Some(status),
            Cause::Other(_) => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.status().is_some_and(|status| status.code == 404)
    }

    /// Someone else wrote first: the object exists already, or has changed since it was read.
    pub fn is_conflict(&self) -> bool {
        self.status().is_some_and(|status| status.code == 409)
    }

    /// The object's namespace doesn't exist, or is being deleted.
    pub fn lacks_namespace(&self) -> bool {
        self.status().and_then(|status| status.details.as_ref()).is_some_and(|details| {
            self.is_not_found() && details.kind == "namespaces"
                || details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
        })
    }

    /// The write changes a field that only deleting and recreating the object can change.
    pub fn changes_immutable_field(&self) -> bool {
        self.status()
            .is_some_and(|s| s.code == 422 && IMMUTABLE.iter().any(|words| s.message.contains(words)))
    }

    /// The same error without the values that the API server quotes when it rejects an object.
    pub fn without_values(mut self) -> Self {
        if let Cause::Refused(status) = &mut self.cause
            && !matches!(status.code, 404 | 409 | 429)
            && !status.message.contains("is forbidden: User ")
        {
            let causes = status.details.iter().flat_map(|details| &details.causes);
            let fields: Vec<_> = causes.map(|cause| format!("{} ({})", cause.field, cause.reason)).collect();
            status.message = format!(
                "refused with status {} {}; the details are withheld, since they can quote a Secret",
                status.code,
                fields.join(", "),
            );
        }
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Cause::Refused(status) => write!(f, "{}: {}", self.doing, status.message.trim_end()),
            Cause::Other(cause) => write!(f, "{}: {cause}", self.doing),
        }
    }
}

impl std::error::Error for Error {}
