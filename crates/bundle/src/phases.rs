//! The order in which objects are applied.

use std::collections::HashSet;

use itertools::Itertools;
use olm_api::revision::Occasion;

use crate::fields::text;
use crate::hooks::{self, Timing, timing};
use crate::{Object, is_added};

/// A ClusterObjectSet names each in about 150 bytes, and etcd stores objects of up to 1.5 MiB.
const MAX_OBJECTS: usize = 8000;

/// The phase for an admin's resources of the package's own APIs. It begins once the operator is ready.
pub const RESOURCES_PHASE: &str = "resources";

/// The phases whose Jobs run one after the other.
pub const HOOK_PHASES: [&str; 2] = ["pre-hooks", "post-hooks"];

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
    (HOOK_PHASES[0], &[]),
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
    (HOOK_PHASES[1], &[]),
];

/// Objects that are applied together, and are ready before the next phase starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Phase {
    /// Such as `crds`.
    pub name: String,
    /// Sorted by group, version, kind, namespace and name. Hooks are sorted by weight.
    pub objects: Vec<Object>,
}

/// More objects than a ClusterObjectSet can hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it has {0} objects, and a revision holds at most {MAX_OBJECTS}")]
pub struct TooManyObjects(usize);

/// The phases of a first install.
pub fn phases(objects: Vec<Object>) -> Result<Vec<Phase>, TooManyObjects> {
    phases_for(objects, Occasion::Install, false)
}

/// Sorts objects into phases, leaving out the empty ones. A chart's hooks bring what they need, and as in Helm
/// nothing else changes before they have run. Other hooks may count on any account or setting.
pub fn phases_for(
    mut objects: Vec<Object>,
    occasion: Occasion,
    is_chart: bool,
) -> Result<Vec<Phase>, TooManyObjects> {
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
        true if is_chart && is_groundwork(object) => HOOK_PHASES[0],
        _ => phase_of(object, occasion, is_chart),
    });
    for hooks in by_phase.iter_mut().filter(|(name, _)| HOOK_PHASES.contains(name)).map(|(_, it)| it) {
        hooks.sort_by(|a, b| (!is_added(a), hooks::rank(a)).cmp(&(!is_added(b), hooks::rank(b))));
    }
    let first: &[_] = if is_chart { &["namespaces", "crds", HOOK_PHASES[0]] } else { &[] };
    let names = first.iter().copied().chain(ORDER.map(|(name, _)| name));
    Ok(names
        .filter_map(|name| Some(Phase { name: name.to_owned(), objects: by_phase.remove(name)? }))
        .collect())
}

/// What an admin adds for pods to start with, such as a pull secret.
fn is_groundwork(object: &Object) -> bool {
    ["policies", "identity", "configuration"].contains(&phase_of_kind(object))
}

fn phase_of(object: &Object, occasion: Occasion, is_chart: bool) -> &'static str {
    let stage = match timing(object, occasion) {
        Timing::Always if is_chart && object.kind() != "Namespace" => hooks::earliest(object),
        stage => stage,
    };
    match stage {
        Timing::Before => HOOK_PHASES[0],
        Timing::After => HOOK_PHASES[1],
        Timing::Always | Timing::Never => phase_of_kind(object),
    }
}

fn phase_of_kind(object: &Object) -> &'static str {
    let (group, kind) = (object.group(), object.kind());
    let holds = |members: Kinds| members.iter().any(|it| it.0 == group && it.1.contains(&kind));
    ORDER.iter().find(|(_, members)| holds(members)).map_or("deploy", |(name, _)| name)
}
