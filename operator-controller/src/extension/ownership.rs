//! What an extension records outside its status, so that deletions and restores go right.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use kube::{Resource, ResourceExt};
use olm_api::{ClusterExtension, keys};
use olm_cluster::{Error, Target, kinds};
use olm_plan::Family;
use serde_json::json;

use crate::cache::Summary;
use crate::context::Context;

const WITNESS_PREFIX: &str = "olm-extension-";

/// Adds the finalizer and the witness, before anything is installed.
///
/// The witness is an empty ConfigMap that the extension owns. `kubectl delete --cascade=orphan` leaves no
/// lasting trace on the extension itself, but it does remove that owner reference.
pub async fn establish(extension: &ClusterExtension, context: &Context) -> Result<(), Error> {
    let config_maps = context.managed.of(&kinds::CONFIG_MAP);
    config_maps.listed().await;
    let witness = witness(extension, context);
    if context.managed.get(&witness).is_none() {
        let (labels, owners) =
            (json!({keys::OWNER_NAME: Family::name_of(extension)}), [extension.owner_ref(&())]);
        let metadata = json!({"name": witness.name, "labels": labels, "ownerReferences": owners});
        match context.writer.create(&witness, &json!({"metadata": metadata})).await {
            Ok(created) => drop(config_maps.record(created)),
            Err(error) if error.is_conflict() => {}
            Err(error) => return Err(error),
        }
    }
    set_finalizer(extension, context, true).await
}

/// Whether the extension is being deleted with `--cascade=orphan`.
pub async fn is_orphaning(extension: &ClusterExtension, context: &Context) -> Result<bool, Error> {
    if extension.finalizers().iter().any(|name| name == "orphan") {
        return Ok(true);
    }
    let witness: Option<Summary> = context.reader.get(&witness(extension, context)).await?;
    Ok(witness.is_some_and(|witness| witness.owner_references().is_empty()))
}

/// Removes the finalizer, then the witness and any that a restore brought along.
pub async fn dissolve(extension: &Arc<ClusterExtension>, context: &Context) -> Result<(), Error> {
    set_finalizer(&context.latest(extension), context, false).await?;
    for summary in context.managed.of(&kinds::CONFIG_MAP).group(&Family::name_of(extension)) {
        let target = kinds::CONFIG_MAP.object_of(&summary.metadata);
        if target.namespace == context.settings.namespace && target.name.starts_with(WITNESS_PREFIX) {
            context.writer.delete_by_uid(&target, &summary.uid().unwrap_or_default()).await?;
        }
    }
    Ok(())
}

/// Records what is installed in the extension's annotations, which a restore from backup keeps.
pub async fn record_installed(extension: &Arc<ClusterExtension>, context: &Context) -> Result<(), Error> {
    let (family, extension) = (context.family_of(extension), context.latest(extension));
    let Some((revision, release)) = family.history.installed().zip(family.installed_release()) else {
        return Ok(());
    };
    let mut entries = vec![
        (keys::INSTALLED_VERSION, release.version.to_string()),
        (keys::INSTALLED_REVISION, revision.number().to_string()),
    ];
    entries.extend(release.catalog.map(|catalog| (keys::INSTALLED_CATALOG, catalog)));
    if entries.iter().any(|(key, value)| extension.annotations().get(*key) != Some(value)) {
        let annotations: serde_json::Map<_, _> =
            entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        let patch = json!({"metadata": {"uid": extension.uid(), "annotations": annotations}});
        context.patch_extension(&extension, &patch).await?;
    }
    Ok(())
}

/// The objects that revisions which have been torn down have left, since they hold data.
pub fn leftovers(family: &Family, context: &Context) -> Vec<String> {
    let (apis, Some(extension)) = (context.apis.current(), &family.extension) else { return Vec::new() };
    let standing = family
        .history
        .iter()
        .filter(|it| it.is_active() || it.finalizers().iter().any(|it| it == keys::TEARDOWN));
    let standing: HashSet<_> = standing.map(|revision| revision.number()).collect();
    let recorded = family.kept_kinds().filter_map(|(group, kind)| apis.find(group, kind));
    let mut names = Vec::new();
    for kind in recorded.chain([&*kinds::CRD]).unique().filter(|_| family.history.installed().is_some()) {
        for summary in context.managed.of(kind).group(&family.name) {
            let owner = summary.ownership();
            let is_left = owner.revision.is_some_and(|number| number > 0 && !standing.contains(&number));
            if is_left && owner.is_left_to(&family.name, extension.spec.package()) {
                names.push(kind.object_of(&summary.metadata).to_string());
            }
        }
    }
    names
}

async fn set_finalizer(extension: &ClusterExtension, context: &Context, present: bool) -> Result<(), Error> {
    let target = kinds::EXTENSION.object_of(&extension.metadata);
    context.set_finalizer(&context.extensions, &target, extension, keys::UNINSTALL, present).await.map(drop)
}

fn witness(extension: &ClusterExtension, context: &Context) -> Target {
    let name = format!("{WITNESS_PREFIX}{}", extension.uid().unwrap_or_default());
    kinds::CONFIG_MAP.object(&context.settings.namespace, &name)
}
