//! CRD changes and the objects that are stored under them.

use olm_e2e::{Value, World, json, until};

use crate::fixtures::*;

fn sized(size: Value) -> Value {
    json!({"type": "object", "properties": {"size": size}})
}

/// Installs 1.0.0 with one Widget of size 50, and asks for a 2.0.0 with another schema.
fn upgrade_to(package: &str, schema: Value, spec: Value) -> (String, String) {
    let world = World::shared();
    let (old, new) = pair(package);
    let extension = installed(world, &[old, new.widget_schema(schema)], spec);
    let widget = world.create_widget(package, "precious", json!({"size": 50}));
    world.pin(&extension, "2.0.0");
    (extension, widget)
}

#[test]
fn a_change_that_harms_a_stored_object_waits_until_the_object_is_fixed() {
    let world = World::shared();
    let (extension, widget) =
        upgrade_to("tighter", sized(json!({"type": "integer", "maximum": 10})), json!({}));
    world.wait_says(&extension, "Progressing", "Widget tighter/precious: spec.size");
    assert!(!world.get(&crd("tighter"))["spec"].to_string().contains("maximum"));
    // Later passes read only the object that is in the way.
    let count = |verb: &str| {
        let reads = |it: &&Value| it["verb"] == verb && text(&it["requestURI"]).starts_with("/apis/tighter.");
        world.requests_by("operator-controller").iter().filter(reads).count()
    };
    let lists = count("list");
    until("three more checks", || count("get") >= 3);
    assert_eq!(count("list"), lists);
    world.patch(&widget, json!({"spec": {"size": 5}}));
    world.reaches(&extension, "2.0.0");
}

#[test]
fn a_field_that_is_in_use_cannot_be_dropped() {
    let (extension, _) = upgrade_to(
        "lossy",
        json!({"type": "object", "properties": {"other": {"type": "string"}}}),
        json!({}),
    );
    World::shared().wait_says(&extension, "Progressing", "Widget lossy/precious: spec.size");
}

#[test]
fn strict_refuses_what_stored_data_allows() {
    let world = World::shared();
    let enforce = |mode| json!({"install": {"preflight": {"crdUpgradeSafety": {"enforcement": mode}}}});
    let (extension, _) =
        upgrade_to("strict", sized(json!({"type": "integer", "maximum": 100})), enforce("Strict"));
    world.wait_says(&extension, "Progressing", "validating upgrade for CRD \"widgets.strict.example.com\"");
    world.patch(&extension, json!({"spec": enforce("StoredData")}));
    world.reaches(&extension, "2.0.0");
}

#[test]
fn the_check_reads_past_the_first_page() {
    let world = World::shared();
    let (old, new) = pair("paged");
    let extension = installed(
        world,
        &[old, new.widget_schema(sized(json!({"type": "integer", "maximum": 109})))],
        json!({}),
    );
    (0..=110).for_each(|i| drop(world.create_widget("paged", &format!("w{i:03}"), json!({"size": i}))));
    world.pin(&extension, "2.0.0");
    world.wait_says(&extension, "Progressing", "Widget paged/w110");
}

#[test]
fn objects_that_cannot_be_listed_stop_the_upgrade() {
    let world = World::shared();
    let (old, new) = pair("opaque");
    let new = new.widget_schema(sized(json!({"type": "integer", "maximum": 100})));
    let [old, new] = [old, new].map(|bundle| with_conversion(with_versions(bundle, &["v2", "v1"])));
    let extension = installed(world, &[old, new], json!({}));
    world.create_widget("opaque", "precious", json!({"size": 1}));
    world.pin(&extension, "2.0.0");
    world.wait_says(&extension, "Progressing", "can't tell");
}

#[test]
fn objects_move_to_the_new_storage_version_before_the_old_one_goes() {
    let world = World::shared();
    let (first, second) = pair("moving");
    let third = olm_e2e::Bundle::new("moving", "3.0.0").replaces("2.0.0");
    let fourth = olm_e2e::Bundle::new("moving", "4.0.0").replaces("3.0.0");
    let bundles = [
        first,
        with_versions(second, &["v1", "v2"]),
        with_versions(third, &["v2"]),
        with_versions(fourth, &["v3"]),
    ];
    let extension = installed(world, &bundles, json!({}));
    let widget = world.create_widget("moving", "precious", json!({"size": 7}));
    for (version, api, stored) in
        [("2.0.0", "v2", json!(["v1", "v2"])), ("3.0.0", "v2", json!(["v2"])), ("4.0.0", "v3", json!(["v3"]))]
    {
        world.pin(&extension, version);
        world.reaches(&extension, version);
        assert_eq!(world.get(&crd("moving"))["status"]["storedVersions"], stored);
        assert_eq!(world.wait_exists(&widget.replace("/v1/", &format!("/{api}/")))["spec"]["size"], 7);
    }
}

#[test]
fn a_dropped_crd_stays_only_while_it_has_instances() {
    let world = World::shared();
    for (package, in_use) in [("dropped-used", true), ("dropped-empty", false)] {
        let (old, new) = pair(package);
        let extension = installed(world, &[old, new.without_crd()], json!({}));
        let widget = in_use.then(|| world.create_widget(package, "precious", json!({})));
        world.pin(&extension, "2.0.0");
        world.wait_says(&revision(package, 1), "Progressing", "archived");
        match widget {
            Some(widget) => assert!(world.exists(&widget)),
            None => world.wait_gone(&crd(package)),
        }
    }
}

#[test]
fn older_stored_versions_are_emptied_before_a_conversion_webhook_or_its_crd_goes() {
    let world = World::shared();
    for package in ["unhooked", "unshipped"] {
        let [first, second, third] =
            olm_e2e::Bundle::chain(package, &["1.0.0", "2.0.0", "3.0.0"]).try_into().ok().unwrap();
        let third =
            if package == "unhooked" { with_versions(third, &["v1", "v2"]) } else { third.without_crd() };
        // It never gets ready, so the old revision is not torn down.
        let bundles = [first, with_conversion(with_versions(second, &["v1", "v2"])), third.never_ready()];
        let extension = installed(world, &bundles, json!({}));
        world.pin(&extension, "2.0.0");
        world.reaches(&extension, "2.0.0");
        assert_eq!(world.get(&crd(package))["status"]["storedVersions"], json!(["v1", "v2"]));
        world.pin(&extension, "3.0.0");
        world.wait_says(&revision(package, 3), "Available", "Deployment");
        assert_eq!(world.get(&crd(package))["status"]["storedVersions"], json!(["v2"]));
    }
}

#[test]
fn a_crd_is_checked_too_when_its_owner_leaves_it_to_a_second_extension() {
    let world = World::shared();
    let (old, new) = pair("scion");
    let first = installed(world, &[old, new.widget_schema(json!({"type": "object"}))], json!({}));
    let widget = world.create_widget("scion", "precious", json!({"size": 1}));
    let mut second = world.get(&first);
    second["metadata"] = json!({"name": "scion-too"});
    second["spec"]["source"]["catalog"]["version"] = "2.0.0".into();
    let second = world.create(olm_e2e::EXTENSIONS, second);
    world.wait_says(&second, "Progressing", "extension \"scion\"");
    world.remove(&first);
    world.wait_says(&second, "Progressing", "spec.size would be lost");
    assert_eq!(world.get(&widget)["spec"]["size"], 1);
}
