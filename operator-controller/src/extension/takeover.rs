//! Takes over an extension that upstream installed, with its objects exactly as upstream rendered them.
//!
//! Each step is one write that leaves a mark, so a takeover that is interrupted resumes.

use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube::runtime::events::EventType;
use olm_api::conditions::{self, PROGRESSING};
use olm_api::{ClusterObjectSet, keys};
use olm_resolve::{Release, Version};
use serde_json::{Value, json};

use super::bundles::{self, Draft};
use super::config::Config;
use super::helm_release::HelmRelease;
use super::{Stop, Subject, revisions, rollback};
use crate::cluster::{Error, kinds};
use crate::family::{self, Revision};

/// Removes upstream's owner references by which deleting the extension would delete revisions out of order,
/// or CRDs with all their objects. Revisions see to the other objects as they apply them.
pub async fn cut_owner_references(subject: &Subject<'_>) -> Result<(), Error> {
    let (context, family) = (subject.context, subject.family());
    for set in &family.sets {
        if let Some(patch) = without_our_owners(&set.metadata) {
            context.sets.record(context.cluster.patch(&set.target(), &patch).await?);
        }
    }
    let crds = context.live.of(&kinds::CRD);
    for crd in crds.group(subject.name) {
        if let Some(patch) = without_our_owners(&crd.metadata) {
            crds.record(context.cluster.patch(&kinds::CRD.object_of(&crd.metadata), &patch).await?);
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

/// Makes upstream's record of what is installed into one that the other steps understand.
pub async fn adopt(subject: &Subject<'_>, config: &Config) -> Result<(), Stop> {
    let family = subject.family();
    let is_ours = subject.extension.annotations().contains_key(keys::INSTALLED_REVISION);
    let adopted = match family.active().next() {
        Some(_) if family.active().any(|set| set.note(keys::INPUTS).is_some() || !set.is_generated()) => {
            false
        }
        Some(newest) => adopt_revision(subject, newest, config).await.map(|()| true)?,
        None if is_ours || !family.sets.is_empty() => false,
        None => adopt_helm_release(subject, config).await?,
    };
    if adopted {
        let message = "Took over the installed bundle, and left its objects as they are";
        subject.context.announce(&subject.extension, EventType::Normal, "TakenOver", message).await;
    }
    Ok(())
}

async fn adopt_revision(subject: &Subject<'_>, set: &ClusterObjectSet, config: &Config) -> Result<(), Stop> {
    let unreadable = |cause: &str| unreadable(&format!("ClusterObjectSet {}: {cause}", set.name_any()));
    let release = Release::from_annotations(set.annotations())
        .ok_or_else(|| unreadable("its annotations name no bundle"))?;
    if let Err(Stop::Retry(cause)) = bundles::objects_of(subject.context, set).await {
        return Err(unreadable(&cause));
    }
    let patch =
        json!({"metadata": {"annotations": {keys::INPUTS: presumed_inputs(subject, &release, config)}}});
    subject.context.sets.record(subject.context.cluster.patch(&set.target(), &patch).await?);
    Ok(())
}

async fn adopt_helm_release(subject: &Subject<'_>, config: &Config) -> Result<bool, Stop> {
    let Some(helm) = HelmRelease::deployed(subject).await.map_err(|cause| unreadable(&cause))? else {
        return refuse_to_guess(subject).map(|()| false);
    };
    let release = Release::from_annotations(&helm.labels)
        .ok_or_else(|| unreadable("the Helm release's labels name no bundle"))?;
    let objects = helm.objects(&subject.extension.spec.namespace).map_err(|cause| unreadable(&cause))?;
    let mut annotations = release.annotations();
    annotations.insert(keys::INPUTS.into(), presumed_inputs(subject, &release, config));
    annotations.insert(keys::OUTCOME.into(), family::SUCCEEDED.into());
    let mut draft = Draft { objects, annotations };
    if helm.is_overtaken {
        rollback::keep_live_crds(subject, &mut draft).await?;
    }
    revisions::create(subject, draft).await.map(|()| true)
}

/// An extension that was installed, but whose releases no longer say at which version, is not installed over.
fn refuse_to_guess(subject: &Subject) -> Result<(), Stop> {
    let status = subject.extension.status.as_ref();
    let installed = status.and_then(|status| conditions::find(&status.conditions, conditions::INSTALLED));
    if installed.is_none_or(|installed| installed.status == "False") {
        return Ok(());
    }
    if !subject.context.helm_releases.group(subject.name).is_empty() {
        return Err(unreadable("none of its Helm releases is marked as deployed"));
    }
    let is_pin = |range: &String| range.trim_start_matches(['=', 'v']).parse::<Version>().is_ok();
    match &subject.extension.spec.source.catalog {
        Some(filter) if !filter.version.as_ref().is_some_and(is_pin) => Err(unreadable(
            "it has neither a Helm release nor a revision: set spec.source.catalog.version to the version that runs",
        )),
        _ => Ok(()),
    }
}

/// Upstream's objects count as rendered from the spec as it is, so nothing restarts, unless its status shows
/// that it had yet to apply a configuration.
fn presumed_inputs(subject: &Subject, release: &Release, config: &Config) -> String {
    let extension = &subject.extension;
    let progress =
        extension.status.as_ref().and_then(|status| conditions::find(&status.conditions, PROGRESSING));
    let behind = progress.is_some_and(|progress| {
        progress.reason == "InvalidConfiguration"
            || progress.observed_generation.is_some_and(|seen| Some(seen) < extension.metadata.generation)
    });
    if behind && extension.spec.config.is_some() {
        "unknown".into()
    } else {
        bundles::inputs(subject, release, config)
    }
}

fn unreadable(cause: &str) -> Stop {
    Stop::Unreadable(format!("can't take over what was installed before, so nothing is changed: {cause}"))
}
