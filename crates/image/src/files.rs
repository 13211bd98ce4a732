//! Unpacks a small image, such as a bundle, into memory.

use std::{collections::BTreeMap, io, rc::Rc};

use bytes::Bytes;

use crate::{
    layer::decompress,
    tree::Tree,
    walk::{Entry, EntryKind, too_large, walk},
};

/// File contents by path from the image's root, with no leading slash.
pub type Files = BTreeMap<String, Vec<u8>>;

/// How much [`Puller::pull_files`](crate::Puller::pull_files) takes on.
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

/// The files in a tarball, which may be compressed. Blocks.
pub fn unpack_files(tarball: Vec<u8>, limits: Limits) -> io::Result<Files> {
    unpack(vec![(None, tarball.into())], limits.max_bytes)
}

/// Merges layers, lowest first. One that comes with a path is that file, and no archive.
pub(crate) fn unpack(layers: Vec<(Option<String>, Bytes)>, max_bytes: u64) -> io::Result<Files> {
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
