//! Installing over what is there, upgrading, and what an uninstall leaves.

use olm_e2e::{CATALOGS, CRDS, Cluster, EXTENSIONS, SYSTEM_NAMESPACE, json};

use crate::fixtures::*;

#[test]
fn a_release_replaces_upstream_spares_olm_v0_and_leaves_the_operators_data() {
    let cluster = Cluster::private();
    cluster.namespace(SYSTEM_NAMESPACE);
    let labels = json!({"control-plane": CATALOGD});
    let container =
        json!({"name": "manager", "image": "upstream", "command": ["./catalogd"], "args": ["--v=1"]});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let upstream = json!({"metadata": {"name": CATALOGD}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
    let deployment = cluster.create(DEPLOYMENTS, upstream);
    let uid = cluster.get(&deployment)["metadata"]["uid"].clone();
    define(&cluster, "operators.coreos.com/v2", "OperatorCondition", "operatorconditions", "");
    let conditions = format!("{CRDS}/operatorconditions.operators.coreos.com");
    let of_olm_v0 = cluster.get(&conditions);
    let extension = cluster.create(EXTENSIONS, extension("wren", json!({})));
    let revision_data = cluster.create(&format!("{CORE}/secrets"), json!({"metadata": {"name": "wren-1"}}));
    // The default catalog must be installable together with its CRD.
    cluster.remove(&format!("{CRDS}/clustercatalogs.olm.operatorframework.io"));

    let install = [&INSTALL[..], &["--set=defaultCatalog.enabled=true"]].concat();
    helm(&cluster, &install);
    let replaced = cluster.get(&deployment);
    assert_eq!(replaced["metadata"]["uid"], uid);
    let container = &replaced["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["command"], json!(["/catalogd"]));
    assert!(!container["args"].to_string().contains("--v=1"));
    let catalog = format!("{CATALOGS}/operatorhubio");
    let catalog_uid = cluster.get(&catalog)["metadata"]["uid"].clone();
    assert!(catalog_uid.is_string());

    let certificate = format!("{CORE}/secrets/catalogd-tls");
    cluster.patch(&certificate, json!({"stringData": {"ca.crt": "ours"}}));
    let settings = "--set=defaultCatalog.enabled=true,defaultCatalog.pollIntervalMinutes=60";
    helm(&cluster, &["upgrade", "olm", "charts/olm", settings]);
    let upgraded = cluster.get(&catalog);
    assert_eq!(upgraded["metadata"]["uid"], catalog_uid);
    assert_eq!(upgraded["spec"]["source"]["image"]["pollIntervalMinutes"], 60);
    assert!(cluster.get(&certificate)["data"]["ca.crt"].is_string());

    helm(&cluster, &["uninstall", "olm"]);
    cluster.wait_gone(&deployment);
    let definitions = cluster.list(CRDS);
    assert_eq!(definitions.len(), 6);
    let kept = [CORE, &extension, &revision_data, &catalog, &certificate].map(|path| cluster.get(path));
    for object in kept.iter().chain(&definitions) {
        assert!(object.is_object() && object["metadata"]["deletionTimestamp"].is_null(), "{object}");
    }
    assert_eq!(cluster.get(&conditions), of_olm_v0);
}

#[test]
fn an_operator_can_write_its_condition_where_olm_v0_is_not() {
    let condition =
        json!({"type": "Upgradeable", "status": "False", "reason": "Migrating", "message": "busy"});
    let object = json!({
        "apiVersion": "operators.coreos.com/v2",
        "kind": "OperatorCondition",
        "metadata": {"name": "wren.v1.0.0"},
        "spec": {"deployments": ["wren"], "conditions": [condition], "overrides": [condition]},
    });
    let cluster = installed();
    cluster.wait_for(&format!("{CRDS}/operatorconditions.operators.coreos.com"), "Established", "True");
    let path =
        cluster.create("/apis/operators.coreos.com/v2/namespaces/default/operatorconditions", object.clone());
    assert_eq!(cluster.get(&path)["spec"], object["spec"]);
}
