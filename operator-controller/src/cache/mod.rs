//! What the controller knows of the cluster without asking: watched copies of objects, and the served APIs.

mod apis;
mod managed;
mod namespaces;
mod store;
mod summary;

pub use self::namespaces::Namespaces;
pub use apis::ApiCache;
pub use managed::ManagedObjects;
pub use store::Cache;
pub use summary::Summary;
