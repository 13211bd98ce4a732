//! echo-operator as an image, a bundle and a catalog, installed.

use std::{fs, process::Command, sync::LazyLock};

use olm_e2e::{Bundle, Image, Layer, Value, json};

use crate::cluster::{Created, kubectl, push, unique, wait_for, wait_until};

/// The program and the libraries that it was linked with, so that no base image is needed.
static IMAGE: LazyLock<String> = LazyLock::new(|| {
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

/// With the webhook that has a certificate mounted, which the operator needs to start.
fn running(bundle: Bundle, image: &str) -> Bundle {
    let container = json!({
        "name": "manager",
        "image": image,
        "command": ["/echo-operator"],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": 8081}, "periodSeconds": 1},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let security =
        json!({"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}});
    let webhooks = [webhook(&bundle.package, "ValidatingAdmissionWebhook", "validate")];
    bundle
        .deployment_spec(
            json!({"template": {"spec": {"containers": [container], "securityContext": security}}}),
        )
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

/// An extension that is Ready at 1.0.0. Its namespace and Deployment have its name.
pub struct Installed {
    pub name: String,
    pub extension: Created,
    _catalog: Created,
    _namespace: Created,
}

impl Installed {
    pub fn new(name: &str, bundles: impl FnOnce(&str) -> Vec<Bundle>) -> Self {
        let name = unique(name);
        let _namespace =
            Created::new(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let _catalog = catalog(&bundles(&name));
        let selector = json!({"matchLabels": {"olm.operatorframework.io/metadata.name": name}});
        let source = json!({"packageName": name, "version": "1.0.0", "selector": selector});
        let extension = Created::new(&json!({
            "apiVersion": "olm.operatorframework.io/v1",
            "kind": "ClusterExtension",
            "metadata": {"name": name},
            "spec": {"namespace": name, "source": {"sourceType": "Catalog", "catalog": source}, "uninstall": {"data": "Delete"}},
        }));
        let installed = Self { name, extension, _catalog, _namespace };
        installed.reaches("1.0.0");
        installed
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
