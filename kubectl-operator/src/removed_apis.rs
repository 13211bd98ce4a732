//! The API versions that Kubernetes has stopped serving, after its deprecated API migration guide.

use std::fmt;
use std::sync::LazyLock;

use kube::api::{ApiResource, GroupVersionKind};

/// A kind that an API version served until some release.
#[derive(Debug, PartialEq, Eq)]
pub struct Removal {
    /// The first release without it is 1.`minor`.
    pub minor: u64,
    pub api_version: &'static str,
    pub kind: &'static str,
    /// The API version that serves the kind now, if any does.
    pub successor: Option<&'static str>,
}

/// The minor release, the API version, its successor or "", and the kinds.
#[rustfmt::skip]
const TABLE: [(u64, &str, &str, &[&str]); 29] = [
    (16, "extensions/v1beta1", "apps/v1", &["DaemonSet", "Deployment", "ReplicaSet"]),
    (16, "extensions/v1beta1", "networking.k8s.io/v1", &["NetworkPolicy"]),
    (16, "extensions/v1beta1", "", &["PodSecurityPolicy"]),
    (16, "apps/v1beta1", "apps/v1", &["Deployment", "StatefulSet"]),
    (16, "apps/v1beta2", "apps/v1", &["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"]),
    (22, "admissionregistration.k8s.io/v1beta1", "admissionregistration.k8s.io/v1",
        &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]),
    (22, "apiextensions.k8s.io/v1beta1", "apiextensions.k8s.io/v1", &["CustomResourceDefinition"]),
    (22, "apiregistration.k8s.io/v1beta1", "apiregistration.k8s.io/v1", &["APIService"]),
    (22, "authentication.k8s.io/v1beta1", "authentication.k8s.io/v1", &["TokenReview"]),
    (22, "authorization.k8s.io/v1beta1", "authorization.k8s.io/v1",
        &["LocalSubjectAccessReview", "SelfSubjectAccessReview", "SelfSubjectRulesReview", "SubjectAccessReview"]),
    (22, "certificates.k8s.io/v1beta1", "certificates.k8s.io/v1", &["CertificateSigningRequest"]),
    (22, "coordination.k8s.io/v1beta1", "coordination.k8s.io/v1", &["Lease"]),
    (22, "extensions/v1beta1", "networking.k8s.io/v1", &["Ingress"]),
    (22, "networking.k8s.io/v1beta1", "networking.k8s.io/v1", &["Ingress", "IngressClass"]),
    (22, "rbac.authorization.k8s.io/v1beta1", "rbac.authorization.k8s.io/v1",
        &["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"]),
    (22, "scheduling.k8s.io/v1beta1", "scheduling.k8s.io/v1", &["PriorityClass"]),
    (22, "storage.k8s.io/v1beta1", "storage.k8s.io/v1", &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment"]),
    (25, "autoscaling/v2beta1", "autoscaling/v2", &["HorizontalPodAutoscaler"]),
    (25, "batch/v1beta1", "batch/v1", &["CronJob"]),
    (25, "discovery.k8s.io/v1beta1", "discovery.k8s.io/v1", &["EndpointSlice"]),
    (25, "events.k8s.io/v1beta1", "events.k8s.io/v1", &["Event"]),
    (25, "node.k8s.io/v1beta1", "node.k8s.io/v1", &["RuntimeClass"]),
    (25, "policy/v1beta1", "policy/v1", &["PodDisruptionBudget"]),
    (25, "policy/v1beta1", "", &["PodSecurityPolicy"]),
    (26, "autoscaling/v2beta2", "autoscaling/v2", &["HorizontalPodAutoscaler"]),
    (26, "flowcontrol.apiserver.k8s.io/v1beta1", FLOW_CONTROL, FLOW_KINDS),
    (27, "storage.k8s.io/v1beta1", "storage.k8s.io/v1", &["CSIStorageCapacity"]),
    (29, "flowcontrol.apiserver.k8s.io/v1beta2", FLOW_CONTROL, FLOW_KINDS),
    (32, "flowcontrol.apiserver.k8s.io/v1beta3", FLOW_CONTROL, FLOW_KINDS),
];
const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io/v1";
const FLOW_KINDS: &[&str] = &["FlowSchema", "PriorityLevelConfiguration"];

static REMOVALS: LazyLock<Vec<Removal>> = LazyLock::new(|| {
    let rows = TABLE.iter().flat_map(|&(minor, api_version, successor, kinds)| {
        let successor = Some(successor).filter(|it| !it.is_empty());
        kinds.iter().map(move |kind| Removal { minor, api_version, kind, successor })
    });
    rows.collect()
});

impl Removal {
    /// The removal of a kind at an API version, such as `batch/v1beta1`.
    pub fn of_kind(api_version: &str, kind: &str) -> Option<&'static Self> {
        REMOVALS.iter().find(|it| it.api_version == api_version && it.kind == kind)
    }

    /// The removal that took a resource out of its group altogether, so that an RBAC rule on it covers nothing.
    pub fn of_resource(group: &str, resource: &str) -> Option<&'static Self> {
        let in_group = |api_version: &str| api_version.split('/').next() == Some(group);
        let mut gone =
            REMOVALS.iter().filter(|it| in_group(it.api_version) && !it.successor.is_some_and(in_group));
        gone.find(|it| ApiResource::from_gvk(&GroupVersionKind::gvk("", "", it.kind)).plural == resource)
    }
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} was removed in Kubernetes 1.{}", self.api_version, self.kind, self.minor)
    }
}

#[cfg(test)]
mod tests {
    use super::Removal;

    #[test]
    fn a_resource_is_gone_only_if_no_version_of_its_group_has_it() {
        let minor = |group, resource| Removal::of_resource(group, resource).map(|it| it.minor);
        assert_eq!(minor("policy", "podsecuritypolicies"), Some(25));
        assert_eq!(minor("extensions", "ingresses"), Some(22));
        assert_eq!(minor("policy", "poddisruptionbudgets"), None);
        assert_eq!(Removal::of_kind("policy/v1beta1", "PodDisruptionBudget").map(|it| it.minor), Some(25));
    }
}
