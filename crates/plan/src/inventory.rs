//! The data that an extension has: what a default uninstall keeps, and `uninstall.data: Delete` deletes.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use olm_api::extension::DataPolicy;
use olm_bundle::fields::{items, name, text, texts};
use olm_cluster::storage::{Content, Unreadable};
use olm_cluster::{Apis, Definition, Error, Kind, List, Objects, Target, is_built_in, kinds};
use serde::Serialize;
use serde_json::Value;

use crate::Family;
use crate::fate::{Fate, Ownership, disposal, may_hold_data};

const PARALLEL_LISTS: usize = 8;

/// The custom API groups in which an extension's pods may make objects, as far as its manifests tell.
#[derive(Clone, Debug, Default)]
pub struct Reach(HashSet<String>);

impl Reach {
    /// All groups.
    pub fn everything() -> Self {
        Self(["*".to_owned()].into())
    }

    /// Takes in one of the extension's objects: a CRD, a role, or a binding to one of Kubernetes' broad roles.
    pub fn add(&mut self, object: &Value) {
        let is_broad = ["cluster-admin", "admin", "edit"].contains(&text(&object["roleRef"]["name"]))
            || object["aggregationRule"].is_object();
        let granted = items(&object["rules"]).iter().flat_map(|rule| texts(&rule["apiGroups"]));
        let groups = granted.chain(object["spec"]["group"].as_str()).chain(is_broad.then_some("*"));
        self.0.extend(groups.filter(|group| *group == "*" || !is_built_in(group)).map(str::to_owned));
    }

    fn has(&self, kind: &Kind) -> bool {
        !kind.is_custom()
            || kind.group != olm_api::GROUP && (self.0.contains("*") || self.0.contains(&kind.group))
    }
}

/// An extension's data.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Inventory {
    /// How many custom resources each of its CRDs has, of those that have any.
    pub instances: BTreeMap<String, usize>,
    /// Its other data.
    #[serde(serialize_with = "names")]
    pub objects: Vec<Target>,
    /// What stays even if the data is deleted, since an annotation says so.
    #[serde(serialize_with = "names")]
    pub pinned: Vec<Target>,
}

fn names<S: serde::Serializer>(targets: &[Target], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(targets.iter().map(Target::to_string))
}

impl Inventory {
    /// Looks at all that the family holds, whichever of its revisions made it. Their Secrets are in `home`.
    pub async fn take(
        family: &Family,
        home: &str,
        apis: &Apis,
        cluster: &impl Objects,
    ) -> Result<Self, Unreadable> {
        let (mut inventory, mut workloads) = (Self::default(), Vec::new());
        let (kinds, reach) = kinds_of(family, home, apis, cluster).await?;
        for kind in kinds {
            for object in holdings(family, &kind, cluster).await? {
                inventory.add(&kind, &object, cluster).await?;
                workloads.extend(kind.is_workload().then(|| (kind.locate(&object), object)));
            }
        }
        for (workload, object) in &workloads {
            inventory
                .objects
                .extend(claims_of(workload, object, cluster).await?.iter().map(|it| it.0.clone()));
        }
        let owners: Vec<_> = workloads.iter().map(|(workload, object)| (workload, object)).collect();
        inventory
            .objects
            .extend(dependents(&owners, &reach, apis, cluster).await?.into_iter().map(|it| it.0));
        let mut seen = HashSet::new();
        let is_counted = |it: &Target| inventory.instances.contains_key(&it.kind.resource_name());
        inventory.objects.retain(|target| !is_counted(target) && seen.insert(target.id()));
        // A resource goes with its CRD, whatever its annotations say.
        inventory.pinned.retain(|target| !is_counted(target));
        Ok(inventory)
    }

    async fn add(&mut self, kind: &Arc<Kind>, object: &Value, cluster: &impl Objects) -> Result<(), Error> {
        let definition = Definition::new(object);
        if kind.is(&kinds::CRD) && !definition.was_never_served() {
            let count = definition.instances()?.filter_map(cluster, |_| Some(())).await?.len();
            if count > 0 {
                self.instances.insert(name(object).to_owned(), count);
                return Ok(());
            }
        }
        let stays = |policy| matches!(disposal(kind, object, true, policy), Fate::Keep(_));
        match (stays(DataPolicy::Keep), stays(DataPolicy::Delete)) {
            (_, true) => self.pinned.push(kind.locate(object)),
            (true, _) => self.objects.push(kind.locate(object)),
            _ => {}
        }
        Ok(())
    }

    /// How many objects would go with the data.
    pub fn total(&self) -> usize {
        self.instances.values().sum::<usize>() + self.objects.len()
    }

    /// What would go with the data: a count for each CRD, and the names of the rest.
    pub fn deletable(&self) -> Vec<String> {
        let counts = self.instances.iter().map(|(crd, count)| format!("{count} {crd}"));
        counts.chain(self.objects.iter().map(Target::to_string)).collect()
    }

    /// What an uninstall with this policy leaves, in the same form.
    pub fn kept(&self, policy: DataPolicy) -> Vec<String> {
        let data = if policy == DataPolicy::Keep { self.deletable() } else { Vec::new() };
        data.into_iter().chain(self.pinned.iter().map(Target::to_string)).collect()
    }
}

/// The kinds of which a family may hold objects without a revision that says so, in the order in which they can
/// be deleted.
pub fn leftover_kinds(family: &Family, apis: &Apis) -> Vec<Arc<Kind>> {
    let last =
        [&kinds::CRD, &kinds::VOLUME_CLAIM, &kinds::VOLUME, &kinds::NAMESPACE].map(|it| Arc::clone(it));
    let recorded = family.kept_kinds().filter_map(|(group, kind)| apis.find(group, kind).cloned());
    let recorded: Vec<_> = recorded.filter(|kind| !last.iter().any(|it| it.is(kind))).collect();
    recorded.into_iter().chain(last).collect()
}

/// The [`leftover_kinds`] and the kinds that the family's revisions ship, with the API groups that its pods reach.
/// A revision whose Secrets are lost is taken to ship every built-in kind that may hold data.
pub async fn kinds_of(
    family: &Family,
    home: &str,
    apis: &Apis,
    cluster: &impl Objects,
) -> Result<(Vec<Arc<Kind>>, Reach), Unreadable> {
    let (mut all, mut reach) = (leftover_kinds(family, apis), Reach::default());
    for revision in family.history.active() {
        match Content::load(revision, home, cluster).await {
            Ok(content) => content.process(|| {
                for stored in content.phases.iter().flatten() {
                    let object = stored.decode()?;
                    let group = text(&object["apiVersion"]).rsplit_once('/').map_or("", |(group, _)| group);
                    all.extend(apis.find(group, text(&object["kind"])).cloned());
                    reach.add(&object);
                }
                Ok::<_, Unreadable>(())
            })?,
            Err(Unreadable::Request(error)) => return Err(error.into()),
            Err(_) => all.extend(apis.kinds().filter(|it| may_hold_data(it) && !it.is_custom()).cloned()),
        }
    }
    let mut seen = HashSet::new();
    all.retain(|kind| seen.insert(kind.clone()));
    Ok((all, reach))
}

/// The objects of a kind that are an extension's alone, and are not being deleted.
pub async fn holdings(
    family: &Family,
    kind: &Arc<Kind>,
    cluster: &impl Objects,
) -> Result<Vec<Value>, Error> {
    let package = family.extension.as_ref().map_or("", |extension| extension.spec.package());
    let held = |mut object: Value| {
        let owner = Ownership::of(&object);
        // A CRD is large, and only the names of its versions matter here.
        for version in olm_bundle::fields::items_mut(&mut object, "/spec/versions") {
            version.as_object_mut().map(|version| version.remove("schema"));
        }
        let is_alone = owner.is_left_to(&family.name, package) && owner.sharers.is_empty();
        (is_alone && (object["metadata"]["deletionTimestamp"].is_null() || kind.is_custom()))
            .then_some(object)
    };
    let list = List::of(kind).labelled(format!("{},!{}", family.selector(), olm_api::keys::REVISION_NAME));
    match (List { size: 16, ..list }).filter_map(cluster, held).await {
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        listed => listed,
    }
}

/// The claims that a StatefulSet has made from its templates, with their metadata. Nothing but their names,
/// `<template>-<set>-<ordinal>`, ties them to it.
pub async fn claims_of(
    workload: &Target,
    object: &Value,
    cluster: &impl Objects,
) -> Result<Vec<(Target, Value)>, Error> {
    let templates = items(&object["spec"]["volumeClaimTemplates"]);
    if templates.is_empty() {
        return Ok(Vec::new());
    }
    let is_its = |claim: &Value| {
        let (stem, ordinal) = name(claim).rsplit_once('-').unwrap_or_default();
        ordinal.parse::<u32>().is_ok()
            && templates.iter().any(|it| stem == format!("{}-{}", name(it), workload.name))
    };
    let claims = List::metadata_of(&kinds::VOLUME_CLAIM).within(&workload.namespace);
    claims
        .filter_map(cluster, |claim| is_its(&claim).then(|| (kinds::VOLUME_CLAIM.locate(&claim), claim)))
        .await
}

/// What may hold data and would be garbage-collected with one of `owners`, with its metadata. A StatefulSet counts,
/// for its claims.
///
/// Kubernetes has no index of dependents, so this lists each such kind within `reach` in the owners' namespaces.
pub async fn dependents(
    owners: &[(&Target, &Value)],
    reach: &Reach,
    apis: &Apis,
    cluster: &impl Objects,
) -> Result<Vec<(Target, Value)>, Error> {
    let namespaces: HashSet<_> = owners.iter().map(|(owner, _)| owner.namespace.as_str()).collect();
    let candidates =
        apis.kinds().filter(|kind| (may_hold_data(kind) || kind.is(&kinds::STATEFUL_SET)) && reach.has(kind));
    let uids: HashSet<_> = owners.iter().map(|(_, object)| text(&object["metadata"]["uid"])).collect();
    let mut searches = Vec::new();
    for kind in candidates {
        // What is cluster-scoped can't depend on what has a namespace.
        for namespace in namespaces.iter().filter(|it| kind.namespaced || it.is_empty()) {
            searches.push(owned(apis.versions(&kind.group, &kind.name), namespace, &uids, cluster));
        }
    }
    let mut found: Vec<_> = stream::iter(searches).buffered(PARALLEL_LISTS).try_concat().await?;
    found.sort_by_key(|(target, _)| target.to_string());
    Ok(found)
}

/// While a CRD's conversion webhook is down, only the version that its objects are stored at can be listed.
async fn owned(
    versions: &[Arc<Kind>],
    namespace: &str,
    uids: &HashSet<&str>,
    cluster: &impl Objects,
) -> Result<Vec<(Target, Value)>, Error> {
    let mut listed = Ok(Vec::new());
    for kind in versions {
        let if_owned = |object: Value| {
            let is_owned = items(&object["metadata"]["ownerReferences"])
                .iter()
                .any(|it| uids.contains(text(&it["uid"])));
            is_owned.then(|| (kind.locate(&object), object))
        };
        listed = match List::metadata_of(kind).within(namespace).filter_map(cluster, if_owned).await {
            Ok(found) => return Ok(found),
            Err(error) if error.is_not_found() => listed,
            // An API service may be down for good, or unable to list.
            Err(_)
                if kind.is_custom()
                    && cluster.object(&kinds::CRD.object("", &kind.resource_name())).await?.is_none() =>
            {
                listed
            }
            failed => failed,
        };
    }
    listed
}
