//! One extension's Secret in the pods of another.

use base64::prelude::{BASE64_STANDARD, Engine};
use olm_e2e::{Bundle, OBJECT_SETS, Value, World, json, stays, until};

use crate::{fixtures::*, manifests::*};

fn provider(package: &str) -> Bundle {
    Bundle::new(package, "1.0.0")
        .declares(json!({"provides": [{"name": "sql", "interface": "postgresql", "secret": "login"}]}))
}

fn set_password(world: &World, namespace: &str, password: &str) {
    world.apply(
        &core(namespace, "secrets", "login"),
        "operator",
        secret("login", json!({"password": password})),
    );
}

fn with(provider: &str) -> Value {
    json!({"integrations": [{"name": "db", "extension": provider, "endpoint": "sql", "env": {"password": "PASS"}}]})
}

fn copy(consumer: &str, plural: &str) -> String {
    core(consumer, plural, &format!("olm-binding.db.{consumer}"))
}

#[track_caller]
fn gets(world: &World, consumer: &str, password: &str) {
    world.wait_until(&copy(consumer, "secrets"), password, |it| {
        it["data"]["password"] == BASE64_STANDARD.encode(password)
    });
}

#[test]
fn a_consumer_waits_for_its_provider_follows_it_and_holds_its_uninstall() {
    let world = World::shared();
    let consumer = start(world, &[Bundle::new("diner", "1.0.0")], with("pantry"));
    world.wait_says(&consumer, "Ready", "waiting for extension pantry, which doesn't exist");
    let pantry = installed(world, &[provider("pantry")], json!({}));
    world.wait_says(&consumer, "Ready", "waiting for Secret pantry/login");
    assert!(!world.exists(&deployment("diner")));
    set_password(world, "pantry", "first-secret");
    world.reaches(&consumer, "1.0.0");
    assert_eq!(world.get(&copy("diner", "secrets"))["data"]["type"], BASE64_STANDARD.encode("postgresql"));

    let generation = || world.get(&deployment("diner"))["metadata"]["generation"].as_i64();
    let scale = json!({"target": {"kind": "Deployment"}, "patch": "spec: {replicas: 3}"});
    world.patch(&pantry, json!({"spec": {"patches": [scale]}}));
    world.wait_until(&copy("diner", "configmaps"), "the scale", |it| it["data"]["ready-replicas"] == "3");
    world.delete(&copy("diner", "secrets"));
    gets(world, "diner", "first-secret");
    world.patch(&copy("diner", "secrets"), json!({"stringData": {"password": "tampered"}}));
    gets(world, "diner", "first-secret");
    assert_eq!(generation(), Some(1));

    set_password(world, "pantry", "second-secret");
    until("a restart", || generation() == Some(2));
    world.delete(&core("pantry", "secrets", "login"));
    let warned = world.wait_until(&consumer, "a warning", |it| {
        text(&it["status"]["warnings"][0]).contains("last copy stays")
    });
    gets(world, "diner", "second-secret");
    let sets = world.list(&format!("{OBJECT_SETS}?labelSelector={OWNER}=diner"));
    let shown =
        json!([warned, sets, world.list("/api/v1/namespaces/default/events"), world.controller().log()])
            .to_string();
    assert!(
        sets.len() == 1
            && !shown.contains("second-secret")
            && !shown.contains(&BASE64_STANDARD.encode("second-secret"))
    );

    world.delete(&pantry);
    world.wait_says(&pantry, "Ready", "diner (for an integration)");
    world.patch(&consumer, json!({"spec": {"integrations": null}}));
    [pantry, copy("diner", "secrets"), copy("diner", "configmaps")]
        .iter()
        .for_each(|path| world.wait_gone(path));
    let template = world.get(&deployment("diner"))["spec"]["template"].to_string();
    assert!(!template.contains("binding") && !template.contains("PASS"), "{template}");
}

#[test]
fn a_rotation_costs_two_writes_for_each_consumer_and_a_restart_none() {
    let world = &World::private();
    installed(world, &[provider("well")], json!({}));
    set_password(world, "well", "old");
    let names = ["ewer", "jug", "pail"];
    names.iter().for_each(|name| drop(installed(world, &[Bundle::new(name, "1.0.0")], with("well"))));
    let settled = || {
        let mut last = usize::MAX;
        until("quiet", || {
            std::thread::sleep(std::time::Duration::from_secs(2));
            std::mem::replace(&mut last, world.requests_by("operator-controller").len()) == last
        });
        writes(world, "/")
            - writes(world, "/leases/")
            - writes(world, "/selfsubject")
            - writes(world, "/token")
            - writes(world, "olmv1-settings")
    };
    let before = settled();
    set_password(world, "well", "new");
    for name in names {
        world.wait_until(&deployment(name), "a restart", |it| it["status"]["observedGeneration"] == 2);
    }
    assert_eq!(settled() - before, 2 * names.len());
    world.controller().restart();
    assert_eq!(settled() - before, 2 * names.len());
}

#[test]
fn what_does_not_fit_is_named_and_nothing_is_copied() {
    let world = World::shared();
    installed(world, &[provider("spring")], json!({}));
    set_password(world, "spring", "water");
    let needy =
        Bundle::new("thirsty", "1.0.0").declares(json!({"requires": [{"name": "db", "interface": "redis"}]}));
    let extension = start(world, &[needy], json!({}));
    world.wait_says(&extension, "Ready", "it waits for the integration \"db\", with the interface redis");
    for (integration, cause) in [
        (json!({"endpoint": "http"}), "has no endpoint \"http\""),
        (json!({"endpoint": "sql"}), "requires the interface \"redis\""),
        (json!({"secret": "login", "env": {"token": "TOKEN"}}), "has no key \"token\""),
    ] {
        let mut integration = integration;
        (integration["name"], integration["extension"]) = ("db".into(), "spring".into());
        world.patch(&extension, json!({"spec": {"integrations": [integration]}}));
        world.wait_says(&extension, "Ready", cause);
    }
    assert!(!world.exists(&copy("thirsty", "secrets")) && !world.exists(&deployment("thirsty")));
}

#[test]
fn two_that_need_each_other_start_and_go() {
    let world = World::shared();
    let shipping = |name: &str| provider(name).object(secret("login", json!({"password": name})));
    let both =
        [("yin", "yang"), ("yang", "yin")].map(|(name, other)| start(world, &[shipping(name)], with(other)));
    gets(world, "yin", "yang");
    gets(world, "yang", "yin");
    both.iter().for_each(|extension| drop(world.reaches(extension, "1.0.0")));
    both.iter().for_each(|extension| world.delete(extension));
    both.iter().chain([&copy("yin", "secrets")]).for_each(|path| world.wait_gone(path));
}

#[test]
fn a_secret_crosses_namespaces_only_for_an_account_that_may_read_it() {
    let world = World::shared();
    installed(world, &[provider("vault")], json!({}));
    set_password(world, "vault", "gold");
    world.account("visitor", "installer", &[]);
    let allow = |namespace: &str| {
        let subjects = [json!({"kind": "ServiceAccount", "namespace": "visitor", "name": "installer"})];
        let binding = json!({"metadata": {"name": "visitor"}, "roleRef": {"kind": "ClusterRole", "name": "admin"}, "subjects": subjects});
        world.create(&format!("{RBAC}/namespaces/{namespace}/rolebindings"), binding);
    };
    allow("visitor");
    let bundle = Bundle::new("visitor", "1.0.0").without_crd().plain_manifests().object(workload(
        "Deployment",
        "visitor",
        json!({}),
    ));
    let mut spec = with("vault");
    spec["actAs"] = json!({"serviceAccount": "installer"});
    let extension = start(world, &[bundle], spec);
    world.wait_says(&extension, "Ready", "cannot get resource \"secrets\"");
    stays("no copy", || !world.exists(&copy("visitor", "secrets")));
    allow("vault");
    world.reaches(&extension, "1.0.0");
    gets(world, "visitor", "gold");
}

#[test]
fn a_consumer_that_makes_its_own_namespace_gets_its_copy() {
    let world = World::shared();
    installed(world, &[provider("quarry")], json!({}));
    set_password(world, "quarry", "stone");
    world.publish("mason", &[Bundle::new("mason", "1.0.0")]);
    let mut spec = with("quarry");
    (spec["namespace"], spec["objects"]) =
        ("mason".into(), json!([object("v1", "Namespace", "mason", json!({}))]));
    spec["source"] = json!({"sourceType": "Catalog", "catalog": {"packageName": "mason"}});
    world.create(
        olm_e2e::EXTENSIONS,
        object("olm.operatorframework.io/v1", "ClusterExtension", "mason", json!({"spec": spec})),
    );
    gets(world, "mason", "stone");
}
