//! An extension at a glance, and its history, objects, custom resources and Events.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use olm_api::conditions::{self, PROGRESSING, READY};
use olm_api::revision::Standing;
use olm_api::{ClusterExtension, ClusterObjectSet, History, Revision, keys};
use olm_bundle::{Object, chart};
use olm_cluster::storage::Content;
use olm_cluster::{Definition, List, kinds};
use olm_resolve::Release;
use serde::Serialize;

use super::owned_by;
use crate::connection::{Connection, list};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub name: String,
    pub package: String,
    pub version: Option<String>,
    /// The version or range that the spec asks for.
    pub requested: Option<String>,
    pub channels: Vec<String>,
    pub catalog: Option<String>,
    /// False while the status is about an earlier spec.
    pub ready: bool,
    /// Whether it exists only because others need it.
    pub automatic: bool,
    /// The version that is held back.
    pub upgrade: Option<String>,
    /// What is newer, whatever the spec allows.
    pub newest: Option<olm_api::extension::Newest>,
    /// One word: `Running`, `Paused`, `Uninstalling`, or the reason of the condition that is amiss.
    pub status: String,
    /// What it is waiting for or failing at.
    pub problem: Option<String>,
    pub resource: ClusterExtension,
}

impl From<ClusterExtension> for State {
    fn from(resource: ClusterExtension) -> Self {
        let (status, filter) =
            (resource.status.clone().unwrap_or_default(), resource.spec.source.catalog.as_ref());
        let current = Some(status.observed_generation) == resource.metadata.generation;
        let failing = conditions::find(&status.conditions, PROGRESSING)
            .filter(|it| it.reason == "Retrying" || it.status == "False");
        let amiss = failing.or(conditions::find(&status.conditions, READY).filter(|it| it.status != "True"));
        let (word, problem) = match amiss {
            _ if resource.metadata.deletion_timestamp.is_some() => {
                ("Uninstalling", amiss.map(|it| it.message.clone()))
            }
            _ if resource.spec.paused => ("Paused", None),
            _ if !current => ("Pending", Some("the controller has not seen the latest change yet".into())),
            Some(condition) => (condition.reason.as_str(), Some(condition.message.clone())),
            None => ("Running", None),
        };
        Self {
            name: resource.name_any(),
            package: resource.spec.package().to_owned(),
            version: status.install.as_ref().map(|it| match &it.bundle.release {
                Some(release) => format!("{}+{release}", it.bundle.version),
                None => it.bundle.version.clone(),
            }),
            requested: filter.and_then(|it| it.version.clone()),
            channels: filter.map(|it| it.channels.clone()).unwrap_or_default(),
            catalog: status.install.as_ref().and_then(|it| it.catalog.clone()),
            ready: current && conditions::is_true(&status.conditions, READY),
            automatic: resource.labels().contains_key(keys::AUTOMATIC),
            upgrade: status.available_upgrade.as_ref().map(|offer| offer.version.clone()),
            newest: status.newest.clone(),
            status: word.to_owned(),
            problem,
            resource,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub time: Option<Time>,
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

/// Oldest first. Kubernetes keeps the Events of cluster-scoped objects in the namespace `default`.
pub async fn events(cluster: &Connection, extension: &ClusterExtension) -> Result<Vec<Event>> {
    let about = format!("involvedObject.uid={}", extension.uid().unwrap_or_default());
    let found = cluster.api::<v1::Event>().list(&ListParams::default().fields(&about)).await?;
    let event = |it: v1::Event| Event {
        time: it.event_time.map(|time| Time(time.0)).or(it.metadata.creation_timestamp),
        warning: it.type_.as_deref() == Some("Warning"),
        reason: it.reason.unwrap_or_default(),
        message: it.message.unwrap_or_default(),
    };
    let mut events: Vec<_> = found.into_iter().map(event).collect();
    events.sort_by(|a, b| a.time.cmp(&b.time));
    Ok(events)
}

/// A revision, as a row of an extension's history.
pub struct HistoryEntry {
    pub version: String,
    pub catalog: Option<String>,
    pub standing: Standing,
    pub revision: Revision,
}

/// The retained revisions of an extension, newest first.
pub async fn history(cluster: &Connection, name: &str) -> Result<Vec<HistoryEntry>> {
    let history: History =
        list(&cluster.api::<ClusterObjectSet>(), &owned_by(name)).await?.into_iter().collect();
    let entry = |revision: &Revision| {
        let release = Release::from_annotations(revision.annotations());
        HistoryEntry {
            version: release.as_ref().map(|it| it.version.to_string()).unwrap_or_default(),
            catalog: release.and_then(|it| it.catalog),
            standing: history.standing(revision),
            revision: revision.clone(),
        }
    };
    Ok(history.iter().map(entry).collect())
}

/// The objects of the installed revision, or none if nothing is installed. It takes the permission to read its Secrets.
pub async fn installed_objects(cluster: &Connection, name: &str) -> Result<Vec<Object>> {
    let installed = history(cluster, name).await?.into_iter().find(|it| it.standing == Standing::Installed);
    let Some(HistoryEntry { revision, .. }) = installed else { return Ok(Vec::new()) };
    let content = Content::load(&revision, cluster.flags.system_namespace(), &cluster.reader).await;
    let objects = content.and_then(|content| content.objects());
    objects.with_context(|| format!("cannot read the objects of revision {}", revision.name()))
}

/// A custom resource of one of an extension's APIs.
#[derive(Clone, Debug, Serialize)]
pub struct Operand {
    /// `<plural>.<group>`.
    pub definition: String,
    pub resource: DynamicObject,
}

/// The objects with these labels of every CRD that the extension owns, in all namespaces.
pub async fn operands(cluster: &Connection, name: &str, selector: &str) -> Result<Vec<Operand>> {
    let mut operands = Vec::new();
    for crd in List::of(&kinds::CRD).labelled(owned_by(name)).all(&cluster.reader).await? {
        let Ok(instances) = Definition::new(&crd).instances() else { continue };
        let definition = instances.kind.resource_name();
        for object in List::of(&instances.kind).labelled(selector).all(&cluster.reader).await? {
            operands
                .push(Operand { definition: definition.clone(), resource: serde_json::from_value(object)? });
        }
    }
    Ok(operands)
}

/// What a chart's NOTES.txt says. It takes the permission to read Secrets, and without that there is none.
pub async fn notes(cluster: &Connection, name: &str) -> Option<String> {
    let spec = cluster.api::<ClusterExtension>().get(name).await.ok()?.spec;
    let secret =
        kinds::SECRET.object(&spec.namespace, &chart::notes_secret(spec.release_name().unwrap_or(name)));
    let secret: v1::Secret = cluster.reader.get(&secret).await.ok()??;
    let is_own = secret.labels().get(keys::OWNER_NAME) == Some(&keys::label_value(name));
    String::from_utf8(secret.data.filter(|_| is_own)?.remove(chart::NOTES)?.0).ok()
}
