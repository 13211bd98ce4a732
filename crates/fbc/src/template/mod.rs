//! Catalog templates: short files that name bundle images, and expand into blobs.

mod semver;
mod substitutes;

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use self::semver::Semver;
use self::substitutes::Substitution;
use crate::{Blob, Bundle, DecodeError, Error, Icon, schema};

const BASIC: &str = "olm.template.basic";
const SEMVER: &str = "olm.semver";
const SUBSTITUTES: &str = "olm.template.substitutes";

/// An `olm.template.basic`, `olm.semver` or `olm.template.substitutes` document.
#[derive(Debug)]
pub struct Template(Kind);

#[derive(Debug)]
enum Kind {
    /// A basic template has no substitutions.
    Listed(Vec<Entry>, Vec<Substitution>),
    Semver(Semver),
}

#[derive(Debug)]
enum Entry {
    Image(String),
    Blob(Box<Blob>),
}

/// What a bundle image holds, as far as templates care.
#[derive(Clone, Debug)]
pub struct RenderedBundle {
    /// Its `olm.bundle`.
    pub blob: Blob,
    /// Its CSV's description.
    pub description: String,
    /// Its CSV's first icon.
    pub icon: Option<Icon>,
}

/// Why a template cannot be expanded.
#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    /// A field has the wrong type, or is unknown.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// It breaks a rule of its kind.
    #[error("{0}")]
    Invalid(String),
}

impl From<Error> for TemplateError {
    fn from(error: Error) -> Self {
        Self::Invalid(error.cause.to_string())
    }
}

impl Template {
    /// Whether a blob of this schema is meant as a template, of a known kind or not.
    pub fn is_schema(schema: &str) -> bool {
        let schema = schema.to_ascii_lowercase();
        ["olm.template", SEMVER, "olm.composite"].iter().any(|kind| {
            schema.strip_prefix(kind).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        })
    }

    /// The template that `blob` is, if it is one. One of an unknown kind is an error.
    pub fn of(blob: &Blob) -> Result<Option<Self>, TemplateError> {
        Ok(Some(Self(match blob.schema.as_str() {
            BASIC => Kind::Listed(entries(blob, Entry::read)?, Vec::new()),
            SEMVER => Kind::Semver(Semver::read(blob)?),
            SUBSTITUTES => Kind::Listed(entries(blob, Entry::read_or_keep)?, substitutes::read(blob)?),
            other if Self::is_schema(other) => {
                return Err(TemplateError::Invalid(format!(
                    "{other:?} is an unknown kind of template; use {BASIC}, {SEMVER} or {SUBSTITUTES}"
                )));
            }
            _ => return Ok(None),
        })))
    }

    /// The bundle images that [`expand`](Self::expand) needs. One may be named more than once.
    pub fn images(&self) -> Vec<&str> {
        match &self.0 {
            Kind::Listed(entries, substitutions) => entries
                .iter()
                .filter_map(Entry::image)
                .chain(substitutions.iter().map(|it| &*it.name))
                .collect(),
            Kind::Semver(semver) => semver.images().collect(),
        }
    }

    /// The blobs that it stands for, given what each of its images holds.
    pub fn expand(&self, bundles: &HashMap<String, RenderedBundle>) -> Result<Vec<Blob>, TemplateError> {
        let (entries, substitutions) = match &self.0 {
            Kind::Listed(entries, substitutions) => (entries, substitutions),
            Kind::Semver(semver) => return semver.expand(bundles),
        };
        let blob = |entry: &Entry| match entry {
            Entry::Image(image) => Ok(rendered(bundles, image)?.blob.clone()),
            Entry::Blob(blob) => Ok(Blob::clone(blob)),
        };
        let mut blobs = entries.iter().map(blob).collect::<Result<_, TemplateError>>()?;
        for substitution in substitutions {
            substitution.apply(&rendered(bundles, &substitution.name)?.blob, &mut blobs)?;
        }
        Ok(blobs)
    }
}

impl Entry {
    /// A substitutes template holds a finished catalog, so a bundle that has its package is kept as it is.
    fn read_or_keep(blob: Blob) -> Result<Self, TemplateError> {
        if blob.package.is_empty() { Self::read(blob) } else { Ok(Self::Blob(blob.into())) }
    }

    fn read(blob: Blob) -> Result<Self, TemplateError> {
        if blob.schema != schema::BUNDLE {
            return Ok(Self::Blob(blob.into()));
        }
        let Bundle { image, package, properties, related_images, .. } = blob.decode()?;
        if image.is_empty() || !package.is_empty() || !properties.is_empty() || !related_images.is_empty() {
            let why = "a template's olm.bundle has an image, and no package, properties or relatedImages";
            return Err(TemplateError::Invalid(why.into()));
        }
        Ok(Self::Image(image))
    }

    fn image(&self) -> Option<&str> {
        match self {
            Self::Image(image) => Some(image),
            Self::Blob(_) => None,
        }
    }
}

fn entries(
    blob: &Blob,
    entry: fn(Blob) -> Result<Entry, TemplateError>,
) -> Result<Vec<Entry>, TemplateError> {
    #[derive(Deserialize)]
    struct Basic {
        entries: Vec<Box<RawValue>>,
    }
    let read = |(index, written): (usize, Box<RawValue>)| {
        let read = Blob::of(&written).map_err(TemplateError::from).and_then(entry);
        read.map_err(|error| TemplateError::Invalid(format!("entries[{index}]: {error}")))
    };
    blob.decode::<Basic>()?.entries.into_iter().enumerate().map(read).collect()
}

fn rendered<'a>(
    bundles: &'a HashMap<String, RenderedBundle>,
    image: &str,
) -> Result<&'a RenderedBundle, TemplateError> {
    bundles.get(image).ok_or_else(|| TemplateError::Invalid(format!("the image {image:?} was not rendered")))
}
