//! Where a mirror's images go.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, ensure};
use olm_image::publish::{Layout, Store};
use olm_image::{Digest, ImageRef};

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

    /// Whether a run would start a new layout, so that there is nothing earlier to read.
    pub fn is_new(&self) -> bool {
        matches!(self, Self::Layout(folder) if !folder.join("index.json").exists())
    }

    /// What an image is called there. A layout keeps its name.
    pub fn place_of(&self, image: &ImageRef, max_depth: Option<usize>) -> Result<ImageRef> {
        let Self::Registry(prefix) = self else { return Ok(image.clone()) };
        let nested = || format!("{}/{}", location(prefix, image.registry()), image.repository());
        let name = flattened(prefix, image, max_depth)?.unwrap_or_else(nested);
        Ok(image.to_string().replacen(&repository(image), &name, 1).parse()?)
    }
}

/// An image's name, without its tag or digest.
pub fn repository(image: &ImageRef) -> String {
    format!("{}/{}", image.registry(), image.repository())
}

/// The name in the mirror of a repository whose path there would have more than `max_depth` parts.
///
/// Hyphens join the last parts, and a hash keeps `a/b-c` apart from `a-b/c`.
pub fn flattened(prefix: &str, image: &ImageRef, max_depth: Option<usize>) -> Result<Option<String>> {
    let Some(depth) = max_depth else { return Ok(None) };
    let own = prefix.matches('/').count();
    ensure!(depth > own, "--max-depth must be at least {}, to leave a part below {prefix}", own + 1);
    let nested = format!("{}/{}", location(prefix, image.registry()), image.repository());
    let Some((kept, _)) = nested.match_indices('/').nth(depth - 1) else { return Ok(None) };
    let (head, tail) = nested.split_at(kept + 1);
    let hash = Digest::of(repository(image).as_bytes());
    Ok(tail.contains('/').then(|| format!("{head}{}-{:.8}", tail.replace('/', "-"), hash.hex())))
}

/// Each source registry gets a path of its own, so that repositories of the same name stay apart.
pub fn location(prefix: &str, registry: &str) -> String {
    let path = registry.to_lowercase().replace(['[', ']'], "").replace(':', "-");
    format!("{prefix}/{}", path.trim_matches('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_that_are_too_deep_are_flattened_and_they_stay_apart() -> Result<()> {
        let mirror = Destination::Registry("m.test/own".into());
        let place = |image: &str, depth| mirror.place_of(&image.parse()?, depth).map(|it| it.to_string());
        for depth in [None, Some(4), Some(9)] {
            assert_eq!(place("q.test/a/b:1", depth)?, "m.test/own/q.test/a/b:1");
        }
        let hash = &Digest::of(b"q.test/a/b").hex()[..8].to_owned();
        assert_eq!(place("q.test/a/b:1", Some(3))?, format!("m.test/own/q.test/a-b-{hash}:1"));
        assert_eq!(place("q.test/a/b:1", Some(2))?, format!("m.test/own/q.test-a-b-{hash}:1"));
        assert_ne!(place("q.test/a/b-c:1", Some(2))?, place("q.test/a-b/c:1", Some(2))?);
        assert!(place("q.test/a:1", Some(1)).is_err_and(|it| it.to_string().contains("at least 2")));
        Ok(())
    }
}
