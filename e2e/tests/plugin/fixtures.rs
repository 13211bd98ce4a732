//! Steps that many stories share.

use olm_e2e::{Bundle, EXTENSIONS, Image, Layer, Plugin, Value, World, json, sample_catalog, scratch_dir};

/// The shared world, with the bundles in a catalog that is named after the first one's package.
pub fn offering(bundles: &[Bundle]) -> (&'static World, Plugin) {
    let world = World::shared();
    world.publish(&bundles[0].package, bundles);
    (world, world.plugin())
}

/// The shared world, with the sample catalog as `samples`.
pub fn samples() -> Plugin {
    static SERVED: std::sync::Once = std::sync::Once::new();
    let world = World::shared();
    SERVED.call_once(|| drop(world.serve("samples", &sample_catalog(&world.registry))));
    world.plugin()
}

/// A command line as arguments.
pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

pub fn extension(name: &str) -> String {
    format!("{EXTENSIONS}/{name}")
}

/// The cells of the table's row that begins with `first`.
#[track_caller]
pub fn row<'a>(table: &'a str, first: &str) -> Vec<&'a str> {
    let found = table.lines().map(words).find(|cells| cells.first() == Some(&first));
    found.unwrap_or_else(|| panic!("no row {first:?} in:\n{table}"))
}

#[track_caller]
pub fn says(output: &str, parts: &[&str]) {
    for part in parts {
        assert!(output.contains(part), "{part:?} is not in:\n{output}");
    }
}

/// Versions 1.0.0 and 2.0.0 of a package, to be told apart by the caller.
pub fn pair(package: &str) -> (Bundle, Bundle) {
    (Bundle::new(package, "1.0.0"), Bundle::new(package, "2.0.0").replaces("1.0.0"))
}

pub fn config_map(name: &str, level: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"level": level}})
}

/// An extension of the package, in a namespace of its name. It gets the fields of `spec` too.
pub fn manifest(package: &str, mut spec: Value) -> Value {
    spec["namespace"] = package.into();
    if spec["source"].is_null() {
        spec["source"] = json!({"sourceType": "Catalog", "catalog": {"packageName": package}});
    }
    let metadata = json!({"name": package});
    json!({"apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterExtension", "metadata": metadata, "spec": spec})
}

/// Pushes the objects under a tag that is the same for every version, and gives the source that names them.
pub fn plain_source(world: &World, package: &str, version: &str, objects: &[Value]) -> Value {
    let files =
        objects.iter().enumerate().map(|(place, it)| (format!("manifests/{place}.json"), it.to_string()));
    let image =
        world.registry.push(&format!("plain/{package}:latest"), &Image::new([Layer::of(files)])).tagged;
    json!({"sourceType": "Manifests", "manifests": {"packageName": package, "version": version, "image": {"ref": image}}})
}

/// What `plan` says of the first extension among the objects. It must exit with `code`.
#[track_caller]
pub fn plan(plugin: &Plugin, code: i32, objects: &[Value]) -> Value {
    let directory = scratch_dir("plan");
    let file = directory.path().join("all.json");
    std::fs::write(&file, olm_e2e::json_lines(objects)).expect("it is writable");
    let ran = plugin.exits(code, &["plan", "-f", &file.to_string_lossy(), "-o", "json"]);
    serde_json::from_str::<Value>(&ran.stdout).expect("it prints JSON")["plans"][0].take()
}

/// The plugin as someone who may read what the chart's `olm-reader` roles allow, and no more.
pub fn reader(world: &World, name: &str) -> Plugin {
    let rules = [
        json!({"apiGroups": ["olm.operatorframework.io"], "resources": ["*"], "verbs": ["get", "list"]}),
        json!({"apiGroups": [""], "resources": ["serviceaccounts/token"], "resourceNames": ["catalog-reader"], "verbs": ["create"]}),
        json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["olmv1-ca", "olmv1-settings"], "verbs": ["get"]}),
    ];
    world.plugin().with_kubeconfig(&world.kubeconfig(name, &world.account("readers", name, &rules)))
}
