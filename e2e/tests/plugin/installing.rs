//! Installing, looking at and uninstalling extensions.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use olm_e2e::{Bundle, CRDS, json};

use crate::fixtures::{extension, offering, row, says, words};

#[test]
fn install_brings_the_namespace_and_the_dependencies_and_keeps_to_the_default_channel() {
    let (world, plugin) = offering(&[
        Bundle::new("loom", "1.0.0").requires("spindle", ">=1.0.0"),
        Bundle::new("loom", "2.0.0").channels(&["alpha"]),
        Bundle::new("spindle", "1.0.0"),
    ]);
    let ran = plugin.exits(0, &words("install loom --labels team=weavers"));
    assert_eq!(ran.stdout, "loom 1.0.0 is ready\n");
    says(&ran.stderr, &["dependency spindle 1.0.0"]);
    assert!(world.exists("/apis/apps/v1/namespaces/loom/deployments/loom"));
    assert_eq!(
        row(&plugin.ok(&words("list -l team=weavers")), "loom")[..6],
        ["loom", "1.0.0", "stable", "loom", "True", "2.0.0"]
    );
    says(&plugin.ok(&words("get loom")), &["Running", "spindle (spindle 1.0.0)", "Deployment loom/loom"]);
    plugin.wait_says(&words("get loom"), "Installed loom.v1.0.0");
    assert_eq!(plugin.json(&words("get loom -o json"))["kind"], "ClusterExtension");
    says(&plugin.ok(&words("why spindle")), &["only because others need it", "Needed by:\n  loom"]);
    says(&plugin.ok(&words("why loom")), &["Held back:\n  2.0.0 is only in channel alpha"]);
    for again in ["install loom", "install loom --dry-run"] {
        says(&plugin.fails(&words(again)), &["exists already"]);
    }
    says(&plugin.fails(&words("uninstall spindle")), &["needed by loom"]);

    plugin.ok(&words("install spindle"));
    says(&plugin.ok(&words("why spindle")), &["was asked for by a user"]);
}

#[test]
fn install_picks_an_install_mode_that_the_bundle_has() {
    let (world, plugin) = offering(&[
        Bundle::new("hermit", "1.0.0").modes(&["OwnNamespace"]),
        Bundle::new("scout", "1.0.0").modes(&["SingleNamespace"]),
    ]);
    plugin.ok(&words("install hermit -n cave"));
    assert_eq!(
        world.get(&extension("hermit"))["spec"]["config"]["inline"],
        json!({"watchNamespace": "cave"})
    );
    says(&plugin.fails(&words("install scout")), &["--watch-namespace"]);
    assert!(!world.exists("/api/v1/namespaces/scout"));
    plugin.ok(&words("install scout --watch-namespace cave"));
}

#[test]
fn a_failing_install_ends_with_its_cause_and_list_shows_it() {
    let (world, plugin) = offering(&[Bundle::new("cuckoo", "1.0.0")]);
    world.namespace("cuckoo");
    world.create("/api/v1/namespaces/cuckoo/serviceaccounts", json!({"metadata": {"name": "cuckoo"}}));
    says(&plugin.fails(&words("install cuckoo")), &["ServiceAccount cuckoo/cuckoo exists already"]);
    says(&row(&plugin.ok(&words("list -o wide")), "cuckoo").join(" "), &["False", "exists already"]);
}

#[test]
fn adopt_takes_over_what_exists_already() {
    let (world, plugin) = offering(&[Bundle::new("foster", "1.0.0")]);
    world.namespace("foster");
    let account =
        world.create("/api/v1/namespaces/foster/serviceaccounts", json!({"metadata": {"name": "foster"}}));
    let uid = world.get(&account)["metadata"]["uid"].clone();
    assert_eq!(plugin.ok(&words("install foster --adopt")), "foster 1.0.0 is ready\n");
    assert_eq!(world.get(&account)["metadata"]["uid"], uid);
}

#[test]
fn data_that_cannot_be_counted_is_never_deleted_and_does_not_keep_the_operator() {
    let (world, plugin) = offering(&[Bundle::new("crypt", "1.0.0")]);
    plugin.ok(&words("install crypt"));
    let widget = world.create_widget("crypt", "gold", json!({}));
    world.patch(&extension("crypt"), json!({"spec": {"uninstall": {"data": "Delete"}}}));
    let rule = json!({"apiGroups": ["olm.operatorframework.io"], "resources": ["*"], "verbs": ["*"]});
    let crds = json!({"apiGroups": ["apiextensions.k8s.io"], "resources": ["*"], "verbs": ["list"]});
    let roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
    world.create(roles, json!({"metadata": {"name": "janitor"}, "rules": [rule, crds]}));
    world.kubectl(&words("create clusterrolebinding janitor --clusterrole janitor --user janitor"));
    olm_e2e::until("the role to apply", || plugin.run(&words("list --as janitor")).code == Some(0));
    says(&plugin.fails(&words("uninstall crypt --yes --as janitor")), &["--keep-data"]);
    says(&plugin.exits(0, &words("uninstall crypt --keep-data --as janitor")).stderr, &["Its data stays"]);
    assert!(!world.exists(&extension("crypt")) && world.exists(&widget));
}

#[test]
fn a_slow_install_shows_its_phase_and_times_out_with_what_it_waits_for() {
    let (world, plugin) = offering(&[Bundle::new("snail", "1.0.0").never_ready()]);
    plugin.ok(&words("install snail --no-wait"));
    world.wait_says(&extension("snail"), "Ready", "Deployment");
    says(
        &plugin.exits(4, &words("resume snail --timeout 3s")).stderr,
        &["(deploy): Object Deployment.apps/v1 snail/snail", "timed out"],
    );
}

#[test]
fn uninstall_keeps_data_and_deletes_it_only_when_confirmed() {
    let (world, plugin) = offering(&[Bundle::new("attic", "1.0.0")]);
    plugin.ok(&words("install attic"));
    let widgets = ["one", "two"].map(|name| world.create_widget("attic", name, json!({})));
    assert_eq!(
        plugin.ok(&words("list-operands attic -o name")),
        "widgets.attic.example.com/one\nwidgets.attic.example.com/two\n"
    );
    says(&plugin.exits(0, &words("uninstall attic")).stderr, &["Its data stays"]);
    assert!(!world.exists(&extension("attic")) && world.exists(&widgets[0]));

    plugin.ok(&words("install attic"));
    // A policy in the spec needs the same confirmation as the flag.
    world.patch(&extension("attic"), json!({"spec": {"uninstall": {"data": "Delete"}}}));
    for command in ["uninstall attic", "uninstall attic --delete-data"] {
        says(&plugin.fails(&words(command)), &["2 widgets.attic.example.com", "--yes"]);
    }
    says(&plugin.ok(&words("uninstall attic --delete-data --yes --dry-run")), &["2 of its data objects"]);
    assert!(world.get(&extension("attic"))["metadata"]["deletionTimestamp"].is_null());
    plugin.ok(&words("uninstall attic --delete-data --yes"));
    world.wait_gone(&format!("{CRDS}/widgets.attic.example.com"));
}

#[test]
fn watch_prints_a_row_for_each_change() {
    let (world, plugin) = offering(&[Bundle::new("sentry", "1.0.0")]);
    plugin.ok(&words("install sentry --labels watched=yes"));
    let mut watcher = plugin
        .command(&words("list -l watched=yes --watch"))
        .stdout(Stdio::piped())
        .spawn()
        .expect("it starts");
    let (sender, lines) = std::sync::mpsc::channel();
    let output = BufReader::new(watcher.stdout.take().expect("it is piped"));
    std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let sees = |text: &str| {
        std::iter::from_fn(|| lines.recv_timeout(std::time::Duration::from_secs(90)).ok())
            .any(|line| line.contains(text))
    };
    let running = sees("Running");
    world.patch(&extension("sentry"), json!({"spec": {"paused": true}}));
    let paused = sees("Paused");
    watcher.kill().and_then(|()| watcher.wait()).expect("it ends");
    assert!(running && paused);
}

#[test]
fn a_channel_is_followed_whatever_its_name() {
    let (world, plugin) = offering(&[
        Bundle::new("ferry", "1.0.0").channels(&["Stable_1.x (LTS)"]),
        Bundle::new("ferry", "2.0.0").channels(&["alpha"]),
    ]);
    assert_eq!(plugin.ok(&words("install ferry")), "ferry 1.0.0 is ready\n");
    assert_eq!(
        world.get(&extension("ferry"))["spec"]["source"]["catalog"]["channels"],
        json!(["Stable_1.x (LTS)"])
    );
}

#[test]
fn another_catalogs_build_is_offered_and_runs_once_it_is_approved() {
    let (world, plugin) = offering(&[Bundle::new("mint", "1.0.0")]);
    plugin.ok(&words("install mint"));
    world.publish("mint-rival", &[Bundle::new("mint", "1.1.0").replaces("1.0.0")]);
    world.patch(&format!("{}/mint-rival", olm_e2e::CATALOGS), json!({"spec": {"priority": 9}}));
    let offered = world.wait_until(&extension("mint"), "the offer", |it| {
        it["status"]["availableUpgrade"]["catalog"] == "mint-rival"
    });
    assert_eq!(offered["status"]["install"]["catalog"], "mint");
    assert_eq!(plugin.ok(&words("upgrade mint")), "mint is up to date at 1.0.0\n");
    says(&plugin.ok(&words("approve mint --dry-run")), &["mint 1.0.0 to 1.1.0"]);
    assert_eq!(plugin.ok(&words("approve mint")), "mint 1.1.0 is ready\n");
    assert_eq!(world.get(&extension("mint"))["status"]["install"]["catalog"], "mint-rival");
}

#[test]
fn manifests_leave_out_namespaces_that_exist_and_protect_the_others_from_pruning() {
    let (world, plugin) =
        offering(&[Bundle::new("lodger", "1.0.0").requires("stove", "1.0.0"), Bundle::new("stove", "1.0.0")]);
    world.namespace("lodger");
    world.namespace("olm-stove");
    let list = plugin.json(&words("install lodger -o json"));
    let [namespace, stove, lodger] = &list["items"].as_array().expect("a list")[..] else { panic!("{list}") };
    assert_eq!(namespace["metadata"]["name"], stove["spec"]["namespace"]);
    assert_ne!(stove["spec"]["namespace"], "olm-stove");
    assert_eq!(lodger["spec"]["namespace"], "lodger");
    let marks = &namespace["metadata"]["annotations"];
    assert_eq!(marks["kustomize.toolkit.fluxcd.io/prune"], "disabled");
    assert_eq!(marks["argocd.argoproj.io/sync-options"], "Prune=false,Delete=false");
}
