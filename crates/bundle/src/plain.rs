//! Plain manifests: objects of any kind, installed as they are written.

use std::collections::BTreeMap;

use olm_fbc::{Limits, Property};
use serde_json::{Value, json};

use crate::config::Config;
use crate::declared::Declared;
use crate::fields::{is_empty, items, map_at, name, set, take, text};
use crate::load::Reader;
use crate::object::merge_duplicates;
use crate::{ConfigError, Findings, InstallModes, InvalidBundle, Object, Options, Origin, Rendered};

const DIRECTORY: &str = "manifests/";
const EXTENSIONS: [&str; 3] = [".yaml", ".yml", ".json"];
const KUSTOMIZE: &str = "kustomize.config.k8s.io/";

/// The objects in a folder of YAML and JSON files.
#[derive(Clone, Debug, Default)]
pub struct PlainManifests {
    pub(crate) objects: Vec<Object>,
    declared: Declared,
    pub(crate) findings: Findings,
    parsed_size: usize,
}

impl PlainManifests {
    /// Reads the files under `manifests/`, or all of them if there is no such folder. Hidden ones don't count.
    pub fn load(files: BTreeMap<String, Vec<u8>>) -> Result<Self, InvalidBundle> {
        Self::load_within(files, Limits::default())
    }

    /// [`PlainManifests::load`], with other limits than the default ones.
    pub fn load_within(mut files: BTreeMap<String, Vec<u8>>, limits: Limits) -> Result<Self, InvalidBundle> {
        let (mut plain, mut reader) = (Self::default(), Reader::new(limits));
        plain.declared = Declared::take(&mut files, &mut reader, &mut plain.findings);
        let root = if files.keys().any(|path| path.starts_with(DIRECTORY)) { DIRECTORY } else { "" };
        files.retain(|path, _| {
            let is_manifest = EXTENSIONS.iter().any(|it| path.to_ascii_lowercase().ends_with(it));
            is_manifest && path.starts_with(root) && !path.split('/').any(|part| part.starts_with('.'))
        });
        for (path, bytes) in files {
            match reader.documents(&path, &bytes) {
                Ok(documents) => documents.into_iter().for_each(|(origin, value)| plain.add(origin, value)),
                Err(finding) => plain.findings.errors.push(finding),
            }
        }
        plain.parsed_size = reader.finish()?;
        if plain.objects.is_empty() && plain.findings.errors.is_empty() {
            let finding =
                Origin::file(&format!("/{root}")).finding("no YAML or JSON file holds a Kubernetes object");
            plain.findings.errors.push(finding);
        }
        if plain.findings.errors.is_empty() { Ok(plain) } else { Err(InvalidBundle(plain.findings)) }
    }

    /// The bytes of memory that the documents took once parsed, as counted against [`Limits::parsed_bytes`].
    pub fn parsed_size(&self) -> usize {
        self.parsed_size
    }

    /// The values that its publisher declares.
    pub fn values(&self) -> Option<&crate::Values> {
        self.declared.values.as_ref()
    }

    pub(crate) fn add(&mut self, origin: Origin, mut value: Value) {
        let (api_version, kind) = (text(&value["apiVersion"]).to_owned(), text(&value["kind"]).to_owned());
        if let Some(item_kind) = kind.strip_suffix("List")
            && let Some(Value::Array(list)) = value.get_mut("items").map(Value::take)
        {
            for mut item in list {
                if item.is_object() && is_empty(&item["kind"]) {
                    set(&mut item, &[], "kind", item_kind);
                    set(&mut item, &[], "apiVersion", api_version.as_str());
                }
                self.add(origin.clone(), item);
            }
            return;
        }
        let fault = if api_version.starts_with(KUSTOMIZE) || origin.file.ends_with("kustomization.yaml") {
            "a kustomization is not built here: supply the output of `kubectl kustomize`"
        } else if kind.is_empty() {
            return self.findings.left_out.push(origin.finding("not a Kubernetes object: it has no kind"));
        } else if kind == "ClusterServiceVersion" {
            "a ClusterServiceVersion makes this a bundle: install it as one"
        } else if api_version.is_empty() {
            "the object has no apiVersion"
        } else if name(&value).is_empty() {
            "the object has no metadata.name"
        } else {
            return self.objects.push(Object::shipped(as_written(value), origin));
        };
        self.findings.errors.push(origin.finding(fault));
    }

    /// The catalog entry for these manifests, as one version of a package.
    pub fn blob(&self, package: &str, version: &str, image: &str) -> olm_fbc::Bundle {
        let apis = crds(&self.objects).flat_map(|spec| {
            let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
            served.map(
                |it| json!({"group": spec["group"], "version": it["name"], "kind": spec["names"]["kind"]}),
            )
        });
        let own = [
            (Property::PACKAGE, json!({"packageName": package, "version": version})),
            (Property::MEDIA_TYPE, json!(olm_fbc::Bundle::PLAIN)),
        ];
        let properties = own.into_iter().chain(apis.map(|api| (Property::GVK, api)));
        olm_fbc::Bundle {
            name: format!("{package}.v{version}"),
            package: package.into(),
            image: image.into(),
            properties: properties.filter_map(|(kind, value)| Property::new(kind, &value).ok()).collect(),
            related_images: Vec::new(),
        }
    }

    /// Puts each namespaced object that names no namespace into the install namespace, and applies the
    /// configuration. `is_namespaced` is asked about the kinds that the manifests don't define themselves.
    pub fn render(
        self,
        options: &Options,
        is_namespaced: impl Fn(&Object) -> bool,
    ) -> Result<Rendered, ConfigError> {
        let namespace = options.namespace.as_str();
        let config =
            Config::parse(&options.config, InstallModes { all: true, ..Default::default() }, namespace)?;
        let (scopes, mut left_out) = (Scopes::of(&self.objects), self.findings.left_out);
        let mut objects = self.objects;
        objects.retain(|object| !is_bare_home(object, namespace));
        objects.iter_mut().for_each(|object| scopes.place(object, namespace, &is_namespaced));
        let mut objects = merge_duplicates(objects, &mut left_out);
        config.apply(self.declared.values.as_ref(), options.salt.as_deref(), &mut objects)?;
        Ok(Rendered { objects, left_out, declarations: self.declared.declarations })
    }
}

/// The install namespace exists already, so only its labels and annotations can matter.
pub(crate) fn is_bare_home(object: &Object, namespace: &str) -> bool {
    (object.api_version(), object.kind(), object.name()) == ("v1", "Namespace", namespace)
        && ["labels", "annotations"].iter().all(|map| is_empty(&object["metadata"][map]))
}

/// An object without what the API server writes.
pub(crate) fn as_written(mut object: Value) -> Value {
    take(&mut object, "status");
    let written_by_people = ["name", "namespace", "labels", "annotations"];
    map_at(&mut object, &["metadata"]).retain(|key, _| written_by_people.contains(&key.as_str()));
    object
}

/// The spec of each CRD.
fn crds(objects: &[Object]) -> impl Iterator<Item = &Value> {
    let is_crd =
        |it: &&Object| (it.group(), it.kind()) == ("apiextensions.k8s.io", "CustomResourceDefinition");
    objects.iter().filter(is_crd).map(|crd| &crd["spec"])
}

/// Whether each kind that some objects define is namespaced, by group and kind.
pub(crate) struct Scopes(BTreeMap<(String, String), bool>);

impl Scopes {
    pub fn of(objects: &[Object]) -> Self {
        let scope = |spec: &Value| {
            let kind = (text(&spec["group"]).to_owned(), text(&spec["names"]["kind"]).to_owned());
            (kind, spec["scope"] != "Cluster")
        };
        Self(crds(objects).map(scope).collect())
    }

    /// Gives an object `namespace` if it needs one, and takes away one that it can't have.
    pub fn place(&self, object: &mut Object, namespace: &str, is_namespaced: impl Fn(&Object) -> bool) {
        let own = self.0.get(&(object.group().to_owned(), object.kind().to_owned()));
        if !own.copied().unwrap_or_else(|| is_namespaced(object)) {
            map_at(object.value_mut(), &["metadata"]).remove("namespace");
        } else if object.namespace().is_none() {
            set(object.value_mut(), &["metadata"], "namespace", namespace);
        }
    }
}
