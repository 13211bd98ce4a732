//! The `olm.semver` template, which derives channels and upgrade edges from version numbers.

use std::collections::{BTreeMap, HashMap};

use ::semver::{BuildMetadata, Prerelease, Version};
use serde::Deserialize;

use super::{RenderedBundle, TemplateError, TemplateError::Invalid, rendered};
use crate::{Blob, Bundle, Channel, ChannelEntry, Package};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Semver {
    #[serde(rename = "schema")]
    _schema: String,
    generate_major_channels: bool,
    generate_minor_channels: bool,
    default_channel_type_preference: String,
    candidate: Tier,
    fast: Tier,
    stable: Tier,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tier {
    bundles: Vec<Listed>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Listed {
    image: String,
}

/// What the versions in one channel have in common.
#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Major,
    Minor,
}

struct Member<'a> {
    /// Without build metadata, which has no order.
    version: Version,
    release: Option<Prerelease>,
    bundle: &'a RenderedBundle,
}

impl Member<'_> {
    fn name(&self) -> String {
        self.bundle.blob.name.clone()
    }
}

impl Semver {
    pub fn read(blob: &Blob) -> Result<Self, TemplateError> {
        let template: Self = blob.decode()?;
        template.preference().map(|_| template)
    }

    pub fn images(&self) -> impl Iterator<Item = &str> {
        self.tiers().into_iter().flat_map(|(_, tier)| &tier.bundles).map(|listed| listed.image.as_str())
    }

    pub fn expand(&self, bundles: &HashMap<String, RenderedBundle>) -> Result<Vec<Blob>, TemplateError> {
        let preference = self.preference()?;
        let (package, listed) = self.listed(bundles)?;
        let (mut channels, mut default) = (Vec::new(), None);
        for (tier_name, tier) in self.tiers() {
            let members = members(tier_name, tier, bundles)?;
            let mut best = None;
            for stream in self.streams() {
                let mut entries = edges(&members).into_iter();
                for group in members.chunk_by(|a, b| stream.of(&a.version) == stream.of(&b.version)) {
                    let name = format!("{tier_name}-v{}", stream.of(&group[0].version));
                    let rank = Some((&group[0].version, stream == preference));
                    if rank > best {
                        (best, default) = (rank, Some((name.clone(), group[group.len() - 1].bundle)));
                    }
                    let entries = entries.by_ref().take(group.len()).collect();
                    channels.push(Channel { name, package: package.clone(), entries, properties: vec![] });
                }
            }
        }
        let (default_channel, head) = default.ok_or_else(|| Invalid("it lists no bundles".into()))?;
        let (description, icon) = (head.description.clone(), head.icon.clone());
        let header = Package { name: package, default_channel, description, icon, ..Package::default() };
        let mut blobs = vec![Blob::of(&header)?];
        for channel in &channels {
            blobs.push(Blob::of(channel)?);
        }
        blobs.extend(listed.into_iter().cloned());
        Ok(blobs)
    }

    /// The one package, and each of its bundles once.
    fn listed<'a>(
        &self,
        bundles: &'a HashMap<String, RenderedBundle>,
    ) -> Result<(String, Vec<&'a Blob>), TemplateError> {
        let (mut package, mut by_name) = (None, BTreeMap::new());
        for image in self.images() {
            let blob = &rendered(bundles, image)?.blob;
            let first = *package.get_or_insert(&blob.package);
            if *first != blob.package {
                return Err(Invalid(format!("it lists two packages, {first:?} and {:?}", blob.package)));
            }
            let (other, _) = *by_name.entry(&blob.name).or_insert((image, blob));
            if other != image {
                return Err(Invalid(format!("{other:?} and {image:?} both hold {:?}; keep one", blob.name)));
            }
        }
        Ok((package.cloned().unwrap_or_default(), by_name.into_values().map(|(_, blob)| blob).collect()))
    }

    /// The stablest comes last.
    fn tiers(&self) -> [(&'static str, &Tier); 3] {
        [("candidate", &self.candidate), ("fast", &self.fast), ("stable", &self.stable)]
    }

    fn streams(&self) -> Vec<Stream> {
        match (self.generate_major_channels, self.generate_minor_channels) {
            (true, true) => vec![Stream::Minor, Stream::Major],
            (true, false) => vec![Stream::Major],
            (false, _) => vec![Stream::Minor],
        }
    }

    fn preference(&self) -> Result<Stream, TemplateError> {
        let streams = self.streams();
        match self.default_channel_type_preference.as_str() {
            "" => Ok(streams[0]),
            "minor" if streams.contains(&Stream::Minor) => Ok(Stream::Minor),
            "major" if streams.contains(&Stream::Major) => Ok(Stream::Major),
            other => Err(Invalid(format!(
                "defaultChannelTypePreference is {other:?}; it must be minor or major, and be generated"
            ))),
        }
    }
}

impl Stream {
    fn of(self, version: &Version) -> String {
        match self {
            Self::Major => version.major.to_string(),
            Self::Minor => format!("{}.{}", version.major, version.minor),
        }
    }
}

/// A tier's bundles, oldest first.
fn members<'a>(
    tier_name: &str,
    tier: &Tier,
    bundles: &'a HashMap<String, RenderedBundle>,
) -> Result<Vec<Member<'a>>, TemplateError> {
    let mut members = Vec::new();
    for Listed { image } in &tier.bundles {
        let bundle = rendered(bundles, image)?;
        let written = bundle.blob.decode::<Bundle>()?.version()?;
        let invalid = |error| Invalid(format!("{image:?} has an invalid version or release: {error}"));
        let version = Version { build: BuildMetadata::EMPTY, ..written.version.parse().map_err(invalid)? };
        let release = written.release.as_deref().map(Prerelease::new).transpose().map_err(invalid)?;
        members.push(Member { version, release, bundle });
    }
    members.sort_by(|a, b| (&a.version, &a.release).cmp(&(&b.version, &b.release)));
    match members.array_windows().find(|[a, b]| a.version == b.version && a.release == b.release) {
        Some([a, b]) => Err(Invalid(format!(
            "{tier_name} lists {:?} and {:?}, whose versions differ at most in build metadata",
            a.name(),
            b.name()
        ))),
        None => Ok(members),
    }
}

/// Within a major version, the top of each minor replaces the top before it, and skips all else below.
fn edges(members: &[Member]) -> Vec<ChannelEntry> {
    let mut entries: Vec<ChannelEntry> = Vec::new();
    for major in members.chunk_by(|a, b| a.version.major == b.version.major) {
        let (start, mut previous_top) = (entries.len(), None);
        for minor in major.chunk_by(|a, b| a.version.minor == b.version.minor) {
            let Some((top, lower)) = minor.split_last() else { continue };
            entries
                .extend(lower.iter().map(|it| ChannelEntry { name: it.name(), ..ChannelEntry::default() }));
            let replaces = previous_top.replace(top.name());
            let below = entries[start..].iter().map(|entry| &entry.name);
            let mut skips: Vec<_> = below.filter(|name| replaces.as_ref() != Some(name)).cloned().collect();
            skips.sort();
            entries.push(ChannelEntry { name: top.name(), replaces, skips, skip_range: None });
        }
    }
    entries
}
