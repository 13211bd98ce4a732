//! The `olm.constraint` property.

use serde::{Deserialize, Serialize};

use super::{Gvk, PackageRequirement};

/// A requirement on some other bundle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Constraint {
    /// What to tell the user when nothing satisfies it; may be empty.
    pub failure_message: String,
    /// What the other bundle must satisfy.
    pub rule: Rule,
}

/// What a constraint asks of a bundle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rule {
    /// It is of this package, within a range.
    Package(PackageRequirement),
    /// It provides this API.
    Gvk(Gvk),
    /// This CEL expression over its `properties` is true.
    Cel(String),
    /// It satisfies all of these.
    All(Vec<Constraint>),
    /// It satisfies at least one of these.
    Any(Vec<Constraint>),
    /// It satisfies none of these.
    Not(Vec<Constraint>),
}

/// A misspelt key would silently weaken a requirement, so unknown ones are refused, as in OLM v0.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct Written {
    #[serde(skip_serializing_if = "String::is_empty")]
    failure_message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    package: Option<PackageRequirement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gvk: Option<Gvk>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cel: Option<Cel>,
    #[serde(skip_serializing_if = "Option::is_none")]
    all: Option<Compound>,
    #[serde(skip_serializing_if = "Option::is_none")]
    any: Option<Compound>,
    #[serde(skip_serializing_if = "Option::is_none")]
    not: Option<Compound>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Cel {
    rule: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Compound {
    #[serde(default)]
    constraints: Vec<Constraint>,
}

impl TryFrom<Written> for Constraint {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let rules = [
            written.package.map(Rule::Package),
            written.gvk.map(Rule::Gvk),
            written.cel.map(|cel| Rule::Cel(cel.rule)),
            written.all.map(|all| Rule::All(all.constraints)),
            written.any.map(|any| Rule::Any(any.constraints)),
            written.not.map(|not| Rule::Not(not.constraints)),
        ];
        let mut rules = rules.into_iter().flatten();
        match (rules.next(), rules.next()) {
            (Some(rule), None) => Ok(Self { failure_message: written.failure_message, rule }),
            _ => Err("it needs exactly one of package, gvk, cel, all, any and not"),
        }
    }
}

impl From<Constraint> for Written {
    fn from(constraint: Constraint) -> Self {
        let mut written = Self { failure_message: constraint.failure_message, ..Self::default() };
        match constraint.rule {
            Rule::Package(package) => written.package = Some(package),
            Rule::Gvk(gvk) => written.gvk = Some(gvk),
            Rule::Cel(rule) => written.cel = Some(Cel { rule }),
            Rule::All(constraints) => written.all = Some(Compound { constraints }),
            Rule::Any(constraints) => written.any = Some(Compound { constraints }),
            Rule::Not(constraints) => written.not = Some(Compound { constraints }),
        }
        written
    }
}
