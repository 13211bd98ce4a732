//! A bundle's entry in a catalog.

use serde_json::{Value, json};

use crate::fixture::Widgets;

#[test]
fn a_blob_lists_the_apis_dependencies_and_images_of_its_bundle() {
    let needs = "dependencies:\n- type: olm.package\n  value: {packageName: low, version: '>=1.0.0'}\n\
                 - type: olm.gvk\n  value: {group: example.org, kind: Gear, version: v1}\n";
    let crds = json!({
        "owned": [{"name": "widgets.example.com"}],
        "required": [{"name": "gears.example.org", "kind": "Gear", "version": "v1"}],
    });
    let bundle = Widgets::new()
        .file("metadata/any-name.yml", needs)
        .spec("customresourcedefinitions", crds)
        .spec("relatedImages", json!([{"name": "helper", "image": "helper:1"}]))
        .load();
    let blob = json!(bundle.blob("example.com/bundle:1"));
    assert_eq!(
        blob["properties"].as_array().expect("a list")[..4],
        [
            json!({"type": "olm.gvk", "value": {"group": "example.com", "kind": "Widget", "version": "v1"}}),
            json!({"type": "olm.gvk.required", "value": {"group": "example.org", "kind": "Gear", "version": "v1"}}),
            json!({"type": "olm.package", "value": {"packageName": "widgets", "version": "1.0.0"}}),
            json!({"type": "olm.package.required", "value": {"packageName": "low", "versionRange": ">=1.0.0"}}),
        ]
    );
    assert_eq!(blob["properties"][4]["value"]["installModes"][0]["type"], "AllNamespaces");
    let images = [("", "example.com/bundle:1"), ("helper", "helper:1"), ("", "widgets:1")];
    let images: Value = images.iter().map(|(name, image)| json!({"name": name, "image": image})).collect();
    assert_eq!(blob["relatedImages"], images);
}

#[test]
fn embedded_objects_describe_a_bundle_as_its_metadata_does() {
    let bundle = Widgets::new().spec("minKubeVersion", json!("1.30.0")).load();
    let embedded = bundle.blob_with_objects("");
    assert_eq!(embedded.objects().count(), 2);
    assert_eq!(embedded.prerequisites(), bundle.blob("").prerequisites());
    assert_eq!(embedded.prerequisites().expect("they decode").min_kube_version.as_deref(), Some("1.30.0"));
}

#[test]
fn dependencies_that_cannot_be_read_are_named_and_do_not_stop_an_install() {
    let bundle = Widgets::new().file("metadata/dependencies.yaml", "dependencies: [").load();
    assert!(bundle.findings().warnings.iter().any(|it| it.origin.file == "metadata/dependencies.yaml"));
}
