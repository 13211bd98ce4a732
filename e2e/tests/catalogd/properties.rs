//! What holds for any catalog.

use olm_e2e::{Layer, Request, Value, json, json_lines};
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use crate::serve::{Serve, TOKEN};

const KEYS: [(&str, &[&str]); 3] = [
    ("schema", &["olm.package", "olm.bundle", "other"]),
    ("package", &["a", "b"]),
    ("name", &["a", "ab", "é"]),
];

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        (-1e6..1e6).prop_map(Value::from),
        "[ -~é😀\n]{0,12}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 16, 4, |inner| {
        let object = btree_map("k[a-z]{0,3}", inner.clone(), 0..4).prop_map(|members| json!(members));
        prop_oneof![vec(inner, 0..4).prop_map(Value::from), object]
    })
}

fn blob() -> impl Strategy<Value = Value> {
    (KEYS.map(|(_, values)| proptest::option::weighted(0.8, select(values))), value()).prop_map(
        |(chosen, data)| {
            let keys = KEYS.iter().zip(chosen).filter_map(|((key, _), value)| Some((*key, json!(value?))));
            keys.chain([("data", data)]).collect()
        },
    )
}

/// Files by path, and the same in another order.
fn files() -> impl Strategy<Value = [Vec<(String, Vec<Value>)>; 2]> {
    btree_map("(a/|a-/|b/){0,2}[a-c]\\.x", vec(blob(), 0..6), 1..8).prop_map(Vec::from_iter).prop_flat_map(
        |files| {
            (Just(files.clone()), Just(files).prop_shuffle())
                .prop_map(|(sorted, shuffled)| [sorted, shuffled])
        },
    )
}

/// Block style, with scalars as JSON writes them, which YAML reads alike.
fn yaml(value: &Value, indent: &str) -> String {
    let nested = |value| yaml(value, &format!("{indent}  "));
    match value {
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|it| format!("\n{indent}- {}", nested(it))).collect()
        }
        Value::Object(members) if !members.is_empty() => {
            members.iter().rev().map(|(key, it)| format!("\n{indent}{key}: {}", nested(it))).collect()
        }
        scalar => scalar.to_string(),
    }
}

fn tarball(files: &[(String, Vec<Value>)], write: impl Fn(&[Value]) -> String) -> Vec<u8> {
    Layer::of(files.iter().map(|(path, blobs)| (path, write(blobs)))).stored()
}

proptest! {
    #![proptest_config(Config {
        cases: 16,
        max_shrink_iters: 32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn the_digest_depends_on_neither_the_format_nor_the_order_in_the_tar([sorted, shuffled] in files()) {
        let as_yaml = |blobs: &[Value]| blobs.iter().map(|blob| format!("---{}\n", yaml(blob, ""))).collect();
        let archives = [("json.tgz", tarball(&sorted, json_lines)), ("yaml.tgz", tarball(&shuffled, as_yaml))];
        let serve = Serve::start(&archives, &["c=json.tgz", "other=yaml.tgz"]);
        let (json, yaml) = (serve.get("all"), Request::get(&serve.url("other", "all")).token(TOKEN).send());
        prop_assert_eq!(json.json_lines().len(), sorted.iter().map(|(_, blobs)| blobs.len()).sum::<usize>());
        prop_assert_eq!(json.text(), yaml.text());
        prop_assert_eq!(json.header("etag"), yaml.header("etag"));
    }

    #[test]
    fn metas_is_a_filter_over_all([_, files] in files(), questions in vec(blob(), 12)) {
        let serve = Serve::start(&[("c.tgz", tarball(&files, json_lines))], &["c=c.tgz"]);
        let all = serve.get("all");
        for question in questions {
            let asked: Vec<_> = KEYS.iter().filter_map(|(key, _)| Some((*key, question[key].as_str()?))).collect();
            let query: String = asked.iter().map(|(key, value)| format!("{key}={value}&")).collect();
            let text = all.text();
            let wanted: String = (text.split_inclusive('\n').zip(all.json_lines()))
                .filter_map(|(line, blob)| asked.iter().all(|(key, value)| blob[key] == *value).then_some(line))
                .collect();
            prop_assert_eq!(serve.get(&format!("metas?{query}")).text(), wanted);
        }
    }
}
