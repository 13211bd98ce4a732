//! The catalogs that ought to be served, whether or not this replica has them yet.

use std::{collections::HashSet, sync::Arc};

use parking_lot::RwLock;

/// Tells "not yet" from "no such catalog". Until it is first filled, any name may be one.
#[derive(Clone, Default)]
pub struct Roster(Arc<RwLock<Option<HashSet<String>>>>);

impl Roster {
    pub fn expects(&self, name: &str) -> bool {
        self.0.read().as_ref().is_none_or(|names| names.contains(name))
    }

    pub fn replace(&self, names: impl IntoIterator<Item = String>) {
        *self.0.write() = Some(names.into_iter().collect());
    }
}

/// Whether this is a DNS subdomain, as the name of a ClusterCatalog is. Such a name is safe in a path.
pub fn is_catalog_name(name: &str) -> bool {
    let is_label = |label: &str| {
        let allowed = |c: u8| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-');
        !label.is_empty() && !label.starts_with('-') && !label.ends_with('-') && label.bytes().all(allowed)
    };
    name.len() <= 253 && name.split('.').all(is_label)
}
