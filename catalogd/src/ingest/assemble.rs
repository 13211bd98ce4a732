//! Joins the spooled output of the files that count into one piece of content.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    path::Path,
    thread,
};

use super::{
    budget::{Budget, Usage},
    parse::{Blobs, Parsed, Slot},
};
use crate::{
    failure::Failure,
    store::{CHUNK, Digest, Digesting, Draft, Footprint, Listing, Slices},
};

pub(super) fn assemble(files: &[(String, Slot)], budget: &Budget, scratch: &Path) -> Result<Draft, Failure> {
    let (mut parts, mut listing, mut bytes) = (Vec::new(), Listing::default(), 0);
    for (path, slot) in files {
        match slot.get() {
            Some(Parsed::Blobs(blobs)) => {
                // Links can repeat a file any number of times.
                bytes += blobs.range.end - blobs.range.start;
                let index = (listing.weight() + blobs.listing.weight()) as u64;
                budget.limits.admit(Usage { bytes, index })?;
                budget.spend(Usage { bytes: 0, index: index.saturating_sub(budget.index()) })?;
                listing.append(&blobs.listing);
                parts.push(blobs);
            }
            Some(Parsed::Broken(why)) => {
                return Err(Failure::Invalid(format!("{}, {why}", path.escape_debug())));
            }
            Some(Parsed::Patterns(_)) => {}
            None => return Err(Failure::Transient(format!("{} was not read", path.escape_debug()))),
        }
    }
    thread::scope(|scope| {
        let hashing = thread::Builder::new().spawn_scoped(scope, || digest(&parts))?;
        let fill = |output: &mut File| parts.iter().try_for_each(|part| copy(part, output));
        let summaries = Footprint::default();
        let afford = move |bytes| budget.afford(Usage { bytes: 0, index: bytes as u64 }, &summaries);
        let written = Draft::write(scratch, listing, fill, afford)?;
        let digest = hashing.join().map_err(|_| io::Error::other("hashing ended unexpectedly"))?;
        Ok(written.named(digest.map_err(Failure::of_disk)?))
    })
}

/// From file to file, which the kernel does by itself.
fn copy(part: &Blobs, output: &mut File) -> io::Result<()> {
    let mut spool = &*part.spool;
    spool.seek(SeekFrom::Start(part.range.start))?;
    io::copy(&mut spool.take(part.range.end - part.range.start), output).map(drop)
}

fn digest(parts: &[&Blobs]) -> io::Result<Digest> {
    let mut sink = Digesting::new(io::sink());
    for part in parts {
        let bytes = Slices::new(part.spool.clone(), [part.range.clone()]);
        io::copy(&mut BufReader::with_capacity(CHUNK, bytes), &mut sink)?;
    }
    Ok(sink.finish().1)
}
