use std::sync::Arc;

use olm_api::{ClusterObjectSet, keys};
use olm_plan::Step;
use olm_resolve::{Decision, Failure, Release};
use serde_json::{Value, json};

use super::*;

fn extension(version: &str, status: &Value) -> ClusterExtension {
    let source = json!({"sourceType": "Catalog", "catalog": {"packageName": "app", "version": version}});
    let spec = json!({"namespace": "app", "source": source});
    serde_json::from_value(
        json!({"metadata": {"name": "app", "generation": 1}, "spec": spec, "status": status}),
    )
    .unwrap()
}

fn condition(type_: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({
        "type": type_, "status": status, "reason": reason, "message": message,
        "lastTransitionTime": "2026-01-01T00:00:00Z", "observedGeneration": 1,
    })
}

/// Revision `number` of version `number`.0.0. `trouble` is what its probes say now.
fn revision(number: u8, has_succeeded: bool, trouble: Option<&str>) -> ClusterObjectSet {
    let mut annotations = json!({
        keys::PACKAGE_NAME: "app",
        keys::BUNDLE_NAME: format!("app.v{number}"),
        keys::BUNDLE_VERSION: format!("{number}.0.0"),
    });
    if has_succeeded {
        annotations[keys::OUTCOME] = "Succeeded".into();
    }
    let conditions = match trouble {
        None => [
            condition(AVAILABLE, "True", "ProbesSucceeded", ""),
            condition(PROGRESSING, "True", SUCCEEDED, ""),
        ],
        Some(why) => [
            condition(AVAILABLE, "False", "ProbeFailure", why),
            condition(PROGRESSING, "True", ROLLING_OUT, ""),
        ],
    };
    let set = json!({
        "metadata": {"name": format!("app-{number}"), "annotations": annotations},
        "spec": {"lifecycleState": "Active", "revision": number, "collisionProtection": "Prevent"},
        "status": {"conditions": conditions},
    });
    serde_json::from_value(set).unwrap()
}

fn plan_for(number: u8) -> Plan {
    let release =
        Release::from_annotations(&revision(number, false, None).metadata.annotations.unwrap()).unwrap();
    let decision = Decision {
        newest: None,
        release: release.into(),
        satisfies_spec: true,
        problem: None,
        offer: None,
        path: Vec::new(),
        create: Vec::new(),
        dependencies: Vec::new(),
        wait_for: Vec::new(),
        handovers: Vec::new(),
        passed_over: Vec::new(),
        warnings: Vec::new(),
        deprecations: None,
    };
    Plan {
        decision,
        is_joint: false,
        recheck_at: None,
        identified: None,
        configuration: Err(Stop::Paused),
        has_current_settings: true,
        offer: Ok(None),
        step: Ok(Step::Waiting),
    }
}

fn status(
    extension: ClusterExtension,
    sets: Vec<ClusterObjectSet>,
    plan: Option<Plan>,
    outcome: Result<(), Stop>,
) -> ClusterExtensionStatus {
    let extension = Arc::new(extension);
    let family = Family {
        name: "app".into(),
        extension: Some(extension.clone()),
        history: sets.into_iter().collect(),
    };
    summarise(&extension, &family, plan.as_ref(), &outcome)
}

fn says(status: &ClusterExtensionStatus, type_: &str) -> String {
    let found = conditions::find(&status.conditions, type_).unwrap();
    format!("{} {}: {}", found.status, found.reason, found.message)
}

#[test]
fn ready_follows_the_probes_of_the_installed_revision() {
    let ready = |trouble| {
        says(
            &status(
                extension("1.0.0", &Value::Null),
                vec![revision(1, true, trouble)],
                Some(plan_for(1)),
                Ok(()),
            ),
            "Ready",
        )
    };
    assert_eq!(ready(None), "True Succeeded: app.v1 is installed and available");
    assert_eq!(ready(Some("a pod crashes")), "False ProbeFailure: a pod crashes");
}

#[test]
fn an_upgrade_under_way_is_not_ready_and_leaves_the_old_version_installed() {
    let sets = vec![revision(1, true, None), revision(2, false, Some("no such image"))];
    let found = status(extension("2.0.0", &Value::Null), sets, Some(plan_for(2)), Ok(()));
    assert_eq!(says(&found, "Ready"), "False ProbeFailure: no such image");
    assert_eq!(found.install.unwrap().bundle.version, "1.0.0");
    assert_eq!(Vec::from_iter(found.active_revisions.iter().map(|it| &it.name)), ["app-1", "app-2"]);
}

#[test]
fn a_refused_upgrade_costs_readiness_only_if_the_spec_excludes_what_runs() {
    let ready = |range| {
        let outcome = Err(Stop::Blocked("no".into()));
        says(
            &status(
                extension(range, &Value::Null),
                vec![revision(1, true, None)],
                Some(plan_for(2)),
                outcome,
            ),
            "Ready",
        )
    };
    assert_eq!(ready(">=1.0.0"), "True Succeeded: app.v1 is installed and available");
    assert_eq!(ready("2.0.0"), "False Blocked: no");
}

#[test]
fn a_catalog_that_is_down_takes_nothing_from_an_extension_that_was_ready() {
    let ready = |kind| {
        let before = json!({"conditions": [condition("Ready", "True", SUCCEEDED, "")]});
        let outcome = Err(Failure { kind, message: "no answer".into() }.into());
        says(&status(extension("1.0.0", &before), vec![revision(1, true, None)], None, outcome), "Ready")
    };
    assert_eq!(ready(FailureKind::CatalogDown), "True Succeeded: app.v1 is installed and available");
    assert_eq!(ready(FailureKind::NotFound), "False Retrying: no answer");
}

#[test]
fn a_passing_error_is_no_failed_takeover_and_erases_nothing_that_upstream_recorded() {
    let before = json!({
        "conditions": [condition(INSTALLED, "True", SUCCEEDED, "by upstream")],
        "install": {"bundle": {"name": "app.v1", "version": "1.0.0"}},
    });
    let outcome = Err(olm_cluster::Error::other("listing Secrets", "timed out").into());
    let found = status(extension("1.0.0", &before), Vec::new(), None, outcome);
    assert_eq!(says(&found, INSTALLED), "True Succeeded: by upstream");
    assert_eq!(says(&found, PROGRESSING), "True Retrying: listing Secrets: timed out");
    assert_eq!(found.install.unwrap().bundle.version, "1.0.0");
}

#[test]
fn a_long_list_ends_with_a_count_of_the_rest() {
    let lines = abridged((0..250).map(|n| n.to_string()).collect());
    assert_eq!(lines[198..], ["198", "… and 51 more"]);
}
