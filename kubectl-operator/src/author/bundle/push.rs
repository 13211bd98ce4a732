//! `bundle push`: a bundle folder as an image in a registry.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use olm_image::ImageRef;
use olm_image::publish::Built;

use super::fields::entries;
use super::input::{Input, metadata_path, read_folder};
use super::validate::require_valid;
use crate::connection::Flags;
use crate::registry::{Registries, SignFlags};
use crate::terminal::out;

/// Build a bundle's image and push it, with no container engine
///
/// The same files always give the same digest. Prints the image by its digest.
#[derive(Args, Debug)]
pub struct Push {
    /// The bundle's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Where to push it, such as quay.io/kites/kite-bundle:v1.0.0
    image: ImageRef,
    #[command(flatten)]
    signing: SignFlags,
}

impl Push {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let mut files = read_folder(&self.folder)?;
        let bundle = require_valid(&files, &Input::Folder(self.folder))?;
        // Other tools look for these under one name only, and JSON is YAML too.
        for name in ["annotations", "dependencies", "properties"] {
            if let Some(bytes) = metadata_path(&files, name).and_then(|path| files.remove(&path)) {
                files.insert(format!("metadata/{name}.yaml"), bytes);
            }
        }
        let labels = entries(bundle.annotations()).map(|(key, value)| {
            (key.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        });
        let (built, key) = (Built::of(&files, labels.collect())?, self.signing.load()?);
        out!("{}", Registries::new(flags)?.push(&built, &self.image, key.as_ref()).await?);
        Ok(())
    }
}
