//! The default transport: straight to catalogd over TLS, or through the proxy that the environment names.

use std::iter::successors;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, io};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use reqwest::redirect;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::sync::Mutex;

use crate::{Body, Error, Options};

/// A burst of requests reads the CA directory once.
const TRUST_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Https {
    options: Arc<Options>,
    current: Mutex<Option<Trusting>>,
    reconnect: AtomicBool,
}

/// A connection pool, and the PEM files that it was built from.
struct Trusting {
    client: reqwest::Client,
    files: Option<Vec<Vec<u8>>>,
    checked: Instant,
}

impl Https {
    pub fn new(options: Arc<Options>) -> Self {
        Self { options, current: Mutex::default(), reconnect: false.into() }
    }

    /// Gives up the open connections within a second. A Service picks a replica only for a new one.
    pub fn reconnect(&self) {
        self.reconnect.store(true, Relaxed);
    }

    pub async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Body>, Error> {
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
        let (options, previous) =
            (self.options.clone(), current.take().filter(|_| !self.reconnect.swap(false, Relaxed)));
        let refreshed = tokio::task::spawn_blocking(move || refresh(&options, previous)).await;
        let refreshed = refreshed.map_err(|error| Error::Trust(error.to_string()))??;
        Ok(current.insert(refreshed).client.clone())
    }
}

fn refresh(options: &Options, previous: Option<Trusting>) -> Result<Trusting, Error> {
    let ca_dir = options.ca_dir.as_deref();
    let unusable =
        |cause: String| Error::Trust(format!("{}: {cause}", ca_dir.unwrap_or(Path::new("")).display()));
    let files = ca_dir.map(read_files).transpose().map_err(|error| unusable(error.to_string()))?;
    if let Some(unchanged) = previous.filter(|previous| previous.files == files) {
        return Ok(Trusting { checked: Instant::now(), ..unchanged });
    }
    let usual = || {
        ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
    };
    let roots = files.as_deref().map(roots).transpose().map_err(unusable)?;
    let tls = options.tls.clone().map_or_else(usual, Ok).and_then(|tls| match roots {
        Some(roots) => Ok(tls.with_root_certificates(roots)),
        None => tls.with_platform_verifier(),
    });
    let mut tls = tls.map_err(|error| Error::Trust(error.to_string()))?.with_no_client_auth();
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    // A redirect could lead the token elsewhere.
    let builder = reqwest::Client::builder().https_only(true).redirect(redirect::Policy::none());
    let builder = builder.proxy(olm_net::proxy::from_env());
    let client =
        builder.tls_backend_preconfigured(tls).build().map_err(|error| Error::Trust(chain(&error)))?;
    Ok(Trusting { client, files, checked: Instant::now() })
}

fn roots(files: &[Vec<u8>]) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    for certificate in files.iter().flat_map(|pem| CertificateDer::pem_slice_iter(pem)) {
        roots.add(certificate.map_err(|error| error.to_string())?).map_err(|error| error.to_string())?;
    }
    if roots.is_empty() { Err("no file there holds a PEM certificate".into()) } else { Ok(roots) }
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
