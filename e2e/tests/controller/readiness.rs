//! Ready is True only when it is true, and otherwise says why. The workloads' controllers are played by hand.

use olm_e2e::{Bundle, NEVER_READY, Value, World, condition, json, stays};

use crate::{fixtures::*, manifests::*};

/// Makes a pod of a workload, with that status.
fn pod_of(world: &World, workload: &str, status: Value) -> String {
    let workload = world.wait_exists(workload);
    let mut pod = workload["spec"]["template"].clone();
    pod["metadata"]["name"] = "the-pod".into();
    let path =
        world.create(&format!("/api/v1/namespaces/{}/pods", text(&workload["metadata"]["namespace"])), pod);
    world.patch(&format!("{path}/status"), json!({"status": status}));
    path
}

fn container_that(state: Value, last: Value) -> Value {
    let container = json!({"name": "main", "image": "", "imageID": "", "ready": false, "restartCount": 1, "state": state, "lastState": last});
    json!({"containerStatuses": [container]})
}

#[test]
fn a_partition_and_a_daemon_set_are_waited_for_as_kubectl_waits() {
    let world = World::shared();
    let objects = |version: &str| {
        let template = json!({"metadata": {"annotations": {"version": version}}});
        let strategy = json!({"rollingUpdate": {"partition": 2}});
        [
            workload(
                "StatefulSet",
                "db",
                json!({"replicas": 3, "updateStrategy": strategy, "template": template}),
            ),
            workload("DaemonSet", "agent", json!({"template": template})),
        ]
    };
    let nodes = |updated: u32, available: u32| json!({"desiredNumberScheduled": 2, "currentNumberScheduled": 2, "updatedNumberScheduled": updated, "numberAvailable": available});
    let (db, agent) = (apps("fleet", "statefulsets", "db"), apps("fleet", "daemonsets", "agent"));
    let extension = ship(world, "fleet", "1.0.0", &objects("1"));
    report(world, &db, 1, pods(3, 3));
    report(world, &agent, 1, nodes(2, 2));
    world.reaches(&extension, "1.0.0");

    ship(world, "fleet", "2.0.0", &objects("2"));
    report(world, &db, 2, pods(3, 0));
    report(world, &agent, 2, nodes(1, 2));
    world.wait_says(&extension, "Ready", "fleet/db: 0 of 1 pods are updated");
    world.wait_says(&extension, "Ready", "fleet/agent: 1 of 2 pods are updated");
    report(world, &db, 2, pods(3, 1));
    report(world, &agent, 2, nodes(2, 2));
    world.reaches(&extension, "2.0.0");
    report(world, &agent, 2, nodes(2, 0));
    let down = world.wait_says(&extension, "Ready", "0 of 2 pods are available");
    assert_eq!(condition(&down, "Ready")["status"], "False");
}

#[test]
fn a_failed_job_is_named_and_runs_again_when_deleted_but_a_completed_one_does_not() {
    let world = World::shared();
    let (extension, migrate) =
        (ship(world, "chore", "1.0.0", &[job("migrate", None)]), job_at("chore", "migrate"));
    pod_of(
        world,
        &migrate,
        container_that(json!({"terminated": {"exitCode": 4, "reason": "Error"}}), json!({})),
    );
    world.end_job(&migrate, false);
    world.wait_says(&extension, "Ready", "BackoffLimitExceeded");
    world.wait_says(&extension, "Ready", "has failed: exit code 4");
    let delete = || world.delete(&format!("{migrate}?propagationPolicy=Background"));
    delete();
    world.end_job(&migrate, true);
    delete();
    world.reaches(&extension, "1.0.0");
    shipped(world, "chore", "2.0.0", &[job("migrate", None)]);
    assert!(!world.exists(&migrate));

    let mut changed = job("migrate", None);
    changed["spec"]["completions"] = 2.into();
    ship(world, "chore", "3.0.0", &[changed]);
    world.end_job(&migrate, false);
    world.remove(&extension);
    assert!(!world.exists(&migrate));
}

#[test]
fn hooks_run_around_an_upgrade_and_a_rollback_each_at_its_own_event() {
    let world = World::shared();
    let objects = |replicas: u32| {
        let mut check = object("v1", "Pod", "check", job("", None)["spec"]["template"].take());
        check["metadata"]["annotations"] = json!({"helm.sh/hook": "post-install"});
        [
            workload("Deployment", "app", json!({"replicas": replicas})),
            job("before", Some("pre-install,pre-upgrade")),
            job("after", Some("post-upgrade")),
            job("undo", Some("pre-rollback")),
            job("wipe", Some("pre-delete")),
            check,
        ]
    };
    let [before, after, undo, wipe] = ["before", "after", "undo", "wipe"].map(|name| job_at("hooked", name));
    let (app, check) = (apps("hooked", "deployments", "app"), core("hooked", "pods", "check"));
    let extension = ship(world, "hooked", "1.0.0", &objects(1));
    world.wait_says(&extension, "Ready", "hooked/before");
    assert!(!world.exists(&app));
    world.end_job(&before, true);
    world.wait_exists(&check);
    let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    world.patch(&format!("{check}/status"), json!({"status": running}));
    stays("a hook that runs is waited for", || world.installed_version(&extension).is_none());
    world.patch(&format!("{check}/status"), json!({"status": {"phase": "Succeeded"}}));
    world.reaches(&extension, "1.0.0");
    assert!(!world.exists(&after));

    ship(world, "hooked", "2.0.0", &objects(2));
    world.wait_says(&extension, "Ready", "hooked/before");
    assert_eq!(world.get(&app)["spec"]["replicas"], 1);
    let runs = [world.end_job(&before, true), world.end_job(&after, true)];
    world.reaches(&extension, "2.0.0");
    assert!(!world.exists(&undo));

    ship(world, "hooked", "1.0.0", &objects(1));
    world.end_job(&undo, true);
    world.reaches(&extension, "1.0.0");
    assert_eq!([&before, &after].map(|it| world.get(it)["metadata"]["uid"].take()), runs);
    world.remove(&extension);
    assert!(world.list(&job_at("hooked", "")).is_empty() && !world.exists(&check));
    assert_eq!(writes(world, &wipe), 0);
}

#[test]
fn status_gives_a_pods_trouble_and_no_log_text() {
    let world = World::shared();
    let pod = json!({"template": {"spec": {"containers": [{"name": "main", "image": NEVER_READY}]}}});
    let extension = ship(world, "ailing", "1.0.0", &[workload("Deployment", "app", pod)]);
    let homeless =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes"});
    let pod = pod_of(world, &apps("ailing", "deployments", "app"), json!({"conditions": [homeless]}));
    world.wait_says(&extension, "Ready", "can't be scheduled (Unschedulable): 0/3 nodes");
    let ended = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "from the log"}});
    let status = container_that(json!({"waiting": {"reason": "CrashLoopBackOff"}}), ended);
    world.patch(&format!("{pod}/status"), json!({"status": status}));
    let cause = format!("image {NEVER_READY} keeps ending (CrashLoopBackOff): exit code 137 (OOMKilled)");
    assert!(!world.wait_says(&extension, "Ready", &cause).to_string().contains("from the log"));
    world.remove(&extension);
}

#[test]
fn an_extension_quotes_the_error_of_the_dependency_that_it_waits_for() {
    let world = World::shared();
    let needing = |package, needed| Bundle::new(package, "1.0.0").requires(needed, ">=1.0.0");

    world.publish(
        "roof",
        &[needing("roof", "wall"), needing("wall", "floor"), Bundle::new("floor", "1.0.0").never_ready()],
    );
    let roof = world.install("roof", "roof", json!({}));
    world.wait_says(&roof, "Ready", "olm-floor/floor: 0 of 1 pods are available");
    world.remove(&roof);
}
