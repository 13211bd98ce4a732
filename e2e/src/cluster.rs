//! A real control plane: etcd, kube-apiserver and the controller manager.

use std::{
    cell::RefCell,
    env, fs,
    hash::{BuildHasher, RandomState},
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, LazyLock, Weak},
};

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    CRDS, Process, Request, SYSTEM_NAMESPACE, certificates, condition, deployments, free_port,
    http::{RUNTIME, wait_for},
    scratch_dir,
    tools::{repository, tool},
    until,
};

const CONTROLLERS: &str = "garbagecollector,namespace,serviceaccount,serviceaccount-token,clusterrole-aggregation,pvc-protection,pv-protection";

/// A cluster with the project's CRDs, and no nodes.
pub struct Cluster {
    /// The API server's URL.
    pub url: String,
    /// A token of `system:masters`.
    pub admin_token: String,
    /// A kubeconfig with that token.
    pub admin_kubeconfig: PathBuf,
    /// The API server, for tests that pause it.
    pub api_server: Process,
    etcd_url: String,
    helpers: Vec<Process>,
    _deployments: DropGuard,
    directory: TempDir,
    _turn: Option<Arc<SemaphorePermit<'static>>>,
}

impl Cluster {
    /// One cluster for all tests of this binary, with no servers in it.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(|| Cluster::launch(None));
        &SHARED
    }

    /// A cluster for the caller alone. It waits its turn if too many are running.
    pub fn private() -> Self {
        Self::launch(Some(take_turn()))
    }

    pub(crate) fn launch(turn: Option<Arc<SemaphorePermit<'static>>>) -> Self {
        let directory = scratch_dir("cluster");
        let (etcd, etcd_url) = start_etcd(directory.path());
        let port = free_port();
        let admin_token: String =
            [0, 1].map(|half| format!("{:016x}", RandomState::new().hash_one(half))).concat();
        let stop = CancellationToken::new();
        let mut cluster = Self {
            url: format!("https://127.0.0.1:{port}"),
            api_server: start_api_server(directory.path(), port, &etcd_url, &admin_token),
            admin_token,
            admin_kubeconfig: PathBuf::new(),
            etcd_url,
            helpers: vec![etcd],
            _deployments: stop.clone().drop_guard(),
            directory,
            _turn: turn,
        };
        cluster.admin_kubeconfig = cluster.kubeconfig("admin", &cluster.admin_token);
        cluster.wait_ready();
        cluster.install_crds();
        // After the CRDs, which its garbage collector would otherwise take half a minute to discover.
        let mut manager = Command::new(tool("kube-controller-manager"));
        manager
            .arg("--kubeconfig")
            .arg(&cluster.admin_kubeconfig)
            .arg(format!("--controllers={CONTROLLERS}"));
        manager.arg("--service-account-private-key-file").arg(&certificates().key);
        manager.args([
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ]);
        cluster.helpers.push(Process::spawn(manager, &cluster.directory().join("controller-manager.log")));
        RUNTIME.spawn(stop.run_until_cancelled_owned(deployments::mark_available(cluster.client())));
        cluster
    }

    /// A directory that lasts as long as the cluster, and holds its logs.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Drops etcd's history, so that any watch that resumes from an earlier version has expired.
    pub fn compact(&self) {
        let revision = &self.get("/api/v1/namespaces?limit=1")["metadata"]["resourceVersion"];
        let request = Request::new("POST", &format!("{}/v3/kv/compaction", self.etcd_url));
        let reply = request.json(&serde_json::json!({"revision": revision, "physical": true})).send();
        assert_eq!(reply.status, 200, "compacting etcd: {}", reply.text());
    }

    /// Kills the API server. etcd keeps its data.
    pub fn stop_api_server(&self) {
        self.api_server.kill();
    }

    /// Starts the API server again, killing it first if it runs, and waits until it is ready.
    pub fn restart_api_server(&self) {
        self.api_server.respawn(&[]);
        self.wait_ready();
    }

    /// Writes a kubeconfig that uses `token`.
    pub fn kubeconfig(&self, name: &str, token: &str) -> PathBuf {
        let server = json!({"server": self.url, "certificate-authority": certificates().ca});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": server}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": name}}],
            "current-context": "local",
        });
        write(self.directory(), &format!("{name}.kubeconfig"), &config.to_string())
    }

    /// An administrator's client, for use with [`block_on`](crate::block_on).
    pub fn client(&self) -> kube::Client {
        let file = Kubeconfig::read_from(&self.admin_kubeconfig).expect("the kubeconfig is readable");
        wait_for(async {
            let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
            let mut config = config.expect("the kubeconfig is valid");
            config.proxy_url = None;
            config.try_into().expect("a client can be built")
        })
    }

    /// Runs kubectl as the administrator, and gives what it printed.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(tool("kubectl"));
        command
            .env("KUBECONFIG", &self.admin_kubeconfig)
            .env("KUBECACHEDIR", self.directory().join("kubectl"));
        let output = command.args(arguments).output().expect("kubectl starts");
        assert!(
            output.status.success(),
            "kubectl {arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// The audit events, watches aside, of a ServiceAccount in the system namespace. The servers' accounts
    /// are named after them. Each event has `verb`, `requestURI`, `objectRef` and `responseStatus`.
    pub fn requests_by(&self, account: &str) -> Vec<Value> {
        let user = format!("system:serviceaccount:{SYSTEM_NAMESPACE}:{account}");
        let log = fs::read_to_string(self.directory().join("audit.log")).unwrap_or_default();
        // The last line may be half written.
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.filter(|event| event["user"]["username"] == user && event["verb"] != "watch").collect()
    }

    fn wait_ready(&self) {
        let ready = || Request::get(&format!("{}/readyz", self.url)).token(&self.admin_token).succeeds();
        self.api_server.wait_until("the API server", ready);
    }

    fn install_crds(&self) {
        for file in fs::read_dir(repository().join("api/crds")).expect("api/crds exists") {
            let yaml = fs::read(file.expect("api/crds is readable").path()).expect("a CRD is readable");
            let reply = self.request("POST", CRDS).body("application/yaml", yaml).send();
            assert_eq!(reply.status, 201, "a CRD was refused: {}", reply.text());
        }
        let established = |crd: &Value| condition(crd, "Established")["status"] == "True";
        until("the CRDs", || self.list(CRDS).iter().all(established));
    }
}

/// A test that already has a cluster gets another at once, or two such tests could wait for each other.
fn take_turn() -> Arc<SemaphorePermit<'static>> {
    static TURNS: LazyLock<Semaphore> = LazyLock::new(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let chosen = env::var("OLM_E2E_CLUSTERS").ok().and_then(|count| count.parse().ok());
        Semaphore::new(chosen.unwrap_or((cores / 2).clamp(2, 6)).max(1))
    });
    thread_local!(static HELD: RefCell<Weak<SemaphorePermit<'static>>> = const { RefCell::new(Weak::new()) });
    HELD.with_borrow(Weak::upgrade).unwrap_or_else(|| {
        let turn = Arc::new(wait_for(TURNS.acquire()).expect("the semaphore is never closed"));
        HELD.set(Arc::downgrade(&turn));
        turn
    })
}

fn start_etcd(directory: &Path) -> (Process, String) {
    let [clients, peers] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
    let mut etcd = Command::new(tool("etcd"));
    etcd.arg("--data-dir").arg(directory.join("etcd")).arg("--unsafe-no-fsync");
    etcd.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
    etcd.args(["--listen-peer-urls", &peers, "--heartbeat-interval=20", "--election-timeout=200"]);
    let etcd = Process::spawn(etcd, &directory.join("etcd.log"));
    etcd.wait_until("etcd", || Request::get(&format!("{clients}/health")).succeeds());
    (etcd, clients)
}

fn start_api_server(directory: &Path, port: u16, etcd: &str, admin_token: &str) -> Process {
    let audit = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived", "ResponseStarted"],
        "rules": [{"level": "Metadata", "userGroups": [format!("system:serviceaccounts:{SYSTEM_NAMESPACE}")]}],
    });
    let tls = certificates();
    let mut command = Command::new(tool("kube-apiserver"));
    for (flag, path) in [
        ("--tls-cert-file", &tls.cert),
        ("--tls-private-key-file", &tls.key),
        ("--service-account-key-file", &tls.cert),
        ("--service-account-signing-key-file", &tls.key),
        (
            "--token-auth-file",
            &write(directory, "tokens.csv", &format!("{admin_token},admin,1,system:masters\n")),
        ),
        ("--audit-policy-file", &write(directory, "audit.json", &audit.to_string())),
        ("--audit-log-path", &directory.join("audit.log")),
    ] {
        command.arg(flag).arg(path);
    }
    command.args([format!("--secure-port={port}"), format!("--etcd-servers={etcd}")]).args([
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-cluster-ip-range=10.96.0.0/16",
        // The watch cache needs a feature that etcd 3.4.16 lacks.
        "--watch-cache=false",
        // With no endpoints, a call to a Service then fails at once, and no cluster IP is dialled.
        "--enable-aggregator-routing",
    ]);
    // Starting up is mostly allocation, and collecting less often saves a good part of its CPU time.
    command.env("GOGC", "300");
    Process::spawn(command, &directory.join("kube-apiserver.log"))
}

fn write(directory: &Path, name: &str, text: &str) -> PathBuf {
    let path = directory.join(name);
    fs::write(&path, text).expect("the scratch directory is writable");
    path
}
