//! The API's errors, each a status and one line of text.

use std::io;

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header::RETRY_AFTER};
use olm_service::auth::Denial;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    NotFound(String),
    #[error("no such route: the API is below /catalogs/<name>/api/v1/")]
    NoSuchRoute,
    #[error("this route does not take that method")]
    WrongMethod,
    #[error("the request's body did not arrive in time")]
    SlowBody,
    #[error("the catalog has changed since the first page: start again without \"continue\"")]
    StalePage,
    #[error("this replica does not have catalog {0:?} yet")]
    NotYet(String),
    #[error("too many replies are waiting to be read: try again shortly")]
    Busy,
    #[error("the reply cannot be made now: {0}")]
    Disk(#[from] io::Error),
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let text = format!("{self}\n");
        let status = match self {
            Self::Denied(denial) => return denial.into_response(),
            Self::BadRequest(_) => StatusCode::BAD_REQUEST,
            Self::NotFound(_) | Self::NoSuchRoute => StatusCode::NOT_FOUND,
            Self::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Self::SlowBody => StatusCode::REQUEST_TIMEOUT,
            Self::StalePage => StatusCode::GONE,
            Self::NotYet(_) | Self::Busy | Self::Disk(_) => {
                return (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "1")], text).into_response();
            }
        };
        (status, text).into_response()
    }
}
