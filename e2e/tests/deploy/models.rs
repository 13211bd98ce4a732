//! The hub, with the chart's arguments and rights.

use olm_e2e::{Bundle, Request, SYSTEM_NAMESPACE, Value, World, json, model_extension};

use crate::fixtures::{DEPLOYMENTS, INSTALL, helm};

#[test]
fn the_hub_runs_apart_from_the_controller_with_an_account_of_its_own() {
    let world = World::builder().controller_flags(&["--reconcile=extensions"]).start();
    world.publish("kites", &[Bundle::new("kite", "1.0.0")]);
    let model = world.create_model(
        "shop",
        json!({"catalogs": ["kites"], "extensions": [model_extension("kite", json!({}))]}),
    );
    world.namespace("fleet");
    helm(
        &world,
        &[&INSTALL[..], &["--set=models.enabled=true,models.namespace=fleet,delegationPolicy=true"]].concat(),
    );
    let arguments = |name: &str| {
        let deployment = world.get(&format!("{DEPLOYMENTS}/{name}-controller-manager"));
        deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().cloned().unwrap()
    };
    assert!(arguments("operator-controller").contains(&json!("--reconcile=extensions")));
    assert!(world.exists(
        "/apis/networking.k8s.io/v1/namespaces/olmv1-system/networkpolicies/olm-models-controller-manager"
    ));
    assert!(world.get(&model)["status"]["conditions"].is_null());

    let account = "olm-models-controller-manager";
    let (token, token_file) =
        (world.token(SYSTEM_NAMESPACE, account, &[]), world.directory().join("catalogd.token"));
    std::fs::write(&token_file, world.token(SYSTEM_NAMESPACE, account, &["catalogd"])).unwrap();
    let own = [
        format!("--kubeconfig={}", world.kubeconfig(account, &token).display()),
        format!("--catalogd-token-file={}", token_file.display()),
    ];
    // The others name files and a certificate that only its pod has.
    let arguments = arguments("olm-models");
    let given = arguments
        .iter()
        .filter_map(Value::as_str)
        .filter(|it| !it.starts_with("--tls") && !it.starts_with("--catalogd"));
    let _hub = world.add_controller(&given.chain(own.iter().map(String::as_str)).collect::<Vec<_>>());
    world.wait_for(&model, "Ready", "True");
    assert_eq!(world.list("/api/v1/namespaces/fleet/secrets").len(), 1);
    assert_eq!(Request::get(&format!("{}/api/v1/secrets", world.url)).token(&token).send().status, 403);
}
