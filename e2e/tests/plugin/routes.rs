//! Reaching the cluster and catalogd. The routes that need pods are in `.ci/plugin.sh`.

use std::fs;

use olm_e2e::{Bundle, Plugin, World, free_port, json, scratch_dir, stays};

use crate::fixtures::{samples, says, words};

#[test]
fn when_every_route_fails_each_says_why_and_names_the_missing_permission() {
    let (plugin, world) = (samples(), World::shared());
    let rules = [
        json!({"apiGroups": ["olm.operatorframework.io"], "resources": ["clustercatalogs"], "verbs": ["list"]}),
        json!({"apiGroups": [""], "resources": ["serviceaccounts/token"], "verbs": ["create"]}),
    ];
    let stranger =
        plugin.with_kubeconfig(&world.kubeconfig("stranger", &world.account("routes", "stranger", &rules)));
    // Without the right to read the cluster's CA, catalogd's certificate can't be verified.
    let message = stranger.fails(&words("search --catalog samples"));
    says(
        &message,
        &[
            "no route to catalogd works",
            "certificate",
            "port-forward: ",
            "forbidden",
            "service proxy: ",
            "services/proxy",
        ],
    );
    let ca = olm_e2e::certificates().ca.to_string_lossy();
    says(&stranger.ok(&["search", "--catalog", "samples", "--catalogd-ca", &ca]), &["larder"]);
}

#[test]
fn via_forces_one_route() {
    let plugin = samples();
    says(&plugin.ok(&words("search --catalog samples --via direct")), &["larder"]);
    says(
        &plugin.fails(&words("search --catalog samples --via port-forward")),
        &["no pod of catalogd is ready"],
    );
    says(&plugin.fails(&words("search --catalog samples --via external")), &["catalogd is not exposed"]);
}

#[test]
fn catalogs_are_read_with_the_token_account_and_never_with_the_users_own_rights() {
    let (plugin, world) = (samples(), World::shared());
    world.account("routes", "blind", &[]);
    says(&plugin.fails(&words("search --catalog samples --token-account routes/blind")), &["403"]);
    says(
        &plugin.fails(&words("search --catalog samples --token-account absent")),
        &["token of ServiceAccount olmv1-system/absent"],
    );
    says(&plugin.fails(&words("list --as somebody")), &["User \"somebody\" cannot list"]);
}

#[test]
fn replies_are_revalidated_and_a_damaged_cache_is_refilled() {
    let cache = scratch_dir("cache");
    let plugin = Plugin { cache: cache.path().to_owned(), ..samples() };
    let search = || plugin.ok(&words("search --catalog samples"));
    let first = search();
    let mut entries = fs::read_dir(cache.path().join("operator/catalogs")).expect("the cache exists");
    let entry = entries.next().expect("the reply is kept").expect("it is listed").path();
    let written = || fs::metadata(&entry).and_then(|it| it.modified()).expect("it exists");
    let before = written();
    assert_eq!((search(), written()), (first.clone(), before));
    let whole = fs::read(&entry).expect("it is readable");
    fs::write(&entry, &whole[..whole.len() - 9]).expect("it is writable");
    assert_eq!((search(), fs::read(&entry).ok()), (first, Some(whole)));
}

#[test]
fn an_unreachable_cluster_gets_one_clear_line() {
    let (world, directory) = (World::shared(), scratch_dir("kubeconfig"));
    let (file, config) = (
        directory.path().join("config"),
        fs::read_to_string(&world.admin_kubeconfig).expect("it is readable"),
    );
    fs::write(&file, config.replace(&world.url, &format!("https://127.0.0.1:{}", free_port())))
        .expect("it is writable");
    let message = world.plugin().fails(&["list", "--kubeconfig", &file.to_string_lossy()]);
    assert!(
        message.starts_with("error: cannot reach the API server") && message.lines().count() == 1,
        "{message}"
    );
}

#[test]
fn credentials_may_come_from_a_program() {
    let (plugin, world, directory) = (samples(), World::shared(), scratch_dir("kubeconfig"));
    let version = "client.authentication.k8s.io/v1";
    let credential =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": world.admin_token}});
    let exec = json!({"exec": {"apiVersion": version, "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"}});
    let config = fs::read_to_string(&world.admin_kubeconfig).expect("it is readable");
    let mut config: olm_e2e::Value = serde_json::from_str(&config).expect("it is JSON");
    config["users"][0]["user"] = exec;
    let file = directory.path().join("config");
    fs::write(&file, config.to_string()).expect("it is writable");
    says(&plugin.with_kubeconfig(&file).ok(&words("search --catalog samples")), &["larder"]);
}

#[test]
fn a_replica_that_is_still_loading_is_waited_for() {
    let world = World::builder().without_controller().start();
    let plugin = world.plugin();
    world.publish("late", &[Bundle::new("tortoise", "1.0.0")]);
    world.catalogd.kill();
    fs::remove_dir_all(&world.catalogd.cache).expect("the cache can be removed");
    world.registry.stop();
    world.catalogd.restart();
    assert_eq!(world.fetch("late", "all").send().status, 503);

    let search = std::thread::spawn(move || plugin.ok(&words("search -o name")));
    stays("the search to wait", || !search.is_finished());
    world.registry.start();
    assert_eq!(search.join().expect("the search succeeds"), "tortoise\n");
}
