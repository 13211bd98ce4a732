//! Turns a pass over an extension into its status.

use kube::ResourceExt;
use olm_api::conditions::{self, AVAILABLE, Condition, Editor, INSTALLED, PROGRESSING, Readiness};
use olm_api::extension::{
    BundleMetadata, ClusterExtensionStatus, InstallStatus, RevisionStatus, VersionNote,
};
use olm_api::{ClusterObjectSet, keys};
use olm_resolve::{Deprecations, FailureKind, Release};

use super::{Decision, Stop, Subject, bundles, roster};
use crate::family::{Family, Revision};
use crate::revision::status::AWAITING_DELETION;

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
        match stop {
            Stop::Retry(message) | Stop::Unreadable(message) | Stop::Forbidden(message, _) => {
                Self::new(true, RETRYING, message)
            }
            Stop::Unresolved(failure) => Self::new(true, RETRYING, &failure.message),
            Stop::Wait(message) => Self::new(true, ROLLING_OUT, message),
            Stop::InvalidConfiguration(message) => Self::new(false, "InvalidConfiguration", message),
            Stop::Blocked(message) => Self::new(false, "Blocked", message),
            Stop::Paused => {
                Self::new(false, "Paused", "Nothing is changed or repaired until spec.paused is removed")
            }
        }
    }

    fn of_set(set: &ClusterObjectSet) -> Self {
        match conditions::find(set.conditions(), PROGRESSING) {
            Some(c) if c.reason == SUCCEEDED && set.has_succeeded() => {
                Self::new(true, SUCCEEDED, "Desired state reached")
            }
            Some(c) => Self::new(c.status == "True", &c.reason, &c.message),
            None => {
                let version = set.note(keys::BUNDLE_VERSION).unwrap_or_default();
                Self::new(true, ROLLING_OUT, format!("Revision {version} is rolling out."))
            }
        }
    }
}

pub fn summarise(
    subject: &Subject,
    decision: Option<&Decision>,
    outcome: &Result<(), Stop>,
) -> ClusterExtensionStatus {
    let family = subject.family();
    let mut status = observe(subject, &family);
    if let Some(Decision { plan, offer, .. }) = decision {
        status.available_upgrade = offer.clone().ok().flatten();
        status.available_upgrade.iter_mut().for_each(|offer| abridge(&mut offer.added_permissions));
        status.upgrade_path.clone_from(&plan.path);
        status.passed_over.clone_from(&plan.passed_over);
        status.dependencies.clone_from(&plan.dependencies);
        status.warnings = plan.warnings.iter().cloned().chain(leftovers(&family)).collect();
    } else {
        // Other extensions' plans read the dependencies, so those stay.
        (status.available_upgrade, status.upgrade_path, status.passed_over) = Default::default();
    }
    if let Err(Stop::Unreadable(_)) = outcome {
        // It may be the last record of what runs.
        status.install = status.install.or_else(|| subject.extension.status.as_ref()?.install.clone());
    }
    if let Err(Stop::Forbidden(_, missing)) = outcome {
        status.missing_permissions.clone_from(missing);
        abridge(&mut status.missing_permissions);
    }
    let progress = match (outcome, family.active().next()) {
        (Err(stop), _) => Progress::of_stop(stop),
        (Ok(()), Some(newest)) => Progress::of_set(newest),
        (Ok(()), None) => Progress::new(true, ROLLING_OUT, "Making a revision"),
    };
    let (readiness, reason, message) = readiness(subject, &family, decision, outcome, &progress, &status);
    let mut conditions = Editor::new(&mut status.conditions, subject.extension.metadata.generation);
    conditions.set(PROGRESSING, progress.moving, &progress.reason, &progress.message);
    match outcome {
        Err(Stop::Unreadable(message)) => conditions.set(INSTALLED, None, "Failed", message),
        _ => set_installed(&mut conditions, &family, progress.reason == ROLLING_OUT),
    }
    conditions.set_readiness(readiness, &reason, &message);
    let deprecations =
        decision.and_then(|d| d.plan.deprecations.as_ref()).filter(|_| family.rolling().is_none());
    set_deprecations(&mut conditions, deprecations, family.installed().is_some());
    status
}

pub fn uninstalling(subject: &Subject, stop: &Stop) -> ClusterExtensionStatus {
    let family = subject.family();
    let mut status = observe(subject, &family);
    let message = Progress::of_stop(stop).message;
    let mut conditions = Editor::new(&mut status.conditions, subject.extension.metadata.generation);
    conditions.set(
        PROGRESSING,
        true,
        if matches!(stop, Stop::Wait(_)) { "Uninstalling" } else { RETRYING },
        &message,
    );
    set_installed(&mut conditions, &family, true);
    conditions.set_readiness(Readiness::Reconciling, "Uninstalling", &message);
    status
}

/// The last status, with what the revisions say now.
fn observe(subject: &Subject, family: &Family) -> ClusterExtensionStatus {
    let mut status = subject.latest().status.clone().unwrap_or_default();
    status.observed_generation = subject.extension.metadata.generation.unwrap_or_default();
    status.missing_permissions.clear();
    status.install = installed_release(family).map(|release| InstallStatus {
        catalog: release.catalog.clone(),
        bundle: BundleMetadata {
            name: release.name.clone(),
            version: release.version.number().to_string(),
            release: release.version.release().map(str::to_owned),
        },
    });
    let revision = |set: &std::sync::Arc<ClusterObjectSet>| {
        let shown =
            |c: &&Condition| !set.has_succeeded() && [AVAILABLE, PROGRESSING].contains(&c.type_.as_str());
        RevisionStatus {
            name: set.name_any(),
            conditions: set.conditions().iter().filter(shown).cloned().collect(),
        }
    };
    let floor = family.installed().map_or(0, |set| set.spec.revision);
    status.active_revisions =
        family.active().filter(|set| set.spec.revision >= floor).map(revision).collect();
    status.active_revisions.reverse();
    status.failed_upgrade =
        family.sets.iter().find(|set| set.note(keys::FAILED_REQUEST).is_some()).map(|set| VersionNote {
            version: set.note(keys::BUNDLE_VERSION).unwrap_or_default().into(),
            message: set.note(keys::FAILURE).unwrap_or_default().into(),
        });
    status.omitted = family.active().next().map_or_else(Vec::new, |set| {
        let files: Vec<String> =
            set.note(keys::OMITTED).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        set.status.iter().flat_map(|status| status.omitted.clone()).chain(files).collect()
    });
    abridge(&mut status.omitted);
    status
}

/// Replaced revisions whose objects can't be removed. Waiting for a deletion is no news.
fn leftovers(family: &Family) -> impl Iterator<Item = String> {
    family.sets.iter().filter(|set| !set.is_active()).filter_map(|set| {
        let stuck = conditions::find(set.conditions(), PROGRESSING).filter(|it| {
            it.reason == RETRYING
                && it.observed_generation == set.metadata.generation
                && !it.message.starts_with(AWAITING_DELETION)
        })?;
        Some(format!(
            "revision {} can't be removed: {}",
            set.name_any(),
            conditions::shorten(&stuck.message, 512)
        ))
    })
}

fn installed_release(family: &Family) -> Option<Release> {
    Release::from_annotations(family.installed()?.annotations())
}

fn abridge(lines: &mut Vec<String>) {
    if lines.len() > LIST_LIMIT {
        let rest = lines.split_off(LIST_LIMIT - 1);
        lines.push(format!("… and {} more", rest.len()));
    }
}

fn set_installed(conditions: &mut Editor, family: &Family, on_its_way: bool) {
    match family.installed() {
        Some(set) => {
            let image = set.note(keys::BUNDLE_REFERENCE).unwrap_or_default();
            conditions.set(INSTALLED, true, SUCCEEDED, &format!("Installed bundle {image} successfully"));
        }
        None => conditions.set(
            INSTALLED,
            false,
            if on_its_way { "Absent" } else { "Failed" },
            "No bundle installed",
        ),
    }
    match family
        .installed()
        .or(family.rolling())
        .and_then(|set| conditions::find(set.conditions(), AVAILABLE))
    {
        Some(available) => {
            let known = (available.status != "Unknown").then_some(available.status == "True");
            conditions.set(AVAILABLE, known, &available.reason, &available.message);
        }
        None => conditions.remove(AVAILABLE),
    }
}

fn readiness(
    subject: &Subject,
    family: &Family,
    decision: Option<&Decision>,
    outcome: &Result<(), Stop>,
    progress: &Progress,
    status: &ClusterExtensionStatus,
) -> (Readiness, String, String) {
    let pending = if progress.moving { Readiness::Reconciling } else { Readiness::Stalled };
    let available = family.active().next().and_then(|set| conditions::find(set.conditions(), AVAILABLE));
    let satisfied = family.rolling().is_none() && satisfies_spec(subject, family, decision, outcome);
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
    subject: &Subject,
    family: &Family,
    decision: Option<&Decision>,
    outcome: &Result<(), Stop>,
) -> bool {
    let (Some(set), Some(installed)) = (family.installed(), installed_release(family)) else { return false };
    let Some(Decision { plan, config, .. }) = decision else {
        let was_ready = subject
            .extension
            .status
            .as_ref()
            .and_then(|s| conditions::find(&s.conditions, conditions::READY));
        let unchanged = was_ready.is_some_and(|c| {
            c.status == "True" && c.observed_generation == subject.extension.metadata.generation
        });
        return unchanged
            && matches!(outcome, Err(Stop::Unresolved(failure)) if failure.kind == FailureKind::CatalogDown);
    };
    let chosen = match plan.release.same_bundle(&installed) {
        true => plan.satisfies_spec,
        false => {
            // A source that names its content allows nothing else.
            subject.extension.spec.source.direct().is_none()
                && plan.path.is_empty()
                && !matches!(outcome, Err(Stop::Wait(_)))
                && roster::admits(&subject.extension, &installed.version)
        }
    };
    chosen && set.note(keys::INPUTS) == Some(&bundles::inputs(subject, &installed, config))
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
