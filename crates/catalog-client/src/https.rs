//! The default transport: straight to catalogd over TLS, or through the proxy that the environment names.

use std::iter::successors;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt};
use itertools::Itertools;
use reqwest::{Certificate, redirect};
use tokio::sync::Mutex;

use crate::{Body, Error, Transport};

/// A burst of requests reads the CA directory once.
const TRUST_CHECK_INTERVAL: Duration = Duration::from_secs(1);

struct Https {
    ca_dir: Option<PathBuf>,
    current: Mutex<Option<Trusting>>,
}

/// A connection pool, and the PEM files that it was built from.
struct Trusting {
    client: reqwest::Client,
    files: Option<Vec<Vec<u8>>>,
    checked: Instant,
}

pub(crate) fn transport(ca_dir: Option<PathBuf>) -> Transport {
    let https = Arc::new(Https { ca_dir, current: Mutex::default() });
    Arc::new(move |request| https.clone().send(request).boxed())
}

impl Https {
    async fn send(self: Arc<Self>, request: http::Request<Bytes>) -> Result<http::Response<Body>, Error> {
        let request = request.try_into().map_err(failure)?;
        let mut reply = self.client().await?.execute(request).await.map_err(failure)?;
        let (status, headers) = (reply.status(), std::mem::take(reply.headers_mut()));
        let mut response = http::Response::new(reply.bytes_stream().map_err(failure).boxed());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }

    async fn client(&self) -> Result<reqwest::Client, Error> {
        let mut current = self.current.lock().await;
        if let Some(fresh) = current.as_ref().filter(|it| it.checked.elapsed() < TRUST_CHECK_INTERVAL) {
            return Ok(fresh.client.clone());
        }
        let (ca_dir, previous) = (self.ca_dir.clone(), current.take());
        let refreshed = tokio::task::spawn_blocking(move || refresh(ca_dir.as_deref(), previous)).await;
        let refreshed = refreshed.map_err(|error| Error::Trust(error.to_string()))??;
        Ok(current.insert(refreshed).client.clone())
    }
}

fn refresh(ca_dir: Option<&Path>, previous: Option<Trusting>) -> Result<Trusting, Error> {
    let unusable =
        |cause: String| Error::Trust(format!("{}: {cause}", ca_dir.unwrap_or(Path::new("")).display()));
    let files = ca_dir.map(read_files).transpose().map_err(|error| unusable(error.to_string()))?;
    if let Some(unchanged) = previous.filter(|previous| previous.files == files) {
        return Ok(Trusting { checked: Instant::now(), ..unchanged });
    }
    // A redirect could lead the token elsewhere.
    let mut builder = reqwest::Client::builder().https_only(true).redirect(redirect::Policy::none());
    if let Some(files) = &files {
        let roots = files.iter().map(|pem| Certificate::from_pem_bundle(pem)).flatten_ok();
        let roots: Vec<_> = roots.try_collect().map_err(|error| unusable(chain(&error)))?;
        if roots.is_empty() {
            return Err(unusable("no file there holds a PEM certificate".into()));
        }
        builder = builder.tls_certs_only(roots);
    }
    let client = builder.build().map_err(|error| Error::Trust(chain(&error)))?;
    Ok(Trusting { client, files, checked: Instant::now() })
}

/// Follows symlinks, of which Kubernetes makes its volumes.
fn read_files(directory: &Path) -> io::Result<Vec<Vec<u8>>> {
    let paths: Vec<_> = fs::read_dir(directory)?.map_ok(|entry| entry.path()).try_collect()?;
    paths.into_iter().filter(|path| path.is_file()).sorted().map(fs::read).collect()
}

fn failure(error: reqwest::Error) -> Error {
    let message = chain(&error);
    // hyper doesn't export the type of its proxy errors. Runbooks written for upstream look for Go's word.
    Error::Transport(message.replace("tunnel error", "proxyconnect"))
}

fn chain(error: &dyn std::error::Error) -> String {
    successors(Some(error), |error| error.source()).join(": ")
}
