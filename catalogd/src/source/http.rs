//! A catalog at a URL: one file or a tarball, downloaded only when it has changed.

use std::{
    fs::File,
    io::{BufReader, Read, Seek},
    num::NonZeroUsize,
    path::PathBuf,
};

use http::{HeaderMap, StatusCode, header};
use lru::LruCache;
use olm_image::PullerOptions;
use olm_net::tls::{self, Trust};
use parking_lot::Mutex;
use reqwest::{Client, Response, redirect};
use tokio::{io::AsyncWriteExt, task::spawn_blocking};
use url::Url;

use super::{Opened, link_local};
use crate::{
    failure::Failure,
    ingest::Intake,
    store::{CHUNK, Digest},
};

const MAX_REDIRECTS: usize = 10;
const REMEMBERED_URLS: NonZeroUsize = NonZeroUsize::new(256).expect("not zero");
/// Where a tar header says `ustar`.
const TAR_MAGIC: std::ops::Range<usize> = 257..262;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Download {
    pub url: Url,
    pub checksum: Option<Digest>,
}

pub(super) struct Downloader {
    options: PullerOptions,
    scratch: PathBuf,
    max_bytes: u64,
    /// What each URL last gave, and the headers that ask whether it still does.
    seen: Mutex<LruCache<Url, (Digest, HeaderMap)>>,
}

impl Downloader {
    pub fn new(options: PullerOptions, scratch: PathBuf, max_bytes: u64) -> Self {
        Self { options, scratch, max_bytes, seen: Mutex::new(LruCache::sparse(REMEMBERED_URLS)) }
    }

    /// The digest of what is at the URL, and those bytes unless that digest `is_known`.
    pub async fn fetch(
        &self,
        Download { url, checksum }: &Download,
        is_known: impl Fn(Digest) -> bool,
    ) -> Result<(Digest, Option<File>), Failure> {
        if let Some(checksum) = checksum.filter(|checksum| is_known(*checksum)) {
            return Ok((checksum, None));
        }
        let seen = self.seen.lock().get(url).cloned();
        let (last, conditions) = seen.filter(|(digest, _)| checksum.is_none() && is_known(*digest)).unzip();
        let response = self.get(url, conditions.unwrap_or_default()).await?;
        match (response.status(), last) {
            (StatusCode::NOT_MODIFIED, Some(digest)) => return Ok((digest, None)),
            (StatusCode::OK, _) => {}
            (status, _) => return Err(failed(url, format_args!("the server answered {status}"))),
        }
        let validators =
            [(header::ETAG, header::IF_NONE_MATCH), (header::LAST_MODIFIED, header::IF_MODIFIED_SINCE)];
        let conditions = (validators.into_iter())
            .filter_map(|(given, asked)| Some((asked, response.headers().get(given)?.clone())))
            .collect();
        let (digest, file) = self.save(url, response).await?;
        if let Some(checksum) = checksum.filter(|checksum| *checksum != digest) {
            return Err(failed(
                url,
                format_args!("its checksum is {digest}, but the spec asks for {checksum}"),
            ));
        }
        self.seen.lock().put(url.clone(), (digest, conditions));
        Ok((digest, Some(file)))
    }

    /// Redirects are followed here, so that each address is checked before it is asked.
    async fn get(&self, first: &Url, conditions: HeaderMap) -> Result<Response, Failure> {
        let options = self.options.clone();
        let (client, mut url) = (spawn_blocking(move || client(&options)).await??, first.clone());
        for _ in 0..=MAX_REDIRECTS {
            link_local::check(&url).await.map_err(|forbidden| failed(first, forbidden))?;
            let response = client.get(url.clone()).headers(conditions.clone()).send().await;
            let response = response.map_err(|error| interrupted(first, error))?;
            match olm_image::redirect_of(&response) {
                Some(next) if ["https", url.scheme()].contains(&next.scheme()) => url = next,
                Some(_) => return Err(failed(first, "it redirects to a URL that is not HTTPS")),
                None => return Ok(response),
            }
        }
        Err(failed(first, format_args!("it redirects more than {MAX_REDIRECTS} times")))
    }

    async fn save(&self, url: &Url, mut response: Response) -> Result<(Digest, File), Failure> {
        let within_limit = |bytes| match bytes > self.max_bytes {
            true => Err(Failure::past_limit("the download", self.max_bytes, "max-catalog-size")),
            false => Ok(()),
        };
        within_limit(response.content_length().unwrap_or(0))?;
        let scratch = self.scratch.clone();
        let create = move || std::fs::create_dir_all(&scratch).and_then(|()| tempfile::tempfile_in(scratch));
        let file = spawn_blocking(create).await?.map_err(Failure::of_disk)?;
        let (mut file, mut length) = (tokio::fs::File::from(file), 0);
        while let Some(chunk) = response.chunk().await.map_err(|error| interrupted(url, error))? {
            length += chunk.len() as u64;
            within_limit(length)?;
            file.write_all(&chunk).await.map_err(Failure::of_disk)?;
        }
        file.flush().await.map_err(Failure::of_disk)?;
        let mut file = file.into_std().await;
        let hash = move || file.rewind().and_then(|()| Digest::of_stream(&file)).map(|digest| (digest, file));
        Ok(spawn_blocking(hash).await??)
    }
}

/// Goes by the bytes, so that the same digest means the same catalog under any URL.
pub(super) fn open(mut file: File) -> Opened {
    let feed = move |intake: &mut Intake| {
        file.rewind()?;
        let (mut plain, mut start) =
            (olm_image::decompress(BufReader::with_capacity(CHUNK, file))?, Vec::new());
        plain.by_ref().take(TAR_MAGIC.end as u64 + 1).read_to_end(&mut start)?;
        // Text may spell the magic by chance, but holds no NUL.
        let is_tar = start.get(TAR_MAGIC) == Some(b"ustar") && start.contains(&0);
        let whole = start.as_slice().chain(plain);
        if is_tar { intake.layer(whole) } else { intake.stream("the download".into(), whole) }
    };
    Opened { directory: String::new(), feed: Box::new(feed) }
}

/// Made for each download, so that it has the certificates of the moment. Blocks.
fn client(options: &PullerOptions) -> Result<Client, Failure> {
    let roots = options.ca_dir.as_deref().map(olm_image::roots_in).transpose();
    let roots = roots.map_err(|cause| Failure::Transient(cause.to_string()))?.unwrap_or_default();
    let unusable = |error: &dyn std::error::Error| {
        Failure::Transient(format!("cannot set up TLS: {}", olm_service::chain(error)))
    };
    Client::builder()
        .user_agent(concat!("olm-rs/", env!("CARGO_PKG_VERSION")))
        .tls_backend_preconfigured(tls::client(Trust::SystemAnd(roots), None).map_err(|it| unusable(&it))?)
        .proxy(olm_net::proxy::from_env())
        .dns_resolver(link_local::Resolver)
        .redirect(redirect::Policy::none())
        .connect_timeout(options.connect_timeout)
        .read_timeout(options.stall_timeout)
        .build()
        .map_err(|error| unusable(&error))
}

fn interrupted(url: &Url, error: reqwest::Error) -> Failure {
    failed(url, olm_service::chain(&error.without_url()))
}

/// The query is left out, since it may hold a signature.
fn failed(url: &Url, why: impl std::fmt::Display) -> Failure {
    Failure::Transient(format!("cannot download {}: {why}", &url[..url::Position::AfterPath]))
}
