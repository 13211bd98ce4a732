//! A catalog at a URL: one file, a tarball or a Helm repository's index, downloaded only when it has changed.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek},
    num::NonZeroUsize,
    path::PathBuf,
};

use http::{HeaderMap, StatusCode, header};
use lru::LruCache;
use olm_fbc::helm;
use olm_image::{Cause, Puller, WebLogin};
use parking_lot::Mutex;
use reqwest::Response;
use tokio::{io::AsyncWriteExt, task::spawn_blocking};
use url::Url;

use super::{Opened, charts};
use crate::{
    failure::Failure,
    ingest::Intake,
    store::{CHUNK, Digest},
};

const REMEMBERED_URLS: NonZeroUsize = NonZeroUsize::new(256).expect("not zero");
/// Where a tar header says `ustar`.
const TAR_MAGIC: std::ops::Range<usize> = 257..262;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Download {
    pub url: Url,
    pub checksum: Option<Digest>,
}

pub(super) struct Downloader {
    puller: Puller,
    scratch: PathBuf,
    max_bytes: u64,
    /// What each URL last gave, and the headers that ask whether it still does.
    seen: Mutex<LruCache<Url, (Digest, HeaderMap)>>,
}

impl Downloader {
    pub fn new(puller: Puller, scratch: PathBuf, max_bytes: u64) -> Self {
        Self { puller, scratch, max_bytes, seen: Mutex::new(LruCache::sparse(REMEMBERED_URLS)) }
    }

    /// The digest of what is at the URL, and those bytes unless that digest `is_known`.
    pub async fn fetch(
        &self,
        Download { url, checksum }: &Download,
        login: Option<&WebLogin>,
        is_known: impl Fn(Digest) -> bool,
    ) -> Result<(Digest, Option<File>), Failure> {
        if let Some(checksum) = checksum.filter(|checksum| is_known(*checksum)) {
            return Ok((checksum, None));
        }
        let seen = self.seen.lock().get(url).cloned();
        let (last, conditions) = seen.filter(|(digest, _)| checksum.is_none() && is_known(*digest)).unzip();
        let response = self.puller.get(url, login, conditions.unwrap_or_default()).await?;
        match (response.status(), last) {
            (StatusCode::NOT_MODIFIED, Some(digest)) => return Ok((digest, None)),
            (StatusCode::OK, _) => {}
            (status, _) => {
                return Err(failed(url, Cause::Transport(format!("the server answered {status}"))));
            }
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
                Cause::Transport(format!("its checksum is {digest}, but the spec asks for {checksum}")),
            ));
        }
        self.seen.lock().put(url.clone(), (digest, conditions));
        Ok((digest, Some(file)))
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
        while let Some(chunk) = response.chunk().await.map_err(|error| failed(url, error.into()))? {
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

/// Goes by the bytes, so that the same digest means the same catalog under any URL, unless it is an index.
pub(super) fn open(mut file: File, url: Url) -> Opened {
    let feed = move |intake: &mut Intake| {
        let (start, rest) = opening(&mut file)?;
        // Text may spell the magic by chance, but holds no NUL.
        let is_tar = start.get(TAR_MAGIC) == Some(b"ustar") && start.contains(&0);
        let whole = start.as_slice().chain(rest);
        if is_tar {
            intake.layer(whole)
        } else if helm::is_index(&start) {
            charts::feed_index(whole, &url, intake)
        } else {
            intake.stream("the download".into(), whole)
        }
    };
    Opened { directory: String::new(), feed: Box::new(feed) }
}

/// Whether a file is the index of a Helm repository. Blocks.
pub(super) fn is_index(file: &mut File) -> bool {
    opening(file).is_ok_and(|(start, _)| !start.contains(&0) && helm::is_index(&start))
}

/// The first bytes of a file that may be compressed, and the rest.
fn opening(file: &mut File) -> io::Result<(Vec<u8>, impl Read)> {
    file.rewind()?;
    let (mut plain, mut start) = (olm_image::decompress(BufReader::with_capacity(CHUNK, file))?, Vec::new());
    plain.by_ref().take(helm::OPENING_BYTES as u64).read_to_end(&mut start)?;
    Ok((start, plain))
}

fn failed(url: &Url, cause: Cause) -> Failure {
    Failure::Transient(olm_image::Error::of_download(url, cause).to_string())
}
