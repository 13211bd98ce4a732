//! Builds images in memory, including ones that no honest tool would build.

use std::{collections::BTreeMap, fs, io::Write, path::Path};

use tar::{EntryType, Header};

/// How a layer is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    /// gzip, at its default level.
    #[default]
    Gzip,
    /// Zstandard.
    Zstd,
    /// A plain tar.
    None,
}

/// A tar archive under construction. Entries keep their order, and their names are not checked.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Layer {
    entries: Vec<u8>,
    pub(crate) compression: Compression,
    verbatim: Option<Vec<u8>>,
}

impl Layer {
    /// An empty layer.
    pub fn new() -> Self {
        Self::default()
    }

    /// A layer of these files.
    pub fn of(files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> Self {
        files.into_iter().fold(Self::new(), |layer, (path, content)| layer.file(path.as_ref(), content))
    }

    /// A layer stored as exactly these bytes, for one that is truncated or no archive at all.
    pub fn verbatim(stored: impl Into<Vec<u8>>) -> Self {
        Self { verbatim: Some(stored.into()), ..Self::default() }
    }

    /// Adds a file. A whiteout is an empty file with its special name.
    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, path, "", content.as_ref())
    }

    /// Adds the files below `source`, at `path`.
    pub fn tree(mut self, path: &str, source: &Path) -> Self {
        let unreadable = |error| -> ! { panic!("cannot read {}: {error}", source.display()) };
        if !source.is_dir() {
            return self.file(path, fs::read(source).unwrap_or_else(|error| unreadable(error)));
        }
        let listing =
            fs::read_dir(source).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> = listing.unwrap_or_else(|error| unreadable(error));
        names.sort();
        for name in names {
            self = self.tree(&format!("{path}/{}", name.display()), &source.join(name));
        }
        self
    }

    /// Adds a directory.
    pub fn directory(self, path: &str) -> Self {
        self.entry(EntryType::Directory, path, "", b"")
    }

    /// Adds a symbolic link.
    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, path, target, b"")
    }

    /// Adds a hard link.
    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Link, path, target, b"")
    }

    /// Chooses how it is stored.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    /// The uncompressed archive.
    pub fn tar(&self) -> Vec<u8> {
        [&self.entries[..], &[0; 1024]].concat()
    }

    /// The bytes that a registry holds.
    pub fn stored(&self) -> Vec<u8> {
        let compressed = match (&self.verbatim, self.compression) {
            (Some(bytes), _) => Ok(bytes.clone()),
            (None, Compression::None) => Ok(self.tar()),
            (None, Compression::Zstd) => zstd::encode_all(&self.tar()[..], 0),
            (None, Compression::Gzip) => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(&self.tar()).and_then(|()| encoder.finish())
            }
        };
        compressed.expect("compressing in memory works")
    }

    /// Fills in the header itself, because the tar crate refuses absolute paths and `..`.
    fn entry(mut self, kind: EntryType, path: &str, target: &str, content: &[u8]) -> Self {
        let mut header = Header::new_gnu();
        let fields = header.as_old_mut();
        for (field, text, long) in [
            (&mut fields.name, path, EntryType::GNULongName),
            (&mut fields.linkname, target, EntryType::GNULongLink),
        ] {
            let fits = text.len().min(field.len());
            field[..fits].copy_from_slice(&text.as_bytes()[..fits]);
            if fits < text.len() {
                self = self.entry(long, "././@LongLink", "", text.as_bytes());
            }
        }
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_size(content.len() as u64);
        header.set_cksum();
        self.entries.extend_from_slice(header.as_bytes());
        self.entries.extend_from_slice(content);
        self.entries.extend_from_slice(&[0; 512][..content.len().next_multiple_of(512) - content.len()]);
        self
    }
}

/// Layers and labels.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Image {
    /// Lowest first.
    pub layers: Vec<Layer>,
    /// The labels of its configuration.
    pub labels: BTreeMap<String, String>,
}

impl Image {
    /// An image without labels.
    pub fn new(layers: impl IntoIterator<Item = Layer>) -> Self {
        Self { layers: layers.into_iter().collect(), labels: BTreeMap::new() }
    }

    /// An image whose catalog is in `configs/`.
    pub fn catalog(layers: impl IntoIterator<Item = Layer>) -> Self {
        Self::new(layers).label("operators.operatorframework.io.index.configs.v1", "/configs")
    }

    /// A catalog image with these blobs in one file.
    pub fn of_blobs(blobs: &[serde_json::Value]) -> Self {
        Self::catalog([Layer::new().file("configs/catalog.json", crate::json_lines(blobs))])
    }

    /// Sets a label.
    pub fn label(mut self, name: &str, value: &str) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }
}
