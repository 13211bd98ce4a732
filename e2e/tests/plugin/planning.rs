//! Commands that look ahead, and change nothing.

use std::fs;

use olm_e2e::{Bundle, Image, Layer, World, catalog_blobs, json, scratch_dir, until};

use crate::fixtures::{extension, offering, row, says, words};

fn apply(world: &World, manifests: &str) {
    let directory = scratch_dir("manifests");
    let file = directory.path().join("all.yaml");
    fs::write(&file, manifests).expect("it is writable");
    world.kubectl(&["apply", "-f", &file.to_string_lossy()]);
}

#[test]
fn a_dry_run_shows_the_plan_and_the_yaml_installs_the_same() {
    let (world, plugin) =
        offering(&[Bundle::new("bridge", "1.0.0").requires("pier", ">=1.0.0"), Bundle::new("pier", "1.4.0")]);
    let plan = plugin.ok(&words("install bridge --dry-run"));
    says(
        &plan,
        &[
            "Would install bridge 1.0.0",
            "pier 1.4.0: would be installed",
            "+ Deployment bridge/bridge",
            "configmaps",
        ],
    );
    let manifests = plugin.ok(&words("install bridge -o yaml"));
    assert!(!world.exists(&extension("bridge")) && !world.exists("/api/v1/namespaces/bridge"));
    apply(world, &manifests);
    world.reaches(&extension("bridge"), "1.0.0");
    assert_eq!(world.get(&extension("pier"))["spec"]["source"]["catalog"]["version"], "1.4.0");
}

#[test]
fn a_dry_run_of_an_upgrade_shows_the_diff_new_permissions_and_harm_to_stored_objects() {
    let schema = |kind: &str| json!({"type": "object", "properties": {"size": {"type": kind}}});
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]});
    let greedy = json!({"install": {"spec": {"clusterPermissions": [{"serviceAccountName": "vault", "rules": [rule]}]}}});
    let (world, plugin) = offering(&[
        Bundle::new("vault", "1.0.0").widget_schema(schema("string")),
        Bundle::new("vault", "2.0.0").replaces("1.0.0").widget_schema(schema("integer")).csv_spec(greedy),
    ]);
    plugin.ok(&words("install vault --version 1.0.0"));
    let plan = plugin.ok(&words("upgrade vault --dry-run"));
    says(
        &plan,
        &[
            "Would move vault 1.0.0 to 2.0.0",
            "~ Deployment vault/vault",
            "vault:2.0.0",
            "secrets",
            "allowed: widgets.vault",
        ],
    );
    assert!(!plan.contains("ServiceAccount vault/vault"), "{plan}");
    world.create_widget("vault", "big", json!({"size": "large"}));
    says(
        &plugin.exits(3, &words("upgrade vault --dry-run")).stdout,
        &["refused: widgets.vault.example.com: Widget vault/big"],
    );
    assert_eq!(world.get(&extension("vault"))["spec"]["source"]["catalog"]["version"], "1.0.0");
}

#[test]
fn a_package_of_plain_manifests_is_previewed_too() {
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "notes"}});
    let (world, bundle) = (World::shared(), Bundle::new("leaflet", "1.0.0").without_crd());
    let bundle = bundle.property("olm.bundle.mediatype", json!("plain+v0"));
    let image = Image::new([Layer::of([("manifests/map.json", map.to_string())])]);
    let mut blobs = catalog_blobs(&world.registry, &[bundle]);
    blobs[2]["image"] = world.registry.push("leaflet:1", &image).pinned.into();
    world.serve("leaflet", &Image::of_blobs(&blobs));
    says(&world.plugin().ok(&words("install leaflet --dry-run")), &["+ ConfigMap leaflet/notes"]);
}

#[test]
fn settings_are_read_from_a_file_as_people_save_it() {
    let ((_, plugin), directory) = (offering(&[Bundle::new("toggle", "1.0.0")]), scratch_dir("config"));
    let file = directory.path().join("settings.yml");
    let run = |content: &str| {
        fs::write(&file, content).expect("it is writable");
        plugin.run(&["install", "toggle", "-o", "yaml", "--config", &file.to_string_lossy()])
    };
    says(
        &run("\u{feff}# Mine\r\n---\r\ndeploymentConfig:\r\n  nodeSelector: {disk: ssd}\r\n---\r\n").stdout,
        &["disk: ssd"],
    );
    says(&run("- a list").stderr, &["one mapping"]);
}

#[test]
fn the_printed_permissions_suffice_and_check_names_what_is_missing() {
    let (world, plugin) = offering(&[
        Bundle::new("valet", "1.0.0").requires("cloak", ">=1.0.0"),
        Bundle::new("cloak", "1.0.0"),
    ]);
    says(
        &plugin.exits(3, &words("permissions valet --check valet-installer")).stdout,
        &["deployments", "customresourcedefinitions"],
    );
    apply(world, &plugin.ok(&words("permissions valet")));
    until("the roles to apply", || {
        plugin.run(&words("permissions valet --check valet/valet-installer")).code == Some(0)
    });
    plugin.ok(&words("install valet --act-as valet-installer"));
}

#[test]
fn check_names_what_blocks_a_cluster_upgrade_and_the_release_that_fixes_it() {
    let mut bundles = Bundle::chain("anchor", &["1.0.0", "1.1.0", "1.2.0", "1.3.0"]);
    for bundle in &mut bundles[..2] {
        bundle.properties.push(json!({"type": "olm.maxKubeVersion", "value": "1.90"}));
    }
    let (world, plugin) = offering(&bundles);
    plugin.ok(&words("install anchor --version 1.0.0"));
    assert_eq!(plugin.ok(&words("check --kube-version 1.90")), "");
    world.registry.fail("bundles/anchor", olm_e2e::Fault::Status(404));
    let blind = plugin.exits(3, &words("check --kube-version 1.91"));
    assert_eq!(row(&blind.stdout, "anchor")[2], "<unknown>");
    says(&blind.stderr, &["cannot tell what fixes anchor", "not found"]);
    world.registry.heal("bundles/anchor");
    let findings = plugin.exits(3, &words("check --kube-version v1.91.2")).stdout;
    assert_eq!(row(&findings, "anchor")[..3], ["anchor", "1.0.0", "1.2.0"]);
    says(&findings, &["up to 1.90"]);
}
