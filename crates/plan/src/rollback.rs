//! Makes the way back to an earlier version safe for data.
//!
//! Custom resources may already use the newer version's CRDs. So the earlier operator returns with the newer CRDs
//! wherever it can work with them, and with its own only if they harm no stored object. If neither will do, it
//! doesn't return.

use kube::ResourceExt;
use olm_api::Revision;
use olm_api::extension::{ClusterExtensionSpec, CrdEnforcement, UpgradeConstraintPolicy};
use olm_api::revision::{Occasion, Request};
use olm_bundle::Object;
use olm_cluster::{Definition, compute, kinds};
use olm_resolve::Release;
use serde_json::Value;

use crate::draft::{is_crd, objects_of};
use crate::fate::Ownership;
use crate::{Draft, Family, Finding, Reads, Snapshot, Stop, crd};

/// Why a revision of `release` would be made.
pub fn occasion(release: &Release, spec: &ClusterExtensionSpec, family: &Family) -> Occasion {
    if family.restored_version().is_some() {
        return Occasion::Restore;
    }
    let Some(installed) = family.installed_release() else { return Occasion::Install };
    let of = |revision: &Revision| Release::from_annotations(revision.annotations());
    let running: Vec<_> = family.history.active().filter_map(of).collect();
    let returns = match &spec.source.catalog {
        // Leaving a stuck upgrade for the installed version is a return under every policy.
        _ if installed.version == release.version => running.iter().any(|it| it.version != release.version),
        Some(filter) => {
            filter.upgrade_constraint_policy == UpgradeConstraintPolicy::CatalogPath
                && running.iter().any(|it| it.version > release.version)
        }
        None => {
            let mut earlier = family.history.iter().filter(|it| it.has_succeeded()).filter_map(of);
            installed.version > release.version && earlier.any(|it| it.same_bundle(release))
        }
    };
    if returns { Occasion::Rollback } else { Occasion::Upgrade }
}

/// What a return to a revision of `release` restores. While an upgrade is held back, the spec already names the next
/// source, so the one that is on record for this release stays.
pub fn request(release: &Release, spec: &ClusterExtensionSpec, family: &Family) -> Request {
    let (asked, recorded) =
        (Request::of(spec), family.history.iter().filter_map(|it| it.provenance().request));
    let mut sources = [asked.source.clone()].into_iter().chain(recorded.map(|it| it.source));
    Request { source: sources.find(|it| release.is_from(it)).unwrap_or(asked.source), ..asked }
}

/// Puts the newer CRDs into a draft that returns to an earlier version, or that changes the settings of one that
/// has returned with them.
pub async fn keep_newer_crds(draft: &mut Draft, seen: &Snapshot, reads: &impl Reads) -> Result<(), Stop> {
    let history = &seen.family.history;
    let stays = seen.family.installed_release().is_some_and(|it| it.version == draft.release.version);
    match draft.provenance.occasion {
        Occasion::Restore => return keep_live_crds(draft, reads).await,
        Occasion::Rollback => {}
        _ if stays && history.active().any(|revision| revision.provenance().kept_crds) => {}
        _ => return Ok(()),
    }
    for revision in history.active() {
        for newer in objects_of(revision, seen, reads).await?.into_iter().filter(is_crd) {
            let is_older =
                |it: &Object| is_crd(it) && it.name() == newer.name() && it["spec"] != newer["spec"];
            let Some(index) = draft.objects.iter().position(is_older) else { continue };
            let Some(live) = reads.object(&kinds::CRD.object("", newer.name())).await? else { continue };
            let is_applied = Ownership::of(&live).revision == Some(revision.number());
            if is_applied && must_stay(&live, index, draft, reads).await? {
                draft.objects[index] = newer;
            }
        }
    }
    Ok(())
}

/// The same where no revision tells which CRDs are newer: after a restore, or an upgrade that upstream began.
pub async fn keep_live_crds(draft: &mut Draft, reads: &impl Reads) -> Result<(), Stop> {
    for index in 0..draft.objects.len() {
        let older = draft.objects[index].clone();
        if is_crd(&older)
            && let Some(mut live) = reads.object(&kinds::CRD.object("", older.name())).await?
            && !compute(|| olm_bundle::crd::compare(&live, &older)).is_empty()
            && must_stay(&live, index, draft, reads).await?
        {
            // Whoever injected this goes on renewing it.
            let client = live.pointer_mut("/spec/conversion/webhook/clientConfig");
            client.and_then(Value::as_object_mut).map(|client| client.remove("caBundle"));
            draft.objects[index].value_mut()["spec"] = live["spec"].take();
        }
    }
    Ok(())
}

/// Whether the live CRD stays in place of the draft's object at `index`. The draft records that.
async fn must_stay(live: &Value, index: usize, draft: &mut Draft, reads: &impl Reads) -> Result<bool, Stop> {
    let older = &draft.objects[index];
    let (newer, needed) = (Definition::new(live), Definition::new(older).storage());
    if !suits_older_operator(newer, Definition::new(older)) {
        if !crd::check(live, older, CrdEnforcement::StoredData, &[], reads).await?.iter().any(|it| it.blocks)
        {
            return Ok(false);
        }
        if !newer.served().any(|version| version == needed) {
            draft.findings.all.push(Finding::ApiGone { crd: older.name().into(), version: needed.into() });
        }
    }
    draft.provenance.kept_crds = true;
    Ok(true)
}

/// The earlier operator needs the versions that it knows, and has no webhook for those that it doesn't.
fn suits_older_operator(newer: Definition, older: Definition) -> bool {
    older.served().all(|version| newer.served().any(|served| served == version))
        && (!newer.converts_by_webhook()
            || older.converts_by_webhook() && newer.served().all(|version| older.has(version)))
}
