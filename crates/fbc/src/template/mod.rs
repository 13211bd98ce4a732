//! Catalog templates: short files that name bundle images, and expand into blobs.

mod semver;

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use self::semver::Semver;
use crate::{Blob, Bundle, DecodeError, Error, Icon, schema};

/// An `olm.template.basic` or `olm.semver` document.
#[derive(Debug)]
pub struct Template(Kind);

#[derive(Debug)]
enum Kind {
    Basic(Vec<Entry>),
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
    /// The template that `blob` is, if it is one.
    pub fn of(blob: &Blob) -> Result<Option<Self>, TemplateError> {
        Ok(Some(Self(match blob.schema.as_str() {
            "olm.template.basic" => Kind::Basic(entries(blob)?),
            "olm.semver" => Kind::Semver(Semver::read(blob)?),
            _ => return Ok(None),
        })))
    }

    /// The bundle images that [`expand`](Self::expand) needs. One may be named more than once.
    pub fn images(&self) -> Vec<&str> {
        match &self.0 {
            Kind::Basic(entries) => entries.iter().filter_map(Entry::image).collect(),
            Kind::Semver(semver) => semver.images().collect(),
        }
    }

    /// The blobs that it stands for, given what each of its images holds.
    pub fn expand(&self, bundles: &HashMap<String, RenderedBundle>) -> Result<Vec<Blob>, TemplateError> {
        let blob = |entry: &Entry| match entry {
            Entry::Image(image) => Ok(rendered(bundles, image)?.blob.clone()),
            Entry::Blob(blob) => Ok(Blob::clone(blob)),
        };
        match &self.0 {
            Kind::Basic(entries) => entries.iter().map(blob).collect(),
            Kind::Semver(semver) => semver.expand(bundles),
        }
    }
}

impl Entry {
    fn read(written: &RawValue) -> Result<Self, TemplateError> {
        let blob = Blob::of(&written)?;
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

fn entries(blob: &Blob) -> Result<Vec<Entry>, TemplateError> {
    #[derive(Deserialize)]
    struct Basic {
        entries: Vec<Box<RawValue>>,
    }
    let read = |(index, written): (usize, Box<RawValue>)| {
        Entry::read(&written).map_err(|error| TemplateError::Invalid(format!("entries[{index}]: {error}")))
    };
    blob.decode::<Basic>()?.entries.into_iter().enumerate().map(read).collect()
}

fn rendered<'a>(
    bundles: &'a HashMap<String, RenderedBundle>,
    image: &str,
) -> Result<&'a RenderedBundle, TemplateError> {
    bundles.get(image).ok_or_else(|| TemplateError::Invalid(format!("the image {image:?} was not rendered")))
}
