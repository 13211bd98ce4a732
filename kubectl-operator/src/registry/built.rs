//! Builds an image of one layer and no base, whose digest depends only on its files and labels.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufWriter, Read, Seek, Write};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use olm_image::{Digest, Files, ImageRef};
use serde_json::json;
use sha2::{Digest as _, Sha256};
use tar::{EntryType, Header};
use tempfile::TempDir;

use super::manifest::{CONFIG, Manifest, entry};
use super::{Layout, Place, Store};

const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

/// An image in a temporary folder.
pub struct Built {
    store: Store,
    image: ImageRef,
    _folder: TempDir,
}

impl Built {
    pub fn of(files: &Files, labels: BTreeMap<String, String>) -> Result<Self> {
        let files =
            files.iter().map(|(path, bytes)| Ok((path.clone(), bytes.len() as u64, bytes.as_slice())));
        Self::streamed(files, labels)
    }

    /// Takes each file's path, size and content, which must come in the same order every time.
    pub fn streamed(
        files: impl IntoIterator<Item = Result<(String, u64, impl Read)>>,
        labels: BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut plain =
            Hashing::new(GzEncoder::new(Hashing::new(tempfile::tempfile()?), Compression::default()));
        write_tar(BufWriter::with_capacity(256 << 10, &mut plain), files)?;
        let diff_id = plain.digest()?;
        let compressed = plain.inner.finish()?;
        let (digest, mut stored) = (compressed.digest()?, compressed.inner);
        let layer = json!({"mediaType": LAYER, "digest": digest.as_str(), "size": stored.stream_position()?});
        // Nothing in it runs, but the format asks for a platform.
        let config = json!({
            "architecture": "amd64",
            "config": {"Labels": labels},
            "os": "linux",
            "rootfs": {"diff_ids": [diff_id.as_str()], "type": "layers"},
        });
        let config = config.to_string().into_bytes();
        let manifest = Manifest::image(entry(CONFIG, &config), vec![layer]);

        let folder = tempfile::tempdir()?;
        let layout = Layout::open_or_create(folder.path())?;
        stored.rewind()?;
        layout.put(&digest, stored)?;
        layout.put(&Digest::of(&config), &config[..])?;
        layout.put(&manifest.digest, &manifest.bytes[..])?;
        let image = format!("localhost/built@{}", manifest.digest).parse()?;
        Ok(Self { store: Store::Layout(layout.into()), image, _folder: folder })
    }

    pub fn place(&self) -> Place<'_> {
        Place { store: &self.store, image: &self.image }
    }
}

fn write_tar(
    out: impl Write,
    files: impl IntoIterator<Item = Result<(String, u64, impl Read)>>,
) -> Result<()> {
    let (mut tar, mut folders) = (tar::Builder::new(out), HashSet::new());
    for file in files {
        let (path, size, content) = file?;
        ensure!(
            !path.split('/').any(|part| part.starts_with(".wh.")),
            "{path}: in an image, .wh. marks a deletion"
        );
        for folder in path.match_indices('/').map(|(end, _)| &path[..=end]) {
            if folders.insert(folder.to_owned()) {
                tar.append_data(&mut header(EntryType::Directory, 0o755, 0), folder, io::empty())?;
            }
        }
        let mut content = content.take(size);
        let added = tar.append_data(&mut header(EntryType::Regular, 0o644, size), &path, &mut content);
        added.with_context(|| format!("cannot add {path} to the image"))?;
        ensure!(content.limit() == 0, "{path} changed while it was read");
    }
    Ok(tar.into_inner()?.flush()?)
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

struct Hashing<W> {
    inner: W,
    hash: Sha256,
}

impl<W> Hashing<W> {
    fn new(inner: W) -> Self {
        Self { inner, hash: Sha256::new() }
    }

    fn digest(&self) -> Result<Digest> {
        Ok(format!("sha256:{}", hex::encode(self.hash.clone().finalize())).parse()?)
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        self.hash.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
