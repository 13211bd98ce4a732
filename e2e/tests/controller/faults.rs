//! Crashes, outages and leader changes.

use olm_e2e::{Bundle, FAST_ELECTION, World, condition, json, stays, until};

use crate::fixtures::*;

#[test]
fn every_step_survives_kill_9() {
    let world = World::private();
    let versions = ["1.0.0", "1.1.0", "1.2.0", "1.3.0", "1.4.0", "1.5.0"];
    let marked = |bundle: Bundle| {
        let own = config_map(&format!("only-{}", bundle.version), json!({}));
        with_validation(bundle.object(own))
    };
    let bundles: Vec<_> = Bundle::chain("crash", &versions).into_iter().map(marked).collect();
    let extension = start(&world, &bundles, json!({}));
    // Killing it after each write in turn reaches steps that no timer could be aimed at.
    let crash_until = |done: &dyn Fn() -> bool, stride: usize| {
        until("convergence", || {
            let seen = writes(&world, "");
            until("progress", || done() || writes(&world, "") >= seen + stride);
            world.controller().restart();
            done()
        });
    };
    crash_until(&|| world.installed_version(&extension).is_some(), 1);
    let widget = world.create_widget("crash", "precious", json!({"size": 1}));
    for (stride, version) in versions.iter().enumerate().skip(1).take(3) {
        world.pin(&extension, version);
        crash_until(&|| world.installed_version(&extension).as_deref() == Some(version), stride);
    }
    until("pruning", || {
        world.list(&format!("/api/v1/namespaces/crash/configmaps?labelSelector={OWNER}")).len() == 1
    });
    assert!(!world.exists(&revision("crash", 5)), "a crash must not make a revision twice");
    world.delete(&extension);
    crash_until(&|| !world.exists(&extension), 1);
    assert!(world.exists(&widget) && !world.exists(&deployment("crash")));

    // The garbage collector erases the request to orphan before the controller is back.
    let extension = installed(&world, &[Bundle::new("unseen", "1.0.0")], json!({}));
    world.controller().kill();
    world.delete(&format!("{extension}?propagationPolicy=Orphan"));
    world.wait_until(&extension, "the garbage collector", |found| {
        !found["metadata"]["finalizers"].to_string().contains("orphan")
    });
    world.controller().restart();
    world.wait_gone(&extension);
    assert!(world.exists(&deployment("unseen")));
}

#[test]
fn a_restart_writes_nothing_and_outages_are_outlasted() {
    let world = World::private();
    let extension = installed(
        &world,
        &Bundle::chain("hardy", &["1.0.0", "2.0.0", "3.0.0"])
            .into_iter()
            .map(with_validation)
            .collect::<Vec<_>>(),
        json!({}),
    );
    until("the Event", || !events(&world, "hardy").is_empty());
    assert!(world.controller().terminate().success());
    let before = writes(&world, "hardy");
    world.controller().restart();
    until("a look at the last object", || {
        let requests = world.requests_by("operator-controller");
        requests
            .iter()
            .any(|event| event["verb"] == "get" && text(&event["requestURI"]).contains("hook.hardy"))
    });
    stays("nothing is written", || writes(&world, "hardy") == before);

    world.catalogd.kill();
    world.registry.stop();
    world.controller().restart();
    let found = world.wait_says(&extension, "Progressing", "catalog \"hardy\"");
    assert_eq!(condition(&found, "Ready")["status"], "True");
    world.delete(&deployment("hardy"));
    world.wait_exists(&deployment("hardy"));
    world.pin(&extension, "2.0.0");
    world.catalogd.restart();
    world.wait_says(&extension, "Progressing", "error for resolved bundle \"hardy.v2.0.0\"");
    world.registry.start();
    world.reaches(&extension, "2.0.0");

    world.pin(&extension, "3.0.0");
    world.restart_api_server();
    world.reaches(&extension, "3.0.0");
}

#[test]
fn a_change_during_an_expired_watch_is_found() {
    let world = World::private();
    let extension = installed(&world, &Bundle::chain("expired", &["1.0.0", "2.0.0"]), json!({}));
    world.controller().pause();
    world.restart_api_server();
    world.remove(&deployment("expired"));
    world.compact();
    world.controller().resume();
    world.wait_exists(&deployment("expired"));
    world.pin(&extension, "2.0.0");
    world.reaches(&extension, "2.0.0");
}

#[test]
fn a_throttling_api_server_only_slows_it_down() {
    let world = World::private();
    let flow = "/apis/flowcontrol.apiserver.k8s.io/v1";
    let limited = json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    world.create(
        &format!("{flow}/prioritylevelconfigurations"),
        json!({"metadata": {"name": "narrow"}, "spec": {"type": "Limited", "limited": limited}}),
    );
    let rule = json!({
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": olm_e2e::SYSTEM_NAMESPACE, "name": "operator-controller"}}],
        "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": true, "namespaces": ["*"]}],
    });
    let spec =
        json!({"matchingPrecedence": 2, "priorityLevelConfiguration": {"name": "narrow"}, "rules": [rule]});
    let schema =
        world.create(&format!("{flow}/flowschemas"), json!({"metadata": {"name": "narrow"}, "spec": spec}));
    let bundles: Vec<_> = (0..6).map(|i| Bundle::new(&format!("crowd{i}"), "1.0.0")).collect();
    world.publish("crowd", &bundles);
    world.controller().pause();
    let extensions: Vec<_> =
        bundles.iter().map(|bundle| world.install("crowd", &bundle.package, json!({}))).collect();
    world.controller().resume();
    until("a 429", || {
        world.requests_by("operator-controller").iter().any(|event| event["responseStatus"]["code"] == 429)
    });
    world.delete(&schema);
    extensions.iter().for_each(|extension| drop(world.reaches(extension, "1.0.0")));
}

#[test]
fn a_standby_takes_over_and_a_deposed_leader_stops() {
    let world = World::builder().controller_flags(&FAST_ELECTION).start();
    let extension = installed(&world, &Bundle::chain("relay", &["1.0.0", "2.0.0"]), json!({}));
    let standby = world.add_controller(&[]);
    standby.wait_ready();
    stays("one leader", || !standby.log().contains("reconciling"));
    world.pin(&extension, "2.0.0");
    world.controller().pause();
    until("the standby to lead", || standby.log().contains("reconciling"));
    world.reaches(&extension, "2.0.0");
    world.controller().resume();
    assert!(!world.controller().wait_exit().success());
    assert!(!world.exists(&revision("relay", 3)));
}
