//! Validates a value against a structural schema, in Kubernetes' dialect of OpenAPI.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::pattern::Patterns;
use super::rules::{Budget, Rules, with_deep_stack};
use super::structure::member;
use super::{EMBEDDED, INT_OR_STRING, RULES, Violation, field, formats};
use crate::fields::{integer, is_empty, items, same, text, texts, type_name};
use crate::summarize;

pub const UNFINISHED: &str = "cannot be checked, because validation did not finish";

/// Keeps compiled patterns and rules from one object to the next.
#[derive(Default)]
pub struct Validator {
    patterns: Arc<Patterns>,
    rules: Rules,
}

impl Validator {
    pub fn validate(&self, schema: &Value, resource: &Value) -> Vec<Violation> {
        let walk = || {
            let mut walk = Walk::new(self, Budget::default());
            walk.value("", schema, resource);
            walk.found
        };
        with_deep_stack(walk)
            .unwrap_or_else(|| vec![Violation { field: String::new(), message: UNFINISHED.to_owned() }])
    }
}

struct Walk<'a> {
    validator: &'a Validator,
    budget: Budget,
    found: Vec<Violation>,
    /// Whether something in `found` is a check that we couldn't make.
    unsure: bool,
}

impl<'a> Walk<'a> {
    fn new(validator: &'a Validator, budget: Budget) -> Self {
        Self { validator, budget, found: Vec::new(), unsure: false }
    }

    fn report(&mut self, path: &str, message: impl Into<String>) {
        self.found.push(Violation { field: path.to_owned(), message: message.into() });
    }

    fn verdict(&mut self, path: &str, holds: Option<bool>, what: impl FnOnce() -> String) {
        match holds {
            Some(true) => {}
            Some(false) => self.report(path, format!("must satisfy {}", what())),
            None => {
                self.unsure = true;
                self.report(path, format!("cannot be checked against {}", what()));
            }
        }
    }

    fn value(&mut self, path: &str, schema: &Value, value: &Value) {
        if !schema.is_object() {
            return;
        }
        if let Some(wanted) = wrong_type(schema, value) {
            return self.report(path, format!("must be of type {wanted}, not {}", type_name(value)));
        }
        if !is_empty(&schema["enum"]) && !items(&schema["enum"]).iter().any(|allowed| same(allowed, value)) {
            self.report(path, format!("must be one of {}", summarize([&schema["enum"]], 200)));
        }
        match value {
            // Where a null is allowed at all, only an enum can refuse it.
            Value::Null => return,
            Value::Number(number) => self.number(path, schema, number.as_f64().unwrap_or_default()),
            Value::String(string) => self.string(path, schema, string),
            Value::Array(list) => self.list(path, schema, list),
            Value::Object(map) => self.map(path, schema, map),
            Value::Bool(_) => {}
        }
        self.junctors(path, schema, value);
        for (rule, message) in
            items(&schema[RULES]).iter().map(|it| (text(&it["rule"]), it["message"].as_str()))
        {
            let Validator { rules, patterns } = self.validator;
            let resource = path.is_empty() || schema[EMBEDDED] == true;
            let holds = rules.holds(rule, (schema, value), resource, patterns, &self.budget);
            // A rule's `message` is fixed text, unlike its `messageExpression`, which could quote a value.
            self.verdict(path, holds, || match message.filter(|_| holds.is_some()) {
                Some(message) => format!("the rule {message:?}"),
                None => format!("the rule `{}`", rule.split_whitespace().collect::<Vec<_>>().join(" ")),
            });
        }
    }

    fn number(&mut self, path: &str, schema: &Value, number: f64) {
        let bounds = [
            ("minimum", "exclusiveMinimum", -1.0, "at least", "more than"),
            ("maximum", "exclusiveMaximum", 1.0, "at most", "less than"),
        ];
        for (keyword, exclusive, sign, up_to, short_of) in bounds {
            let Some(bound) = schema[keyword].as_f64() else { continue };
            let exclusive = schema[exclusive] == true;
            if (number - bound) * sign > 0.0 || (exclusive && number == bound) {
                self.report(path, format!("must be {} {bound}", if exclusive { short_of } else { up_to }));
            }
        }
        if let Some(factor) = schema["multipleOf"].as_f64() {
            let times = number / factor;
            // 0.3 is a multiple of 0.1, though not in binary.
            let slack = if factor.fract() == 0.0 { 0.0 } else { 1e-9 };
            if (times - times.round()).abs() > slack {
                self.report(path, format!("must be a multiple of {factor}"));
            } else if number.fract() == 0.0 && factor.fract() != 0.0 {
                // The API server rounds the factor down for a whole number, and may then refuse it.
                self.verdict(path, None, || format!("multipleOf {factor}"));
            }
        }
        if schema["format"] == "int32" && !(f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&number) {
            self.report(path, "must fit in 32 bits");
        }
    }

    fn string(&mut self, path: &str, schema: &Value, string: &str) {
        self.count(path, schema, ["minLength", "maxLength"], string.chars().count(), "characters");
        if let Some(pattern) = schema["pattern"].as_str() {
            let holds = self.validator.patterns.matches(pattern, string);
            self.verdict(path, holds, || format!("the pattern `{pattern}`"));
        }
        if let Some(format) = schema["format"].as_str() {
            let holds = formats::holds(format, string, &self.validator.patterns);
            self.verdict(path, holds, || format!("the format {format}"));
        }
    }

    fn list(&mut self, path: &str, schema: &Value, list: &[Value]) {
        self.count(path, schema, ["minItems", "maxItems"], list.len(), "items");
        let keys = texts(&schema["x-kubernetes-list-map-keys"]);
        let mut seen = HashSet::new();
        for (index, item) in list.iter().enumerate() {
            let path = format!("{path}[{index}]");
            match text(&schema["x-kubernetes-list-type"]) {
                "set" if !seen.insert(item.to_string()) => self.report(&path, "repeats an earlier item"),
                "map"
                    if !seen
                        .insert(Value::from_iter(keys.clone().map(|key| item[key].clone())).to_string()) =>
                {
                    let keys = keys.clone().collect::<Vec<_>>().join(" and ");
                    self.report(&path, format!("repeats the {keys} of an earlier item"));
                }
                _ => {}
            }
            self.value(&path, &schema["items"], item);
        }
    }

    fn map(&mut self, path: &str, schema: &Value, map: &Map<String, Value>) {
        self.count(path, schema, ["minProperties", "maxProperties"], map.len(), "fields");
        let implied = ["apiVersion", "kind"].into_iter().filter(|_| schema[EMBEDDED] == true);
        for required in texts(&schema["required"]).chain(implied).filter(|key| !map.contains_key(*key)) {
            self.report(&field(path, required), "is required");
        }
        for (key, value) in map {
            match member(schema, key) {
                Some(Value::Bool(false)) => self.report(&field(path, key), "is not allowed"),
                Some(member) => self.value(&field(path, key), member, value),
                None => {}
            }
        }
    }

    fn count(&mut self, path: &str, schema: &Value, [min, max]: [&str; 2], count: usize, unit: &str) {
        if let Some(min) = integer(&schema[min]).filter(|min| (count as i64) < *min) {
            self.report(path, format!("must have at least {min} {unit}"));
        }
        if let Some(max) = integer(&schema[max]).filter(|max| (count as i64) > *max) {
            self.report(path, format!("must have at most {max} {unit}"));
        }
    }

    fn junctors(&mut self, path: &str, schema: &Value, value: &Value) {
        for part in items(&schema["allOf"]) {
            self.value(path, part, value);
        }
        for (junctor, wanted) in [("anyOf", 1..=usize::MAX), ("oneOf", 1..=1), ("not", 0..=0)] {
            let alternatives = match &schema[junctor] {
                Value::Array(alternatives) if !alternatives.is_empty() => alternatives.as_slice(),
                single @ Value::Object(_) => std::slice::from_ref(single),
                _ => continue,
            };
            let met: Option<usize> =
                alternatives.iter().map(|it| self.meets(path, it, value).map(usize::from)).sum();
            let holds = met.map(|met| wanted.contains(&met));
            self.verdict(path, holds, || format!("{junctor} {}", schema[junctor]));
        }
    }

    fn meets(&self, path: &str, schema: &Value, value: &Value) -> Option<bool> {
        let mut trial = Walk::new(self.validator, self.budget.clone());
        trial.value(path, schema, value);
        (!trial.unsure).then_some(trial.found.is_empty())
    }
}

/// The type that `schema` wants, if `value` has another.
fn wrong_type<'a>(schema: &'a Value, value: &Value) -> Option<&'a str> {
    let (wanted, fits) = match text(&schema["type"]) {
        _ if value.is_null() && schema["nullable"] == true => return None,
        _ if schema[INT_OR_STRING] == true => {
            ("integer or string", value.is_string() || integer(value).is_some())
        }
        "" => return None,
        "integer" => ("integer", integer(value).is_some()),
        other => (other, other == type_name(value)),
    };
    (!fits).then_some(wanted)
}
