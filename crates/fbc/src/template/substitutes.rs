//! The substitutes template: a rebuilt bundle takes the place of another in every upgrade graph.

use std::mem::take;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::TemplateError;
use crate::{Blob, Channel, ChannelEntry, schema};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Substitution {
    /// The new bundle's image.
    pub name: String,
    /// The name of the bundle that it stands in for.
    base: String,
}

pub(super) fn read(blob: &Blob) -> Result<Vec<Substitution>, TemplateError> {
    /// A misspelt key would leave the catalog without its substitutions.
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Written {
        #[serde(rename = "schema")]
        _schema: String,
        #[serde(rename = "entries")]
        _entries: Vec<Box<RawValue>>,
        substitutions: Vec<Substitution>,
    }
    Ok(blob.decode::<Written>()?.substitutions)
}

impl Substitution {
    /// Adds `bundle`, which is what the image holds, to the catalog's `blobs`.
    pub(super) fn apply(&self, bundle: &Blob, blobs: &mut Vec<Blob>) -> Result<(), TemplateError> {
        let refusal = |why: String| {
            TemplateError::Invalid(format!("cannot substitute {:?} for {:?}: {why}", self.name, self.base))
        };
        let is = |blob: &Blob, schema: &str| blob.schema == schema && blob.package == bundle.package;
        if blobs.iter().any(|blob| is(blob, schema::BUNDLE) && blob.name == bundle.name) {
            return Err(refusal(format!("the catalog has its bundle {:?} already", bundle.name)));
        }
        let mut is_listed = false;
        for blob in blobs.iter_mut().filter(|blob| is(blob, schema::CHANNEL)) {
            let mut channel: Channel = blob.decode()?;
            let before = channel.entries.clone();
            self.rewire(&mut channel.entries, &bundle.name);
            is_listed |= channel.entries.len() > before.len();
            if channel.entries != before {
                *blob = Blob::of(&channel)?;
            }
        }
        if !is_listed {
            return Err(refusal(format!(
                "no channel of package {:?} has an entry of that name",
                bundle.package
            )));
        }
        blobs.push(bundle.clone());
        Ok(())
    }

    /// As opm: the substitute takes over the edges to and from the base, and skips it. Whatever replaced the
    /// base skips it too, so that a cluster on the base need not go through the substitute.
    fn rewire(&self, entries: &mut Vec<ChannelEntry>, substitute: &str) {
        let mut added = None;
        for entry in entries.iter_mut() {
            if entry.name == self.base {
                let mut moved = ChannelEntry { name: substitute.to_owned(), ..take(entry) };
                moved.skips.push(self.base.clone());
                entry.name.clone_from(&self.base);
                added = Some(moved);
            } else if entry.replaces.as_ref() == Some(&self.base) {
                entry.replaces = Some(substitute.to_owned());
                entry.skips.push(self.base.clone());
            } else if entry.skips.contains(&self.base) {
                entry.skips.retain(|name| *name != self.base);
                entry.skips.push(substitute.to_owned());
            }
        }
        entries.extend(added);
    }
}
