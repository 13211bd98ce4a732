//! Extensions of plain manifests, and the parts of those who share a cluster with them.

use olm_e2e::{EXTENSIONS, Image, Layer, Value, World, json, json_lines, stays, until};

use crate::fixtures::writes;

/// Installs these objects, or upgrades to them, in a namespace of the extension's name. It does not wait.
pub fn ship(world: &World, name: &str, version: &str, objects: &[Value]) -> String {
    let layer = Layer::new().file("manifests/all.json", json_lines(objects));
    let image = world.registry.push(&format!("plain/{name}:{version}"), &Image::new([layer])).pinned;
    let source = json!({"packageName": name, "version": version, "image": {"ref": image}});
    let spec = json!({"namespace": name, "source": {"sourceType": "Manifests", "manifests": source}});
    let path = format!("{EXTENSIONS}/{name}");
    world.namespace(name);
    world.apply(
        &path,
        "test",
        object("olm.operatorframework.io/v1", "ClusterExtension", name, json!({"spec": spec})),
    );
    path
}

/// Like [`ship`], and waits until it is Ready.
#[track_caller]
pub fn shipped(world: &World, name: &str, version: &str, objects: &[Value]) -> String {
    let extension = ship(world, name, version, objects);
    world.reaches(&extension, version);
    extension
}

pub fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (api_version.into(), kind.into());
    fields["metadata"]["name"] = name.into();
    fields
}

pub fn secret(name: &str, strings: Value) -> Value {
    object("v1", "Secret", name, json!({"stringData": strings}))
}

/// A Deployment, a StatefulSet or a DaemonSet, with `more` merged into its spec.
pub fn workload(kind: &str, name: &str, more: Value) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": "registry.invalid/main:1"}]});
    let labels = json!({"app": name});
    let mut spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    json_patch::merge(&mut spec, &more);
    object("apps/v1", kind, name, json!({"spec": spec}))
}

pub fn apps(namespace: &str, plural: &str, name: &str) -> String {
    format!("/apis/apps/v1/namespaces/{namespace}/{plural}/{name}")
}

pub fn claim_spec(size: &str) -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}})
}

/// Writes the status of a workload as its controller would, once that is at `generation`.
#[track_caller]
pub fn report(world: &World, path: &str, generation: i64, mut status: Value) {
    world.wait_until(path, "a new generation", |it| it["metadata"]["generation"] == generation);
    status["observedGeneration"] = generation.into();
    world.patch(&format!("{path}/status"), json!({"status": status}));
}

/// The status of a StatefulSet whose pods are all ready.
pub fn pods(running: u32, updated: u32) -> Value {
    json!({"replicas": running, "readyReplicas": running, "availableReplicas": running, "updatedReplicas": updated})
}

/// A merge patch in the name of a field manager.
#[track_caller]
pub fn edit(world: &World, manager: &str, path: &str, patch: Value) -> Value {
    world.patch(&format!("{path}?fieldManager={manager}"), patch)
}

/// Checks that the controller stops writing to the paths that contain `part`.
#[track_caller]
pub fn comes_to_rest(world: &World, part: &str) {
    let mut last = None;
    until("a pause in the writes", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        last.replace(writes(world, part)) == last
    });
    stays("no further write", || Some(writes(world, part)) == last);
}

pub fn job(name: &str, hook: Option<&str>) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "registry.invalid/job:1"}]});
    let annotations = hook.map(|events| json!({"helm.sh/hook": events}));
    object(
        "batch/v1",
        "Job",
        name,
        json!({"metadata": {"annotations": annotations}, "spec": {"template": {"spec": pod}}}),
    )
}

pub fn job_at(namespace: &str, name: &str) -> String {
    format!("/apis/batch/v1/namespaces/{namespace}/jobs/{name}")
}
