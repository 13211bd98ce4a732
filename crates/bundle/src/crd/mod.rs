//! Whether a CRD can be replaced without harm to the objects stored under it.

mod legacy;
mod normalize;

pub(crate) use self::legacy::from_v1beta1;
pub(crate) use self::normalize::conform;

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const RULES: &str = "x-kubernetes-validations";
