//! Describes an upgrade that is held back, with the permissions that it would add.

use kube::ResourceExt;
use olm_api::extension::AvailableUpgrade;
use olm_resolve::{Plan, Release};

use super::config::Config;
use super::{Stop, Subject, bundles, fetch};

/// The last comparison: what was compared, and the result.
#[derive(Default)]
pub struct Memory(Option<(Compared, Vec<String>)>);

/// The inputs of the offer, and the UID of the installed revision.
type Compared = (String, Option<String>);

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
    let compared =
        (bundles::inputs(subject, release, config), subject.family().installed().and_then(|set| set.uid()));
    let added_permissions = match memory.0.take().filter(|(last, _)| *last == compared) {
        Some((_, added)) => added,
        None => added_permissions(subject, release, config).await.map_err(|stop| stop.about(release))?,
    };
    memory.0 = Some((compared, added_permissions.clone()));
    let (name, version) = (release.name.clone(), release.version.to_string());
    Ok(Some(AvailableUpgrade { name, version, added_permissions, message: offer.hold.to_string() }))
}

async fn added_permissions(
    subject: &Subject<'_>,
    release: &Release,
    config: &Config,
) -> Result<Vec<String>, Stop> {
    let installed = match subject.family().installed() {
        Some(set) => bundles::objects_of(subject.context, set).await?,
        None => Vec::new(),
    };
    let offered = bundles::render(subject, release, config, fetch::release(subject, release).await?).await?;
    Ok(olm_bundle::permissions::added(installed.iter().map(|o| &**o), offered.objects.iter().map(|o| &**o)))
}
