//! Models without members.

use olm_e2e::{
    Bundle, CATALOGS, Chart, ChartRepository, MODELS, Request, World, condition, json, model_extension,
    stays, until,
};

use crate::{extension, says, words};

#[test]
fn what_a_cluster_runs_is_exported_and_adopted_only_on_request_and_an_idle_hub_asks_nothing() {
    let world = World::private();
    let (plugin, kite, file) = (world.plugin(), extension("kite"), world.directory().join("model.json"));
    world.publish("kites", &Bundle::chain("kite", &["1.0.0", "1.1.0"]));
    world.reaches(
        &world.install("kites", "kite", json!({"source": {"catalog": {"version": "1.0.x"}}})),
        "1.0.0",
    );
    let pods = || world.list("/apis/apps/v1/namespaces/kite/deployments")[0]["spec"]["template"].clone();
    let (mut exported, before) = (plugin.json(&words("model export shop -o json")), pods());
    exported["spec"]["adopt"] = false.into();
    let model = world.create(MODELS, exported.clone());
    world.wait_says(&model, "Stalled", "ClusterExtension kite exists, and is not this model's");
    assert!(!world.exists(&format!("{CATALOGS}/shop.kites")));
    world.patch(&model, json!({"spec": {"adopt": true}}));
    world.wait_for(&model, "Ready", "True");
    assert!(world.get(&kite)["spec"]["source"]["catalog"]["selector"]["matchLabels"].is_null());
    assert_eq!(pods(), before);
    let rival = world.create_model("rival", world.get(&model)["spec"].clone());
    world.wait_says(&rival, "Stalled", "ClusterExtension kite belongs to model shop");
    world.remove(&rival);

    let mut plan = |version: &str| {
        exported["spec"]["extensions"][0]["spec"]["source"]["catalog"]["version"] = version.into();
        std::fs::write(&file, format!("\u{feff}{exported:#}").replace('\n', "\r\n")).unwrap();
        plugin.run(&["model", "plan", "-f", file.to_str().unwrap()])
    };
    says(&plan("1.x").stdout, &["Release 2 would start", "kite 1.0.0 → 1.1.0", "all: 1 cluster"]);
    assert_eq!(plan("7.x").code, Some(3));
    says(&plugin.ok(&words("model get shop")), &["kite kite 1.0.0 1.0.0 kites"]);
    let metrics = Request::get(&world.controller().metrics_url).token(&world.admin_token).send().text();
    says(&metrics, &[r#"olm_model_stage{name="shop",stage="all",state="Done"} 1"#]);

    exported["spec"]["extensions"][0]["spec"]["source"]["catalog"]["version"] = "1.x".into();
    world.patch(&model, json!({"spec": exported["spec"]}));
    assert_eq!(world.reaches(&kite, "1.1.0")["status"]["install"]["catalog"], "shop.kites");

    let mut requests = 0;
    until("the controller to rest", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        std::mem::replace(&mut requests, world.requests_by("operator-controller").len()) == requests
    });
    stays("it asks nothing", || world.requests_by("operator-controller").len() == requests);
}

#[test]
fn a_change_on_the_cluster_is_undone_unless_the_model_is_paused_and_a_dropped_extension_goes() {
    let (world, plugin, mill) = (World::shared(), World::shared().plugin(), extension("mill"));
    world.publish(
        "farm",
        &[Bundle::new("mill", "1.0.0").requires("well", ">=1.0.0"), Bundle::new("well", "1.0.0")],
    );
    let both = ["mill", "well"].map(|name| model_extension(name, json!({})));
    let model = world.create_model("farm", json!({"catalogs": ["farm"], "extensions": both}));
    world.wait_for(&model, "Ready", "True");
    assert_eq!(world.get(&extension("well"))["spec"]["namespace"], "well");

    plugin.ok(&words("model pause farm"));
    world.wait_until(&model, "the pause", |it| !condition(it, "Ready").is_null());
    let version = || world.get(&mill)["spec"]["source"]["catalog"]["version"].clone();
    world.patch(
        &mill,
        json!({"spec": {"progressDeadlineMinutes": 12, "source": {"catalog": {"version": "1.x"}}}}),
    );
    stays("the edit", || version() == "1.x");
    plugin.ok(&words("model resume farm"));
    until("the repair", || version() == "1.0.0");
    assert_eq!(world.get(&mill)["spec"]["progressDeadlineMinutes"], 12);
    world.pin(&mill, "1.x");
    world.wait_says(&model, "Ready", "someone on the cluster keeps changing ClusterExtension mill");

    let widget = world.create_widget("mill", "mine", json!({}));
    world.patch(&model, json!({"spec": {"extensions": [both[1]]}}));
    world.wait_for(&model, "Ready", "True");
    assert!(!world.exists(&mill) && world.exists(&widget));
}

#[test]
fn a_chart_follows_its_repository() {
    let world = World::shared();
    let charts = ["1.0.0", "1.1.0"].map(|version| Chart::new("lamp", version));
    let repository = ChartRepository::new(&charts);
    world.serve_charts("lamps", &repository, json!({}));
    let at = |range: &str| [model_extension("lamp", json!({"source": {"catalog": {"version": range}}}))];
    let model = world.create_model("lamps", json!({"catalogs": ["lamps"], "extensions": at("1.0.x")}));
    world.wait_for(&model, "Ready", "True");
    world.patch(&model, json!({"spec": {"extensions": at("1.x")}}));
    world.wait_for(&model, "Ready", "True");
    assert_eq!(world.installed_version(&extension("lamp")).as_deref(), Some("1.1.0"));
}

#[test]
fn a_fault_in_the_spec_is_refused_or_named() {
    let world = World::shared();
    for (field, value) in [("maxConcurrent", json!(0)), ("maxFailed", json!("150%")), ("soak", json!("soon"))]
    {
        let spec = json!({"stages": [{"name": "all", field: value}]});
        let model = json!({"apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterExtensionModel", "metadata": {"name": "refused"}, "spec": spec});
        says(&world.request("POST", MODELS).json(&model).send().text(), &["is invalid", field]);
    }
    let model = world.create_model("faulty", json!({"catalogs": ["nowhere"]}));
    world.wait_says(&model, "Stalled", "there is no ClusterCatalog \"nowhere\"");
    let window = json!({"schedule": "0 2 * * *", "duration": "1h", "timeZone": "Atlantis"});
    world.patch(&model, json!({"spec": {"catalogs": null, "stages": [{"name": "night", "window": window}]}}));
    world.wait_says(&model, "Stalled", "stage night: its window: \"Atlantis\"");
    world.patch(&model, json!({"spec": {"stages": null, "rollbackTo": 7}}));
    world.wait_says(&model, "Stalled", "release 7 is not retained");
}
