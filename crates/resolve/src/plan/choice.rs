//! One thing that an extension could do next.

use std::sync::Arc;

use super::catalogs::Source;
use crate::Release;
use crate::package::Listing;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Move {
    /// Keep what runs or is rolling out.
    Stay,
    /// Nothing has been installed yet.
    Install,
    Upgrade,
    /// Go back to a release that has run here before.
    Return,
}

#[derive(Clone)]
pub(super) struct Choice<'a> {
    pub kind: Move,
    /// The release whose requirements count, and that others may count on.
    pub release: &'a Arc<Release>,
    /// If it takes several edges: every release to install, in order.
    pub path: Vec<&'a Arc<Release>>,
    /// Whether it is, or leads to, what the spec asks for.
    pub on_spec: bool,
    /// Where a catalog lists it.
    pub listed: Option<(Source<'a>, &'a Listing)>,
}

impl<'a> Choice<'a> {
    pub fn new(kind: Move, release: &'a Arc<Release>) -> Self {
        Self { kind, release, path: Vec::new(), on_spec: true, listed: None }
    }

    pub fn listed(kind: Move, source: Source<'a>, listing: &'a Listing) -> Self {
        Self { listed: Some((source, listing)), ..Self::new(kind, &listing.release) }
    }

    pub fn along(self, path: &[&'a Listing]) -> Self {
        Self {
            path: path.iter().filter(|_| path.len() > 1).map(|listing| &listing.release).collect(),
            ..self
        }
    }

    /// The release to run now.
    pub fn first_stop(&self) -> &'a Arc<Release> {
        self.path.first().unwrap_or(&self.release)
    }

    /// The release that an approval names.
    pub fn destination(&self) -> &'a Arc<Release> {
        self.path.last().unwrap_or(&self.release)
    }
}
