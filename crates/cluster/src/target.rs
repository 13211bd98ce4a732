//! Names for kinds and objects, and their paths on the API server.

use std::fmt;
use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::core::{ApiResource, GroupVersionKind};
use olm_bundle::fields::{name, text};
use olm_bundle::is_built_in;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

/// Names come from bundles, so whatever could mean something in a URL is escaped.
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

/// A kind, at one version that the cluster serves.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    /// Empty for the core group.
    pub group: String,
    /// Such as `v1`.
    pub version: String,
    /// Such as `Deployment`.
    pub name: String,
    /// Such as `deployments`.
    pub plural: String,
    /// Whether its objects are in namespaces.
    pub namespaced: bool,
}

impl Kind {
    /// The group and the version, as objects have them.
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// `<plural>.<group>`, as kubectl takes it and as a CRD is named.
    pub fn resource_name(&self) -> String {
        if self.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group) }
    }

    /// The kind as kube's dynamic API takes it.
    pub fn api_resource(&self) -> ApiResource {
        let kind = GroupVersionKind::gvk(&self.group, &self.version, &self.name);
        ApiResource::from_gvk_with_plural(&kind, &self.plural)
    }

    /// The path of the kind's objects in one namespace, or everywhere if that is empty.
    pub(crate) fn path(&self, namespace: &str) -> String {
        let escape = |text| utf8_percent_encode(text, SEGMENT);
        let root =
            if self.group.is_empty() { "/api".into() } else { format!("/apis/{}", escape(&self.group)) };
        let scope =
            if namespace.is_empty() { String::new() } else { format!("/namespaces/{}", escape(namespace)) };
        format!("{root}/{}{scope}/{}", escape(&self.version), escape(&self.plural))
    }

    /// An object of this kind. A cluster-scoped one has no namespace, whatever its manifest says.
    pub fn object(self: &Arc<Self>, namespace: &str, name: &str) -> Target {
        let namespace = if self.namespaced { namespace } else { "" };
        Target { kind: self.clone(), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// The object of this kind that has this metadata.
    pub fn object_of(self: &Arc<Self>, metadata: &ObjectMeta) -> Target {
        self.object(metadata.namespace.as_deref().unwrap_or(""), metadata.name.as_deref().unwrap_or(""))
    }

    /// Where an object of this kind is.
    pub fn locate(self: &Arc<Self>, object: &Value) -> Target {
        self.object(text(&object["metadata"]["namespace"]), name(object))
    }

    /// Whether both are the same kind, at whatever versions.
    pub fn is(&self, other: &Kind) -> bool {
        self.group == other.group && self.name == other.name
    }

    /// Whether a CRD or an API service defines it.
    pub fn is_custom(&self) -> bool {
        !is_built_in(&self.group)
    }

    /// Whether such an object runs pods.
    pub fn is_workload(&self) -> bool {
        matches!(
            (self.group.as_str(), self.name.as_str()),
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
                | ("batch", "Job" | "CronJob")
                | ("", "Pod")
        )
    }

    /// Whether it is a validating or a mutating webhook configuration.
    pub fn configures_webhooks(&self) -> bool {
        self.name.ends_with("WebhookConfiguration") && self.group == "admissionregistration.k8s.io"
    }

    /// Whether such an object makes the API server call a Service, and fail when nothing answers.
    pub fn intercepts_requests(&self) -> bool {
        self.configures_webhooks() || self.is(&kinds::API_SERVICE)
    }
}

/// An object that requests can be sent for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// Its kind.
    pub kind: Arc<Kind>,
    /// Empty if it is cluster-scoped.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl Target {
    pub(crate) fn path(&self) -> String {
        format!("{}/{}", self.kind.path(&self.namespace), utf8_percent_encode(&self.name, SEGMENT))
    }

    /// Its identity.
    pub fn id(&self) -> Id {
        Id(format!("{}/{}/{}/{}", self.kind.group, self.kind.name, self.namespace, self.name).into())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind.name, self.namespace, self.name)
    }
}

/// An object's identity, which is the same in every API version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(Box<str>);

/// The kinds that every cluster serves, and that olm-rs's own rules deal with.
pub mod kinds {
    use std::sync::LazyLock;

    use super::{Arc, Kind};

    macro_rules! kinds {
        ($($constant:ident = $group:expr, $name:literal, $plural:literal, $namespaced:literal;)+) => {
            $(#[doc = $name]
            pub static $constant: LazyLock<Arc<Kind>> = LazyLock::new(|| Arc::new(Kind {
                group: $group.into(),
                version: "v1".into(),
                name: $name.into(),
                plural: $plural.into(),
                namespaced: $namespaced,
            }));)+
        };
    }

    kinds! {
        ACTION = olm_api::GROUP, "ExtensionAction", "extensionactions", true;
        API_SERVICE = "apiregistration.k8s.io", "APIService", "apiservices", false;
        CATALOG = olm_api::GROUP, "ClusterCatalog", "clustercatalogs", false;
        CLUSTER_ROLE = "rbac.authorization.k8s.io", "ClusterRole", "clusterroles", false;
        CLUSTER_ROLE_BINDING = "rbac.authorization.k8s.io", "ClusterRoleBinding", "clusterrolebindings", false;
        CONFIG_MAP = "", "ConfigMap", "configmaps", true;
        CRD = "apiextensions.k8s.io", "CustomResourceDefinition", "customresourcedefinitions", false;
        DAEMON_SET = "apps", "DaemonSet", "daemonsets", true;
        DEPLOYMENT = "apps", "Deployment", "deployments", true;
        EVENT = "", "Event", "events", true;
        EXTENSION = olm_api::GROUP, "ClusterExtension", "clusterextensions", false;
        JOB = "batch", "Job", "jobs", true;
        MODEL = olm_api::GROUP, "ClusterExtensionModel", "clusterextensionmodels", false;
        NAMESPACE = "", "Namespace", "namespaces", false;
        OBJECT_SET = olm_api::GROUP, "ClusterObjectSet", "clusterobjectsets", false;
        POD = "", "Pod", "pods", true;
        ROLE = "rbac.authorization.k8s.io", "Role", "roles", true;
        ROLE_BINDING = "rbac.authorization.k8s.io", "RoleBinding", "rolebindings", true;
        SECRET = "", "Secret", "secrets", true;
        SERVICE = "", "Service", "services", true;
        SERVICE_ACCOUNT = "", "ServiceAccount", "serviceaccounts", true;
        STATEFUL_SET = "apps", "StatefulSet", "statefulsets", true;
        STORAGE_CLASS = "storage.k8s.io", "StorageClass", "storageclasses", false;
        VOLUME = "", "PersistentVolume", "persistentvolumes", false;
        VOLUME_CLAIM = "", "PersistentVolumeClaim", "persistentvolumeclaims", true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_path_segment() {
        let target = kinds::SECRET.object("a/b", "../x?dryRun=All#");
        assert_eq!(target.path(), "/api/v1/namespaces/a%2Fb/secrets/..%2Fx%3FdryRun%3DAll%23");
    }

    #[test]
    fn a_cluster_scoped_object_drops_its_namespace() {
        assert_eq!(kinds::CRD.object("stray", "a").id(), kinds::CRD.object("", "a").id());
    }

    #[test]
    fn not_every_group_under_k8s_io_is_built_in() {
        assert!(["", "apps", "extensions", "networking.k8s.io"].map(is_built_in) == [true; 4]);
        assert!(
            ["gateway.networking.k8s.io", "autoscaling.k8s.io", "a.example"].map(is_built_in) == [false; 3]
        );
    }
}
