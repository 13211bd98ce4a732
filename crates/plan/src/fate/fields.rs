//! The fields of a live object, and who wrote each.
//!
//! `metadata.managedFields` has a tree of field names for each manager: `f:name` for a field, `k:{…}` for the
//! list item with those keys, and `v:…` for a member of a set. A map or a list that no tree looks into is
//! *atomic*: it is written as a whole.

use std::collections::HashMap;
use std::fmt;

use olm_bundle::Quantity;
use olm_bundle::fields::{entries, items, map_at, text};
use olm_cluster::MANAGER;
use serde_json::{Map, Value, json};

/// Package managers: Helm by itself and in Flux, OLM v0's two controllers, and upstream's Helm runtime.
const PACKAGE_MANAGERS: [&str; 5] = ["helm", "helm-controller", "olm", "catalog", "operator-controller"];
/// How kubectl writes whole manifests. `kubectl edit`, `label` and `rollout` go under other names.
const KUBECTL: [&str; 3] = ["kubectl", "kubectl-client-side-apply", "kubectl-create"];
/// The maps and fields whose values the API server rewrites as canonical quantities.
const QUANTITIES: [&str; 5] = ["limits", "requests", "capacity", "hard", "sizeLimit"];

/// An entry of `managedFields`.
#[derive(Clone, Copy)]
pub struct Manager<'a>(&'a Value);

impl<'a> Manager<'a> {
    pub fn all(object: &'a Value) -> impl Iterator<Item = Self> {
        items(&object["metadata"]["managedFields"]).iter().map(Self)
    }

    pub fn name(self) -> &'a str {
        text(&self.0["manager"])
    }

    pub fn is_ours(self) -> bool {
        self.name() == MANAGER && self.0["operation"] == "Apply"
    }

    /// Whether it wrote through the scale subresource, and is no person with kubectl.
    pub fn is_autoscaler(self) -> bool {
        self.0["subresource"] == "scale" && !self.name().starts_with("kubectl")
    }

    pub fn is_package_manager(self) -> bool {
        self.0["subresource"].is_null() && PACKAGE_MANAGERS.contains(&self.name())
    }

    /// Whether it writes whole manifests.
    pub fn is_installer(self) -> bool {
        self.is_package_manager() || self.0["subresource"].is_null() && KUBECTL.contains(&self.name())
    }
}

/// One place in a live object.
#[derive(Clone)]
pub struct Field<'a> {
    /// The way there, in the notation of `managedFields`.
    pub path: Vec<String>,
    /// Null if the object has nothing there.
    pub live: &'a Value,
    /// What the revision that wrote the object last has there. Null if it has nothing, or is unknown.
    pub previous: &'a Value,
    /// The managers that hold the field or something in it, each with that part of its tree.
    managers: Vec<(Manager<'a>, &'a Value)>,
}

impl<'a> Field<'a> {
    pub fn root(live: &'a Value, previous: &'a Value) -> Self {
        let managers = Manager::all(live).map(|manager| (manager, &manager.0["fieldsV1"])).collect();
        Self { path: Vec::new(), live, previous, managers }
    }

    pub fn child(&self, name: &str) -> Self {
        self.step(format!("f:{name}"), &self.live[name], &self.previous[name])
    }

    pub fn at(&self, names: &[&str]) -> Self {
        names.iter().fold(self.clone(), |field, name| field.child(name))
    }

    /// The fields that the live map has.
    pub fn children(&self) -> impl Iterator<Item = (&'a str, Self)> {
        entries(self.live)
            .filter(|(_, value)| !value.is_null())
            .map(|(name, _)| (name.as_str(), self.child(name)))
    }

    fn step(&self, step: String, live: &'a Value, previous: &'a Value) -> Self {
        let managers = self.managers.iter().filter_map(|(manager, tree)| Some((*manager, tree.get(&step)?)));
        Self { managers: managers.collect(), path: [&self.path[..], &[step]].concat(), live, previous }
    }

    /// The items, if this is a list that is merged by key.
    pub fn keyed(&self) -> Option<Keyed<'a>> {
        let mut steps = self.managers.iter().flat_map(|(_, tree)| entries(tree));
        let example: Map<String, Value> =
            serde_json::from_str(steps.find_map(|it| it.0.strip_prefix("k:"))?).ok()?;
        let mut list =
            Keyed { keys: example.into_iter().map(|(key, _)| key).collect(), items: HashMap::new() };
        let previous: HashMap<_, _> = items(self.previous).iter().map(|it| (list.step(it), it)).collect();
        for item in items(self.live) {
            let step = list.step(item);
            let before = previous.get(&step).copied().unwrap_or(&Value::Null);
            list.items.insert(step.clone(), self.step(step, item, before));
        }
        Some(list)
    }

    /// Whether this is a map whose fields are written one by one.
    pub fn is_granular(&self) -> bool {
        let has_fields = |tree: &Value| entries(tree).any(|(step, _)| step != ".");
        self.live.as_object().is_some_and(|map| {
            map.is_empty()
                || self.managers.is_empty()
                || self.managers.iter().any(|(_, tree)| has_fields(tree))
        })
    }

    /// The name of the field, or of the list that this is an item of.
    pub fn name(&self) -> &str {
        self.path.iter().rev().find_map(|step| step.strip_prefix("f:")).unwrap_or_default()
    }

    pub fn is_item(&self) -> bool {
        self.path.last().is_some_and(|step| step.starts_with("k:"))
    }

    /// Whether it is somewhere below the top-level field of that name.
    pub fn is_under(&self, name: &str) -> bool {
        self.path.len() > 1 && self.path[0].strip_prefix("f:") == Some(name)
    }

    /// Whether our last apply had it.
    pub fn is_ours(&self) -> bool {
        self.managers.iter().any(|(manager, _)| manager.is_ours())
    }

    /// Whether no manager has it, as with a default.
    pub fn is_unheld(&self) -> bool {
        self.managers.is_empty()
    }

    pub fn others(&self) -> impl Iterator<Item = Manager<'a>> {
        self.managers.iter().map(|(manager, _)| *manager).filter(|manager| !manager.is_ours())
    }

    /// Whether the live value is already what applying `wanted` would give. See [`covers`].
    pub fn has(&self, wanted: &Value) -> bool {
        // The API server leaves out most zero values. Had someone removed the field, we would no longer hold it.
        if self.live.is_null() && self.is_ours() && [json!(false), json!(0), json!({})].contains(wanted) {
            return true;
        }
        if self.managers.iter().flat_map(|(_, tree)| entries(tree)).any(|(step, _)| step.starts_with("v:")) {
            return items(wanted).iter().all(|member| items(self.live).contains(member));
        }
        let mut nearest = self.path.iter().rev().take(2).filter_map(|step| step.strip_prefix("f:"));
        compare(wanted, self.live, nearest.any(|name| QUANTITIES.contains(&name)))
    }
}

/// Such as `spec.containers[name=manager].image`.
impl fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, step) in self.path.iter().enumerate() {
            match step.strip_prefix("f:") {
                Some(name) => write!(f, "{}{name}", if depth == 0 { "" } else { "." })?,
                None => write!(f, "[{}]", step[2..].replace("\":", "=").replace(['"', '{', '}'], ""))?,
            }
        }
        Ok(())
    }
}

/// The items of a list that is merged by key.
pub struct Keyed<'a> {
    keys: Vec<String>,
    items: HashMap<String, Field<'a>>,
}

impl<'a> Keyed<'a> {
    fn step(&self, item: &Value) -> String {
        // A port's protocol is the one key of a built-in list that has a default.
        let value = |key: &str| item.get(key).cloned().or((key == "protocol").then(|| json!("TCP")));
        let keys: Map<_, _> = self.keys.iter().filter_map(|key| Some((key.clone(), value(key)?))).collect();
        format!("k:{}", Value::Object(keys))
    }

    /// The live item with the keys of `wanted`.
    pub fn find(&self, wanted: &Value) -> Option<&Field<'a>> {
        self.items.get(&self.step(wanted))
    }

    /// Each live item, with the one of `wanted` that has its keys.
    pub fn beside<'w>(&self, wanted: &'w Value) -> impl Iterator<Item = (&Field<'a>, Option<&'w Value>)> {
        let wanted: HashMap<_, _> = items(wanted).iter().map(|item| (self.step(item), item)).collect();
        self.items.iter().map(move |(step, item)| (item, wanted.get(step).copied()))
    }
}

/// Whether `live` has all that `wanted` says. It may have more, as the API server adds defaults. In doubt the
/// answer is no, which costs one request.
pub fn covers(wanted: &Value, live: &Value) -> bool {
    compare(wanted, live, false)
}

fn compare(wanted: &Value, live: &Value, are_quantities: bool) -> bool {
    match (wanted, live) {
        (Value::Object(fields), Value::Object(_)) => fields.iter().all(|(name, field)| {
            compare(field, &live[name], are_quantities || QUANTITIES.contains(&name.as_str()))
        }),
        (Value::Array(items), Value::Array(found)) => {
            items.len() == found.len() && items.iter().zip(found).all(|(item, found)| covers(item, found))
        }
        (Value::Null, _) => true,
        // The API server leaves out empty lists and strings.
        (Value::Array(items), Value::Null) => items.is_empty(),
        (Value::String(text), Value::Null) => text.is_empty(),
        _ => {
            wanted == live
                || are_quantities && Quantity::of(wanted).is_some_and(|it| Some(it) == Quantity::of(live))
        }
    }
}

/// `managedFields` with the fields at `paths`, and all those of the `predecessors`, held by us alone.
///
/// Server-side apply removes a field only if the applier held it and nobody else does. No value changes by
/// this, but the next apply removes those of the fields that it lacks, in the same write as its other changes.
pub fn take_over(
    live: &Value,
    paths: &[Vec<String>],
    predecessors: impl Fn(Manager) -> bool,
) -> Option<Vec<Value>> {
    let (inherited, others): (Vec<_>, Vec<_>) = Manager::all(live)
        .partition(|it| it.is_ours() || it.0["apiVersion"] == live["apiVersion"] && predecessors(*it));
    if paths.is_empty() && inherited.iter().all(|manager| manager.is_ours()) {
        return None;
    }
    let (mut ours, mut others) = (json!({}), Vec::from_iter(others.iter().map(|it| it.0.clone())));
    inherited.iter().for_each(|manager| unite(&mut ours, &manager.0["fieldsV1"]));
    for path in paths {
        let path: Vec<_> = path.iter().map(String::as_str).collect();
        let mut taken = json!({".": {}});
        for other in &mut others {
            remove(&mut other["fieldsV1"], &path).inspect(|tree| unite(&mut taken, tree));
        }
        for (step, below) in entries(&taken) {
            unite(map_at(&mut ours, &path).entry(step).or_insert_with(|| json!({})), below);
        }
    }
    others.retain(|entry| entry["fieldsV1"] != json!({}));
    others.push(json!({
        "manager": MANAGER,
        "operation": "Apply",
        "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": ours,
    }));
    Some(others)
}

fn unite(tree: &mut Value, other: &Value) {
    for (step, below) in entries(other) {
        unite(map_at(tree, &[]).entry(step).or_insert_with(|| json!({})), below);
    }
}

/// A branch that is left empty goes too, since an empty one would stand for the field itself.
fn remove(tree: &mut Value, path: &[&str]) -> Option<Value> {
    let (tree, (step, rest)) = (tree.as_object_mut()?, path.split_first()?);
    if rest.is_empty() {
        return tree.remove(*step);
    }
    let removed = remove(tree.get_mut(*step)?, rest)?;
    if tree[*step] == json!({}) {
        tree.remove(*step);
    }
    Some(removed)
}
