//! Catalogs from a URL, a ConfigMap and an artifact, whole or in part.

use std::sync::Arc;

use axum::{
    http::{StatusCode, header, request::Parts},
    response::IntoResponse,
};
use olm_e2e::{CATALOGS, Image, Layer, SYSTEM_NAMESPACE, Value, World, json, json_lines, until};
use olm_image::Digest;
use parking_lot::Mutex;

use crate::{
    as_artifact,
    gate::{Gate, redirect},
    package, served,
};

fn catalog(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterCatalog", "metadata": {"name": name}, "spec": spec})
}

/// Serves the bytes of the moment with an ETag, after one redirect.
fn site(world: &World, body: &Arc<Mutex<Vec<u8>>>) -> Gate {
    let body = body.clone();
    Gate::new(&world.registry, move |head: &Parts, _: &str| {
        let body = body.lock().clone();
        let tag = format!("\"{}\"", Digest::of(&body));
        Some(match head.headers.get(header::IF_NONE_MATCH) {
            _ if head.uri.path() == "/latest" => redirect("/file"),
            Some(known) if *known == tag => StatusCode::NOT_MODIFIED.into_response(),
            _ => ([(header::ETAG, tag)], body).into_response(),
        })
    })
}

#[test]
fn a_url_gives_a_file_or_a_tarball_and_is_asked_conditionally() {
    let world = World::shared();
    let body = Arc::new(Mutex::new("\u{feff}# a\r\nschema: olm.package\r\nname: a\r\n".into()));
    let site = site(world, &body);
    let source = json!({"type": "HTTP", "http": {"url": format!("https://{}/latest", site.host)}});
    let path = world.create(CATALOGS, catalog("web", json!({"source": source})));
    let first = world.wait_for(&path, "Ready", "True");
    assert_eq!(served(world, "web"), ["a"]);
    let digest = Digest::of(&body.lock()).to_string();
    assert_eq!(first["status"]["resolvedSource"], json!({"type": "HTTP", "digest": digest}));

    world.patch(&path, json!({"spec": {"priority": 1}}));
    assert_eq!(
        world.wait_for(&path, "Ready", "True")["status"]["lastUnpacked"],
        first["status"]["lastUnpacked"]
    );
    assert!(site.seen().last().unwrap().headers.contains_key(header::IF_NONE_MATCH));

    *body.lock() =
        Layer::of(["b", "c"].map(|name| (format!("x/{name}.json"), package(name).to_string()))).stored();
    world.patch(&path, json!({"spec": {"priority": 2}}));
    world.wait_for(&path, "Ready", "True");
    assert_eq!(served(world, "web"), ["b", "c"]);
}

#[test]
fn a_download_with_another_checksum_is_not_served() {
    let world = World::shared();
    let body = Arc::new(Mutex::new(package("summed").to_string().into_bytes()));
    let site = site(world, &body);
    let http = json!({"url": format!("https://{}/file?signature=s3cret", site.host), "checksum": Digest::of(b"").as_str()});
    let path = world.create(CATALOGS, catalog("summed", json!({"source": {"type": "HTTP", "http": http}})));
    assert!(
        !world.wait_says(&path, "Progressing", "its checksum is")["status"].to_string().contains("s3cret")
    );
    assert!(served(world, "summed").is_empty());
    let checksum = Digest::of(&body.lock()).to_string();
    world.patch(&path, json!({"spec": {"source": {"http": {"checksum": checksum}}}}));
    world.wait_for(&path, "Ready", "True");
    assert_eq!(served(world, "summed"), ["summed"]);
}

#[test]
fn a_config_map_is_followed_by_every_replica_and_a_broken_edit_changes_nothing() {
    let world = World::builder().without_controller().catalogd_flags(&["--leader-elect"]).start();
    let source = json!({"type": "ConfigMap", "configMap": {"name": "local"}});
    let path = world.create(CATALOGS, catalog("local", json!({"source": source})));
    world.wait_says(&path, "Progressing", "the ConfigMap olmv1-system/local doesn't exist");
    let follower = world.add_catalogd(&[]);
    let data = json!({"metadata": {"name": "local"}, "data": {"a.json": package("a").to_string()}});
    let map = world.create(&format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps"), data);
    world.wait_for(&path, "Ready", "True");
    world.patch(&map, json!({"data": {"b.yaml": "schema: olm.package\nname: b"}}));
    until("the edit to be served", || served(&world, "local") == ["a", "b"]);
    follower.wait_ready();
    until("the follower to serve it", || {
        let request = olm_e2e::Request::get(&follower.url("local", "all")).token(&world.reader_token);
        request.send().text() == world.fetch("local", "all").send().text()
    });
    world.patch(&map, json!({"data": {"a.json": "{"}}));
    world.wait_says(&path, "Progressing", "a.json, line 1");
    assert_eq!(served(&world, "local"), ["a", "b"]);
}

#[test]
fn an_artifact_may_hold_files_and_tarballs() {
    let world = World::shared();
    let layers =
        [Layer::verbatim(package("a").to_string()), Layer::new().file("b/c.json", package("b").to_string())];
    let edit = |manifest: &mut Value| as_artifact(manifest, &["../a.json", "more.tar.gz"]);
    let pushed = world.registry.push_edited("artifact:1", &Image::new(layers), edit);
    world.wait_for(&world.create_catalog("artifact", &pushed.tagged, json!({})), "Ready", "True");
    assert_eq!(served(world, "artifact"), ["a", "b"]);
}

#[test]
fn catalogs_of_one_image_each_serve_their_own_packages() {
    let world = World::shared();
    let channel = json!({"schema": "olm.channel", "package": "b", "name": "of-b"});
    let blobs = json_lines(&[
        package("a"),
        package("b"),
        channel,
        package("c"),
        json!({"schema": "x", "name": "loose"}),
    ]);
    let image =
        world.registry.push("parts:1", &Image::catalog([Layer::new().file("configs/all", blobs)])).pinned;
    world.wait_for(&world.create_catalog("whole", &image, json!({})), "Ready", "True");
    let path = world.create_catalog("part", &image, json!({}));
    for (packages, expected) in [
        (json!({"include": ["a", "b"], "exclude": ["a"]}), &["b", "of-b", "loose"][..]),
        (json!({"include": null, "exclude": ["b"]}), &["a", "c", "loose"]),
        (json!(null), &["a", "b", "of-b", "c", "loose"]),
    ] {
        world.patch(&path, json!({"spec": {"packages": packages}}));
        world.wait_for(&path, "Ready", "True");
        assert_eq!(served(world, "part"), expected);
        assert_eq!(served(world, "whole").len(), 5);
    }
}

#[test]
fn admission_refuses_sources_that_could_not_be_kept_to() {
    let http = |url| json!({"type": "HTTP", "http": {"url": url}});
    let verify = json!({"publicKeys": ["-----BEGIN PUBLIC KEY-----"]});
    for (spec, says) in [
        (json!({"source": {"type": "ConfigMap"}}), "configMap is required"),
        (json!({"source": http("https://user:password@localhost/a")}), "without a user name"),
        (json!({"source": http("ftp://localhost/a")}), "an http or https URL"),
        (
            json!({"source": http("https://localhost/a"), "verify": verify}),
            "verify needs source.http.checksum",
        ),
    ] {
        let request = World::shared().request("POST", &format!("{CATALOGS}?dryRun=All"));
        let refusal = request.json(&catalog("refused", spec)).send().text();
        assert!(refusal.contains(says), "{refusal}");
    }
}
