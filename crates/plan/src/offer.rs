//! An upgrade that is held back, and the permissions that everything on the way to it would add.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::extension::{Approval, AvailableUpgrade, ClusterExtensionSpec, Upgrade};
use olm_bundle::{Bundle, InstallModes};
use olm_resolve::{Hold, Member, NewExtension, Offer, Release};

use crate::draft::objects_of;
use crate::{Configuration, Draft, Inputs, Reads, Snapshot, Stop, selection, source};

/// Longer paths than this are cut short. It guards against a catalog whose edges form a circle.
const LONGEST_PATH: usize = 256;

/// The permissions that an offered upgrade adds, and what they were worked out for.
#[derive(Debug)]
pub struct Comparison {
    /// The inputs of each release on the way, and the UID of the installed revision.
    compared: (Vec<String>, Option<String>),
    added: Vec<String>,
}

/// All that would be installed on the way to a version.
#[derive(Default)]
pub(crate) struct Itinerary {
    pub releases: Vec<Arc<Release>>,
    pub dependencies: Vec<NewExtension>,
}

/// `OnPermissionChange` approves an upgrade that adds no permissions. If a bundle can't be read, the list would be
/// empty too, so that is an error, and nothing is offered until it can.
pub(crate) async fn describe(
    offer: &Offer,
    extension: &ClusterExtension,
    configuration: &Configuration,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<(AvailableUpgrade, Arc<Comparison>), Stop> {
    let releases: Vec<_> = offer.via.iter().chain([&offer.release]).cloned().collect();
    let digests = releases.iter().map(|it| Inputs::new(it, &extension.spec, configuration, seen).digest());
    let compared = (digests.collect(), seen.family.history.installed().and_then(|it| it.uid()));
    let comparison = match seen.compared.clone().filter(|last| last.compared == compared) {
        Some(last) => last,
        None => {
            let way =
                itinerary(extension, &offer.release.version.to_string(), offer.catalog.as_ref(), seen, reads)
                    .await;
            let way = Itinerary { releases, ..way };
            let added = added_permissions(&way, None, &extension.spec, configuration, seen, reads).await?;
            Arc::new(Comparison { compared, added })
        }
    };
    let upgrade = AvailableUpgrade {
        name: offer.release.name.clone(),
        version: offer.release.version.to_string(),
        catalog: offer.catalog.clone(),
        added_permissions: comparison.added.clone(),
        approved: offer.hold == Hold::Cleared,
        message: offer.hold.to_string(),
    };
    Ok((upgrade, comparison))
}

/// Resolves again and again, as if `version` were approved and each step had rolled out. Requirements are resolved
/// one step at a time, so nothing else tells what the later steps need.
pub(crate) async fn itinerary(
    extension: &ClusterExtension,
    version: &str,
    catalog: Option<&String>,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Itinerary {
    let (name, mut way) = (extension.name_any(), Itinerary::default());
    let Some(known) = seen.members.get(&name) else { return way };
    let mut approved = ClusterExtension::clone(&known.extension);
    let approved_catalog =
        catalog.cloned().or(approved.spec.upgrade.take().and_then(|it| it.approved_catalog));
    let (approval, approved_version) = (Approval::Manual, Some(version.to_owned()));
    approved.spec.upgrade =
        Some(Upgrade { approval, approved_version, approved_catalog, ..Upgrade::default() });
    approved.spec.paused = false;
    let mut member = Member { extension: approved.into(), not_upgradeable: None, ..Member::clone(known) };
    let mut seen = seen.with_member(member.clone());
    while way.releases.len() < LONGEST_PATH
        && let Ok(decision) = seen.resolve(&name, reads).await.result
        && member.installed.as_ref().is_none_or(|installed| !installed.same_bundle(&decision.release))
    {
        for new in &decision.create {
            let running = Member::new(new.extension.clone().into(), &olm_api::History::default());
            seen = seen.with_member(Member { installed: Some(new.release.clone()), ready: true, ..running });
        }
        (member.installed, member.rolling) = (Some(decision.release.clone()), None);
        seen = seen.with_member(member.clone());
        way.dependencies.extend(decision.create);
        way.releases.push(decision.release.clone());
        if decision.release.version.to_string() == version {
            break;
        }
    }
    way
}

/// What the releases and the new dependencies of an itinerary may do, and the installed revision may not. `drafted`
/// spares pulling one of them.
pub(crate) async fn added_permissions(
    way: &Itinerary,
    drafted: Option<&Draft>,
    spec: &ClusterExtensionSpec,
    configuration: &Configuration,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Vec<String>, Stop> {
    let mut installed = match seen.family.history.installed() {
        Some(revision) => objects_of(revision, seen, reads).await?,
        None => Vec::new(),
    };
    installed.retain(|object| !crate::draft::is_crd(object));
    let mut added =
        selection::added_permissions(&installed, drafted.map_or(&[], |draft| &draft.objects), reads).await?;
    for release in
        way.releases.iter().rev().filter(|it| drafted.is_none_or(|draft| !draft.release.same_bundle(it)))
    {
        let draft = Draft::render(&Inputs::new(release, spec, configuration, seen), seen, reads).await;
        added.extend(
            selection::added_permissions(
                &installed,
                &draft.map_err(|stop| stop.about(release))?.objects,
                reads,
            )
            .await?,
        );
    }
    for new in placed(way.dependencies.clone(), spec, seen, reads).await? {
        let draft = render(&new.release, &new.extension.spec, seen, reads).await?;
        let package = &new.release.package;
        added.extend(
            selection::added_permissions(&[], &draft.objects, reads)
                .await?
                .into_iter()
                .map(|line| format!("dependency {package}: {line}")),
        );
    }
    Ok(added.into_iter().unique().collect())
}

/// The objects that an extension with this spec would have at a release.
pub async fn render(
    release: &Release,
    spec: &ClusterExtensionSpec,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Draft, Stop> {
    let configuration = Configuration::read(spec, reads).await?;
    let draft = Draft::render(&Inputs::new(release, spec, &configuration, seen), seen, reads).await;
    draft.map_err(|stop| stop.about(release))
}

/// New dependencies, each with a namespace and a configuration that its install modes allow. The bundles of those
/// whose catalog leaves the modes out are pulled for that.
pub async fn placed(
    mut dependencies: Vec<NewExtension>,
    dependent: &ClusterExtensionSpec,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Vec<NewExtension>, Stop> {
    let mut specs = HashMap::new();
    for new in &mut dependencies {
        if new.lacks_install_modes() {
            let modes = install_modes(&new.release, dependent, seen, reads).await;
            new.set_install_modes(&modes.map_err(|stop| stop.about(&new.release))?.names());
        }
        new.place(specs.get(&new.dependent).unwrap_or(dependent));
        specs.insert(new.extension.name_any(), new.extension.spec.clone());
    }
    Ok(dependencies)
}

async fn install_modes(
    release: &Release,
    dependent: &ClusterExtensionSpec,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<InstallModes, Stop> {
    let (packed, settings) = (source::fetch(release, dependent, seen, reads).await?.packed, &seen.settings);
    let read = || {
        Ok(Bundle::load_within(packed.unpack(settings.bundle_limits)?, settings.document_limits)?
            .install_modes())
    };
    reads.parse(read, |_| 0).await
}
