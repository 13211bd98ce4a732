//! Previews each operator as an extension, and skips those that the controller could not take over as they are.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_plan::Finding;
use olm_plan::fate::{Collision, Refusal};

use super::survey::Survey;
use super::{Conversion, Migrant, Skipped};
use crate::catalogs;
use crate::connection::{Connection, explain};
use crate::packages::{self, Scope};
use crate::planning::{Planner, Report, UnservedCatalog};

/// The kinds by which OLM v0 controls objects, until the migration releases them.
const V0_CONTROLLERS: [&str; 2] = ["ClusterServiceVersion", "OperatorCondition"];

/// Adds the new catalogs, and skips those that can't be loaded.
pub async fn add_catalogs(cluster: &Connection, conversion: &mut Conversion) -> Result<()> {
    for catalog in &conversion.catalogs {
        catalogs::add(cluster, catalog).await?;
    }
    for name in conversion.catalogs.iter().map(ResourceExt::name_any) {
        if let Err(error) = catalogs::until_loaded(cluster, &name).await {
            conversion.skipped.push(Skipped { object: format!("catalog {name}"), reason: explain(&error) });
            catalogs::remove(cluster, &name).await?;
        }
    }
    // An interrupted run may have left some loading.
    for name in conversion.migrants.iter().map(|it| &it.catalog).unique() {
        catalogs::until_loaded(cluster, name).await.ok();
    }
    Ok(())
}

/// For a dry run: pulls the new catalogs that operators come from to this machine, by name.
pub async fn read_catalogs(
    cluster: &Connection,
    conversion: &Conversion,
) -> HashMap<String, Result<UnservedCatalog>> {
    let mut read = HashMap::new();
    for catalog in &conversion.catalogs {
        if conversion.migrants.iter().any(|it| it.catalog == catalog.name_any()) {
            read.insert(catalog.name_any(), UnservedCatalog::pull(cluster, catalog).await);
        }
    }
    read
}

/// Writes nothing. `unserved` stands in for the catalogs that a dry run doesn't add. The cluster may reach one that
/// this machine can't, so its operators are noted as not checked, and are not skipped.
pub async fn vet(
    cluster: &Connection,
    survey: &mut Survey,
    unserved: &HashMap<String, Result<UnservedCatalog>>,
) -> Result<()> {
    let is_checked = |migrant: &Migrant| unserved.get(&migrant.catalog).is_none_or(Result::is_ok);
    for place in (0..survey.conversion.migrants.len()).rev() {
        let migrant = &mut survey.conversion.migrants[place];
        match unserved.get(&migrant.catalog).map(Result::as_ref).transpose() {
            Ok(catalog) => {
                if let Err(error) = name_channel(cluster, migrant, catalog).await {
                    survey.skip(place, explain(&error));
                }
            }
            Err(error) => {
                let words =
                    format!("{} is not checked against its catalog: {}", migrant.title(), explain(error));
                survey.conversion.notes.push(words);
            }
        }
    }
    while !survey.conversion.migrants.is_empty() {
        let mut planner = Planner::new(cluster).await?;
        unserved.values().flatten().for_each(|catalog| planner.assume_catalog(catalog.clone()));
        for migrant in &survey.conversion.migrants {
            planner.propose(&migrant.extension).await;
        }
        let before = survey.conversion.migrants.len();
        for place in (0..before).rev() {
            let migrant = &survey.conversion.migrants[place];
            if is_checked(migrant)
                && let Err(error) = rehearse(&planner, &migrant.extension).await
            {
                survey.skip(place, explain(&error));
            }
        }
        while survey.keep_what_stayers_need() {}
        // Whatever needed a skipped operator has to be checked again.
        if survey.conversion.migrants.len() == before {
            break;
        }
    }
    Ok(())
}

async fn name_channel(
    cluster: &Connection,
    migrant: &mut Migrant,
    unserved: Option<&UnservedCatalog>,
) -> Result<()> {
    if migrant.follows_default_channel()
        && let Some(filter) = &mut migrant.extension.spec.source.catalog
    {
        let (name, scope) =
            (&filter.package_name, Scope { catalog: Some(migrant.catalog.clone()), ..Scope::default() });
        let channel = match unserved.map(|catalog| catalog.packages.get(name)) {
            Some(package) => {
                package.with_context(|| format!("no catalog has a package {name:?}"))?.default_channel.clone()
            }
            None => packages::find(cluster, name, &scope).await?.remove(0).1.default_channel,
        };
        ensure!(!channel.is_empty(), "it names no channel, and its package has no default one");
        filter.channels.push(channel);
    }
    Ok(())
}

/// Once OLM v0 has let go there is no way back, so a check that can't be made counts against the operator.
async fn rehearse(planner: &Planner, extension: &ClusterExtension) -> Result<()> {
    let preview = olm_plan::preview(extension, &planner.snapshot(&extension.name_any()), planner).await?;
    if let Some(new) = preview.decision.create.first() {
        bail!("it needs {}, which is not being migrated", new.release.package);
    }
    let mut report = Report::default();
    preview
        .findings
        .all
        .into_iter()
        .filter(|it| !is_about_olm_v0(it))
        .for_each(|finding| report.add(finding));
    let crds =
        report.crd_findings.iter().filter(|it| it.blocks).map(|it| format!("CRD {}: {}", it.crd, it.message));
    let unchecked = report.not_checked.iter().map(|words| format!("cannot check {words}"));
    let obstacles = crds.chain(report.refusals).chain(unchecked).collect_vec();
    ensure!(obstacles.is_empty(), olm_bundle::summarize(obstacles, 500));
    Ok(())
}

fn is_about_olm_v0(finding: &Finding) -> bool {
    matches!(
        finding,
        Finding::Object { refusal: Refusal::Collision(Collision::Controller(kind, _)), .. }
            if V0_CONTROLLERS.contains(&kind.as_str())
    )
}
