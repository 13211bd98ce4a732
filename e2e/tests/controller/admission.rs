//! What the CRDs let in.

use olm_e2e::{CATALOGS, EXTENSIONS, Value, World, json};

/// The API server's objection to a resource, if it has one.
fn objection(collection: &str, kind: &str, spec: Value) -> Option<String> {
    let object = json!({"apiVersion": "olm.operatorframework.io/v1", "kind": kind, "metadata": {"name": "trial"}, "spec": spec});
    let reply = World::shared().request("POST", &format!("{collection}?dryRun=All")).json(&object).send();
    (reply.status != 201).then(|| reply.text())
}

fn judge(found: Option<String>, wanted: &str, input: &Value) {
    match found {
        Some(found) => assert!(!wanted.is_empty() && found.contains(wanted), "{input}: {found}"),
        None => assert!(wanted.is_empty(), "{input} was accepted"),
    }
}

#[test]
fn image_references_are_checked() {
    let digest = format!("quay.io/a/b@sha256:{}", "a".repeat(64));
    for (image, wanted) in [
        (json!({"ref": "quay.io/a/b:v1", "pollIntervalMinutes": 1}), ""),
        (json!({"ref": "localhost:5000/b:latest"}), ""),
        (json!({"ref": digest}), ""),
        (json!({"ref": digest, "pollIntervalMinutes": 1}), "cannot specify pollIntervalMinutes"),
        (json!({"ref": "-quay.io/a:v1"}), "valid domain"),
        (json!({"ref": "quay.io:v1"}), "valid name"),
        (json!({"ref": "quay.io/a/b"}), "digest or a tag"),
        (json!({"ref": "quay.io/a/b:-v1"}), "tag is invalid"),
        (json!({"ref": format!("quay.io/a/b:{}", "v".repeat(128))}), "127 characters"),
        (json!({"ref": "quay.io/a/b@sha256:abc"}), "at least 32"),
        (json!({"ref": format!("quay.io/a/b@sha256:{}", "z".repeat(64))}), "hex characters"),
        (json!(null), "image is required"),
    ] {
        judge(
            objection(CATALOGS, "ClusterCatalog", json!({"source": {"type": "Image", "image": image}})),
            wanted,
            &image,
        );
    }
}

#[test]
fn extension_specs_are_checked() {
    let version = |range: &str| json!({"source": {"sourceType": "Catalog", "catalog": {"packageName": "a", "version": range}}});
    let window = |schedule: &str, duration: &str| json!({"upgrade": {"window": {"schedule": schedule, "duration": duration}}});
    for (fields, wanted) in [
        (version(">=1.2, <2 || 3.x"), ""),
        (version("~1.*.*"), ""),
        (version("v1.2.3-rc.1+2"), ""),
        (version("latest"), "invalid version expression"),
        (version("1.0 - 2.0"), "invalid version expression"),
        (json!({"namespace": "Upper"}), "DNS1123 label"),
        (json!({"source": {"sourceType": "Catalog"}}), "catalog is required"),
        (json!({"config": {"configType": "Inline"}}), "inline is required"),
        (json!({"install": {}}), "at least one of"),
        (json!({"progressDeadlineMinutes": 9}), "progressDeadlineMinutes"),
        (json!({"upgrade": {"timeout": "1h30m"}}), ""),
        (json!({"upgrade": {"timeout": "soon"}}), "positive duration"),
        (window("0 2 * * SAT", "4h"), ""),
        (window("at night", "4h"), "five cron fields"),
        (window("0 2 * * SAT", "0s"), "positive duration"),
    ] {
        let mut spec = version("1");
        spec["namespace"] = "a".into();
        fields.as_object().unwrap().iter().for_each(|(key, value)| spec[key] = value.clone());
        judge(objection(EXTENSIONS, "ClusterExtension", spec), wanted, &fields);
    }
}

#[test]
fn the_namespace_and_the_package_cannot_change() {
    let world = World::shared();
    let extension = world.install("nowhere", "fixed", json!({}));
    for spec in [json!({"namespace": "other"}), json!({"source": {"catalog": {"packageName": "other"}}})] {
        let patch = json!({"spec": spec}).to_string();
        let reply = world.request("PATCH", &extension).body("application/merge-patch+json", patch).send();
        assert!(reply.text().contains("is immutable"), "{}", reply.text());
    }
}
