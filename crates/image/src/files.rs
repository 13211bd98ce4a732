//! Pulls a small image, such as a bundle, into memory.

use std::{collections::BTreeMap, io, rc::Rc};

use bytes::Bytes;

use crate::{Cause, Entry, EntryKind, Error, ImageRef, Puller, Tree, decompress, walk, walk::too_large};

/// File contents by path from the image's root, with no leading slash.
pub type Files = BTreeMap<String, Vec<u8>>;

/// How much [`Puller::pull_files`] takes on.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The size of all layers together, both as stored and unpacked.
    pub max_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_bytes: 256 << 20 }
    }
}

impl Puller {
    /// The image's files, with its layers merged and the links among them followed.
    pub async fn pull_files(&self, reference: &ImageRef, limits: Limits) -> Result<Files, Error> {
        let slots = self.slots(reference.registry());
        let _slot = slots.acquire().await;
        let files = async {
            let (pinned, manifest) = self.manifest(reference).await?;
            let stored = manifest.layers.iter().fold(0u64, |sum, layer| sum.saturating_add(layer.size));
            if stored > limits.max_bytes {
                return Err(Cause::too_large("the image", limits.max_bytes));
            }
            let mut layers = Vec::new();
            for layer in &manifest.layers {
                layers.push((layer.file.clone(), self.blob(&pinned, layer).await?));
            }
            let unpacking = tokio::task::spawn_blocking(move || unpack(layers, limits.max_bytes));
            Ok(unpacking.await.map_err(|error| Cause::Transport(format!("unpacking stopped: {error}")))??)
        };
        files.await.map_err(|cause| Error::new(reference, cause))
    }
}

/// The files in a tarball, which may be compressed. Blocks.
pub fn unpack_files(tarball: Vec<u8>, limits: Limits) -> io::Result<Files> {
    unpack(vec![(None, tarball.into())], limits.max_bytes)
}

fn unpack(layers: Vec<(Option<String>, Bytes)>, max_bytes: u64) -> io::Result<Files> {
    let within_limit = |bytes: u64| {
        if bytes > max_bytes { Err(too_large("the unpacked content", max_bytes)) } else { Ok(()) }
    };
    let mut tree = Tree::default();
    let (mut kept, mut walked) = (0, 0);
    for (file, layer) in layers {
        tree.begin_layer();
        if let Some(path) = file {
            let size = layer.len() as u64;
            kept += size;
            within_limit(kept)?;
            tree.apply(Entry { path, kind: EntryKind::File { size } }, Some(Rc::new(layer.into())));
            continue;
        }
        walked += walk(decompress(&layer[..])?, max_bytes, |entry, content| {
            let mut bytes = Vec::new();
            if let EntryKind::File { size } = entry.kind {
                kept += size;
                within_limit(kept)?;
                bytes.reserve_exact(size as usize);
                content.read_to_end(&mut bytes)?;
            }
            tree.apply(entry, Some(Rc::new(bytes)));
            io::Result::Ok(())
        })?;
        within_limit(walked)?;
    }
    let files = tree.files("")?;
    drop(tree);
    // Each link becomes a copy.
    within_limit(files.values().map(|bytes| bytes.len() as u64).sum())?;
    Ok(files.into_iter().map(|(path, bytes)| (path, Rc::unwrap_or_clone(bytes))).collect())
}
