//! Stops and restarts OLM v0's own controllers.
//!
//! A running OLM v0 answers the deletion of a CSV by deleting the operator's cluster roles and webhooks, and
//! by switching its CRDs' conversion off, after which the API server prunes fields from stored objects.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch, PatchParams};
use kube::core::Selector;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::connection::{Connection, list};

const CONTROLLERS: [&str; 2] = ["olm-operator", "catalog-operator"];
/// On a stopped Deployment: the replicas to go back to.
const REPLICAS: &str = "olm.operatorframework.io/replicas-before-migration";
const PATIENCE: Duration = Duration::from_secs(120);

pub async fn v0_controllers(cluster: &Connection) -> Result<Vec<Deployment>> {
    let mut found = Vec::new();
    for name in CONTROLLERS {
        found.extend(
            cluster
                .api::<Deployment>()
                .list(&ListParams::default().fields(&format!("metadata.name={name}")))
                .await?,
        );
    }
    Ok(found)
}

/// Fails if the controller that answers a CSV's deletion is not found, since it may then run elsewhere.
pub async fn require_v0(cluster: &Connection) -> Result<()> {
    ensure!(
        v0_controllers(cluster).await?.iter().any(|it| it.name_any() == CONTROLLERS[0]),
        "found no Deployment {} to stop, and a running OLM v0 could destroy data: \
         stop it yourself, and pass --olm-v0-stopped",
        CONTROLLERS[0]
    );
    Ok(())
}

async fn scale(
    cluster: &Connection,
    deployment: &Deployment,
    replicas: i32,
    remembered: Value,
) -> Result<()> {
    let api =
        Api::<Deployment>::namespaced(cluster.client.clone(), &deployment.namespace().unwrap_or_default());
    let patch = json!({"metadata": {"annotations": {REPLICAS: remembered}}, "spec": {"replicas": replicas}});
    Ok(api.patch(&deployment.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)?)
}

/// Returns once none of their pods is left.
pub async fn stop_v0(cluster: &Connection) -> Result<()> {
    for deployment in v0_controllers(cluster).await? {
        let replicas = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
        if replicas > 0 {
            scale(cluster, &deployment, 0, replicas.to_string().into()).await?;
        }
    }
    let start = Instant::now();
    while let Some(name) = running_v0(cluster).await? {
        if start.elapsed() > PATIENCE {
            bail!("OLM v0's {name} does not stay stopped: whatever manages it must leave it alone meanwhile");
        }
        sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

/// One of the controllers that runs, or is about to.
pub(super) async fn running_v0(cluster: &Connection) -> Result<Option<String>> {
    for deployment in v0_controllers(cluster).await? {
        let spec = deployment.spec.clone().unwrap_or_default();
        let api = Api::<Pod>::namespaced(cluster.client.clone(), &deployment.namespace().unwrap_or_default());
        let pods = list(&api, &Selector::try_from(spec.selector)?.to_string()).await?;
        let has_ended =
            |pod: &Pod| matches!(json!(pod.status)["phase"].as_str(), Some("Failed" | "Succeeded"));
        if spec.replicas != Some(0) || !pods.iter().all(has_ended) {
            return Ok(Some(deployment.name_any()));
        }
    }
    Ok(None)
}

/// Undoes [`stop_v0`](stop_v0), that of an earlier run too.
pub async fn restart_v0(cluster: &Connection) -> Result<()> {
    for deployment in v0_controllers(cluster).await? {
        if let Some(replicas) = deployment.annotations().get(REPLICAS) {
            scale(cluster, &deployment, replicas.parse()?, Value::Null).await?;
        }
    }
    Ok(())
}
