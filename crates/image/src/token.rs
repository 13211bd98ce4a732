//! Answers a registry's challenge: with a password, or with a bearer token from its token service.

use std::num::NonZeroUsize;

use base64::prelude::{BASE64_STANDARD, Engine};
use lru::LruCache;
use parking_lot::Mutex;
use reqwest::{
    Method, Request, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, WWW_AUTHENTICATE},
};
use serde::Deserialize;

use crate::{Cause, Login};

const CACHED_REPOSITORIES: NonZeroUsize = NonZeroUsize::new(256).expect("it is not zero");

/// A repository's URL, and who asks. One login's token never serves another.
pub(crate) type Audience = (String, Option<Login>);

/// The last `Authorization` for each audience. An expired one costs a 401, which fetches the next.
pub(crate) struct Tokens(Mutex<LruCache<Audience, HeaderValue>>);

impl Tokens {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(LruCache::new(CACHED_REPOSITORIES)))
    }

    pub(crate) fn get(&self, audience: &Audience) -> Option<HeaderValue> {
        self.0.lock().get(audience).cloned()
    }

    pub(crate) fn put(&self, audience: Audience, authorization: HeaderValue) {
        self.0.lock().put(audience, authorization);
    }
}

/// How to meet a 401.
pub(crate) enum Answer {
    /// With this `Authorization`.
    Header(HeaderValue),
    /// With the token that this request brings.
    Token(Box<Request>),
}

/// None if the challenge is unknown, or wants a password that is not there.
pub(crate) fn answer(headers: &HeaderMap, scope: &str, login: Option<&Login>) -> Option<Answer> {
    let challenges: Vec<_> = (headers.get_all(WWW_AUTHENTICATE).iter())
        .filter_map(|header| http_auth::parse_challenges(header.to_str().ok()?).ok())
        .flatten()
        .collect();
    let offered = |scheme| challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case(scheme));
    let Some(challenge) = offered("bearer") else {
        return offered("basic").and(login).and_then(basic).map(Answer::Header);
    };
    let parameter = |name: &str| {
        let (_, value) = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value.to_unescaped())
    };
    let realm = Url::parse(&parameter("realm")?).ok()?;
    let mut url = realm.clone();
    url.query_pairs_mut()
        .extend_pairs(parameter("service").map(|service| ("service", service)))
        .append_pair("scope", scope);
    let Some(Login::IdentityToken(token)) = login else {
        let mut request = Request::new(Method::GET, url);
        request.headers_mut().extend(login.and_then(basic).map(|value| (AUTHORIZATION, value)));
        return Some(Answer::Token(request.into()));
    };
    let grant = [("grant_type", "refresh_token"), ("client_id", "olm-rs"), ("refresh_token", token)];
    url.query_pairs_mut().extend_pairs(grant);
    let mut request = Request::new(Method::POST, realm);
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    *request.body_mut() = url.query().map(|form| form.to_owned().into());
    Some(Answer::Token(request.into()))
}

fn basic(login: &Login) -> Option<HeaderValue> {
    let Login::Password { username, password } = login else { return None };
    secret(format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}"))))
}

/// The `Authorization` header for a token service's reply.
pub(crate) fn bearer(reply: &[u8]) -> Result<HeaderValue, Cause> {
    #[derive(Deserialize)]
    struct Reply {
        token: Option<String>,
        access_token: Option<String>,
    }
    serde_json::from_slice::<Reply>(reply)
        .ok()
        .and_then(|reply| reply.token.filter(|token| !token.is_empty()).or(reply.access_token))
        .and_then(|token| secret(format!("Bearer {token}")))
        .ok_or_else(|| Cause::Denied("the registry's token service sent no token".into()))
}

fn secret(text: String) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(text).ok()?;
    header.set_sensitive(true);
    Some(header)
}
