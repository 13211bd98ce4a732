//! ExtensionAction: one run of an action.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::conditions::{self, COMPLETE, Condition, FAILED};
use crate::keys;
use crate::schema::{DNS_SUBDOMAIN, immutable, never_observed};

/// Which action to run. Immutable.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "olm.operatorframework.io",
    version = "v1",
    kind = "ExtensionAction",
    namespaced,
    doc = "ExtensionAction runs one of an extension's actions, at most once. Deleting it cancels the run.",
    status = "ExtensionActionStatus",
    derive = "PartialEq",
    printcolumn(name = "Extension", type_ = "string", json_path = ".spec.extension"),
    printcolumn(name = "Action", type_ = "string", json_path = ".spec.action"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[schemars(extend("x-kubernetes-validations" = [immutable("spec")]))]
pub struct ExtensionActionSpec {
    /// A ClusterExtension whose install namespace is this one.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub extension: String,
    /// An action that its package or its spec declares.
    #[schemars(length(min = 1, max = 253))]
    pub action: String,
    /// They must suit the action's schema. Whoever may read this resource or its Job sees them.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub parameters: Map<String, Value>,
}

/// How a run goes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExtensionActionStatus {
    /// The generation of the spec that this status describes.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// Complete or Failed is True once the run has ended. Ready says how far it is, with Reconciling until it ends,
    /// and Stalled if it has failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The name of its Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// The Job's termination message, if that is a JSON object.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub outputs: Option<Map<String, Value>>,
    /// Where its files are. They outlast this resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Files>,
}

/// A folder on a volume.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Files {
    /// The PersistentVolumeClaim.
    pub claim: String,
    /// The folder, from the volume's root.
    pub path: String,
}

impl ExtensionAction {
    /// Complete or Failed, once it has ended.
    pub fn ending(&self) -> Option<&Condition> {
        let all = &self.status.as_ref()?.conditions;
        [COMPLETE, FAILED]
            .into_iter()
            .filter_map(|it| conditions::find(all, it))
            .find(|it| it.status == "True")
    }

    /// Whether it succeeded, once it has ended.
    pub fn result(&self) -> Option<bool> {
        self.ending().map(|ending| ending.type_ == COMPLETE)
    }

    /// What it is doing, or how it has ended.
    pub fn progress(&self) -> Option<&Condition> {
        conditions::find(&self.status.as_ref()?.conditions, conditions::READY)
    }

    /// The name of its Job, once that may have been made.
    pub fn job(&self) -> Option<&str> {
        self.status
            .as_ref()
            .and_then(|it| it.job.as_deref())
            .or(self.annotations().get(keys::JOB).map(|it| &**it))
    }

    /// Sorts runs from the oldest to the newest.
    pub fn age_key(&self) -> (Option<Time>, Option<Time>, String) {
        let ended = self.ending().map(|it| it.last_transition_time.clone());
        (self.metadata.creation_timestamp.clone(), ended, self.name_any())
    }
}

/// A name for a run or its Job, which begins with `stem` and is the same whenever `seed` is.
///
/// ```
/// let name = olm_api::action::name_from(&"a.b".repeat(40), "seed");
/// assert!(name.starts_with("a-ba-b") && name.len() <= 63);
/// ```
pub fn name_from(stem: &str, seed: &str) -> String {
    let stem = stem[..stem.floor_char_boundary(52)].replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("{}-{}", stem.trim_matches('-'), hex::encode(&Sha256::digest(seed)[..5]))
}
