//! Charts with the plugin: from a repository, from a folder, through a mirror, and out of Helm's hands.

use std::fs;

use olm_e2e::{
    CATALOGS, Chart, ChartRepository, EXTENSIONS, Image, Layer, Registry, SYSTEM_NAMESPACE, Value, World,
    helm, json, scratch_dir,
};

#[track_caller]
fn says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} are in:\n{text}");
}

/// Installs a chart with Helm, as the release `name` in a namespace of that name.
fn helm_install(world: &World, name: &str, chart: &Chart, flags: &[&str]) {
    let (folder, admin) =
        (scratch_dir("release"), format!("--kubeconfig={}", world.admin_kubeconfig.display()));
    let package = chart.package(folder.path());
    world.namespace(name);
    helm(&[&["install", name, &package.to_string_lossy(), "-n", name, &admin], flags].concat());
}

fn records(world: &World, namespace: &str) -> Vec<Value> {
    world.list(&format!("/api/v1/namespaces/{namespace}/secrets?labelSelector=owner%3Dhelm"))
}

#[test]
fn a_private_repository_is_added_browsed_and_installed_from() {
    let (world, notes) = (World::shared(), "Open {{ .Values.host }}.");
    let mut charts =
        ["1.0.0", "1.1.0"].map(|version| Chart::new("beacon", version).file("templates/NOTES.txt", notes));
    json_patch::merge(
        &mut charts[1].metadata,
        &json!({"appVersion": "7.7", "kubeVersion": ">=1.20.0-0", "deprecated": true}),
    );
    let (repository, plugin) = (ChartRepository::private(&charts, Some("Basic bWU6cHc=")), world.plugin());
    says(&plugin.fails(&["catalog", "add", "beacons", &repository.url]), &["401"]);
    let login =
        json!({"metadata": {"name": "beacons"}, "stringData": {"username": "me", "password": "pw\n"}});
    world.create(&format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/secrets"), login);
    says(&plugin.ok(&["catalog", "update", "beacons", "--secret", "beacons"]), &["serves 1 package"]);
    assert_eq!(
        world.get(&format!("{CATALOGS}/beacons"))["spec"]["source"]["http"]["pollIntervalMinutes"],
        60
    );

    says(&plugin.ok(&["search", "light", "--catalog", "beacons"]), &["beacon", "Keeps a light on"]);
    says(&plugin.ok(&["describe", "beacon"]), &["App version:", "7.7", ">=1.20.0-0", "deprecated"]);
    says(&plugin.ok(&["install", "beacon", "--dry-run"]), &["+ Deployment beacon/beacon"]);
    says(
        &plugin.ok(&["install", "beacon", "--version", "1.0.0", "--set", "host=harbour"]),
        &["Notes:\n  Open harbour."],
    );
    says(&plugin.run(&["outdated"]).stdout, &["beacon", "1.1.0"]);
    says(&plugin.ok(&["upgrade", "beacon", "--version", "1.1.0", "--dry-run"]), &["No object would change"]);
}

#[test]
fn a_chart_that_is_not_the_one_in_the_index_is_refused() {
    let (world, chart) = (World::shared(), Chart::new("swapped", "1.0.0"));
    let repository = ChartRepository::new(std::slice::from_ref(&chart));
    world.serve_charts("swapped", &repository, json!({}));
    chart.file("templates/more.yaml", "").package(repository.directory());
    world.wait_says(&world.install("swapped", "swapped", json!({})), "Progressing", "digest");
}

#[test]
fn a_folder_is_run_without_what_helmignore_lists() {
    let (world, folder) = (World::shared(), scratch_dir("chart"));
    let chart = Chart::new("Sketch", "0.1.0")
        .file(".helmignore", "*.draft\r\n")
        .file("templates/x.draft", "{{ fail }}");
    chart.write(folder.path());
    says(
        &world.plugin().ok(&["run", "bundle", &folder.path().to_string_lossy(), "--set", "copies=2"]),
        &["sketch 0.1.0 is ready"],
    );
    assert_eq!(world.get("/apis/apps/v1/namespaces/sketch/deployments/sketch")["spec"]["replicas"], 2);
}

#[test]
fn a_mirror_takes_charts_and_their_images_into_a_registry() {
    let (source, gap, folder) = (Registry::private(), Registry::private(), scratch_dir("mirror"));
    let image = source.push("app:1", &Image::new([Layer::new().file("app", "x")]));
    let values = json!({"copies": 1, "host": "here", "image": image.tagged});
    let repository = ChartRepository::new(
        &["1.0.0", "1.1.0"].map(|it| Chart::new("barge", it).file("values.yaml", &values)),
    );
    let (settings, disk) =
        (folder.path().join("settings"), format!("oci:{}", folder.path().join("disk").display()));
    let plugin = World::shared().plugin();
    plugin.ok(&["catalog", "mirror", &repository.url, &disk, "--package", "barge@latest"]);
    drop((repository, source));
    let catalog =
        plugin.ok(&["catalog", "mirror", &disk, &gap.host, "--settings-dir", &settings.to_string_lossy()]);
    assert!(!gap.requests("/app/manifests/1").is_empty());

    let conf = format!("--registries-conf={}", settings.join("registries.conf").display());
    let world = World::builder().controller_flags(&[&conf]).start();
    world.create_catalog("gap", catalog.trim(), json!({}));
    world.reaches(&world.install("gap", "barge", json!({})), "1.1.0");
}

#[test]
fn a_release_leaves_helm_with_its_name_values_and_pods() {
    let (world, folder) = (World::shared(), scratch_dir("backup"));
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "registry.invalid/job:1"}]});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "seed"}, "spec": {"template": {"spec": pod}}});
    let chart = Chart::new("boarder", "1.0.0").hook(job, "pre-install", &[]);
    // Another publisher's chart of that name and version, which would be preferred.
    let namesake =
        chart.clone().file("values.yaml", "{copies: 1, host: here, image: registry.invalid/other:1}");
    let repositories = [namesake, chart.clone()].map(|chart| ChartRepository::new(&[chart]));
    world.patch(
        &world.serve_charts("namesake", &repositories[0], json!({})),
        json!({"spec": {"priority": 9}}),
    );
    world.serve_charts("boarders", &repositories[1], json!({}));
    helm_install(world, "garret", &chart, &["--set=host=top-secret,copies=3", "--no-hooks"]);
    let login = "/api/v1/namespaces/garret/secrets/garret";
    let state = || {
        (
            world.get("/apis/apps/v1/namespaces/garret/deployments/garret")["spec"].take(),
            world.get(login)["data"].take(),
        )
    };
    let (before, record, plugin) = (state(), records(world, "garret").remove(0), world.plugin());

    says(
        &plugin.ok(&["migrate", "--helm", "garret/garret", "--dry-run"]),
        &["garret/garret becomes extension garret"],
    );
    let (extension, backup) = (format!("{EXTENSIONS}/garret"), folder.path().join("backup.json"));
    assert!(!world.exists(&extension));
    let migrate =
        || plugin.ok(&["migrate", "--helm", "-n", "garret", "--yes", "--backup", &backup.to_string_lossy()]);
    migrate();
    assert!(!world.reaches(&extension, "1.0.0").to_string().contains("top-secret"));
    assert_eq!((state(), records(world, "garret")), (before.clone(), vec![]));
    assert!(!world.exists("/apis/batch/v1/namespaces/garret/jobs/seed"));

    // The backup brings Helm's record back, as an interruption would have left it.
    world.kubectl(&["create", "-f", &backup.to_string_lossy()]);
    assert_eq!(records(world, "garret")[0]["data"], record["data"]);
    says(&migrate(), &["Go on with:\n  garret"]);
    assert!(records(world, "garret").is_empty() && fs::exists(backup.with_extension("2.json")).unwrap());

    plugin.ok(&["configure", "garret", "--set", "host=elsewhere"]);
    assert_eq!(state().1["password"], before.1["password"]);
    assert_ne!(state().1["url"], before.1["url"]);
}

#[test]
fn a_release_stays_with_helm_if_its_pods_would_change() {
    let (world, chart) = (World::shared(), Chart::new("tinkered", "1.0.0"));
    let repository = ChartRepository::new(std::slice::from_ref(&chart));
    world.serve_charts("tinkered", &repository, json!({}));
    helm_install(world, "hutch", &chart, &[]);
    world.kubectl(&["-n=hutch", "set", "image", "deployment/hutch", "main=registry.invalid/hotfix:1"]);
    helm_install(world, "barn", &Chart::new("tinkered", "0.9.0"), &[]);
    let ran = world.plugin().exits(3, &["migrate", "--helm", "hutch/hutch", "barn/barn", "--yes"]);
    says(&ran.stdout, &["would lose what kubectl-set wrote", "no catalog has version 0.9.0"]);
    assert!(records(world, "hutch").len() == 1 && !world.exists(&format!("{EXTENSIONS}/hutch")));
}
