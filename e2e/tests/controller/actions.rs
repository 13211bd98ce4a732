//! ExtensionActions, and the steps and schedules that make them.

use olm_e2e::{Bundle, Chart, Value, World, condition, json, stays, until};

use crate::{charts::start_chart, fixtures::*, manifests::*};

fn action(name: &str, mut more: Value) -> Value {
    (more["name"], more["job"]) = (name.into(), job(name, None)["spec"].take());
    more["parameters"] =
        json!({"type": "object", "properties": {"target": {"type": "string", "default": "local"}}});
    more
}

fn runs(namespace: &str) -> String {
    format!("/apis/olm.operatorframework.io/v1/namespaces/{namespace}/extensionactions")
}

fn request(extension: &str, name: &str, action: &str, parameters: Value) -> Value {
    let spec = json!({"extension": extension, "action": action, "parameters": parameters});
    object("olm.operatorframework.io/v1", "ExtensionAction", name, json!({"spec": spec}))
}

fn run(world: &World, extension: &str, name: &str, action: &str) -> String {
    world.create(&runs(extension), request(extension, name, action, json!({})))
}

/// The name of the run that a message tells how to retry.
fn held_by(world: &World, extension: &str) -> String {
    let held = world.wait_says(extension, "Progressing", "To retry");
    let message = text(&condition(&held, "Progressing")["message"]);
    message
        .split("extensionaction ")
        .nth(1)
        .and_then(|rest| rest.split(' ').next())
        .unwrap_or_default()
        .into()
}

#[test]
fn a_run_has_outputs_is_cancelled_by_deletion_and_is_refused_by_name() {
    let world = World::shared();
    let declared = json!({"actions": [action("backup", json!({}))]}).to_string();
    let extension = installed(
        world,
        &[Bundle::new("actor", "1.0.0").file("metadata/extension.yaml", declared)],
        json!({}),
    );
    world.patch(
        &extension,
        json!({"spec": {"actions": [{"name": "backup", "claim": "dumps", "timeout": "5m"}]}}),
    );
    let first = run(world, "actor", "first", "backup");
    assert_eq!(world.get(&world.next_job("actor"))["spec"]["activeDeadlineSeconds"], 300);
    world.complete_next_job("actor", &json!({"bytes": 12}));
    let status = world.wait_for(&first, "Complete", "True")["status"].take();
    assert_eq!(
        (&status["outputs"], &status["files"]),
        (&json!({"bytes": 12}), &json!({"claim": "dumps", "path": status["job"]}))
    );
    assert!(!world.exists(&revision("actor", 2)), "an action makes no revision");
    let edit =
        world.request("PATCH", &first).body("application/merge-patch+json", r#"{"spec": {"action": "b"}}"#);
    assert!(edit.send().text().contains("spec is immutable"));

    let mut peeking = request("actor", "peeking", "backup", json!({}));
    peeking["metadata"]["annotations"] = json!({"olm.operatorframework.io/job": status["job"]});
    for (namespace, run, cause) in [
        ("actor", request("actor", "typed", "backup", json!({"target": 7})), "parameters.target"),
        ("actor", request("actor", "unknown", "wipe", json!({})), "no action \"wipe\", only backup"),
        ("default", request("actor", "stray", "backup", json!({})), "must be in namespace actor"),
        ("actor", request("nobody", "early", "backup", json!({})), "no extension \"nobody\""),
        ("actor", peeking, "is gone"),
    ] {
        let refused = world.wait_says(&world.create(&runs(namespace), run), "Failed", cause);
        assert!(refused["status"]["outputs"].is_null() && world.running_jobs(namespace).is_empty());
    }

    let (second, job) = (run(world, "actor", "second", "backup"), world.next_job("actor"));
    world.delete(&second);
    world.wait_gone(&job);
}

#[test]
fn no_restart_and_no_restore_repeats_a_run() {
    let world = &World::private();
    installed(world, &[Bundle::new("once", "1.0.0")], json!({"actions": [action("wipe", json!({}))]}));
    let (path, job) = (run(world, "once", "wipe", "wipe"), world.next_job("once"));
    let mut saved = world.wait_says(&path, "Ready", "is running");
    world.controller().kill();
    world.remove(&format!("{job}?propagationPolicy=Background"));
    saved["metadata"] = json!({"name": "restored", "annotations": saved["metadata"]["annotations"]});
    let restored = world.create(&runs("once"), saved);
    world.controller().restart();
    [path, restored].iter().for_each(|run| drop(world.wait_says(run, "Failed", "it is not run again")));
    assert!(world.running_jobs("once").is_empty());
}

#[test]
fn a_failed_backup_holds_its_step_until_it_is_retried_or_skipped() {
    let world = World::shared();
    let backup = action("backup", json!({"before": ["Upgrade", "Uninstall"]}));
    let extension =
        installed(world, &Bundle::chain("wary", &["1.0.0", "2.0.0", "3.0.0"]), json!({"actions": [backup]}));
    world.pin(&extension, "2.0.0");
    world.end_job(&world.next_job("wary"), false);
    let failed = held_by(world, &extension);
    stays("the upgrade is held", || !world.exists(&revision("wary", 2)));
    world.delete(&format!("{}/{failed}", runs("wary")));
    world.end_job(&world.next_job("wary"), true);
    world.reaches(&extension, "2.0.0");

    world.pin(&extension, "3.0.0");
    world.end_job(&world.next_job("wary"), false);
    world.patch(&extension, json!({"metadata": {"annotations": {"olm.operatorframework.io/skip-action": held_by(world, &extension)}}}));
    world.reaches(&extension, "3.0.0");

    world.delete(&extension);
    let last = world.next_job("wary");
    stays("the operator runs", || world.exists(&deployment("wary")));
    world.end_job(&last, true);
    world.wait_gone(&extension);
    until("only the last backup to be on record", || world.list(&runs("wary")).len() == 1);
}

#[test]
fn an_action_that_follows_is_part_of_its_rollout() {
    let world = World::shared();
    let spec = json!({"actions": [action("check", json!({"after": ["Install", "Upgrade"]}))], "upgrade": {"onFailure": "Rollback"}});
    let extension = start(world, &Bundle::chain("proven", &["1.0.0", "2.0.0"]), spec);
    world.wait_says(&extension, "Ready", "the install waits for action check");
    world.end_job(&world.next_job("proven"), true);
    world.reaches(&extension, "1.0.0");

    world.pin(&extension, ">=1.0.0");
    let job = world.next_job("proven");
    let image = || container(&world.get(&deployment("proven")))["image"].clone();
    assert_eq!(image(), "registry.invalid/proven:2.0.0");
    world.end_job(&job, false);
    let failed = world.wait_until(&extension, "a failure", |it| it["status"]["failedUpgrade"].is_object());
    assert!(text(&failed["status"]["failedUpgrade"]["message"]).contains("did not pass its actions"));
    world.wait_for(&revision("proven", 3), "Succeeded", "True");
    assert_eq!((image(), world.running_jobs("proven")), (json!("registry.invalid/proven:1.0.0"), vec![]));
}

#[test]
fn missed_times_run_once_and_a_bad_schedule_is_named() {
    let world = World::shared();
    let yearly = action("yearly", json!({"schedule": "0 0 1 6 *", "timeZone": "Asia/Tokyo"}));
    let extension = installed(world, &[Bundle::new("timed", "1.0.0")], json!({"actions": [yearly]}));
    let key = "olm.operatorframework.io/scheduled";
    let followed =
        world.wait_until(&extension, "a record", |it| it["metadata"]["annotations"][key].is_string());
    let mut record: Value = text(&followed["metadata"]["annotations"][key]).parse().unwrap();
    assert!(world.list(&runs("timed")).is_empty());
    record["yearly"]["until"] = "2001-01-01T00:00:00Z".into();
    world.patch(&extension, json!({"metadata": {"annotations": {key: record.to_string()}}}));
    world.end_job(&world.next_job("timed"), false);
    until("an Event", || events(world, "timed").contains(&"ActionFailed".into()));
    stays("one run", || world.list(&runs("timed")).len() == 1);

    world.patch(&extension, json!({"spec": {"actions": [action("yearly", json!({"schedule": "yearly"}))]}}));
    world.wait_says(&extension, "Progressing", "action \"yearly\": schedule \"yearly\"");
}

#[test]
fn old_runs_go_unless_a_manifest_would_bring_them_back() {
    let world = World::shared();
    installed(world, &[Bundle::new("busy", "1.0.0")], json!({}));
    let applied = format!("{}/applied", runs("busy"));
    world.apply(&applied, "gitops", request("busy", "applied", "none", json!({})));
    (10..24).for_each(|number| drop(run(world, "busy", &format!("run-{number}"), "none")));
    until("ten and the applied one", || world.list(&runs("busy")).len() == 11);
    assert!(world.exists(&applied) && world.exists(&format!("{}/run-23", runs("busy"))));
}

#[test]
fn the_job_is_made_as_the_extensions_account() {
    let world = World::shared();
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]});
    world.account("humble", "installer", &[rule]);
    let bundle =
        Bundle::new("humble", "1.0.0").without_crd().plain_manifests().object(config_map("a", json!({})));
    installed(
        world,
        &[bundle],
        json!({"actAs": {"serviceAccount": "installer"}, "actions": [action("go", json!({}))]}),
    );
    world.wait_says(
        &run(world, "humble", "go", "go"),
        "Failed",
        "\"system:serviceaccount:humble:installer\" cannot create",
    );
}

#[test]
fn a_charts_test_is_an_action_with_what_it_needs() {
    let world = World::shared();
    let pod = object("v1", "Pod", "ping", json!({"spec": job("ping", None)["spec"]["template"]["spec"]}));
    let chart = Chart::new("examined", "1.0.0").hook(pod, "test", &[]).hook(
        config_map("script", json!({"a": "b"})),
        "test",
        &[],
    );
    let (extension, _repository) = start_chart(world, &[chart], json!({}));
    world.reaches(&extension, "1.0.0");
    let script = core("examined", "configmaps", "script");
    assert!(!world.exists(&script));
    for name in ["first", "second"] {
        let test = run(world, "examined", name, "ping");
        world.end_job(&world.next_job("examined"), true);
        world.wait_for(&test, "Complete", "True");
        assert!(world.exists(&script));
    }
    world.remove(&extension);
    world.wait_gone(&script);
}
