//! Starting on a cluster that upstream managed.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use olm_e2e::{
    Bundle, CRDS, EXTENSIONS, OBJECT_SETS, SYSTEM_NAMESPACE, Value, World, catalog_blobs, condition, json,
    stays,
};

use crate::fixtures::*;

const API: &str = "olm.operatorframework.io/v1";

/// One package as upstream would have left it, at the first of two versions.
struct Legacy<'a> {
    world: &'a World,
    name: &'static str,
    extension: String,
    owner: Value,
    identity: Value,
    /// The collection and the manifest of each object. The pod template is not what we would render.
    objects: [(String, Value); 2],
}

impl<'a> Legacy<'a> {
    fn new(world: &'a World, name: &'static str) -> Self {
        let bundles = Bundle::chain(name, &["1.0.0", "2.0.0"]);
        let extension = start(world, &bundles, json!({}));
        let finalizers = ["cleanup-unpack-cache", "cleanup-contentmanager-cache"].map(key);
        let uid = world.patch(&extension, json!({"metadata": {"finalizers": finalizers}}))["metadata"]["uid"]
            .clone();
        let blobs = catalog_blobs(&world.registry, &bundles);
        let blob = blobs.iter().find(|blob| blob["name"] == bundles[0].name()).expect("the bundle");
        let mut spec = bundles[0].csv["spec"]["install"]["spec"]["deployments"][0]["spec"].clone();
        spec["template"]["spec"]["containers"][0]["env"] =
            json!([{"name": "RENDERED_BY", "value": "upstream"}]);
        let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": name}, "spec": spec});
        Self {
            owner: json!({"apiVersion": API, "kind": "ClusterExtension", "name": name, "uid": uid, "controller": true}),
            identity: json!({
                key("package-name"): name,
                key("bundle-name"): blob["name"],
                key("bundle-version"): "1.0.0",
                key("bundle-reference"): blob["image"],
            }),
            objects: [
                (CRDS.into(), bundles[0].crd.clone()),
                (format!("/apis/apps/v1/namespaces/{name}/deployments"), workload),
            ],
            world,
            name,
            extension,
        }
    }

    fn labels(&self) -> Value {
        json!({OWNER: self.name, key("owner-kind"): "ClusterExtension"})
    }

    /// Stores a release in two chunks, less the last `lost` bytes, and creates its objects.
    fn with_helm(self, lost: usize) -> Self {
        let manifest: String = self.objects.iter().map(|(_, object)| format!("{object}\n")).collect();
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(
            json!({"name": self.name, "manifest": manifest, "labels": self.identity}).to_string().as_bytes(),
        )
        .expect("gzip");
        let bytes = gzip.finish().expect("gzip");
        let (first, second) = bytes[..bytes.len() - lost].split_at(100);
        let secret = |name: String, labels: Value, data: Value| {
            let secret = json!({"metadata": {"name": name, "labels": labels}, "data": data});
            self.world.create(&format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/secrets"), secret);
        };
        let index = |status| json!({"owner": "operator-controller", "type": "index", "name": self.name, "status": status});
        let chunk = format!("sh.helm.release.v1.{}.v9-abc", self.name);
        let data = json!({"chunk": STANDARD.encode(first), "extraChunks": STANDARD.encode(json!([chunk]).to_string())});
        secret(
            chunk,
            json!({"owner": "operator-controller", "type": "chunk"}),
            json!({"chunk": STANDARD.encode(second)}),
        );
        secret(format!("sh.helm.release.v1.{}.v9", self.name), index("deployed"), data);
        secret(format!("sh.helm.release.v1.{}.v10", self.name), index("failed"), json!({}));
        for (collection, mut object) in self.objects.clone() {
            object["metadata"]["labels"] = self.labels();
            object["metadata"]["ownerReferences"] = json!([self.owner]);
            self.world.create(&format!("{collection}?fieldManager=operator-controller"), object);
        }
        self
    }

    fn with_object_set(self) -> Self {
        let name = format!("{}-1", self.name);
        let objects: Vec<_> = self.objects.iter().map(|(_, object)| json!({"object": object})).collect();
        let set = self.world.create(OBJECT_SETS, json!({
            "apiVersion": API,
            "kind": "ClusterObjectSet",
            "metadata": {"name": name, "labels": self.labels(), "annotations": self.identity, "ownerReferences": [self.owner]},
            "spec": {"lifecycleState": "Active", "revision": 1, "collisionProtection": "Prevent", "phases": [{"name": "all", "objects": objects}]},
        }));
        let done = json!({"type": "Succeeded", "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let uid =
            self.world.patch(&format!("{set}/status"), json!({"status": {"conditions": [done]}}))["metadata"]
                ["uid"]
                .clone();
        for (collection, mut object) in self.objects.clone() {
            object["metadata"]["labels"] = self.labels();
            object["metadata"]["annotations"] = json!({key("revision"): "1", key("package-name"): self.name});
            object["metadata"]["ownerReferences"] = json!([{"apiVersion": API, "kind": "ClusterObjectSet", "name": name, "uid": uid, "controller": true}]);
            self.world.apply(
                &format!("{collection}/{}", text(&object["metadata"]["name"])),
                "olm.operatorframework.io",
                object.clone(),
            );
        }
        self
    }
}

fn key(name: &str) -> String {
    format!("olm.operatorframework.io/{name}")
}

#[test]
fn both_runtimes_are_taken_over_without_a_restart_even_if_interrupted() {
    let world = World::private();
    world.controller().kill();
    let healthy =
        [Legacy::new(&world, "by-helm").with_helm(0), Legacy::new(&world, "by-set").with_object_set()];
    let damaged = Legacy::new(&world, "damaged").with_helm(20);
    let workload = |name| world.get(&deployment(name));
    let before = ["by-helm", "by-set", "damaged"].map(|name| (name, workload(name)));
    for _ in 0..4 {
        let seen = writes(&world, "by-");
        world.controller().restart();
        olm_e2e::until("a step", || {
            writes(&world, "by-") > seen
                || healthy.iter().all(|l| world.installed_version(&l.extension).is_some())
        });
    }

    for Legacy { name, extension, .. } in &healthy {
        assert_eq!(world.reaches(extension, "1.0.0")["metadata"]["finalizers"], json!([key("uninstall")]));
        assert!(world.get(&crd(name))["metadata"]["ownerReferences"].is_null());
        assert!(world.get(&revision(name, 1))["metadata"]["ownerReferences"].is_null());
        assert_eq!(
            workload(name)["metadata"]["ownerReferences"]
                .as_array()
                .map(|owners| (owners.len(), &owners[0]["kind"])),
            Some((1, &json!("ClusterObjectSet")))
        );
    }
    let blocked =
        world.wait_says(&damaged.extension, "Progressing", "Helm release sh.helm.release.v1.damaged.v9");
    assert_eq!(condition(&blocked, "Installed")["status"], "Unknown");
    stays("no pod template changes", || {
        before.iter().all(|(name, old)| workload(name)["spec"] == old["spec"])
    });
    assert_eq!(world.list(OBJECT_SETS).len(), 2);

    for Legacy { name, extension, .. } in &healthy {
        world.pin(extension, "2.0.0");
        world.reaches(extension, "2.0.0");
        assert!(
            container(&workload(name))["env"].is_null(),
            "upstream's fields must not outlive its revision"
        );
    }
    let widgets = before.each_ref().map(|(name, _)| world.create_widget(name, "precious", json!({})));
    world.delete(EXTENSIONS);
    before.iter().for_each(|(name, _)| world.wait_gone(&deployment(name)));
    stays("the data", || widgets.iter().all(|widget| world.exists(widget)));
}

#[test]
fn a_half_applied_upgrade_keeps_its_crd_and_an_extension_without_records_is_not_installed_over() {
    let world = World::private();
    world.controller().kill();
    let halfway = Legacy::new(&world, "halfway").with_helm(0);
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/novelty";
    let addition = json!([{"op": "add", "path": field, "value": {"type": "string"}}]);
    let patch = world.request("PATCH", &format!("{}?fieldManager=operator-controller", crd("halfway")));
    assert!(patch.body("application/json-patch+json", addition.to_string()).succeeds());

    let lost = Legacy::new(&world, "lost");
    world.patch(&lost.extension, json!({"spec": {"source": {"catalog": {"version": null}}}}));
    let installed = json!({"type": "Installed", "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let install = json!({"bundle": {"name": "lost.v1.0.0", "version": "1.0.0"}});
    world.patch(
        &format!("{}/status", lost.extension),
        json!({"status": {"conditions": [installed], "install": install}}),
    );
    world.controller().restart();

    world.reaches(&halfway.extension, "1.0.0");
    assert!(world.get(&crd("halfway")).pointer(field).is_some());
    let blocked = world.wait_says(&lost.extension, "Progressing", "neither a Helm release nor a revision");
    assert_eq!(blocked["status"]["install"], install);
    assert!(!world.exists(&revision("lost", 1)));
    world.pin(&lost.extension, "1.0.0");
    world.reaches(&lost.extension, "1.0.0");
}
