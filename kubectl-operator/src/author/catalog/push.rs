//! `catalog push`: a folder as an image with no base.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Result, bail, ensure};
use olm_image::ImageRef;
use olm_image::publish::Built;
use tokio::task::block_in_place;

use super::content::{Catalog, File};
use super::source::FOLDER_LABEL;
use super::validate;
use crate::registry::{Registries, SignFlags, progress};
use crate::terminal::{count, note, out};

#[derive(Debug, clap::Args)]
pub struct Push {
    /// The catalog's folder, or its one file
    folder: PathBuf,
    /// Where to push it, such as quay.io/team/catalog:latest
    image: ImageRef,
    /// Push a catalog that breaks the rules of `catalog validate`, as long as servers can read it
    #[arg(long)]
    skip_validation: bool,
    #[command(flatten)]
    sign: SignFlags,
}

impl Push {
    pub async fn run(self, registries: &Registries) -> Result<()> {
        let catalog = Catalog::at(&self.folder)?;
        ensure!(!catalog.files.is_empty(), "{} has no catalog files", self.folder.display());
        let root = self.folder.canonicalize()?;
        for File { path, shown, .. } in &catalog.files {
            let is_outside = path.canonicalize().is_ok_and(|target| !target.starts_with(&root));
            ensure!(
                !is_outside,
                "{shown} links to outside the catalog; copy it in, or list it in .indexignore"
            );
        }
        let errors = if self.skip_validation { catalog.survey().1 } else { validate::errors(&catalog).1 };
        if !errors.is_empty() {
            errors.iter().for_each(|error| note!("error: {error}"));
            bail!("nothing was pushed, since the catalog has {}", count(errors.len(), "error"));
        }
        let key = self.sign.load()?;
        let built = block_in_place(|| build(&catalog, &[]))?;
        out!("{}", registries.push(&built, &self.image, key.as_ref()).await?);
        Ok(())
    }
}

/// Ignored files stay behind: they are often private notes and scripts.
pub fn build(catalog: &Catalog, labels: &[(&str, &str)]) -> Result<Built> {
    let progress = progress(catalog.files.len(), "Packing");
    let files = progress.wrap_iter(catalog.files.iter()).map(|File { name, shown, path }| {
        let file = fs::File::open(path)
            .map_err(|it| io::Error::new(it.kind(), format!("cannot read {shown}: {it}")))?;
        Ok((format!("configs/{name}"), file.metadata()?.len(), file))
    });
    let labels = labels.iter().chain(&[(FOLDER_LABEL, "/configs")]);
    Ok(Built::streamed(files, labels.map(|&(key, value)| (key.to_owned(), value.to_owned())).collect())?)
}
