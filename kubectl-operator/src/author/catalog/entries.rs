//! Makes a bundle's catalog entry from its folder or its image.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use olm_bundle::Bundle;
use olm_fbc::{Blob, RenderedBundle};
use olm_image::{Files, ImageRef};

use crate::author::bundle::input::read_folder;
use crate::registry::{PARALLEL_PULLS, Registries, progress};
use crate::terminal::note;

/// How a bundle is written into a catalog.
#[derive(Clone, Debug, clap::Args)]
pub struct EntryFlags {
    /// The image that a bundle folder is pushed as; {package}, {name} and {version} are filled in
    #[arg(long, value_name = "REFERENCE")]
    pub image: Option<String>,
    /// Describe each bundle by olm.csv.metadata, in place of a copy of all its manifests
    #[arg(long)]
    csv_metadata: bool,
}

pub fn is_bundle_folder(path: &Path) -> bool {
    ["manifests", "metadata"].iter().all(|part| path.join(part).is_dir())
}

impl EntryFlags {
    pub fn of_folder(&self, folder: &Path) -> Result<(Bundle, Blob)> {
        let bundle = load(read_folder(folder)?, folder.display())?;
        // A tag cannot hold the plus sign of build metadata.
        let image = (self.image.clone().unwrap_or_default())
            .replace("{package}", bundle.package())
            .replace("{name}", &bundle.name().replace('+', "-"))
            .replace("{version}", &bundle.version().replace('+', "-"));
        if !image.is_empty() {
            image.parse::<ImageRef>().with_context(|| format!("--image, for {}", folder.display()))?;
        }
        let blob = self.blob(&bundle, &image).with_context(|| folder.display().to_string())?;
        Ok((bundle, blob))
    }

    pub async fn of_image(&self, image: &str, registries: &Registries) -> Result<(Bundle, Blob)> {
        let files = registries.pull_files(&ImageRef::of_container(image)?).await?;
        let (flags, image) = (self.clone(), image.to_owned());
        let read = move || {
            let bundle = load(files, format_args!("image {image}"))?;
            flags.blob(&bundle, &image).map(|blob| (bundle, blob))
        };
        tokio::task::spawn_blocking(read).await?
    }

    /// Pulls several at once, and each only once.
    pub async fn of_images(
        &self,
        images: BTreeSet<String>,
        registries: &Registries,
    ) -> Result<HashMap<String, RenderedBundle>> {
        let progress = progress(images.len(), "Pulling bundles");
        let render = async |image: String| {
            let (bundle, blob) = self.of_image(&image, registries).await?;
            progress.inc(1);
            Ok((image, RenderedBundle { blob, description: description(&bundle), icon: bundle.icon() }))
        };
        stream::iter(images).map(render).buffer_unordered(PARALLEL_PULLS).try_collect().await
    }

    fn blob(&self, bundle: &Bundle, image: &str) -> Result<Blob> {
        ensure!(
            !self.csv_metadata || !image.is_empty(),
            "--csv-metadata needs the bundle's image: pass --image"
        );
        Ok(Blob::of(&if self.csv_metadata { bundle.blob(image) } else { bundle.blob_with_objects(image) })?)
    }
}

pub fn description(bundle: &Bundle) -> String {
    bundle.csv()["spec"]["description"].as_str().unwrap_or_default().to_owned()
}

fn load(files: Files, source: impl Display) -> Result<Bundle> {
    let bundle = Bundle::load(files).with_context(|| source.to_string())?;
    // Flaws of the manifests are `bundle validate`'s to tell, but these change what the catalog says.
    for finding in bundle.findings().warnings.iter().filter(|it| it.origin.file.starts_with("metadata/")) {
        note!("warning: {source}: {finding}");
    }
    Ok(bundle)
}
