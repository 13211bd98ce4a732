//! The cluster that kubectl points at, in which olm-rs is installed, and the registry that it can pull from.

use std::{
    env, fs,
    process::Command,
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use olm_e2e::{Console, Image, Value, condition, json, scratch_dir, tools::find, until_within};

/// Longer than the chart's lease, which a replica that is killed cannot release.
const PATIENCE: Duration = Duration::from_secs(240);

/// Where olm-rs runs.
pub fn system_namespace() -> String {
    env::var("OLM_E2E_NAMESPACE").unwrap_or_else(|_| olm_e2e::SYSTEM_NAMESPACE.into())
}

/// A name that no earlier run on this cluster has used.
pub fn unique(name: &str) -> String {
    static RUN: LazyLock<u64> =
        LazyLock::new(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
    format!("e2e-{name}-{:x}", *RUN)
}

fn run(program: &str, arguments: &[&str]) -> Result<String, String> {
    let program = find(program).unwrap_or_else(|| panic!("{program} is not installed"));
    let output = Command::new(program).args(arguments).output().expect("the program starts");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// Runs kubectl with the words of `line`.
pub fn try_kubectl(line: &str) -> Result<String, String> {
    run("kubectl", &line.split(' ').collect::<Vec<_>>())
}

#[track_caller]
pub fn kubectl(line: &str) -> String {
    try_kubectl(line).unwrap_or_else(|error| panic!("kubectl {line}: {error}"))
}

/// The plugin's output on both streams, whatever its exit code.
pub fn plugin(line: &str) -> String {
    let output = Command::new(olm_e2e::tools::binary("kubectl-operator")).args(line.split(' ')).output();
    let output = output.expect("the plugin starts");
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

pub fn console() -> Console {
    Console::start(Command::new(olm_e2e::tools::binary("kubectl-operator")))
}

/// Null if it cannot be had.
pub fn get(what: &str) -> Value {
    let text = try_kubectl(&format!("get {what} -o json"));
    text.map_or(Value::Null, |text| serde_json::from_str(&text).expect("kubectl prints JSON"))
}

pub fn try_apply(object: &Value) -> Result<String, String> {
    let directory = scratch_dir("object");
    let file = directory.path().join("object.json");
    fs::write(&file, object.to_string()).expect("the scratch directory is writable");
    run("kubectl", &["apply", "--server-side", "-f", &file.to_string_lossy()])
}

#[track_caller]
pub fn wait_until(what: &str, wanted: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let (mut last, mut shown) = (Value::Null, Value::Null);
    until_within(&format!("{wanted} on {what}"), PATIENCE, || {
        last = get(what);
        // Seen only if the test fails.
        if shown != last["status"] {
            shown = last["status"].clone();
            println!("{what}: {shown}");
        }
        let done = holds(&last);
        if !done {
            // Starting kubectl is costly, and the cluster may be on this machine.
            std::thread::sleep(Duration::from_secs(1));
        }
        done
    });
    last
}

#[track_caller]
pub fn wait_for(what: &str, kind: &str, status: &str, reason: &str) -> Value {
    wait_until(what, &format!("{kind}={status}/{reason}"), |object| {
        let found = condition(object, kind);
        found["status"] == status && found["reason"] == reason
    })
}

/// An object, as `kind/name`, that is deleted with this value, unless the test has failed.
pub struct Created(pub String);

impl Created {
    #[track_caller]
    pub fn new(object: &Value) -> Self {
        let applied = try_apply(object).unwrap_or_else(|error| panic!("{error}"));
        Self(applied.split(' ').next().unwrap_or_default().to_owned())
    }
}

impl Drop for Created {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let wait = !["namespace/", "persistentvolume/"].iter().any(|kind| self.0.starts_with(kind));
            kubectl(&format!("delete {} --wait={wait} --timeout={}s", self.0, PATIENCE.as_secs()));
        }
    }
}

/// What a claim says to get the [`volume`] of that name.
pub fn claim_spec(name: &str) -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "storageClassName": name, "resources": {"requests": {"storage": "1Mi"}}})
}

/// A volume on the node, in a storage class of its own, since the cluster may have none.
pub fn volume(name: &str) -> Value {
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": name,
        "capacity": {"storage": "1Mi"},
        "hostPath": {"path": format!("/var/lib/{name}"), "type": "DirectoryOrCreate"},
    });
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
}

/// Pushes an image of one layer, and gives the reference by which the cluster pulls it.
pub fn push(name: &str, image: &Image) -> String {
    let pull = env::var("OLM_E2E_REGISTRY").expect("OLM_E2E_REGISTRY names a registry");
    let target = format!("{}/{name}", env::var("OLM_E2E_PUSH_REGISTRY").unwrap_or_else(|_| pull.clone()));
    let directory = scratch_dir("image");
    let layer = directory.path().join("layer.tar");
    fs::write(&layer, image.layers[0].tar()).expect("the scratch directory is writable");
    let crane = |arguments: &[&str]| run("crane", arguments).unwrap_or_else(|error| panic!("crane: {error}"));
    crane(&["append", "--oci-empty-base", "-f", &layer.to_string_lossy(), "-t", &target]);

    let architecture = if env::consts::ARCH == "aarch64" { "arm64" } else { "amd64" };
    let mut settings = vec![format!("--set-platform=linux/{architecture}")];
    settings.extend(image.labels.iter().map(|(name, value)| format!("--label={name}={value}")));
    crane(&["mutate", &target].into_iter().chain(settings.iter().map(String::as_str)).collect::<Vec<_>>());
    format!("{pull}/{name}@{}", crane(&["digest", &target]))
}
