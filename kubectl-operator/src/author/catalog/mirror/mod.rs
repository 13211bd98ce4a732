//! `catalog mirror`: a catalog and every image that it needs, copied to where an air-gapped cluster reaches.

mod charts;
mod destination;
mod merge;
mod selection;
mod settings;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, stream};
use indicatif::HumanBytes;
use itertools::Itertools;
use olm_bundle::summarize;
use olm_fbc::Package;
use olm_image::ImageRef;
use olm_image::publish::{Built, Place, Store};

use self::charts::Charts;
use self::destination::Destination;
use self::selection::{Selection, Selector};
use super::content::Catalog;
use super::push;
use super::source::{FOLDER_LABEL, Source, unpack};
use crate::atomic;
use crate::registry::{PARALLEL_PULLS, Registries, SignFlags, copier, progress};
use crate::terminal::{count, note, out};

/// Marks a catalog that holds only part of its source. Mirrored onwards, it too adds to what is there.
const PARTIAL_LABEL: &str = "io.operatorframework.olm.catalog.partial";

#[derive(Debug, clap::Args)]
pub struct Mirror {
    /// The catalog: an image, a folder, a file, a Helm repository, or the oci:DIR of an earlier mirror
    source: Source,
    /// A registry with an optional path, such as registry.example.com/mirror, or oci:DIR
    destination: Destination,
    /// What to take; may be repeated. VERSIONS is a range or "latest" [default: everything]
    #[arg(long = "package", value_name = "NAME[/CHANNEL][@VERSIONS]")]
    packages: Vec<Selector>,
    /// The reference that the catalog goes by [default: its image's, or localhost/catalog:latest]
    #[arg(long, value_name = "REFERENCE")]
    catalog_ref: Option<ImageRef>,
    /// Replace the destination's catalog of that reference, in place of adding to it
    #[arg(long)]
    replace: bool,
    /// Flatten repository paths to at most this many parts, for a registry that limits their depth
    #[arg(long, value_name = "N")]
    max_depth: Option<usize>,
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

/// The catalog that is mirrored from.
struct Origin {
    store: Store,
    catalog: Catalog,
    /// The reference that the mirrored catalog goes by.
    name: ImageRef,
    /// Its image by digest, if all of that is taken.
    whole: Option<ImageRef>,
    /// Whether the mirrored catalog is a selection, made by this run or by an earlier one.
    is_partial: bool,
}

impl Mirror {
    pub async fn run(self, registries: &Registries) -> Result<()> {
        let origin = self.origin(registries).await?;
        let target = self.place_of(&origin.name)?;
        let earlier = match origin.is_partial && !self.replace {
            true => self.earlier(registries, &target).await?,
            false => None,
        };
        let (packages, known) = (packages_of(Some(&origin.catalog))?, packages_of(earlier.as_ref())?);
        let selection = Selection::new(&packages, &self.packages, &known)?;
        let (charts, images) = self.gather(&selection, registries).await?;
        let built = charts.built();
        note!("{}, with {}", selection.summary(), count(images.len(), "image"));
        selection.remarks.iter().for_each(|remark| note!("{remark}"));
        if self.dry_run {
            images.iter().for_each(|image| out!("{image}"));
            return Ok(());
        }

        let (key, to) = (self.sign.load()?, self.destination.open(registries)?);
        let progress = progress(images.len() + 1, "Copying images");
        let copier = copier(&progress);
        let copied = async {
            let copy = async |image: &ImageRef| {
                let (from, target) = (
                    built.get(image).map_or(Place { store: &origin.store, image }, |it| it.place()),
                    self.place_of(image)?,
                );
                let copied = copier.publish(from, Place { store: &to, image: &target }, None).await;
                copied.inspect(|_| progress.inc(1)).with_context(|| format!("cannot copy {image}"))
            };
            let outcomes: Vec<_> =
                stream::iter(&images).map(copy).buffer_unordered(PARALLEL_PULLS).collect().await;
            progress.suspend(|| self.tolerate(outcomes.into_iter().filter_map(Result::err).collect()))?;

            // The catalog goes last, so that it never offers what is not there yet.
            let (built, to) = (
                self.rebuild(&origin, &selection, &charts, earlier.as_ref())?,
                Place { store: &to, image: &target },
            );
            let from = match (&built, &origin.whole) {
                (Some(built), _) => built.place(),
                (None, whole) => {
                    Place { store: &origin.store, image: whole.as_ref().unwrap_or(&origin.name) }
                }
            };
            if !origin.is_partial && !self.replace {
                let dropped = dropped_packages(from, to, &packages).await;
                progress.suspend(|| {
                    dropped.iter().for_each(|names| note!("warning: the mirrored catalog loses {names}"))
                });
            }
            anyhow::Ok(copier.publish(from, to, key.as_ref()).await?)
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
            let own = Some(&origin.name).filter(|name| name.registry() != "localhost");
            settings::write(&self.settings_dir, prefix, images.iter().chain(own), self.max_depth)?;
            note!("Wrote the settings for nodes and for olm-rs to {}", self.settings_dir.display());
        }
        out!("{pinned}");
        Ok(())
    }

    async fn origin(&self, registries: &Registries) -> Result<Origin> {
        let ((store, named), is_selection) = (self.source.locate(registries)?, !self.packages.is_empty());
        let (catalog, whole, is_partial) = match &named {
            Some(reference) => {
                let image = store.image(reference).await?;
                let is_whole = !is_selection && image.labels.contains_key(FOLDER_LABEL);
                let is_partial = is_selection || image.labels.contains_key(PARTIAL_LABEL);
                (unpack(&store, &image).await?, is_whole.then_some(image.reference), is_partial)
            }
            None => (self.source.open(registries).await?, None, is_selection || self.is_of_charts()),
        };
        // A catalog that is built here has a digest of its own, so it cannot go by the old one.
        let name = match self.catalog_ref.clone().or(named) {
            Some(name) if whole.is_some() || name.tag().is_some() => name,
            Some(name) => format!("{}/{}:latest", name.registry(), name.repository()).parse()?,
            None => "localhost/catalog:latest".parse()?,
        };
        Ok(Origin { store, catalog, name, whole, is_partial })
    }

    fn place_of(&self, image: &ImageRef) -> Result<ImageRef> {
        self.destination.place_of(image, self.max_depth)
    }

    /// The catalog that the destination has under that reference now.
    async fn earlier(&self, registries: &Registries, target: &ImageRef) -> Result<Option<Catalog>> {
        if self.destination.is_new() {
            return Ok(None);
        }
        let earlier = catalog_at(Place { store: &self.destination.open(registries)?, image: target }).await;
        earlier.context("cannot read the mirror's catalog, to add to it; --replace does without")
    }

    /// Such a catalog is rewritten, and adds to the mirror, since repositories drop their old versions.
    fn is_of_charts(&self) -> bool {
        matches!(self.source, Source::Index(_) | Source::Repository(_))
    }

    /// The images of the bundles, and those that they run.
    async fn gather(
        &self,
        selection: &Selection<'_>,
        registries: &Registries,
    ) -> Result<(Charts, BTreeSet<ImageRef>)> {
        let (charts, bundles): (Vec<_>, Vec<_>) = selection.bundles().partition(|_| self.is_of_charts());
        let login = if let Source::Index(url) = &self.source { super::charts::login(url)? } else { None };
        let (charts, mut errors) = Charts::ready(&charts, login.as_ref(), registries).await;
        let listed =
            bundles.iter().flat_map(|it| it.related_images.iter().map(|it| &it.image).chain([&it.image]));
        let written = listed.filter(|image| !image.is_empty()).cloned().chain(charts.images()).unique();
        let (images, unusable): (_, Vec<_>) =
            written.map(|it| anyhow::Ok(ImageRef::of_container(&it)?)).partition_result();
        errors.extend(unusable);
        self.tolerate(errors).map(|()| (charts, images))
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

    /// The image of the mirrored catalog, unless the source's own will do.
    fn rebuild(
        &self,
        origin: &Origin,
        selection: &Selection,
        charts: &Charts,
        earlier: Option<&Catalog>,
    ) -> Result<Option<Built>> {
        if !origin.is_partial {
            return origin.whole.is_none().then(|| push::build(&origin.catalog, &[])).transpose();
        }
        let prune = |blob| if self.packages.is_empty() { Ok(Some(blob)) } else { selection.prune(blob) };
        let new = origin.catalog.blobs().filter_map(|blob| blob.and_then(prune).transpose());
        let new = new.map(|blob| charts.rewrite(blob?));
        let (folder, mut has_added) = (tempfile::tempdir()?, false);
        atomic::write_with(&folder.path().join("catalog.json"), |out| {
            has_added = merge::write(new, earlier.into_iter().flat_map(Catalog::blobs), out)?;
            Ok(())
        })?;
        if has_added {
            note!(
                "The mirror keeps what it had, so its catalog is a new image, without the source's signatures"
            );
        } else if origin.whole.is_some() {
            return Ok(None);
        }
        push::build(&Catalog::at(folder.path())?, &[(PARTIAL_LABEL, "true")]).map(Some)
    }
}

async fn catalog_at(Place { store, image }: Place<'_>) -> Result<Option<Catalog>> {
    let Some(digest) = store.digest(image).await? else { return Ok(None) };
    unpack(store, &store.image(&image.with_digest(digest)).await?).await.map(Some)
}

fn packages_of(catalog: Option<&Catalog>) -> Result<Vec<Package>> {
    catalog.map_or(Ok(Vec::new()), |catalog| Ok(catalog.outline()?.packages().collect()))
}

/// The packages that go when a whole catalog replaces the one at `to`. What is no readable catalog has none.
async fn dropped_packages(from: Place<'_>, to: Place<'_>, packages: &[Package]) -> Option<String> {
    let there = to.store.digest(to.image).await.ok()??;
    if from.image.digest() == Some(&there) {
        return None;
    }
    let kept: BTreeSet<_> = packages.iter().map(|package| &package.name).collect();
    let earlier = packages_of(catalog_at(to).await.ok()?.as_ref()).ok()?;
    let dropped =
        earlier.iter().map(|package| &package.name).filter(|name| !kept.contains(name)).collect_vec();
    (!dropped.is_empty()).then(|| summarize(dropped, 1000))
}
