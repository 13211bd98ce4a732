//! Takes over an extension that upstream installed, with its objects exactly as upstream rendered them.
//!
//! Each step is one write, whose result the next pass can see, so a takeover that is interrupted resumes.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube::runtime::events::EventType;
use olm_api::conditions::{self, PROGRESSING};
use olm_api::revision::{Amendment, Provenance};
use olm_api::{ClusterExtension, Revision, keys};
use olm_cluster::storage::{Content, Unreadable};
use olm_cluster::{Error, kinds};
use olm_plan::{Configuration, Draft, Family, Inputs, Reads, Stop};
use olm_resolve::{Release, SpecRange};
use serde_json::{Value, json};

use super::execute;
use super::helm_release::HelmRelease;
use crate::context::Context;

/// Removes upstream's owner references by which deleting the extension would delete revisions out of order,
/// or CRDs with all their objects. Revisions see to the other objects as they apply them.
pub async fn cut_owner_references(extension: &Arc<ClusterExtension>, context: &Context) -> Result<(), Error> {
    let family = context.family_of(extension);
    for revision in family.history.iter() {
        if let Some(patch) = without_our_owners(&revision.metadata) {
            context.patch_revision(revision, &patch).await?;
        }
    }
    let crds = context.managed.of(&kinds::CRD);
    for crd in crds.group(&family.name) {
        if let Some(patch) = without_our_owners(&crd.metadata) {
            crds.record(context.writer.patch(&kinds::CRD.object_of(&crd.metadata), &patch).await?);
        }
    }
    Ok(())
}

fn without_our_owners(metadata: &ObjectMeta) -> Option<Value> {
    let owners = metadata.owner_references.as_ref()?;
    let others: Vec<_> =
        owners.iter().filter(|owner| !owner.api_version.starts_with(olm_api::GROUP)).collect();
    (others.len() < owners.len()).then(
        || json!({"metadata": {"resourceVersion": metadata.resource_version, "ownerReferences": others}}),
    )
}

/// Makes upstream's record of what is installed into one that planning understands.
pub async fn adopt(
    extension: &Arc<ClusterExtension>,
    context: &Context,
    reads: &impl Reads,
) -> Result<(), Stop> {
    let history = context.family_of(extension).history;
    let is_ours = extension.annotations().contains_key(keys::INSTALLED_REVISION);
    let adopted = match history.newest() {
        Some(_) if history.active().any(|it| it.inputs().is_some() || !it.is_generated()) => false,
        Some(newest) if newest.package().is_some_and(|package| package != extension.spec.package()) => false,
        Some(newest) => adopt_revision(newest, extension, context, reads).await.map(|()| true)?,
        None if is_ours || !history.is_empty() => false,
        None => adopt_helm_release(extension, context, reads).await?,
    };
    if adopted {
        let message = "Took over the installed bundle, and left its objects as they are";
        context.announce(extension, EventType::Normal, "TakenOver", message).await;
    }
    Ok(())
}

async fn adopt_revision(
    revision: &Revision,
    extension: &ClusterExtension,
    context: &Context,
    reads: &impl Reads,
) -> Result<(), Stop> {
    let unreadable = |cause: &str| Stop::Takeover(format!("ClusterObjectSet {}: {cause}", revision.name()));
    let release = Release::from_annotations(revision.annotations())
        .ok_or_else(|| unreadable("its annotations name no bundle"))?;
    match Content::load(revision, &context.settings.namespace, reads)
        .await
        .and_then(|content| content.objects())
    {
        Err(Unreadable::Request(error)) => return Err(error.into()),
        Err(error) => return Err(unreadable(&error.to_string())),
        Ok(_) => {}
    }
    let inputs = presumed_inputs(&release, extension, context, reads).await?;
    Ok(context.amend(revision, Amendment::Inputs(&inputs)).await.map(drop)?)
}

async fn adopt_helm_release(
    extension: &Arc<ClusterExtension>,
    context: &Context,
    reads: &impl Reads,
) -> Result<bool, Stop> {
    let Some(helm) = HelmRelease::deployed(&Family::name_of(extension), context).await? else {
        return refuse_to_guess(extension, context).map(|()| false);
    };
    let release = Release::from_annotations(&helm.labels)
        .ok_or_else(|| Stop::Takeover("the Helm release's labels name no bundle".into()))?;
    let objects = helm.objects(&extension.spec.namespace).map_err(Stop::Takeover)?;
    let inputs = Some(presumed_inputs(&release, extension, context, reads).await?);
    let mut draft = Draft::new(release.into(), objects, Provenance { inputs, ..Provenance::default() });
    if helm.is_overtaken {
        olm_plan::keep_live_crds(&mut draft, reads).await?;
    }
    execute::create_revision(draft, extension, context, Some(Amendment::Succeeded)).await.map(|()| true)
}

/// An extension that was installed, but whose releases no longer say at which version, is not installed over.
fn refuse_to_guess(extension: &ClusterExtension, context: &Context) -> Result<(), Stop> {
    let installed =
        extension.status.as_ref().and_then(|it| conditions::find(&it.conditions, conditions::INSTALLED));
    if installed.is_none_or(|installed| installed.status == "False") {
        return Ok(());
    }
    if !context.helm_releases.group(&Family::name_of(extension)).is_empty() {
        return Err(Stop::Takeover("none of its Helm releases is marked as deployed".into()));
    }
    let is_pin = |range: &String| range.parse::<SpecRange>().is_ok_and(|range| range.is_pin());
    match &extension.spec.source.catalog {
        Some(filter) if !filter.version.as_ref().is_some_and(is_pin) => Err(Stop::Takeover(
            "it has neither a Helm release nor a revision: set spec.source.catalog.version to the version that runs".into(),
        )),
        _ => Ok(()),
    }
}

/// Upstream's objects count as rendered from the spec as it is, so nothing restarts, unless its status shows
/// that it had yet to apply a configuration, or there are patches or images, which it doesn't know.
async fn presumed_inputs(
    release: &Release,
    extension: &ClusterExtension,
    context: &Context,
    reads: &impl Reads,
) -> Result<String, Stop> {
    let progress =
        extension.status.as_ref().and_then(|status| conditions::find(&status.conditions, PROGRESSING));
    let behind = progress.is_some_and(|progress| {
        progress.reason == "InvalidConfiguration"
            || progress.observed_generation.is_some_and(|seen| Some(seen) < extension.metadata.generation)
    });
    let (spec, settings) = (&extension.spec, &*context.settings);
    if behind && spec.config.is_some() || !spec.customization.is_empty() || !settings.defaults.is_empty() {
        return Ok("unknown".into());
    }
    Ok(Inputs { release, spec, configuration: &Configuration::read(spec, reads).await?, settings }.digest())
}
