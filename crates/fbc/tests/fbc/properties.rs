//! Seeded property tests of the readers, against serde_json and against each other.

use olm_fbc::{Limits, documents};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{Trickle, lines, read};

fn text() -> impl Strategy<Value = String> {
    let tricky =
        prop::sample::select(vec!["", "yes", "1.0", "<<", "---", "a: b", "\u{2028}", "\\\"", "\n---\n"]);
    prop_oneof!["[a-c]{0,3}", "(?s).{0,12}", "[ -~]{60,300}", tricky.prop_map(String::from)]
}

/// Numbers here are those that serde_json and Go spell alike; a table covers the others.
fn value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        any::<i16>().prop_map(|whole| Value::from(f64::from(whole) + 0.125)),
        text().prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 40, 6, |inner| {
        let key = text().prop_map(|key| key.chars().take(20).collect::<String>());
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

fn catalog() -> impl Strategy<Value = Vec<Value>> {
    prop::collection::vec(value().prop_map(|value| json!({"schema": "test", "value": value})), 1..5)
}

fn reference(blobs: &[Value]) -> String {
    let line = |blob: &Value| {
        let mut blob = blob.clone();
        blob.sort_all_objects();
        format!("{blob}\n").replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029")
    };
    blobs.iter().map(line).collect()
}

/// JSON with its keys backwards and every character of its strings escaped.
fn contrary_json(value: &Value) -> String {
    let quote = |text: &str| {
        format!("\"{}\"", text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect::<String>())
    };
    match value {
        Value::String(text) => quote(text),
        Value::Array(items) => {
            format!("[ {} ]", items.iter().map(contrary_json).collect::<Vec<_>>().join(" ,\r\n"))
        }
        Value::Object(members) => {
            let members =
                members.iter().rev().map(|(key, value)| format!("{}\t:{}", quote(key), contrary_json(value)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        }
        scalar => scalar.to_string(),
    }
}

fn yaml_string(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| ('a'..='c').contains(&c)) {
        text.into()
    } else if text.chars().all(|c| (' '..='~').contains(&c)) {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        format!("\"{}\"", text.chars().map(|c| format!("\\U{:08x}", u32::from(c))).collect::<String>())
    }
}

fn block_yaml(value: &Value, indent: &str) -> String {
    let nested = |value| block_yaml(value, &format!("{indent}  "));
    match value {
        Value::String(text) => yaml_string(text),
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|item| format!("\n{indent}- {}", nested(item))).collect()
        }
        Value::Object(members) if !members.is_empty() => members
            .iter()
            .rev()
            .map(|(key, value)| format!("\n{indent}{}: {}", yaml_string(key), nested(value)))
            .collect(),
        other => other.to_string(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn json_in_any_spelling_and_read_size_gives_the_reference(blobs in catalog(), step in 1..200_usize) {
        let pretty: String = blobs.iter().map(|blob| format!("{blob:#}\n")).collect();
        for file in [pretty, blobs.iter().map(contrary_json).collect()] {
            prop_assert_eq!(lines(&file), reference(&blobs));
            prop_assert_eq!(read(Trickle(file.as_bytes(), step), Limits::default())?, reference(&blobs));
        }
    }

    #[test]
    fn yaml_gives_the_same_lines_and_values_as_json(blobs in catalog()) {
        let file: String = blobs.iter().map(|blob| format!("---{}\n", block_yaml(blob, ""))).collect();
        prop_assert_eq!(lines(&file), reference(&blobs));
        prop_assert_eq!(lines(file.replace('\n', "\r\n")), reference(&blobs));
        let values = documents(file.as_bytes(), Limits::default())?.into_iter().map(|(_, value)| value);
        prop_assert_eq!(values.collect::<Vec<_>>(), blobs);
    }

    #[test]
    fn any_float_keeps_its_value(number in prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL) {
        let line = lines(format!("{{\"v\": {number:e}}}"));
        prop_assert_eq!(serde_json::from_str::<Value>(&line)?["v"].as_f64(), Some(number));
        prop_assert_eq!(lines(format!("v: {number:e}")), line);
    }

    #[test]
    fn damaged_json_is_refused_exactly_when_serde_json_refuses_it(
        value in value(),
        at in any::<prop::sample::Index>(),
        byte in prop::sample::select(&b"{}[],:\" 0.-tn\n"[..]),
    ) {
        let mut damaged = json!([value]).to_string().into_bytes();
        *at.get_mut(&mut damaged) = byte;
        let Ok(damaged) = String::from_utf8(damaged) else { return Ok(()) };
        // After two values, a file is no longer tried as YAML.
        let file = format!("{{}}{{}}{{\"v\":{damaged}}}");
        let is_json = serde_json::Deserializer::from_str(&file).into_iter::<Value>().all(|value| value.is_ok());
        prop_assert_eq!(documents(file.as_bytes(), Limits::default()).is_ok(), is_json);
    }
}
