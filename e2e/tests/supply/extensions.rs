//! Extensions from one bundle, from an archive in the cluster, and from plain manifests.

use base64::prelude::{BASE64_STANDARD, Engine};
use olm_e2e::{Bundle, CRDS, EXTENSIONS, Image, Layer, Value, World, json, json_lines};
use olm_image::Digest;

use crate::{
    as_artifact,
    cosign::{Format, TRUSTED},
    package,
};

pub fn install(world: &World, name: &str, kind: &str, mut source: Value, mut spec: Value) -> String {
    source["packageName"] = name.into();
    spec["source"] = json!({"sourceType": kind, kind.to_lowercase(): source});
    spec["namespace"] = name.into();
    world.namespace(name);
    let version = "olm.operatorframework.io/v1";
    world.create(
        EXTENSIONS,
        json!({"apiVersion": version, "kind": "ClusterExtension", "metadata": {"name": name}, "spec": spec}),
    )
}

fn image(world: &World, bundle: &Bundle) -> Value {
    json!({"image": {"ref": world.registry.push(&format!("direct:{}", bundle.name()), &bundle.image()).tagged}})
}

/// Stores a bundle in two Secrets of a namespace.
fn archive(world: &World, namespace: &str, bundle: &Bundle) -> Value {
    let tarball = bundle.image().layers[0].stored();
    let store = |piece: &[u8]| {
        let name = Digest::of(piece).hex().to_owned();
        let secret = json!({"metadata": {"name": name}, "data": {"chunk": BASE64_STANDARD.encode(piece)}});
        world.create(&format!("/api/v1/namespaces/{namespace}/secrets"), secret);
        name
    };
    world.namespace(namespace);
    let names: Vec<_> = tarball.chunks(tarball.len() / 2 + 1).map(store).collect();
    json!({"archive": {"kind": "Secret", "names": names, "digest": Digest::of(&tarball).as_str()}})
}

fn settings(value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"value": value}})
}

#[test]
fn a_bundle_gets_its_dependencies_the_crd_check_and_a_way_into_its_catalog() {
    let world = World::shared();
    let sized = |version, kind| {
        Bundle::new("solo", version)
            .widget_schema(json!({"type": "object", "properties": {"size": {"type": kind}}}))
    };
    world.publish("solos", &[Bundle::new("solo-base", "1.0.0"), sized("1.2.0", "string").replaces("1.0.0")]);
    let needs = json!({"dependencies": [{"type": "olm.package", "value": {"packageName": "solo-base", "version": ">=1.0.0"}}]});
    let first = sized("1.0.0", "string").file("metadata/dependencies.yaml", needs.to_string());
    let extension = install(world, "solo", "Bundle", image(world, &first), json!({}));
    world.reaches(&extension, "1.0.0");
    world.reaches(&format!("{EXTENSIONS}/solo-base"), "1.0.0");
    let widget = world.create_widget("solo", "kept", json!({"size": "large"}));

    let point =
        |bundle| world.patch(&extension, json!({"spec": {"source": {"bundle": image(world, &bundle)}}}));
    point(sized("1.1.0", "integer"));
    world.wait_says(&extension, "Progressing", "size");
    point(Bundle::new("another", "1.0.0"));
    world.wait_says(&extension, "Progressing", "it belongs to package \"another\"");
    assert_eq!(world.installed_version(&extension).as_deref(), Some("1.0.0"));

    let to = |package| json!({"spec": {"source": {"sourceType": "Catalog", "bundle": null, "catalog": {"packageName": package}}}});
    let renamed =
        world.request("PATCH", &extension).body("application/merge-patch+json", to("other").to_string());
    assert!(renamed.send().text().contains("packageName is immutable"));
    world.patch(&extension, to("solo"));
    world.reaches(&extension, "1.2.0");
    world.remove(&extension);
    assert!(world.exists(&widget));
}

#[test]
fn an_archive_rolls_out_every_change_and_is_not_needed_afterwards() {
    let world = World::shared();
    let [first, second, older] =
        [("1.0.0", "first"), ("1.0.0", "second"), ("0.9.0", "older")].map(|(version, value)| {
            archive(world, "draft", &Bundle::new("draft", version).object(settings(value)))
        });
    let extension = install(world, "draft", "Bundle", first.clone(), json!({}));
    let runs = |source: &Value, version, value| {
        world.patch(&extension, json!({"spec": {"source": {"bundle": source}}}));
        world.reaches(&extension, version);
        assert_eq!(world.get("/api/v1/namespaces/draft/configmaps/settings")["data"]["value"], value);
    };
    runs(&first, "1.0.0", "first");
    runs(&second, "1.0.0", "second");
    runs(&older, "0.9.0", "older");
    world.delete(&format!(
        "/api/v1/namespaces/draft/secrets/{}",
        first["archive"]["names"][1].as_str().unwrap()
    ));
    runs(&first, "1.0.0", "first");

    world.patch(
        &extension,
        json!({"spec": {"source": {"bundle": {"archive": {"names": second["archive"]["names"]}}}}}),
    );
    world.wait_says(&extension, "Progressing", "don't have the digest");
}

#[test]
fn an_archive_is_read_with_the_rights_of_act_as() {
    let world = World::shared();
    let source = archive(world, "tenant", &Bundle::new("tenant", "1.0.0"));
    world.account("tenant", "nobody", &[]);
    world.account(
        "tenant",
        "reader",
        &[json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]})],
    );
    let extension =
        install(world, "tenant", "Bundle", source, json!({"actAs": {"serviceAccount": "nobody"}}));
    world.wait_says(&extension, "Progressing", "cannot get resource \"secrets\"");
    world.patch(&extension, json!({"spec": {"actAs": {"serviceAccount": "reader"}}}));
    world.wait_says(&extension, "Progressing", "tenant.v1.0.0");
    assert!(!world.exists(&format!("{CRDS}/widgets.tenant.example.com")));
}

#[test]
fn signed_manifests_in_an_artifact_are_installed_upgraded_and_removed_with_their_data_kept() {
    let world = World::shared();
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.plain.example.com"},
        "spec": {
            "group": "plain.example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    });
    let shipped =
        json!({"apiVersion": "plain.example.com/v1", "kind": "Widget", "metadata": {"name": "shipped"}});
    let push = |tag: &str, objects: &[Value]| {
        let image = Image::new([Layer::verbatim(json_lines(objects))]);
        world
            .registry
            .push_edited(&format!("plain:{tag}"), &image, |it| as_artifact(it, &["all.json"]))
            .pinned
    };
    let first = push("1", &[crd.clone(), shipped, settings("first")]);
    TRUSTED.sign(Format::Bundle, &first);
    let source = json!({"image": {"ref": first}, "verify": {"publicKeys": [TRUSTED.pem()]}});
    let extension = install(world, "plain", "Manifests", source, json!({}));
    world.reaches(&extension, "0.0.0");
    let shipped = "/apis/plain.example.com/v1/namespaces/plain/widgets/shipped";
    world.wait_exists(shipped);
    let widget = world.create_widget("plain", "own", json!(null));

    let change = |source| world.patch(&extension, json!({"spec": {"source": {"manifests": source}}}));
    change(json!({"version": "2.0.0", "image": {"ref": push("2", &[crd, settings("second")])}}));
    world.wait_says(&extension, "Progressing", "it has no signature");
    change(json!({"verify": null}));
    world.reaches(&extension, "2.0.0");
    world.wait_until(&extension, "the widget to be kept", |it| {
        it["status"]["kept"] == json!(["Widget plain/shipped"])
    });
    world.remove(&extension);
    world.wait_gone("/api/v1/namespaces/plain/configmaps/settings");
    assert!(world.exists(&widget) && world.exists(shipped));
}

#[test]
fn a_catalog_package_may_be_plain_manifests() {
    let world = World::shared();
    let files = Layer::new().file("manifests/a.json", settings("listed").to_string()).file("other.yaml", "{");
    let properties = json!([
        {"type": "olm.package", "value": {"packageName": "addon", "version": "1.0.0"}},
        {"type": "olm.bundle.mediatype", "value": "plain+v0"},
    ]);
    let image = world.registry.push("addon:1", &Image::new([files])).pinned;
    let blobs = [
        package("addon"),
        json!({"schema": "olm.channel", "package": "addon", "name": "stable", "entries": [{"name": "addon.v1"}]}),
        json!({"schema": "olm.bundle", "package": "addon", "name": "addon.v1", "image": image, "properties": properties}),
    ];
    world.serve("addons", &Image::of_blobs(&blobs));
    world.reaches(&world.install("addons", "addon", json!({})), "1.0.0");
    assert_eq!(world.get("/api/v1/namespaces/addon/configmaps/settings")["data"]["value"], "listed");
}

#[test]
fn another_bundle_waits_for_approval_and_is_rolled_back_if_it_fails() {
    let world = World::shared();
    let first = image(world, &Bundle::new("wary", "1.0.0"));
    let extension = install(world, "wary", "Bundle", first, json!({"upgrade": {"approval": "Manual"}}));
    world.reaches(&extension, "1.0.0");
    let broken = image(world, &Bundle::new("wary", "2.0.0").never_ready());
    world.patch(&extension, json!({"spec": {"source": {"bundle": broken}}}));
    world.wait_until(&extension, "an offer", |it| it["status"]["availableUpgrade"]["version"] == "2.0.0");

    let upgrade = json!({"approvedVersion": "2.0.0", "onFailure": "Rollback", "timeout": "2s"});
    world.patch(&extension, json!({"spec": {"upgrade": upgrade}}));
    world.wait_until(&extension, "a failure", |it| it["status"]["failedUpgrade"]["version"] == "2.0.0");
    world.wait_until("/apis/apps/v1/namespaces/wary/deployments", "the old image", |list| {
        list["items"][0]["spec"]["template"]["spec"]["containers"][0]["image"]
            == "registry.invalid/wary:1.0.0"
    });
    assert_eq!(world.installed_version(&extension).as_deref(), Some("1.0.0"));
}
