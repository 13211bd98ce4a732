//! Builds an image of one layer and no base, whose digest depends only on its files and labels.

use std::{
    collections::{BTreeMap, HashSet},
    io::{self, BufWriter, Read, Seek, Write},
};

use aws_lc_rs::digest::{Context, SHA256};
use flate2::{Compression, write::GzEncoder};
use oci_spec::image::MediaType;
use serde_json::{Value, json};
use tar::{EntryType, Header};
use tempfile::TempDir;

use super::{
    layout::Layout,
    store::{Place, Store},
};
use crate::{
    charts,
    digest::Digest,
    files::Files,
    manifest::{Descriptor, Manifest},
    reference::ImageRef,
};

/// An image in a temporary folder.
pub struct Built {
    store: Store,
    image: ImageRef,
    _folder: TempDir,
}

impl Built {
    /// An image of files that are in memory. Blocks.
    pub fn of(files: &Files, labels: BTreeMap<String, String>) -> io::Result<Self> {
        let files =
            files.iter().map(|(path, bytes)| Ok((path.clone(), bytes.len() as u64, bytes.as_slice())));
        Self::streamed(files, labels)
    }

    /// Takes each file's path, size and content, which must come in the same order every time. Blocks.
    pub fn streamed(
        files: impl IntoIterator<Item = io::Result<(String, u64, impl Read)>>,
        labels: BTreeMap<String, String>,
    ) -> io::Result<Self> {
        let mut plain =
            Hashing::new(GzEncoder::new(Hashing::new(tempfile::tempfile()?), Compression::default()));
        write_tar(BufWriter::with_capacity(256 << 10, &mut plain), files)?;
        let diff_id = plain.digest();
        let compressed = plain.inner.finish()?;
        let (digest, mut stored) = (compressed.digest(), compressed.inner);
        let layer = Descriptor { digest, size: stored.stream_position()?, file: None };
        stored.rewind()?;
        // Nothing in it runs, but the format asks for a platform.
        let config = json!({
            "architecture": "amd64",
            "config": {"Labels": labels},
            "os": "linux",
            "rootfs": {"diff_ids": [diff_id.as_str()], "type": "layers"},
        });
        Self::store((&config, MediaType::ImageConfig), (&layer, MediaType::ImageLayerGzip), stored)
    }

    /// A chart's tarball and its Chart.yaml, as `helm push` stores them. Blocks.
    pub fn chart(tarball: &[u8], metadata: &Value) -> io::Result<Self> {
        let layer = (&Descriptor::of_bytes(tarball), charts::CONTENT.into());
        Self::store((metadata, charts::CONFIG.into()), layer, tarball)
    }

    fn store(
        (config, config_type): (&Value, MediaType),
        (layer, layer_type): (&Descriptor, MediaType),
        stored: impl Read,
    ) -> io::Result<Self> {
        let (config, folder) = (config.to_string().into_bytes(), tempfile::tempdir()?);
        let store = || {
            let (layout, blob) = (Layout::open_or_create(folder.path())?, Descriptor::of_bytes(&config));
            let layers = vec![layer.listed_as(layer_type)?];
            let manifest = Manifest::image(blob.listed_as(config_type)?, layers)?;
            layout.put(&layer.digest, stored)?;
            layout.put(&blob.digest, &config[..])?;
            layout.put(&manifest.digest, &manifest.bytes[..]).map(|()| (layout, manifest.digest))
        };
        let (layout, digest) = store().map_err(io::Error::other)?;
        let image = format!("localhost/built@{digest}").parse().map_err(io::Error::other)?;
        Ok(Self { store: Store::Layout(layout.into()), image, _folder: folder })
    }

    /// Where to copy it from.
    pub fn place(&self) -> Place<'_> {
        Place { store: &self.store, image: &self.image }
    }
}

fn write_tar(
    out: impl Write,
    files: impl IntoIterator<Item = io::Result<(String, u64, impl Read)>>,
) -> io::Result<()> {
    let (mut tar, mut folders) = (tar::Builder::new(out), HashSet::new());
    for file in files {
        let (path, size, content) = file?;
        let refusal = |why: &str| io::Error::other(format!("cannot add {path} to the image: {why}"));
        if path.split('/').any(|part| part.starts_with(".wh.")) {
            return Err(refusal("in an image, .wh. marks a deletion"));
        }
        for folder in path.match_indices('/').map(|(end, _)| &path[..=end]) {
            if folders.insert(folder.to_owned()) {
                tar.append_data(&mut header(EntryType::Directory, 0o755, 0), folder, io::empty())?;
            }
        }
        let mut content = content.take(size);
        let added = tar.append_data(&mut header(EntryType::Regular, 0o644, size), &path, &mut content);
        added.map_err(|error| refusal(&error.to_string()))?;
        if content.limit() > 0 {
            return Err(refusal("it changed while it was read"));
        }
    }
    tar.into_inner()?.flush()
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
    hash: Context,
}

impl<W> Hashing<W> {
    fn new(inner: W) -> Self {
        Self { inner, hash: Context::new(&SHA256) }
    }

    fn digest(&self) -> Digest {
        Digest::of_hash(self.hash.clone().finish())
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
