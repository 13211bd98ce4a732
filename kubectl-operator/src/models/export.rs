//! Turns what a cluster runs into a model.

use std::collections::BTreeSet;

use anyhow::Result;
use kube::ResourceExt;
use olm_api::extension::ClusterExtensionSpec;
use olm_api::model::{ClusterExtensionModelSpec, ModelExtension};
use olm_api::{ClusterExtensionModel, keys};
use olm_resolve::Release;

use crate::connection::Connection;
use crate::planning::Planner;

/// The model, and a remark for each extension that it leaves out. Applied to the same cluster, it adopts the rest.
pub async fn export(
    cluster: &Connection,
    name: &str,
    keeps_ranges: bool,
) -> Result<(ClusterExtensionModel, Vec<String>)> {
    let (mut extensions, mut catalogs, mut remarks) = (Vec::new(), BTreeSet::new(), Vec::new());
    for (name, member) in Planner::new(cluster).await?.seen.members.iter() {
        match (member.extension.labels().get(keys::MODEL), &member.installed) {
            (Some(model), _) => remarks.push(format!("{name} is left out: it belongs to model {model}")),
            (None, None) => remarks.push(format!("{name} is left out: it is not installed")),
            (None, Some(release)) => {
                catalogs.extend(release.catalog.clone());
                if !member.is_automatic() {
                    let spec = as_it_runs(member.extension.spec.clone(), release, keeps_ranges);
                    extensions.push(ModelExtension { name: name.clone(), spec });
                }
            }
        }
    }
    let catalogs = catalogs.into_iter().collect();
    let spec = ClusterExtensionModelSpec { catalogs, extensions, adopt: true, ..Default::default() };
    Ok((ClusterExtensionModel::new(name, spec), remarks))
}

fn as_it_runs(mut spec: ClusterExtensionSpec, release: &Release, keeps_range: bool) -> ClusterExtensionSpec {
    if let Some(filter) = spec.source.catalog.as_mut().filter(|_| !keeps_range) {
        filter.version = Some(release.version.number().to_string());
    }
    let direct = spec.source.bundle.as_mut().or(spec.source.manifests.as_mut());
    if let Some(image) = direct.and_then(|direct| direct.image.as_mut()) {
        image.ref_.clone_from(&release.image);
    }
    // These belong to one moment on one cluster.
    spec.upgrade.iter_mut().for_each(|it| (it.approved_catalog, it.approved_settings) = (None, None));
    ClusterExtensionSpec { paused: false, service_account: None, ..spec }
}
