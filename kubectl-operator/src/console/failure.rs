//! Errors as pages, in words for someone who has never seen the API server's.

use std::sync::LazyLock;

use anyhow::Error;
use askama::Template;
use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use itertools::Itertools;
use regex::Regex;

use crate::connection;

/// An error, as a page.
#[derive(Template)]
#[template(path = "failure.html")]
pub struct Failure {
    status: StatusCode,
    title: &'static str,
    message: String,
}

impl Failure {
    pub fn not_found(message: String) -> Self {
        Self { status: StatusCode::NOT_FOUND, title: "That is not here", message }
    }

    pub fn bad_request(message: String) -> Self {
        Self { status: StatusCode::BAD_REQUEST, title: "That address or form is not right", message }
    }
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let is_unreachable =
            |it: &kube::Error| matches!(it, kube::Error::Service(_) | kube::Error::HyperError(_));
        let code = error.chain().find_map(|cause| match cause.downcast_ref() {
            Some(kube::Error::Api(refusal)) => Some(refusal.code),
            _ => cause.downcast_ref::<olm_cluster::Error>()?.code(),
        });
        let (status, title) = match code {
            Some(401 | 403) => (StatusCode::FORBIDDEN, "The cluster does not allow this"),
            Some(500..) => (StatusCode::SERVICE_UNAVAILABLE, "The cluster is in trouble"),
            _ if error.chain().any(|it| it.downcast_ref().is_some_and(is_unreachable)) => {
                (StatusCode::SERVICE_UNAVAILABLE, "The cluster does not answer")
            }
            _ => (StatusCode::UNPROCESSABLE_ENTITY, "That did not work"),
        };
        Self { status, title, message: explain(&error) }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Html(self.render().unwrap_or_default())).into_response()
    }
}

/// As on the command line, but a refusal has only what is lacking or wrong.
pub fn explain(error: &Error) -> String {
    let invalid = error.chain().find_map(|cause| match cause.downcast_ref()? {
        kube::Error::Api(refusal) if refusal.code == 422 => refusal.details.as_ref(),
        _ => None,
    });
    match invalid.filter(|details| !details.causes.is_empty()) {
        Some(details) => details.causes.iter().map(|it| format!("{}: {}", it.field, it.message)).join("\n"),
        None => plainly(&connection::explain(error)),
    }
}

/// Rewords the API server's refusal of a permission, wherever in a text it stands.
pub fn plainly(text: &str) -> String {
    static FORBIDDEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = concat!(
            r#"(?:(?:listing|reading) [^:]+: )?\S+(?: "[^"]*")? is forbidden: User "[^"]*" cannot (\w+) resource "([^"]+)" "#,
            r#"in API group "[^"]*"(?: at the cluster scope|( in the namespace "[^"]*"))?"#,
        );
        Regex::new(pattern).expect("the pattern is valid")
    });
    let text = FORBIDDEN.replace_all(text, "your account may not $1 $2$3");
    text.strip_prefix("your ").map_or_else(|| text.to_string(), |rest| format!("Your {rest}."))
}
