//! Finds packages in the cluster's catalogs.

mod description;
mod graph;
mod placement;

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::join_all;
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::ClusterCatalog;
use olm_catalog_client::Error;
use olm_fbc::Summary;
use serde::Serialize;

pub use self::description::{Description, about, describe};
pub use self::graph::{Channel, Edge, EdgeKind};
pub use self::placement::Suggestion;
use crate::catalogs;
use crate::catalogs::is_serving;
use crate::connection::Connection;

const PAGE: usize = 1000;

/// Which catalogs to look in. By default, all that are served.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub catalog: Option<String>,
    /// A label selector.
    pub selector: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Hit {
    pub catalog: String,
    #[serde(flatten)]
    pub summary: Summary,
    /// It is from an opt-in catalog, such as a model's copy, and an ordinary one has the package too.
    #[serde(skip)]
    pub is_repeat: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Hits {
    /// Best first, or by name without a search.
    pub packages: Vec<Hit>,
    /// A sentence for each catalog that couldn't be searched.
    pub warnings: Vec<String>,
}

/// The served catalogs in scope, highest priority first, and those that are opt-in last.
pub async fn served(cluster: &Connection, scope: &Scope) -> Result<Vec<ClusterCatalog>> {
    let mut catalogs = match &scope.catalog {
        Some(name) => vec![catalogs::get(cluster, name).await?],
        None => catalogs::list(cluster, &scope.selector).await?,
    };
    ensure!(
        scope.selector.is_empty() || !catalogs.is_empty(),
        "no catalog has the labels {}",
        scope.selector
    );
    ensure!(!catalogs.is_empty(), "the cluster has no catalog: add one with `kubectl operator catalog add`");
    let names = catalogs.iter().map(ResourceExt::name_any).join(", ");
    catalogs.retain(is_serving);
    ensure!(!catalogs.is_empty(), "not being served: {names}; `kubectl operator catalog list` says why");
    catalogs.sort_by_key(|catalog| (catalog.is_opt_in(), Reverse(catalog.spec.priority)));
    Ok(catalogs)
}

/// The packages that match every word of `text`. It fails only if no catalog answers.
pub async fn search(cluster: &Connection, text: &str, scope: &Scope) -> Result<Hits> {
    let catalogs = served(cluster, scope).await?;
    let answers = join_all(catalogs.iter().map(|catalog| summaries(cluster, catalog, text))).await;
    if let Some(Err(error)) = answers.first().filter(|_| answers.iter().all(Result::is_err)) {
        bail!("{error}");
    }
    let (mut hits, mut ordinary) = (Hits::default(), HashSet::new());
    for (catalog, answer) in catalogs.iter().zip(answers) {
        let (is_opt_in, catalog) = (catalog.is_opt_in(), catalog.name_any());
        match answer {
            Ok(found) => hits.packages.extend(found.into_iter().map(|summary| {
                if !is_opt_in {
                    ordinary.insert(summary.name.clone());
                }
                let is_repeat = is_opt_in && ordinary.contains(&summary.name);
                Hit { catalog: catalog.clone(), summary, is_repeat }
            })),
            Err(error) => hits.warnings.push(format!("catalog {catalog:?} was not searched: {error}")),
        }
    }
    hits.packages.sort_by_cached_key(|hit| {
        (Reverse(olm_fbc::search([&hit.summary], text).first().map(|it| it.score)), hit.summary.name.clone())
    });
    Ok(hits)
}

async fn summaries(
    cluster: &Connection,
    catalog: &ClusterCatalog,
    text: &str,
) -> Result<Vec<Summary>, Error> {
    let (mut found, mut next) = (Vec::new(), None);
    loop {
        let search = Some(text).filter(|text| !text.is_empty());
        let page = cluster.catalogd.packages(catalog, search, PAGE, next.as_deref()).await?;
        found.extend(page.packages);
        next = page.next;
        if next.is_none() {
            return Ok(found);
        }
    }
}

/// A package without its descriptions, from each catalog that has it, highest priority first. Never empty.
pub async fn find(
    cluster: &Connection,
    name: &str,
    scope: &Scope,
) -> Result<Vec<(ClusterCatalog, olm_fbc::Package)>> {
    let catalogs = served(cluster, scope).await?;
    let answers = join_all(catalogs.iter().map(|catalog| cluster.catalogd.outline(catalog, name))).await;
    let (mut found, mut failure) = (Vec::new(), None);
    for (catalog, answer) in catalogs.into_iter().zip(answers) {
        match answer.with_context(|| format!("catalog {:?}", catalog.name_any())) {
            Ok(package) => found.extend(package.map(|package| (catalog, package))),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    if !found.is_empty() {
        return Ok(found);
    }
    if let Some(error) = failure {
        return Err(error);
    }
    let known = search(cluster, "", scope).await?.packages.into_iter().map(|hit| hit.summary.name);
    Err(anyhow!("no catalog has a package {name:?}{}", suggestion(name, known)))
}

/// `; did you mean "kite"?`, or nothing if no name is close.
pub fn suggestion(typed: &str, names: impl IntoIterator<Item = String>) -> String {
    let typed = typed.to_lowercase();
    let distance = |name: &str| match strsim::damerau_levenshtein(&typed, name) {
        edits if edits <= (typed.len() / 3).max(1) => Some(edits),
        edits => (typed.len() > 2 && name.contains(&typed)).then_some(edits),
    };
    let near = names.into_iter().filter_map(|name| Some((distance(&name)?, name))).sorted().dedup();
    match near.take(3).map(|(_, name)| format!("{name:?}")).join(" or ") {
        near if near.is_empty() => near,
        near => format!("; did you mean {near}?"),
    }
}
