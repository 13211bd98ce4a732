//! Whose rights an extension is installed with, and who may use it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{DNS_LABEL, DNS_SUBDOMAIN, dns_subdomain, immutable, is_default, rule};

/// A ServiceAccount, by name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("minProperties" = 1))]
pub struct ServiceAccountReference {
    /// Deprecated and ignored. It can be removed, but not changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), extend("x-kubernetes-validations" = [immutable("name"), dns_subdomain("name")]))]
    pub name: Option<String>,
}

/// The identity that an extension's objects are written with.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActAs {
    /// The name of a ServiceAccount in the install namespace. Before anything is written,
    /// status.missingPermissions lists what it lacks.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub service_account: String,
}

/// Who may use an extension's APIs.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Access {
    /// Adds the extension's APIs to Kubernetes' own view, edit and admin roles.
    #[serde(default, skip_serializing_if = "is_default")]
    pub aggregate: bool,
    /// Roles for chosen subjects. Removing a grant removes the access.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub grants: Vec<Grant>,
}

/// One role, for some subjects, in some namespaces.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "has(self.namespaces) != (has(self.allNamespaces) && self.allNamespaces)",
    "exactly one of namespaces and allNamespaces is required",
)]))]
pub struct Grant {
    /// View reads the extension's custom resources, Edit also changes them, and Admin may do anything with them.
    pub role: AccessRole,
    /// Who gets the role.
    #[schemars(length(min = 1, max = 64))]
    pub subjects: Vec<Subject>,
    /// The namespaces in which they get it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 64), inner(length(max = 63), pattern(DNS_LABEL)))]
    pub namespaces: Vec<String>,
    /// They get it in every namespace, and on cluster-scoped resources.
    #[serde(default, skip_serializing_if = "is_default")]
    pub all_namespaces: bool,
}

/// The levels of access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
pub enum AccessRole {
    /// Read.
    #[default]
    View,
    /// Read and write.
    Edit,
    /// Everything.
    Admin,
}

/// A user, a group or a ServiceAccount.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "(self.kind == 'ServiceAccount') == has(self.__namespace__)",
    "namespace is required when kind is ServiceAccount, and forbidden otherwise",
)]))]
pub struct Subject {
    /// User, Group or ServiceAccount.
    pub kind: SubjectKind,
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The namespace of a ServiceAccount.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: Option<String>,
}

/// The kinds of subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
pub enum SubjectKind {
    /// A user.
    User,
    /// A group of users.
    Group,
    /// A ServiceAccount.
    ServiceAccount,
}
