//! Who may read what: bearer tokens, checked by the API server or against a file.

mod rations;
mod review;
mod token_file;
mod verdicts;

use std::{path::PathBuf, sync::Arc};

use axum::{
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use prometheus_client::registry::Registry;
use sha2::{Digest, Sha256};

pub use self::rations::Client;
use self::{review::Reviewer, token_file::TokenFile, verdicts::Verdicts};

/// Carries the token through the API server's proxy, which drops `Authorization`.
pub const TOKEN_HEADER: &str = "x-catalogd-token";

/// Longer than any token that Kubernetes or an OIDC provider issues.
const LONGEST_TOKEN: usize = 32 * 1024;

/// Tokens are remembered by this alone, so that no cache holds a credential.
type TokenHash = [u8; 32];

fn hash(token: &str) -> TokenHash {
    Sha256::digest(token).into()
}

/// What a request wants to `get`, in RBAC's terms.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// A non-resource URL.
    Path(&'static str),
    /// A subresource of a cluster-scoped object.
    Subresource {
        /// The API group.
        group: &'static str,
        /// The plural name of the resource.
        resource: &'static str,
        /// The subresource.
        subresource: &'static str,
        /// The object's name.
        name: String,
    },
}

impl Access {
    /// Reading a non-resource URL, such as `/metrics`.
    pub fn path(path: &'static str) -> Self {
        Self::Path(path)
    }
}

impl std::fmt::Display for Access {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Path(path) => f.write_str(path),
            Self::Subresource { group, resource, subresource, name } => {
                write!(f, "{resource}/{subresource} {name:?} in API group {group}")
            }
        }
    }
}

/// Why a request is turned away.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    /// No token came with the request.
    #[error("a token is required: send it as \"Authorization: Bearer <token>\"")]
    NoToken,
    /// The token is unknown, expired or meant for another audience.
    #[error("the token is not valid, or is meant for another audience")]
    InvalidToken,
    /// The caller is known, and lacks the permission.
    #[error("{user:?} may not get {access}")]
    Forbidden {
        /// The caller.
        user: String,
        /// What was asked for.
        access: Access,
    },
    /// Too many unknown tokens await review.
    #[error("too many unknown tokens are being presented: try again shortly")]
    Throttled,
    /// Nobody could be asked about the token.
    #[error("the token cannot be checked now, because the API server does not answer")]
    Unavailable,
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        let text = format!("{self}\n");
        let retry = [(header::RETRY_AFTER, "1")];
        match self {
            Self::NoToken | Self::InvalidToken => {
                (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], text).into_response()
            }
            Self::Forbidden { .. } => (StatusCode::FORBIDDEN, text).into_response(),
            Self::Throttled => (StatusCode::TOO_MANY_REQUESTS, retry, text).into_response(),
            Self::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, retry, text).into_response(),
        }
    }
}

/// Decides on requests. Clones share one cache.
#[derive(Clone)]
pub struct Authorizer(Mode);

#[derive(Clone)]
enum Mode {
    Kubernetes(Arc<Reviewer>, Arc<Verdicts>),
    File(Arc<TokenFile>),
    Open,
}

impl Authorizer {
    /// Asks the API server, with a TokenReview and then a SubjectAccessReview.
    ///
    /// Tokens for the API server itself are accepted, and so are those for `audience`.
    pub fn kubernetes(client: kube::Client, audience: Option<&str>, registry: &mut Registry) -> Self {
        let reviewer = Reviewer::new(client, audience.map(str::to_owned));
        Self(Mode::Kubernetes(Arc::new(reviewer), Arc::new(Verdicts::new(registry))))
    }

    /// Allows everything to the tokens in a file, one a line, and follows changes to it.
    pub fn token_file(path: PathBuf) -> std::io::Result<Self> {
        Ok(Self(Mode::File(Arc::new(TokenFile::open(path)?))))
    }

    /// Allows everything to everyone.
    pub fn open() -> Self {
        Self(Mode::Open)
    }

    /// Passes if the request's token grants `access`.
    pub async fn check(&self, client: &Client, headers: &HeaderMap, access: &Access) -> Result<(), Denial> {
        match &self.0 {
            Mode::Open => Ok(()),
            Mode::File(file) => {
                file.holds(&hash(token(headers)?)).await.then_some(()).ok_or(Denial::InvalidToken)
            }
            Mode::Kubernetes(reviewer, verdicts) => {
                let token = token(headers)?;
                let review = || {
                    let (reviewer, token, access) = (reviewer.clone(), token.to_owned(), access.clone());
                    async move { reviewer.review(&token, access).await }
                };
                verdicts.decide(client, (hash(token), access.clone()), review).await
            }
        }
    }
}

/// The dedicated header wins, since a proxy on the way may have put its own credential in the other.
fn token(headers: &HeaderMap) -> Result<&str, Denial> {
    let token = match headers.get(TOKEN_HEADER) {
        Some(value) => value.to_str().map_err(|_| Denial::InvalidToken)?,
        None => {
            let value = headers.get(header::AUTHORIZATION).ok_or(Denial::NoToken)?;
            match value.to_str().map_err(|_| Denial::InvalidToken)?.split_once(' ') {
                Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token,
                _ => return Err(Denial::NoToken),
            }
        }
    };
    match token.trim() {
        "" => Err(Denial::NoToken),
        token if token.len() > LONGEST_TOKEN => Err(Denial::InvalidToken),
        token => Ok(token),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_comes_from_either_header() {
        let long = format!("Bearer {}", "x".repeat(LONGEST_TOKEN + 1));
        for (sent, found) in [
            (vec![("authorization", "Bearer abc")], Ok("abc")),
            (vec![("authorization", "bearer  abc ")], Ok("abc")),
            (vec![("authorization", "Bearer proxy"), (TOKEN_HEADER, "abc")], Ok("abc")),
            (vec![("authorization", "Basic abc")], Err(Denial::NoToken)),
            (vec![("authorization", "Bearer ")], Err(Denial::NoToken)),
            (vec![("authorization", &long)], Err(Denial::InvalidToken)),
            (vec![], Err(Denial::NoToken)),
        ] {
            let headers: HeaderMap =
                sent.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            assert_eq!(token(&headers), found);
        }
    }
}
