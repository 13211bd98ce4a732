//! `catalog mirror`: a catalog and every image that it needs, copied to where an air-gapped cluster reaches.

mod destination;
mod selection;
mod settings;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, stream};
use indicatif::HumanBytes;
use itertools::Itertools;
use olm_image::ImageRef;
use olm_image::publish::{Built, Place, Store};

use self::destination::Destination;
use self::selection::{Selection, Selector};
use super::content::Catalog;
use super::push;
use super::source::{FOLDER_LABEL, Source, unpack};
use crate::atomic;
use crate::registry::{PARALLEL_PULLS, Registries, SignFlags, copier, progress};
use crate::terminal::{count, note, out};

#[derive(Debug, clap::Args)]
pub struct Mirror {
    /// The catalog: an image, a folder, a file, or the oci:DIR of an earlier mirror
    source: Source,
    /// A registry with an optional path, such as registry.example.com/mirror, or oci:DIR
    destination: Destination,
    /// What to take; may be repeated. VERSIONS is a range or "latest" [default: everything]
    #[arg(long = "package", value_name = "NAME[/CHANNEL][@VERSIONS]")]
    packages: Vec<Selector>,
    /// The reference that the catalog goes by [default: its image's, or localhost/catalog:latest]
    #[arg(long, value_name = "REFERENCE")]
    catalog_ref: Option<ImageRef>,
    /// Where to write registries.conf and containerd's certs.d, if the destination is a registry
    #[arg(long, value_name = "DIR", default_value = "mirror-settings")]
    settings_dir: PathBuf,
    /// Publish the catalog even if some images cannot be copied
    #[arg(long)]
    allow_missing: bool,
    /// List the images, and copy nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    sign: SignFlags,
}

impl Mirror {
    pub async fn run(self, registries: &Registries) -> Result<()> {
        let (from, named) = self.source.locate(registries)?;
        let (catalog, original) = match &named {
            Some(reference) => {
                let image = from.image(reference).await?;
                let is_kept = self.packages.is_empty() && image.labels.contains_key(FOLDER_LABEL);
                (unpack(&from, &image).await?, is_kept.then_some(image.reference))
            }
            None => (self.source.open(registries).await?, None),
        };
        let packages = catalog.outline()?.packages().collect_vec();
        let selection = Selection::new(&packages, &self.packages)?;
        let images = self.references(selection.images())?;
        note!("{}, with {}", selection.summary(), count(images.len(), "image"));
        if self.dry_run {
            images.iter().for_each(|image| out!("{image}"));
            return Ok(());
        }

        // A catalog that is built here has a digest of its own, so it cannot go by the old one.
        let name = match self.catalog_ref.clone().or(named) {
            Some(name) if original.is_some() || name.tag().is_some() => name,
            Some(name) => format!("{}/{}:latest", name.registry(), name.repository()).parse()?,
            None => "localhost/catalog:latest".parse()?,
        };
        let (key, target) = (self.sign.load()?, self.destination.place_of(&name)?);
        let to = self.destination.open(registries)?;
        let progress = progress(images.len() + 1, "Copying images");
        let copier = copier(&progress);
        let copied = async {
            let copy = async |image: &ImageRef| {
                let target = self.destination.place_of(image)?;
                let copied =
                    copier.publish(Place { store: &from, image }, Place { store: &to, image: &target }, None);
                copied.await.inspect(|_| progress.inc(1)).with_context(|| format!("cannot copy {image}"))
            };
            let outcomes: Vec<_> =
                stream::iter(&images).map(copy).buffer_unordered(PARALLEL_PULLS).collect().await;
            progress.suspend(|| self.tolerate(outcomes.into_iter().filter_map(Result::err).collect()))?;

            // The catalog goes last, so that it never offers what is not there yet.
            let to = Place { store: &to, image: &target };
            anyhow::Ok(match &original {
                Some(image) => copier.publish(Place { store: &from, image }, to, key.as_ref()).await,
                None => copier.publish(self.rebuild(&catalog, &selection)?.place(), to, key.as_ref()).await,
            }?)
        };
        let copied = copied.await;
        progress.finish_and_clear();
        if let Store::Layout(layout) = &to {
            layout.mark_catalog(&target);
            layout.save()?;
        }
        let pinned = copied?;
        note!("Copied {}; the catalog is {target}", HumanBytes(copier.bytes()));
        if let Destination::Registry(prefix) = &self.destination {
            let own = Some(&name).filter(|name| name.registry() != "localhost");
            settings::write(
                &self.settings_dir,
                prefix,
                images.iter().chain(own).map(ImageRef::registry).collect(),
            )?;
            note!("Wrote the settings for nodes and for olm-rs to {}", self.settings_dir.display());
        }
        out!("{pinned}");
        Ok(())
    }

    fn references<'a>(&self, written: impl Iterator<Item = &'a str>) -> Result<BTreeSet<ImageRef>> {
        let (images, errors) =
            written.unique().map(|it| anyhow::Ok(ImageRef::of_container(it)?)).partition_result();
        self.tolerate(errors).map(|()| images)
    }

    fn tolerate(&self, errors: Vec<anyhow::Error>) -> Result<()> {
        let severity = if self.allow_missing { "warning" } else { "error" };
        errors.iter().map(|error| format!("{error:#}")).sorted().for_each(|it| note!("{severity}: {it}"));
        if !errors.is_empty() && !self.allow_missing {
            let missing = count(errors.len(), "image");
            bail!(
                "the catalog was not published for lack of {missing}; run again to go on, or pass --allow-missing"
            );
        }
        Ok(())
    }

    fn rebuild(&self, catalog: &Catalog, selection: &Selection) -> Result<Built> {
        if self.packages.is_empty() {
            return push::build(catalog);
        }
        let folder = tempfile::tempdir()?;
        atomic::write_with(&folder.path().join("catalog.json"), |out| {
            for blob in catalog.files.iter().flat_map(|file| file.blobs()) {
                out.write_all(&selection.prune(blob?)?.unwrap_or_default().json)?;
            }
            Ok(())
        })?;
        push::build(&Catalog::at(folder.path())?)
    }
}
