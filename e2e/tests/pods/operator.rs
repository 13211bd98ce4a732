//! echo-operator as an image, a bundle and a catalog, installed.

use std::{fs, process::Command, sync::LazyLock};

use olm_e2e::{Bundle, Image, Layer, Value, certificates, json};

use crate::cluster::{Created, claim_spec, kubectl, push, unique, wait_for, wait_until};

/// The program and the libraries that it was linked with, so that no base image is needed.
pub static IMAGE: LazyLock<String> = LazyLock::new(|| {
    let program = env!("CARGO_BIN_EXE_echo-operator");
    let linked = Command::new("ldd").arg(program).output().expect("ldd starts: this needs Linux").stdout;
    let linked = String::from_utf8_lossy(&linked);
    let libraries = linked.split_whitespace().filter_map(|word| Some((word.strip_prefix('/')?, word)));
    let files = libraries.chain([("echo-operator", program)]);
    let layer = Layer::of(files.map(|(name, path)| (name, fs::read(path).expect("it is readable"))));
    push("olm-e2e/echo-operator", &Image::new([layer]))
});

/// A bundle that runs the operator. Nothing calls it.
pub fn plain(package: &str, version: &str) -> Bundle {
    running(Bundle::new(package, version), &IMAGE)
}

/// A bundle whose image is not in the registry.
pub fn broken(package: &str, version: &str) -> Bundle {
    let repository = IMAGE.split('@').next().unwrap_or_default();
    running(Bundle::new(package, version), &format!("{repository}:missing"))
}

/// A bundle whose image is named at a registry that doesn't exist, and the override that finds it.
pub fn mirrored(package: &str, version: &str) -> (Bundle, Value) {
    let (mirror, path) = IMAGE.split_once("/olm-e2e/").expect("it was pushed there");
    let bundle = running(Bundle::new(package, version), &format!("origin.invalid/olm-e2e/{path}"));
    (bundle, json!({"name": "origin.invalid", "newName": mirror}))
}

/// A bundle whose operator finds no certificate, says so in its log, and ends. Its pod's status quotes that log.
pub fn crashing(package: &str, version: &str) -> Bundle {
    let mut pod = pod_spec(&IMAGE);
    pod["containers"][0]["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
    Bundle::new(package, version).deployment_spec(json!({"template": {"spec": pod}}))
}

/// Plain manifests with the StatefulSet `store`, with `spec` merged in. Its one claim is `data-store-0`, and
/// asks for the storage class that is named after the package.
pub fn store(package: &str, version: &str, spec: Value) -> Bundle {
    let read = |path| fs::read_to_string(path).expect("the certificates are readable");
    let keys = json!({"tls.crt": read(&certificates().cert), "tls.key": read(&certificates().key)});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "store"}, "stringData": keys});
    let mut pod = pod_spec(&IMAGE);
    pod["volumes"] = json!([{"name": "tls", "secret": {"secretName": "store"}}]);
    pod["containers"][0]["volumeMounts"] = json!([
        {"name": "tls", "mountPath": "/tmp/k8s-webhook-server/serving-certs"},
        {"name": "data", "mountPath": "/data"},
    ]);
    let labels = json!({"app": "store"});
    let mut set = json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "store"},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec(package)}],
        },
    });
    json_patch::merge(&mut set["spec"], &spec);
    Bundle::new(package, version).without_crd().plain_manifests().object(secret).object(set)
}

pub fn pod_spec(image: &str) -> Value {
    let container = json!({
        "name": "manager",
        "image": image,
        "command": ["/echo-operator"],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": 8081}, "periodSeconds": 1},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let security =
        json!({"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}});
    json!({"containers": [container], "securityContext": security})
}

/// With the webhook that has a certificate mounted, which the operator needs to start.
fn running(bundle: Bundle, image: &str) -> Bundle {
    let webhooks = [webhook(&bundle.package, "ValidatingAdmissionWebhook", "validate")];
    bundle
        .deployment_spec(json!({"template": {"spec": pod_spec(image)}}))
        .csv_spec(json!({"webhookdefinitions": webhooks}))
}

fn webhook(package: &str, kind: &str, path: &str) -> Value {
    let group = format!("{package}.example.com");
    let mut webhook = json!({
        "type": kind,
        "generateName": format!("{path}.{group}"),
        "deploymentName": package,
        "containerPort": 443,
        "targetPort": 9443,
        "webhookPath": format!("/{path}"),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    if kind == "ConversionWebhook" {
        webhook["conversionCRDs"] = json!([format!("widgets.{group}")]);
    } else {
        webhook["rules"] = json!([{"apiGroups": [group], "apiVersions": ["v1"], "resources": ["widgets"], "operations": ["CREATE"]}]);
    }
    webhook
}

/// A bundle that uses all that the operator can do.
pub fn complete(package: &str) -> Bundle {
    let webhooks = [
        ("ValidatingAdmissionWebhook", "validate"),
        ("MutatingAdmissionWebhook", "mutate"),
        ("ConversionWebhook", "convert"),
    ]
    .map(|(kind, path)| webhook(package, kind, path));
    let api = json!({
        "group": format!("api.{package}.example.com"), "version": "v1", "kind": "Echo", "name": "echoes",
        "deploymentName": package, "containerPort": 9443,
    });
    let mut bundle = plain(package, "1.0.0")
        .csv_spec(json!({"webhookdefinitions": webhooks, "apiservicedefinitions": {"owned": [api]}}));
    let v1 = bundle.crd["spec"]["versions"][0].take();
    let spec = json!({"type": "object", "properties": {"length": {"type": "integer"}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    bundle.crd["spec"]["versions"] =
        json!([v1, {"name": "v2", "served": true, "storage": false, "schema": schema}]);
    bundle
}

/// A Serving catalog of one package's bundles, named after it. The webhook has to give it its name label.
pub fn catalog(bundles: &[Bundle]) -> Created {
    let package = &bundles[0].package;
    let entries: Vec<_> = bundles.iter().map(|bundle| &bundle.entry).collect();
    let mut blobs = vec![
        json!({"schema": "olm.package", "name": package, "defaultChannel": "stable"}),
        json!({"schema": "olm.channel", "package": package, "name": "stable", "entries": entries}),
    ];
    blobs.extend(bundles.iter().map(|it| it.blob(&push(&format!("olm-e2e/{}", it.name()), &it.image()))));
    let image = push(&format!("olm-e2e/{package}-catalog"), &Image::of_blobs(&blobs));
    let catalog = Created::new(&json!({
        "apiVersion": "olm.operatorframework.io/v1",
        "kind": "ClusterCatalog",
        "metadata": {"name": package},
        "spec": {"source": {"type": "Image", "image": {"ref": image}}},
    }));
    wait_for(&catalog.0, "Serving", "True", "Available");
    catalog
}

/// The extension for a [`catalog`]'s package, with `data` as its policy for an uninstall.
pub fn extension(name: &str, version: &str, data: &str) -> Value {
    let selector = json!({"matchLabels": {"olm.operatorframework.io/metadata.name": name}});
    let source = json!({"packageName": name, "version": version, "selector": selector});
    json!({
        "apiVersion": "olm.operatorframework.io/v1",
        "kind": "ClusterExtension",
        "metadata": {"name": name},
        "spec": {"namespace": name, "source": {"sourceType": "Catalog", "catalog": source}, "uninstall": {"data": data}},
    })
}

/// An extension, at first pinned to 1.0.0. Its namespace and Deployment have its name.
pub struct Installed {
    pub name: String,
    pub extension: Created,
    _catalog: Created,
    _namespace: Created,
}

impl Installed {
    /// Waits until it is Ready.
    pub fn new(name: &str, bundles: impl FnOnce(&str) -> Vec<Bundle>) -> Self {
        let installed = Self::start(name, bundles);
        installed.reaches("1.0.0");
        installed
    }

    pub fn start(name: &str, bundles: impl FnOnce(&str) -> Vec<Bundle>) -> Self {
        let name = unique(name);
        let _namespace =
            Created::new(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let _catalog = catalog(&bundles(&name));
        let extension = Created::new(&extension(&name, "1.0.0", "Delete"));
        Self { name, extension, _catalog, _namespace }
    }

    /// Waits until Ready is False with a message that has all these words, and gives the extension.
    #[track_caller]
    pub fn is_unready_with(&self, words: &[&str]) -> Value {
        wait_until(&self.extension.0, &format!("Ready=False with {words:?}"), |extension| {
            let ready = olm_e2e::condition(extension, "Ready");
            let message = ready["message"].as_str().unwrap_or_default();
            ready["status"] == "False" && words.iter().all(|word| message.contains(word))
        })
    }

    pub fn pin(&self, version: &str) {
        let patch = json!({"spec": {"source": {"catalog": {"version": version}}}});
        kubectl(&format!("patch {} --type=merge -p {patch}", self.extension.0));
    }

    #[track_caller]
    pub fn reaches(&self, version: &str) {
        wait_until(&self.extension.0, &format!("Ready at {version}"), |extension| {
            olm_e2e::condition(extension, "Ready")["status"] == "True"
                && extension["status"]["install"]["bundle"]["version"] == version
        });
    }

    pub fn widget(&self, spec: Value) -> Value {
        let metadata = json!({"name": "sample", "namespace": self.name});
        json!({"apiVersion": format!("{}.example.com/v1", self.name), "kind": "Widget", "metadata": metadata, "spec": spec})
    }
}
