//! An extension's workloads, their pods, and what those have written.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::{AsyncBufReadExt, AsyncReadExt, Stream, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use kube::{Api, ResourceExt};
use olm_api::ClusterExtension;
use olm_bundle::fields::{items, name, text};
use olm_cluster::{Error, Kind, List, Target};
use olm_plan::readiness;
use serde_json::Value;

use super::{State, owned_by};
use crate::connection::Connection;

/// Each kind's group, name and plural.
const WORKLOADS: [(&str, &str, &str); 4] = [
    ("apps", "Deployment", "deployments"),
    ("apps", "StatefulSet", "statefulsets"),
    ("apps", "DaemonSet", "daemonsets"),
    ("batch", "Job", "jobs"),
];
/// A longer line is broken up.
const LINE_BYTES: u64 = 1 << 20;
const LAST_LINES: i64 = 10;
/// Of how many containers the last lines are shown.
const EXAMPLES: usize = 3;

/// The workloads of an extension or, for a user who may not list them everywhere, those in its namespace.
pub async fn workloads(
    cluster: &Connection,
    extension: &ClusterExtension,
) -> Result<Vec<(Target, Value)>, Error> {
    let mut all = Vec::new();
    for (group, name, plural) in WORKLOADS {
        let (group, name, plural) = (group.into(), name.into(), plural.into());
        let kind = Arc::new(Kind { group, name, plural, version: "v1".into(), namespaced: true });
        let list = List::of(&kind).labelled(owned_by(&extension.name_any()));
        let found = match list.clone().all(&cluster.reader).await {
            Err(error) if error.is_forbidden() => {
                list.within(&extension.spec.namespace).all(&cluster.reader).await
            }
            found => found,
        };
        let found = match found {
            Err(error) if error.is_forbidden() && kind.name != "Deployment" => continue,
            found => found?,
        };
        all.extend(found.into_iter().map(|object| (kind.locate(&object), object)));
    }
    Ok(all)
}

/// The pods of those workloads.
pub async fn pods(cluster: &Connection, extension: &ClusterExtension) -> Result<Vec<Value>, Error> {
    let mut all = Vec::new();
    for (_, workload) in workloads(cluster, extension).await? {
        all.extend(readiness::pods_of(&workload, &cluster.reader).await?);
    }
    Ok(all)
}

/// One run of a container. The kubelet keeps the log of the present one, and of the one before.
#[derive(Clone, Debug)]
pub struct Run {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    /// Differs for each run.
    pub id: String,
    pub is_previous: bool,
    /// Whether the container is neither ready nor done.
    pub is_troubled: bool,
}

impl Run {
    /// The runs of a pod's containers that have begun, the earlier one of each first.
    pub fn all(pod: &Value) -> Vec<Self> {
        let status = &pod["status"];
        let containers =
            items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
        let runs = containers.flat_map(|container| {
            let (state, before) = (&container["state"], &container["lastState"]["terminated"]);
            let run = |is_previous, id: &Value| Self {
                namespace: text(&pod["metadata"]["namespace"]).into(),
                pod: name(pod).into(),
                container: text(&container["name"]).into(),
                id: text(id).into(),
                is_previous,
                is_troubled: container["ready"] != true && state["terminated"]["exitCode"] != 0,
            };
            // While a container waits to restart, the kubelet gives its last run as the present one too.
            let has_begun = state["waiting"].is_null();
            let earlier = before.is_object().then(|| run(has_begun, &before["containerID"]));
            earlier.into_iter().chain(has_begun.then(|| run(false, &container["containerID"])))
        });
        runs.collect()
    }

    /// `pod/container`.
    pub fn title(&self) -> String {
        format!("{}/{}{}", self.pod, self.container, if self.is_previous { " (previous)" } else { "" })
    }

    pub async fn lines(
        &self,
        cluster: &Connection,
        params: &LogParams,
    ) -> Result<impl Stream<Item = std::io::Result<String>> + use<>> {
        let params = LogParams {
            container: Some(self.container.clone()),
            previous: self.is_previous,
            follow: params.follow && !self.is_previous,
            ..params.clone()
        };
        let api = Api::<Pod>::namespaced(cluster.client.clone(), &self.namespace);
        let log = api
            .log_stream(&self.pod, &params)
            .await
            .with_context(|| format!("the log of {}", self.title()))?;
        Ok(stream::try_unfold(Box::pin(log), async |mut log| {
            let mut line = Vec::new();
            let read = (&mut log).take(LINE_BYTES).read_until(b'\n', &mut line).await?;
            Ok((read > 0)
                .then(|| (String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).to_owned(), log)))
        }))
    }

    /// Its last lines.
    pub async fn tail(&self, cluster: &Connection, count: i64) -> Result<Vec<String>> {
        let params = LogParams { tail_lines: Some(count), ..LogParams::default() };
        Ok(futures::TryStreamExt::try_collect(self.lines(cluster, &params).await?).await?)
    }
}

/// The last lines of a few troubled containers of an extension, or of the dependencies that it waits for. What the
/// user may not read is passed over.
pub async fn last_lines(cluster: &Connection, name: &str) -> Vec<(Run, Vec<String>)> {
    let mut all = super::list(cluster, "").await.unwrap_or_default();
    let (mut names, mut found) = (vec![name.to_owned()], Vec::new());
    while let Some(name) = names.pop() {
        let Some(state) = all.extract_if(.., |it| it.name_any() == name).next().map(State::from) else {
            continue;
        };
        let status = state.resource.status.iter().filter(|_| !state.ready);
        names.extend(status.flat_map(|it| &it.dependencies).map(|it| it.name.clone()));
        for pod in pods(cluster, &state.resource).await.unwrap_or_default() {
            // The run that ended tells why.
            let troubled = Run::all(&pod).into_iter().find(|run| run.is_troubled);
            if let Some(run) = troubled.filter(|_| found.len() < EXAMPLES)
                && let Ok(lines) = run.tail(cluster, LAST_LINES).await
            {
                found.push((run, lines));
            }
        }
    }
    found
}
