//! Asks for compressed replies, and keeps them on disk to be revalidated by ETag.
//!
//! The cache only ever saves a transfer: an entry that is missing, damaged or can't be written is fetched again.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use http::{HeaderValue, Request, Response, StatusCode};
use olm_catalog_client::Body;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;

use super::Gateway;

const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_AGE: Duration = Duration::from_hours(30 * 24);

/// The first line of an entry. The body follows, as it was sent.
#[derive(Default, Deserialize, Serialize)]
struct Head {
    etag: String,
    media_type: String,
    compressed: bool,
    sha256: String,
}

impl Gateway {
    /// Where a reply from this address is kept.
    pub(super) fn entry(&self, address: &str) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.join(hex::encode(Sha256::digest(format!("{} {address}", self.server)))))
    }

    /// Gives the whole, plain reply.
    pub(super) async fn cached(&self, mut request: Request<Bytes>) -> Result<Response<Body>> {
        let file = self.entry(&request.uri().to_string());
        let known = spawn_blocking({
            let file = file.clone();
            move || load(&file?)
        });
        let known = known.await?;
        let headers = request.headers_mut();
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("zstd"));
        headers.remove(IF_NONE_MATCH);
        if let Some((head, _)) = &known {
            headers.insert(IF_NONE_MATCH, head.etag.parse()?);
        }
        let (mut parts, mut chunks) = self.send(&request).await?.into_parts();
        let mut body = Vec::new();
        while let Some(chunk) = chunks.try_next().await? {
            body.extend(chunk);
            ensure!(body.len() <= MAX_REPLY_BYTES, "the reply is larger than {} MiB", MAX_REPLY_BYTES >> 20);
        }
        let header =
            |name| parts.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default().to_owned();
        let fresh = Head {
            etag: header(ETAG),
            media_type: header(CONTENT_TYPE),
            compressed: header(CONTENT_ENCODING) == "zstd",
            sha256: hex::encode(Sha256::digest(&body)),
        };
        let file = file.filter(|_| parts.status == StatusCode::OK && !fresh.etag.is_empty());
        let (head, body) = match known {
            Some(known) if parts.status == StatusCode::NOT_MODIFIED => {
                parts.status = StatusCode::OK;
                parts.headers.insert(CONTENT_TYPE, known.0.media_type.parse()?);
                known
            }
            _ => (fresh, body),
        };
        let plain = spawn_blocking(move || {
            file.and_then(|file| store(&file, &head, &body).ok());
            if head.compressed { inflate(&body) } else { Ok(body) }
        });
        Ok(Response::from_parts(parts, stream::iter([Ok(plain.await??.into())]).boxed()))
    }
}

/// Stops just past the limit, which the client then reports.
fn inflate(compressed: &[u8]) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    zstd::Decoder::new(compressed)?.take(MAX_REPLY_BYTES as u64 + 1).read_to_end(&mut plain)?;
    Ok(plain)
}

fn load(file: &Path) -> Option<(Head, Vec<u8>)> {
    let mut line = fs::read(file).ok()?;
    let body = line.split_off(line.iter().position(|byte| *byte == b'\n')? + 1);
    let head: Head = serde_json::from_slice(&line).ok()?;
    (head.sha256 == hex::encode(Sha256::digest(&body))).then_some((head, body))
}

fn store(file: &Path, head: &Head, body: &[u8]) -> io::Result<()> {
    let directory = prepare(file)?;
    let mut draft = tempfile::NamedTempFile::new_in(directory)?;
    draft.write_all(&[&serde_json::to_vec(head)?, &b"\n"[..], body].concat())?;
    Ok(draft.persist(file).map(drop)?)
}

/// Makes the entry's folder, and clears it of old entries once in a run.
pub(super) fn prepare(file: &Path) -> io::Result<&Path> {
    static SWEEP: Once = Once::new();
    let directory = file.parent().unwrap_or(file);
    fs::create_dir_all(directory)?;
    SWEEP.call_once(|| {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|it| it.modified()).ok().and_then(|time| time.elapsed().ok());
            if age > Some(MAX_AGE) {
                fs::remove_file(entry.path()).ok();
            }
        }
    });
    Ok(directory)
}
