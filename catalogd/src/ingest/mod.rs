//! Turns a stream of files into content, in one pass and bounded memory.
//!
//! The source hands files to an [`Intake`] as they arrive. A few threads parse them, each into a spool
//! of its own. Only at the end is it known which files count and in what order, and the spools are then
//! copied together. No path that a source chose is ever created: all temporary files are nameless.

mod assemble;
mod budget;
mod intake;
mod packages;
mod parse;
mod selection;

use std::{
    num::NonZero,
    path::Path,
    sync::{Arc, mpsc},
    thread,
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::{
    budget::Budget,
    parse::{Lanes, Parser},
};
pub use self::{budget::Limits, intake::Intake, packages::Packages};
use crate::{failure::Failure, store::Draft};

/// One thread inflates, and it cannot feed more parsers than this.
const MOST_PARSERS: usize = 4;
/// Files that wait for a parser, so that inflation goes on while a long one is parsed.
const QUEUED_FILES: usize = 8;

/// Shared by all catalogs, which is what bounds the memory of many ingests at once.
pub struct Ingester {
    limits: Limits,
    parsers: usize,
    lanes: Lanes,
}

impl Ingester {
    pub fn new(limits: Limits) -> Self {
        let parsers = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_PARSERS);
        Self { limits, parsers, lanes: Lanes::new(parsers) }
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Makes content of the files that `feed` supplies below `directory`. Blocks.
    pub fn run(
        &self,
        scratch: &Path,
        directory: &str,
        packages: &Packages,
        cancel: &CancellationToken,
        feed: impl FnOnce(&mut Intake) -> Result<(), Failure>,
    ) -> Result<Draft, Failure> {
        let budget = Budget::new(&self.limits, cancel.clone());
        let (jobs, queue) = mpsc::sync_channel(QUEUED_FILES);
        let files = thread::scope(|scope| {
            let parser = Parser { lanes: &self.lanes, budget: &budget, packages, scratch };
            let parsers: Vec<_> = std::iter::repeat_n(Arc::new(Mutex::new(queue)), self.parsers)
                .map(|queue| thread::Builder::new().spawn_scoped(scope, move || parser.work(&queue)))
                .collect();
            let mut intake = Intake::new(directory, jobs, &budget, scratch);
            let files = feed(&mut intake).and_then(|()| intake.finish()).inspect_err(|why| budget.abort(why));
            for parser in parsers {
                parser?.join().map_err(|_| Failure::Transient("a parser ended unexpectedly".into()))?;
            }
            budget.check().and(files)
        })?;
        assemble::assemble(&selection::select(files)?, &budget, scratch)
    }
}
