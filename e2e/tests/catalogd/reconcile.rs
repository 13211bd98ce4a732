//! A ClusterCatalog's life, as its status tells it.

use std::time::Duration;

use olm_e2e::{
    CATALOGS, Fault, Image, Layer, Request, Value, World, certificates, condition, json, stays, until,
    until_within,
};
use olm_image::Digest;

use crate::fixtures::{image_of, names, package};

const NAME_LABEL: &str = "olm.operatorframework.io/metadata.name";

/// Each current condition, as `Type=Status/Reason`.
fn summary(catalog: &Value) -> Vec<String> {
    let current =
        ["Serving", "Progressing", "Ready", "Reconciling", "Stalled"].map(|kind| condition(catalog, kind));
    let text =
        |found: &Value| format!("{}={}/{}", found["type"], found["status"], found["reason"]).replace('"', "");
    current.into_iter().filter(|found| !found.is_null()).map(text).collect()
}

fn wait_event(world: &World, catalog: &str, kind: &str, reason: &str) {
    let events =
        format!("/api/v1/events?fieldSelector=involvedObject.name={catalog},type={kind},reason={reason}");
    until("the Event", || !world.list(&events).is_empty());
}

#[test]
fn status_describes_what_is_served_and_is_then_left_alone() {
    let world = World::shared_catalogd();
    let catalog = world.serve("described", &image_of(&(package("a") + &package("b"))));
    let (status, all) = (&catalog["status"], world.fetch("described", "all").send());
    assert_eq!(
        summary(&catalog),
        ["Serving=True/Available", "Progressing=True/Succeeded", "Ready=True/Succeeded"]
    );
    assert_eq!(status["contentDigest"], Digest::of(&all.body).to_string());
    assert_eq!((&status["packages"], &status["observedGeneration"]), (&json!(2), &json!(1)));
    assert_eq!(status["urls"]["base"], format!("https://{}/catalogs/described", world.catalogd.address));
    assert_eq!(catalog["metadata"]["finalizers"], json!(["olm.operatorframework.io/delete-server-cache"]));
    wait_event(world, "described", "Normal", "Serving");
    stays("no further write", || world.get(&format!("{CATALOGS}/described")) == catalog);
}

#[test]
fn looking_at_an_unmoved_tag_costs_one_request() {
    let world = World::shared_catalogd();
    let pushed = world.registry.push("unmoved:1", &image_of(&package("unmoved")));
    let path = world.create_catalog("unmoved", &pushed.tagged, json!({}));
    let before = world.wait_for(&path, "Ready", "True");
    let earlier = world.registry.requests("/unmoved/").len();
    world.patch(&path, json!({"metadata": {"annotations": {"not": "the spec"}}}));
    world.patch(&path, json!({"spec": {"priority": 1}}));
    let after = world.wait_for(&path, "Ready", "True");
    assert_eq!(world.registry.requests("/unmoved/")[earlier..], ["HEAD /v2/unmoved/manifests/1"]);
    assert_eq!(after["status"]["lastUnpacked"], before["status"]["lastUnpacked"]);
}

#[test]
fn a_tag_that_moves_is_followed_at_the_next_poll() {
    let world = World::shared_catalogd();
    let pushed = world.registry.push("polled:1", &image_of(&package("first")));
    let every_minute = json!({"source": {"image": {"pollIntervalMinutes": 1}}});
    world.wait_for(&world.create_catalog("polled", &pushed.tagged, every_minute), "Ready", "True");
    world.registry.push("polled:1", &image_of(&package("second")));
    let serves = |name| names(&world.fetch("polled", "all").send()) == [name];
    stays("the first content", || serves("first"));
    until_within("the poll", Duration::from_secs(180), || serves("second"));
}

#[test]
fn a_broken_update_keeps_the_old_content_and_is_downloaded_only_once() {
    let world = World::shared_catalogd();
    let good = world.serve("mended", &image_of(&package("first")));
    let broken = world.registry.push("mended:1", &image_of("\n{\"schema\": 7}"));
    world.point_catalog("mended", &broken.tagged);
    let path = format!("{CATALOGS}/mended");
    let failing = world.wait_says(&path, "Progressing", "catalog.json, line 2: \"schema\" must be a string");
    assert_eq!(
        summary(&failing),
        ["Progressing=True/Retrying", "Ready=False/Retrying", "Reconciling=True/Retrying"]
    );
    assert_eq!(failing["status"]["contentDigest"], good["status"]["contentDigest"]);
    assert_eq!(names(&world.fetch("mended", "all").send()), ["first"]);
    wait_event(world, "mended", "Warning", "Retrying");

    until("a retry", || world.registry.requests("HEAD /v2/mended/").len() >= 2);
    world.registry.push("mended:1", &image_of(&package("second")));
    world.wait_for(&path, "Ready", "True");
    assert_eq!(names(&world.fetch("mended", "all").send()), ["second"]);
    assert_eq!(world.registry.requests(&broken.layers[0]).len(), 1);
}

#[test]
fn only_what_cannot_mend_by_itself_is_blocked() {
    let world = World::shared_catalogd();
    let unlabelled = world.registry.push("unlabelled:1", &Image::new([Layer::new().file("a", "b")]));
    let blocked = ["Progressing=False/Blocked", "Ready=False/Blocked", "Stalled=True/Blocked"];
    let retrying = ["Progressing=True/Retrying", "Ready=False/Retrying", "Reconciling=True/Retrying"];
    for (name, reference, cause, conditions) in [
        ("by-digest", unlabelled.pinned, "lacks the label", blocked),
        ("by-tag", unlabelled.tagged.clone(), "lacks the label", retrying),
        ("by-both", format!("{}@{}", unlabelled.tagged, unlabelled.digest), "digest", blocked),
        ("missing", format!("{}/no/such:image", world.registry.host), "not found", retrying),
    ] {
        let path = world.create_catalog(name, &reference, json!({}));
        assert_eq!(summary(&world.wait_says(&path, "Progressing", cause)), conditions, "{name}");
        assert_eq!(world.fetch(name, "all").send().status, 404);
        world.remove(&path);
    }
}

#[test]
fn an_unavailable_or_deleted_catalog_leaves_nothing_behind() {
    let world = World::shared_catalogd();
    let digest = world.serve("switched", &image_of(&package("switched")))["status"]["contentDigest"].take();
    let (path, hex) = (format!("{CATALOGS}/switched"), &digest.as_str().unwrap()["sha256:".len()..]);
    let gone = || {
        world.fetch("switched", "all").send().status == 404
            && !world.catalogd.cache.join("v1/content").join(hex).exists()
    };
    world.patch(&path, json!({"spec": {"availabilityMode": "Unavailable"}}));
    let off =
        world.wait_until(&path, "the finalizer to go", |catalog| catalog["metadata"]["finalizers"].is_null());
    assert_eq!(summary(&off)[..2], ["Serving=False/UserSpecifiedUnavailable", "Progressing=True/Succeeded"]);
    assert_eq!(
        off["status"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["conditions", "observedGeneration"]
    );
    assert!(gone());
    world.patch(&path, json!({"spec": {"availabilityMode": "Available"}}));
    world.wait_for(&path, "Serving", "True");
    assert!(!gone());
    world.remove(&path);
    assert!(gone());
}

#[test]
fn a_hanging_pull_is_shown_delays_no_other_and_gives_way_to_a_new_spec() {
    let world = World::shared_catalogd();
    world.registry.fail("/hanging/blobs/", Fault::Stall);
    let hanging = world.registry.push("hanging:1", &image_of(&package("never")));
    let paths = (0..6).map(|n| world.create_catalog(&format!("hanging-{n}"), &hanging.tagged, json!({})));
    let paths: Vec<_> = paths.collect();
    world.wait_for(&paths[0], "Reconciling", "True");
    world.serve("unbothered", &image_of(&package("unbothered")));
    world.serve("hanging-0", &image_of(&package("instead")));
    paths.iter().for_each(|path| world.remove(path));
}

#[test]
fn the_name_label_is_set_by_the_reconciler_and_by_the_webhook() {
    let world = World::shared_catalogd();
    let pushed = world.registry.push("labelled:1", &image_of(&package("a")));
    let spec = json!({"source": {"type": "Image", "image": {"ref": pushed.tagged}}});
    let catalog = |metadata| json!({"apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterCatalog", "metadata": metadata, "spec": spec});
    let path = world.create(CATALOGS, catalog(json!({"name": "labelled"})));
    world.wait_until(&path, "the label", |catalog| catalog["metadata"]["labels"][NAME_LABEL] == "labelled");
    world.wait_for(&world.create(CATALOGS, catalog(json!({"name": "long".repeat(20)}))), "Serving", "True");

    let url = format!(
        "https://127.0.0.1:{}/mutate-olm-operatorframework-io-v1-clustercatalog",
        world.catalogd.webhook_port
    );
    let ca = k8s_openapi::ByteString(std::fs::read(&certificates().ca).unwrap());
    let rule = json!({"apiGroups": ["olm.operatorframework.io"], "apiVersions": ["v1"], "resources": ["clustercatalogs"], "operations": ["CREATE"]});
    let webhook = json!({
        "name": "label.olm.operatorframework.io",
        "clientConfig": {"url": url, "caBundle": ca},
        "rules": [rule],
        "objectSelector": {"matchLabels": {"hook": "me"}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    let configuration = json!({"metadata": {"name": "catalogd"}, "webhooks": [webhook]});
    world.create("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", configuration);
    let forged = catalog(json!({"name": "hooked", "labels": {"hook": "me", NAME_LABEL: "another"}}));
    until("the webhook to correct the label", || {
        let admitted = world.request("POST", &format!("{CATALOGS}?dryRun=All")).json(&forged).send().json();
        admitted["metadata"]["labels"] == json!({"hook": "me", NAME_LABEL: "hooked"})
    });
}

#[test]
fn metrics_cover_requests_ingests_the_cache_and_tokens() {
    let world = World::shared_catalogd();
    world.serve("measured", &image_of(&package("measured")));
    assert!(world.fetch("measured", "packages").succeeds());
    let scrape = |token| Request::get(&world.catalogd.metrics_url).token(token).send();
    assert_eq!(scrape(&world.reader_token).status, 403);
    let metrics = scrape(&world.admin_token).text();
    for series in [
        "catalogd_http_request_duration_seconds_bucket{le=\"0.1\",code=\"200\"}",
        "catalogd_ingest_duration_seconds_count{result=\"success\"}",
        "catalogd_catalog_packages{catalog=\"measured\"} 1",
        "catalogd_reply_cache_lookups_total{result=\"miss\"}",
        "catalogd_auth_checks_total{verdict=\"reviewed\"}",
        "controller_runtime_reconcile_total{",
    ] {
        assert!(metrics.contains(series), "{series} is not among:\n{metrics}");
    }
}
