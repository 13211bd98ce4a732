//! Puts a ClusterServiceVersion together.

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::{Value, json};

use super::manifests::{Manifests, group};
use super::{Generate, losses, rbac, servers};
use crate::author::bundle::fields::{compact, entries, items, items_mut, map_at, name, remove, set, text};
use crate::author::bundle::validate::MODES;
use crate::terminal::note;

pub fn assemble(command: &Generate, manifests: &mut Manifests) -> Result<Value> {
    let mut bases = manifests.take(|it| it["kind"] == "ClusterServiceVersion");
    ensure!(bases.len() < 2, "the manifests hold {} ClusterServiceVersions; keep one", bases.len());
    let mut csv = bases.pop().unwrap_or_default();
    identify(command, &mut csv);

    let deployments = manifests.take(|it| it["kind"] == "Deployment" && group(it) == "apps");
    ensure!(
        !deployments.is_empty(),
        "the manifests hold no Deployment of apps/v1, so there is nothing to run"
    );
    let namespaces =
        deployments.iter().map(|it| text(&it["metadata"]["namespace"])).filter(|it| !it.is_empty());
    let namespaces: Vec<&str> = namespaces.unique().collect();
    ensure!(
        namespaces.len() < 2,
        "a bundle runs in one namespace, but the Deployments are in {}",
        namespaces.join(" and ")
    );
    let home = json!(rbac::home(manifests, &deployments));
    own_crds(manifests, &mut csv);
    rbac::absorb_auth_reader(manifests);
    losses::refuse(&[losses::of_webhooks(manifests), losses::of_namespaces(manifests, &home)].concat())?;

    let mut strategy = rbac::absorb(manifests, &deployments, &home);
    set(&mut strategy, &[], "deployments", Value::from_iter(deployments.iter().map(deployment)));
    set(&mut csv, &["spec"], "install", json!({"strategy": "deployment", "spec": strategy}));
    servers::absorb(manifests, &deployments, &mut csv)?;
    Ok(csv)
}

fn identify(command: &Generate, csv: &mut Value) {
    let Generate { package, version, .. } = command;
    set(csv, &[], "apiVersion", "operators.coreos.com/v1alpha1");
    set(csv, &[], "kind", "ClusterServiceVersion");
    set(csv, &["metadata"], "name", format!("{package}.v{version}"));
    remove(csv, "/metadata", "namespace");
    set(csv, &["spec"], "version", version.to_string());
    map_at(csv, &["spec"]).entry("displayName").or_insert_with(|| package.as_str().into());
    if let Some(earlier) = &command.replaces {
        set(csv, &["spec"], "replaces", format!("{package}.v{earlier}"));
    }
    let chosen = &command.install_modes;
    if !chosen.is_empty() || items(&csv["spec"]["installModes"]).is_empty() {
        let supported = |mode| {
            if chosen.is_empty() { mode == "AllNamespaces" } else { chosen.iter().any(|it| it == mode) }
        };
        let modes = MODES.map(|mode| json!({"type": mode, "supported": supported(mode)}));
        set(csv, &["spec"], "installModes", modes.to_vec());
    }
}

fn deployment(deployment: &Value) -> Value {
    for (key, _) in entries(&deployment["metadata"]["annotations"]) {
        note!(
            "warning: Deployment {} loses its annotation {key}; only those of its pods stay",
            name(deployment)
        );
    }
    let mut spec = deployment["spec"].clone();
    // By convention this variable says what to watch, and in a bundle the user chooses that.
    let watched = json!({"fieldRef": {"fieldPath": "metadata.annotations['olm.targetNamespaces']"}});
    for container in items_mut(&mut spec, "/template/spec/containers") {
        for variable in items_mut(container, "/env").iter_mut().filter(|it| it["name"] == "WATCH_NAMESPACE") {
            *variable = json!({"name": "WATCH_NAMESPACE", "valueFrom": watched});
        }
    }
    compact(json!({"name": name(deployment), "label": deployment["metadata"]["labels"], "spec": spec}))
}

/// Lists each served version of each CRD as owned, and turns the CRDs' objects into examples.
fn own_crds(manifests: &mut Manifests, csv: &mut Value) {
    let crds: Vec<Value> = manifests.of_kind("CustomResourceDefinition").cloned().collect();
    let mut owned = Vec::new();
    for crd in &crds {
        let versions =
            items(&crd["spec"]["versions"]).iter().filter(|it| it["served"] == true).map(|it| &it["name"]);
        let only = Some(&crd["spec"]["version"]).filter(|it| it.is_string());
        for version in only.into_iter().chain(versions).unique() {
            let mut described = items(&csv["spec"]["customresourcedefinitions"]["owned"]).iter();
            let described = described.find(|it| it["name"] == name(crd) && it["version"] == *version);
            let mut entry =
                described.cloned().unwrap_or_else(|| json!({"name": name(crd), "version": version}));
            set(&mut entry, &[], "kind", crd["spec"]["names"]["kind"].clone());
            owned.push(entry);
        }
    }
    set(csv, &["spec", "customresourcedefinitions"], "owned", owned);

    let defines = |crd: &Value, it: &Value| {
        crd["spec"]["group"] == group(it) && crd["spec"]["names"]["kind"] == it["kind"]
    };
    let mut examples = manifests.take(|object| crds.iter().any(|crd| defines(crd, object)));
    for example in &mut examples {
        remove(example, "/metadata", "namespace");
    }
    if !examples.is_empty() {
        set(csv, &["metadata", "annotations"], "alm-examples", format!("{:#}", Value::from(examples)));
    }
}
