//! The registry's front: passes requests on, counts them, and spoils those that a test asks it to.

use std::{io, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::client;

const TOKEN: &str = "pull-token";
/// `user:secret`.
const LOGIN: &str = "Basic dXNlcjpzZWNyZXQ=";

/// A way for a registry to misbehave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Sends nothing until it is healed.
    Stall,
    /// Sends half of the body, and the rest when it is healed.
    StallMidway,
    /// Sends half of the body, and closes the connection.
    Drop,
    /// Answers 429, with this many seconds as `Retry-After`.
    TooManyRequests(u32),
    /// Answers with this status.
    Status(u16),
    /// Changes one byte in the middle of the body.
    WrongBytes,
    /// Wants a bearer token from its `/token`, as public registries do of anonymous clients.
    DemandToken,
    /// Wants the name `user` and the password `secret`, by basic authentication.
    DemandPassword,
}

struct Rule {
    matching: String,
    left: usize,
    fault: Fault,
    healed: CancellationToken,
    _heal_on_removal: DropGuard,
}

pub(crate) struct Front {
    pub(crate) backend: String,
    challenge: String,
    rules: Mutex<Vec<Rule>>,
    requests: Mutex<Vec<String>>,
}

impl Front {
    pub(crate) fn new(host: &str, backend: String) -> Self {
        let challenge = format!(r#"Bearer realm="https://{host}/token",service="e2e""#);
        Self { backend, challenge, rules: Mutex::default(), requests: Mutex::default() }
    }

    pub(crate) fn router(self: Arc<Self>) -> Router {
        Router::new().fallback(answer).with_state(self)
    }

    pub(crate) fn add(&self, matching: &str, left: usize, fault: Fault) {
        let healed = CancellationToken::new();
        let guard = healed.clone().drop_guard();
        self.rules.lock().push(Rule {
            matching: matching.into(),
            left,
            fault,
            healed,
            _heal_on_removal: guard,
        });
    }

    pub(crate) fn heal(&self, matching: &str) {
        self.rules.lock().retain(|rule| rule.matching != matching);
    }

    pub(crate) fn requests(&self, matching: &str) -> Vec<String> {
        self.requests.lock().iter().filter(|line| line.contains(matching)).cloned().collect()
    }

    fn fault_for(&self, path: &str) -> Option<(Fault, CancellationToken)> {
        let mut rules = self.rules.lock();
        let rule = rules.iter_mut().rfind(|rule| rule.left > 0 && path.contains(&rule.matching))?;
        rule.left -= 1;
        Some((rule.fault, rule.healed.clone()))
    }
}

async fn answer(State(front): State<Arc<Front>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    front.requests.lock().push(format!("{} {}", head.method, head.uri.path()));
    if head.uri.path() == "/token" {
        return format!(r#"{{"token": "{TOKEN}"}}"#).into_response();
    }
    let fault = front.fault_for(head.uri.path());
    let has_token =
        head.headers.get(header::AUTHORIZATION).is_some_and(|sent| *sent == format!("Bearer {TOKEN}"));
    match &fault {
        Some((Fault::Stall, healed)) => healed.cancelled().await,
        Some((Fault::TooManyRequests(seconds), _)) => {
            return (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, seconds.to_string())])
                .into_response();
        }
        Some((Fault::Status(code), _)) => {
            return StatusCode::from_u16(*code).unwrap_or_default().into_response();
        }
        Some((Fault::DemandToken, _)) if !has_token => {
            return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, &front.challenge)])
                .into_response();
        }
        Some((Fault::DemandPassword, _))
            if head.headers.get(header::AUTHORIZATION).is_none_or(|it| it != LOGIN) =>
        {
            return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"e2e\"")])
                .into_response();
        }
        _ => {}
    }
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let forwarded = client().request(head.method.clone(), format!("{}{target}", front.backend));
    let Ok(reply) = forwarded.headers(head.headers).body(body).send().await else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    let (status, headers) = (reply.status(), reply.headers().clone());
    let body = match fault {
        Some((fault @ (Fault::StallMidway | Fault::Drop | Fault::WrongBytes), healed))
            if head.method == Method::GET =>
        {
            spoil(reply.bytes().await.unwrap_or_default().into(), fault, healed)
        }
        _ => Body::from_stream(reply.bytes_stream()),
    };
    (status, headers, body).into_response()
}

fn spoil(mut bytes: Vec<u8>, fault: Fault, healed: CancellationToken) -> Body {
    let mut rest = bytes.split_off(bytes.len() / 2);
    let rest = async move {
        match fault {
            Fault::StallMidway => healed.cancelled().await,
            Fault::Drop => {
                // An error that is ready at once would end the reply before its first half is flushed.
                tokio::time::sleep(Duration::from_millis(50)).await;
                return Err(io::Error::other("dropped on purpose"));
            }
            _ => rest.iter_mut().take(1).for_each(|byte| *byte ^= 1),
        }
        Ok(rest)
    };
    Body::from_stream(stream::iter([Ok(bytes)]).chain(stream::once(rest)))
}
