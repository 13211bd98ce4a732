//! The CustomResourceDefinitions, and the schema pieces that several resources share.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{ClusterCatalog, ClusterExtension, ClusterExtensionModel, ClusterObjectSet, ExtensionAction};

pub(crate) const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub(crate) const DNS_SUBDOMAIN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
pub(crate) const SHA256: &str = "^sha256:[0-9a-f]{64}$";

/// The definitions of every resource in this API.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut crds = vec![
        ClusterCatalog::crd(),
        ClusterExtension::crd(),
        ClusterExtensionModel::crd(),
        ClusterObjectSet::crd(),
        ExtensionAction::crd(),
    ];
    let versions = crds.iter_mut().flat_map(|crd| &mut crd.spec.versions);
    for schema in versions.filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut()) {
        conventionalise(schema);
        default_status(schema);
    }
    crds
}

/// In a Kubernetes API an optional field is absent, not null, and a free-form object has no schema at all.
fn conventionalise(schema: &mut JSONSchemaProps) {
    schema.nullable = None;
    if schema.x_kubernetes_preserve_unknown_fields == Some(true) {
        schema.additional_properties = None;
    }
    schema.properties.iter_mut().flat_map(|fields| fields.values_mut()).for_each(conventionalise);
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        conventionalise(items);
    }
}

/// kstatus takes a resource without any status for a healthy one.
fn default_status(schema: &mut JSONSchemaProps) {
    let status = schema.properties.as_mut().and_then(|fields| fields.get_mut("status"));
    let observes =
        |status: &JSONSchemaProps| status.properties.iter().any(|f| f.contains_key("observedGeneration"));
    if let Some(status) = status.filter(|status| observes(status)) {
        status.default = Some(JSON(json!({"observedGeneration": never_observed()})));
    }
}

pub(crate) fn never_observed() -> i64 {
    -1
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(crate) fn rule(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

pub(crate) fn immutable(field: &str) -> Value {
    rule("self == oldSelf", &format!("{field} is immutable"))
}

/// The rule of a union: `member` is set exactly when `discriminator` has the given value.
pub(crate) fn union(discriminator: &str, value: &str, member: &str) -> Value {
    rule(
        &format!("(has(self.{discriminator}) && self.{discriminator} == '{value}') == has(self.{member})"),
        &format!("{member} is required when {discriminator} is {value}, and forbidden otherwise"),
    )
}

/// A string in the given format, whose refusal says what the format is instead of quoting it.
pub(crate) fn matches(pattern: &str, message: &str) -> Value {
    rule(&format!("self.matches(r'{pattern}')"), message)
}

pub(crate) fn dns_label(field: &str) -> Value {
    let message =
        format!("{field} must be a valid DNS1123 label: lowercase letters, digits and inner hyphens");
    matches(DNS_LABEL, &message)
}

pub(crate) fn dns_subdomain(field: &str) -> Value {
    let message = format!(
        "{field} must be a valid DNS1123 subdomain: lowercase letters, digits, inner hyphens and periods"
    );
    matches(DNS_SUBDOMAIN, &message)
}
