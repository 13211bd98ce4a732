//! The resources to keep in Git for an extension.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::extension::DependencyStatus;
use olm_api::{ClusterExtension, keys};
use olm_cluster::{Objects, kinds};
use olm_resolve::{Decision, NewExtension};
use serde_json::{Value, json};

use super::Planner;

/// Namespaces, every dependency pinned to its version, and the extension.
pub async fn manifests(planner: &Planner, desired: &ClusterExtension) -> Result<Vec<Value>> {
    let (decision, members) = (planner.destination(desired).await?, &planner.seen.members);
    let created = placed(planner, desired, &decision).await;
    let dependencies = dependencies(planner, desired, &decision);
    let pinned = dependencies.iter().rev().filter_map(|dependency| {
        let created = created.iter().map(|new| &new.extension).find(|it| it.name_any() == dependency.name);
        let automatic = members.get(&dependency.name).filter(|it| it.is_automatic());
        let mut spec = created.or(automatic.map(|it| &*it.extension))?.spec.clone();
        spec.source.catalog.as_mut()?.version = Some(dependency.version.clone());
        Some(ClusterExtension::new(&dependency.name, spec))
    });
    let mut own = ClusterExtension::new(&desired.name_any(), desired.spec.clone());
    own.metadata.labels =
        desired.metadata.labels.clone().filter(|labels| !labels.contains_key(keys::AUTOMATIC));
    let mut documents = Vec::new();
    for extension in pinned.chain([own]).collect_vec() {
        let namespace = unprunable_namespace(&extension.spec.namespace);
        // One that was there before the extension is someone else's. But that of an installed extension may
        // be in Git already, and would be pruned if it were left out now.
        let is_foreign = !members.contains_key(&extension.name_any())
            && namespace_uid(planner, &extension.spec.namespace).await.is_some();
        documents.extend((!is_foreign && !documents.contains(&namespace)).then_some(namespace));
        documents.push(json!(extension));
    }
    Ok(documents)
}

/// Direct or not. Automatic extensions are in nobody's Git, and neither are those that only they need.
fn dependencies(planner: &Planner, desired: &ClusterExtension, decision: &Decision) -> Vec<DependencyStatus> {
    let mut all = decision
        .dependencies
        .iter()
        .cloned()
        .chain(decision.create.iter().map(olm_plan::status_of))
        .collect_vec();
    let mut next = 0;
    while let Some(dependency) = all.get(next) {
        let status = planner.seen.members.get(&dependency.name).and_then(|it| it.extension.status.as_ref());
        for needed in status.iter().flat_map(|it| &it.dependencies) {
            if needed.name != desired.name_any() && all.iter().all(|known| known.name != needed.name) {
                all.push(needed.clone());
            }
        }
        next += 1;
    }
    all.into_iter().unique_by(|it| it.name.clone()).collect()
}

/// The new dependencies, in namespaces that nobody has yet.
async fn placed(planner: &Planner, desired: &ClusterExtension, decision: &Decision) -> Vec<NewExtension> {
    let placed = olm_plan::placed(decision.create.clone(), &desired.spec, &planner.seen, planner).await;
    // The cluster may reach a registry that this machine can't, so that is no reason to stop.
    let (mut created, mut specs) = (placed.unwrap_or_else(|_| decision.create.clone()), HashMap::new());
    for new in &mut created {
        new.place(specs.get(&new.dependent).unwrap_or(&desired.spec));
        let wanted = new.extension.spec.namespace.clone();
        while new.own_namespace
            && let Some(uid) = namespace_uid(planner, &new.extension.spec.namespace).await
        {
            new.extension.spec.namespace = format!("{wanted:.54}-{uid:.8}");
        }
        specs.insert(new.extension.name_any(), new.extension.spec.clone());
    }
    created
}

/// `None` if the namespace doesn't exist, or the user may not see it.
async fn namespace_uid(planner: &Planner, name: &str) -> Option<String> {
    let namespace = planner.cluster.reader.object(&kinds::NAMESPACE.object("", name)).await.ok()??;
    namespace["metadata"]["uid"].as_str().map(str::to_owned)
}

/// Deleting a namespace deletes all that is in it, so Flux, Argo CD and Helm are told never to.
pub fn unprunable_namespace(name: &str) -> Value {
    let annotations = json!({
        "kustomize.toolkit.fluxcd.io/prune": "disabled",
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        "helm.sh/resource-policy": "keep",
    });
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": annotations}})
}
