//! The checks that a draft must pass before it becomes a revision.

use olm_api::extension::{ClusterExtensionSpec, CrdEnforcement};
use olm_api::keys;
use olm_bundle::hooks::{Timing, timing};
use olm_cluster::{Target, is_built_in, kinds};
use olm_resolve::Handover;

use crate::{Draft, Finding, Reads, Snapshot, Stop, crd, integrations, permissions, sourced};

/// Records in the draft what the checks find, and the CRDs that it takes from others.
pub async fn run(
    draft: &mut Draft,
    handovers: &[Handover],
    spec: &ClusterExtensionSpec,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<(), Stop> {
    let mut findings = std::mem::take(&mut draft.findings);
    findings.enforcement = spec.crd_enforcement();
    findings.all.extend(unserved(draft, seen));
    let faults = integrations::faults(spec, &draft.provenance.declarations, |name| reads.family(name));
    findings.all.extend(faults.into_iter().map(Finding::Integration));
    let lacking = lacking_permissions(draft, spec, seen, reads).await;
    let lacking = findings.unless_inaccessible("the permissions of the account in actAs", lacking)?;
    findings.all.extend(lacking.flatten());
    let pending = sourced::unapproved(draft, spec, seen, reads).await;
    let pending = findings.unless_inaccessible("what the settings in config.from add", pending)?;
    findings.all.extend(pending.flatten().map(Finding::Unapproved));
    let of_crds = crds(draft, handovers, findings.enforcement, seen, reads).await;
    if let Some((found, handovers)) = findings.unless_inaccessible("changes to CRDs", of_crds)? {
        findings.all.extend(found);
        draft.handovers = handovers;
    }
    draft.findings = findings;
    Ok(())
}

/// Another operator's API may appear later. Kubernetes' own won't, and the object's predecessor would be torn down.
fn unserved(draft: &Draft, seen: &Snapshot) -> Vec<Finding> {
    let needed = draft.objects.iter().filter(|it| timing(it, draft.provenance.occasion) != Timing::Never);
    let unserved = needed.filter(|it| is_built_in(it.group()) && seen.apis.locate(it).is_none());
    unserved
        .map(|it| Finding::Unserved { object: it.to_string(), api_version: it.api_version().into() })
        .collect()
}

async fn lacking_permissions(
    draft: &Draft,
    spec: &ClusterExtensionSpec,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Option<Finding>, Stop> {
    let Some(account) = spec.account() else { return Ok(None) };
    // Only an account that may list namespaces is told which ones a selector selects.
    let selects = draft.objects.iter().any(|object| olm_bundle::selection::selector(object).is_some());
    for in_selected in [false].into_iter().chain(selects.then_some(true)) {
        let needs = permissions::needs_of_draft(draft, in_selected, spec, seen, reads).await?;
        // On a cluster without RBAC, the writes themselves must tell.
        if let Some(missing) =
            permissions::missing(&needs, &account, reads).await?.filter(|it| !it.is_empty())
        {
            let account = format!("{}/{}", account.namespace, account.service_account);
            return Ok(Some(Finding::MissingPermissions { account, missing }));
        }
    }
    Ok(None)
}

/// Checks each CRD against the one in the cluster, and picks out those that resolution lets this extension take.
async fn crds(
    draft: &Draft,
    handovers: &[Handover],
    enforcement: CrdEnforcement,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<(Vec<Finding>, Vec<Target>), Stop> {
    let (mut findings, mut inherited) = (Vec::new(), Vec::new());
    for new in draft.crds() {
        let (target, spec) = (kinds::CRD.object("", new.name()), &new["spec"]);
        let Some(owner) = reads.owner_of(&target).await? else { continue };
        let is_handed_over = handovers.iter().any(|it| {
            spec["group"] == it.group
                && spec["names"]["kind"] == it.kind
                && owner.family == Some(keys::label_value(&it.from))
        });
        let rival =
            owner.family.filter(|it| *it != seen.family.name && !is_handed_over && reads.is_active(it));
        let Some(live) = reads.object(&target).await? else { continue };
        let found = crd::check(&live, new, enforcement, &seen.suspects, reads).await?;
        match rival.filter(|_| found.iter().any(|finding| finding.blocks)) {
            Some(owner) => findings.push(Finding::ForeignCrd { crd: target.name.clone(), owner }),
            None => findings.extend(found.into_iter().map(Finding::Crd)),
        }
        inherited.extend(is_handed_over.then_some(target));
    }
    Ok((findings, inherited))
}
