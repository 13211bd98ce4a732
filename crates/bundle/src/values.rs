//! The settings that a publisher declares in `metadata/extension.yaml`: a schema, and patches that use its values.

use std::collections::BTreeMap;

use json_patch::jsonptr::Pointer;
use olm_api::extension::ObjectFilter;
use olm_api::keys;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::Problem;
use crate::crd::{self, Expressions};
use crate::customize::{keeping_identity, pick};
use crate::fields::{entries, map_at};
use crate::{ConfigError, Finding, Object, Origin};

/// What the patches may add to the objects, in bytes of memory.
const ADDED_BYTES: usize = 32 << 20;

/// What a publisher lets admins set under the key `values`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Values {
    /// In the dialect of CRDs.
    pub schema: Value,
    #[serde(default)]
    patches: Vec<ValuePatch>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct ValuePatch {
    target: ObjectFilter,
    when: Option<String>,
    /// CEL expressions, by JSON pointer.
    set: BTreeMap<String, String>,
}

impl Values {
    pub(crate) fn parse(declared: &Value, origin: &Origin) -> Result<Self, Finding> {
        let fault = |field: String, fault: String| {
            origin.finding(format!("{field}: {fault}")).at(field).fix("correct the declaration of values")
        };
        let values =
            Self::deserialize(declared).map_err(|error| fault("values".into(), error.to_string()))?;
        if values.schema["type"] != "object" {
            return Err(fault("values.schema".into(), "its type must be object".into()));
        }
        for (index, patch) in values.patches.iter().enumerate() {
            let field = |name: &str| format!("values.patches[{index}].{name}");
            if patch.target == ObjectFilter::default() {
                return Err(fault(
                    field("target"),
                    "it must name a group, kind, name or labelSelector".into(),
                ));
            }
            if let Some(pointer) = patch.set.keys().find(|it| it.is_empty() || Pointer::parse(it).is_err()) {
                return Err(fault(field("set"), format!("{pointer:?} is not a JSON pointer")));
            }
            let expressions =
                patch.when.iter().map(|it| ("when", it)).chain(patch.set.values().map(|it| ("set", it)));
            for (name, expression) in expressions {
                Expressions::check(expression).map_err(|error| fault(field(name), error))?;
            }
        }
        Ok(values)
    }

    /// Whether an admin must set something.
    pub fn are_required(&self) -> bool {
        self.complete(&Value::Null).is_err()
    }

    /// The defaults that their own schemas refuse.
    pub fn faulty_defaults(&self) -> Vec<String> {
        fn visit(path: &str, schema: &Value, faults: &mut Vec<String>) {
            for (name, property) in entries(&schema["properties"]) {
                let (path, wrapper) =
                    (format!("{path}.{name}"), json!({"properties": {"default": property}}));
                let refused = crd::complete(&wrapper, json!({"default": property["default"]})).err();
                faults.extend(refused.into_iter().flatten().map(|fault| format!("{path}: its {fault}")));
                visit(&path, property, faults);
            }
        }
        let mut faults = Vec::new();
        visit("values", &self.schema, &mut faults);
        faults
    }

    /// The targets that match none of these objects, whatever the values are.
    pub fn unmatched(&self, objects: &[Object]) -> Vec<String> {
        let faults = self.patches.iter().map(|patch| pick(&patch.target, objects, false).err()).enumerate();
        faults.filter_map(|(index, fault)| Some(format!("values.patches[{index}]: {}", fault?))).collect()
    }

    /// The admin's values with their defaults, if they suit the schema.
    fn complete(&self, given: &Value) -> Result<Value, ConfigError> {
        let schema = json!({"type": "object", "properties": {"values": self.schema}});
        let given = json!({"values": if given.is_null() { json!({}) } else { given.clone() }});
        let completed = crd::complete(&schema, given);
        let problems =
            |all: Vec<crd::Violation>| all.iter().map(|it| Problem::from(it.to_string())).collect();
        completed.map(|mut it| it["values"].take()).map_err(problems)
    }

    /// Checks the admin's values, and patches the objects with them. Each that changes is annotated with `salt`.
    pub(crate) fn apply(
        &self,
        given: &Value,
        salt: Option<&str>,
        objects: &mut [Object],
    ) -> Result<(), ConfigError> {
        let (expressions, mut added) = (Expressions::new("values", self.complete(given)?), 0);
        for (index, patch) in self.patches.iter().enumerate() {
            let fault = |fault: String| format!("the package's values.patches[{index}]: {fault}");
            // CEL's errors quote values.
            let evaluate = |expression: &str| {
                let failed = fault(format!("`{expression}` fails with these values"));
                expressions.evaluate(expression).map_err(|error| Problem::with_detail(failed, &error))
            };
            match patch.when.as_deref().map(evaluate).transpose()? {
                Some(Value::Bool(false)) => continue,
                None | Some(Value::Bool(true)) => {}
                Some(_) => return Err(fault("`when` must be true or false".into()).into()),
            }
            let picked = pick(&patch.target, objects, false).map_err(fault)?;
            for (pointer, expression) in &patch.set {
                let value = evaluate(expression)?;
                added += picked.len().saturating_mul(olm_fbc::footprint(&value));
                if added > ADDED_BYTES {
                    return Err(fault(format!("the patches add more than {} MiB", ADDED_BYTES >> 20)).into());
                }
                for &place in &picked {
                    let object = &mut objects[place];
                    keeping_identity(object, |object| write(object, pointer, value.clone()))
                        .map_err(fault)?;
                    salt.inspect(|salt| object.annotate(keys::SALT, salt));
                }
            }
        }
        Ok(())
    }
}

/// Makes the maps on the way. `-` appends to a list, and null removes a field.
fn write(object: &mut Value, pointer: &str, value: Value) -> Result<(), String> {
    let tokens = Pointer::parse(pointer).map_err(|error| error.to_string())?.tokens();
    let (mut tokens, mut place) = (tokens.map(|it| it.decoded().into_owned()).peekable(), object);
    while let Some(token) = tokens.next() {
        if place.is_null() && token == "-" {
            *place = json!([]);
        }
        place = match place {
            Value::Array(list) => {
                let index = if token == "-" { Some(list.len()) } else { token.parse().ok() };
                list.extend((token == "-").then_some(Value::Null));
                index
                    .and_then(|index| list.get_mut(index))
                    .ok_or(format!("{pointer}: there is no item {token}"))?
            }
            _ if value.is_null() && tokens.peek().is_none() => {
                map_at(place, &[]).remove(&token);
                return Ok(());
            }
            _ => map_at(place, &[]).entry(token).or_insert(Value::Null),
        };
    }
    *place = value;
    Ok(())
}
