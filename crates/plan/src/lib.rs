//! Works out what should happen to an extension and to each of its objects. It can read, and cannot write.
//!
//! [`plan`] chooses a version, and drafts and checks a revision. [`fate`](fate::fate) says what becomes of one object.
//! The controller carries both out, and [`preview`] runs both for the plugin.

pub mod access;
pub mod actions;
pub mod autoscalers;
mod chart;
mod checks;
mod configuration;
pub mod crd;
mod draft;
mod family;
pub mod fate;
mod finding;
mod inputs;
pub mod integrations;
pub mod inventory;
mod offer;
mod outline;
pub mod permissions;
mod plan;
mod preview;
pub mod readiness;
mod rollback;
pub mod selection;
mod snapshot;
mod source;
mod sourced;
mod stop;
pub mod uninstall;
pub mod webhooks;

pub use configuration::Configuration;
pub use draft::{Draft, objects_of};
pub use family::Family;
pub use finding::{Finding, Findings};
pub use inputs::Inputs;
pub use offer::{Comparison, placed, render};
pub use outline::{CertificateRequest, Entry, Malformed, Outline, Placement};
pub use plan::{Plan, Step, lacks_content, plan};
pub use preview::{
    AccountDenied, Action, Dependency, Leftovers, ObjectFate, Preview, destination, preview, propose,
    status_of,
};
pub use rollback::{keep_live_crds, request};
pub use snapshot::{PullSecrets, Reads, Settings, Snapshot, member, operator_conditions, upgrade_refusal};
pub use source::{Fetched, Packed, fetch};
pub use stop::Stop;
