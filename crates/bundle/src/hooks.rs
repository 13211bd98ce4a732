//! Helm's hooks, which `helm template` prints among a chart's other objects.

use olm_api::revision::Occasion;
use serde_json::Value;

use crate::fields::text;
use crate::object::group;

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

/// When a revision applies an object. Only a Job or a Pod is tied to one event. The account or the settings that
/// a hook runs with are there from the start, unless they serve only a test or an uninstall.
pub fn timing(object: &Value, occasion: Occasion) -> Timing {
    let events = text(&object["metadata"]["annotations"]["helm.sh/hook"]).to_ascii_lowercase();
    let has = |event: &str| events.split(',').any(|it| it.trim() == event);
    if events.trim().is_empty() || has("crd-install") {
        return Timing::Always;
    }
    let stage = |occasion| {
        let event = match occasion {
            Occasion::Install => "install",
            Occasion::Upgrade => "upgrade",
            Occasion::Rollback => "rollback",
            Occasion::Restore => return Timing::Never,
        };
        match (has(&format!("pre-{event}")), has(&format!("post-{event}"))) {
            (true, _) => Timing::Before,
            (_, true) => Timing::After,
            _ => Timing::Never,
        }
    };
    if matches!((group(object), text(&object["kind"])), ("batch", "Job") | ("", "Pod")) {
        return stage(occasion);
    }
    let stages = [Occasion::Install, Occasion::Upgrade, Occasion::Rollback].map(stage);
    if stages == [Timing::Never; 3] { Timing::Never } else { Timing::Always }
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
