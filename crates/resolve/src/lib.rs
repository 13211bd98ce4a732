//! Decides which bundle an extension should run: versions, ranges, upgrade graphs, dependencies and gates.
//!
//! Nothing here does I/O. [`plan`] says what it needs from catalogs, and is called again with the answers:
//!
//! ```
//! use olm_resolve::{Answer, Fetched, Request, Resolution, Step, World, plan};
//!
//! fn resolve(name: &str, world: &World, ask: impl Fn(&Request) -> Answer) -> Resolution {
//!     let mut fetched = Fetched::new();
//!     loop {
//!         match plan(name, world, &fetched) {
//!             Step::Fetch(requests) => fetched.extend(requests.into_iter().map(|r| (r.clone(), ask(&r)))),
//!             Step::Done(resolution) => return *resolution,
//!         }
//!     }
//! }
//! ```

mod audit;
mod cel_rule;
mod fetched;
mod links;
mod member;
mod new_extension;
mod outcome;
mod package;
mod plan;
mod platform;
mod range;
mod ranking;
mod release;
mod removal;
mod requirement;
mod solver;
mod upgrade_graph;
mod version;

pub use audit::{Need, Providers};
pub use fetched::{Answer, Fetched, Request};
pub use links::linked;
pub use member::{Member, Members, request_digest};
pub use new_extension::NewExtension;
pub use olm_fbc::lenient_version;
pub use outcome::{Decision, Failure, FailureKind, Handover, Hold, Offer, Resolution, Step};
pub use package::{Deprecations, Package};
pub use plan::{World, plan};
pub use platform::{Api, Origin, Platform};
pub use range::{CatalogRange, RangeError, SpecRange};
pub use release::{Format, Release};
pub use removal::{Removal, needed_by, removal};
pub use requirement::{Query, Trait};
pub use version::{Version, VersionError};
