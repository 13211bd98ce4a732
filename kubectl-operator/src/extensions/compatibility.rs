//! Which extensions stand in the way of a Kubernetes upgrade, and which release clears it.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use kube::ResourceExt;
use olm_bundle::Object;
use olm_resolve::{Member, Release};
use serde::Serialize;

use crate::connection::{Connection, explain};
use crate::planning::Planner;
use crate::removed_apis::Removal;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Incompatibility {
    pub extension: String,
    pub version: String,
    pub problems: Vec<String>,
    /// The oldest newer release of its catalog that has none.
    pub fixed_in: Option<String>,
    /// Why the search for such a release failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search_error: Option<String>,
}

fn is_gone(api_version: &str, kind: &str, target: &semver::Version) -> bool {
    Removal::of_kind(api_version, kind)
        .is_some_and(|removal| (1, removal.minor) <= (target.major, target.minor))
}

fn problems(release: &Release, objects: &[Object], future: &olm_resolve::Platform) -> Vec<String> {
    let declared =
        release.objection(future).map(|words| words.replace("the cluster runs", "the cluster would run"));
    let removed = objects.iter().filter(|it| is_gone(it.api_version(), it.kind(), &future.kubernetes));
    let removed = removed
        .map(|it| format!("has {} {} in {}, which is removed", it.kind(), it.name(), it.api_version()));
    declared.into_iter().chain(removed).collect()
}

pub async fn incompatibilities(
    cluster: &Connection,
    target: &semver::Version,
    planner: &Planner,
) -> Result<Vec<Incompatibility>> {
    let mut future = olm_resolve::Platform { kubernetes: target.clone(), ..planner.seen.apis.platform() };
    Arc::make_mut(&mut future.apis).retain(|api, _| {
        let (group, version, kind) = api.parts();
        !is_gone(format!("{group}/{version}").trim_start_matches('/'), kind, target)
    });
    let mut findings = Vec::new();
    for (name, member) in planner.seen.members.iter() {
        let Some(release) = &member.installed else { continue };
        let problems = problems(release, &planner.installed_objects(name).await?, &future);
        if !problems.is_empty() {
            let fix = first_fit(cluster, member, release, &future, planner).await;
            findings.push(Incompatibility {
                extension: name.clone(),
                version: release.version.to_string(),
                problems,
                search_error: fix.as_ref().err().map(explain),
                fixed_in: fix.unwrap_or_default(),
            });
        }
    }
    Ok(findings)
}

async fn first_fit(
    cluster: &Connection,
    member: &Member,
    installed: &Release,
    future: &olm_resolve::Platform,
    planner: &Planner,
) -> Result<Option<String>> {
    let Some(catalog) = planner.seen.catalogs.iter().find(|it| it.metadata.name == installed.catalog) else {
        return Ok(None);
    };
    let Some(package) = cluster.catalogd.outline(catalog, &installed.package).await? else {
        return Ok(None);
    };
    let package = olm_resolve::Package::new(&catalog.name_any(), &package);
    let newer =
        package.releases().filter(|it| it.version > installed.version && it.objection(future).is_none());
    for release in newer.sorted_by_key(|it| &it.version) {
        let objects = planner.render(&member.extension, release).await?;
        if problems(release, &objects, future).is_empty() {
            return Ok(Some(release.version.to_string()));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_is_a_problem_from_the_release_that_removes_its_api() -> Result<()> {
        let release =
            serde_json::from_value(json!({"package": "p", "name": "p", "version": "1.0.0", "image": "i"}))?;
        let objects =
            [json!({"apiVersion": "batch/v1beta1", "kind": "CronJob", "metadata": {"name": "sweep"}}).into()];
        let at = |minor| {
            let (kubernetes, now) = (semver::Version::new(1, minor, 0), jiff::Timestamp::UNIX_EPOCH);
            problems(
                &release,
                &objects,
                &olm_resolve::Platform { kubernetes, openshift: None, apis: Arc::default(), now },
            )
        };
        assert!(at(24).is_empty());
        assert_eq!(at(25), ["has CronJob sweep in batch/v1beta1, which is removed"]);
        Ok(())
    }
}
