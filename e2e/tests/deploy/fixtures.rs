//! A cluster with the chart installed, and catalogd run with the chart's arguments and rights.

use std::{
    net::SocketAddr,
    path::Path,
    process::{Command, Output},
    sync::LazyLock,
};

use olm_e2e::{
    CATALOGS, Cluster, Image, Process, Registry, Request, SYSTEM_NAMESPACE, Value, block_on, certificates,
    free_port, json,
    tools::{binary, find, repository},
};

pub const CORE: &str = "/api/v1/namespaces/olmv1-system";
pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/olmv1-system/deployments";
pub const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/catalogd-mutating-webhook-configuration";
pub const CATALOGD: &str = "catalogd-controller-manager";
pub const SERVICE_HOST: &str = "catalogd-service.olmv1-system.svc";
/// The harness has created the CRDs already, as an earlier installation would have.
pub const INSTALL: [&str; 6] =
    ["upgrade", "--install", "olm", "charts/olm", "--take-ownership", "--force-conflicts"];

pub fn helm_command() -> Command {
    let mut command = Command::new(find("helm").expect("helm is installed: run `cargo xtask tools`"));
    command.current_dir(repository());
    command
}

#[track_caller]
pub fn helm(cluster: &Cluster, arguments: &[&str]) -> Output {
    let mut command = helm_command();
    command
        .env("KUBECONFIG", &cluster.admin_kubeconfig)
        .env("KUBECACHEDIR", cluster.directory().join("helm"));
    let output = command.args(arguments).output().expect("helm starts");
    assert!(output.status.success(), "helm {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    output
}

/// The shared cluster, with the chart and its delegation policy.
pub fn installed() -> &'static Cluster {
    static INSTALLED: LazyLock<&Cluster> = LazyLock::new(|| {
        let options =
            ["--set=delegationPolicy=true", r#"--set-json=readers=[{"kind":"User","name":"reader"}]"#];
        helm(Cluster::shared(), &[&INSTALL[..], &options].concat());
        Cluster::shared()
    });
    &INSTALLED
}

pub struct Replica {
    pub process: Process,
    port: u16,
}

/// Two replicas, started at the same moment, that serve the catalog `birds`.
pub fn replicas() -> &'static [Replica; 2] {
    static REPLICAS: LazyLock<[Replica; 2]> = LazyLock::new(|| {
        let cluster = installed();
        let kubeconfig = cluster.kubeconfig(CATALOGD, &cluster.token(SYSTEM_NAMESPACE, CATALOGD, &[]));
        let replicas = [(); 2].map(|()| Replica::spawn(&kubeconfig, &["--exposure-interval=500ms"]));
        let image = Image::of_blobs(&[json!({"schema": "olm.package", "name": "wren"})]);
        let reference = Registry::shared().push("catalogs/birds:latest", &image).pinned;
        let catalog = json!({
            "apiVersion": "olm.operatorframework.io/v1",
            "kind": "ClusterCatalog",
            "metadata": {"name": "birds", "labels": {"olm.operatorframework.io/metadata.name": "birds"}},
            "spec": {"source": {"type": "Image", "image": {"ref": reference}}},
        });
        replicas[0].process.show_log_on_failure();
        cluster.wait_for(&cluster.create(CATALOGS, catalog), "Serving", "True");
        replicas
    });
    REPLICAS.iter().for_each(|replica| replica.process.show_log_on_failure());
    &REPLICAS
}

impl Replica {
    /// With the Deployment's arguments, less those that `flags` repeats.
    pub fn spawn(kubeconfig: &Path, flags: &[&str]) -> Self {
        let (cluster, port) = (installed(), free_port());
        let deployment = cluster.get(&format!("{DEPLOYMENTS}/{CATALOGD}"));
        let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array();
        let mut command = Command::new(binary("catalogd"));
        command.env("KUBECONFIG", kubeconfig).env("NO_PROXY", "localhost,127.0.0.1");
        command.args(arguments.expect("it has arguments").iter().filter_map(Value::as_str)).args(flags);
        command.args(["--system-namespace", SYSTEM_NAMESPACE, "--webhook-server-port=0"]);
        command.args(["--health-probe-bind-address=0", "--metrics-bind-address=0"]);
        command.arg(format!("--catalogs-server-addr=127.0.0.1:{port}"));
        command.arg("--pull-cas-dir").arg(&certificates().ca_dir);
        command.arg("--cache-dir").arg(cluster.directory().join(format!("cache-{port}")));
        let process = Process::spawn(command, &cluster.directory().join(format!("catalogd-{port}.log")));
        process.show_log_on_failure();
        Self { process, port }
    }

    /// Whether a client that trusts only `ca`, and knows this replica as `host`, can read the catalog.
    pub fn serves(&self, host: &str, ca: &str) -> bool {
        let token = installed().token(SYSTEM_NAMESPACE, "catalog-reader", &["catalogd"]);
        let client = reqwest::Client::builder()
            .tls_certs_only(reqwest::Certificate::from_pem_bundle(ca.as_bytes()).expect("it is PEM"))
            .resolve(host, SocketAddr::from(([127, 0, 0, 1], self.port)))
            .no_proxy();
        let url = format!("https://{host}:{}/catalogs/birds/api/v1/all", self.port);
        let request = client.build().expect("a client can be built").get(url).bearer_auth(token);
        block_on(async { request.send().await.is_ok_and(|reply| reply.status() == 200) })
    }
}

/// The CA in a ConfigMap of the system namespace, once it is there.
pub fn published_ca(name: &str) -> String {
    let found =
        installed().wait_until(&format!("{CORE}/configmaps/{name}"), "a CA", |it| it["data"].is_object());
    found["data"]["ca.crt"].as_str().expect("the key is ca.crt").to_owned()
}

/// A request by `user`, who is in no group but that of everyone.
pub fn by(user: &str, method: &str, path: &str) -> Request {
    installed().request(method, path).header("impersonate-user", user)
}

pub fn extension(name: &str, spec: Value) -> Value {
    let source = json!({"sourceType": "Catalog", "catalog": {"packageName": "wren"}});
    let mut extension = json!({
        "apiVersion": "olm.operatorframework.io/v1",
        "kind": "ClusterExtension",
        "metadata": {"name": name},
        "spec": {"namespace": "nest", "source": source},
    });
    json_patch::merge(&mut extension["spec"], &spec);
    extension
}

/// Serves a namespaced kind with any content, and gives the path of its collection in `namespace`.
pub fn define(cluster: &Cluster, api_version: &str, kind: &str, plural: &str, namespace: &str) -> String {
    let (group, version) = api_version.split_once('/').expect("it has a group");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    });
    cluster.wait_for(&cluster.create(olm_e2e::CRDS, crd), "Established", "True");
    format!("/apis/{api_version}/namespaces/{namespace}/{plural}")
}
