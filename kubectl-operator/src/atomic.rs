//! Writes files so that a failure leaves the old ones whole.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempPath;

/// New content, waiting beside the file that it will replace.
struct Staged {
    content: TempPath,
    target: PathBuf,
}

/// Replaces or creates a file, and its folder.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    stage(path, fill)?.commit()
}

/// Replaces no file until all the new content is on disk.
pub fn write_all(files: impl IntoIterator<Item = (PathBuf, Vec<u8>)>) -> Result<()> {
    let staged = files.into_iter().map(|(path, bytes)| stage(&path, |file| Ok(file.write_all(&bytes)?)));
    staged.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(Staged::commit)
}

fn stage(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Staged> {
    let staged = || -> Result<_> {
        // A link stays a link.
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().context("it is not a file")?;
        fs::create_dir_all(folder)?;
        // Unlike a temporary file, it gets the permissions of any new file.
        let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        if let Ok(old) = fs::metadata(&target) {
            anyhow::ensure!(old.is_file(), "it is not a regular file");
            file.as_file().set_permissions(old.permissions())?;
        }
        let mut buffered = BufWriter::with_capacity(256 << 10, file.as_file_mut());
        fill(&mut buffered)?;
        buffered.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        Ok(Staged { content: file.into_temp_path(), target })
    };
    staged().with_context(|| format!("cannot write {}", path.display()))
}

impl Staged {
    fn commit(self) -> Result<()> {
        let renamed = self.content.persist(&self.target).map_err(|error| error.error);
        renamed.with_context(|| format!("cannot write {}", self.target.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_files_and_nothing_else() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("catalog.yaml");
        write_all([(file.clone(), b"old".into())])?;
        let midway = |file: &mut dyn Write| file.write_all(&[0; 1 << 20]).map(|()| anyhow::bail!("full"))?;
        assert!(write_with(&file, midway).is_err());
        assert!(write_all([(file.clone(), b"new".into()), (file.join("below"), b"new".into())]).is_err());
        assert_eq!(fs::read(&file)?, b"old");
        assert_eq!(fs::read_dir(folder.path())?.count(), 1);
        Ok(())
    }
}
