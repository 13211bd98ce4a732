//! A Kubernetes object, and the file that it came from.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::fields::{entries, map_at, name, text};
use crate::{Finding, Origin};

/// The groups under `k8s.io` that the API server itself defines. Others there, such as the Gateway API's, are CRDs.
const BUILT_IN_GROUPS: [&str; 18] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "auditregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
    "storagemigration",
];

/// Whether an API group is Kubernetes' own. A CRD's group must have a dot.
pub fn is_built_in(group: &str) -> bool {
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN_GROUPS.contains(&name))
}

/// A Kubernetes object as JSON, to which it dereferences.
///
/// Clones share the JSON until one of them changes it, since a CRD can run to many megabytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    value: Arc<Value>,
    origin: Option<Origin>,
}

impl Object {
    pub(crate) fn shipped(value: Value, origin: Origin) -> Self {
        Self { value: Arc::new(value), origin: Some(origin) }
    }

    /// Where the bundle holds this object. Generated objects have no origin.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// The group and version, such as `apps/v1`.
    pub fn api_version(&self) -> &str {
        text(&self["apiVersion"])
    }

    /// The API group, empty for the core group.
    pub fn group(&self) -> &str {
        group(self)
    }

    /// The API version without its group.
    pub fn version(&self) -> &str {
        self.api_version().rsplit('/').next().unwrap_or_default()
    }

    /// The kind.
    pub fn kind(&self) -> &str {
        text(&self["kind"])
    }

    /// The namespace, unless the object is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        namespace(self)
    }

    /// The name.
    pub fn name(&self) -> &str {
        name(self)
    }

    /// The JSON, to change. It is copied first if it is shared.
    pub fn value_mut(&mut self) -> &mut Value {
        Arc::make_mut(&mut self.value)
    }

    /// The JSON. Drop the [`Bundle`](crate::Bundle) first, and nothing is copied.
    pub fn into_value(self) -> Value {
        Arc::unwrap_or_clone(self.value)
    }

    /// Sets a label.
    pub fn label(&mut self, key: &str, value: &str) {
        map_at(self.value_mut(), &["metadata", "labels"]).insert(key.to_owned(), value.into());
    }

    /// Sets an annotation.
    pub fn annotate(&mut self, key: &str, value: &str) {
        map_at(self.value_mut(), &["metadata", "annotations"]).insert(key.to_owned(), value.into());
    }

    /// The group, kind, namespace and name.
    pub fn identity(&self) -> [String; 4] {
        [self.group(), self.kind(), self.namespace().unwrap_or_default(), self.name()].map(str::to_owned)
    }

    pub(crate) fn finding(&self, message: &str) -> Option<Finding> {
        Some(self.origin()?.finding(format!("{self} {message}")))
    }
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self { value: Arc::new(value), origin: None }
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value.serialize(serializer)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.kind(), self.name())
    }
}

pub(crate) fn group(object: &Value) -> &str {
    text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group)
}

pub(crate) fn namespace(object: &Value) -> Option<&str> {
    object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
}

/// Keeps one of each object: the last, with the labels and annotations of all.
pub(crate) fn merge_duplicates(objects: Vec<Object>, warnings: &mut Vec<Finding>) -> Vec<Object> {
    let mut merged: Vec<Object> = Vec::new();
    let mut positions = HashMap::new();
    for mut object in objects {
        let earlier = match positions.entry(object.identity()) {
            Entry::Occupied(position) => &mut merged[*position.get()],
            Entry::Vacant(position) => {
                position.insert(merged.len());
                merged.push(object);
                continue;
            }
        };
        for part in ["labels", "annotations"] {
            for (key, value) in entries(&earlier["metadata"][part]) {
                map_at(object.value_mut(), &["metadata", part]).entry(key).or_insert_with(|| value.clone());
            }
        }
        let replaced = earlier.finding(&match object.origin() {
            Some(origin) => format!("is replaced by the one in {origin}"),
            None => "is replaced by the one that the ClusterServiceVersion calls for".to_owned(),
        });
        warnings.extend(replaced.map(|it| it.at("metadata.name").fix("remove one of them, or rename it")));
        *earlier = object;
    }
    merged
}
