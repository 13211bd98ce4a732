//! `bundle validate`.

use std::fs;

use olm_e2e::{Value, json};

use crate::project::{ANNOTATIONS, CRD, CSV, FILES, Project, items};

/// A file, a text in it, a faulty one for its place, and words of the finding, which must be on that line.
type Fault = (&'static str, &'static str, &'static str, &'static str);

#[rustfmt::skip]
const ERRORS: &[Fault] = &[
    (ANNOTATIONS, "package.v1: yoyo", "package.v1: Yo_Yo", "not a DNS subdomain"),
    (CSV, "  version: 1.0.0", "  version: v1.0", "not a semantic version"),
    (CSV, "description: Keeps widgets.", "description: Keeps: widgets", "invalid YAML"),
    (CSV, "minKubeVersion: 1.20.0", "minKubeVersion: 1.40.0", "needs Kubernetes 1.40.0"),
    (CSV, "minKubeVersion: 1.20.0", "nativeAPIs: [{group: batch, version: v1beta1, kind: CronJob}]", "removed in Kubernetes 1.25"),
    (CSV, "olm.skipRange: <0.9.0", r#"olm.properties: '[{"type": "olm.maxKubeVersion", "value": "1.30"}]'"#, "up to 1.30"),
    (CSV, "olm.skipRange: <0.9.0", r#"olm.properties: '[{"type": "olm.package.required", "value": {"packageName": "a", "versionRange": "soon"}}]'"#, "no cluster would choose"),
    (CSV, "olm.skipRange: <0.9.0", r#"olm.properties: '[{"type": "olm.constraint", "value": {"cel": {"rule": "("}}}]'"#, "no cluster would choose"),
    (CSV, "displayName: Widgets", "displayName:\u{a0}Widgets", "no-break space"),
    (CSV, "olm.skipRange: <0.9.0", "not a key: x", "cannot name an annotation"),
    (CSV, "installModes:", "installModes: []\n  unused:", "must support at least one"),
    (CSV, "- name: widgets.yoyo", "- name: gadgets.yoyo", "is not in manifests/"),
    (CSV, ", verbs: [get]", ", verbs: []", "has no verbs"),
    (CSV, r#"apiGroups: [""], resources"#, "resources", "lacks apiGroups"),
    (CSV, "replicas: 1", "replicas: one", "got string, want integer"),
    (CSV, "matchLabels: {app: manager}", "matchLabels: {app: other}", "which the pod template lacks"),
    (CSV, " labels: {app: manager}", " labels: {app: manager, tier: a b}", "not a valid label"),
    (CSV, r#"serviceAccountName: "keeper""#, "serviceAccountName: Keeper", "cannot name an account"),
    (CSV, "- name: main", "- name: Main", "container name"),
    (CSV, "image: example.com/manager:1", "image: ''", "has no image"),
    (CSV, "containerPort: 9443", "containerPort: 94430", "is not a port"),
    (CSV, "name: hooks", "name: hooks-of-the-manager", "cannot name a port"),
    (CSV, "ports: [{name: hooks, containerPort: 9443}]", "volumeMounts: [{name: data, mountPath: /d}]", "not a volume"),
    (CSV, "deploymentName: manager", "deploymentName: nobody", "which is not defined"),
    (CSV, "webhookPath: /check", "webhookPath: check", "is relative"),
    (CSV, "sideEffects: None", "sideEffects: Some", "must set sideEffects"),
    (CSV, "failurePolicy: Ignore", "failurePolicy: ignore", "has the failurePolicy"),
    (CSV, "timeoutSeconds: 1", "timeoutSeconds: 60", "timeout of 60"),
    (CSV, "admissionReviewVersions: [v1]", "admissionReviewVersions: [v2]", "no review version"),
    (CSV, "operations: [CONNECT]", "operations: [PATCH]", "not an operation"),
    (CRD, "scope: Namespaced", "scope: Global", "no valid scope"),
    (CRD, "group: yoyo.example.com", "group: yoyo.k8s.io", "belongs to Kubernetes"),
    (CRD, "name: widgets.yoyo", "name: widget.yoyo", "not named after its plural"),
    (CRD, "  versions:", "  versions:\n    - {name: v0, served: true, storage: true}", "2 storage versions"),
    (CRD, "type: integer, ", "", "has no type"),
    (CRD, "type: integer", "type: array", "array without items"),
];

#[rustfmt::skip]
const WARNINGS: &[Fault] = &[
    (ANNOTATIONS, "registry+v1", "plain", "is not \"registry+v1\""),
    (ANNOTATIONS, "channels.v1: stable", "channels.v1: ''", "names no channel"),
    (ANNOTATIONS, "channels.v1", "Channels.v1", "wrong case"),
    (CSV, "<0.9.0", "soon", "olm.skipRange"),
    (CSV, "<0.9.0", "<2.0.0", "newer than 1.0.0"),
    (CSV, "olm.skipRange", "olm.skiprange", "wrong case"),
    (CSV, "minKubeVersion", "minKubeversion", "wrong case"),
    (CSV, "olm.skipRange: <0.9.0", "olm.properties: soon", "no JSON list"),
    (CSV, "olm.skipRange: <0.9.0", r#"olm.properties: '[{"type": "olm.maxOpenshiftVersion", "value": "4.18"}]'"#, "wrong case"),
    (CSV, "olm.skipRange: <0.9.0", r#"olm.properties: '[{"type": "olm.maxOpenShiftVersion", "value": "soon"}]'"#, "limits nothing"),
    (CSV, "  minKubeVersion", "  \u{a0}minKubeVersion", "no-break space"),
    (CSV, "ports: [{name: hooks, containerPort: 9443}]", "env: [{name: RELATED_IMAGE_DB, value: 'example.com/db:1'}]", "a mirror would lack it"),
    (CSV, r#""size": 3"#, r#""size": 30"#, "spec.size must be at most 10"),
    (CSV, r#""size": 3"#, r#""sise": 3"#, "spec.sise is not in the schema"),
    (CSV, r#""kind": "Widget""#, r#""kind": "Gadget""#, "of no API that the bundle owns"),
    (CSV, "type: SingleNamespace", "type: Single", "not an install mode"),
    (CSV, "        version: v1", "        version: v2", "has no version"),
    (CSV, "verbs: [get]", "verbs: [read]", "not a verb"),
    (CSV, r#"[""], resources: [configmaps], verbs: [get]"#, "['*'], resources: ['*'], verbs: ['*']", "allows everything"),
    (CSV, r#"[""], resources: [configmaps]"#, "[policy], resources: [podsecuritypolicies]", "removed in Kubernetes 1.25"),
    (CSV, "replicas: 1", "replica: 1", "unknown field"),
    (CSV, r#"serviceAccountName: "keeper""#, "serviceAccountName: other", "no pod starts"),
    (CSV, "manager:1", "manager:latest", "can change"),
    (CRD, "apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1beta1", "removed in Kubernetes 1.22"),
];

fn findings(project: &Project, code: i32) -> Vec<Value> {
    items(&project.json(code, "bundle validate bundle --kube-version 1.34 -o json")["bundles"][0]["findings"])
        .to_vec()
}

fn is_caught((file, from, to, says): Fault, severity: &str, code: i32) {
    let project = Project::of("yoyo");
    let line = project.read(file).lines().position(|line| line.contains(from)).map(|index| index + 1);
    project.edit(file, from, to);
    let all = findings(&project, code);
    let found = all.iter().find(|it| it["message"].as_str().is_some_and(|message| message.contains(says)));
    let found = found.unwrap_or_else(|| panic!("nothing says {says:?}: {all:#?}"));
    assert_eq!(
        json!([found["severity"], found["file"], found["line"]]),
        json!([severity, file.trim_start_matches("bundle/"), line]),
        "{found:#}"
    );
    assert!(all.iter().all(|it| it["fix"] != ""), "{all:#?}");
}

#[test]
fn a_sound_bundle_has_no_findings() {
    let said = Project::of("yoyo").ok("bundle validate bundle --strict --kube-version 1.34");
    assert_eq!(said, "bundle: 0 errors, 0 warnings\n");
}

#[test]
fn each_fault_that_stops_an_install_is_an_error_on_its_line() {
    ERRORS.iter().for_each(|fault| is_caught(*fault, "error", 3));
}

#[test]
fn each_lesser_fault_is_a_warning_on_its_line() {
    WARNINGS.iter().for_each(|fault| is_caught(*fault, "warning", 0));
}

#[test]
fn a_dependency_that_the_resolver_cannot_read_is_an_error_in_whichever_file() {
    let project = Project::of("yoyo");
    let needs = |range| {
        format!("dependencies:\n- type: olm.package\n  value: {{packageName: a, version: '{range}'}}\n")
    };
    project.write("bundle/metadata/needs.yaml", needs(">=1.0.0"));
    assert_eq!(findings(&project, 0), [json!(null); 0]);
    project.write("bundle/metadata/needs.yaml", needs("^1"));
    let places: Vec<_> = findings(&project, 3).iter().map(|it| json!([it["file"], it["line"]])).collect();
    assert_eq!(places, [json!(["metadata/needs.yaml", 3])]);
}

#[test]
fn one_fault_hides_no_other() {
    let project = Project::of("yoyo");
    project.edit(CSV, "deploymentName: manager", "deploymentName: nobody");
    project.edit(CRD, "maximum: 10", "maximum: 2");
    project.write(
        "bundle/manifests/more.yaml",
        "---\nkind: Service\napiVersion: v1\nmetadata: {name: a}\n---\nkind: Job\n",
    );
    project.write(
        "bundle/metadata/dependencies.yml",
        "dependencies:\n- type: olm.gvk\n  value: {version: v1}\n",
    );
    fs::remove_file(project.path(ANNOTATIONS)).unwrap();
    let places: Vec<Value> = findings(&project, 3).iter().map(|it| json!([it["file"], it["line"]])).collect();
    let wanted = json!([
        ["manifests/csv.yaml", 13],
        ["manifests/csv.yaml", 54],
        ["manifests/more.yaml", 2],
        ["manifests/more.yaml", 6],
        ["metadata/annotations.yaml", null],
        ["metadata/dependencies.yml", 3],
    ]);
    assert_eq!(json!(places), wanted);
}

#[test]
fn text_names_the_place_and_the_fix_and_strict_fails_on_warnings() {
    let project = Project::of("yoyo");
    project.edit(CSV, r#""small""#, r#""\u001b[2J""#);
    project.edit(CSV, r#""size": 3"#, r#""\u001b": 3"#);
    project.ok("bundle validate bundle");
    let said = project.exits(3, "bundle validate bundle --strict").stdout;
    assert!(said.starts_with("bundle/manifests/csv.yaml:13: warning: example Widget"), "{said}");
    assert!(said.contains("\n  fix: ") && !said.contains('\x1b'), "{said}");
}

#[test]
fn a_removed_api_counts_only_from_its_release() {
    let project = Project::of("yoyo");
    project.edit(
        CSV,
        "minKubeVersion: 1.20.0",
        "nativeAPIs: [{group: batch, version: v1beta1, kind: CronJob}]",
    );
    project.ok("bundle validate bundle --kube-version 1.24");
    project.exits(3, "bundle validate bundle --kube-version v1.25.3");
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let clean = Project::of("yoyo");
    let (windows, as_json) = (Project::empty(), Project::empty());
    for (path, content) in FILES {
        let saved = format!("\u{feff}# notes\n---\n---\n{content}---\n").replace('\n', "\r\n");
        windows.write(&path.replace(".yaml", ".yml"), saved);
        as_json.write(&path.replace(".yaml", ".json"), format!("{:#}", clean.yaml(path)));
    }
    windows.write("bundle/manifests/.csv.yml.swp", [0, 1]);
    for project in [&windows, &as_json] {
        project.ok("bundle validate bundle --strict");
        assert_eq!(project.ok("bundle render bundle"), clean.ok("bundle render bundle"));
    }
    windows.edit("bundle/manifests/csv.yml", "replicas: 1", "replicas: one");
    assert_eq!(findings(&windows, 3)[0]["line"], 42);
}

#[test]
fn what_is_no_bundle_is_named_as_such() {
    let project = Project::of("yoyo");
    project.refuses("bundle validate bundle/metadata", "has no manifests/ folder");
    assert!(project.exits(2, "bundle validate ./bundel").stderr.contains("no such folder"));
    project.write("private.yaml", "kind: Secret");
    std::os::unix::fs::symlink("../../private.yaml", project.path("bundle/manifests/link.yaml")).unwrap();
    project.refuses("bundle validate bundle", "links to outside");
}
