//! Moves operators from OLM v0 to olm-rs while they keep running.

mod convert;
mod environment;
mod handover;
mod survey;
mod v0;

pub use self::convert::{Conversion, Migrant, Selection, Skipped, convert};
