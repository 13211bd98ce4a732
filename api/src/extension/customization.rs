//! An admin's changes to the objects that a package ships.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Integration;
use crate::schema::{SHA256, is_default, matches, rule};

const REPOSITORY: &str = r"^[a-zA-Z0-9][a-zA-Z0-9.-]*(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)*$";

// The fields of the spec that change objects. A doc comment here would replace the spec's own description.
#[expect(missing_docs)]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Customization {
    /// Further objects to install. Those without a namespace go into the install namespace. Custom resources of
    /// the package's own APIs go in once its operator is ready. The install Namespace may be one: it is created
    /// first, and never deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), extend("items" = {
        "type": "object",
        "x-kubernetes-embedded-resource": true,
        "x-kubernetes-preserve-unknown-fields": true,
    }))]
    pub objects: Vec<Map<String, Value>>,
    /// The Secrets of other extensions that its pods get, as files and as variables. A change to such a Secret
    /// restarts them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub integrations: Vec<Integration>,
    /// Changes to the package's objects, in order. They hold through upgrades and repairs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub patches: Vec<Patch>,
    /// Replacements for images, in pod templates and in the variables and arguments that name them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub images: Vec<ImageOverride>,
    /// Fields that are set when an object is created, and then left to others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub ignore: Vec<Ignore>,
}

impl Customization {
    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }
}

/// A change to some objects.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Patch {
    /// The objects to change.
    pub target: ObjectFilter,
    /// YAML or JSON: a map is a strategic merge patch, and a list is a JSON patch.
    #[schemars(length(min = 1, max = 65536))]
    pub patch: String,
    /// Allows the target to match nothing. Otherwise that is invalid, so that no upgrade sheds a patch silently.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

/// Picks the objects that have all that is set here.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub struct ObjectFilter {
    /// The API group, such as apps. That of Secrets and Services is the empty string.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub group: Option<String>,
    /// The kind, such as Deployment.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub kind: Option<String>,
    /// The exact name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub name: Option<String>,
    /// The namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub namespace: Option<String>,
    /// Labels, as kubectl's -l takes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub label_selector: Option<String>,
}

/// Such as `kind "Deployment", name "kite"`.
impl fmt::Display for ObjectFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { group, kind, name, namespace, label_selector } = self;
        let all = [
            ("group", group),
            ("kind", kind),
            ("name", name),
            ("namespace", namespace),
            ("labels", label_selector),
        ];
        let set = all.iter().filter_map(|(field, value)| Some(format!("{field} {:?}", value.as_ref()?)));
        f.write_str(&set.collect::<Vec<_>>().join(", "))
    }
}

/// A replacement for some images.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "has(self.newName) || has(self.newTag) || has(self.digest)",
    "an image needs newName, newTag or digest",
)]))]
pub struct ImageOverride {
    /// A repository, or its beginning in whole path segments, such as quay.io or quay.io/team. The longest name
    /// that matches wins.
    #[schemars(length(max = 255), extend("x-kubernetes-validations" = [repository("name")]))]
    pub name: String,
    /// What takes the place of that part.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255), extend("x-kubernetes-validations" = [repository("newName")]))]
    pub new_name: Option<String>,
    /// The tag that replaces the image's tag and digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}$"))]
    pub new_tag: Option<String>,
    /// The digest that replaces them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(SHA256))]
    pub digest: Option<String>,
}

fn repository(field: &str) -> Value {
    matches(REPOSITORY, &format!("{field} must be a registry or a repository, without a tag or a digest"))
}

/// Fields that are left to others.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Ignore {
    /// The objects. It must match at least one.
    pub target: ObjectFilter,
    /// JSON pointers into the object as the package ships it, such as /spec/replicas.
    #[schemars(length(min = 1, max = 32), inner(length(max = 512), pattern("^(/([^/~]|~[01])+)+$")))]
    pub paths: Vec<String>,
}
