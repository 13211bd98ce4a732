//! What only a running operator, and Kubernetes' other controllers, can show.

use std::{fs::File, io::Read};

use flate2::read::GzDecoder;
use olm_e2e::{Value, condition, json, scratch_dir, until};

use crate::{cluster::*, operator::*};

#[test]
#[ignore = "needs pods: run `cargo xtask e2e`"]
fn every_kind_of_webhook_and_an_api_service_answer() {
    let operator = Installed::new("hooks", |name| vec![complete(name)]);
    let name = &operator.name;
    // A ready pod reaches its Service a moment later.
    until("the refusal of a bad widget", || {
        try_apply(&operator.widget(json!({"size": -1})))
            .is_err_and(|error| error.contains("must not be negative"))
    });
    try_apply(&operator.widget(json!({}))).unwrap();
    let spec =
        |version| get(&format!("-n {name} widgets.{version}.{name}.example.com sample"))["spec"].take();
    assert_eq!([spec("v1"), spec("v2")], [json!({"size": 1}), json!({"length": 1})]);

    wait_for(&format!("apiservice/v1.api.{name}.example.com"), "Available", "True", "Passed");
    until("the API service's answer", || {
        try_kubectl(&format!("get --raw /apis/api.{name}.example.com/v1/echoes/hello"))
            .is_ok_and(|it| it.contains("hello"))
    });
}

#[test]
#[ignore = "needs pods: run `cargo xtask e2e`"]
fn status_follows_the_pod_and_a_restart_is_left_alone() {
    let operator = Installed::new("health", |name| vec![plain(name, "1.0.0")]);
    let (name, revision) = (&operator.name, format!("clusterobjectset/{}-1", operator.name));
    let pod = kubectl(&format!("get -n {name} pods -o jsonpath={{.items[0].metadata.name}}"));
    let set_ready = |ready| {
        kubectl(&format!(
            "create --raw /api/v1/namespaces/{name}/pods/{pod}:8081/proxy/ready/{ready} -f /dev/null"
        ))
    };
    set_ready(false);
    wait_for(&revision, "Available", "False", "ProbeFailure");
    wait_for(&operator.extension.0, "Available", "False", "ProbeFailure");
    set_ready(true);
    wait_for(&revision, "Available", "True", "ProbesSucceeded");
    operator.reaches("1.0.0");

    kubectl(&format!("rollout restart -n {name} deployment/{name}"));
    kubectl(&format!("rollout status -n {name} deployment/{name} --timeout=4m"));
    operator.reaches("1.0.0");
    let template = get(&format!("-n {name} deployment/{name}"))["spec"]["template"].take();
    assert!(template["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string());
    assert_eq!(kubectl(&format!("get -n {name} replicasets -o name")).lines().count(), 2);
}

#[test]
#[ignore = "needs pods: run `cargo xtask e2e`"]
fn the_old_pod_serves_through_an_upgrade_to_a_bad_image() {
    let operator = Installed::new("upgrade", |name| {
        vec![
            plain(name, "1.0.0"),
            broken(name, "1.0.1").replaces("1.0.0"),
            plain(name, "1.0.2").edges(json!({"skipRange": "<1.0.2"})),
        ]
    });
    let revision = |number| format!("clusterobjectset/{}-{number}", operator.name);
    operator.pin("1.0.1");
    let stuck = wait_for(&revision(2), "Available", "False", "ProbeFailure");
    assert_eq!(condition(&stuck, "Progressing")["reason"], "RollingOut");
    assert_eq!(get(&revision(1))["spec"]["lifecycleState"], "Active");
    // The kubelet's reason is ErrImagePull and ImagePullBackOff by turns.
    operator.is_unready_with(&["container manager with image", "echo-operator:missing", "ImagePull"]);
    until("the old pod to admit a widget", || try_apply(&operator.widget(json!({"size": 2}))).is_ok());

    operator.pin("1.0.2");
    operator.reaches("1.0.2");
    wait_until(&revision(1), "Archived", |set| set["spec"]["lifecycleState"] == "Archived");
}

#[test]
#[ignore = "needs pods: run `cargo xtask e2e`"]
fn a_phase_waits_until_its_claim_is_bound() {
    let name = unique("claim");
    let _namespace =
        Created::new(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    let object =
        |kind: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": name}});
    let mut claim = object("PersistentVolumeClaim");
    claim["spec"] = claim_spec(&name);
    let set = Created::new(&json!({
        "apiVersion": "olm.operatorframework.io/v1",
        "kind": "ClusterObjectSet",
        "metadata": {"name": name},
        "spec": {
            "revision": 1, "lifecycleState": "Active", "collisionProtection": "Prevent",
            "phases": [
                {"name": "storage", "objects": [{"object": claim}]},
                {"name": "rest", "objects": [{"object": object("ConfigMap")}]},
            ],
            "progressionProbes": [{
                "selector": {"type": "GroupKind", "groupKind": {"group": "", "kind": "PersistentVolumeClaim"}},
                "assertions": [{"type": "FieldValue", "fieldValue": {"fieldPath": "status.phase", "value": "Bound"}}],
            }],
        },
    }));
    let waiting = wait_for(&set.0, "Available", "False", "ProbeFailure");
    let message = &condition(&waiting, "Available")["message"];
    assert!(message.as_str().unwrap().contains(r#"expected: "Bound" got: "Pending""#), "{message}");
    assert!(get(&format!("-n {name} configmap/{name}")).is_null());

    let _volume = Created::new(&volume(&name));
    wait_for(&set.0, "Available", "True", "ProbesSucceeded");
    assert!(get(&format!("-n {name} configmap/{name}")).is_object());
}

#[test]
#[ignore = "needs pods: run `cargo xtask e2e`"]
fn a_crash_loop_is_reported_with_its_exit_code_and_image_and_without_its_log() {
    let operator = Installed::start("crash", |name| vec![crashing(name, "1.0.0")]);
    let name = &operator.name;
    let end =
        |pods: &Value| pods["items"][0]["status"]["containerStatuses"][0]["lastState"]["terminated"].clone();
    let pods = wait_until(&format!("-n {name} pods"), "a restart", |pods| end(pods)["message"].is_string());
    let image = pods["items"][0]["spec"]["containers"][0]["image"].as_str().unwrap();
    let extension = operator.is_unready_with(&["CrashLoopBackOff", "exit code 1 (Error)", image]);

    assert!(end(&pods)["message"].as_str().unwrap().contains("tls.crt"), "the log names the missing file");
    let revision = get(&format!("clusterobjectset/{name}-1"));
    let events = get(&format!(
        "events -A --field-selector involvedObject.name={name},involvedObject.kind=ClusterExtension"
    ));
    for shown in [extension, revision, events] {
        assert!(shown.is_object() && !shown.to_string().contains("tls.crt"), "{shown}");
    }

    // Whoever may read the log is shown it. The progress page first waits out the crashes of a slow start.
    let console = console();
    for path in ["extension", "progress"] {
        until(path, || console.get(&format!("{path}?name={name}")).send().text().contains("tls.crt"));
    }
    for command in ["logs", "why", "resume --timeout 2s"] {
        until(command, || plugin(&format!("{command} {name}")).contains("tls.crt"));
    }
    let directory = scratch_dir("support");
    let file = directory.path().join("bundle.tar.gz");
    until("a support bundle with the log", || {
        let mut all = Vec::new();
        plugin(&format!("support-bundle {name} -o {}", file.display()));
        GzDecoder::new(File::open(&file).unwrap()).read_to_end(&mut all).unwrap();
        ["manager.log", "tls.crt", "system/logs"].iter().all(|it| String::from_utf8_lossy(&all).contains(it))
    });
}

#[test]
#[ignore = "needs pods: run `cargo xtask e2e`"]
fn a_pod_that_fits_no_node_is_reported_in_the_schedulers_words() {
    let nowhere = json!({"template": {"spec": {"nodeSelector": {"example.com/no-such-label": "true"}}}});
    let operator = Installed::start("nowhere", |name| vec![plain(name, "1.0.0").deployment_spec(nowhere)]);
    operator.is_unready_with(&["can't be scheduled (Unschedulable)", "node affinity/selector"]);
}

#[test]
#[ignore = "needs pods: run `cargo xtask e2e`"]
fn a_stateful_sets_claim_outlives_recreation_and_goes_only_on_request() {
    let _volume = Created::new(&volume(&unique("store")));
    let operator = Installed::new("store", |name| {
        // With this policy the set owns its claims, so deleting it in the usual way would take them along.
        let spec = |service| json!({"serviceName": service, "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}});
        vec![store(name, "1.0.0", spec("old")), store(name, "1.0.1", spec("new")).replaces("1.0.0")]
    });
    let name = &operator.name;
    let [set, pod, claim] =
        ["statefulset/store", "pod/store-0", "pvc/data-store-0"].map(|it| format!("-n {name} {it}"));
    let uid = |what: &str| {
        let metadata = get(what)["metadata"].take();
        assert!(metadata.is_object() && metadata["deletionTimestamp"].is_null(), "{what} is gone or going");
        metadata["uid"].clone()
    };
    wait_until(&claim, "an owner", |claim| claim["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet");
    let (first_set, first_pod, first_claim) = (uid(&set), uid(&pod), uid(&claim));

    operator.pin("1.0.1");
    operator.reaches("1.0.1");
    assert_ne!(uid(&set), first_set, "serviceName can't change in place");
    assert_eq!([uid(&pod), uid(&claim)], [first_pod, first_claim.clone()]);

    try_apply(&extension(name, "1.0.1", "Keep")).unwrap();
    kubectl(&format!("delete {} --timeout=4m", operator.extension.0));
    wait_until(&pod, "deletion", Value::is_null);
    assert!(get(&set).is_null());
    assert_eq!(uid(&claim), first_claim);

    try_apply(&extension(name, "1.0.1", "Delete")).unwrap();
    operator.reaches("1.0.1");
    assert_eq!(uid(&claim), first_claim);
    drop(operator.extension);
    wait_until(&claim, "deletion", Value::is_null);
}

#[test]
#[ignore = "needs pods: run `cargo xtask e2e`"]
fn one_manifest_gives_an_operator_all_that_a_platform_team_needs_and_an_upgrade_keeps_it() {
    let name = unique("tuned");
    let ((old, mirror), (new, _)) = (mirrored(&name, "1.0.0"), mirrored(&name, "1.0.1"));
    let new =
        new.replaces("1.0.0").deployment_spec(json!({"template": {"metadata": {"labels": {"new": "yes"}}}}));
    let _catalog = catalog(&[old, new]);
    let _namespace = Created(format!("namespace/{name}"));
    let pod = json!({"priorityClassName": name, "containers": [{"name": "manager", "args": ["--verbose"]}]});
    let patch = |kind, patch: Value| json!({"target": {"kind": kind}, "patch": patch.to_string()});
    let object = |api_version: &str, kind| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    let (mut class, mut widget) = (
        object("scheduling.k8s.io/v1", "PriorityClass"),
        object(&format!("{name}.example.com/v1"), "Widget"),
    );
    (class["value"], widget["spec"]) = (json!(1000), json!({"size": 3}));
    let settings = json!({
        "images": [mirror],
        "objects": [object("v1", "Namespace"), class, widget],
        "patches": [
            patch("Deployment", json!({"spec": {"replicas": 2, "template": {"spec": pod}}})),
            patch("ServiceAccount", json!({"metadata": {"annotations": {"iam.example.com/role": "operator"}}})),
        ],
    });
    let mut resource = None;
    for version in ["1.0.0", "1.0.1"] {
        let mut manifest = extension(&name, version, "Delete");
        json_patch::merge(&mut manifest["spec"], &settings);
        try_apply(&manifest).unwrap();
        wait_until(
            &resource.get_or_insert_with(|| Created(format!("clusterextension/{name}"))).0,
            version,
            |it| {
                condition(it, "Ready")["status"] == "True"
                    && it["status"]["install"]["bundle"]["version"] == version
            },
        );
        let newest = if version == "1.0.0" { "!new" } else { "new" };
        let pods =
            get(&format!("-n {name} pods -l {newest} --field-selector status.phase=Running"))["items"].take();
        assert_eq!(pods.as_array().unwrap().len(), 2);
        let (pod, container) = (&pods[0]["spec"], &pods[0]["spec"]["containers"][0]);
        assert!(container["image"].as_str().unwrap().starts_with(mirror["newName"].as_str().unwrap()));
        assert_eq!((&pod["priority"], &container["args"]), (&json!(1000), &json!(["--verbose"])));
        assert_eq!(
            get(&format!("-n {name} serviceaccount/{name}"))["metadata"]["annotations"]["iam.example.com/role"],
            "operator"
        );
        assert_eq!(get(&format!("-n {name} widgets.{name}.example.com {name}"))["spec"]["size"], 3);
    }
}
