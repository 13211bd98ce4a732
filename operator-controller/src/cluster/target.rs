//! Names for kinds and objects, and their paths on the API server.

use std::fmt;
use std::sync::Arc;

use kube::api::ObjectMeta;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Names come from bundles, so whatever could mean something in a URL is escaped.
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

/// A kind, at one version that the cluster serves.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub group: String,
    pub version: String,
    pub name: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Kind {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// The path of the kind's objects in one namespace, or everywhere if that is empty.
    pub fn path(&self, namespace: &str) -> String {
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

    pub fn object_of(self: &Arc<Self>, metadata: &ObjectMeta) -> Target {
        self.object(metadata.namespace.as_deref().unwrap_or(""), metadata.name.as_deref().unwrap_or(""))
    }

    pub fn is(&self, other: &Kind) -> bool {
        self.group == other.group && self.name == other.name
    }

    /// Whether deleting such an object can destroy a user's data.
    pub fn holds_data(&self) -> bool {
        kinds::holding_data().iter().any(|kind| self.is(kind))
    }

    /// Whether such an object makes the API server call a Service, and fail when nothing answers.
    pub fn intercepts_requests(&self) -> bool {
        self.name.ends_with("WebhookConfiguration") && self.group == "admissionregistration.k8s.io"
            || self.name == "APIService" && self.group == "apiregistration.k8s.io"
    }
}

/// An object that requests can be sent for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub kind: Arc<Kind>,
    pub namespace: String,
    pub name: String,
}

impl Target {
    pub fn path(&self) -> String {
        format!("{}/{}", self.kind.path(&self.namespace), utf8_percent_encode(&self.name, SEGMENT))
    }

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
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id(Box<str>);

/// The kinds that every cluster serves, and that the controller's own logic deals with.
pub mod kinds {
    use std::sync::LazyLock;

    use super::{Arc, Kind};

    macro_rules! kinds {
        ($($constant:ident = $group:expr, $name:literal, $plural:literal, $namespaced:literal;)+) => {
            $(pub static $constant: LazyLock<Arc<Kind>> = LazyLock::new(|| Arc::new(Kind {
                group: $group.into(),
                version: "v1".into(),
                name: $name.into(),
                plural: $plural.into(),
                namespaced: $namespaced,
            }));)+
        };
    }

    kinds! {
        API_SERVICE = "apiregistration.k8s.io", "APIService", "apiservices", false;
        CLUSTER_ROLE = "rbac.authorization.k8s.io", "ClusterRole", "clusterroles", false;
        CONFIG_MAP = "", "ConfigMap", "configmaps", true;
        CRD = "apiextensions.k8s.io", "CustomResourceDefinition", "customresourcedefinitions", false;
        EXTENSION = olm_api::GROUP, "ClusterExtension", "clusterextensions", false;
        NAMESPACE = "", "Namespace", "namespaces", false;
        OBJECT_SET = olm_api::GROUP, "ClusterObjectSet", "clusterobjectsets", false;
        ROLE = "rbac.authorization.k8s.io", "Role", "roles", true;
        SECRET = "", "Secret", "secrets", true;
        VOLUME = "", "PersistentVolume", "persistentvolumes", false;
        VOLUME_CLAIM = "", "PersistentVolumeClaim", "persistentvolumeclaims", true;
    }

    /// In the order in which they can be deleted.
    pub fn holding_data() -> [&'static Arc<Kind>; 4] {
        [&CRD, &VOLUME_CLAIM, &VOLUME, &NAMESPACE]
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
}
