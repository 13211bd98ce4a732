//! The rules of models. Nothing here does I/O.
//!
//! [`pin`] turns a spec into [`Content`], which a [`Release`] numbers and which renders each cluster's resources.
//! [`decide`] takes what the clusters [`Report`], and says which may move to a release now. [`summarise`] makes the
//! status, which is all that the next decision needs to know of this one.

mod content;
mod fleet;
mod pin;
mod release;
mod rollout;
mod status;

pub use content::{Content, Resources, SecretCopy, Secrets, checked};
pub use fleet::{
    CLUSTER_NAME, Fleet, KUBECONFIG_KEY, LOCAL, Labels, MEMBER_TYPE, member_name, member_secret,
};
pub use pin::{Refusal, pin};
pub use release::{Release, changes, request_digest, retained};
pub use rollout::{Assignment, Cluster, Decision, Health, Report, Situation, Standing, decide};
pub use status::summarise;

/// The start of the SHA-256 of a value's JSON.
pub fn digest(value: &impl serde::Serialize) -> String {
    use sha2::Digest;
    hex::encode(&sha2::Sha256::digest(serde_json::json!(value).to_string())[..8])
}
