//! Pull secrets: the global one, the ServiceAccount's, a catalog's and an extension's.

use olm_e2e::{Bundle, Image, SYSTEM_NAMESPACE, World, catalog_blobs, json, scratch_dir, stays};

use crate::{extensions::install, gate::Gate};

fn docker_config(gate: &Gate, password: &str) -> String {
    json!({"auths": {&gate.host: {"username": "user", "password": password}}}).to_string()
}

fn write_secret(world: &World, namespace: &str, name: &str, gate: &Gate, password: &str) {
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name},
        "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": docker_config(gate, password)},
    });
    world.namespace(namespace);
    world.apply(&format!("/api/v1/namespaces/{namespace}/secrets/{name}"), "test", secret);
}

/// A catalog of one package, which it and its bundle are only to be had through the gate.
fn private_catalog(world: &World, gate: &Gate, package: &str) -> String {
    let mut blobs = catalog_blobs(&world.registry, &[Bundle::new(package, "1.0.0")]);
    for image in blobs.iter_mut().filter_map(|blob| blob.get_mut("image")) {
        *image = gate.to(image.as_str().unwrap_or_default()).into();
    }
    gate.to(&world.registry.push(&format!("private/{package}:1"), &Image::of_blobs(&blobs)).tagged)
}

#[test]
fn a_catalogs_secret_is_watched_and_pulls_its_bundles_but_no_other_catalog() {
    let world = World::shared();
    let gate = Gate::with_password(&world.registry, "right");
    let image = private_catalog(world, &gate, "vault");
    let catalog =
        world.create_catalog("vaults", &image, json!({"source": {"image": {"pullSecret": "vaults"}}}));
    world.wait_says(&catalog, "Progressing", "the pull secret olmv1-system/vaults doesn't exist");
    write_secret(world, SYSTEM_NAMESPACE, "vaults", &gate, "wrong");
    world.wait_says(&catalog, "Progressing", "access denied");
    write_secret(world, SYSTEM_NAMESPACE, "vaults", &gate, "right");
    world.wait_for(&catalog, "Ready", "True");

    world.reaches(&world.install("vaults", "vault", json!({})), "1.0.0");
    let other = world.create_catalog("no-vaults", &image, json!({"priority": -1}));
    world.wait_says(&other, "Progressing", "access denied");
}

#[test]
fn an_extensions_own_secret_pulls_its_bundle() {
    let world = World::shared();
    let gate = Gate::with_password(&world.registry, "right");
    let image = gate.to(&world.registry.push("locker:1", &Bundle::new("locker", "1.0.0").image()).tagged);
    write_secret(world, "locker", "key", &gate, "right");
    let extension = install(world, "locker", "Bundle", json!({"image": {"ref": image}}), json!({}));
    world.wait_says(&extension, "Progressing", "access denied");
    world.patch(&extension, json!({"spec": {"source": {"bundle": {"image": {"pullSecret": "key"}}}}}));
    world.reaches(&extension, "1.0.0");
}

#[test]
fn run_bundle_names_the_secret_with_which_the_cluster_pulls() {
    let world = World::shared();
    let gate = Gate::with_password(&world.registry, "right");
    let image = gate.to(&world.registry.push("casket:1", &Bundle::new("casket", "1.0.0").image()).tagged);
    write_secret(world, "casket", "key", &gate, "right");
    let logins = scratch_dir("logins");
    std::fs::write(logins.path().join("config.json"), docker_config(&gate, "right")).unwrap();
    let mut run = world.plugin().command(&["run", "bundle", &image, "--pull-secret", "key"]);
    let ran = run.env("DOCKER_CONFIG", logins.path()).output().unwrap();
    assert_eq!(ran.stdout, b"casket 1.0.0 is ready\n", "{}", String::from_utf8_lossy(&ran.stderr));
}

#[test]
fn the_global_secret_serves_both_servers_until_their_accounts_overrule_it_and_is_never_polled() {
    let flags = ["--global-pull-secret=config/global"];
    let world = World::builder().catalogd_flags(&flags).controller_flags(&flags).start();
    let gate = Gate::with_password(&world.registry, "right");
    let catalog = world.create_catalog("safes", &private_catalog(&world, &gate, "safe"), json!({}));
    world.wait_says(&catalog, "Progressing", "access denied");
    write_secret(&world, "config", "global", &gate, "right");
    world.reaches(&world.install("safes", "safe", json!({})), "1.0.0");

    write_secret(&world, "config", "global", &gate, "stale");
    write_secret(&world, SYSTEM_NAMESPACE, "own", &gate, "right");
    let grant = |account| {
        let secrets = json!({"imagePullSecrets": [{"name": "missing"}, {"name": "own"}]});
        world.patch(&format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/serviceaccounts/{account}"), secrets);
    };
    grant("catalogd");
    let catalog = world.create_catalog("chests", &private_catalog(&world, &gate, "chest"), json!({}));
    world.wait_for(&catalog, "Ready", "True");
    let extension = world.install("chests", "chest", json!({}));
    world.wait_says(&extension, "Progressing", "access denied");
    grant("operator-controller");
    world.reaches(&extension, "1.0.0");

    let reads = |account| {
        let requests = world.requests_by(account);
        requests.iter().filter(|it| it["objectRef"]["name"] == "global" && it["verb"] != "watch").count()
    };
    stays("one read of the secret by each", || ["catalogd", "operator-controller"].map(reads) == [1, 1]);
}
