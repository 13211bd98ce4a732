//! The steps that take one operator from OLM v0 to an extension.
//!
//! Each can be repeated, and what the later ones need is in an annotation on the extension, so a new run can go on.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use olm_api::{ClusterExtension, keys};
use serde_json::{Value, json};

use super::Migrant;
use super::survey::{GROUP, all_of};
use super::v0::running_v0;
use crate::connection::{Connection, MANAGER, items, text, title};
use crate::extensions;
use olm_cluster::Apis;

/// Annotation on an extension, until its migration is complete: `<subscription>/<csv>`.
pub(super) const MIGRATING: &str = "olm.operatorframework.io/migrating-from";
/// Label that stands in for OLM v0's owner labels meanwhile, by which OLM v0 would delete the object.
pub(super) const RELEASED: &str = "olm.operatorframework.io/released-to";
const RBAC: &str = "rbac.authorization.k8s.io";
const ADMISSION: &str = "admissionregistration.k8s.io";
/// OLM v0 gives these other names than we do, so its copies go once ours exist.
const REPLACED: [(&str, &str); 6] = [
    (ADMISSION, "ValidatingWebhookConfiguration"),
    (ADMISSION, "MutatingWebhookConfiguration"),
    (RBAC, "ClusterRoleBinding"),
    (RBAC, "RoleBinding"),
    (RBAC, "ClusterRole"),
    (RBAC, "Role"),
];
const ADOPTED: [(&str, &str); 2] = [("apps", "Deployment"), ("apiregistration.k8s.io", "APIService")];

/// The names of the Subscription and the CSV that an extension comes from.
fn origin(extension: &ClusterExtension) -> (&str, &str) {
    extension.annotations().get(MIGRATING).and_then(|names| names.split_once('/')).unwrap_or_default()
}

pub(super) fn is_csv_of(object: &Value, extension: &ClusterExtension) -> bool {
    let metadata = &object["metadata"];
    object["kind"] == "ClusterServiceVersion"
        && metadata["namespace"] == extension.spec.namespace
        && metadata["name"] == origin(extension).1
}

fn released_to(extension: &ClusterExtension) -> String {
    format!("{RELEASED}={}", keys::label_value(&extension.name_any()))
}

impl Migrant {
    /// The extension as it is first created: paused, so that two managers never run the operator at once.
    pub fn waiting(&self) -> ClusterExtension {
        let (mut extension, csv) = (self.resources().0, self.csv.clone().unwrap_or_default());
        extension.spec.paused = true;
        extension
            .annotations_mut()
            .insert(MIGRATING.into(), format!("{}/{}", self.subscription, text(&csv["metadata"]["name"])));
        extension
    }
}

async fn fetch(
    cluster: &Connection,
    apis: &Apis,
    (group, kind): (&str, &str),
    namespace: &str,
    name: &str,
) -> Result<Option<Value>> {
    let Some(kind) = apis.find(group, kind) else { return Ok(None) };
    Ok(cluster.reader.get(&kind.object(namespace, name)).await?)
}

/// The Subscription and the CSV, as far as they still exist.
async fn records(cluster: &Connection, apis: &Apis, extension: &ClusterExtension) -> Result<Vec<Value>> {
    let ((subscription, csv), namespace) = (origin(extension), &extension.spec.namespace);
    let subscription = fetch(cluster, apis, (GROUP, "Subscription"), namespace, subscription).await?;
    let csv = fetch(cluster, apis, (GROUP, "ClusterServiceVersion"), namespace, csv).await?;
    Ok(subscription.into_iter().chain(csv).collect())
}

/// What OLM v0 made for the operator, and would delete with it.
async fn belongings(cluster: &Connection, apis: &Apis, extension: &ClusterExtension) -> Result<Vec<Value>> {
    let (csv, namespace) = (origin(extension).1, &extension.spec.namespace);
    // OLM v0 could not label with a longer name either.
    let selector =
        format!("olm.owner={csv:.63},olm.owner.namespace={namespace},olm.owner.kind=ClusterServiceVersion");
    let mut objects = Vec::new();
    for (group, kind) in REPLACED.into_iter().chain(ADOPTED) {
        objects.extend(all_of(cluster, apis, group, kind, &selector).await?);
    }
    // These have no such labels, but the OperatorCondition as their controller.
    for kind in ["Role", "RoleBinding"] {
        let object = fetch(cluster, apis, (RBAC, kind), namespace, csv).await?;
        objects.extend(object.filter(|it| items(&it["metadata"]["ownerReferences"]).iter().any(is_v0)));
    }
    Ok(objects.into_iter().unique_by(title).collect())
}

/// Everything that the migration of this extension will delete or relabel, as it is now.
pub async fn affected(cluster: &Connection, apis: &Apis, extension: &ClusterExtension) -> Result<Vec<Value>> {
    Ok([records(cluster, apis, extension).await?, belongings(cluster, apis, extension).await?].concat())
}

/// Creates the [waiting](Migrant::waiting) extension and its Secret, or updates those of an earlier run.
pub async fn enrol(cluster: &Connection, apis: &Apis, migrant: &Migrant) -> Result<()> {
    if let (_, Some(secret)) = migrant.resources() {
        let (api, params) = (cluster.api_for(apis, &secret)?, PatchParams::apply(MANAGER).force());
        let written = api.patch(text(&secret["metadata"]["name"]), &params, &Patch::Apply(&secret)).await;
        written.with_context(|| format!("cannot write {}", title(&secret)))?;
    }
    let extension = &migrant.waiting();
    let params = PostParams { dry_run: false, field_manager: Some(MANAGER.into()) };
    match cluster.api().create(&params, extension).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            let patch = json!({"metadata": {"annotations": extension.annotations()}, "spec": extension.spec});
            extensions::change(cluster, &extension.name_any(), patch).await
        }
        created => Ok(created.map(drop)?),
    }
}

/// Makes OLM v0 forget the operator, and leaves all of it running. OLM v0 must be stopped.
pub async fn release(cluster: &Connection, apis: &Apis, extension: &ClusterExtension) -> Result<()> {
    if let Some(name) = running_v0(cluster).await? {
        bail!("OLM v0's {name} has been started again: whatever manages it must leave it alone meanwhile");
    }
    for object in belongings(cluster, apis, extension).await? {
        let owners =
            items(&object["metadata"]["ownerReferences"]).iter().filter(|it| !is_v0(it)).collect_vec();
        let heir = keys::label_value(&extension.name_any());
        let labels =
            json!({"olm.owner": null, "olm.owner.namespace": null, "olm.owner.kind": null, RELEASED: heir});
        amend(cluster, apis, &object, json!({"labels": labels, "ownerReferences": owners})).await?;
    }
    for record in records(cluster, apis, extension).await? {
        let finalizers =
            items(&record["metadata"]["finalizers"]).iter().filter(|it| !text(it).starts_with(GROUP));
        amend(cluster, apis, &record, json!({"finalizers": finalizers.collect_vec()})).await?;
        // Whatever else the CSV owns, of whatever kind, must outlive it.
        discard(cluster, apis, &record, &DeleteParams::orphan()).await?;
    }
    while !records(cluster, apis, extension).await?.is_empty() {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    Ok(())
}

/// Once the extension is Ready: deletes OLM v0's copies, and lets upgrades begin.
pub async fn conclude(cluster: &Connection, apis: &Apis, extension: &ClusterExtension) -> Result<()> {
    for kind in REPLACED.into_iter().chain(ADOPTED) {
        for object in all_of(cluster, apis, kind.0, kind.1, &released_to(extension)).await? {
            match REPLACED.contains(&kind) && object["metadata"]["labels"][keys::OWNER_NAME].is_null() {
                true => discard(cluster, apis, &object, &DeleteParams::default()).await?,
                false => amend(cluster, apis, &object, json!({"labels": {RELEASED: null}})).await?,
            }
        }
    }
    let patch = json!({"metadata": {"annotations": {MIGRATING: null}}, "spec": {"source": {"catalog": {"version": null}}}});
    extensions::change(cluster, &extension.name_any(), patch).await
}

async fn amend(cluster: &Connection, apis: &Apis, object: &Value, metadata: Value) -> Result<()> {
    let (api, patch) = (cluster.api_for(apis, object)?, Patch::Merge(json!({"metadata": metadata})));
    match api.patch(text(&object["metadata"]["name"]), &PatchParams::apply(MANAGER), &patch).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        patched => patched.map(drop).with_context(|| format!("cannot change {}", title(object))),
    }
}

async fn discard(cluster: &Connection, apis: &Apis, object: &Value, params: &DeleteParams) -> Result<()> {
    let deleted = cluster.api_for(apis, object)?.delete_opt(text(&object["metadata"]["name"]), params).await;
    deleted.map(drop).with_context(|| format!("cannot delete {}", title(object)))
}

fn is_v0(owner: &Value) -> bool {
    text(&owner["apiVersion"]).starts_with(GROUP)
}
