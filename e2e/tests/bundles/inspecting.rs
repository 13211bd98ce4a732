//! `bundle render`, `diff` and `push`.

use std::process::Command;

use olm_e2e::{Registry, Value, certificates, json, tools};

use crate::project::{ANNOTATIONS, CRD, CSV, FILES, Project, items};

#[test]
fn render_follows_the_settings_and_the_order_of_an_install() {
    let project = Project::of("yoyo");
    project.write("settings.yaml", "deploymentConfig: {nodeSelector: {disk: fast}}");
    let list =
        project.json(0, "bundle render bundle -n toys --watch-namespace shop --config settings.yaml -o json");
    let objects = items(&list["items"]);
    let places: Vec<Value> =
        objects.iter().map(|it| json!([it["kind"], it["metadata"]["namespace"]])).collect();
    let wanted = json!([
        ["ServiceAccount", "toys"],
        ["CustomResourceDefinition", null],
        ["Role", "shop"],
        ["RoleBinding", "shop"],
        ["Service", "toys"],
        ["Deployment", "toys"],
        ["ValidatingWebhookConfiguration", null],
    ]);
    assert_eq!(json!(places), wanted);
    assert_eq!(objects[5]["spec"]["template"]["spec"]["nodeSelector"]["disk"], "fast");
    project.refuses("bundle render bundle --watch-namespace a,b", "lacks MultiNamespace");
}

#[test]
fn diff_shows_objects_permissions_and_unsafe_crd_changes() {
    let project = Project::of("yoyo");
    for (path, content) in FILES {
        project.write(&path.replace("bundle/", "old/"), content);
    }
    project.edit(CSV, "1.0.0", "1.1.0");
    let same = project.ok("bundle diff old bundle --fail-on crds,permissions");
    assert!(same.contains("Objects: no change") && same.contains("Permissions: no change"), "{same}");

    project.edit(CSV, "[configmaps]", "[secrets]");
    project.edit(CRD, "maximum: 10", "maximum: 5");
    let changes = project.json(0, "bundle diff old bundle -o json");
    assert_eq!(changes["objects"][0]["object"], "CustomResourceDefinition widgets.yoyo.example.com");
    for (part, says) in [
        ("addedPermissions", "secrets"),
        ("removedPermissions", "configmaps"),
        ("unsafeCrdChanges", "maximum"),
    ] {
        assert!(changes[part][0].to_string().contains(says), "{changes:#}");
    }
    project.exits(3, "bundle diff old bundle --fail-on crds");
    project.exits(3, "bundle diff old bundle --fail-on permissions");

    project.edit(CRD, "name: v1", "name: v2");
    assert!(project.ok("bundle diff old bundle").contains("stored version \"v1\" is removed"));
}

fn crane(arguments: &[&str]) -> String {
    let mut crane = Command::new(tools::find("crane").expect("crane is installed"));
    let output =
        crane.args(arguments).env("SSL_CERT_FILE", &certificates().ca).output().expect("crane starts");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

#[test]
fn a_pushed_bundle_is_reproducible_and_crane_reads_it() {
    let (project, again) = (Project::of("yoyo"), Project::of("yoyo"));
    std::fs::rename(again.path(ANNOTATIONS), again.path("bundle/metadata/annotations.yml")).unwrap();
    again.write("bundle/notes.md", "no part of the bundle");
    let image = format!("{}/pushed/yoyo", Registry::shared().host);
    let pinned = project.ok(&format!("bundle push bundle {image}:a"));
    assert_eq!(again.ok(&format!("bundle push bundle {image}:b")), pinned);

    assert_eq!(format!("{image}@{}", crane(&["digest", &format!("{image}:a")])), pinned);
    assert!(crane(&["validate", "--remote", pinned.trim()]).starts_with("PASS"));
    assert!(crane(&["export", pinned.trim(), "-"]).contains(&project.read(CSV)));
    let config: Value = serde_json::from_str(&crane(&["config", pinned.trim()])).unwrap();
    assert_eq!(config["config"]["Labels"], project.yaml(ANNOTATIONS)["annotations"]);
    assert_eq!(project.ok(&format!("bundle render {pinned}")), project.ok("bundle render bundle"));
}

#[test]
fn a_bundle_that_would_not_install_is_not_pushed() {
    let (project, registry) = (Project::of("yoyo"), Registry::shared());
    project.edit(CSV, "verbs: [get]", "verbs: []");
    project.refuses(&format!("bundle push bundle {}/faulty/yoyo:a", registry.host), "has no verbs");
    assert!(registry.requests("faulty/yoyo").is_empty());
}
