//! The order in which objects are applied.

use std::collections::HashSet;

use itertools::Itertools;
use olm_api::revision::Occasion;

use crate::fields::text;
use crate::hooks::{Timing, timing};
use crate::{Object, is_added};

/// A ClusterObjectSet names each in about 150 bytes, and etcd stores objects of up to 1.5 MiB.
const MAX_OBJECTS: usize = 8000;

/// The phase for an admin's resources of the package's own APIs. It begins once the operator is ready.
pub const RESOURCES_PHASE: &str = "resources";

/// Kinds, by API group.
type Kinds = &'static [(&'static str, &'static [&'static str])];

#[rustfmt::skip]
const ORDER: [(&str, Kinds); 16] = [
    ("namespaces", &[("", &["Namespace"])]),
    ("policies", &[
        ("networking.k8s.io", &["NetworkPolicy"]),
        ("policy", &["PodDisruptionBudget"]),
        ("scheduling.k8s.io", &["PriorityClass"]),
    ]),
    ("identity", &[("", &["ServiceAccount"])]),
    ("configuration", &[("", &["Secret", "ConfigMap"]), ("operators.coreos.com", &["OperatorCondition"])]),
    ("storage", &[("", &["PersistentVolume", "PersistentVolumeClaim"]), ("storage.k8s.io", &["StorageClass"])]),
    ("crds", &[("apiextensions.k8s.io", &["CustomResourceDefinition"])]),
    ("roles", &[("rbac.authorization.k8s.io", &["ClusterRole", "Role"])]),
    ("bindings", &[("rbac.authorization.k8s.io", &["ClusterRoleBinding", "RoleBinding"])]),
    ("infrastructure", &[("", &["Service"]), ("cert-manager.io", &["Issuer", "Certificate"])]),
    ("pre-hooks", &[]),
    ("deploy", &[]),
    ("scaling", &[("autoscaling.k8s.io", &["VerticalPodAutoscaler"])]),
    ("publish", &[
        ("monitoring.coreos.com", &["PrometheusRule", "ServiceMonitor", "PodMonitor"]),
        ("networking.k8s.io", &["Ingress"]),
        ("route.openshift.io", &["Route"]),
        ("console.openshift.io", &[
            "ConsoleYAMLSample", "ConsoleQuickStart", "ConsoleCLIDownload", "ConsoleLink", "ConsolePlugin",
        ]),
    ]),
    // After the workloads, because the API server calls these as soon as they exist.
    ("admission", &[
        ("admissionregistration.k8s.io", &["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"]),
        ("apiregistration.k8s.io", &["APIService"]),
    ]),
    (RESOURCES_PHASE, &[]),
    ("post-hooks", &[]),
];

/// Objects that are applied together, and are ready before the next phase starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Phase {
    /// Such as `crds`.
    pub name: String,
    /// Sorted by group, version, kind, namespace and name.
    pub objects: Vec<Object>,
}

/// More objects than a ClusterObjectSet can hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it has {0} objects, and a revision holds at most {MAX_OBJECTS}")]
pub struct TooManyObjects(usize);

/// The phases of a first install.
pub fn phases(objects: Vec<Object>) -> Result<Vec<Phase>, TooManyObjects> {
    phases_for(objects, Occasion::Install)
}

/// Sorts objects into phases, leaving out the empty ones.
pub fn phases_for(mut objects: Vec<Object>, occasion: Occasion) -> Result<Vec<Phase>, TooManyObjects> {
    fn identity(object: &Object) -> (&str, &str, &str, Option<&str>, &str) {
        (object.group(), object.version(), object.kind(), object.namespace(), object.name())
    }
    if objects.len() > MAX_OBJECTS {
        return Err(TooManyObjects(objects.len()));
    }
    objects.sort_by(|a, b| identity(a).cmp(&identity(b)));
    // Another operator's resource may be what a pod needs to start, as a network attachment is.
    let apis = objects.iter().filter(|it| matches!(it.kind(), "CustomResourceDefinition" | "APIService"));
    let own: HashSet<_> = apis.map(|api| text(&api["spec"]["group"]).to_owned()).collect();
    let mut by_phase = objects.into_iter().into_group_map_by(|object| match is_added(object) {
        true if own.contains(object.group()) => RESOURCES_PHASE,
        _ => phase_of(object, occasion),
    });
    let phase = |(name, _): &(&'static str, Kinds)| {
        Some(Phase { name: (*name).to_owned(), objects: by_phase.remove(name)? })
    };
    Ok(ORDER.iter().filter_map(phase).collect())
}

fn phase_of(object: &Object, occasion: Occasion) -> &'static str {
    match timing(object, occasion) {
        Timing::Before => return "pre-hooks",
        Timing::After => return "post-hooks",
        Timing::Always | Timing::Never => {}
    }
    let (group, kind) = (object.group(), object.kind());
    let holds = |members: Kinds| members.iter().any(|it| it.0 == group && it.1.contains(&kind));
    ORDER.iter().find(|(_, members)| holds(members)).map_or("deploy", |(name, _)| name)
}
