//! Adds what an earlier mirror holds to a new one, so that a second run takes nothing away.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use anyhow::Result;
use olm_fbc::{Blob, ChannelEntry, Deprecation, schema};
use serde_json::Value;

use crate::author::catalog::edit::member;

/// A blob's schema, package and name.
type Key = (String, String, String);

/// Writes the `new` blobs, and whatever only the `earlier` ones have. Tells whether there was any such thing.
pub fn write(
    new: impl Iterator<Item = Result<Blob>>,
    earlier: impl Iterator<Item = Result<Blob>>,
    out: &mut dyn Write,
) -> Result<bool> {
    // Blobs with entries wait for those of the earlier catalog.
    let (mut written, mut lists) = (HashSet::new(), BTreeMap::new());
    for blob in new {
        let blob = blob?;
        written.insert(key(&blob));
        if [schema::CHANNEL, schema::DEPRECATIONS].contains(&&*blob.schema) {
            lists.insert(key(&blob), serde_json::from_slice::<Value>(&blob.json)?);
        } else {
            out.write_all(&blob.json)?;
        }
    }
    let mut has_added = false;
    for blob in earlier {
        let blob = blob?;
        let (key, is_known) = (key(&blob), written.contains(&key(&blob)));
        if blob.schema == schema::DEPRECATIONS {
            // About what the new catalog has, it has the last word: a notice may have been lifted.
            let is_settled = |Deprecation { reference, .. }| {
                let name =
                    if reference.schema == schema::PACKAGE { blob.package.clone() } else { reference.name };
                written.contains(&(reference.schema, blob.package.clone(), name))
            };
            has_added |= add_entries(&mut lists, key, &blob, |entry| Ok(!is_settled(entry.decode()?)))?;
        } else if let Some(channel) = lists.get_mut(&key) {
            let names = entries(channel).into_iter().map(|it| Ok(Blob::of(&it)?.name));
            let names: HashSet<String> = names.collect::<Result<_>>()?;
            let is_lacking = |entry: &Blob| Ok(!names.contains(&entry.decode::<ChannelEntry>()?.name));
            has_added |= add_entries(&mut lists, key, &blob, is_lacking)?;
        } else if !is_known {
            out.write_all(&blob.json)?;
            has_added = true;
        }
    }
    for list in lists.values() {
        out.write_all(&Blob::of(list)?.json)?;
    }
    Ok(has_added)
}

/// Adds the `wanted` entries of an earlier blob to the new one of the same key. Tells whether there were any.
fn add_entries(
    lists: &mut BTreeMap<Key, Value>,
    key: Key,
    earlier: &Blob,
    wanted: impl Fn(&Blob) -> Result<bool>,
) -> Result<bool> {
    let (mut earlier, mut added) = (serde_json::from_slice(&earlier.json)?, Vec::new());
    for entry in entries(&mut earlier) {
        if wanted(&Blob::of(&entry)?)? {
            added.push(entry);
        }
    }
    if added.is_empty() {
        return Ok(false);
    }
    member(&mut earlier, "entries").take();
    let list = lists.entry(key).or_insert(earlier);
    *member(list, "entries") = [added, entries(list)].concat().into();
    Ok(true)
}

fn entries(list: &mut Value) -> Vec<Value> {
    member(list, "entries").as_array().cloned().unwrap_or_default()
}

fn key(blob: &Blob) -> Key {
    (blob.schema.clone(), blob.owner().to_owned(), blob.name.clone())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn catalog(package: &str, bundles: &[&str], deprecated: &[&str]) -> Vec<Value> {
        let entries: Value = bundles.iter().map(|name| json!({"name": name})).collect();
        let notice = |name| json!({"reference": {"schema": "olm.bundle", "name": name}, "message": "old"});
        let notices: Value = deprecated.iter().map(notice).collect();
        let mut blobs = vec![json!({"schema": "olm.package", "name": package})];
        blobs.push(json!({"schema": "olm.channel", "package": package, "name": "a", "entries": entries}));
        blobs.extend(
            bundles.iter().map(|name| json!({"schema": "olm.bundle", "package": package, "name": name})),
        );
        blobs.extend(
            deprecated
                .first()
                .map(|_| json!({"schema": "olm.deprecations", "package": package, "entries": notices})),
        );
        blobs
    }

    fn merged(new: &[Value], earlier: &[Value]) -> Result<(bool, HashSet<Value>)> {
        let (mut out, blob) = (Vec::new(), |value: &Value| Ok(Blob::of(value)?));
        let has_added = write(new.iter().map(blob), earlier.iter().map(blob), &mut out)?;
        Ok((has_added, serde_json::Deserializer::from_slice(&out).into_iter().collect::<Result<_, _>>()?))
    }

    #[test]
    fn earlier_packages_bundles_and_notices_stay_unless_the_new_catalog_knows_better() -> Result<()> {
        let yoyo = catalog("yoyo", &["y1"], &["y1"]);
        let earlier = [catalog("kite", &["k1", "k2"], &["k1", "k2"]), yoyo.clone()].concat();
        let expected = [catalog("kite", &["k1", "k2", "k3"], &["k1"]), yoyo].concat();
        assert_eq!(
            merged(&catalog("kite", &["k2", "k3"], &[]), &earlier)?,
            (true, expected.iter().cloned().collect())
        );
        assert_eq!(merged(&expected, &earlier)?, (false, expected.into_iter().collect()));
        Ok(())
    }
}
