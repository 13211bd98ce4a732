//! Templates. In these tests, an image's name is its bundle's version.

use olm_fbc::{Blob, Package, RenderedBundle, Template, TemplateError};
use serde_json::{Value, json};

use crate::validation::{bundle, violations};

fn expand(template: &Value) -> Result<Vec<Blob>, TemplateError> {
    let template = Template::of(&Blob::of(template)?)?.expect("it is a template");
    let render = |image: &str| {
        let blob = Blob::of(&bundle(image)).expect("it is a blob");
        (image.to_owned(), RenderedBundle { blob, description: format!("about {image}"), icon: None })
    };
    template.expand(&template.images().into_iter().map(render).collect())
}

fn package(template: &Value) -> Package {
    let blobs = expand(template).expect("it expands");
    assert_eq!(violations(blobs.clone()), [""; 0]);
    let lines: Vec<u8> = blobs.into_iter().flat_map(|blob| blob.json).collect();
    Package::from_lines("kite", &lines).expect("the lines are JSON")
}

fn tier(versions: &[&str]) -> Value {
    json!({"Bundles": versions.iter().map(|version| json!({"Image": version})).collect::<Value>()})
}

#[test]
fn the_top_of_each_minor_replaces_the_one_before_and_skips_the_rest_of_its_major() {
    let stable = tier(&["1.1.1", "1.0.0", "2.0.0", "1.0.1", "1.1.0"]);
    let package = package(&json!({"Schema": "olm.semver", "GenerateMajorChannels": true, "Stable": stable}));
    let entries = json!([
        {"name": "v1.0.0"},
        {"name": "v1.0.1", "skips": ["v1.0.0"]},
        {"name": "v1.1.0"},
        {"name": "v1.1.1", "replaces": "v1.0.1", "skips": ["v1.0.0", "v1.1.0"]},
    ]);
    let channels: Value = package.channels.iter().map(|it| json!([it.name, it.entries])).collect();
    assert_eq!(channels, json!([["stable-v1", entries], ["stable-v2", [{"name": "v2.0.0"}]]]));
}

#[test]
fn the_default_channel_is_the_newest_of_the_stablest_tier_and_then_the_preferred() {
    let mut template = json!({"schema": "olm.semver", "candidate": tier(&["3.0.0", "1.0.0"])});
    template["fast"] = tier(&["1.0.0", "2.0.0", "2.0.1"]);
    let chosen = package(&template);
    assert_eq!((&*chosen.default_channel, &*chosen.description), ("fast-v2.0", "about 2.0.1"));
    template["generateMajorChannels"] = json!(true);
    template["generateMinorChannels"] = json!(true);
    assert_eq!(package(&template).default_channel, "fast-v2.0");
    template["defaultChannelTypePreference"] = json!("major");
    assert_eq!(package(&template).default_channel, "fast-v2");
}

#[test]
fn a_basic_template_keeps_its_blobs_and_renders_its_images() {
    let entries = json!([
        {"schema": "olm.package", "name": "kite", "defaultChannel": "a"},
        {"schema": "olm.channel", "package": "kite", "name": "a", "entries": [{"name": "v1.0.0"}]},
        {"schema": "olm.bundle", "image": "1.0.0"},
    ]);
    let package = package(&json!({"schema": "olm.template.basic", "entries": entries}));
    assert_eq!(package.bundles[0].version().expect("it has one").version, "1.0.0");
}

fn substitutes(substitutions: &Value) -> Value {
    let edges = json!([
        {"name": "v1.0.0"},
        {"name": "v1.1.0", "replaces": "v1.0.0", "skipRange": "<1.1.0"},
        {"name": "v1.2.0", "replaces": "v1.1.0"},
    ]);
    let entries = json!([
        {"schema": "olm.package", "name": "kite", "defaultChannel": "a"},
        {"schema": "olm.channel", "package": "kite", "name": "a", "entries": edges},
        bundle("1.0.0"),
        bundle("1.1.0"),
        {"schema": "olm.bundle", "image": "1.2.0"},
    ]);
    json!({"schema": "olm.template.substitutes", "entries": entries, "substitutions": substitutions})
}

#[test]
fn a_substitute_takes_over_the_edges_of_its_base_and_skips_it() {
    let chain = json!([{"name": "1.1.1", "base": "v1.1.0"}, {"name": "1.1.2", "base": "v1.1.1"}]);
    let package = package(&substitutes(&chain));
    let entries = json!([
        {"name": "v1.0.0"},
        {"name": "v1.1.0"},
        {"name": "v1.2.0", "replaces": "v1.1.2", "skips": ["v1.1.0", "v1.1.1"]},
        {"name": "v1.1.1"},
        {"name": "v1.1.2", "replaces": "v1.0.0", "skips": ["v1.1.0", "v1.1.1"], "skipRange": "<1.1.0"},
    ]);
    assert_eq!((json!(package.channels[0].entries), package.bundles.len()), (entries, 5));
}

#[test]
fn a_faulty_template_says_what_is_wrong() {
    for (template, says) in [
        (json!({"schema": "olm.template.other"}), "unknown kind of template"),
        (json!({"schema": "olm.composite"}), "unknown kind of template"),
        (json!({"schema": "olm.Semver"}), "unknown kind of template"),
        (json!({"schema": "olm.template.substitutes", "entries": [], "substitutes": []}), "substitutes"),
        (substitutes(&json!([{"name": "1.1.1", "base": "v0.1.0"}])), "no channel of package"),
        (substitutes(&json!([{"name": "1.2.0", "base": "v1.1.0"}])), "already"),
        (substitutes(&json!([{"name": "1.1.1"}])), "base"),
        (json!({"schema": "olm.semver"}), "no bundles"),
        (json!({"schema": "olm.semver", "stabel": {}}), "stabel"),
        (json!({"schema": "olm.semver", "stable": tier(&["1.0.0+a", "1.0.0+b"])}), "build metadata"),
        (json!({"schema": "olm.semver", "defaultChannelTypePreference": "major"}), "be generated"),
        (json!({"schema": "olm.template.basic", "entries": [bundle("1.0.0")]}), "entries[0]: a template's"),
    ] {
        let error = expand(&template).expect_err(says).to_string();
        assert!(error.contains(says), "{error}");
    }
}
