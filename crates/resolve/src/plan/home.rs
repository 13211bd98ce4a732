//! The catalog that an installed extension stays with.
//!
//! Two catalogs may list different publishers' builds under one package name. So nothing that happens to catalogs
//! moves an extension from one to another: not a priority, a deprecation, a new label or a deletion. Only its own
//! spec does, by a selector that is changed to leave the catalog out, or by `approvedCatalog`.

use std::sync::Arc;

use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use olm_api::{ClusterCatalog, keys};

use super::catalogs::Found;
use crate::release::short_digest;
use crate::{Member, Package, Release};

/// The name of the one catalog that the extension may take bundles from. `None` leaves the choice open.
pub(super) fn home<'a>(
    member: &'a Member,
    found: &Found<'a, &'a Package>,
    catalogs: &[Arc<ClusterCatalog>],
) -> Option<&'a str> {
    member.filter()?;
    let (catalog, selector) = match member.current() {
        Some(current) => (origin(current, found)?, current.selector.as_deref()),
        // After a restore from backup, the extension's annotations are all that is left of its revisions.
        None => (
            member.annotation(keys::INSTALLED_VERSION).and(member.annotation(keys::INSTALLED_CATALOG))?,
            None,
        ),
    };
    let approved = member.spec().upgrade.as_ref().and_then(|upgrade| upgrade.approved_catalog.as_deref());
    let approved = approved.filter(|&approved| found.hits.iter().any(|(source, _)| source.name == approved));
    approved.or((!is_deselected(member, catalog, selector, catalogs)).then_some(catalog))
}

/// The release with the extension's present selector on record, so that a later change to it can be told.
pub(super) fn with_selector(
    release: &Arc<Release>,
    member: &Member,
    catalogs: &[Arc<ClusterCatalog>],
) -> Arc<Release> {
    match release.catalog.as_deref().filter(|_| member.filter().is_some()) {
        // A change of selector must stay visible until the move that it allows has been made.
        Some(catalog) if !is_deselected(member, catalog, release.selector.as_deref(), catalogs) => {
            Arc::new(Release { selector: Some(selector_digest(member)), ..Release::clone(release) })
        }
        _ => release.clone(),
    }
}

/// Upstream's revisions don't record a catalog, so theirs is the first that lists the very same image.
fn origin<'a>(release: &'a Release, found: &Found<'a, &'a Package>) -> Option<&'a str> {
    let lists =
        |package: &Package| release.source.is_none() && package.releases().any(|it| it.same_bundle(release));
    let listing = || found.hits.iter().find(|(_, package)| lists(package)).map(|(source, _)| source.name);
    release.catalog.as_deref().or_else(listing)
}

/// Whether the selector has changed from the `recorded` one, and doesn't match the catalog.
fn is_deselected(
    member: &Member,
    catalog: &str,
    recorded: Option<&str>,
    catalogs: &[Arc<ClusterCatalog>],
) -> bool {
    let selector = member.filter().and_then(|filter| filter.selector.clone()).unwrap_or_default();
    let Ok(selector) = Selector::try_from(selector) else { return false };
    let catalog = catalogs.iter().find(|it| it.metadata.name.as_deref() == Some(catalog));
    let matches = catalog.map(|catalog| selector.matches(catalog.labels()));
    match recorded {
        Some(recorded) => recorded != selector_digest(member) && matches != Some(true),
        // Without a record, only a catalog that is still there can show that the selector has left it.
        None => matches == Some(false),
    }
}

fn selector_digest(member: &Member) -> String {
    let selector = member.filter().and_then(|filter| filter.selector.clone()).unwrap_or_default();
    short_digest(&serde_json::json!(selector).to_string())
}
