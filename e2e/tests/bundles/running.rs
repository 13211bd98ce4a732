//! `run` and `cleanup`.

use olm_e2e::{Bundle, CRDS, EXTENSIONS, Process, Value, World, json, until};
use sha2::{Digest, Sha256};

use crate::converting::{nested, package_manifests};
use crate::project::{CRD, CSV, Project};

fn manager(package: &str) -> String {
    format!("/apis/apps/v1/namespaces/{package}/deployments/manager")
}

fn pieces(world: &World, package: &str) -> Vec<Value> {
    world.list(&format!(
        "/api/v1/namespaces/{package}/secrets?labelSelector=olm.operatorframework.io/bundle-of"
    ))
}

#[test]
fn a_folder_runs_upgrades_and_is_cleaned_up_with_its_data_kept() {
    let world = World::shared();
    let project = Project::of("marble").in_world(world);
    project.refuses("run bundle-upgrade bundle", "is not installed");
    assert_eq!(project.ok("run bundle bundle --watch-namespace default"), "marble 1.0.0 is ready\n");
    let widget = world.create_widget("marble", "blue", json!({"size": 7}));
    project.refuses("run bundle-upgrade bundle", "no upgrade from the installed 1.0.0");
    project.refuses("run bundle bundle -n elsewhere", "cannot move");

    project.edit(CSV, "1.0.0", "1.1.0");
    project.edit(CSV, "replicas: 1", "replicas: 2");
    assert_eq!(project.ok("run bundle-upgrade bundle"), "marble 1.1.0 is ready\n");
    let spec = world.get(&manager("marble"))["spec"].take();
    assert_eq!(spec["replicas"], 2);
    assert_eq!(spec["template"]["metadata"]["annotations"]["olm.targetNamespaces"], "default");
    assert_eq!(pieces(world, "marble").len(), 1);

    project.edit(CRD, "maximum: 10", "maximum: 5");
    project.refuses("run bundle bundle", "spec.size must be at most 5");

    project.ok("cleanup marble");
    world.wait_gone(&manager("marble"));
    assert!(world.exists(&widget));
    until("the archive to go", || pieces(world, "marble").is_empty());
    project.refuses("cleanup marble", "is not installed");
}

#[test]
fn a_folder_that_outgrows_one_secret_is_carried_in_pieces() {
    let world = World::shared();
    let project = Project::of("hoop").in_world(world);
    project.write(
        "bundle/tests/noise",
        (0..40_000u32).flat_map(|it| Sha256::digest(it.to_le_bytes())).collect::<Vec<u8>>(),
    );
    project.ok("run bundle bundle");
    assert_eq!(pieces(world, "hoop").len(), 2);
    project.ok("cleanup hoop --delete-data");
    world.wait_gone(&format!("{CRDS}/widgets.hoop.example.com"));
}

#[test]
fn an_image_runs_by_digest_so_a_moved_tag_rolls_out() {
    let world = World::shared();
    let project = Project::of("rattle").in_world(world);
    let image = format!("{}/rattle:dev", world.registry.host);
    for replicas in [2, 3] {
        project.edit(CSV, &format!("replicas: {}", replicas - 1), &format!("replicas: {replicas}"));
        project.ok(&format!("bundle push bundle {image}"));
        project.ok(&format!("run bundle {image}"));
        assert_eq!(world.get(&manager("rattle"))["spec"]["replicas"], replicas);
    }
}

#[test]
fn only_an_upgrade_takes_an_extension_away_from_its_catalog() {
    let world = World::shared();
    world.publish("tops", &[Bundle::new("top", "0.5.0")]);
    world.reaches(&world.install("tops", "top", json!({})), "0.5.0");
    let project = Project::of("top").in_world(world);
    project.refuses("run bundle bundle", "installed from a catalog");
    assert_eq!(project.ok("run bundle-upgrade bundle"), "top 1.0.0 is ready\n");
}

#[test]
fn watch_applies_each_good_change_and_outlasts_a_bad_one() {
    let world = World::shared();
    let project = Project::of("whistle").in_world(world);
    let watcher = Process::spawn(project.command("run bundle bundle --watch"), &project.path("log"));
    world.reaches(&format!("{EXTENSIONS}/whistle"), "1.0.0");

    project.edit(CSV, "replicas: 1", "replicas: two");
    watcher.wait_until("the fault to be reported", || watcher.log().contains("csv.yaml:39: error"));
    assert_eq!(world.get(&manager("whistle"))["spec"]["replicas"], 1);
    project.edit(CSV, "replicas: two", "replicas: 2");
    world.wait_until(&manager("whistle"), "two replicas", |it| it["spec"]["replicas"] == 2);
}

#[test]
fn one_version_of_package_manifests_runs() {
    let project = package_manifests("drum", nested).in_world(World::shared());
    project.refuses("run packagemanifests package --version 2.0.0", "only 0.1.0, 1.0.0, 1.1.0");
    assert_eq!(project.ok("run packagemanifests package --version 1.0.0"), "drum 1.0.0 is ready\n");
}
