//! What planning asks of catalogs, and their answers.

use std::collections::HashMap;
use std::sync::Arc;

use crate::{Package, Query};

/// A question for one catalog.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Request {
    /// The name of the ClusterCatalog.
    pub catalog: String,
    /// What is wanted of it.
    pub query: Query,
}

/// A catalog's answer.
#[derive(Clone, Debug)]
pub enum Answer {
    /// The package that was asked for.
    Package(Arc<Package>),
    /// The names that were asked for.
    Providers(Arc<[String]>),
    /// The catalog has no such package.
    Absent,
    /// The catalog couldn't be asked, or its reply couldn't be read, for this reason.
    Down(String),
}

/// The answers so far.
pub type Fetched = HashMap<Request, Answer>;
