//! What can't be installed says why, and what is installed keeps running.

use olm_e2e::{Bundle, Fault, Image, World, catalog_blobs, condition, json, until};

use crate::fixtures::*;

#[test]
fn an_unknown_package_is_named() {
    let world = World::shared();
    world.publish("known", &[Bundle::new("known", "1.0.0")]);
    let extension = world.install("known", "unknown", json!({}));
    let found = world.wait_says(&extension, "Progressing", "no bundles found for package \"unknown\"");
    assert_eq!(condition(&found, "Progressing")["reason"], "Retrying");
    assert_eq!(condition(&found, "Installed")["reason"], "Failed");
    assert_eq!(condition(&found, "BundleDeprecated")["reason"], "Absent");
    until("a warning", || events(world, "unknown").contains(&"Retrying".into()));
}

#[test]
fn a_broken_manifest_is_named_with_its_line_and_the_old_version_stays() {
    let world = World::shared();
    let (old, new) = pair("broken");
    let extension = installed(
        world,
        &[old, new.file("manifests/bad.yaml", "kind: ConfigMap\ndata: [unclosed\nx: }\n")],
        json!({}),
    );
    world.pin(&extension, "2.0.0");
    let found = world.wait_says(&extension, "Progressing", "manifests/bad.yaml, line");
    assert!(
        text(&condition(&found, "Progressing")["message"])
            .starts_with("error for resolved bundle \"broken.v2.0.0\"")
    );
    assert_eq!(condition(&found, "Ready")["status"], "False");
    assert_eq!(world.installed_version(&extension).as_deref(), Some("1.0.0"));
    assert!(!world.exists(&revision("broken", 2)));
}

#[test]
fn a_bundle_past_a_limit_is_refused_with_that_limit() {
    let flags = ["--max-bundle-size=64Ki", "--max-blob-size=16Ki", "--max-nesting=20"];
    let world = World::builder().controller_flags(&flags).start();
    for (package, data, says) in [
        ("heavy", "a".repeat(70_000), "larger than the limit of 65536 bytes"),
        ("wide", "a".repeat(20_000), "larger than the blob limit"),
        ("deep", "[".repeat(21) + &"]".repeat(21), "nesting limit of 20"),
    ] {
        let bundle = Bundle::new(package, "1.0.0").file("manifests/big.yaml", format!("data: {data}"));
        world.wait_says(&start(&world, &[bundle], json!({})), "Progressing", says);
    }
}

#[test]
fn a_bundle_that_cannot_be_pulled_installs_once_it_can() {
    let world = World::shared();
    for (package, fault, says) in
        [("absent", Fault::Status(404), "not found"), ("forged", Fault::WrongBytes, "wrong digest")]
    {
        let repository = format!("bundles/{package}/");
        world.registry.fail(&repository, fault);
        let extension = start(world, &[Bundle::new(package, "1.0.0")], json!({}));
        world.wait_says(&extension, "Progressing", says);
        world.registry.heal(&repository);
        world.reaches(&extension, "1.0.0");
    }
}

#[test]
fn an_unusable_image_reference_stalls() {
    let world = World::shared();
    let mut blobs = catalog_blobs(&world.registry, &[Bundle::new("unusable", "1.0.0")]);
    blobs
        .iter_mut()
        .filter(|blob| blob["schema"] == "olm.bundle")
        .for_each(|blob| blob["image"] = "no registry".into());
    world.serve("unusable", &Image::of_blobs(&blobs));
    let found = world.wait_for(&world.install("unusable", "unusable", json!({})), "Stalled", "True");
    assert_eq!(condition(&found, "Progressing")["reason"], "Blocked");
}

#[test]
fn a_missing_namespace_is_named_and_waited_for() {
    let world = World::shared();
    let extension = installed(world, &[with_validation(Bundle::new("homeless", "1.0.0"))], json!({}));
    let widgets = world.get(&crd("homeless"))["metadata"]["uid"].clone();
    world.remove("/api/v1/namespaces/homeless");
    world.wait_says(&extension, "Progressing", "namespace \"homeless\" doesn't exist");
    world.wait_gone(&format!("{VALIDATING}/hook.homeless.example.com"));
    assert_eq!(world.get(&crd("homeless"))["metadata"]["uid"], widgets);
    world.namespace("homeless");
    world.reaches(&extension, "1.0.0");
    assert!(world.exists(&format!("{VALIDATING}/hook.homeless.example.com")));
}

#[test]
fn a_hanging_registry_delays_no_other_extension() {
    let world = World::shared();
    world.registry.fail("bundles/hanging/", Fault::Stall);
    let hanging = start(world, &[Bundle::new("hanging", "1.0.0")], json!({}));
    until("the pull", || !world.registry.requests("bundles/hanging/").is_empty());
    installed(world, &[Bundle::new("unhindered", "1.0.0")], json!({}));
    assert_eq!(world.installed_version(&hanging), None);
    world.registry.heal("bundles/hanging/");
    world.reaches(&hanging, "1.0.0");
}
