//! `catalog render`: bundles, catalogs and templates as one stream of blobs, in opm's order.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use olm_fbc::{Blob, Place, Template, schema};
use tokio::task::block_in_place;

use super::content::{Catalog, File};
use super::entries::{EntryFlags, is_bundle_folder};
use super::source::{FOLDER_LABEL, Source, unpack};
use super::{Syntax, threads};
use crate::atomic;
use crate::registry::{PARALLEL_PULLS, Registries, progress};
use crate::terminal::{self, count, note};

/// How many blobs are formatted side by side before they are written.
const BATCH: usize = 64;

#[derive(Debug, clap::Args)]
pub struct Render {
    /// Bundle folders and images, catalog folders, files and images, and basic, semver or substitutes templates
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<Source>,
    #[command(flatten)]
    entries: EntryFlags,
    /// The form of the output [default: as the name of --out says, or json]
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Syntax>,
    /// Replace this file, once all is rendered [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

enum Opened {
    BundleFolder(PathBuf),
    BundleImage(String),
    Catalog(Catalog),
}

impl Render {
    pub async fn run(self, registries: &Registries) -> Result<()> {
        let opening = stream::iter(&self.sources).map(|source| open(source, registries));
        let opened: Vec<Opened> = opening.buffered(PARALLEL_PULLS).try_collect().await?;
        let (mut folders, mut images, mut files) = (Vec::new(), Vec::new(), Vec::new());
        for source in &opened {
            match source {
                Opened::BundleFolder(folder) => folders.push(folder),
                Opened::BundleImage(image) => images.push(image.as_str()),
                Opened::Catalog(catalog) => files.extend(&catalog.files),
            }
        }
        let mut blobs = block_in_place(|| self.render_folders(folders))?;
        let mut templates = Vec::new();
        for read in block_in_place(|| threads::map(files, read)) {
            let (plain, found) = read?;
            blobs.extend(plain);
            templates.extend(found);
        }

        let listed = templates.iter().flat_map(|(_, template)| template.images());
        let wanted: BTreeSet<_> = listed.chain(images.iter().copied()).map(String::from).collect();
        let bundles = self.entries.of_images(wanted, registries).await?;
        blobs.extend(images.into_iter().unique().filter_map(|image| Some(bundles.get(image)?.blob.clone())));
        for (place, template) in &templates {
            blobs.extend(template.expand(&bundles).with_context(|| place.to_string())?);
        }
        blobs.sort_by(|a, b| order(a).cmp(&order(b)));
        block_in_place(|| self.write(&blobs))
    }

    /// Names every folder that is at fault, not only the first.
    fn render_folders(&self, folders: Vec<&PathBuf>) -> Result<Vec<Blob>> {
        let progress = progress(folders.len(), "Reading bundles");
        let render = |folder: &PathBuf| {
            progress.inc(1);
            self.entries.of_folder(folder).map(|(_, blob)| blob)
        };
        let (blobs, mut errors): (Vec<_>, Vec<_>) =
            threads::map(folders, render).into_iter().partition_result();
        drop(progress);
        if errors.len() > 1 {
            errors.iter().for_each(|error| note!("error: {error:#}"));
            bail!("{} cannot be rendered", count(errors.len(), "bundle"));
        }
        errors.pop().map_or(Ok(blobs), Err)
    }

    fn write(&self, blobs: &[Blob]) -> Result<()> {
        let syntax = self.output.or(self.out.as_deref().map(Syntax::of_name)).unwrap_or(Syntax::Json);
        let mut documents =
            blobs.chunks(BATCH).flat_map(|batch| threads::map(batch, |it| syntax.document(it)));
        if let Some(file) = &self.out {
            return atomic::write_with(file, |out| {
                documents.try_for_each(|it| Ok(out.write_all(it?.as_bytes())?))
            });
        }
        let is_shown = io::stdout().is_terminal();
        for document in documents {
            let text = if is_shown { terminal::printable(&document?) } else { document? };
            terminal::write_out(text.as_bytes());
        }
        Ok(())
    }
}

async fn open(source: &Source, registries: &Registries) -> Result<Opened> {
    match source {
        Source::Path(path) if is_bundle_folder(path) => Ok(Opened::BundleFolder(path.clone())),
        Source::Image(reference) => {
            let store = registries.store();
            let image = store.image(reference).await?;
            if image.is_artifact || image.labels.contains_key(FOLDER_LABEL) {
                unpack(&store, &image).await.map(Opened::Catalog)
            } else {
                Ok(Opened::BundleImage(reference.to_string()))
            }
        }
        _ => source.open(registries).await.map(Opened::Catalog),
    }
}

type Templates = Vec<(Place, Template)>;

fn read(file: &File) -> Result<(Vec<Blob>, Templates)> {
    let (mut blobs, mut templates) = (Vec::new(), Vec::new());
    for blob in file.blobs() {
        let blob = blob?;
        let place = Place { file: file.shown.clone(), line: blob.line };
        match Template::of(&blob).with_context(|| place.to_string())? {
            Some(template) => templates.push((place, template)),
            None if blob.schema.is_empty() => {
                bail!(
                    "{place}: the blob has no \"schema\", and a bundle's folder needs manifests/ and metadata/"
                )
            }
            None => blobs.push(blob),
        }
    }
    Ok((blobs, templates))
}

/// By package, with the blobs of no package last.
fn order(blob: &Blob) -> impl Ord {
    let (rank, name) = match blob.schema.as_str() {
        schema::PACKAGE => (0, ""),
        schema::CHANNEL => (1, blob.name.as_str()),
        schema::BUNDLE => (2, blob.name.as_str()),
        schema::DEPRECATIONS => (4, ""),
        other => (3, other),
    };
    (blob.owner().is_empty(), blob.owner(), rank, name)
}
