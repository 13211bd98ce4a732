//! What one bundle asks of another, and how to look for such a bundle in a catalog.

use std::fmt;
use std::ops::Range;

use itertools::Itertools;
use olm_fbc::{Gvk, PackageRequirement, Property, Rule};
use serde::{Deserialize, Serialize};

use crate::cel_rule::{CelRule, Meter};
use crate::{Api, CatalogRange, Platform, Release};

/// A test that some one bundle must pass.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub(crate) struct Requirement {
    #[serde(flatten)]
    pub test: Test,
    /// The author's `failureMessage`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Test {
    Package(String, CatalogRange),
    Api(Api),
    Label(String),
    Cel(CelRule),
    All(Vec<Test>),
    Any(Vec<Test>),
    Not(Vec<Test>),
}

/// The questions that a catalog answers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Query {
    /// The content of this package.
    Package(String),
    /// The names of the packages that have a bundle like this.
    Providers(Trait),
}

/// What bundles can be looked up by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Trait {
    /// They provide this API.
    Api(Api),
    /// They have this `olm.label`.
    Label(String),
    /// They have a property of this type.
    Property(String),
}

impl Requirement {
    /// Packages come first: what they bring in may satisfy the looser kinds too.
    pub fn all_of(bundle: &olm_fbc::Bundle) -> Result<Vec<Self>, Box<dyn std::error::Error>> {
        let mut tests: Vec<_> = bundle.required_packages()?.iter().map(Test::package).try_collect()?;
        tests.extend(bundle.required_apis()?.iter().map(|gvk| Test::Api(gvk.into())));
        tests.extend(bundle.required_labels()?.into_iter().map(Test::Label));
        let mut requirements =
            tests.into_iter().map(|test| Self { test, message: String::new() }).collect_vec();
        for constraint in bundle.constraints()? {
            requirements.push(Self { test: Test::new(&constraint.rule, 0)?, message: message(&constraint) });
        }
        requirements.sort_by_key(|requirement| !matches!(requirement.test, Test::Package(..)));
        Ok(requirements)
    }
}

/// The constraint's own message, or else those of its parts.
fn message(constraint: &olm_fbc::Constraint) -> String {
    match &constraint.rule {
        Rule::All(parts) | Rule::Any(parts) | Rule::Not(parts) if constraint.failure_message.is_empty() => {
            parts.iter().map(message).filter(|message| !message.is_empty()).join("; ")
        }
        _ => constraint.failure_message.clone(),
    }
}

impl From<&Gvk> for Api {
    fn from(gvk: &Gvk) -> Self {
        Self::new(&gvk.group, &gvk.version, &gvk.kind)
    }
}

impl Test {
    const MAX_NESTING: usize = 16;

    fn new(rule: &Rule, depth: usize) -> Result<Self, String> {
        if depth > Self::MAX_NESTING {
            return Err(format!("a constraint is nested more than {} deep", Self::MAX_NESTING));
        }
        let each =
            |parts: &[olm_fbc::Constraint]| parts.iter().map(|it| Self::new(&it.rule, depth + 1)).collect();
        match rule {
            Rule::Package(package) => Self::package(package),
            Rule::Gvk(gvk) => Ok(Self::Api(gvk.into())),
            Rule::Cel(text) => text.clone().try_into().map(Self::Cel),
            Rule::All(parts) => Result::map(each(parts), Self::All),
            Rule::Any(parts) => Result::map(each(parts), Self::Any),
            Rule::Not(parts) => Result::map(each(parts), Self::Not),
        }
    }

    fn package(
        PackageRequirement { package_name, version_range }: &PackageRequirement,
    ) -> Result<Self, String> {
        let range =
            version_range.parse().map_err(|error| format!("it requires {package_name}, but {error}"))?;
        Ok(Self::Package(package_name.clone(), range))
    }

    pub fn passes(&self, release: &Release, meter: &Meter) -> bool {
        match self {
            Self::Package(name, range) => {
                *name == release.package && range.contains(release.version.number())
            }
            Self::Api(api) => release.properties.provides.contains(api),
            Self::Label(label) => release.properties.labels.contains(label),
            Self::Cel(rule) => rule.holds(|| release.cel_properties(), meter),
            Self::All(tests) => tests.iter().all(|test| test.passes(release, meter)),
            Self::Any(tests) => tests.iter().any(|test| test.passes(release, meter)),
            Self::Not(tests) => !tests.iter().any(|test| test.passes(release, meter)),
        }
    }

    /// The test in two parts, both of which a bundle must pass.
    pub fn split(&self) -> (Option<&CatalogRange>, Unversioned<'_>) {
        let parts = if let Self::All(tests) = self { tests } else { std::slice::from_ref(self) };
        let mut rest = Unversioned { package: None, tests: Vec::new() };
        let mut range = None;
        for part in parts {
            match part {
                Self::Package(name, versions) if range.is_none() => {
                    (rest.package, range) = (Some(name.as_str()), Some(versions))
                }
                _ => rest.tests.push(part),
            }
        }
        (range, rest)
    }

    /// Whether APIs that no extension installed are enough.
    pub fn is_served(&self, platform: &Platform) -> bool {
        match self {
            Self::Api(api) => platform.serves_on_its_own(api),
            Self::All(tests) => tests.iter().all(|test| test.is_served(platform)),
            Self::Any(tests) => tests.iter().any(|test| test.is_served(platform)),
            _ => false,
        }
    }

    /// Queries that between them find the packages worth testing.
    pub fn leads(&self) -> Vec<Query> {
        let having = |kind: &str| Query::Providers(Trait::Property(kind.to_owned()));
        let everything = || vec![having(Property::PACKAGE)];
        let breadth = |query: &Query| match query {
            Query::Package(_) => 0,
            Query::Providers(Trait::Api(_) | Trait::Label(_)) => 1,
            Query::Providers(Trait::Property(kind)) => 2 + u8::from(kind == Property::PACKAGE),
        };
        match self {
            Self::Package(name, _) => vec![Query::Package(name.clone())],
            Self::Api(api) => vec![Query::Providers(Trait::Api(api.clone()))],
            Self::Label(label) => vec![Query::Providers(Trait::Label(label.clone()))],
            Self::Cel(rule) => match rule.property_types() {
                kinds if kinds.is_empty() => everything(),
                kinds => kinds.into_iter().unique().map(having).collect(),
            },
            Self::All(tests) => {
                let narrowest =
                    tests.iter().map(Self::leads).min_by_key(|leads| leads.iter().map(breadth).max());
                narrowest.unwrap_or_else(everything)
            }
            Self::Any(tests) => tests.iter().flat_map(Self::leads).unique().collect(),
            Self::Not(_) => everything(),
        }
    }

    /// Whether the test is about this package, at whatever version.
    pub fn names(&self, package: &str) -> bool {
        match self {
            Self::Package(name, _) => name == package,
            Self::All(tests) | Self::Any(tests) => tests.iter().any(|test| test.names(package)),
            _ => false,
        }
    }
}

/// A test without its range of versions. Each of a package's thousands of versions may set another floor on the
/// same dependency. This part is the same for them all, so it is tried once, and each range is a binary search.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Unversioned<'a> {
    pub package: Option<&'a str>,
    tests: Vec<&'a Test>,
}

impl Unversioned<'_> {
    pub fn passes(&self, release: &Release, meter: &Meter) -> bool {
        self.package.is_none_or(|package| package == release.package)
            && self.tests.iter().all(|test| test.passes(release, meter))
    }
}

/// The stretches of a list, sorted by falling version, that are in the range. No range stands for all.
pub(crate) fn spans<'r, T>(
    range: Option<&CatalogRange>,
    newest_first: &[T],
    release: impl Fn(&T) -> &'r Release,
) -> Vec<Range<usize>> {
    let all = || std::iter::once(0..newest_first.len()).collect();
    range.map_or_else(all, |range| range.spans(newest_first, |item| release(item).version.number()))
}

/// Reads as the object of "needs".
impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |tests: &[Self], joint: &str| {
            let compound = |test: &Self| matches!(test, Self::All(_) | Self::Any(_));
            tests
                .iter()
                .map(|test| if compound(test) { format!("({test})") } else { test.to_string() })
                .join(joint)
        };
        match self {
            Self::Package(name, range) => write!(f, "{name} {range}"),
            Self::Api(api) => write!(f, "the API {api}"),
            Self::Label(label) => write!(f, "a bundle labelled {label:?}"),
            Self::Cel(rule) => write!(f, "a bundle for which `{}` holds", rule.text),
            Self::All(tests) => write!(f, "{} in one bundle", list(tests, " and ")),
            Self::Any(tests) => f.write_str(&list(tests, " or ")),
            Self::Not(tests) => write!(f, "not {}", list(tests, " nor ")),
        }
    }
}
