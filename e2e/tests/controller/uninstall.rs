//! Removing extensions without losing data.

use olm_e2e::{Bundle, Value, World, json, stays};

use crate::fixtures::*;

fn with_widget(bundle: Bundle, spec: Value) -> (String, String) {
    let (world, package) = (World::shared(), bundle.package.clone());
    let extension = installed(world, &[bundle], spec);
    (extension, world.create_widget(&package, "precious", json!({"size": 1})))
}

#[test]
fn data_stays_and_only_the_same_package_adopts_it() {
    let world = World::shared();
    let (extension, widget) = with_widget(Bundle::new("keeper", "1.0.0"), json!({}));
    world.remove(&format!("{extension}?propagationPolicy=Foreground"));
    assert!(world.exists(&widget) && !world.exists(&deployment("keeper")));

    let other = start(world, &[Bundle::new("usurper", "1.0.0").group("keeper.example.com")], json!({}));
    world.wait_says(&other, "Progressing", "was left by package \"keeper\"");
    world.remove(&other);
    world.reaches(&world.install_as("keeper-again", "keeper", "keeper", json!({})), "1.0.0");
    assert!(world.exists(&widget));
}

#[test]
fn delete_removes_custom_resources_while_their_operator_runs() {
    let world = World::shared();
    let (extension, widget) =
        with_widget(Bundle::new("purge", "1.0.0"), json!({"uninstall": {"data": "Delete"}}));
    world.patch(&widget, json!({"metadata": {"finalizers": ["example.com/cleanup"]}}));
    world.delete(&format!("{extension}?propagationPolicy=Foreground"));
    world.wait_says(&extension, "Progressing", "Widget purge/precious (finalizers: example.com/cleanup)");
    stays("the operator runs", || world.exists(&deployment("purge")));
    world.patch(&widget, json!({"metadata": {"finalizers": null}}));
    world.wait_gone(&extension);
    world.wait_gone(&crd("purge"));
}

#[test]
fn webhooks_go_before_their_server_and_status_names_what_lingers() {
    let world = World::shared();
    let extension = installed(world, &[with_validation(Bundle::new("orderly", "1.0.0"))], json!({}));
    let webhook = format!("{VALIDATING}/hook.orderly.example.com");
    world.patch(&webhook, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    world.delete(&extension);
    world.wait_says(&extension, "Progressing", "ValidatingWebhookConfiguration hook.orderly.example.com");
    assert!(world.exists(&deployment("orderly")));
    world.patch(&webhook, json!({"metadata": {"finalizers": null}}));
    world.wait_gone(&extension);
}

#[test]
fn a_kept_crd_no_longer_needs_its_conversion_webhook() {
    let world = World::shared();
    let (extension, widget) = with_widget(
        with_conversion(with_versions(Bundle::new("converts", "1.0.0"), &["v2", "v1"])),
        json!({}),
    );
    world.remove(&extension);
    let spec = world.get(&crd("converts"))["spec"].clone();
    assert_eq!(spec["conversion"], json!({"strategy": "None"}));
    assert_eq!(
        (&spec["versions"][0]["served"], &spec["versions"][1]["served"]),
        (&json!(false), &json!(true))
    );
    assert_eq!(world.get(&widget)["spec"]["size"], 1);

    world.reaches(&world.install("converts", "converts", json!({})), "1.0.0");
    assert_eq!(world.get(&crd("converts"))["spec"]["conversion"]["strategy"], "Webhook");
}

#[test]
fn objects_that_cannot_be_converted_keep_their_operator() {
    let world = World::shared();
    let (old, new) = pair("unconverted");
    let extension = installed(world, &[old, with_conversion(with_versions(new, &["v1", "v2"]))], json!({}));
    let widget = world.create_widget("unconverted", "precious", json!({"size": 1}));
    world.pin(&extension, "2.0.0");
    world.reaches(&extension, "2.0.0");
    world.delete(&extension);
    world.wait_says(&extension, "Progressing", "must be converted before their operator can go");
    assert!(world.exists(&deployment("unconverted")) && world.exists(&widget));
}

#[test]
fn a_crd_whose_instances_cannot_be_listed_stays() {
    let world = World::shared();
    let mut bundle = Bundle::new("unlisted", "1.0.0");
    bundle.crd["spec"]["versions"][0]["served"] = false.into();
    world.remove(&installed(world, &[bundle], json!({})));
    assert!(world.get(&crd("unlisted"))["metadata"]["uid"].is_string());
    stays("the CRD", || world.exists(&crd("unlisted")));
}

#[test]
fn an_orphaned_revision_keeps_running_and_waits_for_its_package() {
    let world = World::shared();
    let extension = installed(world, &[Bundle::new("orphan", "1.0.0")], json!({}));
    world.remove(&format!("{extension}?propagationPolicy=Orphan"));
    world.delete(&deployment("orphan"));
    world.wait_exists(&deployment("orphan"));

    let other = world.install_as("orphan", "orphan", "other", json!({}));
    world.wait_says(&other, "Stalled", "runs package \"orphan\"");
    world.remove(&other);
    world.reaches(&world.install("orphan", "orphan", json!({})), "1.0.0");
    assert!(world.exists(&revision("orphan", 1)) && !world.exists(&revision("orphan", 2)));
}
