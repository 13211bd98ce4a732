//! A chart with real pods, and the container that renders it.

use olm_e2e::{Chart, json, scratch_dir};

use crate::{cluster::*, operator::*};

const LOGIN: &str = r#"{{ $tls := genSelfSignedCert "app" nil nil 30 }}
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {{ dict "password" (randAlphaNum 20) "tls.crt" $tls.Cert "tls.key" $tls.Key | toJson }}
"#;

#[test]
#[ignore = "needs pods: run `cargo xtask e2e`"]
fn a_chart_with_a_hook_and_a_generated_password_installs_and_upgrades() {
    let (name, folder, labels) = (unique("chart"), scratch_dir("chart"), json!({"app": "app"}));
    let (mut app, mut hook) = (pod_spec(&IMAGE), pod_spec(&IMAGE));
    app["volumes"] = json!([{"name": "tls", "secret": {"secretName": "login"}}]);
    app["containers"][0]["volumeMounts"] =
        json!([{"name": "tls", "mountPath": "/tmp/k8s-webhook-server/serving-certs"}]);
    (hook["restartPolicy"], hook["containers"][0]["args"]) = (json!("Never"), json!(["hook"]));
    let template = json!({"metadata": {"labels": labels, "annotations": {"version": "{{ .Chart.Version }}"}}, "spec": app});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    let deployment =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "app"}, "spec": spec});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "prepare"}, "spec": {"template": {"spec": hook}}});
    let run = |version| {
        let chart = Chart::new(&name, version)
            .file("templates/login.yaml", LOGIN)
            .file("templates/deployment.yaml", &deployment);
        chart.hook(job.clone(), "pre-install,pre-upgrade", &[]).write(folder.path());
        let said = plugin(&format!("run bundle {} --timeout 4m", folder.path().display()));
        assert!(said.contains(&format!("{version} is ready")), "{said}");
        let mut job = get(&format!("-n {name} job/prepare"));
        assert_eq!(job["status"]["succeeded"], 1);
        (get(&format!("-n {name} secret/login"))["data"].take(), job["metadata"]["uid"].take())
    };
    let (first, second) = (run("1.0.0"), run("1.1.0"));
    let _made = [Created(format!("clusterextension/{name}")), Created(format!("namespace/{name}"))];
    assert_eq!(first.0, second.0);
    assert_ne!(first.1, second.1, "the hook runs for each version");
}

#[test]
#[ignore = "needs pods: run `cargo xtask e2e`"]
fn the_container_that_renders_has_no_token() {
    // The image has no other program that opens a file.
    let open = |container: &str, path: &str| {
        let pod = format!("-n {} deployment/operator-controller-controller-manager", system_namespace());
        try_kubectl(&format!("exec {pod} -c {container} -- helm show chart {path}"))
            .expect_err("it is no chart")
    };
    for path in ["/var/run/secrets/kubernetes.io/serviceaccount/token", "/var/run/olm/catalogd-token/token"] {
        let [there, missing] = ["manager", "helm"].map(|container| open(container, path));
        assert!(there.contains("gzipped archive") && missing.contains("not found"), "{there}\n{missing}");
    }
}
