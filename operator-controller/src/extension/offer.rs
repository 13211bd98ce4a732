//! Describes an upgrade that is held back, with the permissions that it would add.

use std::sync::Arc;

use itertools::Itertools;
use kube::ResourceExt;
use olm_api::extension::AvailableUpgrade;
use olm_resolve::{Plan, Release};

use super::config::Config;
use super::{Stop, Subject, bundles, fetch};

/// The last comparison: what was compared, and the result.
#[derive(Default)]
pub struct Memory(Option<(Compared, Vec<String>)>);

/// The inputs of each release on the way, and the UID of the installed revision.
type Compared = (Vec<String>, Option<String>);

/// An offer without added permissions can approve itself, so there is none until they are known.
pub async fn describe(
    subject: &Subject<'_>,
    plan: &Plan,
    config: &Config,
    memory: &mut Memory,
) -> Result<Option<AvailableUpgrade>, Stop> {
    let Some(offer) = &plan.offer else {
        memory.0 = None;
        return Ok(None);
    };
    let release = &offer.release;
    let stops: Vec<_> = offer.via.iter().chain([release]).collect();
    let compared = (
        stops.iter().map(|stop| bundles::inputs(subject, stop, config)).collect(),
        subject.family().installed().and_then(|set| set.uid()),
    );
    let added_permissions = match memory.0.take().filter(|(last, _)| *last == compared) {
        Some((_, added)) => added,
        None => added_permissions(subject, stops, config).await?,
    };
    memory.0 = Some((compared, added_permissions.clone()));
    let (name, version) = (release.name.clone(), release.version.to_string());
    let (catalog, message) = (offer.catalog.clone(), offer.hold.to_string());
    Ok(Some(AvailableUpgrade { name, version, catalog, added_permissions, message }))
}

async fn added_permissions(
    subject: &Subject<'_>,
    stops: Vec<&Arc<Release>>,
    config: &Config,
) -> Result<Vec<String>, Stop> {
    let installed = match subject.family().installed() {
        Some(set) => bundles::objects_of(subject.context, set).await?,
        None => Vec::new(),
    };
    let mut added = Vec::new();
    for release in stops.into_iter().rev() {
        let offered = async {
            bundles::render(subject, release, config, fetch::release(subject, release).await?).await
        };
        let offered = offered.await.map_err(|stop| stop.about(release))?.objects;
        added.extend(olm_bundle::permissions::added(
            installed.iter().map(|o| &**o),
            offered.iter().map(|o| &**o),
        ));
    }
    Ok(added.into_iter().unique().collect())
}
