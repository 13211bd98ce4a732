//! `deploymentConfig`: checked against Kubernetes' types, and merged into Deployments as OLM v0 does.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, EnvFromSource, EnvVar, ResourceRequirements, Toleration, Volume, VolumeMount,
};
use serde::Deserialize;
use serde_json::Value;

use super::{Problem, missing_field, unknown_field};
use crate::conform::Fit;
use crate::fields::{entries, is_empty, items, items_mut, list_at, map_at, set, take, text};
use crate::load::distinct_pod;

/// What the configuration must look like. It is merged as JSON, so that nothing is added to it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Shape {
    affinity: Affinity,
    annotations: BTreeMap<String, String>,
    env: Vec<EnvVar>,
    env_from: Vec<EnvFromSource>,
    node_selector: BTreeMap<String, String>,
    resources: ResourceRequirements,
    tolerations: Vec<Toleration>,
    volume_mounts: Vec<VolumeMount>,
    volumes: Vec<Volume>,
}

const REQUIRED: [(&str, &str); 4] =
    [("env", "name"), ("volumes", "name"), ("volumeMounts", "name"), ("volumeMounts", "mountPath")];

/// Changes to every Deployment of a bundle.
pub(crate) struct DeploymentConfig(Value);

impl DeploymentConfig {
    pub(super) fn parse(config: Option<&Value>, problems: &mut Vec<Problem>) -> Self {
        let mut config = config.cloned().unwrap_or_default();
        let mut fit = Fit::default();
        fit.conform::<Shape>("deploymentConfig", &mut config);
        problems.extend(fit.unknown.iter().chain(&fit.miscased).map(|field| unknown_field(field)));
        problems.extend(fit.mismatches.iter().chain(&fit.unquoted).map(|it| it.to_string().into()));
        for (list, key) in REQUIRED {
            let lacking =
                items(&config[list]).iter().enumerate().filter(|(_, item)| text(&item[key]).is_empty());
            problems.extend(
                lacking.map(|(at, _)| missing_field(&format!("deploymentConfig.{list}[{at}].{key}"))),
            );
        }
        Self(config)
    }

    pub fn apply(&self, deployment: &mut Value) {
        let config = &self.0;
        for (key, value) in entries(&config["annotations"]) {
            for path in [&["metadata", "annotations"][..], &["spec", "template", "metadata", "annotations"]] {
                map_at(deployment, path).entry(key).or_insert_with(|| value.clone());
            }
        }
        let Some(pod) = deployment.pointer_mut("/spec/template/spec") else { return };
        self.replace_by_name(pod, "volumes");
        self.append_new(pod, "tolerations");
        self.replace_whole(pod, "nodeSelector");
        self.merge_affinity(pod);
        for container in items_mut(pod, "/containers") {
            self.replace_by_name(container, "env");
            self.replace_by_name(container, "volumeMounts");
            self.append_new(container, "envFrom");
            self.replace_whole(container, "resources");
        }
        // A new mount may have taken the path of one of the bundle's.
        distinct_pod(pod);
    }

    fn replace_by_name(&self, target: &mut Value, key: &str) {
        let wanted = items(&self.0[key]);
        if wanted.is_empty() {
            return;
        }
        let list = list_at(target, key);
        // Each of the bundle's items is replaced once, so that one volume can be mounted at several paths.
        let mut replaceable: Vec<usize> = (0..list.len()).collect();
        for item in wanted {
            match replaceable.iter().position(|&at| list[at]["name"] == item["name"]) {
                Some(found) => list[replaceable.remove(found)] = item.clone(),
                None => list.push(item.clone()),
            }
        }
    }

    fn append_new(&self, target: &mut Value, key: &str) {
        for item in items(&self.0[key]) {
            let list = list_at(target, key);
            if !list.contains(item) {
                list.push(item.clone());
            }
        }
    }

    fn replace_whole(&self, target: &mut Value, key: &str) {
        if let Some(value) = self.0.get(key) {
            set(target, &[], key, value.clone());
        }
    }

    fn merge_affinity(&self, pod: &mut Value) {
        let Some(wanted) = self.0.get("affinity") else { return };
        let mut affinity = take(pod, "affinity").filter(|_| !is_empty(wanted)).unwrap_or_default();
        for (kind, terms) in entries(wanted) {
            let has_terms =
                entries(terms).any(|(_, it)| !is_empty(it.get("nodeSelectorTerms").unwrap_or(it)));
            if has_terms {
                set(&mut affinity, &[], kind, terms.clone());
            } else {
                take(&mut affinity, kind);
            }
        }
        if !is_empty(&affinity) {
            set(pod, &[], "affinity", affinity);
        }
    }
}
