//! Blocking HTTP, on one background runtime that outlives every test.

use std::{fs, sync::LazyLock, thread::sleep, time::Duration};

use bytes::Bytes;
use reqwest::{Certificate, Client, Method, RequestBuilder, header::HeaderMap};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::certificates;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime starts"));

/// Runs async code from a plain test. What it spawns lives on afterwards.
pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}

/// Like [`block_on`], but also allowed on a thread that is inside a runtime.
pub(crate) fn wait_for<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = std::sync::mpsc::channel();
    RUNTIME.spawn(async move { sender.send(future.await).ok() });
    receiver.recv().expect("the background task did not panic")
}

/// An async client that trusts the run's CA and speaks HTTP/1.1, for what [`Request`] cannot do.
pub fn client() -> &'static Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        let ca = Certificate::from_pem(&fs::read(&certificates().ca).expect("the CA is readable"));
        let builder = Client::builder().tls_certs_only(ca).no_proxy().http1_only();
        // Servers close idle connections, and a request must not race with that.
        builder.pool_idle_timeout(Duration::from_secs(10)).build().expect("a client can be built")
    });
    &CLIENT
}

/// A request being put together.
#[must_use]
pub struct Request(RequestBuilder);

impl Request {
    /// A request with any method.
    pub fn new(method: &str, url: &str) -> Self {
        let method = Method::from_bytes(method.as_bytes()).expect("it is an HTTP method");
        Self(client().request(method, url).timeout(Duration::from_secs(120)))
    }

    /// A `GET`.
    pub fn get(url: &str) -> Self {
        Self::new("GET", url)
    }

    /// Adds a header.
    pub fn header(self, name: &str, value: &str) -> Self {
        Self(self.0.header(name, value))
    }

    /// Adds a bearer token.
    pub fn token(self, token: &str) -> Self {
        Self(self.0.bearer_auth(token))
    }

    /// Sets the body and its type.
    pub fn body(self, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self(self.0.header("content-type", content_type).body(body.into()))
    }

    /// Sets a JSON body.
    pub fn json(self, body: &Value) -> Self {
        Self(self.0.json(body))
    }

    /// Sends it and reads the whole reply, whatever its status. A 429 is waited out for a while, since
    /// tests that run side by side share one address, and so its ration.
    #[track_caller]
    pub fn send(self) -> Reply {
        let mut retries = 0..10;
        loop {
            match Self(self.0.try_clone().expect("the body is in memory")).try_send() {
                Ok(reply) if reply.status == 429 && retries.next().is_some() => sleep(Duration::from_secs(1)),
                Ok(reply) => return reply,
                Err(error) => panic!("{}", olm_service::chain(&error)),
            }
        }
    }

    /// Sends it to a server that may be down.
    pub fn try_send(self) -> reqwest::Result<Reply> {
        wait_for(async {
            let response = self.0.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Ok(Reply { status, headers, body: response.bytes().await? })
        })
    }

    /// Whether it is answered with 200.
    pub fn succeeds(self) -> bool {
        self.try_send().is_ok_and(|reply| reply.status == 200)
    }
}

/// A whole reply. Its body is not decompressed.
#[derive(Clone, Debug)]
pub struct Reply {
    /// The status code.
    pub status: u16,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
}

impl Reply {
    /// A header's value, or "" if it is missing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// The body as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as one JSON value.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| self.not_json(&error))
    }

    /// The body as JSON lines.
    pub fn json_lines(&self) -> Vec<Value> {
        let values = serde_json::Deserializer::from_slice(&self.body).into_iter();
        values.collect::<Result<_, _>>().unwrap_or_else(|error| self.not_json(&error))
    }

    fn not_json(&self, error: &serde_json::Error) -> ! {
        panic!("a reply with status {} is not JSON ({error}): {:.300}", self.status, self.text())
    }
}
