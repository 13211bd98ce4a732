//! What an extension records outside its status, so that deletions and restores go right.

use kube::{Resource, ResourceExt};
use olm_api::keys;
use olm_resolve::Release;
use serde_json::json;

use super::Subject;
use crate::cluster::{Error, Sighting, Target, kinds};

const WITNESS_PREFIX: &str = "olm-extension-";

/// Adds the finalizer and the witness, before anything is installed.
///
/// The witness is an empty ConfigMap that the extension owns. `kubectl delete --cascade=orphan` leaves no
/// lasting trace on the extension itself, but it does remove that owner reference.
pub async fn establish(subject: &Subject<'_>) -> Result<(), Error> {
    let Subject { context, extension, name } = subject;
    let config_maps = context.live.of(&kinds::CONFIG_MAP);
    config_maps.listed().await;
    let witness = witness(subject);
    if context.live.get(&witness).is_none() {
        let owners = [extension.owner_ref(&())];
        let metadata =
            json!({"name": witness.name, "labels": {keys::OWNER_NAME: name}, "ownerReferences": owners});
        match context.cluster.create(&witness, &json!({"metadata": metadata})).await {
            Ok(created) => drop(config_maps.record(created)),
            Err(error) if error.is_conflict() => {}
            Err(error) => return Err(error),
        }
    }
    context
        .set_finalizer(&context.extensions, &subject.target(), extension, keys::UNINSTALL, true)
        .await
        .map(drop)
}

/// Whether the extension is being deleted with `--cascade=orphan`.
pub async fn is_orphaning(subject: &Subject<'_>) -> Result<bool, Error> {
    if subject.extension.finalizers().iter().any(|name| name == "orphan") {
        return Ok(true);
    }
    let witness: Option<Sighting> = subject.context.cluster.get(&witness(subject)).await?;
    Ok(witness.is_some_and(|witness| witness.owner_references().is_empty()))
}

/// Removes the finalizer, then the witness and any that a restore brought along.
pub async fn dissolve(subject: &Subject<'_>) -> Result<(), Error> {
    let context = subject.context;
    context
        .set_finalizer(&context.extensions, &subject.target(), &subject.latest(), keys::UNINSTALL, false)
        .await?;
    for seen in context.live.of(&kinds::CONFIG_MAP).group(subject.name) {
        let target = kinds::CONFIG_MAP.object_of(&seen.metadata);
        if target.namespace == context.namespace && target.name.starts_with(WITNESS_PREFIX) {
            let any_version = kube::api::ObjectMeta { uid: seen.uid(), ..Default::default() };
            context.cluster.delete(&target, &any_version).await?;
        }
    }
    Ok(())
}

/// Notes the installed version in the extension's annotations, which a restore from backup keeps.
pub async fn record_installed(subject: &Subject<'_>) -> Result<(), Error> {
    let family = subject.family();
    let Some(set) = family.installed() else { return Ok(()) };
    let Some(release) = Release::from_annotations(set.annotations()) else { return Ok(()) };
    let mut notes = vec![
        (keys::INSTALLED_VERSION, release.version.to_string()),
        (keys::INSTALLED_REVISION, set.spec.revision.to_string()),
    ];
    notes.extend(release.catalog.map(|catalog| (keys::INSTALLED_CATALOG, catalog)));
    let extension = subject.latest();
    if notes.iter().any(|(key, value)| extension.annotations().get(*key) != Some(value)) {
        let annotations: serde_json::Map<_, _> =
            notes.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        let patch = json!({"metadata": {"uid": extension.uid(), "annotations": annotations}});
        subject.context.extensions.record(subject.context.cluster.patch(&subject.target(), &patch).await?);
    }
    Ok(())
}

fn witness(subject: &Subject) -> Target {
    let name = format!("{WITNESS_PREFIX}{}", subject.extension.uid().unwrap_or_default());
    kinds::CONFIG_MAP.object(&subject.context.namespace, &name)
}
