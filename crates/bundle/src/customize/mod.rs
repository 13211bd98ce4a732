//! An admin's changes to rendered objects, in this order: further objects, integrations, patches, images and ignored
//! fields.

pub(crate) mod images;
mod integrations;
mod merge;
mod patch;

use std::collections::{HashMap, HashSet};

use olm_api::declarations::Declarations;
use olm_api::extension::{Customization, ObjectFilter};
use olm_api::keys;
use olm_api::labels::Selector;
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use self::patch::check_patch;
use crate::fields::{entries, items, list_at, map_at, text};
use crate::plain::{Scopes, as_written};
use crate::{ConfigError, Object, crd, summarize};

/// Pointers to what says which object it is.
const IDENTITY: [&str; 5] = ["/apiVersion", "/kind", "/metadata", "/metadata/name", "/metadata/namespace"];

/// What is to be changed, and what that takes to know.
pub struct Customizer<'a> {
    /// The cluster's patches and images, which come before the extension's own and may match nothing.
    pub defaults: &'a Customization,
    /// The extension's.
    pub own: &'a Customization,
    /// The extension's name.
    pub extension: &'a str,
    /// What its package declares.
    pub declarations: &'a Declarations,
    /// The install namespace.
    pub namespace: &'a str,
    /// Asked about the kinds that the objects don't define themselves.
    pub is_namespaced: &'a (dyn Fn(&Object) -> bool + Sync),
    /// The bytes of memory that patches may add.
    pub room: usize,
}

impl Customizer<'_> {
    /// The error names the field of the spec that is at fault.
    pub fn apply(mut self, objects: &mut Vec<Object>) -> Result<(), ConfigError> {
        let Self { defaults, own, .. } = self;
        self.add_objects(objects)?;
        for (index, integration) in own.integrations.iter().enumerate() {
            let required = self.declarations.requirement(&integration.name);
            integrations::bind(integration, required, (self.extension, self.namespace), objects)
                .map_err(|fault| format!("spec.integrations[{index}]: {fault}"))?;
        }
        for (list, patches) in [("the cluster's default patches", defaults), ("spec.patches", own)] {
            for (index, patch) in patches.patches.iter().enumerate() {
                let is_optional = patch.optional || std::ptr::eq(patches, defaults);
                let applied = pick(&patch.target, objects, is_optional)
                    .and_then(|picked| patch::apply(&patch.patch, &picked, objects, &mut self.room));
                applied.map_err(|fault| format!("{list}[{index}]: {fault}"))?;
            }
        }
        if !defaults.images.is_empty() || !own.images.is_empty() {
            for object in objects.iter_mut().filter(|object| object.kind() != "CustomResourceDefinition") {
                images::replace(object.value_mut(), [&defaults.images, &own.images]);
            }
        }
        for (index, ignore) in own.ignore.iter().enumerate() {
            let fault = |fault: String| format!("spec.ignore[{index}]: {fault}");
            if let Some(path) = ignore.paths.iter().find(|path| IDENTITY.contains(&path.as_str())) {
                return Err(fault(format!("{path} says which object it is, and can't be ignored")).into());
            }
            for place in pick(&ignore.target, objects, false).map_err(fault)? {
                let paths = [ignored_paths(&objects[place]), ignore.paths.clone()].concat();
                objects[place].annotate(keys::IGNORE, &json!(paths).to_string());
            }
        }
        Ok(())
    }

    fn add_objects(&self, objects: &mut Vec<Object>) -> Result<(), String> {
        if self.own.objects.is_empty() {
            return Ok(());
        }
        let shipped = objects.len();
        objects.extend(self.own.objects.iter().map(|object| as_written(Map::clone(object).into()).into()));
        let scopes = Scopes::of(objects);
        let mut places = HashMap::new();
        let mut superseded = HashSet::new();
        for place in 0..objects.len() {
            let field = || format!("spec.objects[{}]", place - shipped);
            if place >= shipped {
                scopes.place(&mut objects[place], self.namespace, self.is_namespaced);
                objects[place].annotate(keys::ADDED, "true");
                check_added(&objects[place], objects).map_err(|fault| format!("{}: {fault}", field()))?;
            }
            let Some(earlier) = places.insert(objects[place].identity(), place) else { continue };
            if earlier >= shipped || objects[place].kind() != "Namespace" {
                return Err(format!("{}: there is a {} already: use a patch", field(), objects[place]));
            }
            let namespace = objects[earlier].clone();
            for part in ["labels", "annotations"] {
                for (key, value) in entries(&namespace["metadata"][part]) {
                    map_at(objects[place].value_mut(), &["metadata", part])
                        .entry(key)
                        .or_insert(value.clone());
                }
            }
            superseded.insert(earlier);
        }
        remove(objects, &superseded);
        Ok(())
    }
}

/// The JSON pointers of the fields that are left to others once the object exists.
pub fn ignored_paths(object: &Value) -> Vec<String> {
    serde_json::from_str(text(&object["metadata"]["annotations"][keys::IGNORE])).unwrap_or_default()
}

/// Whether an admin added the object to what the package ships.
pub fn is_added(object: &Value) -> bool {
    !object["metadata"]["annotations"][keys::ADDED].is_null()
}

/// Other faults of a custom resource are the API server's to find, since a webhook may yet mend them.
fn check_added(object: &Object, all: &[Object]) -> Result<(), String> {
    if [object.api_version(), object.kind(), object.name()].contains(&"") {
        return Err("it needs an apiVersion, a kind and a metadata.name".into());
    }
    let defines =
        |it: &&Object| it["spec"]["group"] == object.group() && it["spec"]["names"]["kind"] == object.kind();
    let Some(definition) = all.iter().find(defines) else { return Ok(()) };
    let mut versions = items(&definition["spec"]["versions"]).iter();
    if !versions.any(|it| it["name"] == object.version() && it["served"] == true) {
        return Err(format!("{definition} doesn't serve version {}", object.version()));
    }
    match crd::prune(definition, &mut Value::clone(object)) {
        unknown if unknown.is_empty() => Ok(()),
        unknown => Err(format!("a {} has no field {}", object.kind(), summarize(unknown, 512))),
    }
}

/// The places of the objects that a filter matches.
pub(crate) fn pick(
    filter: &ObjectFilter,
    objects: &[Object],
    is_optional: bool,
) -> Result<Vec<usize>, String> {
    let selector: Selector = (filter.label_selector.as_deref().unwrap_or_default().parse())
        .map_err(|fault| format!("target.labelSelector: {fault}"))?;
    let is = |wanted: &Option<String>, found: &str| wanted.as_ref().is_none_or(|wanted| wanted == found);
    let matches = |object: &Object| {
        is(&filter.group, object.group())
            && is(&filter.kind, object.kind())
            && is(&filter.name, object.name())
            && is(&filter.namespace, object.namespace().unwrap_or_default())
            && selector.matches(&Deserialize::deserialize(&object["metadata"]["labels"]).unwrap_or_default())
    };
    let picked: Vec<_> = (0..objects.len()).filter(|place| matches(&objects[*place])).collect();
    if picked.is_empty() && !is_optional {
        let of_kind = objects.iter().filter(|object| filter.kind.as_deref() == Some(object.kind()));
        let hint = Some(summarize(of_kind, 256)).filter(|it| !it.is_empty()).map(|it| format!(", only {it}"));
        return Err(format!("no object has {filter}{}", hint.unwrap_or_default()));
    }
    Ok(picked)
}

/// Runs a change that must leave the object the one that it is. The error names the object.
pub(crate) fn keeping_identity(
    object: &mut Object,
    change: impl FnOnce(&mut Value) -> Result<(), String>,
) -> Result<(), String> {
    let identity = |it: &Object| (it.identity(), it.version().to_owned());
    let (title, before) = (object.to_string(), identity(object));
    change(object.value_mut()).map_err(|fault| format!("{title}: {fault}"))?;
    if identity(object) != before {
        return Err(format!("{title}: its apiVersion, kind, name and namespace can't be changed"));
    }
    Ok(())
}

/// Puts items at the front of a list, in place of any with the same names. A variable can refer only to earlier ones.
pub(crate) fn put_named(parent: &mut Value, key: &str, new: &[Value]) {
    let list = list_at(parent, key);
    list.retain(|old| new.iter().all(|item| item["name"] != old["name"]));
    list.splice(..0, new.iter().cloned());
}

fn remove(objects: &mut Vec<Object>, places: &HashSet<usize>) {
    let mut all = 0..;
    objects.retain(|_| all.next().is_some_and(|place| !places.contains(&place)));
}
