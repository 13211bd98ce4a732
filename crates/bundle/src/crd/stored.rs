//! The `StoredData` check: whether the objects that exist would come to harm under a new CRD.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use serde_json::Value;

use super::validation::{UNFINISHED, Validator};
use super::{Change, converts_by_webhook, structure, version, versions};
use crate::fields::{entries, text, texts};

/// A reason why an object doesn't suit a schema. It names the field, and never quotes the object's values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Violation {
    /// Such as `spec.ports[2].name`, or empty for the whole object.
    pub field: String,
    /// What is wrong with it, such as `must be at most 10`.
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.field.is_empty() { "the object" } else { &self.field }, self.message)
    }
}

/// Checks stored objects against one version of a new CRD.
pub struct StoredData<'a> {
    version: &'a str,
    list_version: &'a str,
    old: &'a Value,
    /// Absent if only the new operator's webhook could tell what the objects look like in `version`.
    new: Option<&'a Value>,
    validator: Validator,
}

impl<'a> StoredData<'a> {
    /// The checks that stored objects must pass before `new` replaces `old`, given their [`compare`](super::compare).
    ///
    /// There is one for each version whose schema has a finding or begins to describe what it only preserved,
    /// and one for a new storage version, under which all objects will be rewritten.
    pub fn plan(old: &'a Value, new: &'a Value, changes: &[Change]) -> Vec<Self> {
        let mut concerned = BTreeSet::new();
        for change in changes {
            if let Change::Schema { version, .. } = change {
                concerned.insert(version.as_str());
            }
        }
        for before in versions(old) {
            if version(new, before.name).is_some_and(|after| describes_preserved(before.schema, after.schema))
            {
                concerned.insert(before.name);
            }
        }
        if storage(old) != storage(new) && !new_webhook_converts(old, new) {
            concerned.extend(storage(new));
        }
        // No object is read, written or kept in a version that is neither served nor stored.
        let stored = |name| texts(&old["status"]["storedVersions"]).any(|it| it == name);
        let in_use = versions(new).filter(|it| it.served || it.storage || stored(it.name));
        in_use
            .filter(|it| concerned.contains(it.name))
            .filter_map(|it| Self::new(old, new, it.name))
            .collect()
    }

    /// The check for the version of `new` with this name, if there is one.
    pub fn new(old: &'a Value, new: &'a Value, name: &str) -> Option<Self> {
        let target = version(new, name)?;
        // Reading through another version than the stored one hides the fields that it lacks. That is
        // right for a version that stays as it is, but not for one that objects are about to move to.
        // The running operator's webhook, though, shows them as they will be after the move.
        let converted = new_webhook_converts(old, new);
        let shown = converts_by_webhook(old) && version(old, name).is_some_and(|it| it.served);
        let moves_here = target.storage && !converted && !shown;
        let source = versions(old)
            .max_by_key(|it| (it.served, moves_here && it.storage, it.name == name, it.storage))?;
        Some(Self {
            version: target.name,
            list_version: source.name,
            old: source.schema,
            new: (source.name == name || !converted).then_some(target.schema),
            validator: Validator::default(),
        })
    }

    /// The version of the new CRD that objects are checked against.
    pub fn version(&self) -> &str {
        self.version
    }

    /// The version at which to list the objects from the cluster.
    pub fn list_version(&self) -> &str {
        self.list_version
    }

    /// The harm that the new CRD would do to one listed object, and whatever cannot be ruled out.
    ///
    /// A fault that the object already has under the old schema is not the upgrade's doing, and is left out.
    pub fn check(&self, object: &Value) -> Vec<Violation> {
        let Some(new) = self.new else {
            let message =
                format!("cannot be checked, because the cluster does not serve version {}", self.version);
            return vec![Violation { field: String::new(), message }];
        };
        let (mut lost, mut invalid) = examine(&self.validator, new, object);
        if !lost.is_empty() {
            // The API server fills in defaults at every read, so they are nobody's data, and nobody could remove them.
            let mut written = object.clone();
            structure::remove_defaults(self.old, &mut written);
            lost = structure::prune(new, &mut written);
        }
        if !invalid.is_empty() {
            let already: HashSet<Violation> =
                examine(&self.validator, self.old, object).1.into_iter().collect();
            invalid.retain(|violation| violation.message == UNFINISHED || !already.contains(violation));
        }
        let message = format!("would be lost, because version {} has no such field", self.version);
        lost.into_iter().map(|field| Violation { field, message: message.clone() }).chain(invalid).collect()
    }
}

fn storage(crd: &Value) -> Option<&str> {
    versions(crd).find(|version| version.storage).map(|version| version.name)
}

/// Whether stored objects will pass through the new CRD's webhook. If their version goes, they are moved
/// before that webhook runs.
fn new_webhook_converts(old: &Value, new: &Value) -> bool {
    let stays = storage(old).is_some_and(|name| version(new, name).is_some());
    converts_by_webhook(new) && (stays || converts_by_webhook(old))
}

/// Whether a field that could hold anything gets a schema. To `Strict`, as to upstream, that is only a new field.
fn describes_preserved(old: &Value, new: &Value) -> bool {
    let preserved = old["x-kubernetes-preserve-unknown-fields"] == true;
    let field = |(name, after): (&String, &Value)| match &old["properties"][name] {
        Value::Null => preserved,
        before => describes_preserved(before, after),
    };
    entries(&new["properties"]).any(field)
        || old["items"].is_object() && describes_preserved(&old["items"], &new["items"])
}

/// What the API server would make of `object`: the fields that it prunes, and the faults in the rest.
fn examine(validator: &Validator, schema: &Value, object: &Value) -> (Vec<String>, Vec<Violation>) {
    let mut object = object.clone();
    let lost = structure::prune(schema, &mut object);
    structure::default(schema, &mut object);
    (lost, validator.validate(schema, &object))
}

fn schema_of<'a>(crd: &'a Value, object: &Value) -> Option<&'a Value> {
    Some(version(crd, text(&object["apiVersion"]).rsplit('/').next()?)?.schema)
}

/// Removes the fields of a custom resource that `crd` doesn't declare, and returns their paths. Nulls that it
/// doesn't allow go too.
///
/// Creating the object would drop them too, but server-side apply refuses them.
pub fn prune(crd: &Value, object: &mut Value) -> Vec<String> {
    let Some(schema) = schema_of(crd, object) else { return Vec::new() };
    structure::remove_nulls(schema, object);
    structure::prune(schema, object)
}

/// Every fault of a custom resource under `crd`, undeclared fields included.
pub fn validate(crd: &Value, object: &Value) -> Vec<Violation> {
    let Some(schema) = schema_of(crd, object) else {
        return vec![Violation { field: "apiVersion".into(), message: "is not a version of the CRD".into() }];
    };
    complete(schema, object.clone()).err().unwrap_or_default()
}

/// The object with its defaults, or else its faults, undeclared fields included.
pub fn complete(schema: &Value, mut object: Value) -> Result<Value, Vec<Violation>> {
    let lost = structure::prune(schema, &mut object);
    structure::default(schema, &mut object);
    let unknown = lost.into_iter().map(|field| Violation { field, message: "is not in the schema".into() });
    let faults: Vec<_> = unknown.chain(Validator::default().validate(schema, &object)).collect();
    if faults.is_empty() { Ok(object) } else { Err(faults) }
}
