//! Files that carry their own SHA-256 in their name, `<kind>.<hex>`.
//!
//! One rename publishes such a file together with its checksum. Nothing is synced to the disk:
//! what a crash tears fails verification, and is made again.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Seek, Write},
    path::Path,
    sync::Arc,
};

use tempfile::NamedTempFile;

use super::{CHUNK, Digest, Digesting, Slices};

#[derive(Clone, Debug)]
pub struct Sealed {
    pub digest: Digest,
    pub bytes: Slices,
}

impl Sealed {
    pub fn create(
        directory: &Path,
        kind: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        let mut writer = BufWriter::with_capacity(CHUNK, Digesting::new(NamedTempFile::new_in(directory)?));
        fill(&mut writer)?;
        let (file, digest) = writer.into_inner()?.finish();
        let mut file = file.persist(directory.join(format!("{kind}.{}", digest.hex())))?;
        let length = file.stream_position()?;
        Ok(Self { digest, bytes: Slices::whole(Arc::new(file), length) })
    }

    /// The intact file of this kind, if there is one. A damaged one is removed.
    pub fn find(directory: &Path, kind: &str) -> io::Result<Option<Self>> {
        for entry in fs::read_dir(directory)? {
            let path = entry?.path();
            let named = path.extension().and_then(|hex| Digest::from_hex(hex.to_str()?));
            let Some(digest) = named.filter(|_| path.file_stem().is_some_and(|stem| stem == kind)) else {
                continue;
            };
            let mut file = File::open(&path)?;
            if Digest::of_stream(&file)? == digest {
                let length = file.stream_position()?;
                return Ok(Some(Self { digest, bytes: Slices::whole(Arc::new(file), length) }));
            }
            tracing::warn!(path = %path.display(), "removing a damaged file");
            fs::remove_file(path)?;
        }
        Ok(None)
    }
}
