//! All extensions, with an index that keeps the work for one from growing with the number of unrelated others.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;

use crate::Member;
use crate::links::refers_to_others;

/// Every extension of the cluster. It reads as a map by name.
#[derive(Clone, Debug, Default)]
pub struct Members {
    all: BTreeMap<String, Arc<Member>>,
    /// Those that refer to others, which most don't.
    referring: BTreeSet<String>,
}

impl Members {
    /// Adds the member, or replaces the one of its name.
    pub fn insert(&mut self, member: Member) {
        let name = member.name().to_owned();
        if refers_to_others(&member) {
            self.referring.insert(name.clone());
        } else {
            self.referring.remove(&name);
        }
        self.all.insert(name, member.into());
    }

    /// Removes the member of this name, if there is one.
    pub fn remove(&mut self, name: &str) {
        self.referring.remove(name);
        self.all.remove(name);
    }

    pub(crate) fn referring(&self) -> impl Iterator<Item = &Member> {
        self.referring.iter().filter_map(|name| self.all.get(name)).map(Arc::as_ref)
    }
}

impl Deref for Members {
    type Target = BTreeMap<String, Arc<Member>>;

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

impl FromIterator<Member> for Members {
    fn from_iter<I: IntoIterator<Item = Member>>(all: I) -> Self {
        let mut members = Self::default();
        all.into_iter().for_each(|member| members.insert(member));
        members
    }
}
