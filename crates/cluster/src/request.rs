//! Sends one request, and decodes its reply.

use std::fmt::Display;
use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::{Error, compute_on};

/// Longer than the API server's own minute, so that its answer wins if it has one.
const TIMEOUT: Duration = Duration::from_secs(70);
pub const JSON: &str = "application/json";

pub async fn send<T: DeserializeOwned>(
    client: &kube::Client,
    doing: impl Display,
    request: http::request::Builder,
    body: Vec<u8>,
) -> Result<T, Error> {
    let request = request.body(body).map_err(|error| Error::other(&doing, error))?;
    // Not `Client::request`, which logs a reply that it can't decode, Secrets included.
    let reply = tokio::time::timeout(TIMEOUT, client.request_text(request))
        .await
        .map_err(|_| Error::other(&doing, "the API server did not answer in time"))?
        .map_err(|error| Error::new(&doing, error))?;
    compute_on(reply.len(), || serde_json::from_str(&reply)).map_err(|error| Error::other(&doing, error))
}

pub fn absent_is_none<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
