//! HTTP to registries: certificates that reload, the environment's proxy, and redirects that leak nothing.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

use lru::LruCache;
use olm_net::tls;
use parking_lot::Mutex;
use reqwest::{
    Client, Method, Request, Response, Url,
    header::{AUTHORIZATION, LOCATION},
    redirect,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use crate::{
    error::{Cause, chain},
    link_local,
    settings::{self, PULLS_PER_REGISTRY, PullerOptions, unusable, without_bom},
};

const MAX_REDIRECTS: usize = 10;
const CACHED_CLIENTS: NonZeroUsize = NonZeroUsize::new(16).expect("it is not zero");

/// A client for each set of certificates, so that new ones mean new connections.
#[derive(Clone)]
pub(crate) struct Transport {
    options: Arc<PullerOptions>,
    clients: Arc<Mutex<LruCache<Trust, Client>>>,
}

/// PEM texts.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Trust {
    roots: Vec<(PathBuf, Vec<u8>)>,
    identity: Option<(PathBuf, Vec<u8>)>,
    insecure: bool,
    /// For web servers, whose addresses are screened.
    is_web: bool,
}

/// A reply, and whether it came from where the request was sent.
pub(crate) struct Reply {
    pub(crate) response: Response,
    pub(crate) at_home: bool,
}

impl Transport {
    pub(crate) fn new(options: Arc<PullerOptions>) -> Result<Self, Cause> {
        let transport = Self { options, clients: Arc::new(Mutex::new(LruCache::new(CACHED_CLIENTS))) };
        if transport.options.ca_dir.is_some() {
            transport.client("", false)?;
        }
        Ok(transport)
    }

    /// Follows redirects of `GET` and `HEAD`. The inner error is the network's.
    ///
    /// reqwest would follow them too, but with the first host's client certificate, and with any body.
    pub(crate) async fn send(
        &self,
        mut request: Request,
        insecure: bool,
    ) -> Result<reqwest::Result<Reply>, Cause> {
        let (home, mut at_home) = (request.url().origin(), true);
        for _ in 0..=MAX_REDIRECTS {
            if request.url().scheme() != "https" && !insecure {
                let host = request.url().host_str().unwrap_or_default();
                return Err(Cause::Transport(format!("refusing to go to {host} without TLS")));
            }
            let (transport, host) = (self.clone(), host_and_port(request.url()));
            let client = settings::load(move || transport.client(&host, insecure)).await?;
            let next = request.try_clone().filter(|it| [Method::GET, Method::HEAD].contains(it.method()));
            let response = match client.execute(request).await {
                Ok(response) => response,
                Err(error) => return Ok(Err(error)),
            };
            let Some((next, url)) = next.zip(redirect_of(&response)) else {
                return Ok(Ok(Reply { response, at_home }));
            };
            request = next;
            if url.origin() != home {
                at_home = false;
                request.headers_mut().remove(AUTHORIZATION);
            }
            *request.url_mut() = url;
        }
        Err(Cause::Protocol(format!("with more than {MAX_REDIRECTS} redirects")))
    }

    /// For what is no registry. It gets no client certificate.
    pub(crate) async fn web_client(&self) -> Result<Client, Cause> {
        let transport = self.clone();
        settings::load(move || {
            let roots = transport.options.ca_dir.as_deref().map(Trust::roots_in).transpose()?;
            let trust = Trust { is_web: true, ..roots.unwrap_or_default() };
            transport.clients.lock().try_get_or_insert(trust.clone(), || transport.build(&trust)).cloned()
        })
        .await
    }

    /// Blocks.
    fn client(&self, host: &str, insecure: bool) -> Result<Client, Cause> {
        let trust = Trust { insecure, ..Trust::read(&self.options, host)? };
        let mut clients = self.clients.lock();
        clients.try_get_or_insert(trust.clone(), || self.build(&trust)).cloned()
    }

    fn build(&self, trust: &Trust) -> Result<Client, Cause> {
        let roots = trust.certificates()?;
        if let Some(directory) = self
            .options
            .ca_dir
            .as_ref()
            .filter(|_| roots.is_empty() && trust.identity.is_none() && !trust.is_web)
        {
            return Err(unusable(directory, &"no *.crt file there holds a PEM certificate"));
        }
        let servers = if trust.insecure { tls::Trust::Anyone } else { tls::Trust::SystemAnd(roots) };
        let failed =
            |error: &dyn std::error::Error| Cause::Settings(format!("cannot set up TLS: {}", chain(error)));
        let builder = Client::builder();
        let builder = if trust.is_web { builder.dns_resolver(link_local::Resolver) } else { builder };
        builder
            .user_agent(concat!("olm-rs/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(tls::client(servers, trust.identity()?).map_err(|it| failed(&it))?)
            .proxy(olm_net::proxy::from_env())
            .redirect(redirect::Policy::none())
            // On one HTTP/2 connection, layers whose readers are busy would use up the others' window.
            .http1_only()
            .pool_max_idle_per_host(PULLS_PER_REGISTRY)
            .connect_timeout(self.options.connect_timeout)
            .read_timeout(self.options.stall_timeout)
            .build()
            .map_err(|error| failed(&error))
    }
}

impl Trust {
    fn read(options: &PullerOptions, host: &str) -> Result<Self, Cause> {
        let own = || options.certs_dirs.iter().map(|all| all.join(host)).find(|it| it.is_dir());
        let Some(directory) = options.ca_dir.clone().or_else(own) else { return Ok(Self::default()) };
        let pairs = settings::listing(&directory, "cert")?;
        let named = pairs.iter().find(|path| path.file_stem() == host.split(':').next().map(AsRef::as_ref));
        let pair = |path: &PathBuf| {
            let both = [settings::read(path)?, settings::read(&path.with_extension("key"))?];
            Ok::<_, Cause>((path.clone(), both.join(&b'\n')))
        };
        let identity = named.or(pairs.first()).map(pair).transpose()?;
        Ok(Self { identity, ..Self::roots_in(&directory)? })
    }

    fn roots_in(directory: &Path) -> Result<Self, Cause> {
        let files = settings::listing(directory, "crt")?.into_iter();
        let roots =
            files.map(|path| settings::read(&path).map(|pem| (path, pem))).collect::<Result<_, _>>()?;
        Ok(Self { roots, ..Self::default() })
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, Cause> {
        let mut all = Vec::new();
        for (path, pem) in &self.roots {
            all.extend(certificates(path, pem)?);
        }
        Ok(all)
    }

    fn identity(&self) -> Result<Option<tls::Identity>, Cause> {
        let Some((path, pem)) = &self.identity else { return Ok(None) };
        let chain = Some(certificates(path, pem)?).filter(|chain| !chain.is_empty());
        let pair = chain.zip(PrivateKeyDer::from_pem_slice(pem).ok());
        pair.map(Some)
            .ok_or_else(|| unusable(path, &"it needs a PEM certificate, and its *.key a private key"))
    }
}

fn certificates(path: &Path, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Cause> {
    let all = CertificateDer::pem_slice_iter(without_bom(pem)).collect::<Result<_, _>>();
    all.map_err(|error| unusable(path, &error))
}

/// Where a response redirects to, less any user name and password.
pub(crate) fn redirect_of(response: &Response) -> Option<Url> {
    let moved = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
    let location = response.headers().get(LOCATION).filter(|_| moved)?;
    let mut url = response.url().join(location.to_str().ok()?).ok()?;
    url.set_username("").and_then(|()| url.set_password(None)).ok()?;
    Some(url)
}

/// As certs.d names its directories.
fn host_and_port(url: &Url) -> String {
    // A URL's host may be made of dots.
    let host = url.host_str().filter(|host| !host.starts_with('.')).unwrap_or("invalid");
    url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
}
