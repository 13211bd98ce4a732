//! What all pages are made of: input, replies, links, badges and choices.

use anyhow::{Error, ensure};
use askama::Template;
use axum::extract::{Form, FromRequest, Request};
use axum::response::{Html, IntoResponse, Redirect, Response};
use http::StatusCode;
use olm_api::ClusterExtension;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::failure::{Failure, explain};
use crate::connection::Connection;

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
            plain && name.len() <= 253 && name.starts_with(char::is_alphanumeric),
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

/// A part of a page that takes permissions of its own, and that the page is useful without.
pub type Part<T> = Result<Vec<T>, String>;

pub fn part<T>(result: anyhow::Result<Vec<T>>) -> Part<T> {
    result.map_err(|error| explain(&error))
}

/// A query, or the form in a POST. What doesn't fit gets a page like any other error.
pub struct Input<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Input<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self, Failure> {
        Form::from_request(request, state)
            .await
            .map(|Form(input)| Self(input))
            .map_err(|rejection| Failure::bad_request(Error::new(rejection).root_cause().to_string()))
    }
}

/// The extension that a page is about.
pub async fn extension(cluster: &Connection, name: &str) -> Result<ClusterExtension, Failure> {
    let name = Name::try_from(name.to_owned())?;
    let missing =
        || Failure::not_found(format!("There is no extension {}. It may have been uninstalled.", &*name));
    cluster.api().get_opt(&name).await?.ok_or_else(missing)
}

pub async fn not_found() -> Failure {
    Failure::not_found("The console has no such page.".into())
}
