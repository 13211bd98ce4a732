//! Which extensions depend on which, from what is on the cluster alone.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::cel_rule::Meter;
use crate::requirement::Test;
use crate::{Member, Members, Query, Trait};

/// The extensions that depend on this one or that it depends on, directly or not. A change to it can change
/// their plans.
pub fn linked(name: &str, members: &Members) -> BTreeSet<String> {
    let Some(member) = members.get(name).filter(|member| !is_alone(member, members)) else {
        return BTreeSet::new();
    };
    let group = Links::new(members).group(member);
    group.into_iter().map(Member::name).filter(|other| *other != name).map(str::to_owned).collect()
}

/// Whether the member is sure to have no links. Far cheaper than finding all links.
pub(crate) fn is_alone(member: &Member, members: &Members) -> bool {
    let name = member.name();
    let refers = |other: &Member| {
        other.required_by().any(|dependent| dependent == name)
            || other.published_dependencies().iter().any(|dependency| dependency.name == name)
            || tests(other).any(|test| concerns(test, member, &Meter::new()))
    };
    !member.refers_to_others() && !members.referring().any(refers)
}

/// What the member's live releases require.
pub(crate) fn tests(member: &Member) -> impl Iterator<Item = &Test> {
    member.live().flat_map(|release| &release.properties.requires).map(|requirement| &requirement.test)
}

/// A package that is named counts at any version, since it may be on its way to the right one.
fn concerns(test: &Test, member: &Member, meter: &Meter) -> bool {
    test.names(member.package()) || member.live().any(|release| test.passes(release, meter))
}

/// How firmly one extension is known to depend on another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Link {
    /// The dependency was created for it, perhaps long ago.
    CreatedFor,
    /// Its releases or its status say so.
    Needs,
}

type Edges<'a> = HashMap<&'a str, BTreeMap<&'a str, Link>>;

pub(crate) struct Links<'a> {
    members: &'a Members,
    by_package: HashMap<&'a str, &'a Member>,
    by_kind: OnceCell<HashMap<(&'a str, &'a str), Vec<&'a Member>>>,
    dependents: Edges<'a>,
    dependencies: Edges<'a>,
}

impl<'a> Links<'a> {
    pub fn new(members: &'a Members) -> Self {
        let seniority = |member: &'a Member| {
            (member.installed.is_none(), member.is_deleting(), &member.extension.metadata.creation_timestamp)
        };
        let mut by_package: HashMap<_, &Member> = HashMap::with_capacity(members.len());
        for member in members.values() {
            let first = by_package.entry(member.package()).or_insert(member);
            if seniority(member) < seniority(first) {
                *first = member;
            }
        }
        let (dependents, dependencies) = Default::default();
        let mut links = Self { members, by_package, by_kind: OnceCell::new(), dependents, dependencies };
        for (name, member) in members.iter() {
            let meter = Meter::new();
            for test in tests(member) {
                for other in links.prospects(test).into_iter().filter(|other| concerns(test, other, &meter)) {
                    links.add(name, other.name(), Link::Needs);
                }
            }
            member
                .published_dependencies()
                .iter()
                .for_each(|other| links.add(name, &other.name, Link::Needs));
            member.required_by().for_each(|other| links.add(other, name, Link::CreatedFor));
        }
        links
    }

    fn add(&mut self, dependent: &'a str, dependency: &'a str, link: Link) {
        if dependent != dependency
            && self.members.contains_key(dependent)
            && self.members.contains_key(dependency)
        {
            let known = self.dependents.entry(dependency).or_default().entry(dependent).or_insert(link);
            *known = link.max(*known);
            self.dependencies.entry(dependent).or_default().insert(dependency, *known);
        }
    }

    /// The extension that stands for a package: of several, the one that was there first.
    pub fn of_package(&self, package: &str) -> Option<&'a Member> {
        self.by_package.get(package).copied()
    }

    /// The extensions whose live releases provide a group and kind.
    pub fn of_kind(&self, kind: (&str, &str)) -> Vec<&'a Member> {
        let by_kind = self.by_kind.get_or_init(|| {
            let mut by_kind: HashMap<_, Vec<_>> = HashMap::new();
            for member in self.principals() {
                for kind in member.live().flat_map(|release| release.kinds()) {
                    by_kind.entry(kind).or_default().push(member);
                }
            }
            by_kind
        });
        let mut members = by_kind.get(&kind).cloned().unwrap_or_default();
        members.dedup_by_key(|member| member.name());
        members
    }

    /// The extensions that might pass the test.
    pub fn prospects(&self, test: &Test) -> Vec<&'a Member> {
        let find = |lead| match lead {
            Query::Package(package) => self.of_package(&package).into_iter().collect(),
            Query::Providers(Trait::Api(api)) => self.of_kind(api.group_kind()),
            Query::Providers(_) => self.principals().collect(),
        };
        test.leads().into_iter().flat_map(find).collect()
    }

    /// Whether it is the extension that [stands for its package](Self::of_package). No other meets requirements.
    pub fn is_principal(&self, member: &Member) -> bool {
        self.of_package(member.package()).is_some_and(|principal| principal.name() == member.name())
    }

    fn principals(&self) -> impl Iterator<Item = &'a Member> {
        self.members.values().map(|member| &**member).filter(|member| self.is_principal(member))
    }

    pub fn dependents(&self, member: &Member) -> Vec<(&'a Member, Link)> {
        self.follow(&self.dependents, member).collect()
    }

    fn follow(&self, edges: &Edges<'a>, member: &Member) -> impl Iterator<Item = (&'a Member, Link)> {
        let edges = edges.get(member.name()).into_iter().flatten();
        edges.filter_map(|(name, link)| Some((&**self.members.get(*name)?, *link)))
    }

    /// The member and all that are linked with it, by name.
    pub fn group(&self, member: &'a Member) -> Vec<&'a Member> {
        reachable(member, |member| {
            let neighbours =
                self.follow(&self.dependents, member).chain(self.follow(&self.dependencies, member));
            neighbours.map(|(other, _)| other).collect()
        })
    }

    /// The extensions that users declared and that an automatic one is there for.
    pub fn sponsors(&self, member: &'a Member) -> Vec<&'a Member> {
        let mut found = reachable(member, |member| {
            self.follow(&self.dependents, member)
                .filter(|_| member.is_automatic())
                .map(|(other, _)| other)
                .collect()
        });
        found.retain(|member| !member.is_automatic());
        found
    }
}

/// `start` and all that `next` leads to from there, by name.
pub(crate) fn reachable<'a>(
    start: &'a Member,
    next: impl Fn(&'a Member) -> Vec<&'a Member>,
) -> Vec<&'a Member> {
    let mut found = BTreeMap::new();
    let mut pending = vec![start];
    while let Some(member) = pending.pop() {
        if found.insert(member.name(), member).is_none() {
            pending.extend(next(member));
        }
    }
    found.into_values().collect()
}
