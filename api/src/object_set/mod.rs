//! ClusterObjectSet: one immutable revision of a set of objects.

mod probes;

use kube::CustomResource;
pub use probes::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::conditions::Condition;
use crate::schema::{DNS_LABEL, DNS_SUBDOMAIN, immutable, is_default, rule};

/// The objects, their order, and what makes them ready.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "olm.operatorframework.io",
    version = "v1",
    kind = "ClusterObjectSet",
    doc = "ClusterObjectSet is an immutable set of objects, rolled out in phases. Each revision of a \
           ClusterExtension is one.",
    status = "ClusterObjectSetStatus",
    derive = "PartialEq",
    printcolumn(
        name = "Available",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Available')].status"
    ),
    printcolumn(
        name = "Progressing",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Progressing')].status"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("has(self.actAs) == has(oldSelf.actAs)", "actAs is immutable"),
    rule("has(self.phases) || !has(oldSelf.phases) || oldSelf.phases.size() == 0", "phases is immutable"),
]))]
pub struct ClusterObjectSetSpec {
    /// Active rolls the objects out and keeps them repaired. Archived removes those that no later revision
    /// has taken over, and can't be undone.
    #[schemars(extend("x-kubernetes-validations" = [rule("oldSelf == 'Active' || self == oldSelf", "cannot un-archive")]))]
    pub lifecycle_state: LifecycleState,
    /// The place of this set among those with the same olm.operatorframework.io/owner-name label. A higher
    /// revision takes objects over from a lower one. Immutable.
    #[schemars(range(min = 1), extend("x-kubernetes-validations" = [immutable("revision")]))]
    pub revision: i64,
    /// Which existing objects may be taken over: none (Prevent), those without a controller
    /// (IfNoController), or all (None). A phase or an object can override it. Immutable.
    #[schemars(extend("x-kubernetes-validations" = [immutable("collisionProtection")]))]
    pub collision_protection: CollisionProtection,
    /// Groups of objects. Each is applied once the one before it passes its probes. Immutable once set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20), extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["name"],
        "x-kubernetes-validations" = [rule("self == oldSelf || oldSelf.size() == 0", "phases is immutable")],
    ))]
    pub phases: Vec<Phase>,
    /// Minutes after creation at which an unfinished rollout is reported as ProgressDeadlineExceeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 10, max = 720))]
    pub progress_deadline_minutes: Option<i32>,
    /// What objects must report before the next phase starts. An object that no probe selects is ready
    /// once it is applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 20))]
    pub progression_probes: Vec<Probe>,
    /// The ServiceAccount whose rights the objects are written with. Without it, the controller's are. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [immutable("actAs")]))]
    pub act_as: Option<Account>,
}

/// Whether a set is in force.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum LifecycleState {
    /// Rolled out and repaired.
    #[default]
    Active,
    /// Torn down, and kept as history.
    Archived,
}

/// Which existing objects a set may take over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum CollisionProtection {
    /// None.
    #[default]
    Prevent,
    /// Those without a controller.
    IfNoController,
    /// All.
    None,
}

/// A ServiceAccount.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    /// Its namespace.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: String,
    /// Its name.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub service_account: String,
}

impl Account {
    /// The name by which the API server knows it.
    pub fn username(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.service_account)
    }
}

/// Objects that are applied together.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Phase {
    /// The name of the phase.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub name: String,
    /// Its objects.
    #[schemars(length(max = 8000))]
    pub objects: Vec<PhaseObject>,
    /// Overrides the set's collisionProtection for this phase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collision_protection: Option<CollisionProtection>,
}

/// An object, given in place or by reference.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "has(self.object) != has(self.ref)",
    "exactly one of object or ref must be set",
)]))]
pub struct PhaseObject {
    /// The object itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-embedded-resource" = true, "x-kubernetes-preserve-unknown-fields" = true))]
    pub object: Option<Map<String, Value>>,
    /// A key of an immutable Secret that holds the object as JSON, gzipped or not.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub ref_: Option<ObjectRef>,
    /// Overrides the phase's collisionProtection for this object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collision_protection: Option<CollisionProtection>,
}

/// A key of a Secret.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ObjectRef {
    /// The name of the Secret.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
    /// The namespace of the Secret. The default is the controller's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 63))]
    pub namespace: String,
}

/// How far the rollout has come.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterObjectSetStatus {
    /// Progressing says how the rollout is going, Available whether all probes pass now, and Succeeded
    /// whether they ever did.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The content of each phase when it was first read. If a Secret is replaced by other content, the set
    /// is blocked. Immutable once set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20), extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["name"],
        "x-kubernetes-validations" = [rule("self == oldSelf || oldSelf.size() == 0", "observedPhases is immutable")],
    ))]
    pub observed_phases: Vec<ObservedPhase>,
    /// Objects that are left out until the cluster serves their kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<String>,
    /// Objects that are not repaired for now, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// The digest of a phase's objects.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ObservedPhase {
    /// The name of the phase.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub name: String,
    /// The digest of its objects, as sha256:<hex>.
    #[schemars(length(max = 256), pattern("^[a-z0-9]+:[a-f0-9]+$"))]
    pub digest: String,
}
