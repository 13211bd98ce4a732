//! The far end of `kubectl operator action --download`, since an action's own image may have no `tar`.

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};

/// Writes a folder as a tar archive. Links stay links.
pub fn send(folder: &Path, out: impl Write) -> Result<()> {
    let mut archive = tar::Builder::new(BufWriter::with_capacity(256 << 10, out));
    archive.follow_symlinks(false);
    archive
        .append_dir_all(".", folder)
        .with_context(|| format!("cannot read all of {}", folder.display()))?;
    Ok(archive.into_inner()?.flush()?)
}
