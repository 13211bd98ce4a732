//! The rules of `opm validate`, one planted fault at a time.

use olm_fbc::{Blob, Grammars, Outline};
use serde_json::{Value, json};

const PACKAGE: usize = 0;
const CHANNEL: usize = 1;
const BUNDLE: usize = 2;
const DEPRECATIONS: usize = 5;

pub fn bundle(version: &str) -> Value {
    json!({
        "schema": "olm.bundle", "package": "kite", "name": format!("v{version}"), "image": "example.com/kite:1",
        "properties": [{"type": "olm.package", "value": {"packageName": "kite", "version": version}}],
    })
}

fn catalog() -> Vec<Value> {
    let entries = json!([
        {"name": "v1.0.0", "replaces": "long-gone"},
        {"name": "v2.0.0", "replaces": "v1.0.0"},
        {"name": "v3.0.0", "replaces": "v2.0.0", "skipRange": "<3.0.0"},
    ]);
    let notice = json!({"reference": {"schema": "olm.bundle", "name": "v1.0.0"}, "message": "old"});
    vec![
        json!({"schema": "olm.package", "name": "kite", "defaultChannel": "stable"}),
        json!({"schema": "olm.channel", "package": "kite", "name": "stable", "entries": entries}),
        bundle("1.0.0"),
        bundle("2.0.0"),
        bundle("3.0.0"),
        json!({"schema": "olm.deprecations", "package": "kite", "entries": [notice]}),
        json!({"schema": "example.com/note", "package": "unknown"}),
    ]
}

/// Each blob stands on a line of its own.
pub fn violations(blobs: impl IntoIterator<Item = Blob>) -> Vec<String> {
    let mut outline = Outline::default();
    for (blob, line) in blobs.into_iter().zip(1..) {
        outline.add(&"c.json".into(), &Blob { line, ..blob });
    }
    let refuse = |text: &str| if text == "?" { Err("it is a question".to_owned()) } else { Ok(()) };
    outline.violations(Grammars { range: refuse, image: refuse }).iter().map(ToString::to_string).collect()
}

fn check(catalog: &[Value]) -> Vec<String> {
    violations(catalog.iter().map(|value| Blob::of(value).expect("it is a blob")))
}

#[test]
fn dangling_edges_and_unknown_schemas_are_valid() {
    assert_eq!(check(&catalog()), [""; 0]);
}

#[test]
fn each_broken_rule_is_blamed_on_its_blob() {
    let version = "/properties/0/value";
    let with =
        |kind: &str, value: Value| json!([bundle("1.0.0")["properties"][0], {"type": kind, "value": value}]);
    let released =
        |version: &str, release: &str| json!({"packageName": "kite", "version": version, "release": release});
    let notice = &catalog()[DEPRECATIONS]["entries"][0];
    for (at, parent, key, value, says) in [
        (PACKAGE, "", "schema", json!(""), "has no \"schema\""),
        (PACKAGE, "", "name", json!("Kite"), "lowercase letters"),
        (PACKAGE, "", "name", json!("other"), "it has no channel"),
        (PACKAGE, "", "defaultChannel", json!(""), "no \"defaultChannel\""),
        (PACKAGE, "", "defaultChannel", json!("beta"), "\"beta\" does not exist"),
        (PACKAGE, "", "icon", json!([]), "must be an object"),
        (CHANNEL, "", "package", json!("other"), "\"other\" is unknown"),
        (CHANNEL, "", "name", json!(""), "it has no name"),
        (CHANNEL, "", "entries", json!([]), "it has no entries"),
        (CHANNEL, "/entries/0", "name", json!("v2.0.0"), "listed more than once"),
        (CHANNEL, "/entries/2", "name", json!("v4.0.0"), "has no olm.bundle"),
        (CHANNEL, "/entries/2", "skips", json!([""]), "skips an empty name"),
        (CHANNEL, "/entries/2", "skipRange", json!("?"), "invalid skipRange"),
        (CHANNEL, "/entries/2", "replaces", json!(""), "2 heads"),
        (CHANNEL, "/entries/0", "replaces", json!("v3.0.0"), "no head"),
        (CHANNEL, "/entries/0", "replaces", json!("v2.0.0"), "leads back to it"),
        (CHANNEL, "/entries/2", "skips", json!(["v2.0.0"]), "strands \"v1.0.0\""),
        (BUNDLE, "", "package", json!(""), "no \"package\""),
        (BUNDLE, "", "name", json!("v0"), "in no channel"),
        (BUNDLE, "", "image", json!(""), "neither an \"image\""),
        (BUNDLE, "", "image", json!("?"), "a question"),
        (BUNDLE, "", "relatedImages", json!([{"image": "?"}]), "a question"),
        (BUNDLE, "", "properties", json!([]), "property is missing"),
        (BUNDLE, "", "properties", with("olm.package", json!({})), "more than once"),
        (BUNDLE, "", "properties", with("olm.gvk", json!(1)), "must be an object"),
        (BUNDLE, "", "properties", with("olm.bundle.object", json!({"data": "%"})), "base64"),
        (BUNDLE, "", "properties", with("olm.csv.metadata", json!({"installModes": 1})), "must be a list"),
        (BUNDLE, "", "properties", with("", json!(1)), "no \"type\""),
        (BUNDLE, version, "packageName", json!("other"), "names \"other\""),
        (BUNDLE, version, "version", json!("v1.0"), "not a semantic version"),
        (BUNDLE + 1, version, "version", json!("1.0.0"), "also that of \"v1.0.0\""),
        (BUNDLE, version, "release", json!("2"), "must be named \"kite-v1.0.0-2\""),
        (BUNDLE, version, "release", json!("a b"), "dot-separated"),
        (BUNDLE, "/properties/0", "value", released("1.0.0+a", "2"), "build metadata"),
        (DEPRECATIONS, "", "package", json!("other"), "\"other\" is unknown"),
        (DEPRECATIONS, "", "entries", json!([notice, notice]), "repeats"),
        (DEPRECATIONS, "/entries/0", "message", json!(""), "no message"),
        (DEPRECATIONS, "/entries/0/reference", "name", json!("v9"), "unknown olm.bundle"),
        (DEPRECATIONS, "/entries/0/reference", "schema", json!("olm.channel"), "unknown olm.channel"),
        (DEPRECATIONS, "/entries/0/reference", "schema", json!("olm.package"), "must have no name"),
        (DEPRECATIONS, "/entries/0/reference", "schema", json!("other"), "not to \"other\""),
    ] {
        let mut catalog = catalog();
        catalog[at].pointer_mut(parent).expect("it is there")[key] = value;
        let (found, place) = (check(&catalog), format!("c.json, line {}:", at + 1));
        assert!(found.iter().any(|it| it.starts_with(&place) && it.contains(says)), "{says}: {found:#?}");
    }
}

#[test]
fn a_blob_that_is_given_twice_names_both_places() {
    for at in [PACKAGE, CHANNEL, BUNDLE, DEPRECATIONS] {
        let mut catalog = catalog();
        catalog.push(catalog[at].clone());
        let found = check(&catalog);
        let names_both =
            |it: &str| it.starts_with("c.json, line 8:") && it.contains(&format!("line {}", at + 1));
        assert!(matches!(&found[..], [only] if names_both(only)), "{found:#?}");
    }
}

#[test]
fn all_faults_are_reported_and_none_is_blamed_on_a_neighbour() {
    let mut catalog = catalog();
    catalog[CHANNEL]["entries"] = json!("none");
    catalog[BUNDLE]["properties"] = json!({});
    let lines: Vec<_> = check(&catalog).iter().map(|it| it[..14].to_owned()).collect();
    assert_eq!(lines, ["c.json, line 2", "c.json, line 3"]);
}
