//! Helm's hooks, which `helm template` prints among a chart's other objects.

use olm_api::revision::Occasion;
use serde_json::Value;

use crate::fields::{name, text};
use crate::object::group;

pub(crate) const EVENTS: &str = "helm.sh/hook";
const POLICIES: &str = "helm.sh/hook-delete-policy";

/// When an object is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Like any other object.
    Always,
    /// It runs before the workloads change.
    Before,
    /// It runs once everything else is applied.
    After,
    /// It is meant for another event.
    Never,
}

/// When a revision applies an object. A Job or a Pod is tied to one event, and so is what goes once its hooks have
/// succeeded. Any other account or setting of a hook stays, unless it serves only a test or an uninstall.
pub fn timing(object: &Value, occasion: Occasion) -> Timing {
    if !is_hook(object) {
        return Timing::Always;
    }
    if is_run(object) {
        return stage(object, occasion);
    }
    let stage = if goes_after_success(object) { stage(object, occasion) } else { earliest(object) };
    if stage == Timing::Never { Timing::Never } else { Timing::Always }
}

/// Whether it is a hook. A CRD is never one, since Helm never deletes or repeats it.
pub fn is_hook(object: &Value) -> bool {
    !annotation(object, EVENTS).trim().is_empty() && object["kind"] != "CustomResourceDefinition"
}

/// Whether it is a Job or a Pod.
pub fn is_run(object: &Value) -> bool {
    matches!((group(object), text(&object["kind"])), ("batch", "Job") | ("", "Pod"))
}

/// Whether it is a hook for this event, such as `pre-delete`.
pub fn has_event(object: &Value, event: &str) -> bool {
    is_hook(object) && lists(object, EVENTS, event)
}

/// Whether it is a test, or something that tests need.
pub fn is_for_tests(object: &Value) -> bool {
    has_event(object, "test") || has_event(object, "test-success")
}

/// Whether it is a hook that is deleted once its revision has succeeded.
pub fn goes_after_success(object: &Value) -> bool {
    is_hook(object) && lists(object, POLICIES, "hook-succeeded")
}

/// Whether it is a hook that is deleted if it fails.
pub fn goes_after_failure(object: &Value) -> bool {
    is_hook(object) && lists(object, POLICIES, "hook-failed")
}

/// Hooks run in the order of this key. Of equal weights, what a Job may need comes before it.
pub fn rank(object: &Value) -> (i64, bool, &str) {
    (annotation(object, "helm.sh/hook-weight").trim().parse().unwrap_or(0), is_run(object), name(object))
}

/// The earliest that any revision needs it.
pub(crate) fn earliest(object: &Value) -> Timing {
    let stages = [Occasion::Install, Occasion::Upgrade, Occasion::Rollback].map(|it| stage(object, it));
    [Timing::Before, Timing::After].into_iter().find(|it| stages.contains(it)).unwrap_or(Timing::Never)
}

fn stage(object: &Value, occasion: Occasion) -> Timing {
    let event = match occasion {
        Occasion::Install => "install",
        Occasion::Upgrade => "upgrade",
        Occasion::Rollback => "rollback",
        Occasion::Restore => return Timing::Never,
    };
    match ["pre", "post"].map(|side| has_event(object, &format!("{side}-{event}"))) {
        [true, _] => Timing::Before,
        [_, true] => Timing::After,
        _ => Timing::Never,
    }
}

fn lists(object: &Value, key: &str, word: &str) -> bool {
    annotation(object, key).split(',').any(|it| it.trim().eq_ignore_ascii_case(word))
}

fn annotation<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["annotations"][key])
}

#[cfg(test)]
mod tests {
    use Occasion::*;
    use Timing::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_hook_runs_only_at_its_own_event() {
        for (kind, events, wanted) in [
            ("Job", "", [Always; 4]),
            ("Job", "pre-delete", [Never; 4]),
            ("Pod", "test", [Never; 4]),
            ("Job", "post-install, Pre-Upgrade", [After, Before, Never, Never]),
            ("Job", "post-rollback", [Never, Never, After, Never]),
            ("Secret", "pre-install", [Always; 4]),
            ("ServiceAccount", "post-delete,test", [Never; 4]),
        ] {
            let api_version = if kind == "Job" { "batch/v1" } else { "v1" };
            let metadata = json!({"annotations": {"helm.sh/hook": events}});
            let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
            assert_eq!(
                [Install, Upgrade, Rollback, Restore].map(|it| timing(&object, it)),
                wanted,
                "{events}"
            );
        }
    }
}
