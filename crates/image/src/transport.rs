//! HTTP to registries: certificates that reload, the environment's proxy, and redirects that leak nothing.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

use lru::LruCache;
use parking_lot::Mutex;
use reqwest::{
    Certificate, Client, Identity, Method, Request, Response, Url,
    header::{AUTHORIZATION, LOCATION},
    redirect,
};

use crate::{
    Cause, PullerOptions,
    error::chain,
    puller::PULLS_PER_REGISTRY,
    settings::{self, unusable},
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
        Err(Cause::Refused(format!("with more than {MAX_REDIRECTS} redirects")))
    }

    /// Blocks.
    fn client(&self, host: &str, insecure: bool) -> Result<Client, Cause> {
        let trust = Trust { insecure, ..Trust::read(&self.options, host)? };
        let mut clients = self.clients.lock();
        clients.try_get_or_insert(trust.clone(), || self.build(&trust)).cloned()
    }

    fn build(&self, trust: &Trust) -> Result<Client, Cause> {
        let roots = trust.certificates()?;
        if let Some(directory) =
            self.options.ca_dir.as_ref().filter(|_| roots.is_empty() && trust.identity.is_none())
        {
            return Err(unusable(directory, &"no *.crt file there holds a PEM certificate"));
        }
        let mut builder = Client::builder()
            .user_agent(concat!("olm-rs/", env!("CARGO_PKG_VERSION")))
            .tls_certs_merge(roots)
            .tls_danger_accept_invalid_certs(trust.insecure)
            .redirect(redirect::Policy::none())
            // On one HTTP/2 connection, layers whose readers are busy would use up the others' window.
            .http1_only()
            .pool_max_idle_per_host(PULLS_PER_REGISTRY)
            .connect_timeout(self.options.connect_timeout)
            .read_timeout(self.options.stall_timeout);
        if let Some((path, pem)) = &trust.identity {
            builder = builder.identity(Identity::from_pem(pem).map_err(|e| unusable(path, &chain(&e)))?);
        }
        builder.build().map_err(|error| Cause::Settings(format!("cannot set up TLS: {}", chain(&error))))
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

    fn certificates(&self) -> Result<Vec<Certificate>, Cause> {
        let mut all = Vec::new();
        for (path, pem) in &self.roots {
            let bundle = Certificate::from_pem_bundle(crate::without_bom(pem));
            all.extend(bundle.map_err(|error| unusable(path, &chain(&error)))?);
        }
        Ok(all)
    }
}

/// The certificates in a directory's `*.crt` files, for a client of something other than a registry. Blocks.
pub fn roots_in(directory: &Path) -> Result<Vec<Certificate>, Cause> {
    Trust::roots_in(directory)?.certificates()
}

/// Where a response redirects to, less any user name and password.
pub fn redirect_of(response: &Response) -> Option<Url> {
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
