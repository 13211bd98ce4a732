//! Builds one configuration out of Secrets, ConfigMaps and inline values.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{ConfigError, Problem};
use crate::load::Reader;

/// The data of a Secret or ConfigMap: each key is a top-level configuration key, with YAML or JSON as value.
#[derive(Clone)]
pub struct ConfigSource {
    /// What errors call it, such as `Secret "proxy"`.
    pub name: String,
    /// Its data.
    pub data: BTreeMap<String, Vec<u8>>,
}

/// Merges each source over those before it, and `inline` over them all.
///
/// Maps merge key by key; anything else, a list too, is replaced. An error never quotes a value.
pub fn merge_config(
    sources: &[ConfigSource],
    inline: &Map<String, Value>,
) -> Result<Map<String, Value>, ConfigError> {
    let mut config = Map::new();
    let mut problems: Vec<Problem> = Vec::new();
    for source in sources {
        for (key, bytes) in &source.data {
            match parse(key, bytes) {
                Ok(value) => merge(config.entry(key).or_insert(Value::Null), value),
                Err(fault) => problems.push(format!("key {key:?} of {} {fault}", source.name).into()),
            }
        }
    }
    for (key, value) in inline {
        merge(config.entry(key).or_insert(Value::Null), value.clone());
    }
    if problems.is_empty() { Ok(config) } else { Err(ConfigError(problems)) }
}

fn parse(key: &str, bytes: &[u8]) -> Result<Value, String> {
    // The parser's own words may quote the text.
    let mut documents = Reader::new(olm_fbc::Limits::default()).documents(key, bytes).map_err(|finding| {
        match finding.origin.line {
            Some(line) => format!("is not valid YAML or JSON (line {line})"),
            None => "is not valid YAML or JSON".to_owned(),
        }
    })?;
    if documents.len() > 1 {
        return Err("holds more than one document".to_owned());
    }
    Ok(match documents.pop() {
        // `2024` and `no` are namespaces too.
        Some((_, Value::Number(_) | Value::Bool(_))) => String::from_utf8_lossy(bytes).trim().into(),
        Some((_, value)) => value,
        None => Value::Null,
    })
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}
