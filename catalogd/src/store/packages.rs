//! What is worked out about packages when it is first asked for, and then kept with the content.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, OnceLock},
};

use olm_fbc::{Summary, SummaryBuilder};
use parking_lot::Mutex;

use super::{Content, Digest};

#[derive(Debug, Default)]
pub(super) struct Packages {
    digests: Mutex<HashMap<String, Digest>>,
    summaries: OnceLock<Vec<Summary>>,
}

impl Content {
    /// The SHA-256 of a package's blobs.
    pub async fn package_digest(self: &Arc<Self>, name: &str) -> io::Result<Digest> {
        if let Some(known) = self.packages.digests.lock().get(name) {
            return Ok(*known);
        }
        let blobs = self.slices(self.index().package(name));
        let digest = tokio::task::spawn_blocking(|| Digest::of_stream(blobs)).await??;
        self.packages.digests.lock().insert(name.into(), digest);
        Ok(digest)
    }

    /// Whether [`summaries`](Self::summaries) has nothing left to read.
    pub fn is_summarised(&self) -> bool {
        self.packages.summaries.get().is_some()
    }

    /// A summary of each package. The first call reads the whole catalog, and blocks.
    pub fn summaries(&self) -> io::Result<&[Summary]> {
        if let Some(summaries) = self.packages.summaries.get() {
            return Ok(summaries);
        }
        let summaries =
            self.index().packages().map(|name| self.summarise(name)).collect::<io::Result<_>>()?;
        Ok(self.packages.summaries.get_or_init(|| summaries))
    }

    fn summarise(&self, name: &str) -> io::Result<Summary> {
        let mut summary = SummaryBuilder::new(name);
        for entry in self.index().package(name) {
            summary.add(&self.read(entry)?);
        }
        Ok(summary.finish())
    }
}
