//! The bearer tokens that registries ask for, even of anonymous clients.

use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;
use reqwest::{
    Url,
    header::{HeaderMap, HeaderValue, WWW_AUTHENTICATE},
};
use serde::Deserialize;

use crate::{Cause, ImageRef};

const CACHED_REPOSITORIES: NonZeroUsize = NonZeroUsize::new(256).expect("it is not zero");

/// The last token for each repository. An expired one costs a 401, which fetches the next.
pub(crate) struct Tokens(Mutex<LruCache<(String, String), HeaderValue>>);

impl Tokens {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(LruCache::new(CACHED_REPOSITORIES)))
    }

    pub(crate) fn get(&self, image: &ImageRef) -> Option<HeaderValue> {
        self.0.lock().get(&key(image)).cloned()
    }

    pub(crate) fn put(&self, image: &ImageRef, authorization: HeaderValue) {
        self.0.lock().put(key(image), authorization);
    }
}

fn key(image: &ImageRef) -> (String, String) {
    (image.registry().to_owned(), image.repository().to_owned())
}

/// Where a 401's challenge says that a token to pull `repository` is to be had.
pub(crate) fn token_url(headers: &HeaderMap, repository: &str) -> Option<Url> {
    let challenge = headers
        .get_all(WWW_AUTHENTICATE)
        .iter()
        .filter_map(|header| http_auth::parse_challenges(header.to_str().ok()?).ok())
        .flatten()
        .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
    let parameter = |name: &str| {
        let (_, value) = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value.to_unescaped())
    };
    let mut url = Url::parse(&parameter("realm")?).ok()?;
    url.query_pairs_mut()
        .extend_pairs(parameter("service").map(|service| ("service", service)))
        .append_pair("scope", &format!("repository:{repository}:pull"));
    Some(url)
}

/// The `Authorization` header for a token service's reply.
pub(crate) fn bearer(reply: &[u8]) -> Result<HeaderValue, Cause> {
    #[derive(Deserialize)]
    struct Reply {
        token: Option<String>,
        access_token: Option<String>,
    }
    let mut header = serde_json::from_slice::<Reply>(reply)
        .ok()
        .and_then(|reply| reply.token.filter(|token| !token.is_empty()).or(reply.access_token))
        .and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok())
        .ok_or_else(|| Cause::Denied("the registry's token service sent no token".into()))?;
    header.set_sensitive(true);
    Ok(header)
}
