//! Saves what a migration removes.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::terminal::{count, note};

/// Writes the objects as a List, to `file` or else to `<former>-backup-<time>.json`.
pub fn back_up(objects: &[Value], file: Option<&Path>, former: &str) -> Result<()> {
    if objects.is_empty() {
        return Ok(());
    }
    let dated = format!("{former}-backup-{}.json", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    let file = unused(file.unwrap_or(dated.as_ref()));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    write_new(&file, &serde_json::to_vec_pretty(&list)?)
        .with_context(|| format!("cannot write the backup {}", file.display()))?;
    note!("Saved {} in {}", count(objects.len(), "object"), file.display());
    Ok(())
}

/// An earlier run's backup may be the only copy of what it holds, so a later one is `NAME.2.json` and so on.
fn unused(path: &Path) -> PathBuf {
    let extension = path.extension().unwrap_or("json".as_ref()).to_string_lossy();
    let numbered = (2..u16::MAX).map(|number| path.with_extension(format!("{number}.{extension}")));
    std::iter::once(path.to_owned()).chain(numbered).find(|it| !it.exists()).unwrap_or(path.to_owned())
}

/// A backup may hold settings that are secret.
fn write_new(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(path)?;
    file.write_all(content)?;
    file.sync_all()
}
