//! What the chart renders, and whom it allows what.

use std::{fs, process::Command};

use olm_e2e::{Value, json, tools::repository, until};

use crate::fixtures::*;

#[test]
fn the_charts_crds_and_the_plain_manifests_are_fresh() {
    let mut check = Command::new(repository().join("charts/generate.sh"));
    let output = check.arg("--check").env("HELM", helm_command().get_program()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_chart_has_the_version_of_the_programs() {
    let chart = fs::read_to_string(repository().join("charts/olm/Chart.yaml")).unwrap();
    assert!(chart.contains(&format!("\nversion: {0}\nappVersion: {0}\n", env!("CARGO_PKG_VERSION"))));
}

#[test]
fn helm_has_a_container_without_credentials() {
    let output =
        helm_command().args(["template", "charts/olm", "-s", "templates/controller.yaml"]).output().unwrap();
    let documents = olm_fbc::documents(&output.stdout, Default::default()).unwrap();
    let pod =
        &documents.iter().find(|(_, it)| it["kind"] == "Deployment").unwrap().1["spec"]["template"]["spec"];
    let helm = &pod["containers"][1];
    assert_eq!((&pod["automountServiceAccountToken"], &helm["env"]), (&json!(false), &Value::Null));
    for mount in helm["volumeMounts"].as_array().unwrap() {
        assert!(pod["volumes"].as_array().unwrap().contains(&json!({"name": mount["name"], "emptyDir": {}})));
        assert!(mount["name"].as_str().unwrap().starts_with("helm-"));
    }
}

#[test]
fn a_mistake_in_the_values_is_named() {
    for (setting, named) in [
        ("catalogd.replica=3", "replica"),
        ("certificates.provider=vault", "/certificates/provider"),
        ("expose.ingress.enabled=true", "/expose/ingress/host"),
        ("pull.globalSecret=no-namespace", "/pull/globalSecret"),
    ] {
        let output = helm_command().args(["template", "charts/olm", "--set", setting]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(named), "{setting}: {said}");
    }
}

#[test]
fn with_every_option_on_the_api_server_has_no_objection() {
    let cluster = installed();
    let everything = json!({
        "image": {"pullSecrets": ["ours"]},
        "certificates": {"extraNames": ["catalogs.example", "192.0.2.1"]},
        "expose": {
            "service": {"type": "LoadBalancer", "loadBalancerSourceRanges": ["192.0.2.0/24"]},
            "ingress": {"enabled": true, "host": "in.example", "className": "edge", "tlsSecretName": "in"},
        },
        "pull": {
            "globalSecret": "default/pull", "caConfigMap": "cas", "clientCertificateSecret": "clients",
            "registriesConf": "[[registry]]\n", "policyJson": "{}",
        },
        "proxy": {"httpsProxy": "http://proxy.example:3128", "noProxy": ".example"},
        "defaultCatalog": {"enabled": true},
        "monitoring": {"dashboard": true, "scrapers": [{"kind": "User", "name": "prometheus"}]},
    });
    let [values, rendered] = ["values.json", "rendered.yaml"].map(|name| cluster.directory().join(name));
    fs::write(&values, everything.to_string()).unwrap();
    for provider in ["built-in", "service-ca"] {
        let provider = format!("--set=certificates.provider={provider}");
        let output =
            helm(cluster, &["template", "olm", "charts/olm", &provider, "-f", values.to_str().unwrap()]);
        fs::write(&rendered, output.stdout).unwrap();
        // A pod that is not "restricted" would be a warning.
        let strict = ["--dry-run=server", "--server-side", "--force-conflicts", "--warnings-as-errors"];
        let applied = cluster.kubectl(&[&["apply", "-f", rendered.to_str().unwrap()], &strict[..]].concat());
        assert!(applied.contains("ingress.networking.k8s.io/catalogd-external"), "{applied}");
    }
}

#[test]
fn options_for_other_peoples_apis_render_their_kinds() {
    let settings = "certificates.provider=cert-manager,expose.route.enabled=true,monitoring.alerts=true,\
        monitoring.serviceMonitors=true,expose.gateway.enabled=true,expose.gateway.host=gate.example,\
        expose.gateway.parentRefs[0].name=edge";
    let output = helm_command().args(["template", "charts/olm", "--set", settings]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let objects = olm_fbc::documents(&output.stdout, Default::default()).unwrap();
    let spec = |kind: &str, name: &str| -> &Value {
        let found = objects.iter().find(|(_, it)| it["kind"] == kind && it["metadata"]["name"] == name);
        &found.unwrap_or_else(|| panic!("no {kind} {name}")).1["spec"]
    };
    let certificate = spec("Certificate", "catalogd-service-cert");
    assert!(certificate["dnsNames"].as_array().unwrap().contains(&json!("gate.example")));
    assert_eq!(certificate["ipAddresses"], json!(["127.0.0.1"]));
    let scrape = &spec("ServiceMonitor", "catalogd")["endpoints"][0];
    assert_eq!(scrape["tlsConfig"]["ca"]["secret"]["name"], certificate["secretName"]);
    assert_eq!(spec("BackendTLSPolicy", "catalogd-external")["validation"]["hostname"], SERVICE_HOST);
    assert_eq!(spec("HTTPRoute", "catalogd-external")["parentRefs"], json!([{"name": "edge"}]));
    assert_eq!(spec("Route", "catalogd-external")["tls"]["termination"], "passthrough");
    assert!(spec("PrometheusRule", "olm")["groups"][0]["rules"].is_array());
}

/// `question` is a verb, a resource as kubectl names it, and perhaps a name.
fn may(user: &str, question: &str) -> bool {
    let words: Vec<_> = question.split(' ').collect();
    let (resource, subresource) = words[1].split_once('/').unwrap_or((words[1], ""));
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let attributes = json!({
        "namespace": "olmv1-system", "verb": words[0], "group": group, "resource": resource,
        "subresource": subresource, "name": words.get(2),
    });
    let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
    let request = installed().request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews");
    request.json(&review).send().json()["status"]["allowed"] == true
}

#[test]
fn each_identity_has_what_it_needs_and_no_way_to_more() {
    const CONTENT: &str = "get clustercatalogs.olm.operatorframework.io/content";
    const BECOME_THE_CONTROLLER: &str = "create serviceaccounts/token operator-controller-controller-manager";
    let account = |name| format!("system:serviceaccount:olmv1-system:{name}");
    let reader_needs = [
        CONTENT,
        "create serviceaccounts/token catalog-reader",
        "get configmaps olmv1-ca",
        "get services/proxy https:catalogd-service:443",
        "create pods/portforward",
    ];
    let table: [(String, &[&str], &[&str]); 3] = [
        ("reader".into(), &reader_needs, &["get secrets", "create pods/exec"]),
        (account("catalog-reader"), &[CONTENT], &["list clustercatalogs.olm.operatorframework.io"]),
        (
            account(CATALOGD),
            &[CONTENT, "update secrets catalogd-tls"],
            &["create secrets", "update secrets operator-controller-tls", "create configmaps", "create pods"],
        ),
    ];
    for (user, needed, refused) in table {
        needed.iter().for_each(|question| until(&format!("{user} to {question}"), || may(&user, question)));
        for question in refused.iter().chain(&[BECOME_THE_CONTROLLER]) {
            assert!(!may(&user, question), "{user} may {question}");
        }
    }
}

#[test]
fn every_test_that_the_testing_page_cites_exists() {
    let page = fs::read_to_string(repository().join("docs/contributing/testing.md")).unwrap();
    let cited: Vec<_> = page.split('`').filter_map(|code| code.split_once("::")).collect();
    assert!(cited.len() > 40);
    for (module, test) in cited {
        let file = if module.starts_with("crates/") { module.into() } else { format!("e2e/tests/{module}") };
        let source = fs::read_to_string(repository().join(format!("{file}.rs"))).unwrap_or_default();
        assert!(source.contains(&format!("fn {test}(")), "{file}.rs has no test {test}");
    }
}

#[test]
fn on_openshift_both_servers_can_mount_the_clusters_mirrors_and_cas() {
    let render =
        |settings| helm_command().args(["template", "charts/olm", "--set", settings]).output().unwrap();
    let output = render("openshift.trustedCAs=true,openshift.nodeSettings=true");
    let objects = olm_fbc::documents(&output.stdout, olm_fbc::Limits::default()).unwrap();
    let named = |kind: &str, name: &str| {
        &objects.iter().find(|(_, it)| it["kind"] == kind && it["metadata"]["name"] == name).unwrap().1
    };
    for server in [CATALOGD, "operator-controller-controller-manager"] {
        let pod = &named("Deployment", server)["spec"]["template"];
        let container = &pod["spec"]["containers"][0];
        let mounted_at = |path: &str| {
            let mount =
                container["volumeMounts"].as_array().unwrap().iter().find(|it| it["mountPath"] == path);
            pod["spec"]["volumes"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["name"] == mount.unwrap()["name"])
                .unwrap()
        };
        for path in ["/etc/containers", "/etc/docker"] {
            assert_eq!(mounted_at(path)["hostPath"]["path"], path);
        }
        assert_eq!(container["env"][0]["name"], "SSL_CERT_DIR");
        let source = &mounted_at(container["env"][0]["value"].as_str().unwrap())["projected"]["sources"][0];
        let bundle = named("ConfigMap", source["configMap"]["name"].as_str().unwrap());
        assert_eq!(bundle["metadata"]["labels"]["config.openshift.io/inject-trusted-cabundle"], "true");
        assert_eq!(pod["metadata"]["annotations"]["openshift.io/required-scc"], "privileged");
    }
    let labels = &named("Namespace", "olmv1-system")["metadata"]["labels"];
    assert_eq!(labels["pod-security.kubernetes.io/enforce"], "privileged");
    assert_eq!(named("Role", "catalogd-node-settings")["rules"][0]["resourceNames"], json!(["privileged"]));

    let both = render("openshift.nodeSettings=true,pull.policyJson=x");
    assert!(String::from_utf8_lossy(&both.stderr).contains("unset pull.registriesConf and pull.policyJson"));
}

#[test]
fn default_patches_reach_the_controller_unexpanded() {
    let patches = r#"defaults.patches=[{"target": {"kind": "Job"}, "patch": "a: $(HOME)"}]"#;
    let rendered = helm_command()
        .args(["template", "olm", "charts/olm", "--kube-version=1.34.0", "--set-json", patches])
        .output()
        .unwrap();
    let rendered = String::from_utf8(rendered.stdout).unwrap();
    assert!(rendered.contains("--defaults=") && rendered.contains("$$(HOME)"), "{rendered}");
}
