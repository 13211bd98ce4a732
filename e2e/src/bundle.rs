//! Small made-up operators, and catalogs of them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{Image, Layer, NEVER_READY, Registry};

/// A registry+v1 bundle: a Deployment and a ServiceAccount named after the package, and a `Widget` CRD in
/// the group `<package>.example.com`. Its entry in a catalog is described here too.
#[derive(Clone, Debug)]
#[must_use]
pub struct Bundle {
    /// Its package.
    pub package: String,
    /// Its version.
    pub version: String,
    /// The channels that list it. The first bundle's first channel is the package's default.
    pub channels: Vec<String>,
    /// Its entry in those channels.
    pub entry: Value,
    /// Its ClusterServiceVersion.
    pub csv: Value,
    /// Its CRD, or null for none.
    pub crd: Value,
    /// Further manifests.
    pub objects: Vec<Value>,
    /// Further files, by their paths in the image. They replace generated ones.
    pub files: BTreeMap<String, Vec<u8>>,
    /// Its properties, besides `olm.package` and its CRD's `olm.gvk`.
    pub properties: Vec<Value>,
}

impl Bundle {
    /// A bundle in the channel `stable`, for all namespaces, that replaces nothing.
    pub fn new(package: &str, version: &str) -> Self {
        let name = format!("{package}.v{version}");
        let labels = json!({"app": package});
        let container = json!({"name": "manager", "image": format!("registry.invalid/{package}:{version}")});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"serviceAccountName": package, "containers": [container]}});
        let install = json!({
            "deployments": [{"name": package, "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": pod}}],
            "permissions": [{
                "serviceAccountName": package,
                "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}],
            }],
        });
        let csv = json!({
            "apiVersion": "operators.coreos.com/v1alpha1",
            "kind": "ClusterServiceVersion",
            "metadata": {"name": name},
            "spec": {"version": version, "install": {"strategy": "deployment", "spec": install}},
        });
        let bundle = Self {
            package: package.into(),
            version: version.into(),
            channels: vec!["stable".into()],
            entry: json!({"name": name}),
            csv,
            crd: Value::Null,
            objects: Vec::new(),
            files: BTreeMap::new(),
            properties: Vec::new(),
        };
        bundle.modes(&["AllNamespaces"]).group(&format!("{package}.example.com"))
    }

    /// Versions that each replace the one before.
    pub fn chain(package: &str, versions: &[&str]) -> Vec<Self> {
        let mut bundles: Vec<Self> = Vec::new();
        for version in versions {
            let bundle = Self::new(package, version);
            bundles.push(match bundles.last() {
                Some(previous) => bundle.replaces(&previous.version),
                None => bundle,
            });
        }
        bundles
    }

    /// `<package>.v<version>`.
    pub fn name(&self) -> String {
        format!("{}.v{}", self.package, self.version)
    }

    /// Sets the version that it replaces.
    pub fn replaces(mut self, version: &str) -> Self {
        self.entry["replaces"] = format!("{}.v{version}", self.package).into();
        self
    }

    /// Sets `skips` or `skipRange`, by merging into its channel entry.
    pub fn edges(mut self, edges: Value) -> Self {
        json_patch::merge(&mut self.entry, &edges);
        self
    }

    /// Lists it in these channels.
    pub fn channels(self, channels: &[&str]) -> Self {
        Self { channels: channels.iter().map(ToString::to_string).collect(), ..self }
    }

    /// Sets the install modes that it supports.
    pub fn modes(self, modes: &[&str]) -> Self {
        let modes: Vec<_> = modes.iter().map(|mode| json!({"type": mode, "supported": true})).collect();
        self.csv_spec(json!({"installModes": modes}))
    }

    /// Gives it a fresh CRD, `widgets.<group>`, whose `spec.size` is an integer.
    pub fn group(mut self, group: &str) -> Self {
        let name = format!("widgets.{group}");
        self.crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": name},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": "Widget", "listKind": "WidgetList", "plural": "widgets", "singular": "widget"},
                "versions": [{"name": "v1", "served": true, "storage": true}],
            },
        });
        let owned = json!([{"name": name, "version": "v1", "kind": "Widget"}]);
        self.csv_spec(json!({"customresourcedefinitions": {"owned": owned}}))
            .widget_schema(json!({"type": "object", "properties": {"size": {"type": "integer"}}}))
    }

    /// Sets the schema of a Widget's `spec`.
    pub fn widget_schema(mut self, spec: Value) -> Self {
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        self.crd["spec"]["versions"][0]["schema"] = schema;
        self
    }

    /// Takes its CRD away.
    pub fn without_crd(self) -> Self {
        Self { crd: Value::Null, ..self }.csv_spec(json!({"customresourcedefinitions": {"owned": null}}))
    }

    /// Merges into its CSV's `spec`.
    pub fn csv_spec(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.csv["spec"], &patch);
        self
    }

    /// Merges into its Deployment's `spec`.
    pub fn deployment_spec(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.csv["spec"]["install"]["spec"]["deployments"][0]["spec"], &patch);
        self
    }

    /// Makes its Deployment never become available.
    pub fn never_ready(self) -> Self {
        self.deployment_spec(
            json!({"template": {"spec": {"containers": [{"name": "manager", "image": NEVER_READY}]}}}),
        )
    }

    /// Makes it plain manifests, which may be of any kind: its CRD and its further manifests, and no CSV.
    pub fn plain_manifests(self) -> Self {
        Self { csv: Value::Null, ..self }.property("olm.bundle.mediatype", json!("plain+v0"))
    }

    /// Adds a manifest.
    pub fn object(mut self, object: Value) -> Self {
        self.objects.push(object);
        self
    }

    /// Adds a file.
    pub fn file(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.insert(path.into(), content.into());
        self
    }

    /// Gives it a `metadata/extension.yaml`.
    pub fn declares(self, declared: Value) -> Self {
        self.file("metadata/extension.yaml", declared.to_string())
    }

    /// Adds a property to its blob in the catalog.
    pub fn property(mut self, kind: &str, value: Value) -> Self {
        self.properties.push(json!({"type": kind, "value": value}));
        self
    }

    /// Makes it need another package.
    pub fn requires(self, package: &str, range: &str) -> Self {
        self.property("olm.package.required", json!({"packageName": package, "versionRange": range}))
    }

    /// Its image.
    pub fn image(&self) -> Image {
        let annotations = json!({"annotations": {
            "operators.operatorframework.io.bundle.mediatype.v1": "registry+v1",
            "operators.operatorframework.io.bundle.package.v1": self.package,
            "operators.operatorframework.io.bundle.channels.v1": self.channels.join(","),
        }});
        let named = [
            ("metadata/annotations", &annotations),
            ("manifests/csv", &self.csv),
            ("manifests/crd", &self.crd),
        ];
        let numbered = self
            .objects
            .iter()
            .enumerate()
            .map(|(index, object)| (format!("manifests/object-{index}"), object));
        let mut files: BTreeMap<_, _> = (named.map(|(name, object)| (name.to_owned(), object)).into_iter())
            .chain(numbered)
            .filter(|(_, object)| !object.is_null())
            .map(|(name, object)| (format!("{name}.yaml"), object.to_string().into_bytes()))
            .collect();
        files.extend(self.files.clone());
        Image::new([Layer::of(files)])
    }

    /// Its `olm.bundle` blob, given where its image is.
    pub fn blob(&self, image: &str) -> Value {
        let mut properties = vec![
            json!({"type": "olm.package", "value": {"packageName": self.package, "version": self.version}}),
        ];
        let crd = &self.crd["spec"];
        properties.extend(crd["versions"].as_array().into_iter().flatten().map(|version| {
            let gvk =
                json!({"group": crd["group"], "version": version["name"], "kind": crd["names"]["kind"]});
            json!({"type": "olm.gvk", "value": gvk})
        }));
        properties.extend(self.properties.iter().cloned());
        json!({"schema": "olm.bundle", "package": self.package, "name": self.name(), "image": image, "properties": properties})
    }
}

/// Pushes the bundles to `bundles/<package>`, and gives the blobs of a catalog that lists them by digest.
pub fn catalog_blobs(registry: &Registry, bundles: &[Bundle]) -> Vec<Value> {
    let mut packages = BTreeMap::new();
    let mut channels = BTreeMap::<_, Vec<_>>::new();
    let mut blobs = Vec::new();
    for bundle in bundles {
        let package = &bundle.package;
        let first =
            json!({"schema": "olm.package", "name": package, "defaultChannel": bundle.channels.first()});
        packages.entry(package).or_insert(first);
        for channel in &bundle.channels {
            channels.entry((package, channel)).or_default().push(&bundle.entry);
        }
        let name = format!("bundles/{package}:{}", bundle.version.replace('+', "_"));
        blobs.push(bundle.blob(&registry.push(&name, &bundle.image()).pinned));
    }
    let channels = channels.into_iter().map(|((package, name), entries)| {
        json!({"schema": "olm.channel", "package": package, "name": name, "entries": entries})
    });
    packages.into_values().chain(channels).chain(blobs).collect()
}

/// One value on each line.
pub fn json_lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}
