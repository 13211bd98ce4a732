//! Walks a layer's tar stream, naming each entry by a path that cannot leave the image's root.

use std::{
    cell::Cell,
    io::{self, Read},
};

use tar::EntryType;

/// The tar crate buffers long names and PAX records whole, so their size needs its own limit.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// Linux's `PATH_MAX`.
const MAX_PATH_BYTES: usize = 4096;

/// One entry of a layer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// As [`clean_path`] gives it. Only an opaque whiteout of the root has an empty one.
    pub path: String,
    /// What is there.
    pub kind: EntryKind,
}

/// What an entry does to its path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A regular file.
    File {
        /// The length of its content.
        size: u64,
    },
    /// A directory.
    Directory,
    /// A symbolic link, to whatever is at `target` in the end.
    Symlink {
        /// From the image's root, as [`clean_path`] gives it.
        target: String,
    },
    /// A hard link, to what is at `target` now.
    HardLink {
        /// From the image's root, as [`clean_path`] gives it.
        target: String,
    },
    /// Removes the path and everything below it from lower layers. The `.wh.` is already taken off.
    Whiteout,
    /// Removes everything below the path from lower layers.
    OpaqueWhiteout,
    /// A device or a pipe: it has no content, but hides what lower layers have at the path.
    Special,
}

/// Makes a path relative to the root, with no empty, `.` or `..` part. As in a chroot, `..` stops there.
///
/// ```
/// assert_eq!(olm_image::clean_path("/../configs/./a//../b/"), "configs/b");
/// ```
pub fn clean_path(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    parts.join("/")
}

/// Calls `visit` with each entry of an uncompressed tar stream and its content, which it need not read.
///
/// Success means that the stream was read to its very end, which is when a
/// [`LayerReader`](crate::LayerReader) has verified it. A stream of more than `max_bytes` fails with
/// [`io::ErrorKind::FileTooLarge`]. Gives the number of bytes read, for a limit that spans layers.
pub fn walk<E: From<io::Error>>(
    stream: impl Read,
    max_bytes: u64,
    mut visit: impl FnMut(Entry, &mut dyn Read) -> Result<(), E>,
) -> Result<u64, E> {
    let meter = Meter { max_bytes, read: Cell::new(0), header_start: Cell::new(None) };
    let mut archive = tar::Archive::new(Metered { stream, meter: &meter });
    let mut entries = archive.entries()?;
    // A sparse file is larger than the stream that holds it.
    let mut declared = 0u64;
    loop {
        meter.header_start.set(Some(meter.read.get()));
        let next = entries.next().transpose().map_err(explain)?;
        meter.header_start.set(None);
        let Some(mut raw) = next else { break };
        declared = declared.saturating_add(raw.size());
        meter.check(declared)?;
        let entry = classify(&raw)?;
        let mut content = Exact { left: raw.size(), content: &mut raw };
        if let Some(entry) = entry {
            visit(entry, &mut content)?;
        }
        io::copy(&mut content, &mut io::sink())?;
    }
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(meter.read.get().max(declared))
}

fn classify(raw: &tar::Entry<'_, impl Read>) -> io::Result<Option<Entry>> {
    let (name, link) = (raw.path_bytes(), raw.link_name_bytes().unwrap_or_default());
    if name.len().max(link.len()) > MAX_PATH_BYTES {
        return Err(too_large("a path in the layer", MAX_PATH_BYTES as u64));
    }
    let (path, link) = (clean_path(&String::from_utf8_lossy(&name)), String::from_utf8_lossy(&link));
    let (parent, base) = path.rsplit_once('/').unwrap_or(("", &path));
    match base.strip_prefix(".wh.") {
        Some(".wh..opq") => return Ok(Some(Entry { path: parent.into(), kind: EntryKind::OpaqueWhiteout })),
        Some("" | "." | "..") => return Ok(None),
        Some(hidden) => {
            let path = clean_path(&format!("{parent}/{hidden}"));
            return Ok(Some(Entry { path, kind: EntryKind::Whiteout }));
        }
        None if path.is_empty() => return Ok(None),
        None => {}
    }
    let kind = match raw.header().entry_type() {
        EntryType::Directory => EntryKind::Directory,
        // Old archives mark a directory by its last character alone.
        EntryType::Regular if name.ends_with(b"/") => EntryKind::Directory,
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            EntryKind::File { size: raw.size() }
        }
        EntryType::Symlink if link.starts_with('/') => EntryKind::Symlink { target: clean_path(&link) },
        EntryType::Symlink => EntryKind::Symlink { target: clean_path(&format!("{parent}/{link}")) },
        EntryType::Link => EntryKind::HardLink { target: clean_path(&link) },
        EntryType::XGlobalHeader => return Ok(None),
        _ => EntryKind::Special,
    };
    Ok(Some(Entry { path, kind }))
}

/// Passes on the stream's own failures, and labels the tar crate's, which quote raw header bytes.
fn explain(error: io::Error) -> io::Error {
    let from_download = error.get_ref().is_some_and(|inner| inner.is::<crate::error::Error>());
    if from_download || error.kind() == io::ErrorKind::FileTooLarge {
        return error;
    }
    let detail: String = error.to_string().chars().filter(|c| !c.is_control()).take(120).collect();
    io::Error::new(io::ErrorKind::InvalidData, format!("the layer is not a valid tar archive: {detail}"))
}

pub(crate) fn too_large(what: &str, limit: u64) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, crate::error::Cause::too_large(what, limit))
}

struct Meter {
    max_bytes: u64,
    read: Cell<u64>,
    header_start: Cell<Option<u64>>,
}

impl Meter {
    fn check(&self, bytes: u64) -> io::Result<()> {
        if bytes > self.max_bytes { Err(too_large("the unpacked content", self.max_bytes)) } else { Ok(()) }
    }
}

struct Metered<'a, R> {
    stream: R,
    meter: &'a Meter,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        let read = self.meter.read.get() + count as u64;
        self.meter.read.set(read);
        self.meter.check(read)?;
        match self.meter.header_start.get() {
            Some(start) if read - start > MAX_HEADER_BYTES => {
                Err(too_large("a tar header", MAX_HEADER_BYTES))
            }
            _ => Ok(count),
        }
    }
}

/// An entry's content. The tar crate would let a truncated one end quietly.
struct Exact<R> {
    content: R,
    left: u64,
}

impl<R: Read> Read for Exact<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(buffer)?;
        if count == 0 && self.left > 0 && !buffer.is_empty() {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the layer is truncated inside a file"));
        }
        self.left = self.left.saturating_sub(count as u64);
        Ok(count)
    }
}
