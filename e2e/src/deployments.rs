//! Stands in for the Deployment controller and the kubelet, since no pods run.

use std::{pin::pin, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

/// A Deployment whose container has this image never becomes available.
pub const NEVER_READY: &str = "registry.invalid/never-ready";

pub(crate) async fn mark_available(client: Client) {
    // After any failure, starting over lists everything, so no Deployment is missed.
    loop {
        let all = Api::<Deployment>::all(client.clone());
        let mut deployments = pin!(watcher(all, watcher::Config::default()).applied_objects());
        while let Some(Ok(deployment)) = deployments.next().await {
            let Some(status) = rolled_out(&deployment) else { continue };
            let api =
                Api::<Deployment>::namespaced(client.clone(), &deployment.namespace().unwrap_or_default());
            match api
                .patch_status(&deployment.name_any(), &PatchParams::default(), &Patch::Merge(status))
                .await
            {
                Err(kube::Error::Api(refusal)) if matches!(refusal.code, 404 | 409) => {}
                Err(_) => break,
                Ok(_) => {}
            }
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// The status that a new generation ends up with. A test may overwrite it, until the next generation.
fn rolled_out(deployment: &Deployment) -> Option<Value> {
    let generation = deployment.metadata.generation;
    if deployment.status.as_ref().is_some_and(|status| status.observed_generation == generation) {
        return None;
    }
    let spec = deployment.spec.as_ref()?;
    let containers = &spec.template.spec.as_ref()?.containers;
    let stuck = containers.iter().any(|container| container.image.as_deref() == Some(NEVER_READY));
    let wanted = spec.replicas.unwrap_or(1);
    let (ready, available, why, progress) = if stuck {
        (0, "False", "MinimumReplicasUnavailable", "ReplicaSetUpdated")
    } else {
        (wanted, "True", "MinimumReplicasAvailable", "NewReplicaSetAvailable")
    };
    let status = json!({
        "observedGeneration": generation,
        "replicas": wanted,
        "updatedReplicas": wanted,
        "readyReplicas": ready,
        "availableReplicas": ready,
        "conditions": [
            {"type": "Available", "status": available, "reason": why},
            {"type": "Progressing", "status": "True", "reason": progress},
        ],
    });
    Some(json!({"metadata": {"resourceVersion": deployment.resource_version()}, "status": status}))
}
