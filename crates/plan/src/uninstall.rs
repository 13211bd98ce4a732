//! What an uninstall waits for, and what goes with it.

use std::collections::BTreeSet;

use kube::ResourceExt;
use olm_api::extension::DataPolicy;
use olm_api::{ClusterExtension, History, keys};
use olm_cluster::{Definition, Error, Objects, Target, kinds};
use olm_resolve::{Members, Removal};

use crate::inventory::holdings;
use crate::{Family, Snapshot, integrations};

/// The extensions that need this one. Its uninstall waits until they are gone.
pub fn needed_by(extension: &ClusterExtension, seen: &Snapshot) -> Vec<String> {
    let name = extension.name_any();
    let dependents = olm_resolve::needed_by(&name, &seen.members, &seen.apis.platform());
    let consumers = integrations::consumers(&name, &seen.members).into_iter();
    dependents
        .into_iter()
        .chain(consumers.map(|consumer| format!("{consumer} (for an integration)")))
        .collect()
}

/// The automatic extensions that only this one needs, each with the custom resource that keeps it running all the
/// same, if there is one. The others are uninstalled after it.
pub async fn dependencies(
    extension: &ClusterExtension,
    policy: DataPolicy,
    seen: &Snapshot,
    cluster: &impl Objects,
) -> Vec<(String, Result<Option<Target>, Error>)> {
    let (platform, mut rest) = (seen.apis.platform(), Members::clone(&seen.members));
    rest.remove(&extension.name_any());
    let is_unneeded = |name: &str, members: &Members| {
        olm_resolve::removal(name, members, &platform) != Removal::Keep
            && integrations::consumers(name, members).is_empty()
    };
    let freed = rest.keys().filter(|it| is_unneeded(it, &rest) && !is_unneeded(it, &seen.members));
    let doomed = (policy == DataPolicy::Delete).then(|| Family::name_of(extension));
    let mut all = Vec::new();
    for name in freed.collect::<BTreeSet<_>>() {
        all.push((name.clone(), still_used(name, &rest, doomed.as_deref(), cluster).await));
    }
    all
}

/// A custom resource that keeps an automatic extension running although no declared one needs it: a user's, of
/// its own APIs or of those of an automatic extension that needs it. Those of the family `doomed` don't count.
pub async fn still_used(
    name: &str,
    members: &Members,
    doomed: Option<&str>,
    cluster: &impl Objects,
) -> Result<Option<Target>, Error> {
    let (mut pending, mut visited) = (vec![name.to_owned()], BTreeSet::new());
    while let Some(name) = pending.pop() {
        let Some(member) = members.get(&name).filter(|_| visited.insert(name.clone())) else { continue };
        let extension = member.extension.clone();
        let family = Family {
            name: Family::name_of(&extension),
            extension: Some(extension),
            history: History::default(),
        };
        let shippers: Vec<_> = [family.name.as_str()].into_iter().chain(doomed).collect();
        let by_users = format!("{} notin ({})", keys::OWNER_NAME, shippers.join(","));
        for crd in holdings(&family, &kinds::CRD, cluster).await? {
            let definition = Definition::new(&crd);
            let Some(list) = definition.instances().ok().filter(|_| !definition.was_never_served()) else {
                continue;
            };
            if let Some(found) = list.clone().labelled(&by_users).first(1, cluster).await?.first() {
                return Ok(Some(list.kind.locate(found)));
            }
        }
        let needs_it = |other: &ClusterExtension| {
            other.status.iter().flat_map(|it| &it.dependencies).any(|it| it.name == name)
        };
        pending
            .extend(members.iter().filter(|(_, it)| needs_it(&it.extension)).map(|(name, _)| name.clone()));
    }
    Ok(None)
}
