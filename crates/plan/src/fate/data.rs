//! What counts as data, and when it goes.

use std::fmt;

use olm_api::extension::DataPolicy;
use olm_bundle::chart::is_generated;
use olm_bundle::fields::text;
use olm_cluster::{Kind, kinds};
use serde_json::Value;

use super::fields::Field;
use super::{Fate, Ownership};

/// Custom resources that are only settings, by group. No kinds means all of the group's.
const SETTINGS: [(&str, &[&str]); 7] = [
    ("monitoring.coreos.com", &["ServiceMonitor", "PodMonitor", "PrometheusRule", "Probe", "ScrapeConfig"]),
    ("console.openshift.io", &[]),
    ("cert-manager.io", &["Certificate", "Issuer", "ClusterIssuer"]),
    ("autoscaling.k8s.io", &["VerticalPodAutoscaler"]),
    ("operators.coreos.com", &["OperatorCondition"]),
    ("route.openshift.io", &["Route"]),
    ("security.openshift.io", &["SecurityContextConstraints"]),
];

/// Why an object is data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Data {
    /// It is a CRD that has custom resources, or whose custom resources can't be listed.
    Instances,
    /// It is a Namespace, a volume or a claim.
    Storage,
    /// It is a custom resource, which may stand for anything.
    CustomResource,
    /// It existed before its extension did.
    Adopted,
    /// Its chart made up a value in it, such as the password to what else is kept.
    Generated,
    /// Someone else wrote this field of it.
    Written(String),
    /// This annotation says to keep it.
    Annotated(&'static str),
    /// Another extension is about to take it over.
    Promised,
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Instances => f.write_str("it has custom resources"),
            Self::Storage => f.write_str("it may hold data"),
            Self::CustomResource => f.write_str("it is a custom resource"),
            Self::Adopted => f.write_str("it was adopted"),
            Self::Generated => f.write_str("it holds a generated value"),
            Self::Written(field) => write!(f, "someone else wrote its {field}"),
            Self::Annotated(key) => write!(f, "its annotation {key} says to keep it"),
            Self::Promised => f.write_str("another extension takes it over"),
        }
    }
}

/// What becomes of an object of ours that no revision wants: [`Fate::Keep`] or [`Fate::Delete`]. `is_empty` is
/// whether it is a CRD that is known to have no custom resources.
pub fn disposal(kind: &Kind, live: &Value, is_empty: bool, policy: DataPolicy) -> Fate {
    let (owner, annotation) = (Ownership::of(live), keep_annotation(live));
    let is_crd = kind.is(&kinds::CRD);
    let data = match annotation {
        _ if owner.heir.is_some() && owner.heir != owner.family => Some(Data::Promised),
        _ if is_crd && !is_empty => Some(Data::Instances),
        // Charts annotate their CRDs and claims because Helm has no way to ask for data to be deleted.
        Some(key) if !is_crd && !is_storage(kind) => Some(Data::Annotated(key)),
        _ if policy == DataPolicy::Delete => None,
        Some(key) => Some(Data::Annotated(key)),
        None if is_storage(kind) => Some(Data::Storage),
        None if is_custom_data(kind) => Some(Data::CustomResource),
        None if has_keys(kind) && is_generated(live) => Some(Data::Generated),
        None if owner.adopted && (is_crd || has_keys(kind)) => Some(Data::Adopted),
        None if owner.adopted && kind.is(&kinds::SERVICE_ACCOUNT) => prepared(live).then_some(Data::Adopted),
        None => foreign_key(kind, live).map(Data::Written),
    };
    data.map_or(Fate::Delete, Fate::Keep)
}

/// Whether objects of a kind can be data without an annotation that says so.
pub fn may_hold_data(kind: &Kind) -> bool {
    kind.is(&kinds::CRD) || is_storage(kind) || has_keys(kind) || is_custom_data(kind)
}

/// Whether deleting the object and making it again from its manifest could lose something.
pub(super) fn is_irreplaceable(kind: &Kind, live: &Value) -> bool {
    is_custom_data(kind) || kind.is(&kinds::CRD) || is_storage(kind) || foreign_key(kind, live).is_some()
}

pub(super) fn is_custom_data(kind: &Kind) -> bool {
    let is_listed = |(group, names): &(&str, &[&str])| {
        *group == kind.group && (names.is_empty() || names.contains(&kind.name.as_str()))
    };
    kind.is_custom() && !SETTINGS.iter().any(is_listed)
}

/// The annotation by which Helm, Argo CD or Flux would keep the object.
pub(super) fn keep_annotation(object: &Value) -> Option<&'static str> {
    let keeping: [(_, &[&str]); 3] = [
        ("helm.sh/resource-policy", &["keep"]),
        ("argocd.argoproj.io/sync-options", &["prune=false", "delete=false"]),
        ("kustomize.toolkit.fluxcd.io/prune", &["disabled"]),
    ];
    let says_keep = |(key, words): &(&str, &[&str])| {
        let mut options = text(&object["metadata"]["annotations"][key]).split(',');
        options.any(|option| words.iter().any(|word| option.trim().eq_ignore_ascii_case(word)))
    };
    keeping.into_iter().find(says_keep).map(|(key, _)| key)
}

fn is_storage(kind: &Kind) -> bool {
    [&kinds::NAMESPACE, &kinds::VOLUME, &kinds::VOLUME_CLAIM].iter().any(|storage| kind.is(storage))
}

fn has_keys(kind: &Kind) -> bool {
    kind.is(&kinds::SECRET) || kind.is(&kinds::CONFIG_MAP)
}

/// A key of a Secret or a ConfigMap whose value is not the one that we applied.
fn foreign_key(kind: &Kind, live: &Value) -> Option<String> {
    // The token controller fills these in, and deletes them with their account.
    if !has_keys(kind) || live["type"] == "kubernetes.io/service-account-token" {
        return None;
    }
    let root = Field::root(live, &Value::Null);
    // The API server records what was applied as `stringData` under that name, and stores it under `data`.
    let is_ours = |name, key: &Field| {
        let string = root.at(&["stringData", name]);
        string.others().next().is_none() && (key.is_ours() || key.is_unheld() && string.is_ours())
    };
    let maps = [root.child("data"), root.child("binaryData")];
    let foreign = maps.iter().flat_map(Field::children).find(|(name, key)| !is_ours(name, key));
    foreign.map(|(_, key)| key.to_string())
}

/// Whether someone gave an account pull secrets or annotations, such as a cloud identity.
fn prepared(account: &Value) -> bool {
    let root = Field::root(account, &Value::Null);
    let is_by_hand = |field: &Field| field.others().any(|manager| !manager.is_package_manager());
    !account["imagePullSecrets"].is_null()
        || root.at(&["metadata", "annotations"]).children().any(|(_, it)| is_by_hand(&it))
}
