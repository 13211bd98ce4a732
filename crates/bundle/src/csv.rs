//! The parts of a ClusterServiceVersion that decide what is installed.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::permissions::Rule;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Csv {
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub name: String,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub version: String,
    pub install: Install,
    pub install_modes: Vec<Mode>,
    pub customresourcedefinitions: Owned<Named>,
    pub apiservicedefinitions: Owned<ApiService>,
    pub webhookdefinitions: Vec<Webhook>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Install {
    pub spec: Strategy,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    pub deployments: Vec<Deployment>,
    pub permissions: Vec<Permission>,
    pub cluster_permissions: Vec<Permission>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Deployment {
    pub name: String,
    pub label: BTreeMap<String, String>,
    pub spec: Value,
    /// The numbers of the ports whose names were dropped as duplicates.
    #[serde(skip)]
    pub unnamed_ports: HashMap<String, Value>,
}

/// Serialises as upstream's type does, since role names hold a hash of that.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Permission {
    pub service_account_name: String,
    pub rules: Option<Vec<Rule>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Mode {
    #[serde(rename = "type")]
    pub name: String,
    pub supported: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Owned<T> {
    pub owned: Vec<T>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApiService {
    /// The resource's plural, which some authors follow with the group.
    pub name: String,
    pub group: String,
    pub version: String,
    pub deployment_name: String,
    pub container_port: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    #[serde(rename = "type")]
    pub kind: String,
    pub generate_name: String,
    pub deployment_name: String,
    pub container_port: i32,
    pub target_port: Option<IntOrString>,
    pub webhook_path: Option<String>,
    pub rules: Option<Vec<RuleWithOperations>>,
    pub failure_policy: Option<String>,
    pub match_policy: Option<String>,
    pub object_selector: Option<LabelSelector>,
    pub side_effects: Option<String>,
    pub timeout_seconds: Option<i32>,
    pub admission_review_versions: Vec<String>,
    pub reinvocation_policy: Option<String>,
    #[serde(rename = "conversionCRDs")]
    pub conversion_crds: Vec<String>,
}

pub const VALIDATING: &str = "ValidatingAdmissionWebhook";
pub const MUTATING: &str = "MutatingAdmissionWebhook";
pub const CONVERSION: &str = "ConversionWebhook";

impl Spec {
    pub fn supports(&self, mode: &str) -> bool {
        self.install_modes.iter().any(|it| it.name == mode && it.supported)
    }

    pub fn deployment(&self, name: &str) -> Option<&Deployment> {
        self.install.spec.deployments.iter().find(|deployment| deployment.name == name)
    }
}

impl Deployment {
    pub fn service_account(&self) -> &str {
        let pod = &self.spec["template"]["spec"];
        let named =
            [&pod["serviceAccountName"], &pod["serviceAccount"]].into_iter().filter_map(Value::as_str);
        named.into_iter().find(|name| !name.is_empty()).unwrap_or("default")
    }
}

impl Permission {
    pub fn service_account(&self) -> &str {
        if self.service_account_name.is_empty() { "default" } else { &self.service_account_name }
    }
}

impl Webhook {
    pub fn name(&self) -> &str {
        self.generate_name.strip_suffix('-').unwrap_or(&self.generate_name)
    }
}
