//! Label selectors, as `kubectl -l` takes them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Expression, SelectorExt};

/// A selector whose keys and values are valid, so that its text means the same to the API server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector(kube::core::Selector);

impl Selector {
    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.matches(labels)
    }

    fn checked(terms: impl IntoIterator<Item = Expression>) -> Result<Self, String> {
        let terms: Vec<_> = terms.into_iter().collect();
        for term in &terms {
            let (key, values) = match term {
                Expression::In(key, values) | Expression::NotIn(key, values) => (key, Vec::from_iter(values)),
                Expression::Equal(key, value) | Expression::NotEqual(key, value) => (key, vec![value]),
                Expression::Exists(key) | Expression::DoesNotExist(key) => (key, Vec::new()),
            };
            let (prefix, name) = key.split_once('/').unwrap_or(("a", key));
            if !is_name(prefix, 253) || !is_name(name, 63) {
                return Err(format!("{key:?} is not a label's key"));
            }
            if let Some(value) = values.iter().find(|value| !value.is_empty() && !is_name(value, 63)) {
                return Err(format!("{value:?} is not a label's value"));
            }
            if values.is_empty() && matches!(term, Expression::In(..) | Expression::NotIn(..)) {
                return Err(format!("the term for {key:?} has no values"));
            }
        }
        Ok(Self(terms.into_iter().collect()))
    }
}

fn is_name(text: &str, longest: usize) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || "-_.".contains(c))
}

impl TryFrom<LabelSelector> for Selector {
    type Error = String;

    fn try_from(selector: LabelSelector) -> Result<Self, String> {
        Self::checked(kube::core::Selector::try_from(selector).map_err(|error| error.0)?)
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = c == '(' || in_set && c != ')';
            c == ',' && !in_set
        });
        Self::checked(terms.filter(|_| !text.trim().is_empty()).map(|it| term(it.trim())))
    }
}

/// What has no known form is taken for a key, and is then refused as one.
fn term(text: &str) -> Expression {
    let word = |text: &str| text.trim().to_owned();
    if let Some((head, list)) = text.strip_suffix(')').and_then(|it| it.split_once('(')) {
        let values = list.split(',').map(word).collect();
        match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => return Expression::In(word(key), values),
            [key, "notin"] => return Expression::NotIn(word(key), values),
            _ => {}
        }
    }
    match (text.split_once("!="), text.split_once("==").or(text.split_once('=')), text.strip_prefix('!')) {
        (Some((key, value)), ..) => Expression::NotEqual(word(key), word(value)),
        (_, Some((key, value)), _) => Expression::Equal(word(key), word(value)),
        (.., Some(key)) => Expression::DoesNotExist(word(key)),
        _ => Expression::Exists(word(text)),
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_selects_and_survives_being_written() {
        let labels = BTreeMap::from([("team".into(), "shop".into()), ("a.io/tier".into(), String::new())]);
        for (text, selects) in [
            ("", true),
            ("team=shop, a.io/tier", true),
            ("team == shop,!gone", true),
            ("team in (bank, shop),a.io/tier=", true),
            ("team notin (shop)", false),
            ("team!=shop", false),
        ] {
            let selector: Selector = text.parse().unwrap();
            assert_eq!(selector.matches(&labels), selects, "{text}");
            assert_eq!(selector.to_string().parse(), Ok(selector));
        }
    }

    #[test]
    fn what_kubernetes_would_refuse_is_refused() {
        for text in ["a b", "a=b,", "a in b", "a=b=c", "a/b/c", "a within (b)", "a in (b", "=b"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
        let smuggled = BTreeMap::from([("a".into(), "b,c=d".into())]);
        assert!(
            Selector::try_from(LabelSelector { match_labels: Some(smuggled), ..Default::default() }).is_err()
        );
    }
}
