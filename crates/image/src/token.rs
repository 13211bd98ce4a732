//! Answers a registry's challenge: with a password, or with a bearer token from its token service.

use std::{
    num::NonZeroUsize,
    time::{Duration, SystemTime},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use lru::LruCache;
use parking_lot::Mutex;
use reqwest::{
    Method, Request, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, WWW_AUTHENTICATE},
};
use serde_json::Value;

use crate::{credentials::Login, error::Cause};

const CACHED_REPOSITORIES: NonZeroUsize = NonZeroUsize::new(256).expect("it is not zero");
/// What the token specification gives a token that states no `expires_in`.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(60);

/// A repository's URL, and who asks. One login's token never serves another.
pub(crate) type Audience = (String, Option<Login>);

/// An `Authorization` header, and when to stop sending it.
#[derive(Clone)]
pub(crate) struct Authorization {
    pub(crate) header: HeaderValue,
    renew_at: Option<SystemTime>,
}

/// The last [`Authorization`] for each audience.
pub(crate) struct Tokens(Mutex<LruCache<Audience, Authorization>>);

impl Tokens {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(LruCache::new(CACHED_REPOSITORIES)))
    }

    /// An expired token is never sent: ECR Public answers it with 400, and with no challenge to renew it by.
    pub(crate) fn get(&self, audience: &Audience, now: SystemTime) -> Option<HeaderValue> {
        let known = self.0.lock().get(audience).cloned()?;
        known.renew_at.is_none_or(|time| now < time).then_some(known.header)
    }

    pub(crate) fn put(&self, audience: Audience, authorization: Authorization) {
        self.0.lock().put(audience, authorization);
    }
}

/// What a request wants to do.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) repository: &'a str,
    /// `pull`, or `pull,push`.
    pub(crate) actions: &'a str,
}

impl Scope<'_> {
    /// The scopes to ask a token for. The challenge's come first: a registry may know the repository under
    /// another name, or have scopes of its own, as ECR Public has `aws`.
    fn to_request(self, challenged: &str) -> Vec<String> {
        // A push starts with reads, whose challenge names only `pull`. Not every registry challenges again.
        let widen = |scope: &str| match scope.strip_suffix(":pull") {
            Some(name) if name == format!("repository:{}", self.repository) => {
                format!("{name}:{}", self.actions)
            }
            _ => scope.to_owned(),
        };
        match challenged.trim() {
            "" => vec![format!("repository:{}:{}", self.repository, self.actions)],
            scopes => scopes.split_whitespace().map(widen).collect(),
        }
    }
}

/// How to meet a 401.
pub(crate) enum Answer {
    /// With this `Authorization`.
    Header(Authorization),
    /// With the token that this request brings.
    Token(Box<Request>),
}

/// None if the challenge is unknown, or wants a password that is not there.
pub(crate) fn answer(headers: &HeaderMap, scope: Scope, login: Option<&Login>) -> Option<Answer> {
    let challenges: Vec<_> = (headers.get_all(WWW_AUTHENTICATE).iter())
        .filter_map(|header| http_auth::parse_challenges(header.to_str().ok()?).ok())
        .flatten()
        .collect();
    let offered = |scheme| challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case(scheme));
    let Some(challenge) = offered("bearer") else {
        let header = offered("basic").and(login).and_then(basic)?;
        return Some(Answer::Header(Authorization { header, renew_at: None }));
    };
    let parameter = |name: &str| {
        let (_, value) = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value.to_unescaped())
    };
    let realm = Url::parse(&parameter("realm")?).ok()?;
    let mut url = realm.clone();
    url.query_pairs_mut().extend_pairs(parameter("service").map(|service| ("service", service)));
    let scopes = scope.to_request(&parameter("scope").unwrap_or_default());
    let Some(Login::IdentityToken(token)) = login else {
        url.query_pairs_mut().extend_pairs(scopes.iter().map(|scope| ("scope", scope)));
        let mut request = Request::new(Method::GET, url);
        request.headers_mut().extend(login.and_then(basic).map(|value| (AUTHORIZATION, value)));
        return Some(Answer::Token(request.into()));
    };
    let grant = [("grant_type", "refresh_token"), ("client_id", "olm-rs"), ("refresh_token", token)];
    // Unlike a query, OAuth's form has all scopes in one field.
    url.query_pairs_mut().append_pair("scope", &scopes.join(" ")).extend_pairs(grant);
    let mut request = Request::new(Method::POST, realm);
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    *request.body_mut() = url.query().map(|form| form.to_owned().into());
    Some(Answer::Token(request.into()))
}

fn basic(login: &Login) -> Option<HeaderValue> {
    let Login::Password { username, password } = login else { return None };
    secret(format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}"))))
}

/// Reads the reply of a token service that was asked at `asked`.
pub(crate) fn bearer(reply: &[u8], asked: SystemTime) -> Result<Authorization, Cause> {
    let reply: Value = serde_json::from_slice(reply).unwrap_or_default();
    let token =
        ["token", "access_token"].iter().find_map(|key| reply[key].as_str().filter(|it| !it.is_empty()));
    let header = (token.and_then(|token| secret(format!("Bearer {token}"))))
        .ok_or_else(|| Cause::Denied("the registry's token service sent no token".into()))?;
    let seconds = reply["expires_in"].as_u64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
    let lifetime = seconds.filter(|seconds| *seconds > 0).map_or(DEFAULT_LIFETIME, Duration::from_secs);
    // A service may hand out a token that it made earlier.
    let issued = reply["issued_at"].as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok());
    let issued = issued.and_then(|time| u64::try_from(time.as_second()).ok()).map(Duration::from_secs);
    let issued =
        issued.and_then(|it| SystemTime::UNIX_EPOCH.checked_add(it)).map_or(asked, |it| it.min(asked));
    // The last tenth is for the request to arrive in.
    Ok(Authorization { header, renew_at: issued.checked_add(lifetime - lifetime / 10) })
}

fn secret(text: String) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(text).ok()?;
    header.set_sensitive(true);
    Some(header)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_is_sent_only_within_its_lifetime() {
        let at = |seconds: u64| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        for (reply, last_use) in [
            (json!({"token": "t", "expires_in": 300}), 1269),
            (json!({"token": "", "access_token": "t", "expires_in": "300"}), 1269),
            (json!({"token": "t"}), 1053),
            (json!({"token": "t", "expires_in": 0}), 1053),
            (json!({"token": "t", "expires_in": 300, "issued_at": "1970-01-01T00:15:00Z"}), 1169),
            (json!({"token": "t", "expires_in": 300, "issued_at": "1999-01-01T00:00:00Z"}), 1269),
        ] {
            let (tokens, audience) = (Tokens::new(), (String::new(), None));
            tokens.put(audience.clone(), bearer(reply.to_string().as_bytes(), at(1000)).unwrap());
            assert_eq!(tokens.get(&audience, at(last_use)).unwrap(), "Bearer t", "{reply}");
            assert_eq!(tokens.get(&audience, at(last_use + 1)), None, "{reply}");
        }
    }

    #[test]
    fn a_token_is_asked_for_the_scopes_of_the_challenge() {
        for (challenged, actions, expected) in [
            ("", "pull", &["repository:a/b:pull"][..]),
            (r#",scope="aws""#, "pull", &["aws"]),
            (
                r#",scope="repository:b:pull repository:c:pull""#,
                "pull",
                &["repository:b:pull", "repository:c:pull"],
            ),
            (r#",scope="repository:a/b:pull""#, "pull,push", &["repository:a/b:pull,push"]),
        ] {
            let challenge = format!(r#"Bearer realm="https://auth.test/token"{challenged}"#);
            let headers = HeaderMap::from_iter([(WWW_AUTHENTICATE, challenge.parse().unwrap())]);
            let Some(Answer::Token(request)) = answer(&headers, Scope { repository: "a/b", actions }, None)
            else {
                panic!("{challenge} has no answer")
            };
            assert_eq!(request.url().query_pairs().map(|(_, scope)| scope).collect::<Vec<_>>(), expected);
        }
    }
}
