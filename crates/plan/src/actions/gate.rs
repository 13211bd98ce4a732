//! The actions that a step waits for.
//!
//! Each run has a name that follows from its step, so any pass, before or after a restart, finds the same one.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kube::{Resource, ResourceExt};
use olm_api::action::{ExtensionActionSpec, name_from};
use olm_api::conditions::moment;
use olm_api::extension::{Action, After, Before};
use olm_api::revision::Occasion;
use olm_api::{ClusterExtension, ExtensionAction, Revision, keys};

use super::declared;
use crate::{Draft, Family};

/// A backup that ended longer ago than this is not the one to upgrade on.
const FRESH: SignedDuration = SignedDuration::from_hours(1);

/// Why the controller starts a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// Its time has come.
    Schedule,
    /// A step is about to begin.
    Before(Before),
    /// A step is about to succeed.
    After(After),
}

impl Trigger {
    /// What follows a revision of this bundle. A change of settings, a return and a restore have nothing.
    pub(super) fn after(occasion: Occasion, bundle: Option<&str>, family: &Family) -> Option<Self> {
        match (occasion, family.history.installed()) {
            (Occasion::Install, None) => Some(Self::After(After::Install)),
            (Occasion::Upgrade, Some(installed)) if installed.bundle_name() != bundle => {
                Some(Self::After(After::Upgrade))
            }
            _ => None,
        }
    }

    pub(super) fn concerns(self, action: &Action) -> bool {
        match self {
            Self::Schedule => action.timetable().is_some(),
            Self::Before(step) => action.before.iter().flatten().any(|it| *it == step),
            Self::After(step) => action.after.iter().flatten().any(|it| *it == step),
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Schedule => "Schedule",
            Self::Before(Before::Upgrade) => "BeforeUpgrade",
            Self::Before(Before::Uninstall) => "BeforeUninstall",
            Self::After(After::Install) => "AfterInstall",
            Self::After(After::Upgrade) => "AfterUpgrade",
        }
    }

    /// The run of an action on the occasion that `seed` stands for. It goes with its extension, unless it is the
    /// record of the last backup.
    pub(super) fn run(self, extension: &ClusterExtension, action: &str, seed: &str) -> ExtensionAction {
        let name = extension.name_any();
        let run_name =
            name_from(&format!("{name}-{action}"), &format!("{} {name} {action} {seed}", self.label()));
        let spec = ExtensionActionSpec { extension: name, action: action.into(), ..Default::default() };
        let mut run = ExtensionAction::new(&run_name, spec);
        run.metadata.namespace = Some(extension.spec.namespace.clone());
        run.labels_mut().insert(keys::TRIGGER.into(), self.label().into());
        run.owner_references_mut()
            .extend(extension.owner_ref(&()).filter(|_| self != Self::Before(Before::Uninstall)));
        run
    }
}

/// The actions that one step waits for, in their order.
#[derive(Debug)]
pub struct Gate {
    extension: Arc<ClusterExtension>,
    trigger: Trigger,
    pub(super) actions: Vec<String>,
    /// The revision whose actions they are.
    revision: i64,
    /// What tells this step from all others.
    seed: String,
}

/// What a gate says.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// The step may go on.
    Open,
    /// This run is to be made.
    Start(Box<ExtensionAction>),
    /// These runs are to be deleted, and made again.
    Outdated(Vec<Arc<ExtensionAction>>),
    /// A run has yet to end.
    Running(String),
    /// A run has failed. The message has the ways out.
    Failed(String),
}

impl Gate {
    /// For a draft that leaves the installed version. Once an upgrade has begun, what runs is no longer that version,
    /// and a broken one must not keep its remedy out. Any change to the spec begins anew.
    pub fn before_upgrade(draft: &Draft, family: &Family) -> Option<Self> {
        let (installed, extension) = (family.history.installed()?, family.extension.as_ref()?);
        let is_new = draft.provenance.occasion == Occasion::Upgrade
            && installed.bundle_name() != Some(&draft.release.name);
        let has_begun =
            family.history.rolling().is_some_and(|it| it.bundle_name() != installed.bundle_name());
        let seed = format!("{} {}", draft.release.name, extension.metadata.generation.unwrap_or_default());
        Self::new(Trigger::Before(Before::Upgrade), installed, family, &seed).filter(|_| is_new && !has_begun)
    }

    /// For an extension that is being deleted, while it still runs.
    pub fn before_uninstall(family: &Family) -> Option<Self> {
        let seed = family.extension.as_ref()?.uid().unwrap_or_default();
        Self::new(Trigger::Before(Before::Uninstall), family.history.installed()?, family, &seed)
    }

    /// For a revision whose objects are ready.
    pub fn after_rollout(revision: &Revision, family: &Family) -> Option<Self> {
        let trigger = Trigger::after(revision.occasion(), revision.bundle_name(), family)?;
        Self::new(trigger, revision, family, "")
            .filter(|_| revision.outcome().is_none() && revision.is_generated())
    }

    fn new(trigger: Trigger, revision: &Revision, family: &Family, seed: &str) -> Option<Self> {
        let actions = declared(family, revision).into_iter().filter(|action| trigger.concerns(action));
        let gate = Self {
            extension: family.extension.clone()?,
            trigger,
            actions: actions.map(|action| action.name).collect(),
            revision: revision.number(),
            seed: format!("{} {seed}", revision.uid().unwrap_or_default()),
        };
        (!gate.actions.is_empty()).then_some(gate)
    }

    /// Judges by the extension's runs.
    pub fn verdict(&self, runs: &[Arc<ExtensionAction>], now: Timestamp) -> Verdict {
        let skipped = self.extension.annotations().get(keys::SKIP_ACTION).map_or("", String::as_str);
        let mut done = Vec::new();
        for action in &self.actions {
            let mut wanted = self.trigger.run(&self.extension, action, &self.seed);
            if skipped.split(',').any(|name| name.trim() == wanted.name_any()) {
                continue;
            }
            let mut near = runs.iter().filter(|run| run.namespace() == wanted.namespace());
            let Some(run) = near.clone().find(|run| run.name_any() == wanted.name_any()) else {
                let is_busy =
                    |run: &&Arc<ExtensionAction>| run.spec.action == *action && run.ending().is_none();
                if let Some(other) = near.find(is_busy) {
                    return Verdict::Running(format!(
                        "action {action} waits for its run {} to end",
                        other.name_any()
                    ));
                }
                wanted.annotations_mut().insert(keys::REVISION.into(), self.revision.to_string());
                return Verdict::Start(wanted.into());
            };
            let message = run.progress().map_or("", |progress| &progress.message);
            match run.result() {
                // Whoever may create runs must not pass another off as this one.
                _ if run.spec != wanted.spec => {
                    return Verdict::Failed(self.failure(run, "another run has taken its name"));
                }
                Some(true) => done.push(run.clone()),
                Some(false) => return Verdict::Failed(self.failure(run, message)),
                None => return Verdict::Running(self.running(run)),
            }
        }
        let ended =
            done.iter().filter_map(|run| run.ending()).map(|it| moment(&it.last_transition_time)).max();
        match ended.filter(|_| self.trigger == Trigger::Before(Before::Upgrade)) {
            Some(ended) if now.duration_since(ended) > FRESH => Verdict::Outdated(done),
            _ => Verdict::Open,
        }
    }

    /// What status says while a run has yet to end.
    pub fn running(&self, run: &ExtensionAction) -> String {
        let progress = run.progress().map(|it| format!(": {}", it.message)).unwrap_or_default();
        format!("{} waits for action {}, as run {}{progress}", self.step(), run.spec.action, run.name_any())
    }

    /// What it says if a run has failed, or can't be made. The ways out follow the first line.
    pub fn failure(&self, run: &ExtensionAction, cause: &str) -> String {
        let (name, namespace, extension) =
            (run.name_any(), &self.extension.spec.namespace, self.extension.name_any());
        let earlier = self.extension.annotations().get(keys::SKIP_ACTION).filter(|_| self.actions.len() > 1);
        let skipped = earlier.map_or_else(|| name.clone(), |earlier| format!("{earlier},{name}"));
        format!(
            "{} is held, since action {} failed: {cause}\nTo retry: `kubectl delete extensionaction {name} -n \
             {namespace}`\nTo skip it: `kubectl annotate --overwrite clusterextension {extension} {}={skipped}`",
            self.step(),
            run.spec.action,
            keys::SKIP_ACTION,
        )
    }

    fn step(&self) -> &'static str {
        match self.trigger {
            Trigger::Before(Before::Uninstall) => "the uninstall",
            Trigger::After(After::Install) => "the install",
            _ => "the upgrade",
        }
    }
}
