//! One catalog blob in upstream's canonical form, with what an index needs to know about it.

use serde::{Deserialize, Serialize};

use super::error::excerpt;
use super::tree::{Kind, Ref};
use super::{Cause, Error, Limits};
use crate::decode::{DecodeError, Members};
use crate::{Gvk, Property, schema};

/// One object of a catalog.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blob {
    /// The line that upstream serves for it, with its line break.
    pub json: Vec<u8>,
    /// Where it starts in its file, counted from 1.
    pub line: usize,
    /// Its `schema`, or empty.
    pub schema: String,
    /// Its `package`, or empty. See [`Blob::owner`].
    pub package: String,
    /// Its `name`, or empty.
    pub name: String,
    /// For a bundle, the APIs of its `olm.gvk` properties, sorted and each once.
    pub provides: Vec<Gvk>,
    /// For a bundle, the values of its `olm.label` properties, likewise.
    pub labels: Vec<String>,
    /// For a bundle, the types of all its properties, likewise.
    pub property_types: Vec<String>,
}

impl Blob {
    pub(super) fn new(line: usize, root: Ref) -> Result<Self, Error> {
        Self::read(line, root).map_err(|cause| cause.at(line))
    }

    /// The blob that `value` is written as.
    pub fn of(value: &impl Serialize) -> Result<Self, Error> {
        let json = serde_json::to_vec(value).map_err(|error| Cause::invalid(error.to_string()).at(1))?;
        let first = super::blobs(json.as_slice(), Limits::default()).next();
        first.unwrap_or_else(|| Err(Cause::invalid("a blob must be an object, found null").at(1)))
    }

    /// Decodes it as Go would: keys match in any case, and `null` is the same as absent.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, DecodeError> {
        serde_json::from_slice::<Members>(&self.json)?.decode()
    }

    /// The package that it belongs to: an `olm.package` blob has a `name` in place of a `package`.
    pub fn owner(&self) -> &str {
        if self.schema == schema::PACKAGE { &self.name } else { &self.package }
    }

    fn read(line: usize, root: Ref) -> Result<Self, Cause> {
        if root.kind() != Kind::Object {
            let hint = "list files that are not catalog content in .indexignore";
            return Err(Cause::Invalid(format!(
                "a blob must be an object, found {}; {hint}",
                root.describe()
            )));
        }
        refuse_keys_equal_but_for_case(root)?;
        let mut blob = Self {
            line,
            schema: header(root, "schema")?,
            package: header(root, "package")?,
            name: header(root, "name")?,
            json: root.to_line()?,
            ..Self::default()
        };
        if let Some(properties) = root.get("properties").filter(|_| blob.schema == schema::BUNDLE) {
            for property in properties.items() {
                blob.add_property(property);
            }
            sort_and_dedup(&mut blob.provides);
            sort_and_dedup(&mut blob.labels);
            sort_and_dedup(&mut blob.property_types);
        }
        Ok(blob)
    }

    /// Passes over a malformed property: it is served all the same, and fails whoever decodes it.
    fn add_property(&mut self, property: Ref) -> Option<()> {
        let kind = property.get("type")?.as_str()?;
        let field = |key| property.get("value")?.get(key)?.as_str().map(String::from);
        self.property_types.push(kind.to_string());
        match kind.as_ref() {
            Property::GVK => {
                let group = field("group").unwrap_or_default();
                self.provides.push(Gvk { group, kind: field("kind")?, version: field("version")? });
            }
            Property::LABEL => self.labels.push(field("label")?),
            _ => {}
        }
        Some(())
    }
}

fn refuse_keys_equal_but_for_case(root: Ref) -> Result<(), Cause> {
    fn folded(key: &str) -> impl Iterator<Item = char> {
        key.chars().flat_map(char::to_lowercase)
    }
    // Sorted, since a blob may have half a million keys, and a set of them would take several times its size.
    let mut keys: Vec<_> = root.members().map(|(key, _)| key).collect();
    keys.sort_by(|a, b| folded(a).cmp(folded(b)));
    match keys.windows(2).find(|pair| folded(&pair[0]).eq(folded(&pair[1]))) {
        Some([first, second]) => {
            let (first, second) = (excerpt(first), excerpt(second));
            Err(Cause::Invalid(format!("the keys {first} and {second} differ only in case; keep one")))
        }
        _ => Ok(()),
    }
}

/// Upstream asserts that the value is a string, so it refuses `null` too.
fn header(root: Ref, key: &str) -> Result<String, Cause> {
    let Some(value) = root.get(key) else { return Ok(String::new()) };
    let wrong = || Cause::Invalid(format!("{key:?} must be a string, found {}", value.describe()));
    value.as_str().map(Into::into).ok_or_else(wrong)
}

fn sort_and_dedup<T: Ord>(items: &mut Vec<T>) {
    items.sort_unstable();
    items.dedup();
}
