//! Shows JSON to CEL with the types and field names that the API server gives it.

use std::collections::HashMap;

use cel::common::ast::{CallExpr, Expr, LiteralValue};
use cel::{Context, IdedExpr};
use serde_json::{Map, Value};

use crate::crd::structure::member;
use crate::crd::{EMBEDDED, formats};
use crate::fields::{integer, text};

const RESERVED: [&str; 21] = [
    "true",
    "false",
    "null",
    "in",
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];

/// `None` if a string doesn't have the format that decides its type.
pub fn convert(schema: &Value, value: &Value, resource: bool) -> Option<cel::Value> {
    Some(match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => cel::Value::Bool(*value),
        Value::Number(number) => match integer(value) {
            Some(whole) if schema["type"] != "number" => cel::Value::Int(whole),
            _ => cel::Value::Float(number.as_f64()?),
        },
        Value::String(string) => match text(&schema["format"]) {
            "date-time" => cel::Value::Timestamp(string.parse().ok()?),
            "date" => cel::Value::Timestamp(format!("{string}T00:00:00Z").parse().ok()?),
            "duration" => duration(string)?,
            "byte" => formats::bytes(string)?.into(),
            _ => string.as_str().into(),
        },
        Value::Array(items) => {
            let schema = &schema["items"];
            items
                .iter()
                .map(|item| convert(schema, item, schema[EMBEDDED] == true))
                .collect::<Option<Vec<_>>>()?
                .into()
        }
        Value::Object(map) => fields(schema, map, resource)?.into(),
    })
}

fn fields(schema: &Value, map: &Map<String, Value>, resource: bool) -> Option<HashMap<String, cel::Value>> {
    let mut fields = HashMap::new();
    for (key, value) in map {
        let declared = schema["properties"].get(key).is_some();
        if declared && value.is_null() {
            continue;
        }
        let converted = if resource && key == "metadata" {
            let visible =
                ["name", "generateName"].into_iter().filter_map(|key| Some((key, value[key].as_str()?)));
            visible.collect::<HashMap<_, _>>().into()
        } else {
            let member = member(schema, key).unwrap_or(&Value::Null);
            convert(member, value, member[EMBEDDED] == true)?
        };
        if declared && RESERVED.contains(&key.as_str()) {
            // Since Kubernetes 1.31, either spelling works.
            fields.insert(format!("__{key}__"), converted.clone());
        }
        fields.insert(if declared { escape(key) } else { key.clone() }, converted);
    }
    Some(fields)
}

fn escape(name: &str) -> String {
    name.replace("__", "__underscores__")
        .replace('.', "__dot__")
        .replace('-', "__dash__")
        .replace('/', "__slash__")
}

/// The crate's parser is only reachable as the function `duration`.
fn duration(text: &str) -> Option<cel::Value> {
    let node = |expr| IdedExpr { id: 0, expr };
    let args = vec![node(Expr::Literal(LiteralValue::String(text.to_owned().into())))];
    let call = node(Expr::Call(CallExpr { func_name: "duration".to_owned(), target: None, args }));
    Context::with_env(super::ENV.clone()).resolve(&call).ok()
}
