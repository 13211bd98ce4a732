//! catalogd's replicas, as pods.

use olm_e2e::{Bundle, Value};

use crate::{cluster::*, operator::catalog};

#[test]
#[ignore = "needs pods: run `cargo xtask e2e`"]
fn when_the_leaders_pod_is_deleted_by_force_another_leads() {
    let namespace = system_namespace();
    let lease = format!("-n {namespace} lease/catalogd-operator-lock");
    let holder = |lease: &Value| lease["spec"]["holderIdentity"].as_str().unwrap_or_default().to_owned();
    let leader = holder(&wait_until(&lease, "a leader", |lease| !holder(lease).is_empty()));
    let pod = leader.split('_').next().unwrap();

    kubectl(&format!("delete -n {namespace} pod/{pod} --force"));
    wait_until(&lease, "another leader", |lease| ![leader.as_str(), ""].contains(&holder(lease).as_str()));
    kubectl(&format!("rollout status -n {namespace} deployment/catalogd-controller-manager --timeout=4m"));
    let served = catalog(&[Bundle::new(&unique("failover"), "1.0.0")]);
    assert_eq!(get(&served.0)["status"]["packages"], 1);
}
