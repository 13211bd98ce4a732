//! The objects that a bundle turns into, and their phases.

use olm_bundle::{Certificates, Object, Options, phases, render};
use serde_json::{Value, json};

use crate::fixture::{Widgets, one, options, pod};

fn with(certificates: Certificates) -> Vec<Object> {
    render(&Widgets::new().serving().load(), &Options { certificates, ..options(json!({})) })
        .expect("no configuration is needed")
        .objects
}

fn namespaces<'a>(objects: &'a [Object], kind: &str) -> Vec<&'a str> {
    objects.iter().filter(|object| object.kind() == kind).filter_map(Object::namespace).collect()
}

fn targets(objects: &[Object]) -> &Value {
    &one(objects, "Deployment")["spec"]["template"]["metadata"]["annotations"]["olm.targetNamespaces"]
}

#[test]
fn an_operator_with_webhooks_and_an_api_service_renders_in_full() {
    insta::assert_yaml_snapshot!(with(Certificates::BuiltIn));
}

#[test]
fn a_role_has_upstreams_name() {
    let objects = Widgets::new().modes(&["OwnNamespace"]).render(json!({"watchNamespace": "ops"}));
    let name = "example-operator.v1-3wviurxqrxqx9tcfeq9i80qbm0stl686z1sd97orsyx";
    assert_eq!(one(&objects, "Role")["metadata"]["name"], name);
    assert_eq!(one(&objects, "RoleBinding")["roleRef"]["name"], name);
}

#[test]
fn watching_one_namespace_confines_roles_and_webhooks_to_it() {
    let objects =
        Widgets::new().serving().modes(&["SingleNamespace"]).render(json!({"watchNamespace": "shop"}));
    assert_eq!(namespaces(&objects, "Role"), ["shop"]);
    assert_eq!(targets(&objects), "shop");
    let selector = &one(&objects, "ValidatingWebhookConfiguration")["webhooks"][0]["namespaceSelector"];
    assert_eq!(selector["matchExpressions"][0]["values"], json!(["shop"]));
}

#[test]
fn watching_a_list_grants_roles_in_each_and_in_the_operators_own() {
    let objects =
        Widgets::new().modes(&["MultiNamespace"]).render(json!({"watchNamespaces": ["b", "a", "b"]}));
    assert_eq!(namespaces(&objects, "Role"), ["a", "b", "ops"]);
    assert_eq!(targets(&objects), "a,b");
}

#[test]
fn cert_manager_gets_an_issuer_and_a_certificate() {
    let objects = with(Certificates::CertManager);
    assert_eq!(one(&objects, "Issuer")["metadata"]["name"], "widgets-service-cert-selfsigned-issuer");
    assert_eq!(one(&objects, "Certificate")["spec"]["dnsNames"][1], "widgets-service.ops.svc");
    for kind in ["MutatingWebhookConfiguration", "CustomResourceDefinition", "APIService"] {
        let annotations = &one(&objects, kind)["metadata"]["annotations"];
        assert_eq!(annotations["cert-manager.io/inject-ca-from"], "ops/widgets-service-cert");
        assert!(annotations[olm_api::keys::INJECT_CA_FROM].is_null());
    }
}

#[test]
fn the_service_ca_is_asked_through_annotations() {
    let objects = with(Certificates::ServiceCa);
    let annotations = |kind| &one(&objects, kind)["metadata"]["annotations"];
    assert_eq!(
        annotations("Service")["service.beta.openshift.io/serving-cert-secret-name"],
        "widgets-service-cert"
    );
    assert_eq!(annotations("APIService")["service.beta.openshift.io/inject-cabundle"], "true");
}

#[test]
fn the_bundles_own_certificate_volumes_give_way() {
    let path = "/tmp/k8s-webhook-server/serving-certs";
    let volumes = |path: String| {
        let widgets = Widgets::new().serving().pod(|pod| {
            pod["volumes"] = json!([{"name": "cert", "secret": {"secretName": "absent"}}]);
            pod["containers"][0]["volumeMounts"] = json!([{"name": "cert", "mountPath": path}]);
        });
        pod(&widgets.render(json!({})))["volumes"].clone()
    };
    assert_eq!(volumes(path.to_owned())[0]["name"], "webhook-cert");
    assert_eq!(volumes(format!("{path}/"))[0]["secret"], json!({"secretName": "absent", "optional": true}));
}

#[test]
fn a_service_name_never_has_64_characters() {
    let mut widgets =
        Widgets::new().spec("apiservicedefinitions", json!({"owned": [{"group": "a.b", "version": "v1"}]}));
    widgets.csv["spec"]["install"]["spec"]["deployments"][0]["name"] = json!("w".repeat(56));
    assert_eq!(one(&widgets.render(json!({})), "Service")["metadata"]["name"], "w".repeat(55) + "-service");
}

#[test]
fn a_shipped_and_a_generated_object_of_one_name_become_one() {
    let yaml = "
{kind: ServiceAccount, metadata: {name: sa}, imagePullSecrets: [{name: pull}]}
---
{kind: Service, metadata: {name: widgets-service, labels: {a: b}}, spec: {selector: {stale: x}}}";
    let objects =
        Widgets::new().serving().file("manifests/extra.yaml", format!("---{yaml}")).render(json!({}));
    assert_eq!(one(&objects, "ServiceAccount")["imagePullSecrets"][0]["name"], "pull");
    let service = one(&objects, "Service");
    assert_eq!(
        (&service["metadata"]["labels"], &service["spec"]["selector"]),
        (&json!({"a": "b"}), &json!({"app": "widgets"}))
    );
}

#[test]
fn the_operator_condition_comes_with_a_role_and_the_last_variable() {
    let config = json!({"deploymentConfig": {"env": [{"name": "EXTRA", "value": "1"}]}});
    let options = Options { operator_condition: true, ..options(config) };
    let objects = render(&Widgets::new().load(), &options).unwrap().objects;
    let name = "example-operator.v1.0.0";
    assert_eq!(one(&objects, "OperatorCondition")["metadata"]["name"], name);
    assert_eq!(one(&objects, "Role")["rules"][0]["resourceNames"], json!([name]));
    assert_eq!(one(&objects, "RoleBinding")["subjects"][0]["name"], "sa");
    assert_eq!(
        pod(&objects)["containers"][0]["env"][2],
        json!({"name": "OPERATOR_CONDITION_NAME", "value": name})
    );
}

#[test]
fn rendering_does_not_copy_a_crd() {
    let bundle = Widgets::new().load();
    let objects = render(&bundle, &options(json!({}))).unwrap().objects;
    let kind = "CustomResourceDefinition";
    assert!(std::ptr::eq(one(&objects, kind), one(bundle.objects(), kind)));
}

#[test]
fn what_the_api_server_calls_comes_after_the_deployment() {
    let phases = phases(with(Certificates::CertManager)).unwrap();
    let names: Vec<&str> = phases.iter().map(|phase| phase.name.as_str()).collect();
    assert_eq!(names, ["identity", "crds", "roles", "bindings", "infrastructure", "deploy", "admission"]);
    let last: Vec<&str> = phases[6].objects.iter().map(Object::kind).collect();
    assert_eq!(last, ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService"]);
}

#[test]
fn a_revision_holds_8000_objects() {
    let maps = |count: usize| {
        let map = |index| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("m{index}")}});
        phases((0..count).map(map).map(Object::from).collect())
    };
    assert_eq!(maps(8000).unwrap()[0].objects.len(), 8000);
    assert_eq!(maps(8001).unwrap_err().to_string(), "it has 8001 objects, and a revision holds at most 8000");
}
