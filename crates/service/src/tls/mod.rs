//! TLS settings: which protocol a server speaks, and which certificate it shows.

mod identity;
mod issuer;
mod profile;
mod twin;

pub use identity::Identity;
pub(crate) use identity::parse as parse_pair;
pub use issuer::{Issuer, IssuerFlags};
pub use profile::{Profile, ProfileFlags};
