//! The operator's Deployments.

use serde_json::json;

use super::{Install, certificates, object};
use crate::Object;
use crate::config::Watch;
use crate::csv::Deployment;
use crate::fields::{map_at, set};

pub(super) fn generate(install: &Install) -> Vec<Object> {
    install.csv.spec.install.spec.deployments.iter().map(|it| deployment(install, it)).collect()
}

fn deployment(install: &Install, wanted: &Deployment) -> Object {
    let mut spec = wanted.spec.clone();
    set(&mut spec, &[], "revisionHistoryLimit", 1);

    // Operators read these through the downward API, `olm.targetNamespaces` above all.
    let annotations = map_at(&mut spec, &["template", "metadata", "annotations"]);
    for (key, value) in &install.csv.metadata.annotations {
        annotations.entry(key).or_insert_with(|| value.as_str().into());
    }
    let targets = match install.config.watch {
        Watch::Selected(..) => install.namespace.to_owned(),
        _ => install.config.watch.namespaces().join(","),
    };
    annotations.insert("olm.targetNamespaces".into(), targets.into());
    annotations.insert("olm.operatorNamespace".into(), install.namespace.into());

    if let Some(server) = install.servers.get(&wanted.name)
        && let Some(pod) = spec.pointer_mut("/template/spec")
    {
        certificates::mount(pod, &server.certificate);
    }
    let mut deployment =
        object("apps/v1", "Deployment", Some(install.namespace), &wanted.name, json!({"spec": spec}));
    for (key, value) in &wanted.label {
        deployment.label(key, value);
    }
    install.follow_selector(&mut deployment);
    deployment
}
