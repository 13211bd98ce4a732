//! The limits on a catalog, and what one ingest has used of them.

use std::sync::{
    OnceLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use olm_service::flags::size;
use tokio_util::sync::CancellationToken;

use crate::{failure::Failure, store::Footprint};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// The largest blob, with YAML aliases expanded
    #[arg(long, value_name = "SIZE", default_value = "16Mi", value_parser = size)]
    pub max_blob_size: u64,
    /// The largest catalog, unpacked
    #[arg(long, value_name = "SIZE", default_value = "8Gi", value_parser = size)]
    pub max_catalog_size: u64,
    /// The largest index of one catalog, which is held in memory
    #[arg(long, value_name = "SIZE", default_value = "64Mi", value_parser = size)]
    pub max_index_size: u64,
    /// The indexes of all catalogs together, served or being built; at least twice --max-index-size
    #[arg(long, value_name = "SIZE", default_value = "192Mi", value_parser = size)]
    pub max_total_index_size: u64,
    /// The largest image manifest or configuration
    #[arg(long, value_name = "SIZE", default_value = "4Mi", value_parser = size)]
    pub max_manifest_size: u64,
    /// The deepest nesting in a blob
    #[arg(long, value_name = "LEVELS", default_value_t = 512, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub max_nesting: u16,
}

impl Limits {
    /// For a parser whose documents may have this size.
    pub fn of_documents(&self, bytes: u64) -> olm_fbc::Limits {
        let blob_bytes = bytes.try_into().unwrap_or(usize::MAX);
        olm_fbc::Limits { blob_bytes, nesting: self.max_nesting.into(), ..Default::default() }
    }

    pub(super) fn admit(&self, Usage { bytes, index }: Usage) -> Result<(), Failure> {
        if bytes > self.max_catalog_size {
            return Err(self.catalog_too_large());
        }
        if index > self.max_index_size {
            return Err(Failure::past_limit("the catalog's index", self.max_index_size, "max-index-size"));
        }
        Ok(())
    }

    /// Not the fault of this catalog alone, so it is tried again: another may have gone by then.
    fn admit_all_indexes(&self, bytes: u64) -> Result<(), Failure> {
        // A catalog is served while its successor is built.
        let limit = self.max_total_index_size.max(self.max_index_size.saturating_mul(2));
        if bytes > limit {
            let what = "the indexes of all catalogs together are larger than the limit";
            return Err(Failure::Transient(format!("{what} of {limit} bytes (--max-total-index-size)")));
        }
        Ok(())
    }

    pub fn catalog_too_large(&self) -> Failure {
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
    index: Footprint,
    cancel: CancellationToken,
    failure: OnceLock<Failure>,
}

impl<'a> Budget<'a> {
    pub fn new(limits: &'a Limits, cancel: CancellationToken) -> Self {
        let (bytes, index, failure) = Default::default();
        Self { limits, bytes, index, cancel, failure }
    }

    /// Whether the ingest goes on, and has room for this much more. `held` is what the caller holds of
    /// the index's part, where other ingests see it too.
    pub fn afford(&self, more: Usage, held: &Footprint) -> Result<(), Failure> {
        held.grow_to(more.index);
        self.check()?;
        let (bytes, index) = (self.bytes.load(Relaxed) + more.bytes, self.index.bytes() + more.index);
        self.limits.admit(Usage { bytes, index })?;
        self.limits.admit_all_indexes(Footprint::total())
    }

    pub fn spend(&self, more: Usage) -> Result<(), Failure> {
        self.bytes.fetch_add(more.bytes, Relaxed);
        self.index.add(more.index);
        self.afford(Usage::default(), &Footprint::default())
    }

    /// The bytes of the index that are accounted for.
    pub fn index(&self) -> u64 {
        self.index.bytes()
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
