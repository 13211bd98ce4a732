//! An extension's history, and the objects that each revision holds.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use olm_api::conditions::{self, SUCCEEDED};
use olm_api::object_set::LifecycleState;
use olm_api::{ClusterObjectSet, keys};
use olm_bundle::{Object, stored};
use olm_resolve::Release;
use serde::Serialize;
use serde_json::json;

use super::owned_by;
use crate::cluster::{Cluster, list};

#[derive(Clone, Debug, Serialize)]
pub struct Revision {
    pub number: i64,
    pub version: String,
    pub catalog: Option<String>,
    pub standing: Standing,
    /// Why it was given up on.
    pub failure: Option<String>,
    pub resource: ClusterObjectSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Standing {
    RollingOut,
    Installed,
    /// It ran, and was replaced.
    Superseded,
    /// It was replaced before it ran.
    Abandoned,
    Failed,
}

impl Revision {
    fn new(resource: ClusterObjectSet, is_newest: bool, is_replaced: bool) -> Self {
        let (notes, release) = (resource.annotations(), Release::from_annotations(resource.annotations()));
        let completed =
            resource.status.as_ref().is_some_and(|it| conditions::is_true(&it.conditions, SUCCEEDED));
        let active = resource.spec.lifecycle_state == LifecycleState::Active;
        let standing = match notes.get(keys::OUTCOME).map(String::as_str).or(completed.then_some(SUCCEEDED)) {
            Some(SUCCEEDED) if active && !is_replaced => Standing::Installed,
            Some(SUCCEEDED) => Standing::Superseded,
            Some(_) => Standing::Failed,
            None if active && is_newest => Standing::RollingOut,
            None => Standing::Abandoned,
        };
        Self {
            number: resource.spec.revision,
            version: release.as_ref().map(|it| it.version.to_string()).unwrap_or_default(),
            catalog: release.and_then(|it| it.catalog),
            standing,
            failure: notes.get(keys::FAILURE).cloned(),
            resource,
        }
    }

    pub fn is_installed(&self) -> bool {
        self.standing == Standing::Installed
    }
}

impl Cluster {
    /// The retained revisions of an extension, newest first.
    pub async fn history(&self, name: &str) -> Result<Vec<Revision>> {
        let mut sets: Vec<ClusterObjectSet> = list(&self.api(), &owned_by(name)).await?;
        sets.sort_by_key(|set| Reverse(set.spec.revision));
        let mut history = Vec::<Revision>::new();
        for set in sets {
            history.push(Revision::new(set, history.is_empty(), history.iter().any(Revision::is_installed)));
        }
        Ok(history)
    }

    /// A revision's objects, in the order in which they are applied. It takes the right to read its Secrets.
    pub async fn objects(&self, set: &ClusterObjectSet) -> Result<Vec<Object>> {
        let (mut secrets, mut objects) = (HashMap::new(), Vec::new());
        let unreadable = || format!("cannot read the objects of revision {}", set.name_any());
        for entry in set.spec.phases.iter().flat_map(|phase| &phase.objects) {
            let Some(place) = &entry.ref_ else {
                objects.push(json!(entry.object).into());
                continue;
            };
            let namespace =
                if place.namespace.is_empty() { self.flags.system_namespace() } else { &place.namespace };
            let data = match secrets.entry((namespace, &place.name)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => {
                    let secret =
                        Api::<Secret>::namespaced(self.client.clone(), namespace).get(&place.name).await;
                    slot.insert(secret.with_context(unreadable)?.data.unwrap_or_default())
                }
            };
            let bytes = data.get(&place.key).with_context(unreadable)?;
            objects.push(stored::decode(&bytes.0).with_context(unreadable)?.into());
        }
        Ok(objects)
    }

    /// The objects of the installed revision, or none if nothing is installed.
    pub async fn installed_objects(&self, name: &str) -> Result<Vec<Object>> {
        match self.history(name).await?.iter().find(|revision| revision.is_installed()) {
            Some(revision) => self.objects(&revision.resource).await,
            None => Ok(Vec::new()),
        }
    }
}
