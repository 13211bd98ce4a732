//! Large packages install, and no bundle takes the controller down.

use std::time::Duration;

use olm_e2e::{Bundle, Value, World, chart_memory_limit, condition, json, json_lines, until_within};

use crate::fixtures::*;

fn becomes_ready(world: &World, extension: &str) {
    let is_ready = || condition(&world.get(extension), "Ready")["status"] == "True";
    until_within(extension, Duration::from_secs(900), is_ready);
}

/// A bundle that takes 700 bytes of memory for each of `maps` maps, in an object that no cluster serves.
fn heavy(package: &str, maps: usize) -> Bundle {
    let groups = vec![r#"{"a":0}"#; maps].join(",");
    let head = r#""apiVersion":"monitoring.coreos.com/v1","kind":"PrometheusRule","metadata":{"name":"r"}"#;
    Bundle::new(package, "1.0.0")
        .file("manifests/rule.json", format!(r#"{{{head},"spec":{{"groups":[{groups}]}}}}"#))
}

#[test]
fn an_operator_watches_400_namespaces() {
    let world = World::private();
    let watched: Vec<_> = (0..400).map(|n| format!("tenant-{n}")).collect();
    watched.iter().for_each(|namespace| world.namespace(namespace));
    let bundle = Bundle::new("wide", "1.0.0").modes(&["MultiNamespace"]);
    let extension = start(&world, &[bundle], json!({"config": inline(json!({"watchNamespaces": watched}))}));
    becomes_ready(&world, &extension);
    assert_eq!(world.list(&format!("{RBAC}/rolebindings?labelSelector={OWNER}=wide")).len(), 401);
}

#[test]
#[ignore = "takes several minutes"]
fn a_package_of_5000_objects_installs_upgrades_and_goes() {
    let world = World::private();
    let maps = |value: &str| {
        json_lines(&Vec::from_iter((0..5000).map(|n| config_map(&format!("m{n}"), json!({"v": value})))))
    };
    let (old, new) = pair("many");
    let bundles = [old.file("manifests/maps.json", maps("1")), new.file("manifests/maps.json", maps("2"))];
    let extension = start(&world, &bundles, json!({}));
    becomes_ready(&world, &extension);
    world.pin(&extension, "2.0.0");
    let is_upgraded = || world.installed_version(&extension).as_deref() == Some("2.0.0");
    until_within("the upgrade", Duration::from_secs(900), is_upgraded);
    let installed = || world.list(&format!("/api/v1/namespaces/many/configmaps?labelSelector={OWNER}"));
    assert_eq!(installed().iter().filter(|map: &&Value| map["data"]["v"] == "2").count(), 5000);
    world.delete(&extension);
    until_within("the uninstall", Duration::from_secs(900), || !world.exists(&extension));
    assert_eq!(installed().len(), 0);
}

#[test]
fn heavy_bundles_take_turns_and_one_past_its_budget_is_named() {
    let world = World::builder().controller_flags(&["--max-parsed-size=32Mi"]).start();
    let bundles: Vec<_> =
        (0..8).map(|n| heavy(&format!("heavy{n}"), 40_000)).chain([heavy("past", 50_000)]).collect();
    world.publish("heavy", &bundles);
    let before = world.controller().peak_bytes();
    let extensions: Vec<_> =
        bundles.iter().map(|it| world.install("heavy", &it.package, json!({}))).collect();
    world.wait_says(&extensions[8], "Progressing", "manifests/rule.json, line 1: once parsed");
    extensions[..8].iter().for_each(|extension| becomes_ready(&world, extension));
    // Side by side, the eight would take 225 MB once, and as much again when their revisions are read.
    let grown = world.controller().peak_bytes().saturating_sub(before);
    assert!(grown < 150 << 20, "{grown}");
}

#[test]
#[ignore = "takes several minutes"]
fn the_largest_inputs_at_once_fit_the_charts_limit() {
    let world = World::private();
    let padded = |bundle: Bundle| bundle.file("padding", vec![0; 250 << 20]);
    // A schema can be as dear to parse, and is applied too.
    let dear = |package: &str| {
        let examples = vec![json!({"a": 0}); 180_000];
        Bundle::new(package, "1.0.0").widget_schema(json!({"type": "object", "example": examples}))
    };
    let bundles: Vec<_> = (0..4)
        .flat_map(|n| [padded(heavy(&format!("heavy{n}"), 185_000)), dear(&format!("dear{n}"))])
        .collect();
    world.publish("largest", &bundles);
    let extensions: Vec<_> =
        bundles.iter().map(|it| world.install("largest", &it.package, json!({}))).collect();
    extensions.iter().for_each(|extension| becomes_ready(&world, extension));
    let peak = world.controller().peak_bytes();
    println!("the controller peaked at {} MB", peak / 1_000_000);
    assert!(peak < chart_memory_limit("controller"), "{peak}");
}
