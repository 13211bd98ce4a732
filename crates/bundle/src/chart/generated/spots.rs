//! The fields in which two renderings of an object differ.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Identity;
use crate::Object;
use crate::fields::{entries, items};

/// A step on the way to a field. An item with a name is found by that, since lists change between versions.
#[derive(Clone, Debug, PartialEq)]
enum Step {
    Key(String),
    Named(String),
    Index(usize),
}

/// A field that differs.
#[derive(Debug)]
pub struct Spot {
    pub object: Identity,
    path: Vec<Step>,
    /// As the first rendering has it.
    raw: Value,
    is_encoded: bool,
    /// The text in each rendering.
    pub texts: [String; 2],
}

pub fn find(first: &Object, second: &Object, spots: &mut Vec<Spot>) {
    walk(first, second, &mut Vec::new(), &mut |path, values| {
        let may_be_encoded = match path {
            [Step::Key(map), _] if map == "data" => first.kind() == "Secret",
            [Step::Key(map), _] => map == "binaryData",
            _ => path.last() == Some(&Step::Key("caBundle".into())),
        };
        let decoded = values.map(|value| decode(value).filter(|_| may_be_encoded));
        let (is_encoded, texts) = match decoded {
            [Some(first), Some(second)] => (true, [first, second]),
            _ => (false, values.map(as_text)),
        };
        spots.push(Spot {
            object: first.identity(),
            path: path.into(),
            raw: values[0].clone(),
            is_encoded,
            texts,
        });
    });
}

fn walk(first: &Value, second: &Value, path: &mut Vec<Step>, found: &mut impl FnMut(&[Step], [&Value; 2])) {
    let members: Vec<_> = match (first, second) {
        _ if first == second => return,
        (Value::String(_), Value::String(_)) | (Value::Number(_), Value::Number(_)) => {
            return found(path, [first, second]);
        }
        (Value::Array(list), _) => {
            // Go's maps have no order, so a list of their keys has none either.
            let step = |(index, item): (usize, &Value)| match item["name"].as_str() {
                Some(name) if named(second, name).is_some() => Step::Named(name.into()),
                _ => Step::Index(index),
            };
            let changed = list.iter().enumerate().filter(|(_, item)| !items(second).contains(item));
            changed.map(|member| (step(member), member.1)).collect()
        }
        _ => entries(first).map(|(key, value)| (Step::Key(key.clone()), value)).collect(),
    };
    for (step, member) in members {
        let other = step.of(second).unwrap_or(&Value::Null);
        path.push(step);
        walk(member, other, path, found);
        path.pop();
    }
}

impl Step {
    fn of<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Key(key) => value.get(key),
            Self::Named(name) => value.get(named(value, name)?),
            Self::Index(index) => value.get(index),
        }
    }

    fn of_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        match self {
            Self::Key(key) => value.get_mut(key),
            Self::Named(name) => value.get_mut(named(value, name)?),
            Self::Index(index) => value.get_mut(index),
        }
    }
}

impl Spot {
    pub fn is_name(&self) -> bool {
        self.path == ["metadata", "name"].map(|key| Step::Key(key.into()))
    }

    /// Whether it is a key of a Secret or of a ConfigMap.
    pub fn is_key(&self) -> bool {
        let is_map = |key: &str| ["data", "stringData", "binaryData"].contains(&key);
        self.object[0].is_empty() && matches!(&self.path[..], [Step::Key(map), _] if is_map(map))
    }

    /// Whether it is an annotation of pods, which is there to restart them.
    pub fn is_checksum(&self) -> bool {
        let is_map = |key: &str| ["annotations", "podAnnotations"].contains(&key);
        matches!(&self.path[..], [Step::Key(top), .., Step::Key(map), _] if top == "spec" && is_map(map))
    }

    /// The field in another state of its object, written as the rendering writes it. An empty one has no value yet.
    pub fn raw_in(&self, object: &Value) -> Option<Value> {
        let found = match &self.path[..] {
            [Step::Key(map), Step::Key(key)] if self.object[1] == "Secret" && self.is_key() => {
                match (map.as_str(), object["stringData"][key].as_str()) {
                    ("data", Some(plain)) => BASE64_STANDARD.encode(plain).into(),
                    ("data", None) => object["data"][key].clone(),
                    (_, Some(plain)) => plain.into(),
                    (_, None) => decode(&object["data"][key])?.into(),
                }
            }
            path => path.iter().try_fold(object, |value, step| step.of(value))?.clone(),
        };
        (found != "" && found.is_string() == self.raw.is_string() && !found.is_null()).then_some(found)
    }

    /// The same, as text.
    pub fn text_in(&self, object: &Value) -> Option<String> {
        let raw = self.raw_in(object)?;
        if self.is_encoded { decode(&raw) } else { Some(as_text(&raw)) }
    }

    /// A text, written as the rendering writes it.
    pub fn raw_of(&self, text: String) -> Value {
        match &self.raw {
            Value::Number(_) => text.parse().map_or_else(|_| self.raw.clone(), Value::Number),
            _ if self.is_encoded => BASE64_STANDARD.encode(text).into(),
            _ => text.into(),
        }
    }

    /// Does nothing if another object of that name has replaced the one that was compared.
    pub fn write(&self, object: &mut Object, raw: Value) {
        let field = self.path.iter().try_fold(object.value_mut(), |value, step| step.of_mut(value));
        field.into_iter().filter(|field| **field == self.raw).for_each(|field| *field = raw.clone());
    }
}

fn named(list: &Value, name: &str) -> Option<usize> {
    items(list).iter().position(|item| item["name"] == name)
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn decode(value: &Value) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str()?.replace(['\n', '\r'], "")).ok()?).ok()
}
