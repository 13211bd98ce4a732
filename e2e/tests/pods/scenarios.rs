//! What only a running operator, and Kubernetes' other controllers, can show.

use olm_e2e::{condition, json, until};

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
    let (mut claim, size) = (object("PersistentVolumeClaim"), json!({"storage": "1Mi"}));
    claim["spec"] =
        json!({"accessModes": ["ReadWriteOnce"], "storageClassName": name, "resources": {"requests": size}});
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

    let volume = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": name, "capacity": size, "hostPath": {"path": "/tmp/never-mounted"}});
    try_apply(
        &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume}),
    )
    .unwrap();
    wait_for(&set.0, "Available", "True", "ProbesSucceeded");
    assert!(get(&format!("-n {name} configmap/{name}")).is_object());
    kubectl(&format!("delete persistentvolume/{name} --wait=false"));
}
