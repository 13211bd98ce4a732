//! The resolve view, summaries and search.

use base64::prelude::{BASE64_STANDARD, Engine};
use olm_fbc::{Package, Summary, SummaryBuilder, resolve_view, search};
use serde_json::{Value, json};

use crate::lines;

fn prerequisites() -> Value {
    json!({
        "installModes": [{"supported": true, "type": "AllNamespaces"}],
        "minKubeVersion": "1.30.0",
        "nativeAPIs": [{"group": "", "kind": "Pod", "version": "v1"}],
    })
}

/// The same facts as `olm.csv.metadata`, as an embedded CSV in indented JSON, and as one in YAML.
fn metadata_in_each_form(title: &str) -> [Vec<Value>; 3] {
    let annotations = json!({"categories": "Database, Storage", "description": "Keeps\n ants.", "odd": 1});
    let mut spec = prerequisites();
    spec["displayName"] = title.into();
    spec["provider"] = json!({"name": "Example"});
    spec["keywords"] = json!(["insect"]);
    spec["links"] = "not a list".into();
    let csv =
        json!({"kind": "ClusterServiceVersion", "metadata": {"annotations": annotations}, "spec": spec});
    spec["annotations"] = annotations;

    let object =
        |text: &str| json!({"type": "olm.bundle.object", "value": {"data": BASE64_STANDARD.encode(text)}});
    let crd = r#"{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition"}"#;
    let embedded = |csv: String| vec![object(crd), object(r#"{"kind":"Service"}"#), object(&csv)];
    [
        vec![json!({"type": "olm.csv.metadata", "value": spec})],
        embedded(format!("{csv:#}")),
        embedded(format!("---\n{csv}")),
    ]
}

fn bundle(version: &str, mut properties: Vec<Value>) -> Value {
    properties.push(json!({"type": "olm.package", "value": {"packageName": "ant", "version": version}}));
    json!({"schema": "olm.bundle", "package": "ant", "name": version, "image": "i", "properties": properties})
}

fn view(blob: &Value) -> String {
    let mut out = Vec::new();
    resolve_view(lines(blob.to_string()).as_bytes(), &mut out);
    String::from_utf8(out).expect("views are UTF-8")
}

fn summarise<'a>(blobs: impl IntoIterator<Item = &'a Value>) -> Summary {
    let mut builder = SummaryBuilder::new("ant");
    blobs.into_iter().for_each(|blob| builder.add(lines(blob.to_string()).as_bytes()));
    builder.finish()
}

#[test]
fn the_resolve_view_keeps_prerequisites_from_either_source_and_all_other_properties() {
    let custom = json!({"type": "certified", "value": true});
    let mut expected = bundle("1.0.0", vec![custom.clone()]);
    let slim = json!({"type": "olm.csv.metadata", "value": prerequisites()});
    expected["properties"].as_array_mut().unwrap().push(slim);
    for mut properties in metadata_in_each_form("Ant") {
        properties.push(custom.clone());
        let mut full = bundle("1.0.0", properties);
        full["relatedImages"] = json!([{"image": "x"}]);
        assert_eq!(view(&full).lines().count(), 1);
        assert_eq!(lines(view(&full)), lines(expected.to_string()));
        let package = Package::from_lines("ant", full.to_string().as_bytes()).unwrap();
        assert_eq!(json!(package.bundles[0].prerequisites().unwrap()), prerequisites());
    }
}

#[test]
fn the_resolve_view_drops_decoration_and_passes_malformed_blobs_on() {
    let package = json!({"schema": "olm.package", "name": "ant", "Icon": {}, "description": "Long."});
    assert_eq!(view(&package), "{\"name\":\"ant\",\"schema\":\"olm.package\"}\n");
    assert_eq!(view(&json!({"schema": "notes", "package": "ant"})), "");
    let malformed = json!({"schema": "olm.bundle", "properties": [1]});
    assert_eq!(view(&malformed), lines(malformed.to_string()));
}

#[test]
fn a_summary_shows_the_default_channels_head_in_any_blob_order() {
    let channel =
        |name, entries| json!({"schema": "olm.channel", "package": "ant", "name": name, "entries": entries});
    let deprecation =
        json!({"reference": {"schema": "olm.channel", "name": "fast"}, "message": "Use stable."});
    for (head, newer) in metadata_in_each_form("Ant").into_iter().zip(metadata_in_each_form("Newer")) {
        let blobs = [
            json!({"schema": "olm.package", "name": "ant", "defaultChannel": "stable", "icon": {"base64data": "aGk="}}),
            channel("stable", json!([{"name": "1.2.0", "replaces": "1.9.0"}, {"name": "1.9.0"}])),
            channel("fast", json!([{"name": "1.10.0"}, {"name": "1.9.0"}])),
            bundle("1.2.0", head),
            bundle("1.9.0", Vec::new()),
            bundle("1.10.0", newer),
            json!({"schema": "olm.deprecations", "package": "ant", "entries": [deprecation]}),
        ];
        let expected = json!({
            "name": "ant", "displayName": "Ant", "description": "Keeps ants.", "provider": "Example",
            "categories": ["Database", "Storage"], "keywords": ["insect"], "defaultChannel": "stable", "hasIcon": true,
            "channels": [
                {"name": "fast", "head": "1.10.0", "version": "1.10.0", "entries": 2, "deprecation": "Use stable."},
                {"name": "stable", "head": "1.2.0", "version": "1.2.0", "entries": 2},
            ],
        });
        assert_eq!(json!(summarise(&blobs)), expected);
        assert_eq!(summarise(blobs.iter().rev()), serde_json::from_value(expected).unwrap());
    }
}

#[test]
fn a_description_is_one_short_line_of_prose() {
    let describe =
        |text: &str| summarise([&json!({"schema": "olm.package", "name": "ant", "description": text})]);
    assert_eq!(describe("# Ant\n![logo](x)\n\nKeeps\n\u{1b}ants.\n\nMore.").description, "Keeps ants.");
    assert_eq!(describe(&"é".repeat(9000)).description, "é".repeat(299) + "…");
}

#[test]
fn search_ranks_names_above_descriptions_and_needs_every_word() {
    let summary = |name: &str, description: &str| Summary {
        name: name.into(),
        description: description.into(),
        ..Summary::default()
    };
    let summaries = [
        summary("backup", "Saves Postgres and Redis."),
        summary("postgresql-ha", ""),
        Summary { deprecation: Some("Gone.".into()), ..summary("postgres-classic", "") },
        summary("postgres-operator", ""),
        summary("postgres", ""),
        summary("redis", ""),
    ];
    let found =
        |query| search(&summaries, query).iter().map(|hit| &*hit.summary.name).collect::<Vec<_>>().join(" ");
    assert_eq!(found("POSTGRES"), "postgres postgres-operator postgres-classic postgresql-ha backup");
    assert_eq!(found("redis postgres"), "backup");
    assert_eq!(found("mysql"), "");
    assert_eq!(found(" "), "backup postgres postgres-classic postgres-operator postgresql-ha redis");
    assert_eq!(search(&summaries[..1], "postgres")[0].score, search(&summaries, "postgres")[4].score);
}

#[test]
fn an_embedded_csv_of_too_many_values_is_not_decoded() {
    for (links, shown) in [(10, "Ant"), (200_000, "")] {
        let links = "{},".repeat(links);
        let csv = format!(
            r#"{{"kind":"ClusterServiceVersion","spec":{{"displayName":"Ant","links":[{links}{{}}]}}}}"#
        );
        let object = json!({"type": "olm.bundle.object", "value": {"data": BASE64_STANDARD.encode(csv)}});
        let bundle = json!({"schema": "olm.bundle", "package": "ant", "name": "v1", "properties": [object]});
        let mut summary = SummaryBuilder::new("ant");
        summary.add(bundle.to_string().as_bytes());
        assert_eq!(summary.finish().display_name, shown);
    }
}
