//! A TLS server on loopback that answers as a test says, or passes the request on to a real registry.

use std::{fs, sync::Arc};

use axum::{
    Router,
    extract::Request,
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use olm_e2e::{Registry, block_on, certificates, client, free_port};
use olm_service::{
    flags::BindAddress,
    listener::Listener,
    tls::{Identity, Profile},
};
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio_util::sync::{CancellationToken, DropGuard};

pub struct Gate {
    /// `localhost:<port>`.
    pub host: String,
    seen: Arc<Mutex<Vec<Parts>>>,
    _stop: DropGuard,
}

/// Gets a request and its body. `None` passes it on.
pub trait Rule: Fn(&Parts, &str) -> Option<Response> + Clone + Send + Sync + 'static {}
impl<F: Fn(&Parts, &str) -> Option<Response> + Clone + Send + Sync + 'static> Rule for F {}

impl Gate {
    pub fn new(registry: &Registry, rule: impl Rule) -> Self {
        let read = |path| fs::read(path).expect("the certificate is readable");
        let identity = Identity::from_pem(&read(&certificates().cert), &read(&certificates().key));
        Self::with_tls(registry, identity.and_then(|it| Profile::default().server(it)).ok(), rule)
    }

    pub fn with_tls(registry: &Registry, tls: Option<Arc<ServerConfig>>, rule: impl Rule) -> Self {
        let (port, stop, seen) = (free_port(), CancellationToken::new(), Arc::<Mutex<Vec<_>>>::default());
        let (behind, log) = (registry.host.clone(), seen.clone());
        let answer = move |request: Request| async move {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
            log.lock().push(head.clone());
            if let Some(response) = rule(&head, &String::from_utf8_lossy(&body)) {
                return response;
            }
            let request = client().request(head.method, format!("https://{behind}{}", head.uri.path()));
            let reply = request.send().await.expect("the registry answers");
            (reply.status(), reply.headers().clone(), reply.bytes().await.unwrap_or_default()).into_response()
        };
        block_on(async {
            let address = BindAddress::Host("127.0.0.1".into(), port);
            let listener = Listener::bind(&address).await.expect("the port is ours");
            let listener = tls.into_iter().fold(listener, Listener::tls);
            tokio::spawn(listener.serve(Router::new().fallback(answer), stop.clone()));
        });
        Self { host: format!("localhost:{port}"), seen, _stop: stop.drop_guard() }
    }

    /// Wants `user` and this password by basic authentication.
    pub fn with_password(registry: &Registry, password: &'static str) -> Self {
        Self::new(registry, move |head: &Parts, _: &str| {
            (authorization(head) != basic(password)).then(|| challenge("Basic realm=\"gate\""))
        })
    }

    /// A reference to the registry behind, as one to this gate.
    pub fn to(&self, reference: &str) -> String {
        format!("{}/{}", self.host, reference.split_once('/').expect("it has a registry").1)
    }

    pub fn seen(&self) -> Vec<Parts> {
        self.seen.lock().clone()
    }
}

pub fn open(_: &Parts, _: &str) -> Option<Response> {
    None
}

pub fn authorization(head: &Parts) -> &str {
    head.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub fn basic(password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("user:{password}")))
}

pub fn challenge(text: &str) -> Response {
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, text)]).into_response()
}

pub fn redirect(url: &str) -> Response {
    (StatusCode::TEMPORARY_REDIRECT, [(header::LOCATION, url)]).into_response()
}
