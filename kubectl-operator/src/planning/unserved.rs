//! Resolves against a catalog that the cluster doesn't have yet, by reading its image on this machine.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kube::ResourceExt;
use olm_api::ClusterCatalog;
use olm_api::conditions::{Editor, SERVING};
use olm_fbc::{Bundle, Package};
use olm_resolve::{Answer, Api, Fetched, Query, Request, Resolution, Step, Trait, World};

use super::Planner;
use crate::author::catalog::Source;
use crate::connection::Connection;

/// A catalog's packages, by name.
#[derive(Clone)]
pub struct UnservedCatalog {
    resource: ClusterCatalog,
    pub packages: std::sync::Arc<BTreeMap<String, Package>>,
}

impl UnservedCatalog {
    pub async fn pull(cluster: &Connection, catalog: &ClusterCatalog) -> Result<Self> {
        let image = catalog.spec.source.image.as_ref().context("its source is not an image")?;
        let content = Source::Image(image.ref_.parse()?).open(cluster.registries().await?).await?;
        let outline = tokio::task::block_in_place(|| content.outline())?;
        let mut resource = catalog.clone();
        let conditions = &mut resource.status.get_or_insert_default().conditions;
        Editor::new(conditions, None).set(SERVING, true, "Available", "");
        let packages = outline.packages().map(|package| (package.name.clone(), package));
        Ok(Self { resource, packages: BTreeMap::from_iter(packages).into() })
    }

    fn answer(&self, query: &Query) -> Answer {
        match query {
            Query::Package(name) => self.packages.get(name).map_or(Answer::Absent, |package| {
                Answer::Package(olm_resolve::Package::new(&self.resource.name_any(), package).into())
            }),
            Query::Providers(wanted) => {
                let providers =
                    self.packages.values().filter(|it| it.bundles.iter().any(|it| has(it, wanted)));
                Answer::Providers(providers.map(|package| package.name.clone()).collect())
            }
        }
    }
}

fn has(bundle: &Bundle, wanted: &Trait) -> bool {
    match wanted {
        Trait::Api(api) => bundle.provided_apis().is_ok_and(|all| all.iter().any(|it| Api::from(it) == *api)),
        Trait::Label(label) => bundle.labels().is_ok_and(|all| all.contains(label)),
        Trait::Property(kind) => bundle.properties.iter().any(|property| property.kind == *kind),
    }
}

impl Planner {
    /// Lets plans count on a catalog that is about to be added.
    pub fn assume_catalog(&mut self, catalog: UnservedCatalog) {
        self.seen.catalogs.push(catalog.resource.clone().into());
        self.unserved.insert(catalog.resource.name_any(), catalog);
    }

    pub(super) async fn resolve_with_unserved(&self, name: &str, world: &World<'_>) -> Resolution {
        let mut fetched = Fetched::new();
        loop {
            let requests = match olm_resolve::plan(name, world, &fetched) {
                Step::Done(resolution) => return *resolution,
                Step::Fetch(requests) => requests,
            };
            for request in requests {
                let answer = self.answer(&request).await;
                fetched.insert(request, answer.unwrap_or_else(|error| Answer::Down(error.to_string())));
            }
        }
    }

    async fn answer(&self, Request { catalog, query }: &Request) -> Result<Answer> {
        if let Some(unserved) = self.unserved.get(catalog) {
            return Ok(unserved.answer(query));
        }
        let served = self.seen.catalogs.iter().find(|it| it.name_any() == *catalog).context("it is gone")?;
        Ok(self.cluster.catalogd.answer(served, query).await?)
    }
}
