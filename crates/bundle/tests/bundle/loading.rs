//! What loading accepts, mends, leaves out and refuses.

use olm_bundle::{Bundle, summarize};
use serde_json::{Value, json};

use crate::fixture::{Widgets, crd, lines, one, pod, webhook};

fn shipped(yaml: &str, kind: &str) -> Value {
    one(&Widgets::new().file("manifests/extra.yaml", yaml).render(json!({})), kind).clone()
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  key: |\n    text\n";
    let saved = format!("\u{feff}# settings\n---\n---\n{clean}---\n").replace('\n', "\r\n");
    assert_eq!(shipped(&saved, "ConfigMap"), shipped(clean, "ConfigMap"));
}

#[test]
fn lists_are_flattened_and_objects_remember_their_line() {
    let yaml = "kind: Secret\nmetadata: {name: a}\n---\nkind: ConfigMapList\napiVersion: v1\nitems:\n- metadata: {name: b}\n";
    let bundle = Widgets::new().file("manifests/extra.yaml", yaml).load();
    let origins: Vec<String> =
        bundle.objects()[1..].iter().map(|it| format!("{it} {}", it.origin().unwrap())).collect();
    assert_eq!(
        origins,
        [r#"Secret "a" manifests/extra.yaml, line 1"#, r#"ConfigMap "b" manifests/extra.yaml, line 4"#]
    );
}

#[test]
fn strays_are_left_out_and_named() {
    let bundle = Widgets::new()
        .file("manifests/README.md", "Usage: run it: like so\n\t{")
        .file("manifests/kustomization.yaml", "resources: [crd.json]")
        .file("manifests/old/crd.yaml", "{")
        .file("manifests/sample.yaml", "{apiVersion: example.com/v1, kind: Role, metadata: {name: x}}")
        .file("manifests/sa.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
        .file("metadata/dependencies.yaml", "{")
        .load();
    assert_eq!(bundle.objects().len(), 1);
    assert_eq!(
        lines(&bundle.findings().left_out),
        [
            "manifests/README.md: neither YAML nor JSON",
            "manifests/kustomization.yaml, line 1: not a Kubernetes object: it has no kind",
            "manifests/old/crd.yaml: only files directly in manifests/ are installed",
            r#"manifests/sa.yaml, line 1: ServiceAccount "default" belongs to the namespace"#,
            r#"manifests/sample.yaml, line 1: Role "x" of "example.com/v1" is not a kind that bundles install"#,
        ]
    );
}

#[test]
fn a_broken_manifest_is_an_error_with_its_line() {
    let errors = Widgets::new().file("manifests/extra.yaml", "kind: Secret\ndata: a: b\n").errors();
    assert!(
        matches!(errors.as_slice(), [only] if only.starts_with("manifests/extra.yaml, line 2: ")),
        "{errors:?}"
    );
}

#[test]
fn an_empty_bundle_says_what_it_lacks() {
    assert_eq!(
        Bundle::load([].into()).unwrap_err().to_string(),
        "invalid bundle: metadata/annotations.yaml: the file is missing; manifests/: no ClusterServiceVersion found"
    );
}

#[test]
fn every_fault_is_reported_at_once() {
    let everything = json!({"rules": [{"apiGroups": ["*"]}], "deploymentName": "gone"});
    let hooks = json!({"rules": [{"apiGroups": ["admissionregistration.k8s.io"], "resources": ["MutatingWebhookConfigurations"]}]});
    let errors = Widgets::new()
        .modes(&[])
        .file("metadata/annotations.yaml", "annotations: {}")
        .file("manifests/crd.json", "{kind: Service, spec: {ports: [{port: http}]}}")
        .pod(|pod| pod["hostNetwork"] = json!("yes"))
        .spec(
            "webhookdefinitions",
            json!([
                webhook("ValidatingAdmissionWebhook", everything),
                webhook("ValidatingAdmissionWebhook", hooks),
                webhook(
                    "MutatingAdmissionWebhook",
                    json!({"generateName": "No_Good", "sideEffects": "Some", "admissionReviewVersions": []})
                ),
                webhook("ConversionWebhook", json!({"conversionCRDs": ["gadgets.example.com"]})),
            ]),
        )
        .errors();
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn what_only_the_server_may_set_and_what_it_does_not_know_is_dropped() {
    let yaml = "
kind: Service
metadata: {name: s, namespace: system, uid: '1', creationTimestamp: null, labels: {version: 2}}
spec: {colour: red, selector: null, ports: [{port: 80, name: a}, {port: 80, name: b, protocol: TCP}]}
status: {loadBalancer: {}}";
    let wanted = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "s", "namespace": "ops", "labels": {"version": "2"}},
        "spec": {"ports": [{"port": 80, "name": "a"}]},
    });
    assert_eq!(shipped(yaml, "Service"), wanted);
    let warnings = lines(&Widgets::new().file("manifests/extra.yaml", yaml).load().findings().warnings);
    assert!(
        warnings.iter().any(|it| it.ends_with(r#"unknown field "spec.colour" is ignored"#)),
        "{warnings:?}"
    );
}

#[test]
fn unknown_keywords_leave_a_schema_but_fields_of_the_same_name_stay() {
    let written = json!({"type": "object", "nullable": false, "x-ui": 1, "properties": {
        "x-ui": {"type": "object", "default": {"x-ui": null}, "readOnly": true},
    }});
    let objects = Widgets::new().file("manifests/crd.json", crd(written)).render(json!({}));
    let wanted =
        json!({"type": "object", "properties": {"x-ui": {"type": "object", "default": {"x-ui": null}}}});
    assert_eq!(one(&objects, "CustomResourceDefinition")["spec"], crd(wanted)["spec"]);
}

#[test]
fn a_v1beta1_crd_becomes_one_that_prunes_nothing() {
    let yaml = "
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  version: v1
  names: {kind: Widget, plural: widgets}
  subresources: {status: {}}
  additionalPrinterColumns: [{name: Size, type: integer, JSONPath: .spec.size}]
  validation:
    openAPIV3Schema:
      properties:
        metadata: {description: not ours to describe}
        spec:
          properties:
            port: {anyOf: [{type: string}, {type: integer}]}
            tags: {type: array}";
    let objects = Widgets::new().file("manifests/crd.json", yaml).render(json!({}));
    insta::assert_yaml_snapshot!(one(&objects, "CustomResourceDefinition"));
}

#[test]
fn an_old_disruption_budget_that_selected_nothing_still_does() {
    let yaml =
        "{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: p}, spec: {selector: {}}}";
    let budget = shipped(yaml, "PodDisruptionBudget");
    assert_eq!((&budget["apiVersion"], &budget["spec"]), (&json!("policy/v1"), &json!({})));
}

#[test]
fn an_aggregated_role_is_applied_without_rules() {
    let yaml =
        "{kind: ClusterRole, metadata: {name: r}, rules: [], aggregationRule: {clusterRoleSelectors: [{}]}}";
    let bundle = Widgets::new().file("manifests/extra.yaml", yaml).load();
    assert_eq!(one(bundle.objects(), "ClusterRole").get("rules"), None);
}

#[test]
fn a_secret_may_wrap_its_base64_and_a_bad_one_is_not_quoted() {
    let secret = |data: &str| json!({"kind": "Secret", "metadata": {"name": "s"}, "data": {"key": data}});
    assert_eq!(shipped(&secret("aGVs\nbG8=\n").to_string(), "Secret")["data"]["key"], "aGVsbG8=");
    let errors = Widgets::new().file("manifests/s.yaml", secret("hunter2!")).errors().join("");
    assert!(errors.contains("data.key") && !errors.contains("hunter"), "{errors}");
}

#[test]
fn a_repeated_variable_keeps_its_last_value_and_its_readers() {
    let env = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Value>()
    };
    for (written, wanted) in [
        (env(&[("A", "1"), ("B", "2"), ("A", "$(B)")]), env(&[("B", "2"), ("A", "$(B)")])),
        (env(&[("A", "1"), ("B", "$(A)"), ("A", "3")]), env(&[("A", "3"), ("B", "$(A)")])),
        (env(&[("A", "1"), ("A", "$(A):2")]), env(&[("A", "1:2")])),
    ] {
        let objects = Widgets::new().pod(|pod| pod["containers"][0]["env"] = written).render(json!({}));
        assert_eq!(pod(&objects)["containers"][0]["env"], wanted);
    }
}

#[test]
fn those_who_named_a_repeated_port_get_its_number() {
    let service = "{kind: Service, metadata: {name: s}, spec: {selector: {app: widgets}, ports: [{port: 1, targetPort: b}]}}";
    let objects = Widgets::new()
        .file("manifests/service.yaml", service)
        .pod(|pod| {
            pod["containers"][0]["ports"] =
                json!([{"name": "a", "containerPort": 80}, {"name": "b", "containerPort": 80}]);
            pod["containers"][0]["livenessProbe"] = json!({"httpGet": {"port": "b"}});
        })
        .render(json!({}));
    let container = &pod(&objects)["containers"][0];
    assert_eq!(container["ports"], json!([{"name": "a", "containerPort": 80}]));
    assert_eq!(container["livenessProbe"]["httpGet"]["port"], 80);
    assert_eq!(one(&objects, "Service")["spec"]["ports"][0]["targetPort"], 80);
}

#[test]
fn the_properties_file_is_appended_to_the_annotation() {
    let mut widgets = Widgets::new().file("metadata/properties.yaml", "properties: [{type: b, value: '>1'}]");
    widgets.csv["metadata"]["annotations"]["olm.properties"] = json!(r#"[ {"type": "a", "value": 1} ]"#);
    assert_eq!(
        widgets.load().properties(),
        Some(r#"[{"type":"a","value":1},{"type":"b","value":"\u003e1"}]"#)
    );
}

#[test]
fn a_summary_never_exceeds_its_limit_and_counts_what_it_drops() {
    let items = ["é".repeat(30), "b\u{1b}[0m".to_owned(), "c".to_owned()];
    assert!((0..100).all(|limit| summarize(&items, limit).len() <= limit));
    assert_eq!(summarize(&items, 24), "éé...; ... and 2 more");
    assert!(summarize(&items, 100).ends_with("; b [0m; c"));
}

#[test]
fn a_field_in_the_wrong_case_is_read_as_olm_v0_reads_it() {
    let objects = Widgets::new().pod(|pod| pod["nodeselector"] = json!({"Disk": "ssd"})).render(json!({}));
    assert_eq!(pod(&objects)["nodeSelector"], json!({"Disk": "ssd"}));
}

#[test]
fn metadata_may_be_named_yml() {
    let mut widgets = Widgets::new();
    let annotations = widgets.files.remove("metadata/annotations.yaml").unwrap();
    widgets.files.insert("metadata/annotations.yml".into(), annotations);
    assert_eq!(widgets.load().package(), "widgets");
}

#[test]
fn scaffolding_left_in_a_crd_does_not_spoil_its_certificate() {
    let mut scaffolded = crd(json!({"type": "object"}));
    scaffolded["metadata"]["annotations"] = json!({"cert-manager.io/inject-ca-from": "$(NAMESPACE)/$(NAME)"});
    scaffolded["spec"]["conversion"] =
        json!({"strategy": "Webhook", "webhook": {"clientConfig": {"caBundle": "Cg=="}}});
    let rendered = |widgets: Widgets| {
        one(&widgets.file("manifests/crd.json", &scaffolded).render(json!({})), "CustomResourceDefinition")
            .to_string()
    };
    assert!(!rendered(Widgets::new()).contains("caBundle"));
    assert!(!rendered(Widgets::new().serving()).contains("cert-manager"));
}

#[test]
fn the_old_alias_for_a_service_account_sets_the_real_field_too() {
    let by_alias = |pod: &mut serde_json::Value| {
        pod["serviceAccountName"] = "".into();
        pod["serviceAccount"] = "widgets-v2".into();
    };
    assert_eq!(pod(&Widgets::new().pod(by_alias).render(json!({})))["serviceAccountName"], "widgets-v2");
}
