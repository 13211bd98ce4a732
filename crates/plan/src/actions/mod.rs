//! Actions: which an extension has, whether a run may start, and which runs are due or old.

mod gate;
mod schedule;

use std::sync::Arc;

use itertools::Itertools;
use kube::ResourceExt;
use olm_api::extension::Action;
use olm_api::{ExtensionAction, Revision, keys};
use olm_bundle::{Object, actions, hooks};
use serde_json::{Map, Value};

pub use self::gate::{Gate, Trigger, Verdict};
pub use self::schedule::Schedules;
use crate::{Draft, Family};

/// How many ended runs of one action stay, for each way of starting it.
pub const HISTORY: usize = 10;
const MAX_TESTS: usize = 32;

/// A run that may start.
#[derive(Debug)]
pub struct Admitted {
    /// Without a job if it is a test, whose own is among the revision's objects.
    pub action: Action,
    /// With their defaults.
    pub parameters: Map<String, Value>,
    /// The revision that it runs on.
    pub revision: Revision,
}

/// Why a run doesn't start.
#[derive(Debug, PartialEq, Eq)]
pub struct Denial {
    /// For its conditions.
    pub reason: &'static str,
    /// For people.
    pub message: String,
    /// Whether that may pass, as when an extension and its run are applied together.
    pub may_pass: bool,
}

/// The actions of a family's extension, as of one of its revisions.
pub fn declared(family: &Family, revision: &Revision) -> Vec<Action> {
    revision.declarations().actions_with(family.extension.as_ref().map_or(&[], |it| &it.spec.actions))
}

/// What is wrong with the actions of a family's newest revision.
pub fn faults(family: &Family) -> Vec<String> {
    let Some(revision) = family.history.newest() else { return Vec::new() };
    faults_among(&declared(family, revision), &revision.declarations().tests)
}

fn faults_among(all: &[Action], tests: &[String]) -> Vec<String> {
    all.iter().filter_map(|action| fault(action, tests)).collect()
}

fn fault(action: &Action, tests: &[String]) -> Option<String> {
    let is_test = action.job.is_none() && tests.contains(&action.name);
    let fault = if is_test { actions::fault_besides_job(action) } else { actions::fault(action) };
    fault.map(|fault| format!("action {:?}: {fault}", action.name))
}

/// Decides on a run of the family's extension. All that it chooses is the action and its parameters.
pub fn admit(run: &ExtensionAction, family: &Family) -> Result<Admitted, Denial> {
    let (name, history) = (&run.spec.extension, &family.history);
    let deny = |reason, message: String, may_pass| Denial { reason, message, may_pass };
    let extension = family.extension.as_ref();
    let extension =
        extension.ok_or_else(|| deny("UnknownExtension", format!("there is no extension {name:?}"), true))?;
    if run.namespace().as_ref() != Some(&extension.spec.namespace) {
        let message = format!("a run of extension {name} must be in namespace {}", extension.spec.namespace);
        return Err(deny("WrongNamespace", message, false));
    }
    let waiting = run.annotations().get(keys::REVISION).and_then(|number| number.parse().ok());
    let revision = history.active().find(|it| Some(it.number()) == waiting).or(history.installed());
    let revision =
        revision.ok_or_else(|| deny("NotInstalled", format!("extension {name} is not installed"), true))?;
    let all = declared(family, revision);
    let Some(action) = all.iter().find(|action| action.name == run.spec.action).cloned() else {
        let others = Some(all.iter().map(|it| &it.name).join(", ")).filter(|names| !names.is_empty());
        let others = others.map(|names| format!(", only {names}")).unwrap_or_default();
        let message = format!("extension {name} has no action {:?}{others}", run.spec.action);
        return Err(deny("UnknownAction", message, history.rolling().is_some()));
    };
    if let Some(fault) = fault(&action, &revision.declarations().tests) {
        return Err(deny("InvalidAction", fault, false));
    }
    let parameters = actions::parameters(&action, &run.spec.parameters);
    let parameters = parameters.map_err(|fault| deny("InvalidParameters", fault, false))?;
    Ok(Admitted { action, parameters, revision: revision.clone() })
}

/// The ended runs beyond the [`HISTORY`]. Those that never started count apart, so they evict no real one.
pub fn surplus(runs: &[Arc<ExtensionAction>]) -> Vec<&Arc<ExtensionAction>> {
    let ended = runs.iter().filter(|run| run.ending().is_some() && run.metadata.deletion_timestamp.is_none());
    let groups = ended.sorted_by_cached_key(|run| run.age_key()).rev().into_group_map_by(|run| {
        (run.namespace(), run.job().map(|_| &run.spec.action), run.labels().get(keys::TRIGGER))
    });
    groups.into_values().flat_map(|group| group.into_iter().skip(HISTORY)).collect()
}

/// The names of the tests in `namespace`, in their order.
pub(crate) fn tests_among(objects: &[Object], namespace: &str) -> Vec<String> {
    let tests = objects.iter().filter(|it| hooks::is_for_tests(it) && hooks::is_run(it));
    let tests = tests.filter(|it| it.namespace() == Some(namespace)).sorted_by_key(|it| hooks::rank(it));
    tests.map(|it| it.name().to_owned()).unique().take(MAX_TESTS).collect()
}

/// What a preview says of the actions around a draft.
pub(crate) fn notes(draft: &Draft, family: &Family) -> Vec<String> {
    let Some(extension) = &family.extension else { return Vec::new() };
    let declarations = &draft.provenance.declarations;
    let all = declarations.actions_with(&extension.spec.actions);
    let before = Gate::before_upgrade(draft, family).into_iter().flat_map(|gate| gate.actions);
    let trigger = Trigger::after(draft.provenance.occasion, Some(&draft.release.name), family);
    let after = all.iter().filter(|action| trigger.is_some_and(|it| it.concerns(action)));
    (before.map(|name| format!("action {name} runs first, and must succeed")))
        .chain(after.map(|action| format!("action {} runs afterwards, and must succeed", action.name)))
        .chain(faults_among(&all, &declarations.tests))
        .collect()
}
