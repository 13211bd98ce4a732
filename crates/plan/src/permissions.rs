//! The permissions that it takes to install some objects, and those that an account lacks.

use std::collections::{BTreeMap, HashSet};

use olm_api::extension::{ClusterExtensionSpec, DataPolicy};
use olm_api::object_set::Account;
use olm_bundle::Object;
use olm_bundle::permissions::Needs;
use olm_bundle::selection::selector;
use olm_cluster::{Apis, Definition, kinds};

use crate::draft::objects_of;
use crate::{Draft, Reads, Snapshot, Stop, selection};

/// What it takes to install, repair and remove objects in the install namespace `home`. Kinds that the cluster
/// lacks are left out.
pub fn needs<'a>(objects: impl IntoIterator<Item = &'a Object>, home: &str, apis: &Apis) -> Needs {
    let is_home =
        |object: &&Object| (object.api_version(), object.kind(), object.name()) == ("v1", "Namespace", home);
    let (homes, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(is_home);
    let plural = |group: &str, kind: &str| Some(apis.find(group, kind)?.plural.clone());
    let selects = others.iter().any(|object| selector(object).is_some());
    let mut needs = Needs::of(others.into_iter().map(|object| &**object), plural);
    if selects {
        needs.add_selecting();
    }
    if !homes.is_empty() {
        needs.add_labelling(home);
    }
    needs
}

/// What an account lacks, as short lines, unless the cluster's authoriser can't list its rules.
pub async fn missing(
    needs: &Needs,
    account: &Account,
    reads: &impl Reads,
) -> Result<Option<Vec<String>>, Stop> {
    let mut held = BTreeMap::new();
    for namespace in needs.namespaces().map(Some).chain([None]).collect::<Vec<_>>() {
        let Some(rules) = reads.rules(account, namespace).await? else { return Ok(None) };
        held.insert(namespace.map(str::to_owned), rules);
    }
    let mut foreign = Vec::new();
    for role in needs.foreign_roles() {
        let kind = if role.namespace.is_some() { &kinds::ROLE } else { &kinds::CLUSTER_ROLE };
        foreign
            .extend(reads.object(&kind.object(role.namespace.as_deref().unwrap_or(""), &role.name)).await?);
    }
    Ok(Some(needs.missing(&held, &foreign)))
}

/// What it takes to roll a draft out over what is installed, and to uninstall it as the spec says. With
/// `in_selected`, that covers the namespaces that a new selector selects.
pub(crate) async fn needs_of_draft(
    draft: &Draft,
    in_selected: bool,
    spec: &ClusterExtensionSpec,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Needs, Stop> {
    fn identity(object: &Object) -> (&str, Option<&str>, &str) {
        (object.kind(), object.namespace(), object.name())
    }
    // What the installed revision has and the draft drops must be deleted with the same permissions.
    let installed = match seen.family.history.installed() {
        Some(revision) => objects_of(revision, seen, reads).await.unwrap_or_default(),
        None => Vec::new(),
    };
    // A namespace that joins later is left out if the account lacks permissions there. It holds up no upgrade.
    let [before, after] = [&installed, &draft.objects].map(|all| all.iter().find_map(|it| selector(it)));
    let objects = match in_selected && before != after {
        true => selection::expanded(&draft.objects, reads).await?,
        false => draft.objects.clone(),
    };
    let wanted: HashSet<_> = objects.iter().map(identity).collect();
    let dropped = installed.iter().filter(|object| !wanted.contains(&identity(object)));
    let mut needs = needs(objects.iter().chain(dropped), &spec.namespace, &seen.apis);
    for crd in draft.crds() {
        let live = reads.object(&kinds::CRD.object("", crd.name())).await?;
        if live.is_some_and(|live| Definition::new(&live).must_migrate_for(&Definition::new(crd))) {
            needs.add_migration(crd);
        }
        if spec.data_policy() == DataPolicy::Delete {
            needs.add_instances(crd, "delete");
        }
    }
    Ok(needs)
}
