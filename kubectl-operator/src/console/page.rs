//! What all pages are made of: replies, failures, links, badges and choices.

use anyhow::{Error, ensure};
use askama::Template;
use axum::response::{Html, IntoResponse, Redirect, Response};
use http::StatusCode;
use serde::Deserialize;

use crate::connection::explain;

pub type Reply = Result<Response, Failure>;

pub fn show(page: &impl Template) -> Reply {
    Ok(Html(page.render()?).into_response())
}

/// Shows a form again, with what is wrong with its values.
pub fn show_refused(form: &impl Template) -> Reply {
    Ok((StatusCode::UNPROCESSABLE_ENTITY, Html(form.render()?)).into_response())
}

/// The address of a page, without the parameters that are empty.
pub fn link(page: &str, parameters: &[(&str, &str)]) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
    format!("{page}?{}", query.finish()).trim_end_matches('?').to_owned()
}

pub fn go_to(page: &str, parameters: &[(&str, &str)]) -> Response {
    Redirect::to(&link(page, parameters)).into_response()
}

/// The value of a field, unless it was left empty.
pub fn given(field: &str) -> Option<String> {
    Some(field.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The query of a page about one extension or catalog.
#[derive(Deserialize)]
pub struct Named {
    pub name: Name,
}

/// A name that is safe as part of a path on the API server.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
        ensure!(
            plain && name.starts_with(char::is_alphanumeric),
            "{name:?} is not a name: use lower-case letters, digits, '-' and '.'"
        );
        Ok(Self(name))
    }
}

impl std::ops::Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// A state in a word, and the class that colours it.
pub struct Badge {
    pub tone: &'static str,
    pub text: String,
}

impl Badge {
    pub fn new(tone: &'static str, text: &str) -> Self {
        // Reasons are in CamelCase.
        let mut words = String::new();
        for letter in text.chars() {
            match letter.is_uppercase() && !words.is_empty() {
                true => words.extend([' ', letter.to_ascii_lowercase()]),
                false => words.push(letter),
            }
        }
        Self { tone, text: words }
    }
}

/// An option of a `select`.
pub struct Choice {
    pub value: String,
    pub label: String,
    pub selected: bool,
}

pub fn choices<V: ToString, L: ToString>(all: impl IntoIterator<Item = (V, L)>, chosen: &str) -> Vec<Choice> {
    let choice = |(value, label): (V, L)| {
        let value = value.to_string();
        Choice { selected: value == chosen, value, label: label.to_string() }
    };
    all.into_iter().map(choice).collect()
}

/// An error, as a page.
#[derive(Template)]
#[template(path = "failure.html")]
pub struct Failure {
    status: StatusCode,
    title: &'static str,
    message: String,
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let (status, title) = match error.chain().find_map(|cause| cause.downcast_ref::<kube::Error>()) {
            Some(kube::Error::Api(refusal)) if matches!(refusal.code, 401 | 403) => {
                (StatusCode::FORBIDDEN, "The cluster does not allow this")
            }
            Some(kube::Error::Service(_) | kube::Error::HyperError(_)) => {
                (StatusCode::SERVICE_UNAVAILABLE, "The cluster does not answer")
            }
            Some(kube::Error::Api(refusal)) if refusal.code >= 500 => {
                (StatusCode::SERVICE_UNAVAILABLE, "The cluster is in trouble")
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

pub async fn not_found() -> impl IntoResponse {
    (StatusCode::NOT_FOUND, "The console has no such page. Its address ends in a slash.")
}
