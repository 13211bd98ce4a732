//! How one extension gets what it needs to use another.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{DNS_LABEL, DNS_SUBDOMAIN, rule};

/// A provider's Secret, given to this extension's pods and kept current.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    rule("has(self.endpoint) != has(self.secret)", "exactly one of endpoint and secret is required"),
    rule("has(self.extension) || !has(self.endpoint)", "an endpoint needs an extension"),
]))]
pub struct Integration {
    /// The folder under $SERVICE_BINDING_ROOT that holds the Secret's keys. If the package declares what it
    /// requires, this is one of those names.
    #[schemars(length(max = 55), pattern(DNS_LABEL))]
    pub name: String,
    /// The ClusterExtension that provides it. Without one, the Secret is in this extension's own namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub extension: Option<String>,
    /// An endpoint that the provider's package declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub endpoint: Option<String>,
    /// A Secret in the provider's namespace, in place of an endpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub secret: Option<String>,
    /// Keys of the Secret, each with the variable that gets its value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    pub env: BTreeMap<String, String>,
}

impl Integration {
    /// The name of the Secret and the ConfigMap that an extension's integration of this name has in its namespace.
    pub fn binding(extension: &str, name: &str) -> String {
        format!("olm-binding.{name}.{extension}")
    }
}
