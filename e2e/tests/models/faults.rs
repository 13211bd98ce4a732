//! Members that are out of reach, refused or too old. The hub is its own healthy member.

use olm_e2e::{Bundle, CRDS, Request, SYSTEM_NAMESPACE, Value, World, json, model_extension, stays, until};

use crate::{extension, says, writes};

fn cause(model: &Value, cluster: &str) -> String {
    let mut unready = model["status"]["unready"].as_array().into_iter().flatten();
    unready.find(|it| it["name"] == cluster).map(|it| it["message"].to_string()).unwrap_or_default()
}

#[test]
fn a_member_that_is_offline_slow_locked_out_or_older_delays_no_other_and_catches_up() {
    let (hub, member, kite) = (World::private(), World::private(), extension("kite"));
    let everything = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]});
    let token = member.account(SYSTEM_NAMESPACE, "olm-hub", &[everything]);
    // The first by name takes its turn first, and there is one place.
    hub.register("flaky", json!({}), &member.portable_kubeconfig(&token));
    hub.register("sound", json!({}), &hub.portable_kubeconfig(&hub.admin_token));
    hub.publish("kites", &Bundle::chain("kite", &["1.0.0", "1.1.0", "1.2.0", "1.3.0", "1.4.0"]));
    let at = |version: &str| [model_extension("kite", json!({"source": {"catalog": {"version": version}}}))];
    let spec = json!({"catalogs": ["kites"], "extensions": at("1.0.0"), "clusters": {"selector": {}}, "stages": [{"name": "all", "maxConcurrent": 1}]});
    let model = hub.create_model("shop", spec);
    hub.wait_for(&model, "Ready", "True");
    let passes_it_by = |extensions: Value, version: &str, why: &str| {
        hub.patch(&model, json!({"spec": {"extensions": extensions}}));
        hub.reaches(&kite, version);
        hub.wait_until(&model, why, |it| {
            it["status"]["stages"][0]["state"] == "Done" && cause(it, "flaky").contains(why)
        });
    };
    let catches_up = |version: &str| {
        hub.wait_for(&model, "Ready", "True");
        assert_eq!(member.installed_version(&kite).as_deref(), Some(version));
    };

    member.stop_api_server();
    passes_it_by(json!(at("1.1.0")), "1.1.0", "refused");
    member.restart_api_server();
    catches_up("1.1.0");

    member.api_server.pause();
    passes_it_by(json!(at("1.2.0")), "1.2.0", "has not answered");
    member.api_server.resume();
    catches_up("1.2.0");

    let accounts = format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/serviceaccounts");
    member.remove(&format!("{accounts}/olm-hub"));
    until("the token to lapse", || {
        Request::get(&format!("{}/api", member.url)).token(&token).send().status == 401
    });
    passes_it_by(json!(at("1.3.0")), "1.3.0", "doesn't accept the hub's credentials");
    member.create(&accounts, json!({"metadata": {"name": "olm-hub"}}));
    hub.register(
        "flaky",
        json!({}),
        &member.portable_kubeconfig(&member.token(SYSTEM_NAMESPACE, "olm-hub", &[])),
    );
    catches_up("1.3.0");

    let crd = format!("{CRDS}/clusterextensions.olm.operatorframework.io");
    let (versions, before) = (member.get(&crd)["spec"]["versions"].clone(), writes(&member));
    let mut older = versions.clone();
    older[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
        .as_object_mut()
        .unwrap()
        .remove("images");
    member.patch(&crd, json!({"spec": {"versions": older}}));
    let images = json!([{"name": "registry.test", "newName": "mirror.test"}]);
    let probe = || {
        member
            .request("PATCH", &format!("{kite}?dryRun=All"))
            .body("application/merge-patch+json", json!({"spec": {"images": images}}).to_string())
    };
    until("the older schema", || probe().send().json()["spec"]["images"].is_null());
    let mut newer = at("1.4.0");
    newer[0]["spec"]["images"] = images.clone();
    passes_it_by(
        json!(newer),
        "1.4.0",
        "its olm-rs is older, and would drop spec.images from ClusterExtension kite",
    );
    stays("it is not written to", || writes(&member) == before);
    member.patch(&crd, json!({"spec": {"versions": versions}}));
    catches_up("1.4.0");
    assert!(!(hub.get(&model).to_string() + &hub.controller().log()).contains(&token));
}

#[test]
fn a_refused_kubeconfig_is_named_and_none_of_it_is_quoted() {
    let world = World::builder().controller_flags(&["--member-exec-plugin=sh", "--v=6"]).start();
    let marker = world.directory().join("ran");
    let exec = |command: &str, script: String| json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command, "args": ["-c", script]}});
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": world.admin_token}});
    let cases = [
        ("file", json!({"tokenFile": marker}), "tokenFile names a file"),
        ("program", exec("bash", format!("touch {}", marker.display())), "--member-exec-plugin doesn't name"),
        ("failing", exec("sh", "echo hush; exit 1".into()), "exec plugin"),
        ("broken", json!({"token": ["hush"]}), "not a kubeconfig"),
        ("wrong", json!({"token": "hush"}), "doesn't accept the hub's credentials"),
        ("allowed", exec("sh", format!("echo '{credential}'")), ""),
    ];
    for (name, user, _) in &cases {
        let mut kubeconfig = world.portable_kubeconfig("");
        kubeconfig["users"][0]["user"] = user.clone();
        world.register(name, json!({}), &kubeconfig);
    }
    let model = world.create_model("shop", json!({"clusters": {"selector": {}}}));
    let status = world.wait_says(&model, "Ready", "1 of 6 clusters are Ready on release 1");
    cases.iter().for_each(|(name, _, named)| says(&cause(&status, name), &[named]));
    let written = status.to_string() + &world.controller().log();
    assert!(!marker.exists() && !written.contains("hush") && !written.contains(&world.admin_token));
}
