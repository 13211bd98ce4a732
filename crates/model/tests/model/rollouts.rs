//! Who gets a release when.

use olm_api::model::StageState::*;
use olm_model::{Health, Report};
use serde_json::{Value, json};

use crate::story::Story;

const NONE: [&str; 0] = [];

fn two_stages(mut canary: Value, mut rest: Value, sizes: [usize; 2]) -> Story {
    (canary["name"], rest["name"]) = ("canary".into(), "rest".into());
    Story::new(json!([canary, rest]), &sizes).at_second_release()
}

fn stalled() -> Health {
    Health::Stalled("no such image".into())
}

fn offline() -> Health {
    Health::Unreachable("connection refused".into())
}

#[test]
fn the_next_stage_waits_for_a_whole_soak_which_a_failure_begins_anew() {
    let mut story = two_stages(json!({"soak": "30m"}), json!({}), [1, 2]);
    assert_eq!(story.settle(), ["canary0@2"]);
    assert_eq!(story.succeed(), NONE);
    assert_eq!((story.after(29), story.states()), (vec![], vec![Soaking, Pending]));
    story.becomes("canary0", Health::Progressing("its pod restarts".into()));
    assert_eq!(story.succeed(), NONE);
    assert_eq!(story.after(29), NONE);
    assert_eq!(story.after(2), ["rest0@2", "rest1@2"]);
}

#[test]
fn a_hub_that_restarts_keeps_the_soak_unless_a_cluster_faltered_meanwhile() {
    for (faltered, written) in [(false, vec!["rest0@2"]), (true, vec![])] {
        let mut story = two_stages(json!({"soak": "30m"}), json!({}), [1, 1]);
        story.settle();
        story.succeed();
        let mut report = std::mem::take(story.report("canary0"));
        assert_eq!(story.after(60), NONE);
        if faltered {
            report.health = Health::Ready(story.now);
        }
        *story.report("canary0") = report;
        assert_eq!(story.settle(), written);
    }
}

#[test]
fn a_failing_canary_stops_the_release_and_a_newer_one_replaces_it() {
    let mut story = two_stages(json!({}), json!({}), [1, 1]);
    story.settle();
    assert_eq!(story.becomes("canary0", stalled()), NONE);
    let expected =
        "Release 2 waits at stage canary: 1 of its clusters failed, and 0 may; canary0: no such image";
    assert_eq!(story.ready(), ("Failed".into(), expected.into()));
    story.release = 3;
    assert_eq!(story.settle(), ["canary0@3"]);
    assert_eq!(story.succeed(), ["rest0@3"]);
}

#[test]
fn a_cluster_that_takes_too_long_gives_up_its_place_and_uses_up_the_budget() {
    let mut story = two_stages(json!({}), json!({"maxConcurrent": "30%", "maxFailed": 1}), [0, 4]);
    assert_eq!(story.settle(), ["rest0@2"]);
    assert_eq!(story.after(14), NONE);
    assert_eq!(story.after(1), ["rest1@2"]);
    assert_eq!((story.after(15), story.states()), (vec![], vec![Done, Failed]));
    assert_eq!(story.succeed(), ["rest2@2"]);
}

#[test]
fn a_canary_that_fails_after_its_soak_stops_the_later_stages_where_they_are() {
    let mut story = two_stages(json!({}), json!({"maxConcurrent": 1}), [1, 2]);
    story.settle();
    assert_eq!(story.succeed(), ["rest0@2"]);
    story.becomes("canary0", stalled());
    assert_eq!((story.succeed(), story.states()), (vec![], vec![Failed, Pending]));
}

#[test]
fn a_cluster_out_of_reach_or_unfit_delays_nobody_and_catches_up() {
    let mut story = two_stages(json!({"maxConcurrent": 1}), json!({}), [3, 1]);
    story.report("canary0").health = offline();
    story.report("canary1").checks.insert(2, Err("its olm-rs is older".into()));
    assert_eq!(story.settle(), ["canary2@2"]);
    assert_eq!(story.succeed(), ["rest0@2"]);
    story.succeed();
    let expected = "2 of 4 clusters are Ready on release 2; canary0, in stage canary: connection refused";
    assert_eq!(story.ready(), ("ClustersNotReady".into(), expected.into()));
    story.report("canary1").checks.clear();
    let now = story.now;
    story.report("canary0").health = Health::Ready(now);
    assert_eq!([story.settle(), story.succeed()], [["canary0@2"], ["canary1@2"]]);
}

#[test]
fn a_canary_that_was_never_tried_or_is_cut_off_or_removed_vouches_for_nothing() {
    let mut story = two_stages(json!({"soak": "30m"}), json!({}), [1, 1]);
    assert_eq!((story.becomes("canary0", offline()), story.states()), (vec![], vec![Blocked, Pending]));
    story.becomes("canary0", Health::Ready(story.now));
    story.succeed();
    story.becomes("canary0", offline());
    // A hub that restarts doesn't know that it had the release.
    *story.report("canary0") = Report { health: offline(), ..Report::default() };
    assert_eq!((story.after(60), story.states()), (vec![], vec![Failed, Pending]));
    story.clusters.remove(0);
    assert_eq!((story.after(60), story.states()), (vec![], vec![Blocked, Pending]));
}

#[test]
fn a_cluster_that_joins_gets_its_stages_last_good_release() {
    let mut story = two_stages(json!({}), json!({}), [1, 1]);
    story.settle();
    story.becomes("canary0", stalled());
    story.join("early", 0);
    story.join("late", 1);
    assert_eq!(story.settle(), ["early@1", "late@1"]);
    assert_eq!(story.succeed(), NONE);
}

#[test]
fn an_approval_is_for_one_release_and_a_window_for_changes_alone() {
    let window = json!({"schedule": "0 2 * * *", "duration": "1h"});
    let mut story = two_stages(json!({}), json!({"approval": "Manual", "window": window}), [0, 1]);
    story.model.spec.approved.insert("rest".into(), 1);
    assert_eq!((story.settle(), story.states()), (vec![], vec![Done, AwaitingApproval]));
    story.model.spec.approved.insert("rest".into(), 2);
    assert_eq!((story.settle(), story.states()), (vec![], vec![Done, AwaitingWindow]));
    assert_eq!(story.pass().recheck_at, "2026-01-06T02:00:00Z".parse().ok());
    assert_eq!(story.after(14 * 60), ["rest0@2"]);
}

#[test]
fn a_paused_model_starts_on_no_cluster() {
    let mut story = two_stages(json!({}), json!({}), [1, 1]);
    story.settle();
    story.model.spec.paused = true;
    assert_eq!((story.succeed(), story.ready().0), (vec![], "Paused".into()));
    story.model.spec.paused = false;
    assert_eq!(story.settle(), ["rest0@2"]);
}
