//! A canary and a second cluster, as the plugin shows them. The hub is its own canary.

use olm_e2e::{Bundle, CATALOGS, Image, Plugin, World, catalog_blobs, json, model_extension, stays, until};

use crate::{extension, says, words, writes};

struct Fleet {
    hub: World,
    rest: World,
    plugin: Plugin,
    model: String,
}

const SETTINGS: &str = "/api/v1/namespaces/olmv1-system/secrets/settings";

impl Fleet {
    /// With `kite` 1.0.0 everywhere.
    fn start() -> Self {
        let (hub, rest) = (World::private(), World::private());
        let plugin = hub.plugin_with_contexts(&[("rest", &rest)]);
        plugin.ok(&words("cluster add hub --name first --labels ring=canary"));
        plugin.ok(&words("cluster add rest"));
        hub.publish("kites", &[Bundle::new("kite", "1.0.0")]);
        let labels = json!({"olm.operatorframework.io/distribute": "true"});
        let settings = json!({"deploymentConfig": "env: [{name: KEY, value: hush}]"});
        hub.create(
            SETTINGS.trim_end_matches("/settings"),
            json!({"metadata": {"name": "settings", "labels": labels}, "stringData": settings}),
        );
        let (canary, from) =
            (json!({"matchLabels": {"ring": "canary"}}), json!([{"kind": "Secret", "name": "settings"}]));
        let spec = json!({
            "catalogs": ["kites"],
            "extensions": [model_extension("kite", json!({"config": {"configType": "Inline", "from": from}}))],
            "clusters": {"selector": {}},
            "overrides": [{"selector": canary, "extension": "kite", "patch": {"progressDeadlineMinutes": 11}}],
            "stages": [{"name": "canary", "selector": canary, "soak": "2s"}, {"name": "rest"}],
        });
        let model = hub.create_model("shop", spec);
        plugin.ok(&words("model status shop --watch --timeout 3m"));
        Self { hub, rest, plugin, model }
    }

    fn run(&self, line: &str) -> String {
        self.plugin.ok(&words(line))
    }
}

#[test]
fn a_bad_release_stops_at_the_canary_through_a_restart_and_is_rolled_back() {
    let fleet = Fleet::start();
    let (Fleet { hub, rest, model, .. }, kite) = (&fleet, extension("kite"));
    assert_eq!(
        [hub, rest].map(|it| it.get(&kite)["spec"]["progressDeadlineMinutes"].clone()),
        [json!(11), json!(null)]
    );
    assert!(rest.get("/apis/apps/v1/namespaces/kite/deployments").to_string().contains("hush"));
    says(&fleet.run("cluster list"), &["first ring=canary shop/canary", "rest <none> shop/rest"]);
    says(&fleet.run("model list"), &["shop 1 1 2/2"]);

    let mut bundles = Bundle::chain("kite", &["1.0.0", "1.1.0", "1.2.0"]);
    hub.patch(
        model,
        json!({"spec": {"stages": [
            {"name": "canary", "selector": {"matchLabels": {"ring": "canary"}}, "soak": "3s"},
            {"name": "rest", "approval": "Manual"},
        ]}}),
    );
    hub.publish("kites", &bundles);
    hub.wait_says(model, "Ready", "Release 2 waits at stage canary");
    hub.controller().restart();
    says(
        &fleet.run("model status shop --watch"),
        &["CLUSTER STAGE RELEASE STATE kite", "first canary 2 Ready 1.2.0", "rest rest 1 Waiting 1.0.0"],
    );
    says(&fleet.plugin.fails(&words("model approve shop --release 1")), &["release 2 is the newest"]);
    says(&fleet.run("model approve shop"), &["rest rest 2 Ready 1.2.0"]);

    let before = writes(rest);
    hub.patch(
        model,
        json!({"spec": {"stages": [
            {"name": "canary", "selector": {"matchLabels": {"ring": "canary"}}, "timeout": "3s"},
            {"name": "rest"},
        ]}}),
    );
    bundles.push(Bundle::new("kite", "1.3.0").replaces("1.2.0").never_ready());
    hub.publish("kites", &bundles);
    hub.wait_says(model, "Stalled", "Release 3 waits at stage canary: 1 of its clusters failed");
    hub.controller().restart();
    says(&fleet.plugin.fails(&words("model status shop --watch")), &["stage canary"]);
    stays("the later stage gets no write", || writes(rest) == before);

    says(&fleet.run("model rollback shop --no-wait"), &["kite 1.3.0 → 1.2.0"]);
    hub.wait_says(model, "Ready", "Every cluster is Ready on release 4");
    assert_eq!(hub.get(&kite)["spec"]["source"]["catalog"]["version"], "1.2.0");
    says(&fleet.run("model history shop"), &["kite 1.0.0 → 1.2.0", "canary,rest a rollback to release 2"]);
    assert!(!(hub.get(model).to_string() + &hub.controller().log()).contains("hush"));
}

#[test]
fn members_keep_their_release_whatever_happens_to_the_tag_the_hub_or_the_model() {
    let fleet = Fleet::start();
    let (Fleet { hub, rest, model, .. }, kite) = (&fleet, extension("kite"));
    let (copy, before) = (format!("{CATALOGS}/shop.kites"), writes(rest));
    let pinned = rest.get(&copy)["spec"].clone();
    let moved = catalog_blobs(&hub.registry, &[Bundle::new("kite", "1.0.0"), Bundle::new("other", "1.0.0")]);
    hub.point_catalog("kites", &hub.registry.push("catalogs/kites:latest", &Image::of_blobs(&moved)).tagged);
    hub.wait_until(&format!("{CATALOGS}/kites"), "the moved tag", |it| it["status"]["packages"] == 2);
    stays("nothing is released or written", || {
        writes(rest) == before && hub.get(model)["status"]["releases"][0]["number"] == 1
    });
    rest.remove(&copy);
    assert_eq!(rest.wait_for(&copy, "Ready", "True")["spec"], pinned);

    let rendered = fleet.run("model render shop --stage canary");
    says(&rendered, &["progressDeadlineMinutes: 11", "1.0.0", "kites@sha256:"]);
    assert!(!rendered.contains("hush"));
    hub.patch(SETTINGS, json!({"stringData": {"deploymentConfig": "env: [{name: KEY, value: whisper}]"}}));
    hub.wait_says(model, "Ready", "Every cluster is Ready on release 2");
    let deployments = "/apis/apps/v1/namespaces/kite/deployments";
    until("the new setting", || rest.get(deployments).to_string().contains("whisper"));

    rest.delete("/api/v1/namespaces/kite/secrets/settings");
    rest.wait_exists("/api/v1/namespaces/kite/secrets/settings");
    hub.wait_for(model, "Ready", "True");

    hub.controller().kill();
    let deployment =
        format!("{deployments}/{}", rest.list(deployments)[0]["metadata"]["name"].as_str().unwrap());
    rest.delete(&deployment);
    rest.wait_exists(&deployment);
    hub.controller().restart();
    fleet.run("cluster remove rest --revoke rest");
    hub.wait_until(model, "one cluster", |it| it["status"]["stages"][1]["clusters"]["total"] == 0);
    assert!(!rest.exists("/api/v1/namespaces/olmv1-system/serviceaccounts/olm-hub"));
    hub.remove(model);
    until("its releases to go", || {
        hub.list("/api/v1/secrets?labelSelector=olm.operatorframework.io/model&fieldSelector=type!=Opaque")
            .is_empty()
    });
    stays("all runs on", || {
        [hub, rest].iter().all(|it| {
            it.exists(&deployment)
                && it.exists(&copy)
                && it.get(&kite)["metadata"]["deletionTimestamp"].is_null()
        })
    });
}
