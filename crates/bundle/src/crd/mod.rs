//! Whether a CRD can be replaced without harm to the objects stored under it.
//!
//! [`compare`] judges from the two CRDs alone. [`StoredData`] judges from the objects that exist.

mod formats;
mod legacy;
mod normalize;
mod pattern;
mod rules;
mod stored;
mod strict;
mod structure;
mod validation;

use serde_json::Value;

pub(crate) use self::legacy::from_v1beta1;
pub(crate) use self::normalize::conform;
pub(crate) use self::rules::Expressions;
pub(crate) use self::stored::complete;
pub use self::stored::{StoredData, Violation, prune, validate};
pub use self::strict::{Change, compare};
use crate::fields::{items, text};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const RULES: &str = "x-kubernetes-validations";

/// One of a CRD's versions.
#[derive(Clone, Copy)]
struct Version<'a> {
    name: &'a str,
    served: bool,
    storage: bool,
    schema: &'a Value,
}

fn versions(crd: &Value) -> impl Iterator<Item = Version<'_>> {
    items(&crd["spec"]["versions"]).iter().map(|version| Version {
        name: text(&version["name"]),
        served: version["served"] == true,
        storage: version["storage"] == true,
        schema: &version["schema"]["openAPIV3Schema"],
    })
}

fn version<'a>(crd: &'a Value, name: &str) -> Option<Version<'a>> {
    versions(crd).find(|version| version.name == name)
}

/// Without a webhook, an object is the same data in every version.
fn converts_by_webhook(crd: &Value) -> bool {
    crd["spec"]["conversion"]["strategy"] == "Webhook"
}

/// The path of the field `key` of `parent`.
fn field(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}
