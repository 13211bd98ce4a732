//! Failed requests, in words fit for a condition.

use std::fmt::{self, Display};
use std::sync::Arc;

use kube::core::Status;

/// How the API server words its refusal to change a field in place. It has no error code for that.
const IMMUTABLE: [&str; 9] = [
    "field is immutable",
    "cannot change roleRef",
    "may not change once set",
    "may not be changed in an update",
    "updates to statefulset spec for fields other than",
    "pod updates may not change fields other than",
    "updates to parameters are forbidden",
    "updates to provisioner are forbidden",
    "updates to reclaimPolicy are forbidden",
];

/// A request that failed, and what it was for.
#[derive(Clone, Debug)]
pub struct Error {
    doing: String,
    cause: Cause,
}

#[derive(Clone, Debug)]
enum Cause {
    Refused(Box<Status>),
    Other(Arc<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// A failure of the client while it was `doing` something.
    pub fn new(doing: impl Display, error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { doing: doing.to_string(), cause: Cause::Refused(status) },
            error => Self::other(doing, error),
        }
    }

    /// A failure that is not the API server's answer.
    pub fn other(doing: impl Display, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { doing: doing.to_string(), cause: Cause::Other(cause.into().into()) }
    }

    fn status(&self) -> Option<&Status> {
        match &self.cause {
            Cause::Refused(status) => Some(status),
            Cause::Other(_) => None,
        }
    }

    /// The HTTP status of the API server's answer, if it gave one.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// The object or its kind doesn't exist.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// The identity lacks a permission.
    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// Someone else wrote first: the object exists already, or has changed since it was read.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// The object's namespace doesn't exist, or is being deleted.
    pub fn lacks_namespace(&self) -> bool {
        self.status().and_then(|status| status.details.as_ref()).is_some_and(|details| {
            self.is_not_found() && details.kind == "namespaces"
                || details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
        })
    }

    /// The field that only deleting and recreating the object can change, if that is why the write failed.
    pub fn immutable_field(&self) -> Option<String> {
        let is_about_that = |message: &str| IMMUTABLE.iter().any(|words| message.contains(words));
        let status = self.status().filter(|status| status.code == 422 && is_about_that(&status.message))?;
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        Some(causes.find(|cause| is_about_that(&cause.message)).map_or("a field", |it| &it.field).to_owned())
    }

    /// The same error without the values that the API server quotes when it rejects an object.
    #[must_use]
    pub fn without_values(mut self) -> Self {
        if let Cause::Refused(status) = &mut self.cause
            && !matches!(status.code, 404 | 409 | 429)
            && !status.message.contains("is forbidden: User ")
        {
            let causes = status.details.iter_mut().flat_map(|details| &mut details.causes);
            let fields: Vec<_> = causes
                .map(|cause| {
                    cause.message.clear();
                    format!("{} ({})", cause.field, cause.reason)
                })
                .collect();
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
            Cause::Other(cause) => {
                // The client's own wrappers say nothing that a user needs.
                let cause: &dyn std::error::Error = &**cause;
                let root = std::iter::successors(Some(cause), |error| error.source()).last();
                write!(f, "{}: {}", self.doing, root.unwrap_or(cause))
            }
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &self.cause {
            Cause::Refused(_) => None,
            Cause::Other(cause) => Some(&**cause),
        }
    }
}
