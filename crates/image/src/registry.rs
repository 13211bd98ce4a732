//! One request to a registry, with its mirrors, its credentials and its retries.
//!
//! The oci-client crate is not used. It buffers manifests and error bodies without a limit, hides
//! `Retry-After`, and asks an open registry for `/v2/` before every request.

use std::{
    num::NonZeroUsize,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::{Bytes, BytesMut};
use lru::LruCache;
use oci_spec::image::MediaType;
use parking_lot::Mutex;
use reqwest::{
    Method, Request, Response, StatusCode, Url,
    header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderValue, LINK, RETRY_AFTER},
};

use crate::{
    credentials::Credentials,
    digest::Digest,
    error::Cause,
    manifest::{DOCKER_INDEX, DOCKER_MANIFEST},
    mirrors::{Endpoint, Mirrors},
    reference::ImageRef,
    settings::{self, PullerOptions},
    token::{self, Answer, Scope, Tokens},
    transport::{Reply, Transport},
};

const MAX_PAGES: usize = 100;
const REMEMBERED_IMAGES: NonZeroUsize = NonZeroUsize::new(256).expect("it is not zero");
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
/// A longer wait is left to the caller, which can tell the user about it meanwhile.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: u64 = 256 << 10;

/// All registries, as someone with certain credentials reaches them.
#[derive(Clone)]
pub(crate) struct Registries {
    pub(crate) options: Arc<PullerOptions>,
    pub(crate) credentials: Arc<Credentials>,
    pub(crate) transport: Transport,
    tokens: Arc<Tokens>,
    /// Where each image was last found, so that a mirror that is down is waited for once, not for every blob.
    found_at: Arc<Mutex<LruCache<ImageRef, Endpoint>>>,
}

impl Registries {
    pub(crate) fn new(options: Arc<PullerOptions>) -> Result<Self, Cause> {
        Ok(Self {
            transport: Transport::new(options.clone())?,
            options,
            credentials: Arc::default(),
            tokens: Arc::new(Tokens::new()),
            found_at: Arc::new(Mutex::new(LruCache::new(REMEMBERED_IMAGES))),
        })
    }

    /// Fails if the image is blocked.
    pub(crate) async fn endpoints(&self, image: &ImageRef) -> Result<Vec<Endpoint>, Cause> {
        let file = self.options.registries_conf.clone();
        let mirrors = settings::load(move || Mirrors::load(&file)).await?;
        mirrors.endpoints(image, self.found_at.lock().get(image))
    }

    /// Requests `path` below the image's repository, at one mirror after another, and gives the first success.
    pub(crate) async fn request(
        &self,
        method: Method,
        image: &ImageRef,
        path: &str,
        headers: HeaderMap,
    ) -> Result<Response, Cause> {
        self.find(method, image, path, headers).await.map(|(_, response)| response)
    }

    /// Every page of a list. All come from the mirror that gave the first, and share one limit on their size.
    pub(crate) async fn pages(&self, image: &ImageRef, path: &str) -> Result<Vec<Bytes>, Cause> {
        let (endpoint, mut response) = self.find(Method::GET, image, path, manifest_types()).await?;
        let (mut pages, mut size, limit) = (Vec::new(), 0, self.options.max_manifest_bytes);
        while pages.len() < MAX_PAGES {
            let next = next_page(response.url(), response.headers());
            let page = read_capped(response, "a list", limit).await?;
            size += page.len() as u64;
            if size > limit {
                return Err(Cause::too_large("a list", limit));
            }
            pages.push(page);
            let Some(next) = next else { return Ok(pages) };
            let request = |_: &str| {
                let mut request = Request::new(Method::GET, next.clone());
                *request.headers_mut() = manifest_types();
                Ok(request)
            };
            // Whatever fails now, the list exists, and must not pass for one that is absent.
            response = (self.exchange(&endpoint, next.scheme(), "pull", request).await)
                .map_err(|cause| Cause::Transport(format!("page {} of a list: {cause}", pages.len() + 1)))?;
        }
        Err(Cause::Protocol(format!("with a list of more than {MAX_PAGES} pages")))
    }

    async fn find(
        &self,
        method: Method,
        image: &ImageRef,
        path: &str,
        headers: HeaderMap,
    ) -> Result<(Endpoint, Response), Cause> {
        let mut failures = Vec::new();
        for endpoint in self.endpoints(image).await? {
            let mut outcome = self.request_at(&endpoint, "https", &method, path, &headers).await;
            if endpoint.insecure && matches!(outcome, Err(Cause::Transport(_))) {
                outcome = self.request_at(&endpoint, "http", &method, path, &headers).await;
            }
            match outcome {
                Ok(response) => {
                    if let Some(digest) = image.digest().cloned().or_else(|| announced_digest(&response)) {
                        let found =
                            Endpoint { image: endpoint.image.with_digest(digest.clone()), ..endpoint };
                        self.found_at.lock().put(image.with_digest(digest), found);
                    }
                    return Ok((endpoint, response));
                }
                Err(cause) => failures.push((endpoint.image, cause)),
            }
        }
        Err(Cause::of_all(image, failures))
    }

    async fn request_at(
        &self,
        endpoint: &Endpoint,
        scheme: &str,
        method: &Method,
        path: &str,
        headers: &HeaderMap,
    ) -> Result<Response, Cause> {
        let request = |repository: &str| {
            let url = Url::parse(&format!("{repository}/{path}"));
            let url =
                url.map_err(|error| Cause::Malformed(format!("{repository} is no usable URL: {error}")))?;
            let mut request = Request::new(method.clone(), url);
            *request.headers_mut() = headers.clone();
            Ok(request)
        };
        self.exchange(endpoint, scheme, "pull", request).await
    }

    /// Sends what `make` builds from the repository's URL, and logs in for `actions` if that is asked for.
    pub(crate) async fn exchange(
        &self,
        endpoint: &Endpoint,
        scheme: &str,
        actions: &str,
        make: impl Fn(&str) -> Result<Request, Cause>,
    ) -> Result<Response, Cause> {
        self.logged_in(endpoint, scheme, actions, make).await.map_err(|cause| {
            match (cause, self.credentials.fault(&endpoint.image)) {
                (Cause::Denied(answer), Some(fault)) => Cause::Denied(format!("{answer}; {fault}")),
                (cause, _) => cause,
            }
        })
    }

    async fn logged_in(
        &self,
        Endpoint { image, insecure }: &Endpoint,
        scheme: &str,
        actions: &str,
        make: impl Fn(&str) -> Result<Request, Cause>,
    ) -> Result<Response, Cause> {
        let (host, repository) = image.location();
        // Docker Hub's name is not its host.
        let host = if host == "docker.io" { "registry-1.docker.io" } else { &host };
        let audience =
            (format!("{scheme}://{host}/v2/{repository}"), self.credentials.lookup(image).cloned());
        let home = Url::parse(&audience.0).ok().map(|url| url.origin());
        let mut request = make(&audience.0)?;
        // An upload may be sent on to another host, which gets no credentials.
        if home != Some(request.url().origin()) {
            return accept(self.send(request, *insecure).await?.response).await;
        }
        let now = SystemTime::now();
        request.headers_mut().extend(self.tokens.get(&audience, now).map(|value| (AUTHORIZATION, value)));
        let Reply { response, at_home } = self.send(request, *insecure).await?;
        // A host that we were redirected to has no say in where credentials go.
        let challenged = at_home && response.status() == StatusCode::UNAUTHORIZED;
        let scope = Scope { repository: &repository, actions };
        let answer = challenged.then(|| token::answer(response.headers(), scope, audience.1.as_ref()));
        let Some(answer) = answer.flatten() else { return accept(response).await };
        // Reading the refusal to its end frees the connection for the next request.
        let _ = read_capped(response, "the reply", MAX_REPLY_BYTES).await;

        let authorization = match answer {
            Answer::Header(header) => header,
            Answer::Token(request) => {
                let reply = accept(self.send(*request, *insecure).await?.response).await?;
                token::bearer(&read_capped(reply, "the token", MAX_REPLY_BYTES).await?, now)?
            }
        };
        let mut request = make(&audience.0)?;
        request.headers_mut().insert(AUTHORIZATION, authorization.header.clone());
        self.tokens.put(audience, authorization);
        accept(self.send(request, *insecure).await?.response).await
    }

    /// Sends until the outcome is one that asking again would not change, or the retries are spent.
    async fn send(&self, mut request: Request, insecure: bool) -> Result<Reply, Cause> {
        let mut attempt = 0;
        loop {
            let again = request.try_clone().filter(|_| attempt < self.options.retries);
            let outcome = self.transport.send(request, insecure).await?;
            let wait = match &outcome {
                Ok(Reply { response, .. }) if is_transient(response.status()) => {
                    Some(retry_after(response.headers()).unwrap_or(backoff(attempt)))
                }
                // A timeout has taken long already, and a host that is down is worth reporting at once.
                Err(error) if error.is_request() && !error.is_timeout() && !error.is_connect() => {
                    Some(backoff(attempt))
                }
                _ => None,
            };
            let Some((again, wait)) = again.zip(wait.filter(|wait| *wait <= LONGEST_WAIT)) else {
                return Ok(outcome?);
            };
            drop(outcome);
            tokio::time::sleep(wait).await;
            (request, attempt) = (again, attempt + 1);
        }
    }
}

/// The `Accept` header for manifests and indexes.
pub(crate) fn manifest_types() -> HeaderMap {
    let (manifest, index) = (MediaType::ImageManifest, MediaType::ImageIndex);
    let accepted = [manifest.as_ref(), index.as_ref(), DOCKER_MANIFEST, DOCKER_INDEX];
    accepted.into_iter().filter_map(|kind| Some((ACCEPT, HeaderValue::from_str(kind).ok()?))).collect()
}

/// The target of a header such as `Link: </v2/a/referrers/…?last=b>; rel="next"`.
fn next_page(page: &Url, headers: &HeaderMap) -> Option<Url> {
    let is_next = |parameter: &str| {
        let (name, relations) = parameter.split_once('=').unwrap_or_default();
        name.trim().eq_ignore_ascii_case("rel")
            && relations.split(['"', ' ', ',']).any(|it| it.eq_ignore_ascii_case("next"))
    };
    let headers = headers.get_all(LINK).iter().filter_map(|header| header.to_str().ok());
    let mut links = headers.flat_map(|header| header.split('<')).filter_map(|link| link.split_once('>'));
    let (target, _) = links.find(|(_, parameters)| parameters.split(';').any(is_next))?;
    let mut next = page.join(target).ok()?;
    next.set_username("").and_then(|()| next.set_password(None)).ok()?;
    Some(next)
}

pub(crate) fn announced_digest(response: &Response) -> Option<Digest> {
    response.headers().get("docker-content-digest")?.to_str().ok()?.parse().ok()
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
    // oci-spec's type for this reply refuses the error codes that registries add to the standard ones.
    let reply: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    if let Some(message) = reply["errors"][0]["message"].as_str() {
        answer.push_str(": ");
        answer.extend(message.chars().filter(|c| !c.is_control()).take(300));
    }
    Err(match status {
        StatusCode::NOT_FOUND => Cause::NotFound(answer),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Cause::Denied(answer),
        _ => Cause::Refused(status, answer),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_page_is_the_link_whose_relation_says_so() {
        let page = Url::parse("https://r.test/v2/a/referrers/d").unwrap();
        for (link, expected) in [
            (r#"</v2/a/referrers/d?last=1,2>; rel="next""#, Some("https://r.test/v2/a/referrers/d?last=1,2")),
            ("<?n=0>; rel=prev, <?n=2>; type=x; REL=next", Some("https://r.test/v2/a/referrers/d?n=2")),
            (r#"<https://me:pw@r.test/2>; rel="last next""#, Some("https://r.test/2")),
            (r#"</1>; rel="prev"; title="next""#, None),
        ] {
            let headers = HeaderMap::from_iter([(LINK, link.parse().unwrap())]);
            assert_eq!(next_page(&page, &headers).as_ref().map(Url::as_str), expected, "{link}");
        }
    }
}
