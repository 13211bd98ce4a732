//! Tests of the crate through its public interface.

mod browsing;
mod model;
mod properties;
mod reading;
mod templates;
mod validation;

use std::io::Read;

use olm_fbc::{Error, Limits, blobs};

/// A file's canonical lines.
fn read(source: impl Read, limits: Limits) -> Result<String, Error> {
    blobs(source, limits).map(|blob| Ok(String::from_utf8(blob?.json).expect("lines are UTF-8"))).collect()
}

fn lines(file: impl AsRef<[u8]>) -> String {
    read(file.as_ref(), Limits::default()).expect("the file is valid")
}

/// Gives a few bytes for each read, so that every token meets the end of a buffer.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = buffer.len().min(self.1);
        self.0.read(&mut buffer[..count])
    }
}
