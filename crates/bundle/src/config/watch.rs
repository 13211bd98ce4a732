//! Install modes, and the namespaces that configuration may ask an operator to watch.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use olm_api::labels::Selector;
use serde_json::{Map, Value};

use super::{Problem, missing_field, unknown_field};
use crate::conform::{Fit, Mismatch};
use crate::fields::type_name;
use crate::names::is_label;

const ONE: &str = "watchNamespace";
const MANY: &str = "watchNamespaces";
const SELECTOR: &str = "watchNamespaceSelector";

/// The sets of namespaces that an operator can watch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InstallModes {
    /// `AllNamespaces`: the whole cluster.
    pub all: bool,
    /// `OwnNamespace`: the namespace that it runs in.
    pub own: bool,
    /// `SingleNamespace`: one other namespace.
    pub single: bool,
    /// `MultiNamespace`: a list of namespaces.
    pub multi: bool,
}

/// What an operator watches.
pub(crate) enum Watch {
    All,
    One(String),
    Many(BTreeSet<String>),
    /// The namespaces with some labels, as configured and as parsed.
    Selected(Value, Selector),
}

impl Watch {
    /// Empty for all, and for a selector.
    pub fn namespaces(&self) -> Vec<&str> {
        match self {
            Self::All | Self::Selected(..) => Vec::new(),
            Self::One(namespace) => vec![namespace],
            Self::Many(namespaces) => namespaces.iter().map(String::as_str).collect(),
        }
    }
}

impl InstallModes {
    /// The modes for whose names, such as `OwnNamespace`, `supported` is true.
    pub fn named(supported: impl Fn(&str) -> bool) -> Self {
        Self {
            all: supported("AllNamespaces"),
            own: supported("OwnNamespace"),
            single: supported("SingleNamespace"),
            multi: supported("MultiNamespace"),
        }
    }

    /// The names of the modes that are supported.
    pub fn names(self) -> Vec<&'static str> {
        let modes = [
            ("AllNamespaces", self.all),
            ("OwnNamespace", self.own),
            ("SingleNamespace", self.single),
            ("MultiNamespace", self.multi),
        ];
        modes.into_iter().filter_map(|(name, supported)| supported.then_some(name)).collect()
    }

    /// Configuration that is valid for an install into `namespace`: none if the operator can watch all
    /// namespaces, else its own. `None` if it can only watch others, which someone must choose.
    pub fn default_config(self, namespace: &str) -> Option<Map<String, Value>> {
        if self.all { Some(Map::new()) } else { self.config_to_watch(namespace, namespace) }
    }

    /// Configuration that makes an operator in `namespace` watch just `watched`, if it can.
    pub fn config_to_watch(self, watched: &str, namespace: &str) -> Option<Map<String, Value>> {
        let candidates = [(ONE, Value::from(watched)), (MANY, Value::from(vec![watched]))];
        let mut configs =
            candidates.into_iter().map(|(key, value)| Map::from_iter([(key.to_owned(), value)]));
        configs.find(|config| self.check(config, namespace).is_ok())
    }

    pub(super) fn takes(self, key: &str) -> bool {
        (key == ONE && (self.own || self.single))
            || key == SELECTOR && self.multi
            || key == MANY && self.multi
    }

    pub(super) fn watch(self, config: &Map<String, Value>, own: &str, problems: &mut Vec<Problem>) -> Watch {
        let given = |key| config.get(key).filter(|value| self.takes(key) && !value.is_null());
        if let Some(labels) = given(SELECTOR) {
            match selector(labels) {
                _ if given(ONE).or(given(MANY)).is_some() => {
                    problems.push(format!("set {SELECTOR:?} without {ONE:?} and {MANY:?}").into());
                }
                Ok(selector) => return Watch::Selected(labels.clone(), selector),
                Err(problem) => problems.push(problem),
            }
            return Watch::All;
        }
        match (given(ONE), given(MANY)) {
            (Some(one), None) => match self.one(one, own) {
                Ok(namespace) => return Watch::One(namespace),
                Err(problem) => problems.push(problem),
            },
            (None, Some(many)) => return Watch::Many(self.many(many, own, problems)),
            (Some(_), Some(_)) => problems.push(format!("set either {ONE:?} or {MANY:?}, not both").into()),
            (None, None) if self.all => {}
            (None, None) => problems.push(missing_field(if self.takes(ONE) { ONE } else { MANY })),
        }
        Watch::All
    }

    fn one(self, value: &Value, own: &str) -> Result<String, Problem> {
        let watched = namespace(ONE, value)?;
        if watched == own && !self.own {
            return Err(not_own(ONE, own));
        }
        if watched != own && !self.single {
            let rule = format!(
                "must be {own:?}, because the operator can only watch the namespace it is installed in"
            );
            return Err(invalid_value(ONE, watched, &rule));
        }
        Ok(watched.to_owned())
    }

    fn many(self, value: &Value, own: &str, problems: &mut Vec<Problem>) -> BTreeSet<String> {
        let mut watched = BTreeSet::new();
        match value.as_array() {
            None => problems.push(invalid_type(MANY, value, "array")),
            Some(list) if list.is_empty() => {
                problems.push(format!("field {MANY:?} must not be empty").into())
            }
            Some(list) => {
                for (index, value) in list.iter().enumerate() {
                    let field = format!("{MANY}[{index}]");
                    match namespace(&field, value) {
                        Ok(namespace) if namespace == own && !self.own => problems.push(not_own(&field, own)),
                        Ok(namespace) => drop(watched.insert(namespace.to_owned())),
                        Err(problem) => problems.push(problem),
                    }
                }
            }
        }
        watched
    }
}

/// A misspelt field must not leave a selector that selects everything.
fn selector(labels: &Value) -> Result<Selector, Problem> {
    let mut fit = Fit::default();
    let parsed: LabelSelector = fit.conform(SELECTOR, &mut labels.clone());
    let unknown = fit.unknown.iter().chain(&fit.miscased).map(|field| unknown_field(field));
    let mistyped = fit.mismatches.iter().chain(&fit.unquoted).map(|it| it.to_string().into());
    unknown.chain(mistyped).next().map_or(Ok(()), Err)?;
    let selector = Selector::try_from(parsed)
        .map_err(|fault| Problem::with_detail(format!("field {SELECTOR:?} is not valid"), &fault))?;
    if selector == Selector::default() {
        return Err(format!("field {SELECTOR:?} must name a label").into());
    }
    Ok(selector)
}

fn namespace<'a>(field: &str, value: &'a Value) -> Result<&'a str, Problem> {
    let name = value.as_str().ok_or_else(|| invalid_type(field, value, "string"))?;
    if !is_label(name) {
        let rule = "must match pattern \"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$\" and have at most 63 characters";
        return Err(format!("field {field:?} {rule}").into());
    }
    Ok(name)
}

fn not_own(field: &str, own: &str) -> Problem {
    let rule = "must be different from the install namespace, because the operator cannot watch its own";
    invalid_value(field, own, rule)
}

fn invalid_value(field: &str, value: &str, rule: &str) -> Problem {
    Problem {
        plain: format!("field {field:?}: invalid value: {rule}"),
        with_value: Some(format!("field {field:?}: invalid value {value:?}: {rule}")),
    }
}

fn invalid_type(field: &str, value: &Value, want: &'static str) -> Problem {
    Mismatch { field: field.to_owned(), got: type_name(value), want }.to_string().into()
}
