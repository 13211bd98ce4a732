//! RBAC: what objects grant, what it takes to install them, and roles for an extension's users.

mod grants;
mod needs;
mod roles;
mod rule;
mod tenants;
mod wording;

pub use self::grants::{added, granted};
pub use self::needs::Needs;
pub use self::roles::RoleRef;
pub use self::rule::Rule;
pub use self::tenants::tenant_roles;

const GROUP: &str = "rbac.authorization.k8s.io";
