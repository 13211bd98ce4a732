//! Charts as packages: their values, what they generate, and what may go wrong in rendering them.

use std::{fs, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use olm_e2e::{
    Bundle, Chart, ChartRepository, EXTENSIONS, Process, Value, World, condition, json, scratch_dir, stays,
    tools,
};

use crate::{fixtures::*, manifests::*};

/// Serves the charts as a catalog of the package's name, and asks for the first with `spec`.
pub fn start_chart(world: &World, charts: &[Chart], mut spec: Value) -> (String, ChartRepository) {
    let (name, repository) = (text(&charts[0].metadata["name"]), ChartRepository::new(charts));
    world.serve_charts(name, &repository, json!({}));
    spec["source"]["catalog"]["version"] =
        text(&charts[0].metadata["version"]).trim_start_matches('v').into();
    (world.install(name, name, spec), repository)
}

fn values(values: Value) -> Value {
    json!({"spec": {"config": inline(json!({"values": values}))}})
}

fn key(secret: &Value, name: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"][name])).expect("base64")).expect("text")
}

fn pair(name: &str) -> [Chart; 2] {
    [Chart::new(name, "v1.0.0"), Chart::new(name, "1.1.0")]
}

#[test]
fn a_password_stays_through_upgrades_rollbacks_and_reinstalls_until_the_values_set_it() {
    let world = World::shared();
    let (extension, _repository) = start_chart(world, &pair("strongbox"), json!({}));
    let (login, app) = (core("strongbox", "secrets", "strongbox"), deployment("strongbox"));
    let state = || (key(&world.get(&login), "password"), world.get(&app)["spec"]["template"].take());
    world.reaches(&extension, "1.0.0");
    let first = state();
    for (command, version) in [(&["upgrade", "strongbox"], "1.1.0"), (&["rollback", "strongbox"], "1.0.0")] {
        world.plugin().ok(command);
        world.reaches(&extension, version);
        assert_eq!(state(), first, "no pod restarts for a checksum of what has not changed");
    }
    world.patch(&extension, values(json!({"host": "there"})));
    world.reaches(&extension, "1.0.0");
    assert_eq!(key(&world.get(&login), "url"), format!("db://admin:{}@there", first.0));
    assert_ne!(state().1, first.1);

    world.remove(&extension);
    world.reaches(&world.install("strongbox", "strongbox", json!({})), "1.1.0");
    assert_eq!(state().0, first.0);
    world.patch(&extension, values(json!({"password": "chosen"})));
    world.reaches(&extension, "1.1.0");
    assert_eq!(key(&world.get(&login), "url"), "db://admin:chosen@here");
}

#[test]
fn a_restored_extension_waits_for_its_generated_secret() {
    let (world, repository) = (World::shared(), ChartRepository::new(&pair("phoenix")));
    world.serve_charts("phoenix", &repository, json!({}));
    world.namespace("phoenix");
    let annotations = json!({"olm.operatorframework.io/installed-version": "1.0.0"});
    let source = json!({"sourceType": "Catalog", "catalog": {"packageName": "phoenix", "version": "1.0.0"}});
    let fields =
        json!({"metadata": {"annotations": annotations}, "spec": {"namespace": "phoenix", "source": source}});
    let extension = world
        .create(EXTENSIONS, object("olm.operatorframework.io/v1", "ClusterExtension", "phoenix", fields));
    world.wait_says(&extension, "Progressing", r#"Secret "phoenix" held generated values and is missing"#);

    let mut saved =
        secret("phoenix", json!({"password": "from-backup", "url": "db://admin:from-backup@here"}));
    saved["metadata"]["annotations"] = json!({"olm.operatorframework.io/package-name": "phoenix"});
    let login = world.create("/api/v1/namespaces/phoenix/secrets", saved);
    world.reaches(&extension, "1.0.0");
    assert_eq!(key(&world.get(&login), "password"), "from-backup");
}

#[test]
fn a_certificate_stays_until_it_is_due() {
    let template = r#"{{ $ca := genCA "ca" 30 }}{{ $leaf := genSignedCert "leaf" nil (list .Values.host) 30 $ca }}
{apiVersion: v1, kind: Secret, metadata: {name: tls}, stringData: {{ dict "ca" $ca.Cert "crt" $leaf.Cert "key" $leaf.Key | toJson }}}"#;
    let world = World::shared();
    let (extension, _repository) =
        start_chart(world, &pair("sealed").map(|it| it.file("templates/tls.yaml", template)), json!({}));
    let data = || world.get(&core("sealed", "secrets", "tls"))["data"].take();
    world.reaches(&extension, "1.0.0");
    let first = data();
    world.pin(&extension, "1.1.0");
    world.reaches(&extension, "1.1.0");
    assert_eq!(data(), first);

    let key = "olm.operatorframework.io/renew-at";
    assert!(world.get(&revision("sealed", 2))["metadata"]["annotations"][key].is_string());
    world.patch(&revision("sealed", 2), json!({"metadata": {"annotations": {key: "2020-01-01T00:00:00Z"}}}));
    world.wait_for(&revision("sealed", 3), "Succeeded", "True");
    world.patch(&extension, values(json!({"host": "renamed"})));
    world.reaches(&extension, "1.1.0");
    assert!(["ca", "crt", "key"].iter().all(|name| data()[name] != first[name]));
}

#[test]
fn subcharts_crds_nulls_and_the_clusters_apis_come_out_as_with_helm() {
    let world = World::shared();
    let widget = r#"{{ if .Capabilities.APIVersions.Has "nest.example.com/v1/Widget" }}
{apiVersion: nest.example.com/v1, kind: Widget, metadata: {name: own, labels: null}, spec: {size: null}}{{ end }}"#;
    let inner = "{apiVersion: v1, kind: ConfigMap, metadata: {name: inner}, data: {minor: {{ quote .Capabilities.KubeVersion.Minor }}, egg: {{ .Values.egg }}, none: null}}";
    let chart = Chart::new("nest", "1.0.0")
        .file("crds/widgets.yaml", &Bundle::new("nest", "1.0.0").crd)
        .file("templates/widget.yaml", widget)
        .file("charts/inner/Chart.yaml", "{apiVersion: v2, name: inner, version: 1.0.0}")
        .file("charts/inner/templates/map.yaml", inner);
    let spec = json!({"install": {"releaseName": "twig"}, "config": inline(json!({"values": {"inner": {"egg": "blue"}}}))});
    let (extension, _repository) = start_chart(world, &[chart], spec);
    world.reaches(&extension, "1.0.0");
    assert!(world.exists(&apps("nest", "deployments", "twig")));
    assert_eq!(world.get("/apis/nest.example.com/v1/namespaces/nest/widgets/own")["spec"], json!({}));
    let minor = world.get("/version")["minor"].take();
    assert_eq!(
        world.get(&core("nest", "configmaps", "inner"))["data"],
        json!({"minor": minor, "egg": "blue", "none": ""})
    );
}

#[test]
fn bad_values_are_named_and_never_quoted() {
    let world = World::shared();
    let check =
        r#"{{ if eq .Values.host "far-away" }}{{ fail (print "no route to " .Values.host) }}{{ end }}"#;
    let (extension, _repository) =
        start_chart(world, &[Chart::new("fussy", "1.0.0").file("templates/check.yaml", check)], json!({}));
    world.reaches(&extension, "1.0.0");
    for (given, named, hidden) in [
        (json!({"password": "two words"}), "/password", "two words"),
        (json!({"password": null, "host": "far-away"}), "check.yaml:1:", "far-away"),
    ] {
        world.patch(&extension, values(given));
        let refused = world.wait_says(&extension, "Progressing", named);
        assert_eq!(condition(&refused, "Progressing")["reason"], "InvalidConfiguration");
        assert!(!refused["status"].to_string().contains(hidden), "{}", refused["status"]);
    }
    assert!(!world.exists(&revision("fussy", 2)));
}

#[test]
fn behind_its_socket_helm_is_held_to_its_limits_and_runs_only_for_a_change() {
    let folder = scratch_dir("renderer");
    let [socket, wrapper, runs] = ["socket", "helm", "runs"].map(|name| folder.path().join(name));
    let mut command = Command::new(tools::binary("operator-controller"));
    command.args(["render-charts", "--socket"]).arg(&socket).env("PATH", folder.path()).env("LEAK", "1");
    let _renderer = Process::spawn(command, &folder.path().join("log"));
    let flags = [&*format!("--helm-socket={}", socket.display()), "--max-render-time=15s"];
    let world = &World::builder().controller_flags(&flags).start();
    let greedy =
        |version, template: &str| Chart::new("greedy", version).file("templates/more.yaml", template);
    let charts = [
        Chart::new("greedy", "1.0.0"),
        greedy("1.1.0", r#"{{ range until 50000 }}{{ range until 50000 }}{{ end }}{{ end }}"#),
        greedy("1.2.0", r#"{{ repeat 2000000000 "x" }}"#),
        greedy("1.3.0", r#"# {{ repeat 34000000 "x" }}"#),
    ];
    let (extension, _repository) = start_chart(world, &charts, json!({}));
    world.wait_says(&extension, "Progressing", "there is no `helm` on PATH");

    let helm = tools::find("helm").expect("helm is installed");
    let script = format!("#!/bin/sh\necho \"run$LEAK\" >>{runs:?}\nexec {helm:?} \"$@\"\n");
    fs::write(wrapper.with_extension("new"), script).unwrap();
    assert!(
        Command::new("install").arg(wrapper.with_extension("new")).arg(&wrapper).status().unwrap().success()
    );
    world.reaches(&extension, "1.0.0");
    let written = writes(world, "/namespaces/greedy/");
    world.controller().restart();
    world.patch(&extension, json!({"spec": {"progressDeadlineMinutes": 30}}));
    world.reaches(&extension, "1.0.0");
    stays("two renderings", || fs::read_to_string(&runs).unwrap() == "run\nrun\n");
    assert_eq!(writes(world, "/namespaces/greedy/"), written);

    for (version, cause) in [
        ("1.3.0", "larger than the limit of 32 MiB"),
        ("1.2.0", "limit of 512 MiB"),
        ("1.1.0", "limit of 15 s"),
    ] {
        world.pin(&extension, version);
        world.wait_says(&extension, "Progressing", cause);
    }
    assert!(!world.exists(&revision("greedy", 2)));
}

#[test]
fn a_new_major_version_waits_for_approval_and_one_for_another_kubernetes_is_passed_over() {
    let world = World::shared();
    let mut charts = ["1.0.0", "1.1.0", "1.2.0", "2.0.0"].map(|version| Chart::new("vaulter", version));
    charts[2].metadata["kubeVersion"] = "<1.20.0-0".into();
    let (extension, _repository) = start_chart(world, &charts, json!({}));
    world.reaches(&extension, "1.0.0");
    world.patch(&extension, json!({"spec": {"source": {"catalog": {"version": null}}}}));
    world.reaches(&extension, "1.1.0");
    let held =
        world.wait_until(&extension, "an offer", |it| it["status"]["availableUpgrade"]["version"] == "2.0.0");
    assert_eq!(held["status"]["install"]["bundle"]["version"], "1.1.0");
    world.plugin().ok(&["approve", "vaulter"]);
    world.reaches(&extension, "2.0.0");
}
