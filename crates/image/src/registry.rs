//! One request to a registry, with its token and its retries.
//!
//! oci-client's own transport is not used. It buffers manifests and error bodies without a limit, hides
//! `Retry-After`, and asks an open registry for `/v2/` before every request.

use std::time::{Duration, SystemTime};

use bytes::{Bytes, BytesMut};
use oci_client::errors::OciEnvelope;
use reqwest::{
    Client, Method, RequestBuilder, Response, StatusCode,
    header::{AUTHORIZATION, HeaderMap, RETRY_AFTER},
};

use crate::{
    Cause, ImageRef,
    token::{self, Tokens},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
/// A longer wait is left to the caller, which can tell the user about it meanwhile.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: u64 = 256 << 10;

pub(crate) struct Registries {
    client: Client,
    tokens: Tokens,
    pub(crate) retries: u32,
}

impl Registries {
    pub(crate) fn new(client: Client, retries: u32) -> Self {
        Self { client, tokens: Tokens::new(), retries }
    }

    /// Requests `path` below the image's repository, and gives the response if it is a success.
    pub(crate) async fn request(
        &self,
        method: Method,
        image: &ImageRef,
        path: &str,
        headers: HeaderMap,
    ) -> Result<Response, Cause> {
        let (host, repository) = locate(image);
        let url = format!("https://{host}/v2/{repository}/{path}");
        let request = |authorization: Option<_>| {
            let mut headers = headers.clone();
            headers.extend(authorization.map(|value| (AUTHORIZATION, value)));
            self.client.request(method.clone(), &url).headers(headers)
        };
        let cached = self.tokens.get(image);
        let response = self.send(|| request(cached.clone())).await?;
        let token_url = match response.status() {
            StatusCode::UNAUTHORIZED => token::token_url(response.headers(), &repository),
            _ => None,
        };
        let Some(token_url) = token_url else { return accept(response).await };
        // Reading the refusal to its end frees the connection for the next request.
        let _ = read_capped(response, "the reply", MAX_REPLY_BYTES).await;

        let reply = accept(self.send(|| self.client.get(token_url.clone())).await?).await?;
        let authorization = token::bearer(&read_capped(reply, "the token", MAX_REPLY_BYTES).await?)?;
        self.tokens.put(image, authorization.clone());
        accept(self.send(|| request(Some(authorization.clone()))).await?).await
    }

    /// Sends until the outcome is one that asking again would not change, or the retries are spent.
    async fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response, Cause> {
        let mut attempt = 0;
        loop {
            let outcome = request().send().await;
            let wait = match &outcome {
                Ok(response) if is_transient(response.status()) => {
                    Some(retry_after(response.headers()).unwrap_or(backoff(attempt)))
                }
                // A timeout has taken long already, and a host that is down is worth reporting at once.
                Err(error) if error.is_request() && !error.is_timeout() && !error.is_connect() => {
                    Some(backoff(attempt))
                }
                _ => None,
            };
            match wait {
                Some(wait) if attempt < self.retries && wait <= LONGEST_WAIT => {
                    drop(outcome);
                    tokio::time::sleep(wait).await;
                }
                _ => return Ok(outcome?),
            }
            attempt += 1;
        }
    }
}

/// Docker Hub's name is not its host, and its official images live under `library/`.
fn locate(image: &ImageRef) -> (&str, String) {
    match (image.registry(), image.repository()) {
        ("docker.io" | "index.docker.io", name) if !name.contains('/') => {
            ("registry-1.docker.io", format!("library/{name}"))
        }
        ("docker.io" | "index.docker.io", name) => ("registry-1.docker.io", name.to_owned()),
        (host, name) => (host, name.to_owned()),
    }
}

pub(crate) fn backoff(attempt: u32) -> Duration {
    FIRST_BACKOFF * 2u32.pow(attempt.min(6))
}

fn is_transient(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502..=504)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    match value.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
    }
}

async fn accept(response: Response) -> Result<Response, Cause> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = read_capped(response, "the reply", MAX_REPLY_BYTES).await.unwrap_or_default();
    let mut answer = status.to_string();
    let errors = serde_json::from_slice::<OciEnvelope>(&body).map(|reply| reply.errors).unwrap_or_default();
    if let Some(error) = errors.first() {
        answer.push_str(": ");
        answer.extend(error.message.chars().filter(|c| !c.is_control()).take(300));
    }
    Err(match status {
        StatusCode::NOT_FOUND => Cause::NotFound(answer),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Cause::Denied(answer),
        _ => Cause::Refused(answer),
    })
}

/// Reads a whole body, and stops as soon as it is known to pass `limit`.
pub(crate) async fn read_capped(mut response: Response, what: &str, limit: u64) -> Result<Bytes, Cause> {
    if response.content_length().is_some_and(|length| length > limit) {
        return Err(Cause::too_large(what, limit));
    }
    let mut body = BytesMut::new();
    while let Some(chunk) = response.chunk().await? {
        if (body.len() + chunk.len()) as u64 > limit {
            return Err(Cause::too_large(what, limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.freeze())
}
