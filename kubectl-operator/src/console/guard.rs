//! Keeps other sites and other users of this machine away from the user's credentials.
//!
//! The secret is part of the path, because a browser would send a cookie to every other port of this host too.

use std::sync::Arc;

use anyhow::{Context, Result};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{HOST, ORIGIN};
use http::{HeaderValue, StatusCode};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// On every reply that doesn't set its own.
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // With `no-referrer`, our own forms would be sent with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub struct Guard {
    secret: String,
    hosts: [String; 2],
}

impl Guard {
    pub fn new(port: u16) -> Result<Self> {
        let mut secret = [0; 16];
        aws_lc_rs::rand::fill(&mut secret).ok().context("the system gives no random numbers")?;
        let port = if port == 80 { String::new() } else { format!(":{port}") };
        let hosts = ["127.0.0.1", "localhost"].map(|host| format!("{host}{port}"));
        Ok(Self { secret: hex::encode(secret), hosts })
    }

    pub fn address(&self) -> String {
        format!("http://{}/{}/", self.hosts[0], self.secret)
    }

    fn refusal(&self, request: &Request) -> Option<&'static str> {
        let header = |name| request.headers().get(name);
        // Another name that leads here is DNS rebinding.
        let Some(host) = self.hosts.iter().find(|host| header(HOST).is_some_and(|it| it == *host)) else {
            return Some("The console answers only as 127.0.0.1 or localhost.");
        };
        let is_own = |origin: &HeaderValue| *origin == format!("http://{host}");
        if !header(ORIGIN).map_or(request.method().is_safe(), is_own) {
            return Some("The console takes requests only from its own pages.");
        }
        let given = request.uri().path().split('/').nth(1).unwrap_or_default();
        let wrong = verify_slices_are_equal(given.as_bytes(), self.secret.as_bytes()).is_err();
        wrong.then_some("Open the address that `kubectl operator console` printed. It is new at each start.")
    }
}

pub async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.refusal(&request) {
        Some(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
