//! Which runs start, and which a step or a schedule asks for.

use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use olm_api::{ExtensionAction, keys};
use olm_plan::Family;
use olm_plan::actions::{Gate, HISTORY, Schedules, Verdict, admit, surplus};
use serde_json::{Value, from_value, json};

use crate::kite::Kite;
use crate::story::Story;

fn with_backup(mut more: Value) -> Story {
    let mut story = Story::installed([Kite::new("1.0.0"), Kite::new("2.0.0")]);
    (more["name"], more["job"]) = (json!("backup"), json!({"template": {"spec": {"containers": [{}]}}}));
    story.spec["actions"] = json!([more]);
    story
}

fn annotated(story: &Story, key: &str, value: Option<String>) -> Family {
    let mut extension = story.extension();
    extension.annotations_mut().extend(value.map(|value| (key.into(), value)));
    Family { extension: Some(extension.into()), ..story.snapshot().family }
}

fn at(time: &str) -> Timestamp {
    format!("2030-03-{time}:00Z").parse().expect("a time")
}

fn ended(run: &ExtensionAction, type_: &str, time: &str) -> Arc<ExtensionAction> {
    let condition =
        json!({"type": type_, "status": "True", "reason": "", "message": "", "lastTransitionTime": at(time)});
    let status = from_value(json!({"job": "a", "conditions": [condition]})).expect("a status");
    Arc::new(ExtensionAction { status: Some(status), ..run.clone() })
}

fn request(namespace: &str, name: &str, action: &str) -> ExtensionAction {
    let metadata = json!({"name": name, "namespace": namespace});
    from_value(json!({"metadata": metadata, "spec": {"extension": "kite", "action": action}})).expect("a run")
}

#[test]
fn only_a_declared_action_runs_and_only_in_the_extensions_namespace() {
    let family = with_backup(json!({})).snapshot().family;
    let judge = |namespace, action, family| {
        admit(&request(namespace, "a", action), family).map(drop).map_err(|it| it.reason)
    };
    assert_eq!(judge("tools", "backup", &family), Ok(()));
    assert_eq!(judge("tools", "wipe", &family), Err("UnknownAction"));
    assert_eq!(judge("shop", "backup", &family), Err("WrongNamespace"));
    let nobody = Family::empty("kite");
    assert_eq!(judge("tools", "backup", &nobody), Err("UnknownExtension"));
}

#[test]
fn an_upgrade_waits_for_one_fresh_run_of_its_own_unless_that_is_skipped() {
    let mut story = with_backup(json!({"before": ["Upgrade"]}));
    story.spec["config"] =
        json!({"configType": "Inline", "inline": {"deploymentConfig": {"annotations": {"a": "b"}}}});
    assert!(
        Gate::before_upgrade(&story.draft(), &story.snapshot().family).is_none(),
        "settings are no upgrade"
    );
    let draft = story.pin("2.0.0").draft();
    let gate =
        |skipped| Gate::before_upgrade(&draft, &annotated(&story, keys::SKIP_ACTION, skipped)).unwrap();
    let verdict = |run: Arc<ExtensionAction>, now| gate(None).verdict(&[run], at(now));
    let Verdict::Start(run) = gate(None).verdict(&[], at("01T10:00")) else { panic!("nothing starts") };

    assert!(matches!(verdict(run.clone().into(), "01T10:00"), Verdict::Running(_)));
    assert!(matches!(verdict(request("tools", "by-hand", "backup").into(), "01T10:00"), Verdict::Running(_)));
    assert_eq!(verdict(ended(&run, "Complete", "01T10:00"), "01T10:59"), Verdict::Open);
    assert!(matches!(verdict(ended(&run, "Complete", "01T10:00"), "01T11:01"), Verdict::Outdated(_)));
    let impostor = request("tools", &run.name_any(), "harmless");
    assert!(matches!(verdict(ended(&impostor, "Complete", "01T10:00"), "01T10:00"), Verdict::Failed(_)));
    let failed = [ended(&run, "Failed", "01T10:00")];
    assert!(matches!(gate(Some("another".into())).verdict(&failed, at("01T10:00")), Verdict::Failed(_)));
    assert_eq!(gate(Some(run.name_any())).verdict(&failed, at("01T10:00")), Verdict::Open);
}

#[test]
fn a_schedule_follows_its_zone_never_overlaps_and_makes_up_for_missed_times_once() {
    let mut story = with_backup(json!({"schedule": "0 2 * * *", "timeZone": "Europe/Berlin"}));
    let mut recorded = None;
    let mut pass = |story: &Story, runs: &[Arc<ExtensionAction>], now| {
        let schedules = Schedules::of(&annotated(story, keys::SCHEDULED, recorded.clone()), runs, at(now));
        recorded = schedules.record.unwrap_or(recorded.take());
        (schedules.due, schedules.next)
    };
    assert_eq!(pass(&story, &[], "01T12:00"), (vec![], Some(at("02T01:00"))));
    let (due, next) = pass(&story, &[], "02T01:00");
    assert_eq!((due.len(), next), (1, Some(at("03T01:00"))));
    assert!(pass(&story, &[], "02T01:01").0.is_empty(), "a cancelled run is not made again");
    assert!(pass(&story, &[due[0].clone().into()], "03T01:00").0.is_empty(), "the last one goes on");
    let over = [ended(&due[0], "Complete", "09T12:00")];
    assert_eq!([pass(&story, &over, "09T12:00").0.len(), pass(&story, &over, "09T12:01").0.len()], [1, 0]);

    story.spec["paused"] = true.into();
    assert!(pass(&story, &[], "20T12:00").0.is_empty());
    (story.spec["paused"], story.spec["actions"][0]["schedule"]) = (false.into(), "0 3 * * *".into());
    assert!(pass(&story, &[], "20T12:00").0.is_empty(), "a new schedule has missed nothing");
}

#[test]
fn the_oldest_ended_runs_of_each_action_go() {
    let run = |action, minute: usize| {
        ended(
            &request("tools", &format!("{action}{minute}"), action),
            "Complete",
            &format!("01T10:{minute:02}"),
        )
    };
    let mut runs: Vec<_> = (0..HISTORY + 2).map(|minute| run("backup", minute)).collect();
    runs.extend([run("audit", 0), request("tools", "running", "backup").into()]);
    assert_eq!(surplus(&runs).iter().map(|run| run.name_any()).collect::<Vec<_>>(), ["backup1", "backup0"]);
}
