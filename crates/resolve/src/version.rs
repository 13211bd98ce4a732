//! Bundle versions, and the releases that order rebuilds of one version.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use semver::{BuildMetadata, Prerelease};
use serde::{Deserialize, Serialize};

const MAX_RELEASE_LENGTH: usize = 20;

/// A strict semantic version with an optional release.
///
/// Versions are ordered by semver precedence, then by release. Other build metadata has no effect.
///
/// ```
/// # use olm_resolve::Version;
/// let rebuild: Version = "1.0.0+2".parse()?;
/// assert_eq!(rebuild.release(), Some("2"));
/// assert!(rebuild > "1.0.0".parse()? && rebuild < "1.0.0+10".parse()?);
/// # Ok::<(), olm_resolve::VersionError>(())
/// ```
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "Parts", into = "Parts")]
pub struct Version {
    number: semver::Version,
    release: Prerelease,
}

/// Text that is not a version or not a release.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VersionError {
    /// The version is not strict semver.
    #[error("{0:?} is not a semantic version such as 1.2.3")]
    Number(String),
    /// The release is malformed.
    #[error("{0:?} is not a release: up to 20 characters of dot-separated identifiers")]
    Release(String),
}

impl Version {
    /// Reads the two fields of an `olm.package` property. Without a release, build metadata that is a valid
    /// release stands in for one.
    pub fn new(version: &str, release: Option<&str>) -> Result<Self, VersionError> {
        let mut number =
            semver::Version::parse(version).map_err(|_| VersionError::Number(version.to_owned()))?;
        let release = match release {
            Some(text) => parse_release(text).ok_or_else(|| VersionError::Release(text.to_owned()))?,
            None => parse_release(&number.build)
                .inspect(|_| number.build = BuildMetadata::EMPTY)
                .unwrap_or_default(),
        };
        Ok(Self { number, release })
    }

    /// The version without its release.
    pub fn number(&self) -> &semver::Version {
        &self.number
    }

    /// The release, if there is one.
    pub fn release(&self) -> Option<&str> {
        (!self.release.is_empty()).then(|| self.release.as_str())
    }

    /// Whether a user who wrote `text` meant this version. Text without a release means all its releases.
    pub(crate) fn is_called(&self, text: &str) -> bool {
        text.trim().trim_start_matches('v').parse::<Self>().is_ok_and(|named| {
            named.number.cmp_precedence(&self.number).is_eq() && (named.release.is_empty() || named == *self)
        })
    }
}

fn parse_release(text: &str) -> Option<Prerelease> {
    Prerelease::new(text).ok().filter(|_| text.len() <= MAX_RELEASE_LENGTH)
}

impl FromStr for Version {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        Self::new(text, None)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.release() {
            Some(release) if self.number.build.is_empty() => write!(f, "{}+{release}", self.number),
            _ => self.number.fmt(f),
        }
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        // An empty prerelease is the highest, but an empty release is the lowest.
        let releases =
            || (!self.release.is_empty(), &self.release).cmp(&(!other.release.is_empty(), &other.release));
        self.number.cmp_precedence(&other.number).then_with(releases)
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

#[derive(Deserialize, Serialize)]
struct Parts {
    version: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    release: String,
}

impl TryFrom<Parts> for Version {
    type Error = VersionError;

    fn try_from(parts: Parts) -> Result<Self, VersionError> {
        Self::new(&parts.version, Some(&parts.release))
    }
}

impl From<Version> for Parts {
    fn from(version: Version) -> Self {
        Self { version: version.number.to_string(), release: version.release.to_string() }
    }
}
