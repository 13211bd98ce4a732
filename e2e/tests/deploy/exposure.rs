//! The outside addresses in a catalog's status. The test plays the controllers that would hand them out.

use olm_e2e::{CATALOGS, SYSTEM_NAMESPACE, Value, json, until};

use crate::fixtures::*;

/// Waits until the addresses of that type are exactly these.
#[track_caller]
fn publishes(kind: &str, hosts: &[&str]) {
    replicas();
    let wanted: Vec<_> = hosts.iter().map(|host| format!("https://{host}/catalogs/birds")).collect();
    installed().wait_until(&format!("{CATALOGS}/birds"), &format!("{wanted:?}"), |catalog| {
        let all = catalog["status"]["urls"]["external"].as_array().into_iter().flatten();
        all.filter(|it| it["type"] == kind).map(|it| &it["url"]).eq(&wanted)
    });
}

#[track_caller]
fn certified(host: &str) {
    for replica in replicas() {
        until(&format!("a certificate for {host}"), || replica.serves(host, &published_ca("olmv1-ca")));
    }
}

fn service(name: &str, kind: &str, app: &str, port: Value) -> String {
    let spec = json!({"type": kind, "selector": {"app.kubernetes.io/name": app}, "ports": [port]});
    installed().create(&format!("{CORE}/services"), json!({"metadata": {"name": name}, "spec": spec}))
}

fn holds(condition: &str, status: &str) -> Value {
    json!([{"type": condition, "status": status}])
}

#[test]
fn a_node_port_is_published_on_ready_nodes() {
    let cluster = installed();
    let node = |name: &str, ready, addresses: &[(&str, &str)]| {
        let addresses: Vec<_> =
            addresses.iter().map(|(kind, ip)| json!({"type": kind, "address": ip})).collect();
        let status = json!({"addresses": addresses, "conditions": holds("Ready", ready)});
        cluster.create("/api/v1/nodes", json!({"metadata": {"name": name}, "status": status}))
    };
    let public = node("public", "True", &[("InternalIP", "192.0.2.1"), ("ExternalIP", "2001:db8::1")]);
    node("private", "True", &[("InternalIP", "192.0.2.2")]);
    node("down", "False", &[("InternalIP", "192.0.2.3")]);
    service("metrics", "NodePort", "catalogd", json!({"port": 7443}));
    service("unrelated", "NodePort", "other", json!({"port": 8443}));
    let port = cluster.get(&service("nodes", "NodePort", "catalogd", json!({"port": 8443})))["spec"]["ports"]
        [0]["nodePort"]
        .take();

    publishes("NodePort", &[&format!("192.0.2.2:{port}"), &format!("[2001:db8::1]:{port}")]);
    cluster.remove(&public);
    publishes("NodePort", &[&format!("192.0.2.2:{port}")]);
}

#[test]
fn a_load_balancer_is_followed_by_status_and_certificate_under_the_same_ca() {
    let (cluster, _) = (installed(), replicas());
    let ca = published_ca("olmv1-ca");
    let path = service("balanced", "LoadBalancer", "catalogd", json!({"port": 443, "targetPort": "https"}));
    for host in ["first.example", "second.example"] {
        cluster.patch(
            &format!("{path}/status"),
            json!({"status": {"loadBalancer": {"ingress": [{"hostname": host}]}}}),
        );
        publishes("LoadBalancer", &[host]);
        certified(host);
    }
    assert_eq!(published_ca("olmv1-ca"), ca);
    cluster.delete(&path);
    publishes("LoadBalancer", &[]);
}

#[test]
fn an_ingress_counts_where_it_leads_to_the_catalogs() {
    let rule = |host: Option<&str>, path: &str, port: &str| {
        let backend = json!({"service": {"name": "catalogd-service", "port": {"name": port}}});
        json!({"host": host, "http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend}]}})
    };
    let rules = [
        rule(Some("in.example"), "/catalogs", "https"),
        rule(Some("*.wild.example"), "/", "https"),
        rule(Some("elsewhere.example"), "/other", "https"),
        rule(Some("metrics.example"), "/", "metrics"),
        rule(None, "/", "https"),
    ];
    let ingresses = "/apis/networking.k8s.io/v1/namespaces/olmv1-system/ingresses";
    let path = installed().create(ingresses, json!({"metadata": {"name": "in"}, "spec": {"rules": rules}}));
    publishes("Ingress", &["in.example"]);
    certified("in.example");
    installed().patch(
        &format!("{path}/status"),
        json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.9"}]}}}),
    );
    publishes("Ingress", &["192.0.2.9", "in.example"]);
}

#[test]
fn a_route_counts_once_it_is_admitted_and_only_with_tls() {
    let (cluster, _) = (installed(), replicas());
    let routes = define(cluster, "route.openshift.io/v1", "Route", "routes", SYSTEM_NAMESPACE);
    let tls = json!({"termination": "passthrough"});
    for (name, tls, admitted) in
        [("plain", &Value::Null, "True"), ("refused", &tls, "False"), ("good", &tls, "True")]
    {
        let route = json!({
            "apiVersion": "route.openshift.io/v1", "kind": "Route", "metadata": {"name": name},
            "spec": {"to": {"name": "catalogd-service"}, "port": {"targetPort": "https"}, "tls": tls},
            "status": {"ingress": [{"host": format!("{name}.example"), "conditions": holds("Admitted", admitted)}]},
        });
        cluster.create(&routes, route);
    }
    publishes("Route", &["good.example"]);
    certified("good.example");
}

#[test]
fn a_gateway_gives_the_host_and_port_of_each_listener_that_fits() {
    let cluster = installed();
    let create = |version: &str, kind: &str, namespace: &str, spec: Value, status: Value| {
        let version = format!("gateway.networking.k8s.io/{version}");
        let collection = define(cluster, &version, kind, &format!("{}s", kind.to_lowercase()), namespace);
        let object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "edge"}, "spec": spec, "status": status});
        cluster.create(&collection, object)
    };
    let listeners = json!({"listeners": [
        {"name": "plain", "protocol": "HTTP", "port": 80},
        {"name": "web", "protocol": "HTTPS", "port": 443, "hostname": "*.gate.example"},
        {"name": "through", "protocol": "TLS", "port": 8443},
    ]});
    create("v1", "Gateway", "default", listeners, json!({"addresses": [{"value": "192.0.2.7"}]}));
    let rules = json!([{"backendRefs": [{"name": "catalogd-service", "port": 443}]}]);
    let accepted = |status| json!({"parents": [{"parentRef": {"name": "edge", "namespace": "default"}, "conditions": holds("Accepted", status)}]});
    let spec = json!({"hostnames": ["a.gate.example", "foreign.example"], "rules": rules});
    let http = create("v1", "HTTPRoute", SYSTEM_NAMESPACE, spec, accepted("True"));
    create("v1alpha2", "TLSRoute", SYSTEM_NAMESPACE, json!({"rules": rules}), accepted("True"));

    publishes("Gateway", &["192.0.2.7:8443", "a.gate.example"]);
    cluster.patch(&http, json!({"status": accepted("False")}));
    publishes("Gateway", &["192.0.2.7:8443"]);
}
