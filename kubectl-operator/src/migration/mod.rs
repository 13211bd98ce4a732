//! Moves operators from OLM v0, and releases from [`helm`], to olm-rs while they keep running.

mod backup;
mod convert;
mod environment;
mod handover;
pub mod helm;
mod survey;
mod v0;
mod vetting;

pub use self::backup::back_up;
pub use self::convert::{Conversion, Migrant, Selection, Skipped, convert};
pub use self::handover::{affected, conclude, enrol, release};
pub use self::survey::survey;
pub use self::v0::{require_v0, restart_v0, stop_v0, v0_controllers};
pub use self::vetting::{add_catalogs, read_catalogs, vet};
