//! Holds back what a change to `config.from` would reach beyond the install namespace. Whoever may edit a ConfigMap
//! there is no admin.

use std::collections::HashMap;

use olm_api::Revision;
use olm_api::extension::{ClusterExtensionSpec, Config, PendingSettings};
use olm_bundle::Object;
use olm_cluster::storage::Unreadable;

use crate::draft::objects_of;
use crate::{Draft, Reads, Snapshot, Stop, selection};

/// The change that must be approved before the draft becomes a revision, if there is one.
pub async fn unapproved(
    draft: &Draft,
    spec: &ClusterExtensionSpec,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Option<PendingSettings>, Stop> {
    let history = &seen.family.history;
    let (Some(digest), Some(running)) = (&draft.provenance.sourced, history.installed().or(history.newest()))
    else {
        return Ok(None);
    };
    let is_approved = spec.upgrade.as_ref().is_some_and(|it| it.approved_settings.as_ref() == Some(digest));
    let is_in_force = history.active().any(|it| it.provenance().sourced.as_ref() == Some(digest));
    if is_approved || is_in_force || names_other_sources(spec, running) {
        return Ok(None);
    }
    let before = match objects_of(running, seen, reads).await {
        // With nothing to compare, everything is new.
        Err(Stop::Content(Unreadable::NoSecret(_))) => Vec::new(),
        before => before?,
    };
    let mut additions = selection::added_permissions(&before, &draft.objects, reads).await?;
    // If a new version comes at the same moment, its own changes count too, since nothing tells the two apart.
    additions.extend(changed_outside(&before, &draft.objects, &spec.namespace));
    Ok((!additions.is_empty()).then(|| PendingSettings { digest: digest.clone(), additions }))
}

/// Then the change is the spec's.
fn names_other_sources(spec: &ClusterExtensionSpec, running: &Revision) -> bool {
    let sources = |config: Option<Config>| config.unwrap_or_default().from;
    running
        .provenance()
        .request
        .is_some_and(|recorded| sources(recorded.config) != sources(spec.config.clone()))
}

/// A role that loses rules, or any object that only goes, gives nobody anything.
fn changed_outside(before: &[Object], after: &[Object], home: &str) -> Vec<String> {
    let before: HashMap<_, _> = before.iter().map(|object| (object.identity(), object)).collect();
    let is_change = |object: &&Object| match before.get(&object.identity()) {
        Some(old) => !object.kind().ends_with("Role") && ***old != ***object,
        None => true,
    };
    let outside = after.iter().filter(|object| object.namespace() != Some(home)).filter(is_change);
    outside
        .map(|it| it.namespace().map_or(it.to_string(), |namespace| format!("{it} in {namespace}")))
        .collect()
}
