//! Files on web servers, such as a repository's index and its charts.

use std::{fmt, str::FromStr};

use bytes::Bytes;
use reqwest::{
    Method, Request, Response, StatusCode, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
};

use crate::{
    Puller,
    cache::Access,
    digest::Digest,
    error::{Cause, Error},
    link_local,
    registry::read_capped,
    transport::redirect_of,
};

const MAX_REDIRECTS: usize = 10;

/// A file's URL. Its digest, if that is known, is written as the fragment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileRef {
    /// Without a fragment.
    pub url: Url,
    /// What the file must hash to.
    pub digest: Option<Digest>,
}

/// The `Authorization` for one server. No other gets it, neither by a link nor by a redirect.
#[derive(Clone)]
pub struct WebLogin {
    server: Url,
    header: HeaderValue,
}

impl WebLogin {
    /// From the keys of a Secret: `username` and `password`, or `token`.
    pub fn new<'a>(server: &Url, key: impl Fn(&str) -> Option<&'a [u8]>) -> Result<Self, &'static str> {
        use base64::prelude::{BASE64_STANDARD, Engine};
        // A file that a Secret was made from ends in a line break.
        let key = |name| key(name).map(<[u8]>::trim_ascii_end);
        let header = match (key("token"), key("username").zip(key("password"))) {
            (Some(token), _) => [b"Bearer ", token].concat(),
            (_, Some((name, password))) => {
                format!("Basic {}", BASE64_STANDARD.encode([name, password].join(&b':'))).into()
            }
            _ => return Err("has neither the keys username and password, nor the key token"),
        };
        let mut header =
            HeaderValue::from_bytes(&header).map_err(|_| "has a token that fits in no header")?;
        header.set_sensitive(true);
        Ok(Self { server: server.clone(), header })
    }

    fn header_for(&self, url: &Url) -> Option<&HeaderValue> {
        (url.origin() == self.server.origin()).then_some(&self.header)
    }
}

impl FromStr for FileRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.ok_or("it is not an http or https URL")?;
        let digest = url.fragment().map(str::parse).transpose().map_err(|error| format!("{error}"))?;
        url.set_fragment(None);
        Ok(Self { url, digest })
    }
}

impl fmt::Display for FileRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)?;
        self.digest.iter().try_for_each(|digest| write!(f, "#{digest}"))
    }
}

impl Puller {
    /// Asks for a URL, and gives a reply of 200 or 304. Each address is screened before it is asked.
    pub async fn get(
        &self,
        url: &Url,
        login: Option<&WebLogin>,
        headers: HeaderMap,
    ) -> Result<Response, Error> {
        let follow = async {
            let mut url = url.clone();
            for _ in 0..=MAX_REDIRECTS {
                link_local::check(&url).await.map_err(|forbidden| Cause::Settings(forbidden.to_string()))?;
                let mut request = Request::new(Method::GET, url.clone());
                *request.headers_mut() = headers.clone();
                let authorization = login.and_then(|login| login.header_for(&url));
                request.headers_mut().extend(authorization.map(|header| (AUTHORIZATION, header.clone())));
                let response = self.fetcher.registries.transport.web_client().await?.execute(request).await?;
                match (redirect_of(&response), response.status()) {
                    (Some(next), _) if ["https", url.scheme()].contains(&next.scheme()) => url = next,
                    (Some(_), _) => {
                        return Err(Cause::Transport("it redirects to a URL that is not HTTPS".into()));
                    }
                    (None, StatusCode::OK | StatusCode::NOT_MODIFIED) => return Ok(response),
                    (None, status) => return Err(Cause::Transport(format!("the server answered {status}"))),
                }
            }
            Err(Cause::Transport(format!("it redirects more than {MAX_REDIRECTS} times")))
        };
        follow.await.map_err(|cause| Error::of_download(url, cause))
    }

    /// A file of at most `limit` bytes. One with a digest is checked, and cached for those with the same login.
    /// `make_room` is told the size before any of it is read.
    pub async fn download<F: Future<Output = ()>>(
        &self,
        FileRef { url, digest }: &FileRef,
        login: Option<&WebLogin>,
        limit: u64,
        make_room: impl FnOnce(u64) -> F,
    ) -> Result<Bytes, Error> {
        let header = login.and_then(|login| login.header_for(url)).map(HeaderValue::as_bytes);
        let access = Access(Digest::of(&[url.as_str().as_bytes(), header.unwrap_or_default()].join(&0)));
        let cache = self.fetcher.cache.as_ref().zip(digest.as_ref());
        if let Some((cache, digest)) = cache
            && let Some(bytes) = cache.get(&access, digest).await
        {
            make_room(bytes.len() as u64).await;
            return Ok(bytes);
        }
        let (response, failed) =
            (self.get(url, login, HeaderMap::new()).await?, |it| Error::of_download(url, it));
        make_room(response.content_length().unwrap_or(limit).min(limit)).await;
        let bytes = read_capped(response, "the file", limit).await.map_err(failed)?;
        digest.iter().try_for_each(|digest| digest.verify(&bytes)).map_err(|it| failed(it.into()))?;
        if let Some((cache, digest)) = cache {
            cache.put(&access, digest, bytes.clone()).await;
        }
        Ok(bytes)
    }
}
