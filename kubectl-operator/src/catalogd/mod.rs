//! Reaches catalogd from outside the cluster, by the first route that works.

mod cache;
mod credentials;
mod download;
mod link;

use std::collections::HashMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use http::header::RETRY_AFTER;
use http::{HeaderName, HeaderValue, Request, Response};
use itertools::Itertools;
use olm_api::ClusterCatalog;
use olm_catalog_client::{Body, Client, Error, Options};
use parking_lot::Mutex;
use url::Url;

pub use self::credentials::Credentials;
use self::link::{Link, Service};
use crate::connection::{Flags, explain, is_in_pod};

/// A route that has been silent for this long gets the next one as a rival.
const HEAD_START: Duration = Duration::from_millis(400);
const ROUTE_TIMEOUT: Duration = Duration::from_secs(20);
const LOADING_TIME: Duration = Duration::from_secs(30);
const DIGEST: HeaderName = HeaderName::from_static("x-catalogd-digest");

/// The ways to catalogd, in the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Route {
    /// The addresses in a catalog's status.urls.external
    External,
    /// Its status.urls.base, where this machine can resolve that
    Direct,
    /// A port-forward to a ready pod
    PortForward,
    /// The API server's service proxy
    Proxy,
}

/// Carries requests that are addressed to `status.urls.base`.
pub struct Gateway {
    pub credentials: Credentials,
    kube: kube::Client,
    flags: Flags,
    cache: Option<PathBuf>,
    server: String,
    /// What stands before `/catalogs/` in the external addresses.
    external: Mutex<Vec<String>>,
    /// The content that each catalog's status announces.
    digests: Mutex<HashMap<String, String>>,
    /// Locked while routes are tried, so that concurrent requests share the winner.
    link: tokio::sync::Mutex<Option<Link>>,
}

impl Gateway {
    pub fn new(kube: kube::Client, server: &str, flags: &Flags) -> Self {
        Self {
            credentials: Credentials::new(kube.clone(), flags),
            kube,
            flags: flags.clone(),
            cache: flags.cache().map(|directory| directory.join("catalogs")),
            server: server.to_owned(),
            external: Mutex::default(),
            digests: Mutex::default(),
            link: tokio::sync::Mutex::default(),
        }
    }

    pub fn client(self: &Arc<Self>) -> Client {
        let gateway = self.clone();
        let transport = move |request| {
            let gateway = gateway.clone();
            async move { gateway.cached(request).await.map_err(|error| Error::Transport(explain(&error))) }
                .boxed()
        };
        Client::new(Options {
            transport: Some(Arc::new(transport)),
            timeout: 3 * ROUTE_TIMEOUT,
            ..Options::default()
        })
    }

    /// Notes where these catalogs say that catalogd is exposed, and what it should serve.
    pub fn learn(&self, catalogs: &[ClusterCatalog]) {
        let urls = catalogs.iter().filter_map(|catalog| catalog.status.as_ref()?.urls.as_ref());
        let external = urls.flat_map(|urls| &urls.external);
        let roots = external.filter_map(|it| Some(it.url.rsplit_once("/catalogs/")?.0.to_owned()));
        *self.external.lock() = roots.unique().collect();
        let digest = |it: &ClusterCatalog| {
            Some((it.metadata.name.clone()?, it.status.as_ref()?.content_digest.clone()?))
        };
        self.digests.lock().extend(catalogs.iter().filter_map(digest));
    }

    /// Where catalogd runs, going by an address of it.
    pub fn service(&self, address: &str) -> Result<Service> {
        Service::at(&Url::parse(address)?, &self.flags)
    }

    /// Sends a request, and again while the replica that answers is still loading what status announces.
    async fn send(&self, request: &Request<Bytes>) -> Result<Response<Body>> {
        let catalog = request.uri().path().split('/').skip_while(|part| *part != "catalogs").nth(1);
        let start = Instant::now();
        loop {
            let response = self.send_once(request).await?;
            let expected = catalog.and_then(|name| self.digests.lock().get(name).cloned());
            let lags = expected
                .zip(response.headers().get(DIGEST))
                .is_some_and(|(expected, served)| *served != expected);
            let is_busy = response.headers().contains_key(RETRY_AFTER);
            if is_busy && start.elapsed() > LOADING_TIME {
                return Err(refusal(response).await);
            }
            // The catalog may as well have moved on since its status was read.
            if !(is_busy || lags && start.elapsed() < LOADING_TIME / 4) {
                return Ok(response);
            }
            tokio::time::sleep(HEAD_START).await;
        }
    }

    /// Takes the route that worked last, and looks for another if that fails.
    async fn send_once(&self, request: &Request<Bytes>) -> Result<Response<Body>> {
        let service = self.service(&request.uri().to_string())?;
        let mut current = self.link.lock().await;
        if let Some(link) = current.clone() {
            drop(current);
            if let Ok(response) = self.exchange(std::future::ready(Ok(link)), &service, request).await {
                return Ok(response.1);
            }
            current = self.link.lock().await;
        }
        *current = None;
        let (link, response) = self.race(&service, request).await?;
        *current = Some(link);
        Ok(response)
    }

    fn candidates(&self, service: &Service) -> Vec<(Route, String)> {
        let external = self.external.lock().clone().into_iter().map(|root| (Route::External, root));
        let resolvable = !service.is_internal || is_in_pod() || self.flags.via == Some(Route::Direct);
        let direct = resolvable.then(|| (Route::Direct, service.origin.clone()));
        let tunnels = [(Route::PortForward, "port-forward".into()), (Route::Proxy, "service proxy".into())];
        let all = external.chain(direct).chain(tunnels);
        all.filter(|(route, _)| self.flags.via.is_none_or(|only| only == *route)).collect()
    }

    async fn race(&self, service: &Service, request: &Request<Bytes>) -> Result<(Link, Response<Body>)> {
        let candidates = self.candidates(service);
        ensure!(!candidates.is_empty(), "catalogd is not exposed: no catalog has status.urls.external");
        let attempt = |place: usize| {
            let (route, root) = &candidates[place];
            self.exchange(self.open(*route, root, service), service, request)
                .map(move |result| (place, result))
        };
        let (mut running, mut failures) = (FuturesUnordered::new(), Vec::new());
        let mut waiting = 0..candidates.len();
        while failures.len() < candidates.len() {
            running.extend(waiting.next().map(attempt));
            match tokio::time::timeout(HEAD_START, running.next()).await {
                Ok(Some((_, Ok(won)))) => return Ok(won),
                Ok(Some((place, Err(error)))) => failures.push((place, explain(&error))),
                Ok(None) | Err(_) => {}
            }
        }
        // Without a token no route has a chance, and saying so once is enough.
        self.credentials.token(&service.namespace).await?;
        let mut message = "no route to catalogd works:".to_owned();
        for (place, cause) in failures.into_iter().sorted() {
            write!(message, "\n  {}: {cause}", candidates[place].1)?;
        }
        Err(anyhow!(message))
    }

    async fn open(&self, route: Route, root: &str, service: &Service) -> Result<Link> {
        let authorities = self.credentials.authorities(&service.namespace);
        match route {
            // An ingress may well have a public certificate, so the cluster's CA is optional here.
            Route::External | Route::Direct => match authorities.await {
                Err(error) if self.flags.catalogd_ca.is_some() => Err(error),
                authorities => Link::https(root, &authorities.unwrap_or_default()),
            },
            Route::PortForward => Link::port_forward(&self.kube, service, authorities).await,
            Route::Proxy => Ok(Link::proxy(&self.kube, service)),
        }
    }

    /// Succeeds only if catalogd itself answers the request.
    async fn exchange(
        &self,
        link: impl Future<Output = Result<Link>>,
        service: &Service,
        request: &Request<Bytes>,
    ) -> Result<(Link, Response<Body>)> {
        let exchange = async {
            let (link, token) = tokio::try_join!(link, self.credentials.token(&service.namespace))?;
            let mut token = HeaderValue::try_from(token)?;
            token.set_sensitive(true);
            let mut request = request.clone();
            // The API server's proxy would drop `Authorization`.
            request.headers_mut().insert("x-catalogd-token", token);
            let response = link.send(request).await?;
            let is_catalogds = [DIGEST, RETRY_AFTER].iter().any(|name| response.headers().contains_key(name));
            if response.status().is_success() || is_catalogds {
                return Ok((link, response));
            }
            Err(refusal(response).await)
        };
        let timed = tokio::time::timeout(ROUTE_TIMEOUT, exchange).await;
        timed.ok().with_context(|| format!("no answer within {ROUTE_TIMEOUT:?}"))?
    }
}

/// What catalogd, or something on the way to it, has said.
async fn refusal(response: Response<Body>) -> anyhow::Error {
    let status = response.status();
    let body = response.into_body().next().await.and_then(Result::ok).unwrap_or_default();
    match serde_json::from_slice::<kube::core::Status>(&body) {
        Ok(refusal) if !refusal.message.is_empty() => anyhow!(refusal.message),
        _ => anyhow!("{status}: {:.300}", String::from_utf8_lossy(&body).lines().next().unwrap_or_default()),
    }
}
