//! The kinds that a bundle may ship, and how each is made fit for server-side apply.

use k8s_openapi::api::{core, networking, policy, rbac, scheduling};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::lists;
use crate::conform::Fit;
use crate::crd;
use crate::fields::{is_empty, take};

/// A kind that OLM installs from `manifests/`.
pub struct Kind {
    pub name: &'static str,
    /// The current API version.
    pub api_version: &'static str,
    pub namespaced: bool,
    /// Absent for kinds that are not built into Kubernetes, whose schemas we don't know.
    pub conform: Option<fn(&mut Fit, &mut Value)>,
}

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const MONITORING: &str = "monitoring.coreos.com/v1";
const CONSOLE: &str = "console.openshift.io/v1";
const NAMESPACED: bool = true;
const CLUSTER: bool = false;

static KINDS: [Kind; 21] = [
    built_in("CustomResourceDefinition", "apiextensions.k8s.io/v1", CLUSTER, crd::conform),
    built_in("ConfigMap", "v1", NAMESPACED, typed::<core::v1::ConfigMap>),
    built_in("Secret", "v1", NAMESPACED, secret),
    built_in("Service", "v1", NAMESPACED, service),
    built_in("ServiceAccount", "v1", NAMESPACED, service_account),
    built_in("Role", RBAC, NAMESPACED, typed::<rbac::v1::Role>),
    built_in("RoleBinding", RBAC, NAMESPACED, typed::<rbac::v1::RoleBinding>),
    built_in("ClusterRole", RBAC, CLUSTER, cluster_role),
    built_in("ClusterRoleBinding", RBAC, CLUSTER, typed::<rbac::v1::ClusterRoleBinding>),
    built_in("NetworkPolicy", "networking.k8s.io/v1", NAMESPACED, typed::<networking::v1::NetworkPolicy>),
    built_in("PodDisruptionBudget", "policy/v1", NAMESPACED, typed::<policy::v1::PodDisruptionBudget>),
    built_in("PriorityClass", "scheduling.k8s.io/v1", CLUSTER, typed::<scheduling::v1::PriorityClass>),
    optional("PrometheusRule", MONITORING, NAMESPACED),
    optional("ServiceMonitor", MONITORING, NAMESPACED),
    optional("PodMonitor", MONITORING, NAMESPACED),
    optional("VerticalPodAutoscaler", "autoscaling.k8s.io/v1", NAMESPACED),
    optional("ConsoleYAMLSample", CONSOLE, CLUSTER),
    optional("ConsoleQuickStart", CONSOLE, CLUSTER),
    optional("ConsoleCLIDownload", CONSOLE, CLUSTER),
    optional("ConsoleLink", CONSOLE, CLUSTER),
    optional("ConsolePlugin", CONSOLE, CLUSTER),
];

const fn built_in(
    name: &'static str,
    api_version: &'static str,
    namespaced: bool,
    conform: fn(&mut Fit, &mut Value),
) -> Kind {
    Kind { name, api_version, namespaced, conform: Some(conform) }
}

const fn optional(name: &'static str, api_version: &'static str, namespaced: bool) -> Kind {
    Kind { name, api_version, namespaced, conform: None }
}

impl Kind {
    pub fn named(name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.name == name)
    }

    /// The version to apply an object at that was written as `written`, or `None` if it is another API's
    /// kind of the same name. OLM v0 goes by the kind alone, so bundles get away with wrong versions.
    pub fn api_version_for<'a>(&self, written: &'a str) -> Option<&'a str> {
        let group = |api_version: &'a str| api_version.split_once('/').map_or("", |(group, _)| group);
        if group(written) == group(self.api_version) {
            return Some(if self.conform.is_some() { self.api_version } else { written });
        }
        let mistaken = !group(written).contains('.')
            || ["rbac.authorization.k8s.io", "authorization.k8s.io", "authorization.openshift.io"]
                .contains(&group(written));
        mistaken.then_some(self.api_version)
    }
}

fn typed<T: DeserializeOwned + Default>(fit: &mut Fit, object: &mut Value) {
    fit.conform::<T>("", object);
}

fn secret(fit: &mut Fit, secret: &mut Value) {
    // Go's base64 skips line breaks, which YAML block scalars bring.
    for value in
        secret.get_mut("data").and_then(Value::as_object_mut).into_iter().flat_map(|it| it.values_mut())
    {
        if let Value::String(encoded) = value {
            encoded.retain(|c| c != '\n' && c != '\r');
        }
    }
    typed::<core::v1::Secret>(fit, secret);
}

fn service(fit: &mut Fit, service: &mut Value) {
    typed::<core::v1::Service>(fit, service);
    if let Some(spec) = service.get_mut("spec") {
        lists::distinct_ports(spec, "port");
    }
}

fn service_account(fit: &mut Fit, account: &mut Value) {
    typed::<core::v1::ServiceAccount>(fit, account);
    lists::keep_last(account, "secrets", &["name"]);
}

fn cluster_role(fit: &mut Fit, role: &mut Value) {
    typed::<rbac::v1::ClusterRole>(fit, role);
    // Kubernetes writes an aggregated role's rules; applying ours would fight it for ever.
    if !is_empty(&role["aggregationRule"]) {
        take(role, "rules");
    }
}
