//! Where a mirror's images go.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;
use olm_image::ImageRef;
use olm_image::publish::{Layout, Store};

use crate::registry::Registries;

#[derive(Clone, Debug)]
pub enum Destination {
    /// A host, and perhaps a path below it.
    Registry(String),
    Layout(PathBuf),
}

impl FromStr for Destination {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.strip_prefix("oci:"), text.trim_end_matches('/')) {
            (Some(folder), _) if !folder.is_empty() => Ok(Self::Layout(folder.into())),
            (None, prefix) if format!("{prefix}/image:tag").parse::<ImageRef>().is_ok() => {
                Ok(Self::Registry(prefix.into()))
            }
            _ => Err(
                "name a registry with no scheme or tag, such as registry.example.com/mirror, or a folder as oci:DIR",
            ),
        }
    }
}

impl Destination {
    pub fn open(&self, registries: &Registries) -> Result<Store> {
        Ok(match self {
            Self::Registry(_) => registries.store(),
            Self::Layout(folder) => Store::Layout(Layout::open_or_create(folder)?.into()),
        })
    }

    /// What an image is called there. A layout keeps its name.
    pub fn place_of(&self, image: &ImageRef) -> Result<ImageRef> {
        let Self::Registry(prefix) = self else { return Ok(image.clone()) };
        Ok(image.to_string().replacen(image.registry(), &location(prefix, image.registry()), 1).parse()?)
    }
}

/// Each source registry gets a path of its own, so that repositories of the same name stay apart.
pub fn location(prefix: &str, registry: &str) -> String {
    let path = registry.to_lowercase().replace(['[', ']'], "").replace(':', "-");
    format!("{prefix}/{}", path.trim_matches('-'))
}
