//! ClusterExtensionModel: a set of extensions that is released as one, to this cluster or to many.

mod status;

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
pub use status::*;

use crate::extension::{Access, ClusterExtensionSpec, Window, duration, parse_duration};
use crate::schema::{DNS_LABEL, DNS_SUBDOMAIN, is_default};

/// What the clusters run, which clusters those are, and in what order they get a change.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "olm.operatorframework.io",
    version = "v1",
    kind = "ClusterExtensionModel",
    doc = "ClusterExtensionModel releases a set of extensions, in stages, to this cluster or to many. \
           Deleting it leaves them running.",
    status = "ClusterExtensionModelStatus",
    derive = "PartialEq",
    validation = Rule::new("self.metadata.name.size() <= 40").message("a model's name may have 40 characters at most"),
    printcolumn(name = "Release", type_ = "integer", json_path = ".status.releases[0].number"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct ClusterExtensionModelSpec {
    /// ClusterCatalogs of this cluster, in which versions are resolved. Each cluster gets a pinned copy of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 32),
        inner(length(max = 63), pattern(DNS_SUBDOMAIN)),
        extend("x-kubernetes-list-type" = "set")
    )]
    pub catalogs: Vec<String>,
    /// What each cluster runs. One that leaves the list is uninstalled, under its own uninstall.data.
    #[serde(default)]
    #[schemars(length(max = 128), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub extensions: Vec<ModelExtension>,
    /// The access of every extension that has none of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    /// The members that run the model. Without it, this cluster does. One that leaves keeps what it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clusters: Option<Clusters>,
    /// Changes for some of the clusters, applied in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub overrides: Vec<Override>,
    /// The order in which clusters get a release. A cluster is in the first stage that selects it. Without
    /// stages, all are in one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub stages: Vec<Stage>,
    /// For each stage that needs approval, the number of the release that has it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    pub approved: BTreeMap<String, i64>,
    /// Stops all writes to the clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// Takes over extensions, catalogs and Secrets of the same names that no model manages, and replaces their
    /// specs. Otherwise a cluster that has one is not written to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    /// Releases the content of this earlier release again, through the same stages. While it is set, no other
    /// release starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub rollback_to: Option<i64>,
}

impl ClusterExtensionModelSpec {
    /// The stages, of which there is at least one.
    pub fn stages(&self) -> Vec<Stage> {
        match self.stages.is_empty() {
            true => vec![Stage { name: "all".into(), ..Stage::default() }],
            false => self.stages.clone(),
        }
    }
}

/// One extension of a model.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ModelExtension {
    /// The name of its ClusterExtension.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: String,
    /// A ClusterExtension's spec. Its namespace is created.
    #[schemars(schema_with = "spec_without_rules")]
    pub spec: ClusterExtensionSpec,
}

/// Which members run a model.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Clusters {
    /// By the labels of their kubeconfig Secrets. An empty selector selects all.
    pub selector: LabelSelector,
}

/// A change to one extension, on some clusters.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Override {
    /// The clusters, by their labels. Without it, all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: LabelSelector,
    /// The name of an extension in the model.
    #[schemars(length(max = 253))]
    pub extension: String,
    /// A JSON merge patch on its spec. Of those that change source, a cluster takes the last one's.
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub patch: Map<String, Value>,
}

/// Clusters that get a release together.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    /// Its name.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub name: String,
    /// Its clusters, by their labels. Without it, all that no earlier stage has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: LabelSelector,
    /// How long its clusters must stay Ready before the next stage begins, such as "30m".
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [duration("soak")]))]
    pub soak: Option<String>,
    /// How many of its clusters change at once: a number, or a percentage, which is rounded down but is at least
    /// one cluster. The default is all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "amount::<1>")]
    pub max_concurrent: Option<IntOrString>,
    /// How many of its clusters may fail before the release stops: a number, or a percentage, which is rounded
    /// down. The default is 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "amount::<0>")]
    pub max_failed: Option<IntOrString>,
    /// How long a cluster may take to become Ready before it counts as failed. The default is 15m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [duration("timeout")]))]
    pub timeout: Option<String>,
    /// Manual waits until spec.approved gives this stage the release's number.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: StageApproval,
    /// Its clusters begin to change only within this recurring window. A first install doesn't wait for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
}

impl Stage {
    /// How long its clusters must stay Ready.
    pub fn soak_time(&self) -> Duration {
        self.soak.as_deref().and_then(parse_duration).unwrap_or_default()
    }

    /// How long a cluster may take.
    pub fn time_limit(&self) -> Duration {
        self.timeout.as_deref().and_then(parse_duration).unwrap_or(Duration::from_mins(15))
    }

    /// How many of so many clusters may change at once.
    pub fn concurrency(&self, clusters: usize) -> usize {
        self.max_concurrent.as_ref().map_or(clusters, |amount| scaled(amount, clusters)).max(1)
    }

    /// How many of so many clusters may fail.
    pub fn failure_budget(&self, clusters: usize) -> usize {
        self.max_failed.as_ref().map_or(0, |amount| scaled(amount, clusters))
    }
}

/// Whether a stage waits for a person.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum StageApproval {
    /// It doesn't.
    #[default]
    Automatic,
    /// For each release.
    Manual,
}

fn scaled(amount: &IntOrString, total: usize) -> usize {
    match amount {
        IntOrString::Int(number) => (*number).try_into().unwrap_or(0),
        IntOrString::String(text) => text.trim_end_matches('%').parse::<usize>().unwrap_or(0) * total / 100,
    }
}

fn amount<const LEAST: u8>(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "minimum": LEAST, "maximum": i32::MAX, "pattern": "^(100|[1-9]?[0-9])%$"})
}

/// For so many specs, the CEL rules would pass the API server's budget. The hub checks them once overrides are in.
fn spec_without_rules(generator: &mut SchemaGenerator) -> Schema {
    fn strip(schema: &mut Value) {
        let Some(fields) = schema.as_object_mut() else { return };
        fields.remove("x-kubernetes-validations");
        fields.values_mut().for_each(strip);
    }
    let mut schema = ClusterExtensionSpec::json_schema(generator);
    schema.remove("x-kubernetes-validations");
    schema.ensure_object().values_mut().for_each(strip);
    schema
}
