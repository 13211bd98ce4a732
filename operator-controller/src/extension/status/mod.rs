//! Turns a pass over an extension into its status.

#[cfg(test)]
mod tests;

use olm_api::conditions::{
    self, AVAILABLE, AWAITING_DELETION, Condition, Editor, INSTALLED, PROGRESSING, Readiness,
};
use olm_api::extension::{
    BundleMetadata, ClusterExtensionStatus, InstallStatus, PendingSettings, RevisionStatus, VersionNote,
};
use olm_api::{ClusterExtension, History, Revision};
use olm_plan::{Family, Plan, Stop};
use olm_resolve::{Deprecations, FailureKind, SpecRange};

pub const ROLLING_OUT: &str = "RollingOut";
pub const RETRYING: &str = "Retrying";
const SUCCEEDED: &str = "Succeeded";
/// Keeps a status far below the size limit of an object, whatever a bundle asks for.
const LIST_LIMIT: usize = 200;

/// What the Progressing condition says.
struct Progress {
    moving: bool,
    reason: String,
    message: String,
}

impl Progress {
    fn new(moving: bool, reason: &str, message: impl Into<String>) -> Self {
        Self { moving, reason: reason.into(), message: message.into() }
    }

    fn of_stop(stop: &Stop) -> Self {
        let (moving, reason) = match stop.cause() {
            Stop::Wait(_) | Stop::Awaited(_) => (true, ROLLING_OUT),
            Stop::InvalidConfiguration(_) => (false, "InvalidConfiguration"),
            Stop::Blocked(_) => (false, "Blocked"),
            Stop::Paused => (false, "Paused"),
            _ => (true, RETRYING),
        };
        Self::new(moving, reason, stop.to_string())
    }

    fn of_set(set: &Revision) -> Self {
        match set.condition(PROGRESSING) {
            Some(c) if c.reason == SUCCEEDED && set.has_succeeded() => {
                Self::new(true, SUCCEEDED, "Desired state reached")
            }
            Some(c) => Self::new(c.status == "True", &c.reason, &c.message),
            None => {
                let version = set.version().unwrap_or_default();
                Self::new(true, ROLLING_OUT, format!("Revision {version} is rolling out."))
            }
        }
    }
}

pub fn summarise(
    extension: &ClusterExtension,
    family: &Family,
    plan: Option<&Plan>,
    outcome: &Result<(), Stop>,
) -> ClusterExtensionStatus {
    let (mut status, history) = (observe(extension, family), &family.history);
    if let Some(Plan { decision, offer, .. }) = plan {
        status.available_upgrade = offer.iter().flatten().map(|(upgrade, _)| upgrade.clone()).next();
        status
            .available_upgrade
            .iter_mut()
            .for_each(|it| it.added_permissions = abridged(it.added_permissions.clone()));
        // While its catalog is down, the last word stands.
        if decision.deprecations.is_some() || decision.problem.is_none() {
            status.newest.clone_from(&decision.newest);
        }
        if let (Some(newest), Err(stop @ Stop::ForBundle { .. })) = (&mut status.newest, outcome) {
            newest.message = conditions::shorten(&stop.to_string(), 512);
        }
        status.upgrade_path.clone_from(&decision.path);
        status.passed_over.clone_from(&decision.passed_over);
        status.dependencies.clone_from(&decision.dependencies);
        let unrepaired =
            history.active().flat_map(|it| &it.status).flat_map(|status| status.warnings.clone());
        status.warnings = abridged(
            decision.warnings.iter().cloned().chain(unrepaired).chain(unremovable(history)).collect(),
        );
    } else {
        // Other extensions' plans read the dependencies, so those stay.
        (status.available_upgrade, status.upgrade_path, status.passed_over) = Default::default();
    }
    match outcome.as_ref().map_err(Stop::cause) {
        // It may be the last record of what runs.
        Err(Stop::Takeover(_) | Stop::Request(_))
            if history.installed().is_none() && is_upstreams(extension) =>
        {
            status.install = extension.status.as_ref().and_then(|it| it.install.clone());
        }
        Err(Stop::Refused(findings)) => {
            status.missing_permissions = abridged(findings.missing_permissions().to_vec());
            status.pending_settings = (findings.pending_settings().cloned())
                .map(|it| PendingSettings { additions: abridged(it.additions), ..it });
        }
        _ => {}
    }
    let progress = match (outcome, history.newest()) {
        (Err(stop), _) => Progress::of_stop(stop),
        (Ok(()), Some(newest)) => Progress::of_set(newest),
        (Ok(()), None) => Progress::new(true, ROLLING_OUT, "Making a revision"),
    };
    let (readiness, reason, message) = readiness(extension, family, plan, outcome, &progress, &status);
    let mut conditions = Editor::new(&mut status.conditions, extension.metadata.generation);
    conditions.set(PROGRESSING, progress.moving, &progress.reason, &progress.message);
    match outcome {
        Err(stop @ Stop::Takeover(_)) => conditions.set(INSTALLED, None, "Failed", &stop.to_string()),
        Err(Stop::Request(_)) if history.installed().is_none() && is_upstreams(extension) => {}
        _ => set_installed(&mut conditions, &family.history, progress.reason == ROLLING_OUT),
    }
    conditions.set_readiness(readiness, &reason, &message);
    let deprecations =
        plan.and_then(|plan| plan.decision.deprecations.as_ref()).filter(|_| history.rolling().is_none());
    set_deprecations(&mut conditions, deprecations, history.installed().is_some());
    status
}

/// Whether upstream installed the extension, and only its status says so until it has been taken over. A passing
/// error must not erase that, or the next pass would install over what runs.
fn is_upstreams(extension: &ClusterExtension) -> bool {
    let installed =
        extension.status.as_ref().and_then(|status| conditions::find(&status.conditions, INSTALLED));
    installed.is_some_and(|installed| installed.status != "False")
}

pub fn uninstalling(extension: &ClusterExtension, family: &Family, stop: &Stop) -> ClusterExtensionStatus {
    let mut status = observe(extension, family);
    let message = Progress::of_stop(stop).message;
    let mut conditions = Editor::new(&mut status.conditions, extension.metadata.generation);
    conditions.set(
        PROGRESSING,
        true,
        if matches!(stop, Stop::Wait(_) | Stop::Awaited(_)) { "Uninstalling" } else { RETRYING },
        &message,
    );
    set_installed(&mut conditions, &family.history, true);
    conditions.set_readiness(Readiness::Reconciling, "Uninstalling", &message);
    status
}

/// The last status, with what the revisions say now.
fn observe(extension: &ClusterExtension, family: &Family) -> ClusterExtensionStatus {
    let (mut status, history) = (extension.status.clone().unwrap_or_default(), &family.history);
    status.observed_generation = extension.metadata.generation.unwrap_or_default();
    (status.missing_permissions, status.pending_settings) = Default::default();
    status.install = family.installed_release().map(|release| InstallStatus {
        catalog: release.catalog.clone(),
        bundle: BundleMetadata {
            name: release.name.clone(),
            version: release.version.number().to_string(),
            release: release.version.release().map(str::to_owned),
        },
    });
    let describe = |revision: &Revision| {
        let shown = |c: &&Condition| {
            !revision.has_succeeded() && [AVAILABLE, PROGRESSING].contains(&c.type_.as_str())
        };
        let conditions = revision.status.iter().flat_map(|status| &status.conditions).filter(shown);
        RevisionStatus { name: revision.name().into(), conditions: conditions.cloned().collect() }
    };
    let floor = history.installed().map_or(0, Revision::number);
    status.active_revisions =
        history.active().rev().filter(|it| it.number() >= floor).map(describe).collect();
    status.failed_upgrade =
        history.iter().find(|it| it.failed_request().is_some()).map(|failed| VersionNote {
            version: failed.version().unwrap_or_default().into(),
            message: failed.failure().unwrap_or_default().into(),
        });
    status.omitted = history.newest().map_or_else(Vec::new, |newest| {
        let objects = newest.status.iter().flat_map(|status| status.omitted.clone());
        abridged(objects.chain(newest.provenance().left_out).collect())
    });
    status
}

/// Replaced revisions whose objects can't be removed. Waiting for a deletion is no news.
fn unremovable(history: &History) -> impl Iterator<Item = String> {
    let is_waiting = |it: &Revision| it.condition(AVAILABLE).is_some_and(|it| it.reason == AWAITING_DELETION);
    history.iter().filter(move |it| !it.is_active() && !is_waiting(it)).filter_map(|revision| {
        let stuck = revision.condition(PROGRESSING);
        let stuck = stuck
            .filter(|it| it.reason == RETRYING && it.observed_generation == revision.metadata.generation)?;
        Some(format!(
            "revision {} can't be removed: {}",
            revision.name(),
            conditions::shorten(&stuck.message, 512)
        ))
    })
}

pub fn abridged(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > LIST_LIMIT {
        let rest = lines.split_off(LIST_LIMIT - 1);
        lines.push(format!("… and {} more", rest.len()));
    }
    lines
}

fn set_installed(conditions: &mut Editor, history: &History, on_its_way: bool) {
    match history.installed() {
        Some(set) => {
            let image = set.image().unwrap_or_default();
            conditions.set(INSTALLED, true, SUCCEEDED, &format!("Installed bundle {image} successfully"));
        }
        None => conditions.set(
            INSTALLED,
            false,
            if on_its_way { "Absent" } else { "Failed" },
            "No bundle installed",
        ),
    }
    match history.installed().or(history.rolling()).and_then(|set| set.condition(AVAILABLE)) {
        Some(available) => {
            let known = (available.status != "Unknown").then_some(available.status == "True");
            conditions.set(AVAILABLE, known, &available.reason, &available.message);
        }
        None => conditions.remove(AVAILABLE),
    }
}

fn readiness(
    extension: &ClusterExtension,
    family: &Family,
    plan: Option<&Plan>,
    outcome: &Result<(), Stop>,
    progress: &Progress,
    status: &ClusterExtensionStatus,
) -> (Readiness, String, String) {
    let pending = if progress.moving { Readiness::Reconciling } else { Readiness::Stalled };
    let available = family.history.newest().and_then(|set| set.condition(AVAILABLE));
    let satisfied = family.history.rolling().is_none() && satisfies_spec(extension, family, plan, outcome);
    match available {
        Some(available) if satisfied && available.status == "True" => {
            let bundle = status.install.as_ref().map_or("", |install| &install.bundle.name);
            (Readiness::Ready, SUCCEEDED.into(), format!("{bundle} is installed and available"))
        }
        Some(probes) if probes.status == "False" && (satisfied || outcome.is_ok()) => {
            (pending, probes.reason.clone(), probes.message.clone())
        }
        _ if let (Some(failed), Err(Stop::Unresolved(failure))) = (&status.failed_upgrade, outcome)
            && failure.kind == FailureKind::NotFound =>
        {
            (Readiness::Stalled, "RolledBack".into(), failed.message.clone())
        }
        _ if progress.reason != SUCCEEDED => (pending, progress.reason.clone(), progress.message.clone()),
        _ => match (&status.available_upgrade, &status.failed_upgrade) {
            (Some(offer), _) => {
                (Readiness::Reconciling, "UpgradeHeld".into(), format!("{}: {}", offer.name, offer.message))
            }
            (_, Some(failed)) => (Readiness::Stalled, "RolledBack".into(), failed.message.clone()),
            _ => (
                Readiness::Reconciling,
                "UpgradeHeld".into(),
                "the installed bundle is not the one that the spec asks for".into(),
            ),
        },
    }
}

/// An upgrade that fails before it starts takes nothing from an installed bundle that the spec still allows.
fn satisfies_spec(
    extension: &ClusterExtension,
    family: &Family,
    plan: Option<&Plan>,
    outcome: &Result<(), Stop>,
) -> bool {
    let Some(installed) = family.installed_release() else { return false };
    let Some(Plan { decision, has_current_settings, .. }) = plan else {
        let was_ready =
            extension.status.as_ref().and_then(|s| conditions::find(&s.conditions, conditions::READY));
        let unchanged = was_ready
            .is_some_and(|c| c.status == "True" && c.observed_generation == extension.metadata.generation);
        return unchanged
            && matches!(outcome, Err(Stop::Unresolved(failure)) if failure.kind == FailureKind::CatalogDown);
    };
    let chosen = match &extension.spec.source.catalog {
        _ if decision.release.same_bundle(&installed) => decision.satisfies_spec,
        // A source that names its content allows nothing else.
        None => false,
        Some(filter) => {
            let admits = |range: &String| {
                range.parse::<SpecRange>().is_ok_and(|it| it.contains(installed.version.number()))
            };
            decision.path.is_empty()
                && !matches!(outcome, Err(Stop::Wait(_)))
                && filter.version.as_ref().is_none_or(admits)
        }
    };
    chosen && *has_current_settings
}

fn set_deprecations(conditions: &mut Editor, deprecations: Option<&Deprecations>, installed: bool) {
    let verdicts = [
        (conditions::DEPRECATED, deprecations.map(Deprecations::summary)),
        (conditions::PACKAGE_DEPRECATED, deprecations.map(|known| known.package.clone())),
        (conditions::CHANNEL_DEPRECATED, deprecations.map(|known| known.channel.clone())),
        (conditions::BUNDLE_DEPRECATED, deprecations.map(|known| known.bundle.clone())),
    ];
    for (type_, verdict) in verdicts {
        match verdict {
            _ if type_ == conditions::BUNDLE_DEPRECATED && !installed => {
                conditions.set(type_, None, "Absent", "No bundle installed")
            }
            None => {
                conditions.set(type_, None, "DeprecationStatusUnknown", "Deprecation status is not known yet")
            }
            Some(None) => conditions.set(type_, false, "NotDeprecated", "Not deprecated"),
            Some(Some(message)) => conditions.set(type_, true, "Deprecated", &message),
        }
    }
}
