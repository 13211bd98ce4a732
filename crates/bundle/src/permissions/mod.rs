//! RBAC.

mod rule;

pub use self::rule::Rule;
