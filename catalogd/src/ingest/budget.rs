//! The limits on a catalog, and what one ingest has used of them.

use std::sync::{
    OnceLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use olm_service::flags::size;
use tokio_util::sync::CancellationToken;

use crate::failure::Failure;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// The largest blob, with YAML aliases expanded
    #[arg(long, value_name = "SIZE", default_value = "64Mi", value_parser = size)]
    pub max_blob_size: u64,
    /// The largest catalog, unpacked
    #[arg(long, value_name = "SIZE", default_value = "8Gi", value_parser = size)]
    pub max_catalog_size: u64,
    /// The largest index of one catalog, which is held in memory
    #[arg(long, value_name = "SIZE", default_value = "256Mi", value_parser = size)]
    pub max_index_size: u64,
    /// The largest image manifest or configuration
    #[arg(long, value_name = "SIZE", default_value = "4Mi", value_parser = size)]
    pub max_manifest_size: u64,
    /// The deepest nesting in a blob
    #[arg(long, value_name = "LEVELS", default_value_t = 512, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub max_nesting: u16,
}

impl Limits {
    pub(super) fn admit(&self, Usage { bytes, index }: Usage) -> Result<(), Failure> {
        if bytes > self.max_catalog_size {
            return Err(self.catalog_too_large());
        }
        if index > self.max_index_size {
            return Err(Failure::past_limit("the catalog's index", self.max_index_size, "max-index-size"));
        }
        Ok(())
    }

    pub(super) fn catalog_too_large(&self) -> Failure {
        Failure::past_limit("the unpacked catalog", self.max_catalog_size, "max-catalog-size")
    }
}

/// Canonical bytes on the disk, and the index's bytes in memory.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub bytes: u64,
    pub index: u64,
}

/// Shared by the threads of one ingest. The first failure stops them all, and is the one reported.
pub(super) struct Budget<'a> {
    pub limits: &'a Limits,
    bytes: AtomicU64,
    index: AtomicU64,
    cancel: CancellationToken,
    failure: OnceLock<Failure>,
}

impl<'a> Budget<'a> {
    pub fn new(limits: &'a Limits, cancel: CancellationToken) -> Self {
        let (bytes, index, failure) = Default::default();
        Self { limits, bytes, index, cancel, failure }
    }

    /// Whether the ingest goes on, and has room for this much more.
    pub fn afford(&self, more: Usage) -> Result<(), Failure> {
        self.check()?;
        let (bytes, index) = (self.bytes.load(Relaxed) + more.bytes, self.index.load(Relaxed) + more.index);
        self.limits.admit(Usage { bytes, index })
    }

    pub fn spend(&self, more: Usage) -> Result<(), Failure> {
        self.bytes.fetch_add(more.bytes, Relaxed);
        self.index.fetch_add(more.index, Relaxed);
        self.afford(Usage::default())
    }

    pub fn abort(&self, why: &Failure) {
        self.failure.get_or_init(|| why.clone());
    }

    pub fn check(&self) -> Result<(), Failure> {
        match self.failure.get() {
            Some(failure) => Err(failure.clone()),
            None if self.cancel.is_cancelled() => Err(Failure::Transient("the ingest was cancelled".into())),
            None => Ok(()),
        }
    }
}
