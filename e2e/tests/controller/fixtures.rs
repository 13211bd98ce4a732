//! Paths, manifests and steps that many stories share.

use olm_e2e::{Bundle, CRDS, OBJECT_SETS, Value, World, json};

pub const OWNER: &str = "olm.operatorframework.io/owner-name";
pub const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
pub const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

pub fn deployment(package: &str) -> String {
    format!("/apis/apps/v1/namespaces/{package}/deployments/{package}")
}

pub fn crd(package: &str) -> String {
    format!("{CRDS}/widgets.{package}.example.com")
}

pub fn revision(package: &str, number: u32) -> String {
    format!("{OBJECT_SETS}/{package}-{number}")
}

pub fn core(namespace: &str, plural: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/{plural}/{name}")
}

pub fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

pub fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn inline(settings: Value) -> Value {
    json!({"configType": "Inline", "inline": settings})
}

/// Publishes a package in a catalog of the same name, and asks for its first version with `spec`.
pub fn start(world: &World, bundles: &[Bundle], mut spec: Value) -> String {
    let first = &bundles[0];
    world.publish(&first.package, bundles);
    spec["source"]["catalog"]["version"] = first.version.clone().into();
    world.install(&first.package, &first.package, spec)
}

/// Like [`start`], and waits until it is Ready.
pub fn installed(world: &World, bundles: &[Bundle], spec: Value) -> String {
    let extension = start(world, bundles, spec);
    world.reaches(&extension, &bundles[0].version);
    extension
}

/// Versions 1.0.0 and 2.0.0 of a package, to be told apart by the caller.
pub fn pair(package: &str) -> (Bundle, Bundle) {
    (Bundle::new(package, "1.0.0"), Bundle::new(package, "2.0.0").replaces("1.0.0"))
}

/// Gives a bundle's CRD these versions, all served and with the same schema. The last one is stored.
pub fn with_versions(mut bundle: Bundle, names: &[&str]) -> Bundle {
    let template = bundle.crd["spec"]["versions"][0].clone();
    let version = |name: &&str| json!({"name": name, "served": true, "storage": Some(name) == names.last(), "schema": template["schema"]});
    bundle.crd["spec"]["versions"] = names.iter().map(version).collect();
    bundle.csv["spec"]["customresourcedefinitions"]["owned"][0]["version"] = json!(names.last());
    bundle
}

pub fn with_webhook(mut bundle: Bundle, type_: &str, more: Value) -> Bundle {
    let mut webhook = json!({
        "type": type_,
        "generateName": format!("hook.{}.example.com", bundle.package),
        "deploymentName": bundle.package,
        "containerPort": 443,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    more.as_object().into_iter().flatten().for_each(|(key, value)| webhook[key] = value.clone());
    let mut all = bundle.csv["spec"]["webhookdefinitions"].as_array().cloned().unwrap_or_default();
    all.push(webhook);
    bundle.csv["spec"]["webhookdefinitions"] = all.into();
    bundle
}

/// A validating webhook on a resource that nothing uses, since no pod answers it.
pub fn with_validation(bundle: Bundle) -> Bundle {
    let group = format!("{}.example.com", bundle.package);
    let rule = json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["gadgets"]});
    with_webhook(bundle, "ValidatingAdmissionWebhook", json!({"rules": [rule]}))
}

pub fn with_conversion(bundle: Bundle) -> Bundle {
    let crds = json!({"conversionCRDs": [bundle.crd["metadata"]["name"]]});
    with_webhook(bundle, "ConversionWebhook", crds)
}

/// The reasons of the Events about an extension.
pub fn events(world: &World, name: &str) -> Vec<String> {
    let events = world.list(&format!("/api/v1/events?fieldSelector=involvedObject.name={name}"));
    events.iter().map(|event| text(&event["reason"]).to_owned()).collect()
}

/// The controller's writes whose path contains `part`. Dry runs and refused writes don't count.
pub fn writes(world: &World, part: &str) -> usize {
    let wrote = |event: &&Value| {
        let uri = text(&event["requestURI"]);
        uri.contains(part)
            && !uri.contains("dryRun")
            && !["get", "list"].contains(&text(&event["verb"]))
            && event["responseStatus"]["code"].as_u64().is_some_and(|code| code < 300)
    };
    world.requests_by("operator-controller").iter().filter(wrote).count()
}
