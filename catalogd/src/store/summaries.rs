//! The summaries that a search looks through. They are made with the content and stored beside it.

use std::{
    fs::File,
    io::{self, BufReader},
    path::Path,
    sync::Arc,
};

use olm_fbc::{Summary, SummaryBuilder, schema};
use parking_lot::Mutex;

use super::{Entry, Index, Line, Sealed, Slices};
use crate::failure::Failure;

const FILE: &str = "summaries";

/// A package may take as much memory as an index while it is summarised, so all catalogs take turns.
static TURN: Mutex<()> = Mutex::new(());

/// Fails if there is no room for this many bytes beside the index.
pub trait Afford: Fn(usize) -> Result<(), Failure> {}
impl<F: Fn(usize) -> Result<(), Failure>> Afford for F {}

/// Sorted by name. Blocks.
pub(super) fn make(blobs: &Arc<File>, index: &Index, afford: impl Afford) -> Result<Vec<Summary>, Failure> {
    let (mut summaries, mut weight) = (Vec::new(), 0);
    for name in index.packages() {
        let _turn = TURN.lock();
        let summary = summarise(blobs, index, name, |more| afford(weight + more))?;
        weight += summary.weight();
        afford(weight)?;
        summaries.push(summary);
    }
    summaries.shrink_to_fit();
    Ok(summaries)
}

/// Bundles are nearly all of a catalog, and only those that head a channel need to be read.
fn summarise(blobs: &Arc<File>, index: &Index, name: &str, afford: impl Afford) -> Result<Summary, Failure> {
    let add = |builder: &mut SummaryBuilder, entries: Vec<&Entry>| {
        entries.into_iter().try_for_each(|entry| {
            builder.add(&Line::read(Slices::new(blobs.clone(), [entry.range()]), entry.length)?);
            afford(builder.weight())
        })
    };
    let of =
        |schemas: &[&str]| index.package(name).filter(|entry| schemas.contains(&&*entry.schema)).collect();
    let mut builder = SummaryBuilder::new(name);
    add(&mut builder, of(&[schema::PACKAGE, schema::CHANNEL, schema::DEPRECATIONS]))?;
    let (bundles, heads): (Vec<&Entry>, _) = (of(&[schema::BUNDLE]), builder.possible_heads());
    let (heads, others) = bundles.into_iter().partition(|entry| heads.contains(&*entry.name));
    add(&mut builder, heads)?;
    if !builder.has_default_head() {
        add(&mut builder, others)?;
    }
    Ok(builder.finish())
}

pub(super) fn save(directory: &Path, summaries: &[Summary]) -> io::Result<()> {
    Sealed::create(directory, FILE, |file| Ok(serde_json::to_writer(file, summaries)?)).map(drop)
}

/// The stored ones. If those are missing or damaged they are made again, which needs no registry.
pub(super) fn open(directory: &Path, blobs: &Arc<File>, index: &Index) -> io::Result<Vec<Summary>> {
    if let Some(saved) = Sealed::find(directory, FILE)? {
        return Ok(serde_json::from_reader(BufReader::new(saved.bytes))?);
    }
    let summaries = make(blobs, index, |_| Ok(())).map_err(io::Error::other)?;
    if let Err(error) = save(directory, &summaries) {
        tracing::warn!(%error, "cannot store a catalog's summaries");
    }
    Ok(summaries)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::json;

    use super::*;
    use crate::store::Listing;

    #[test]
    fn reading_the_heads_alone_gives_what_reading_every_bundle_does() {
        let bundle = |major: u8| {
            let properties = json!([
                {"type": "olm.package", "value": {"packageName": "p", "version": format!("{major}.0.0")}},
                {"type": "olm.csv.metadata", "value": {"displayName": format!("Edition {major}")}},
            ]);
            json!({"schema": "olm.bundle", "package": "p", "name": format!("v{major}"), "properties": properties})
        };
        for (entries, shown) in [
            (json!([{"name": "v1"}, {"name": "v2", "replaces": "v1"}]), "Edition 2"),
            (json!([{"name": "v2"}, {"name": "v1"}]), "Edition 2"),
            (json!([{"name": "v2", "replaces": "v1"}, {"name": "v1", "replaces": "v2"}]), "Edition 2"),
            (json!([{"name": "v1"}, {"name": "missing", "replaces": "v1"}]), "Edition 3"),
            (json!([]), "Edition 3"),
        ] {
            let package = json!({"schema": "olm.package", "name": "p", "defaultChannel": "s"});
            let channel = json!({"schema": "olm.channel", "package": "p", "name": "s", "entries": entries});
            let (mut file, mut listing) = (tempfile::tempfile().unwrap(), Listing::default());
            let mut all = SummaryBuilder::new("p");
            for blob in [bundle(3), bundle(1), channel, bundle(2), package] {
                let blob = olm_fbc::Blob::of(&blob).unwrap();
                listing.push(&blob.schema, &blob.package, &blob.name, blob.json.len() as u64);
                file.write_all(&blob.json).unwrap();
                all.add(&blob.json);
            }
            let made = make(&Arc::new(file), &Index::new(listing), |_| Ok(())).unwrap();
            assert_eq!(made[0].display_name, shown);
            assert_eq!(made, [all.finish()]);
        }
    }
}
