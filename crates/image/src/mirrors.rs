//! Where an image is really fetched from, by containers-registries.conf(5).

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    error::Cause,
    reference::ImageRef,
    settings::{self, SettingsFile, unusable},
};

/// One place to ask for an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub(crate) image: ImageRef,
    /// Any certificate will do, and so will plain HTTP.
    pub(crate) insecure: bool,
}

/// The `[[registry]]` tables, by prefix.
#[derive(Default)]
pub(crate) struct Mirrors(BTreeMap<String, Registry>);

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    registry: Vec<Registry>,
    registries: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Registry {
    prefix: String,
    location: String,
    insecure: bool,
    blocked: bool,
    mirror_by_digest_only: bool,
    mirror: Vec<Mirror>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Mirror {
    location: String,
    #[serde(default)]
    insecure: bool,
    #[serde(default)]
    pull_from_mirror: Use,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Use {
    #[default]
    #[serde(alias = "")]
    All,
    DigestOnly,
    TagOnly,
}

impl Mirrors {
    /// Reads the file, and then the `*.conf` in the directory of its name with `.d`. Blocks.
    pub(crate) fn load(file: &SettingsFile) -> Result<Self, Cause> {
        let mut mirrors = Self::default();
        mirrors.add(&file.read()?.unwrap_or_default()).map_err(|why| unusable(file.path(), &why))?;
        for path in settings::listing(&file.path().with_added_extension("d"), "conf")? {
            mirrors.add(&settings::read(&path)?).map_err(|why| unusable(&path, &why))?;
        }
        Ok(mirrors)
    }

    fn add(&mut self, bytes: &[u8]) -> Result<(), String> {
        let file: File = toml::from_slice(bytes).map_err(|error| {
            let before = bytes.iter().take(error.span().map_or(0, |span| span.start));
            format!("line {}: {}", before.filter(|byte| **byte == b'\n').count() + 1, error.message())
        })?;
        // Passing over it would pass over what it blocks.
        if file.registries.is_some() {
            return Err("[registries.*] is the old format: write [[registry]] tables".into());
        }
        for registry in file.registry {
            let prefix = if registry.prefix.is_empty() { &registry.location } else { &registry.prefix };
            match prefix.trim_end_matches('/') {
                "" => return Err("a [[registry]] needs a prefix or a location".into()),
                prefix if prefix.contains("://") => return Err(format!("{prefix:?} must have no scheme")),
                prefix => self.0.insert(crate::reference::canonical_scope(prefix), registry),
            };
        }
        Ok(())
    }

    /// The places to try, in order, and at least one. `known` comes first if it is still configured: a mirror
    /// that resolved a tag must also give the rest of that image.
    pub(crate) fn endpoints(
        &self,
        image: &ImageRef,
        known: Option<&Endpoint>,
    ) -> Result<Vec<Endpoint>, Cause> {
        let Some((prefix, registry)) = self.table(image) else {
            return Ok(vec![Endpoint { image: image.clone(), insecure: false }]);
        };
        let name = image.canonical();
        let matched = if prefix.starts_with('*') { name.split('/').next().unwrap_or(prefix) } else { prefix };
        let at = |location: &str, insecure| {
            let location = if location.is_empty() { matched } else { location.trim_end_matches('/') };
            let image = name.replacen(matched, location, 1).parse();
            let image = image.map_err(|error| Cause::Settings(format!("after registries.conf, the {error}")));
            image.map(|image| Endpoint { image, insecure })
        };
        let wanted = if image.digest().is_some() { Use::DigestOnly } else { Use::TagOnly };
        let mut endpoints = Vec::new();
        for mirror in &registry.mirror {
            let serves =
                if registry.mirror_by_digest_only { Use::DigestOnly } else { mirror.pull_from_mirror };
            let endpoint = at(&mirror.location, mirror.insecure)?;
            if serves == Use::All || serves == wanted || Some(&endpoint) == known {
                endpoints.push(endpoint);
            }
        }
        // A blocked registry keeps its mirrors: that is how "never contact the source" is written.
        if !registry.blocked {
            endpoints.push(at(&registry.location, registry.insecure)?);
        }
        endpoints.retain(|endpoint| self.table(&endpoint.image).is_none_or(|(_, table)| !table.blocked));
        endpoints.sort_by_key(|endpoint| Some(endpoint) != known);
        if endpoints.is_empty() {
            return Err(Cause::Settings(format!("{prefix} is blocked by registries.conf")));
        }
        Ok(endpoints)
    }

    /// Where a push goes. As for Podman, neither mirrors nor another location apply.
    pub(crate) fn destination(&self, image: &ImageRef) -> Result<Endpoint, Cause> {
        match self.table(image) {
            Some((prefix, Registry { blocked: true, .. })) => {
                Err(Cause::Settings(format!("{prefix} is blocked by registries.conf")))
            }
            table => {
                Ok(Endpoint { image: image.clone(), insecure: table.is_some_and(|(_, it)| it.insecure) })
            }
        }
    }

    fn table(&self, image: &ImageRef) -> Option<(&str, &Registry)> {
        let (prefix, table) = image.scopes().iter().find_map(|scope| self.0.get_key_value(scope))?;
        Some((prefix, table))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"
        unqualified-search-registries = ["docker.io"] # has no bearing
        [[registry]]
        location = "quay.io"
        mirror = [
            {location = "digests.test/quay", pull-from-mirror = "digest-only"},
            {location = "tags.test", pull-from-mirror = "tag-only"},
            {location = "banned.test"},
        ]
        [[registry]]
        prefix = "quay.io/moved"
        location = "new.test/here"
        [[registry]]
        prefix = "*.corp.test"
        blocked = true
        mirror-by-digest-only = true
        mirror = [{location = "corp.test"}]
        [[registry]]
        location = "banned.test"
        blocked = true
        [[registry]]
        prefix = "docker.io/library"
        location = "hub.test"
    "#;

    fn places(image: &str) -> String {
        let (mut mirrors, digest) = (Mirrors::default(), crate::Digest::of(b""));
        mirrors.add(format!("\u{feff}{}", FILE.replace('\n', "\r\n")).as_bytes()).unwrap();
        match mirrors.endpoints(&image.replace('@', &format!("@{digest}")).parse().unwrap(), None) {
            Ok(all) => all.iter().map(|it| format!("{} ", it.image).replace(digest.as_str(), "")).collect(),
            Err(cause) => format!("{cause} "),
        }
    }

    #[test]
    fn the_longest_prefix_says_where_to_ask() {
        for (image, expected) in [
            ("quay.io/a:1", "tags.test/a:1 quay.io/a:1"),
            ("quay.io/a@", "digests.test/quay/a@ quay.io/a@"),
            ("quay.io/moved/a:1", "new.test/here/a:1"),
            ("quay.io/moved-not:1", "tags.test/moved-not:1 quay.io/moved-not:1"),
            ("quay.io:5000/a:1", "quay.io:5000/a:1"),
            ("index.docker.io/a:1", "hub.test/a:1"),
            ("eu.corp.test/a@", "corp.test/a@"),
            ("eu.corp.test/a:1", "*.corp.test is blocked by registries.conf"),
            ("BANNED.test/a:1", "banned.test is blocked by registries.conf"),
        ] {
            assert_eq!(places(image).trim_end(), expected, "{image}");
        }
    }

    #[test]
    fn a_file_that_is_not_understood_is_refused() {
        for (file, says) in [
            ("[[registry]]\nblocked = \"yes\"", "line 2"),
            ("[registries.block]\nregistries = ['a.test']", "old format"),
            ("[[registry]]\nblocked = true", "needs a prefix"),
            ("[[registry]]\nlocation = 'https://a.test'", "no scheme"),
        ] {
            let message = Mirrors::default().add(file.as_bytes()).unwrap_err();
            assert!(message.contains(says), "{message}");
        }
    }
}
