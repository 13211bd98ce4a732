//! Writes files so that a failure leaves the old ones whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use olm_image::Files;
use serde::Serialize;

/// One YAML document.
pub fn yaml(value: &impl Serialize) -> Result<String> {
    Ok(serde_saphyr::to_string(value)?)
}

/// Refuses to go on if one of the `parts` of `folder` is there.
pub fn ensure_absent(folder: &Path, parts: &[&str]) -> Result<()> {
    for path in parts.iter().map(|part| folder.join(part)) {
        ensure!(!path.exists(), "{} exists; --overwrite replaces it", path.display());
    }
    Ok(())
}

/// Replaces the `parts` of `folder`, each a file or a folder, with the `files` under them.
///
/// Everything is written aside first, and then renamed into place. If a rename fails, the others are undone.
pub fn replace(folder: &Path, parts: &[&str], files: &Files) -> Result<()> {
    let unwritable = || format!("cannot write to {}", folder.display());
    fs::create_dir_all(folder).with_context(unwritable)?;
    let aside = tempfile::Builder::new().prefix(".writing-").tempdir_in(folder).with_context(unwritable)?;
    let (new, old) = (aside.path().join("new"), aside.path().join("old"));
    for (name, bytes) in files {
        create(&new.join(name), bytes)
            .with_context(|| format!("cannot write {}", folder.join(name).display()))?;
    }

    let mut done: Vec<(PathBuf, PathBuf)> = Vec::new();
    let moves = parts
        .iter()
        .flat_map(|part| [(folder.join(part), old.join(part)), (new.join(part), folder.join(part))]);
    for (from, to) in moves {
        if from.symlink_metadata().is_err() {
            continue;
        }
        if let Err(error) = rename(&from, &to) {
            if done.iter().rev().try_for_each(|(from, to)| fs::rename(to, from)).is_err() {
                let kept = aside.keep();
                return Err(error).context(format!(
                    "{}; the old files are in {}",
                    unwritable(),
                    kept.display()
                ));
            }
            return Err(error).with_context(unwritable);
        }
        done.push((from, to));
    }
    Ok(())
}

fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::create(path)?;
    file.write_all(bytes)?;
    file.sync_all()
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::rename(from, to)
}

/// A name for an object's file that no other in `files` has, and that is safe whatever the object is called.
pub fn manifest_path(files: &Files, kind: &str, name: &str) -> String {
    let unsafe_char = |c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c);
    let stem = format!("{name}.{kind}").to_lowercase().replace(unsafe_char, "_");
    let stem = stem[stem.len().saturating_sub(200)..].trim_start_matches('.');
    let mut path = format!("manifests/{stem}.yaml");
    for number in 2.. {
        if !files.contains_key(&path) {
            break;
        }
        path = format!("manifests/{stem}-{number}.yaml");
    }
    path
}
