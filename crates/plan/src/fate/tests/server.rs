//! What the API server does to one object and its `managedFields`, as far as these stories need it.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use olm_bundle::fields::{entries, items, map_at, set, text};
use serde_json::{Map, Value, json};

/// A field, in the notation of `managedFields`.
type Path = Vec<String>;
/// A manager's name, operation and subresource.
type Writer = [String; 3];

const ATOMIC_MAPS: [&str; 4] = ["selector", "namespaceSelector", "roleRef", "aggregationRule"];
const UNMANAGED: [&str; 4] = ["name", "namespace", "resourceVersion", "managedFields"];

/// One object, or none. It is stored as its leaves.
#[derive(Clone, Default)]
pub struct Server {
    leaves: BTreeMap<Path, Value>,
    managers: BTreeMap<Writer, BTreeSet<Path>>,
}

impl Server {
    /// A forced server-side apply.
    pub fn apply(&mut self, manager: &str, object: &Value) {
        let (writer, leaves) = ([manager, "Apply", ""].map(String::from), flatten(object));
        let before = self.managers.remove(&writer).unwrap_or_default();
        for (path, value) in &leaves {
            self.write(path, value);
        }
        self.managers.insert(writer, leaves.into_keys().filter(is_managed).collect());
        for path in before {
            // What nobody holds any more goes, with the defaults in it.
            let is_held = |part: &&[String]| self.managers.values().flatten().any(|it| it.starts_with(part));
            let mut parts = (1..=path.len()).map(|end| &path[..end]).filter(|part| *part != ["f:metadata"]);
            if let Some(part) = parts.find(|part| !is_held(part)) {
                self.leaves.retain(|leaf, _| !leaf.starts_with(part));
            }
        }
        self.store_strings();
    }

    /// Any other write, as a patch that merges lists by their keys. A manager may end in `/scale`.
    pub fn update(&mut self, manager: &str, patch: &Value) {
        let (name, subresource) = manager.split_once('/').unwrap_or((manager, ""));
        for (path, value) in flatten(patch) {
            if self.write(&path, &value) && !value.is_null() && is_managed(&path) && !name.is_empty() {
                self.managers
                    .entry([name, "Update", subresource].map(String::from))
                    .or_default()
                    .insert(path);
            }
        }
    }

    /// A write that leaves no manager, such as a default.
    pub fn default_to(&mut self, patch: &Value) {
        self.update("", patch);
    }

    /// A merge patch of `metadata`, which may set the field managers.
    pub fn patch(&mut self, patch: &Value) {
        if !patch["metadata"]["ownerReferences"].is_null() {
            self.leaves.retain(|path, _| path.get(1).is_none_or(|step| step != "f:ownerReferences"));
        }
        if let Some(all) = patch["metadata"]["managedFields"].as_array() {
            let writer =
                |it: &Value| ["manager", "operation", "subresource"].map(|key| text(&it[key]).into());
            self.managers = all.iter().map(|it| (writer(it), paths(&it["fieldsV1"]))).collect();
        }
        self.update(olm_cluster::MANAGER, patch);
    }

    /// The object, with its field managers.
    pub fn get(&self) -> Option<Value> {
        let mut object = Value::Null;
        for (path, value) in &self.leaves {
            *path.iter().fold(&mut object, |parent, step| place(parent, step)) = value.clone();
        }
        let entry = |([manager, operation, subresource], held): (&Writer, &BTreeSet<Path>)| {
            let mut tree = json!({});
            for path in held {
                map_at(&mut tree, &Vec::from_iter(path.iter().map(String::as_str)));
            }
            json!({
                "manager": manager,
                "operation": operation,
                "subresource": Some(subresource).filter(|it| !it.is_empty()),
                "apiVersion": object["apiVersion"],
                "fieldsV1": tree,
            })
        };
        let managers: Vec<_> = self.managers.iter().filter(|(_, held)| !held.is_empty()).map(entry).collect();
        object.get_mut("metadata")?["managedFields"] = managers.into();
        Some(object)
    }

    /// Tells whether the value changed, which takes the field from those who held it.
    fn write(&mut self, path: &Path, value: &Value) -> bool {
        if self.leaves.get(path) == Some(value) || *value == json!({}) {
            return false;
        }
        self.leaves.retain(|leaf, _| !leaf.starts_with(path));
        self.managers.values_mut().for_each(|held| held.retain(|it| !it.starts_with(path)));
        // Go's `omitempty`.
        if !value.is_null() && *value != false {
            self.leaves.insert(path.clone(), value.clone());
        }
        true
    }

    /// This happens after the managers are recorded.
    fn store_strings(&mut self) {
        for (path, value) in Vec::from_iter(self.leaves.extract_if(.., |path, _| path[0] == "f:stringData")) {
            self.leaves.insert(vec!["f:data".into(), path[1].clone()], STANDARD.encode(text(&value)).into());
        }
    }
}

fn is_managed(path: &Path) -> bool {
    let name = |depth: usize| path.get(depth).map_or("", |step| &step[2..]);
    !["apiVersion", "kind"].contains(&name(0)) && (name(0) != "metadata" || !UNMANAGED.contains(&name(1)))
}

fn flatten(object: &Value) -> BTreeMap<Path, Value> {
    fn visit(path: Path, value: &Value, leaves: &mut BTreeMap<Path, Value>) {
        let name = path.last().map_or("", |step| &step[2..]);
        let step_to = |item: &Value| match name {
            "containers" | "env" | "volumes" | "webhooks" => {
                Some(format!("k:{}", json!({"name": item["name"]})))
            }
            "ownerReferences" => Some(format!("k:{}", json!({"uid": item["uid"]}))),
            "tags" => Some(format!("v:{item}")),
            _ => None,
        };
        let fields = entries(value).filter(|_| !ATOMIC_MAPS.contains(&name));
        let parts: Vec<_> = (fields.map(|(key, field)| (format!("f:{key}"), field)))
            .chain(items(value).iter().filter_map(|item| Some((step_to(item)?, item))))
            .collect();
        if parts.is_empty() {
            leaves.insert(path.clone(), value.clone());
        }
        for (step, part) in parts.into_iter().filter(|(step, _)| step != "f:managedFields") {
            visit([&path[..], &[step]].concat(), part, leaves);
        }
    }
    let mut leaves = BTreeMap::new();
    visit(Vec::new(), object, &mut leaves);
    leaves
}

/// The leaves of a tree of `managedFields`.
fn paths(tree: &Value) -> BTreeSet<Path> {
    let below = |(step, tree): (&String, &Value)| {
        Vec::from_iter(paths(tree).into_iter().map(|rest| [vec![step.clone()], rest].concat()))
    };
    let all: BTreeSet<_> = entries(tree).filter(|(step, _)| *step != ".").flat_map(below).collect();
    if all.is_empty() { [Vec::new()].into() } else { all }
}

/// The field or the item that a step leads to, made if it is missing.
fn place<'a>(parent: &'a mut Value, step: &str) -> &'a mut Value {
    if let Some(name) = step.strip_prefix("f:") {
        return map_at(parent, &[]).entry(name).or_insert(Value::Null);
    }
    let identity: Value = serde_json::from_str(&step[2..]).unwrap();
    let is_it = |item: &Value| {
        let keys: Map<_, _> = entries(&identity).map(|(key, _)| (key.clone(), item[key].clone())).collect();
        identity == Value::Object(keys)
    };
    let mut list = items(parent).to_vec();
    let index = list.iter().position(is_it).unwrap_or_else(|| {
        list.push(identity.clone());
        list.len() - 1
    });
    *parent = list.into();
    &mut parent[index]
}

/// A manifest named `thing`, with these further fields.
pub fn object(api_version: &str, kind: &str, mut fields: Value) -> Value {
    set(&mut fields, &[], "apiVersion", api_version);
    set(&mut fields, &[], "kind", kind);
    set(&mut fields, &["metadata"], "name", "thing");
    fields
}
