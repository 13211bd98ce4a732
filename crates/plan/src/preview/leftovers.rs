//! What the installer of adopted objects leaves behind.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use futures::{StreamExt, stream};
use olm_api::keys;
use olm_bundle::fields::{items, text};
use olm_cluster::{Apis, Error, Id, List, Objects, kinds};
use serde_json::Value;

use super::{Action, ObjectFate};

const PARALLEL_LISTS: usize = 8;
/// Kubernetes makes these for other objects, with their labels and without an owner reference.
const DERIVED: [&str; 2] = ["Endpoints", "PodMetrics"];
/// The labels by which installers mark their objects: Flux's, kubectl's apply sets, and Argo CD's or a person's.
const LABELS: [&str; 3] =
    ["kustomize.toolkit.fluxcd.io/name", "applyset.kubernetes.io/part-of", "app.kubernetes.io/instance"];

/// What stays behind.
#[derive(Clone, Debug, Default)]
pub struct Leftovers {
    /// The objects that the extension doesn't take.
    pub objects: Vec<String>,
    /// The installer's own records, each with what to do about it.
    pub records: Vec<String>,
}

/// Who installed an object, as its metadata says.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Installer {
    Helm { namespace: String, release: String },
    Labelled(String),
}

impl Installer {
    fn of(object: &Value) -> Option<Self> {
        let (labels, annotations) = (&object["metadata"]["labels"], &object["metadata"]["annotations"]);
        if let Some(release) = annotations["meta.helm.sh/release-name"].as_str() {
            let namespace = text(&annotations["meta.helm.sh/release-namespace"]).into();
            return Some(Self::Helm { namespace, release: release.into() });
        }
        LABELS.iter().find_map(|key| Some(Self::Labelled(format!("{key}={}", labels[key].as_str()?))))
    }

    fn selector(&self) -> &str {
        match self {
            Self::Helm { .. } => "app.kubernetes.io/managed-by=Helm",
            Self::Labelled(label) => label,
        }
    }
}

impl fmt::Display for Installer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Helm { namespace, release } => write!(f, "of Helm release {namespace}/{release}"),
            Self::Labelled(label) => write!(f, "labelled {label}"),
        }
    }
}

/// Names the objects that came with the adopted ones, and that the extension doesn't take. Taking an object over
/// removes its installer's marks, so this must be asked before.
pub async fn leftovers(
    fates: &[ObjectFate],
    apis: &Apis,
    cluster: &impl Objects,
) -> Result<Leftovers, Error> {
    let mut installers = BTreeSet::new();
    for adopted in fates.iter().filter(|fate| fate.action == Action::Adopt) {
        installers.extend(cluster.object(&adopted.target).await?.as_ref().and_then(Installer::of));
    }
    let (taken, mut lines): (HashSet<Id>, _) =
        (fates.iter().map(|it| it.target.id()).collect(), BTreeSet::new());
    for installer in &installers {
        let mut searches = Vec::new();
        for kind in apis.kinds().filter(|kind| !DERIVED.contains(&kind.name.as_str())) {
            let list =
                List::metadata_of(kind).labelled(format!("{},!{}", installer.selector(), keys::OWNER_NAME));
            searches.push(left(list, installer, &taken, cluster));
        }
        let mut found = stream::iter(searches).buffer_unordered(PARALLEL_LISTS);
        while let Some(found) = found.next().await {
            lines.extend(found?);
        }
    }
    let warnings = installers.iter().filter_map(|installer| match installer {
        Installer::Helm { namespace, release } => Some(format!(
            "the record {installer}: `helm uninstall` would delete the adopted objects too, so delete the Secrets \
             labelled owner=helm,name={release} in {namespace} instead"
        )),
        Installer::Labelled(_) => None,
    });
    Ok(Leftovers { objects: lines.into_iter().collect(), records: warnings.collect() })
}

async fn left(
    list: List,
    installer: &Installer,
    taken: &HashSet<Id>,
    cluster: &impl Objects,
) -> Result<Vec<String>, Error> {
    let kind = list.kind.clone();
    let if_left = |object: Value| {
        let target = kind.locate(&object);
        let is_left = Installer::of(&object).as_ref() == Some(installer)
            && items(&object["metadata"]["ownerReferences"]).is_empty()
            && !kind.is(&kinds::NAMESPACE)
            && !taken.contains(&target.id());
        let danger = if kind.intercepts_requests() { ", which the API server still calls" } else { "" };
        is_left.then(|| format!("{target} {installer}{danger}"))
    };
    match list.filter_map(cluster, if_left).await {
        // Some kinds can't be listed, and an operator's API may be down.
        Err(error)
            if !error.is_forbidden() && (kind.is_custom() || matches!(error.code(), Some(404 | 405))) =>
        {
            Ok(Vec::new())
        }
        listed => listed,
    }
}
