//! Downloads a whole catalog into the cache, and goes on from where a broken download stopped.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures::TryStreamExt;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, ETAG, IF_RANGE, RANGE};
use http::{Request, StatusCode};
use olm_api::ClusterCatalog;
use sha2::{Digest, Sha256};
use tokio::task::block_in_place;

use super::{Gateway, cache};

const ATTEMPTS: usize = 5;
const STALL: Duration = Duration::from_secs(30);
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

impl Gateway {
    /// The catalog's JSON lines, checked against its digest. `report` is told the bytes so far and in all.
    pub async fn download(
        &self,
        catalog: &ClusterCatalog,
        report: impl Fn(u64, u64),
    ) -> Result<Box<dyn BufRead + Send>> {
        let status = catalog.status.as_ref();
        let base = status.and_then(|status| status.urls.as_ref()).context("it is not being served")?;
        let address = format!("{}/api/v1/all", base.base);
        let path =
            self.entry(&address).context("there is no cache folder: set --cache-dir")?.with_extension("all");
        cache::prepare(&path)?;
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.read(true).write(true).create(true).truncate(false).open(&path)?;
        block_in_place(|| file.lock())?;
        let mut failure = None;
        for _ in 0..ATTEMPTS {
            match self.resume(&address, &mut file, &path.with_extension("etag"), &report).await? {
                Ok(digest) if block_in_place(|| digest_of(&file)).is_ok_and(|found| found == digest) => {
                    return Ok(plain(file)?);
                }
                Ok(_) => {
                    file.set_len(0)?;
                    failure = Some("what arrived does not match the catalog's digest".into());
                }
                Err(cause) => failure = Some(cause),
            }
        }
        bail!(
            "the download broke {ATTEMPTS} times, and will resume next time: {}",
            failure.unwrap_or_default()
        )
    }

    /// Gives the digest that the complete file should have, or why the transfer broke.
    async fn resume(
        &self,
        address: &str,
        file: &mut File,
        etag_file: &Path,
        report: &impl Fn(u64, u64),
    ) -> Result<Result<String, String>> {
        let mut have = file.seek(io::SeekFrom::End(0))?;
        let mut request = Request::get(address).header(ACCEPT_ENCODING, "zstd");
        if let Some(etag) = fs::read_to_string(etag_file).ok().filter(|_| have > 0) {
            request = request.header(IF_RANGE, etag).header(RANGE, format!("bytes={have}-"));
        }
        let (parts, mut body) = self.send(&request.body(Bytes::new())?).await?.into_parts();
        let header = |name: &str| parts.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let digest = header("x-catalogd-digest").to_owned();
        match parts.status {
            // The range begins at the end, so the file is complete and current.
            StatusCode::RANGE_NOT_SATISFIABLE => return Ok(Ok(digest)),
            StatusCode::PARTIAL_CONTENT => {}
            StatusCode::OK => {
                file.set_len(0)?;
                have = file.seek(io::SeekFrom::Start(0))?;
                fs::write(etag_file, header(ETAG.as_str()))?;
            }
            status => bail!("catalogd answered {status}"),
        }
        let total = have + header(CONTENT_LENGTH.as_str()).parse().unwrap_or(0);
        loop {
            match tokio::time::timeout(STALL, body.try_next()).await {
                Ok(Ok(Some(chunk))) => {
                    block_in_place(|| file.write_all(&chunk))?;
                    have += chunk.len() as u64;
                    report(have, total);
                }
                Ok(Ok(None)) => return Ok(Ok(digest)),
                Ok(Err(error)) => return Ok(Err(error.to_string())),
                Err(_) => return Ok(Err(format!("nothing arrived for {STALL:?}"))),
            }
        }
    }
}

/// catalogd compresses all but the smallest catalogs.
fn plain(mut file: File) -> io::Result<Box<dyn BufRead + Send>> {
    file.rewind()?;
    let mut reader = BufReader::new(file);
    Ok(match reader.fill_buf()?.starts_with(&ZSTD_MAGIC) {
        true => Box::new(BufReader::with_capacity(1 << 18, zstd::Decoder::with_buffer(reader)?)),
        false => Box::new(reader),
    })
}

fn digest_of(file: &File) -> io::Result<String> {
    let (mut reader, mut hash, mut buffer) = (plain(file.try_clone()?)?, Sha256::new(), vec![0; 1 << 18]);
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(format!("sha256:{}", hex::encode(hash.finalize()))),
            length => hash.update(&buffer[..length]),
        }
    }
}
