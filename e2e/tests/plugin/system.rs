//! `olm …`, and what touches everything in a cluster.

use olm_e2e::{Bundle, CATALOGS, CRDS, EXTENSIONS, World, certificates, json, until};

use crate::fixtures::{row, says, words};

const CATALOGD: &str = "/apis/apps/v1/namespaces/olmv1-system/deployments/catalogd-controller-manager";

#[test]
fn olm_is_installed_checked_and_removed_and_everything_can_be_deleted_at_once() {
    let world = World::private();
    let plugin = world.plugin();
    world.publish(
        "toys",
        &[
            Bundle::new("kite", "1.0.0").requires("string", ">=1.0.0"),
            Bundle::new("string", "1.0.0").requires("flax", ">=1.0.0"),
            Bundle::new("flax", "1.0.0"),
        ],
    );
    plugin.ok(&words("install flax"));
    plugin.ok(&words("install kite"));

    says(&plugin.exits(3, &words("olm status")).stderr, &["not installed"]);
    let ca = certificates().ca.to_string_lossy();
    let install = ["olm", "install", "--registry", "registry.invalid/olm", "--tag", "7", "--pull-ca", &ca];
    says(
        &plugin.ok(&[&install[..], &["-o", "yaml"]].concat()),
        &["--pull-cas-dir=/var/registry-ca", "kind: ConfigMap"],
    );
    assert!(!world.exists(CATALOGD));
    plugin.ok(&install);
    plugin.ok(&words("olm install --tag 8"));
    says(&world.get(CATALOGD)["spec"].to_string(), &["--pull-cas-dir=/var/registry-ca"]);
    assert_eq!(
        row(&plugin.ok(&words("olm status")), "catalogd-controller-manager")[2..],
        ["registry.invalid/olm/catalogd:8", "Running"]
    );

    let container = "/spec/template/spec/containers/0";
    let edit = |patch| {
        assert!(
            world
                .request("PATCH", CATALOGD)
                .body("application/json-patch+json", json!([patch]).to_string())
                .succeeds()
        )
    };
    edit(
        json!({"op": "add", "path": format!("{container}/args/-"), "value": "--signature-policy=/policy.json"}),
    );
    world.patch(CATALOGD, json!({"spec": {"replicas": 3}}));
    for _ in 0..2 {
        plugin.ok(&words("olm install --no-wait"));
        let spec = world.get(CATALOGD)["spec"].to_string();
        says(
            &spec,
            &["--signature-policy=/policy.json", "\"replicas\":3", "olm/catalogd:8", "--pull-cas-dir"],
        );
    }
    edit(json!({"op": "remove", "path": format!("{container}/args/0")}));
    says(&plugin.fails(&words("olm install --tag 9")), &["lacks the flag", "--force-conflicts"]);
    says(&world.get(CATALOGD)["spec"].to_string(), &["olm/catalogd:8"]);
    plugin.ok(&words("olm install --force-conflicts --no-wait"));
    assert!(!world.get(CATALOGD)["spec"].to_string().contains("--signature-policy"));

    let helm = |release| json!({"metadata": {"annotations": {"meta.helm.sh/release-name": release}}});
    world.patch(CATALOGD, helm(json!("olm")));
    says(&plugin.fails(&words("olm uninstall --yes")), &["Helm manages"]);
    world.patch(CATALOGD, helm(json!(null)));
    says(&plugin.fails(&words("olm uninstall")), &["Installed extensions: 3", "--yes"]);
    plugin.ok(&words("olm uninstall --yes"));
    assert!(
        !world.exists(CATALOGD)
            && world.exists(&format!("{CRDS}/clusterextensions.olm.operatorframework.io"))
    );
    assert!(world.exists("/apis/apps/v1/namespaces/kite/deployments/kite"));

    for kind in ["extension", "catalog"] {
        says(&plugin.fails(&["olmv1", "delete", kind, "--all"]), &["--yes"]);
        plugin.ok(&["olmv1", "delete", kind, "--all", "--yes"]);
    }
    until("everything to go", || world.list(EXTENSIONS).is_empty() && world.list(CATALOGS).is_empty());
}
