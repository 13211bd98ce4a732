//! Looks things up in the catalogs that an extension selects, and notes what is yet to be fetched.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use kube::ResourceExt;
use kube::core::{Expression, Selector, SelectorExt};
use olm_api::catalog::AvailabilityMode;
use olm_api::{ClusterCatalog, conditions, keys};

use crate::{Answer, Failure, FailureKind, Fetched, Member, Package, Query, Request, Trait};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Source<'a> {
    pub name: &'a str,
    pub priority: i32,
    serving: bool,
}

/// The selected catalogs, by priority and then by name.
pub(super) type Scope<'a> = Arc<[Source<'a>]>;

/// A catalog that can't be read.
#[derive(Clone, Copy)]
pub(super) struct Outage<'a> {
    pub source: Source<'a>,
    cause: &'a str,
}

impl fmt::Display for Outage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "catalog {:?} can't be read: {}", self.source.name, self.cause)
    }
}

/// What the catalogs of a scope answered, in its order.
pub(super) struct Found<'a, T> {
    pub hits: Vec<(Source<'a>, T)>,
    pub outages: Vec<Outage<'a>>,
    /// How many catalogs the scope has.
    pub searched: usize,
}

impl<'a, T> Found<'a, T> {
    /// What an extension names itself, as if one catalog had it.
    pub fn direct(hit: T) -> Self {
        let source = Source { name: "", priority: 0, serving: true };
        Self { hits: vec![(source, hit)], outages: Vec::new(), searched: 1 }
    }

    /// An outage matters only where the catalog would have won.
    pub fn outage_above(&self, priority: i32) -> Option<Outage<'a>> {
        self.outages.first().copied().filter(|outage| outage.source.priority > priority)
    }
}

/// Whether the selector matches the catalog, and names it if the catalog asks for that.
fn selects(selector: &Selector, catalog: &ClusterCatalog) -> bool {
    let is_by_name = |term: Expression| match term {
        Expression::Equal(key, _) | Expression::In(key, _) => key == keys::METADATA_NAME,
        _ => false,
    };
    selector.matches(catalog.labels())
        && (!catalog.is_opt_in() || selector.clone().into_iter().any(is_by_name))
}

pub(super) struct Catalogs<'a> {
    all: &'a [Arc<ClusterCatalog>],
    fetched: &'a Fetched,
    pub missing: RefCell<BTreeSet<Request>>,
    pub consulted: RefCell<BTreeSet<(String, String)>>,
}

impl<'a> Catalogs<'a> {
    pub fn new(all: &'a [Arc<ClusterCatalog>], fetched: &'a Fetched) -> Self {
        Self { all, fetched, missing: RefCell::default(), consulted: RefCell::default() }
    }

    pub fn scope(&self, member: &Member) -> Result<Scope<'a>, Failure> {
        let selector = member.filter().and_then(|filter| filter.selector.clone()).unwrap_or_default();
        let selector = Selector::try_from(selector).map_err(|error| {
            Failure::new(FailureKind::Invalid, format!("desired catalog selector is invalid: {error}"))
        })?;
        let selected = self.all.iter().filter(|catalog| {
            catalog.spec.availability_mode == AvailabilityMode::Available
                && catalog.metadata.deletion_timestamp.is_none()
                && selects(&selector, catalog)
        });
        let source = |catalog: &'a Arc<ClusterCatalog>| Source {
            name: catalog.metadata.name.as_deref().unwrap_or_default(),
            priority: catalog.spec.priority,
            serving: catalog
                .status
                .as_ref()
                .is_some_and(|s| conditions::is_true(&s.conditions, conditions::SERVING)),
        };
        let mut sources: Vec<_> = selected.map(source).collect();
        sources.sort_by_key(|source| (Reverse(source.priority), source.name));
        Ok(sources.into())
    }

    pub fn package(&self, scope: &Scope<'a>, name: &str) -> Found<'a, &'a Package> {
        self.consulted
            .borrow_mut()
            .extend(scope.iter().map(|source| (source.name.to_owned(), name.to_owned())));
        self.ask(scope, &Query::Package(name.to_owned()), |answer| match answer {
            Answer::Package(package) => Some(&**package),
            _ => None,
        })
    }

    pub fn providers(&self, scope: &Scope<'a>, wanted: Trait) -> Found<'a, &'a [String]> {
        self.ask(scope, &Query::Providers(wanted), |answer| match answer {
            Answer::Providers(names) => Some(&**names),
            _ => None,
        })
    }

    fn ask<T>(
        &self,
        scope: &Scope<'a>,
        query: &Query,
        read: impl Fn(&'a Answer) -> Option<T>,
    ) -> Found<'a, T> {
        let mut found = Found { hits: Vec::new(), outages: Vec::new(), searched: scope.len() };
        for &source in scope.iter() {
            let request = Request { catalog: source.name.to_owned(), query: query.clone() };
            match self.fetched.get(&request) {
                _ if !source.serving => {
                    found.outages.push(Outage { source, cause: "it is not being served" })
                }
                Some(Answer::Down(cause)) => found.outages.push(Outage { source, cause }),
                Some(answer) => found.hits.extend(read(answer).map(|hit| (source, hit))),
                None => _ = self.missing.borrow_mut().insert(request),
            }
        }
        found
    }
}
