//! One request to catalogd: its address, its token, its time limit, and what its status code means.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use http::{Request, Response, StatusCode};
use olm_api::ClusterCatalog;
use rustls::{ClientConfig, ConfigBuilder, WantsVerifier};
use url::Url;

use crate::Error;
use crate::answers::Answers;
use crate::https::Https;

const DIGEST: HeaderName = HeaderName::from_static("x-catalogd-digest");
const TOKEN: HeaderName = HeaderName::from_static("x-catalogd-token");
const MAX_MESSAGE_CHARS: usize = 300;

/// Gives the token for a request. It is called for each one, so it should cache.
pub type TokenSource = Arc<dyn Fn() -> BoxFuture<'static, Result<String, String>> + Send + Sync>;

/// The body of a reply.
pub type Body = BoxStream<'static, Result<Bytes, Error>>;

/// Carries a request, addressed to the catalog's `status.urls.base`, to catalogd by some other way.
pub type Transport =
    Arc<dyn Fn(Request<Bytes>) -> BoxFuture<'static, Result<Response<Body>, Error>> + Send + Sync>;

/// How to reach catalogd.
#[derive(Clone)]
pub struct Options {
    /// Trust only the PEM certificates in this directory, and not the system's. Changes are picked up.
    pub ca_dir: Option<PathBuf>,
    /// TLS versions, ciphers and curves, in place of those of rustls.
    pub tls: Option<ConfigBuilder<ClientConfig, WantsVerifier>>,
    /// Without one, requests are anonymous.
    pub token: Option<TokenSource>,
    /// Replaces the direct connection. The token then goes in `X-Catalogd-Token`, since the API server's proxy
    /// drops `Authorization`.
    pub transport: Option<Transport>,
    /// How long a reply may take to begin, and how long it may then stall.
    pub timeout: Duration,
    /// The largest reply that is read into memory. Streamed routes have no limit.
    pub max_reply_bytes: usize,
    /// Answers are kept for resolution up to this total size of the replies that they came in.
    pub cache_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            ca_dir: None,
            tls: None,
            token: None,
            transport: None,
            timeout: Duration::from_secs(10),
            max_reply_bytes: 64 << 20,
            cache_bytes: 10 << 20,
        }
    }
}

/// A client for any number of catalogs. Clones share connections and the cache.
#[derive(Clone)]
pub struct Client {
    pub(crate) options: Arc<Options>,
    pub(crate) answers: Arc<Answers>,
    pub(crate) https: Arc<Https>,
}

impl Client {
    /// Connects to nothing and reads nothing until the first request.
    pub fn new(options: Options) -> Self {
        let options = Arc::new(options);
        let (answers, https) = (Answers::new(options.cache_bytes).into(), Https::new(options.clone()).into());
        Self { options, answers, https }
    }

    /// Passes on a success, a 304, and a 404 for something that a served catalog lacks.
    pub(crate) async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Body>, Error> {
        let limit = self.options.timeout;
        let exchange = async {
            self.authenticate(&mut request).await?;
            match &self.options.transport {
                Some(transport) => transport(request).await,
                None => self.https.send(request).await,
            }
        };
        let response = tokio::time::timeout(limit, exchange).await.map_err(|_| Error::Timeout(limit))??;
        let response = response.map(|body| unless_stalled(body, limit));
        match response.status() {
            StatusCode::OK | StatusCode::NOT_MODIFIED => Ok(response),
            StatusCode::NOT_FOUND if served_digest(&response).is_some() => Ok(response),
            _ => Err(refusal(response).await),
        }
    }

    async fn authenticate(&self, request: &mut Request<Bytes>) -> Result<(), Error> {
        let Some(source) = &self.options.token else { return Ok(()) };
        let token = source().await.map_err(Error::Token)?;
        let (name, scheme) =
            if self.options.transport.is_some() { (TOKEN, "") } else { (AUTHORIZATION, "Bearer ") };
        let value = HeaderValue::try_from(format!("{scheme}{}", token.trim()));
        let mut value = value.map_err(|_| Error::Token("it is not one line of text".into()))?;
        value.set_sensitive(true);
        request.headers_mut().insert(name, value);
        Ok(())
    }

    pub(crate) async fn read(&self, response: Response<Body>) -> Result<Vec<u8>, Error> {
        let (mut body, mut bytes) = (response.into_body(), Vec::new());
        while let Some(chunk) = body.try_next().await? {
            if bytes.len() + chunk.len() > self.options.max_reply_bytes {
                return Err(Error::TooLarge(self.options.max_reply_bytes));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }
}

/// A GET of a route of the catalog.
pub(crate) fn request(
    catalog: &ClusterCatalog,
    path: &[&str],
    query: &[(&str, &str)],
) -> Result<Request<Bytes>, Error> {
    let base = &catalog.status.as_ref().and_then(|status| status.urls.as_ref()).ok_or(Error::NotServed)?.base;
    let unusable = || Error::Address(format!("its address {base:?} is not an https URL"));
    let mut url = Url::parse(base).ok().filter(|url| url.scheme() == "https").ok_or_else(unusable)?;
    // No escaping keeps these from changing the route.
    if let Some(name) = path.iter().find(|name| matches!(**name, "" | "." | "..")) {
        return Err(Error::Address(format!("{name:?} is not a package name")));
    }
    url.path_segments_mut().map_err(|()| unusable())?.pop_if_empty().extend(["api", "v1"]).extend(path);
    if !query.is_empty() {
        url.query_pairs_mut().extend_pairs(query);
    }
    Request::get(url.as_str()).body(Bytes::new()).map_err(|error| Error::Address(error.to_string()))
}

/// The digest of the content that the reply was made from.
pub(crate) fn served_digest(response: &Response<Body>) -> Option<&str> {
    response.headers().get(DIGEST)?.to_str().ok()
}

async fn refusal(response: Response<Body>) -> Error {
    let status = response.status();
    let start = response.into_body().try_next().await.ok().flatten().unwrap_or_default();
    let text = String::from_utf8_lossy(&start);
    let message = text.trim().chars().take_while(|c| !c.is_control()).take(MAX_MESSAGE_CHARS).collect();
    Error::Refused { status, message }
}

fn unless_stalled(body: Body, limit: Duration) -> Body {
    let next = move |mut body: Body| async move {
        let chunk =
            tokio::time::timeout(limit, body.try_next()).await.map_err(|_| Error::Timeout(limit))??;
        Ok(chunk.map(|chunk| (chunk, body)))
    };
    stream::try_unfold(body, next).boxed()
}
