//! Whatever shape a bundle's documents have, the answer is objects or an error, never a panic.

use olm_bundle::crd::{StoredData, compare};
use olm_bundle::permissions::added;
use olm_bundle::{Options, phases, render};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::fixture::{Widgets, crd, options};

fn pointers(prefix: &str, value: &Value, all: &mut Vec<String>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, value)| (key.clone(), value)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        _ => Vec::new(),
    };
    for (key, child) in children {
        all.push(format!("{prefix}/{key}"));
        pointers(&format!("{prefix}/{key}"), child, all);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_mangled_bundle_is_refused_by_file_or_renders_named_objects(
        place in any::<Index>(),
        junk in select(vec![json!(null), json!(""), json!("é"), json!(-1), json!(1e30), json!([]), json!([null]), json!({}), json!({"a": []})]),
    ) {
        let sound = crd(json!({"type": "object", "required": ["a"], "properties": {"a": {"type": "string", "pattern": "a"}}}));
        let mut legacy = sound.clone();
        legacy["apiVersion"] = json!("apiextensions.k8s.io/v1beta1");
        legacy["metadata"]["name"] = json!("gadgets.example.com");
        let mut documents = json!([Widgets::new().serving().csv, sound, legacy]);
        let mut all = Vec::new();
        pointers("", &documents, &mut all);
        *documents.pointer_mut(place.get::<String>(&all)).unwrap() = junk;

        let widgets = Widgets { csv: documents[0].clone(), ..Widgets::new() };
        match widgets.file("manifests/crd.json", &documents[1]).file("manifests/old.json", &documents[2]).try_load() {
            Err(invalid) => prop_assert!(invalid.to_string().contains("manifests/")),
            Ok(bundle) => {
                let objects = render(&bundle, &Options { operator_condition: true, ..options(json!({})) }).unwrap().objects;
                prop_assert!(objects.iter().all(|it| !it.name().is_empty() && !it.api_version().is_empty()));
                prop_assert!(added(objects.iter().map(|it| &**it), objects.iter().map(|it| &**it)).is_empty());
                prop_assert!(phases(objects).is_ok());
            }
        }
        for check in StoredData::plan(&sound, &documents[1], &compare(&sound, &documents[1])) {
            check.check(&json!({"spec": {"a": "a"}}));
        }
    }
}
