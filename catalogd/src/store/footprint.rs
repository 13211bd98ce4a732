//! Adds up the memory of all indexes in the process: served, being built, or replaced and still being read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static TOTAL: AtomicU64 = AtomicU64::new(0);

/// Bytes that are part of the total until this is dropped.
#[derive(Debug, Default)]
pub struct Footprint(AtomicU64);

impl Footprint {
    pub fn total() -> u64 {
        TOTAL.load(Relaxed)
    }

    pub fn bytes(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn add(&self, bytes: u64) {
        self.0.fetch_add(bytes, Relaxed);
        TOTAL.fetch_add(bytes, Relaxed);
    }

    /// For one thread at a time.
    pub fn grow_to(&self, bytes: u64) {
        self.add(bytes.saturating_sub(self.bytes()));
    }
}

impl Drop for Footprint {
    fn drop(&mut self) {
        TOTAL.fetch_sub(self.bytes(), Relaxed);
    }
}
