//! Lines to the typed model.

use olm_fbc::{Bundle, Constraint, Icon, Package, Property, Rule, schema};
use serde_json::{Value, json};

use crate::lines;

fn package(yaml: &str) -> Package {
    Package::from_lines("ant", lines(yaml).as_bytes()).expect("the lines are JSON")
}

fn bundle(properties: &str) -> Bundle {
    package(&format!("{{schema: olm.bundle, package: ant, name: b, properties: [{properties}]}}"))
        .bundles
        .remove(0)
}

#[test]
fn keys_match_in_any_case_and_null_or_empty_is_absent() {
    let ant = package(
        "{Schema: olm.package, name: ant, defaultchannel: stable, icon: null, extra: 1}
---
{schema: olm.channel, package: ant, name: stable, entries: [{name: a, replaces: '', skips: null, skiprange: <1.0.0}]}",
    );
    assert_eq!((&*ant.default_channel, &ant.icon), ("stable", &None));
    let entry = &ant.channel("stable").unwrap().entries[0];
    assert_eq!((&entry.replaces, entry.skips.len(), entry.skip_range.as_deref()), (&None, 0, Some("<1.0.0")));
}

#[test]
fn later_blobs_replace_earlier_ones_and_a_broken_one_hides_no_other() {
    let ant = package(
        "{schema: olm.bundle, package: ant, name: a, image: old}
---
{schema: olm.bundle, package: ant, name: b, relatedImages: [{image: x}, {image: [x]}]}
---
{schema: olm.bundle, package: ant, name: a, image: new}
---
{schema: olm.bundle, package: bee, name: c}
---
{schema: olm.deprecations, package: ant, entries: [{reference: {schema: olm.bundle, name: a}, message: Old.}]}",
    );
    assert_eq!(ant.bundles.iter().map(|bundle| &*bundle.image).collect::<Vec<_>>(), ["new"]);
    let problems: Vec<_> = ant.problems.iter().map(ToString::to_string).collect();
    assert_eq!(problems, [r#"olm.bundle "b": "relatedImages[1].image" must be a string, found a list"#]);
    assert_eq!(
        (ant.deprecation(schema::BUNDLE, "a"), ant.deprecation(schema::PACKAGE, "")),
        (Some("Old."), None)
    );
}

#[test]
fn truncated_lines_are_an_error_and_not_a_smaller_package() {
    assert!(Package::from_lines("ant", b"{\"schema\":\"olm.package\",\"name\":\"ant\"}\n{\"sch").is_err());
}

#[test]
fn a_malformed_property_spoils_only_its_own_question() {
    let bundle = bundle(
        "{type: olm.package, value: {packageName: ant, version: 1.0.0, release: ''}},
         {type: olm.package.required, value: {packageName: bee, versionRange: '>1.0.0'}},
         {type: olm.gvk, value: {kind: 1}}, {type: olm.label.required, value: {label: x}},
         {type: olm.maxOpenShiftVersion, value: 4.12}, {type: olm.maxKubeVersion, value: '1.30'}",
    );
    assert_eq!(
        bundle.provided_apis().unwrap_err().to_string(),
        r#""olm.gvk.kind" must be a string, found a number"#
    );
    assert_eq!(bundle.version().unwrap().release.as_deref(), Some(""));
    assert_eq!(bundle.required_packages().unwrap()[0].version_range, ">1.0.0");
    assert_eq!(
        (bundle.labels().unwrap().len(), bundle.required_labels().unwrap()),
        (0, vec!["x".to_owned()])
    );
    assert_eq!(bundle.max_openshift_version().unwrap().as_deref(), Some("4.12"));
    assert_eq!(bundle.max_kube_version().unwrap().as_deref(), Some("1.30"));
}

#[test]
fn a_bundle_has_exactly_one_version() {
    assert_eq!(bundle("").version().unwrap_err().to_string(), r#""olm.package" property is missing"#);
    let twice = bundle(&"{type: olm.package, value: {version: 1.0.0}},".repeat(2));
    assert!(twice.version().unwrap_err().to_string().contains("more than once"));
}

#[test]
fn constraints_nest_and_refuse_what_is_unclear() {
    let decode = |value: &Value| Property::new(Property::CONSTRAINT, value).unwrap().decode::<Constraint>();
    let written = json!({"failureMessage": "no", "not": {"constraints": [{"cel": {"rule": "true"}}]}});
    let constraint = decode(&written).unwrap();
    assert!(matches!(&constraint.rule, Rule::Not(inner) if inner[0].rule == Rule::Cel("true".into())));
    assert_eq!(serde_json::to_value(&constraint).unwrap(), written);

    let deep = (0..60).fold(written, |inner, _| json!({"all": {"constraints": [inner]}}));
    for (value, message) in [
        (json!({}), "exactly one of"),
        (json!({"gvk": {}, "package": {}}), "exactly one of"),
        (json!({"gvk": {}, "pakage": {}}), "unknown field `pakage`"),
        (deep, "nested more than 100 deep"),
    ] {
        assert!(decode(&value).unwrap_err().to_string().contains(message), "{message}");
    }
}

#[test]
fn the_model_writes_back_the_blobs_that_it_read() {
    let file =
        "{schema: olm.package, name: ant, defaultChannel: s, icon: {base64data: aGk=, mediatype: image/png}}
---
{schema: olm.channel, package: ant, name: s, entries: [{name: b, replaces: a, skips: [c], skipRange: <1.0.0}]}
---
{schema: olm.bundle, package: ant, name: b, image: i, properties: [{type: t, value: {any: [1]}}]}";
    let ant = package(file);
    let written = format!("{}{}{}", json!(ant), json!(ant.channels[0]), json!(ant.bundles[0]));
    assert_eq!(lines(written), lines(file));
}

#[test]
fn an_icon_is_decoded_and_cannot_choose_an_active_media_type() {
    let icon = |data: &str, kind: &str| Icon { base64data: data.into(), mediatype: kind.into() }.decode();
    let image = icon("aG\r\nk=\n", "IMAGE/PNG").unwrap();
    assert_eq!((image.media_type, &*image.bytes), ("image/png", &b"hi"[..]));
    assert_eq!(icon("aGk", "text/html").unwrap().media_type, "application/octet-stream");
    assert!(icon("!", "image/png").is_err());
    assert_eq!(Icon::of_package(br#"{"icon":{"base64data":"","mediatype":""}}"#), None);
}
