//! Works out the spec that takes an extension to another version.

use anyhow::{Context, Result, bail, ensure};
use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::extension::{Approval, CatalogFilter, UpgradeConstraintPolicy as Policy};
use olm_resolve::{Hold, SpecRange, Version};

use crate::planning::{Planner, Report};

/// A changed extension, to be [written](super::replace_spec).
#[derive(Clone, Debug)]
pub struct Move {
    pub extension: ClusterExtension,
    /// Where it ends, or empty if that is left to the controller.
    pub version: String,
    /// What the user might expect of it, and it doesn't do.
    pub caveats: Vec<String>,
}

impl Move {
    pub fn new(extension: ClusterExtension, version: String) -> Self {
        Self { extension, version, caveats: Vec::new() }
    }

    /// What the controller would make of it.
    pub async fn report(&self, planner: &Planner) -> Result<Report> {
        let mut report =
            planner.report(&self.extension, Some(self.version.as_str()).filter(|it| !it.is_empty())).await?;
        report.notes.extend(self.caveats.iter().cloned());
        Ok(report)
    }
}

fn filter(extension: &mut ClusterExtension) -> Result<&mut CatalogFilter> {
    let name = extension.name_any();
    extension
        .spec
        .source
        .catalog
        .as_mut()
        .with_context(|| format!("{name} does not come from a catalog: change its spec.source"))
}

/// Lets the extension cross several edges, and return to a retained revision.
pub(super) fn allow_paths(filter: &mut CatalogFilter) {
    if filter.upgrade_constraint_policy == Policy::CatalogProvided {
        filter.upgrade_constraint_policy = Policy::CatalogPath;
    }
}

/// To the newest version that the catalog's edges lead to, within `version` and `channels` if they are
/// given. Without `version` a range stays as it is, and a pin moves. The move is approved in advance.
pub async fn upgrade(
    planner: &Planner,
    current: &ClusterExtension,
    version: Option<&str>,
    channels: &[String],
) -> Result<Move> {
    version.map(str::parse::<SpecRange>).transpose()?;
    let mut extension = current.clone();
    let wanted = filter(&mut extension)?;
    let moves_pin = version.is_none()
        && wanted
            .version
            .as_ref()
            .is_some_and(|it| it.trim_start_matches(['=', 'v']).parse::<Version>().is_ok());
    if version.is_some() || moves_pin {
        wanted.version = version.map(str::to_owned);
    }
    if !channels.is_empty() {
        wanted.channels = channels.to_vec();
    }
    let mut trial = extension.clone();
    allow_paths(filter(&mut trial)?);
    let decision = planner.destination(&trial).await?;
    let installed = planner.seen.members.get(&current.name_any()).and_then(|it| it.installed.as_ref());
    let stays = installed.is_some_and(|installed| installed.version == decision.release.version);
    let is_held = |hold: &Hold| stays && !matches!(hold, Hold::Cleared | Hold::Catalog(_));
    if let Some(offer) = decision.offer.as_ref().filter(|offer| is_held(&offer.hold)) {
        bail!("{} is held back: {}", offer.release, offer.hold);
    }
    let target = decision.path.last().cloned().unwrap_or_else(|| decision.release.version.to_string());
    let goes_back = installed.is_some_and(|installed| installed.version > decision.release.version);
    if decision.path.len() > 1 || goes_back {
        extension = trial;
    }
    if moves_pin && stays {
        filter(&mut extension)?.version =
            current.spec.source.catalog.as_ref().and_then(|it| it.version.clone());
    } else if moves_pin {
        filter(&mut extension)?.version = Some(target.clone());
    }
    if let Some(upgrade) =
        extension.spec.upgrade.as_mut().filter(|it| !stays && it.approval != Approval::Automatic)
    {
        upgrade.approved_version = Some(target.clone());
    }
    Ok(Move::new(extension, target))
}

/// Approves the upgrade on offer. `version` makes sure that it is still the one that the user looked at.
pub fn approval(current: &ClusterExtension, version: Option<&str>) -> Result<Move> {
    let name = current.name_any();
    let offer = current.status.as_ref().and_then(|status| status.available_upgrade.as_ref());
    let offered = offer.with_context(|| format!("{name} has no upgrade waiting"))?.version.clone();
    if let Some(version) = version {
        ensure!(
            version.trim_start_matches('v') == offered,
            "the upgrade on offer for {name} is {offered}, not {version}"
        );
    }
    let mut extension = current.clone();
    let upgrade = extension.spec.upgrade.get_or_insert_default();
    upgrade.approved_version = Some(offered.clone());
    if let Some(catalog) = offer.and_then(|offer| offer.catalog.clone()) {
        upgrade.approved_catalog = Some(catalog);
    }
    Ok(Move::new(extension, offered))
}
