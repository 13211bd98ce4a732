//! A package with its channels, bundles and deprecations, assembled from blobs.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Bundle, Icon, Property, schema};
use crate::decode::{DecodeError, Members, non_empty};

/// Everything that a catalog says about one package.
///
/// It serializes as its `olm.package` blob; channels and bundles are blobs of their own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(tag = "schema", rename = "olm.package", rename_all = "camelCase", default)]
pub struct Package {
    /// The package's name.
    pub name: String,
    /// The channel that its authors recommend.
    pub default_channel: String,
    /// Markdown.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The package's icon.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub icon: Option<Icon>,
    /// Properties of the package itself.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<Property>,
    /// In catalog order.
    #[serde(skip)]
    pub channels: Vec<Channel>,
    /// In catalog order.
    #[serde(skip)]
    pub bundles: Vec<Bundle>,
    /// The entries of its `olm.deprecations` blob.
    #[serde(skip)]
    pub deprecations: Vec<Deprecation>,
    /// Blobs that were left out because they do not fit their schema.
    #[serde(skip)]
    pub problems: Vec<Problem>,
}

/// An upgrade graph.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(tag = "schema", rename = "olm.channel", default)]
pub struct Channel {
    /// The channel's name.
    pub name: String,
    /// The package that it belongs to.
    pub package: String,
    /// Its bundles, each with the edges that lead to it.
    pub entries: Vec<ChannelEntry>,
    /// Properties of the channel itself.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<Property>,
}

/// A bundle in a channel, and what may upgrade to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ChannelEntry {
    /// The bundle's name.
    pub name: String,
    /// The bundle before it.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// Other bundles that upgrade straight to it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skips: Vec<String>,
    /// Versions that upgrade straight to it.
    #[serde(deserialize_with = "non_empty", skip_serializing_if = "Option::is_none")]
    pub skip_range: Option<String>,
}

/// A notice that a package, channel or bundle should no longer be used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Deprecation {
    /// What is deprecated.
    pub reference: Reference,
    /// Why, and what to use instead.
    pub message: String,
}

/// A blob of the same package.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reference {
    /// One of [`schema`].
    pub schema: String,
    /// Empty for the package itself.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
}

/// A blob that does not fit its schema.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{schema} {name:?}: {error}")]
pub struct Problem {
    /// The blob's schema.
    pub schema: String,
    /// The blob's name, or its package's if it has none.
    pub name: String,
    /// What is wrong with it.
    pub error: DecodeError,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Deprecations {
    entries: Vec<Deprecation>,
}

impl Package {
    /// Builds the package `name` from JSON lines, ignoring other packages and unknown schemas.
    ///
    /// A later blob replaces an earlier one of the same schema and name. Only text that is not JSON
    /// objects is an error: a blob with a field of the wrong type goes to [`Package::problems`].
    pub fn from_lines(name: &str, lines: &[u8]) -> Result<Self, DecodeError> {
        let mut package = Self { name: name.to_owned(), ..Self::default() };
        for blob in serde_json::Deserializer::from_slice(lines).into_iter::<Members>() {
            let blob = blob.map_err(|error| DecodeError::from(error).within(name))?;
            if let Err(error) = package.add(&blob) {
                let own_name = Some(blob.text("name")).filter(|name| !name.is_empty());
                let name = own_name.unwrap_or_else(|| name.to_owned());
                package.problems.push(Problem { schema: blob.text("schema"), name, error });
            }
        }
        keep_last(&mut package.channels, |channel| &channel.name);
        keep_last(&mut package.bundles, |bundle| &bundle.name);
        Ok(package)
    }

    pub(crate) fn add(&mut self, blob: &Members) -> Result<(), DecodeError> {
        let schema = blob.text("schema");
        if blob.text(if schema == schema::PACKAGE { "name" } else { "package" }) != self.name {
            return Ok(());
        }
        match schema.as_str() {
            schema::PACKAGE => {
                Self {
                    default_channel: self.default_channel,
                    description: self.description,
                    icon: self.icon,
                    properties: self.properties,
                    ..
                } = blob.decode()?;
            }
            schema::CHANNEL => self.channels.push(blob.decode()?),
            schema::BUNDLE => self.bundles.push(blob.decode()?),
            schema::DEPRECATIONS => self.deprecations = blob.decode::<Deprecations>()?.entries,
            _ => {}
        }
        Ok(())
    }

    /// The channel of that name.
    pub fn channel(&self, name: &str) -> Option<&Channel> {
        self.channels.iter().find(|channel| channel.name == name)
    }

    /// The bundle of that name.
    pub fn bundle(&self, name: &str) -> Option<&Bundle> {
        self.bundles.iter().find(|bundle| bundle.name == name)
    }

    /// The message that deprecates a channel or bundle, or with [`schema::PACKAGE`] the package.
    pub fn deprecation(&self, schema: &str, name: &str) -> Option<&str> {
        let names = |it: &Reference| it.schema == schema && (schema == schema::PACKAGE || it.name == name);
        self.deprecations.iter().find(|entry| names(&entry.reference)).map(|entry| entry.message.as_str())
    }
}

impl Channel {
    /// The entries that no other entry replaces or skips. A valid channel has exactly one.
    pub fn heads(&self) -> impl Iterator<Item = &ChannelEntry> {
        let superseded: std::collections::HashSet<&String> =
            self.entries.iter().flat_map(|entry| entry.replaces.iter().chain(&entry.skips)).collect();
        self.entries.iter().filter(move |entry| !superseded.contains(&entry.name))
    }
}

/// Of the items that share a name, keeps the last.
pub(crate) fn keep_last<T>(items: &mut Vec<T>, name: impl Fn(&T) -> &String) {
    let last: HashMap<&String, usize> = items.iter().enumerate().map(|(at, item)| (name(item), at)).collect();
    let kept: Vec<bool> = items.iter().enumerate().map(|(at, item)| last[name(item)] == at).collect();
    let mut kept = kept.into_iter();
    items.retain(|_| kept.next() == Some(true));
}
