//! The one place where an outcome becomes a status.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use olm_api::{
    ClusterCatalog,
    catalog::ClusterCatalogStatus,
    conditions::{Editor, PROGRESSING, Readiness, SERVING},
};

use crate::{exposure::Address, failure::Failure, store::Catalog};

/// How far the work on a catalog has come.
pub enum Report {
    /// It has only begun.
    Nothing,
    /// It is taking a while.
    Unpacking,
    Serving(Arc<Catalog>),
    Failed(Failure),
    Withdrawn,
}

/// The status that `catalog` should have, or none if the report adds nothing to it.
pub fn summarise(
    catalog: &ClusterCatalog,
    report: &Report,
    external_address: &str,
    exposure: Option<&[Address]>,
) -> Option<ClusterCatalogStatus> {
    let generation = catalog.metadata.generation;
    let mut status = catalog.status.clone().unwrap_or_default();
    let already_observed = Some(status.observed_generation) == generation;
    status.observed_generation = generation.unwrap_or_default();
    let mut conditions = Editor::new(&mut status.conditions, generation);
    match report {
        Report::Nothing => return None,
        // A poll or a retry says nothing until it ends.
        Report::Unpacking if already_observed => return None,
        Report::Unpacking => {
            conditions.set_readiness(
                Readiness::Reconciling,
                "Unpacking",
                "Pulling and unpacking the catalog",
            );
        }
        Report::Failed(Failure::Blocked(why)) => {
            conditions.set(PROGRESSING, false, "Blocked", why);
            conditions.set_readiness(Readiness::Stalled, "Blocked", why);
        }
        Report::Failed(Failure::Invalid(why) | Failure::Transient(why)) => {
            conditions.set(PROGRESSING, true, "Retrying", why);
            conditions.set_readiness(Readiness::Reconciling, "Retrying", why);
        }
        Report::Failed(Failure::Withheld(why)) => {
            conditions.set(PROGRESSING, true, "Retrying", why);
            conditions.set(SERVING, false, "Unavailable", why);
            conditions.set_readiness(Readiness::Reconciling, "Retrying", why);
            status = without_content(status);
        }
        Report::Serving(served) => {
            conditions.set(
                PROGRESSING,
                true,
                "Succeeded",
                "Successfully unpacked and stored content from resolved source",
            );
            conditions.set(SERVING, true, "Available", "Serving desired content from resolved source");
            conditions.set_readiness(
                Readiness::Ready,
                "Succeeded",
                "The content that the spec names is served",
            );
            let name = catalog.metadata.name.as_deref().unwrap_or_default();
            describe(&mut status, served, format!("https://{external_address}/catalogs/{name}"));
        }
        Report::Withdrawn => {
            if catalog.metadata.deletion_timestamp.is_some() {
                let why = "The catalog is being deleted";
                conditions.set(SERVING, false, "Unavailable", why);
                conditions.set_readiness(Readiness::Reconciling, "Deleting", why);
            } else {
                let why = "Catalog availability mode is set to Unavailable";
                conditions.set(PROGRESSING, true, "Succeeded", why);
                conditions.set(SERVING, false, "UserSpecifiedUnavailable", why);
                conditions.set_readiness(Readiness::Ready, "UserSpecifiedUnavailable", why);
            }
            status = without_content(status);
        }
    }
    // Until the addresses have been found out, those that an earlier leader wrote stand.
    if let (Some(urls), Some(addresses), Some(name)) = (&mut status.urls, exposure, &catalog.metadata.name) {
        urls.external = addresses.iter().map(|address| address.url(name)).collect();
    }
    Some(status).filter(|status| Some(status) != catalog.status.as_ref())
}

fn without_content(status: ClusterCatalogStatus) -> ClusterCatalogStatus {
    let ClusterCatalogStatus { observed_generation, conditions, .. } = status;
    ClusterCatalogStatus { observed_generation, conditions, ..Default::default() }
}

fn describe(status: &mut ClusterCatalogStatus, served: &Catalog, base: String) {
    status.resolved_source = Some(crate::source::to_status(&served.origin));
    status.urls.get_or_insert_default().base = base;
    status.last_unpacked = served.origin.unpacked.try_into().ok().map(Time);
    status.content_digest = Some(served.content.digest().to_string());
    status.packages = served.content.index().packages().count().try_into().ok();
}
