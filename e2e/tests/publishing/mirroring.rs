//! `catalog mirror`, from a registry to a disk, and from there into an air gap.

use olm_e2e::{Bundle, Fault, Image, Layer, Registry, Value, World, catalog_blobs, json};

use crate::desk::{Desk, names, says};

/// `kite` needs `string`, and nothing needs `yoyo`.
fn blobs(registry: &Registry) -> Vec<Value> {
    let mut bundles = Bundle::chain("kite", &["1.0.0", "1.1.0", "1.2.0", "1.3.0"]);
    bundles[3] = bundles[3].clone().requires("string", "<2.0.0");
    bundles.extend(Bundle::chain("string", &["0.9.0", "1.0.0", "2.0.0"]));
    bundles.push(Bundle::new("yoyo", "1.0.0"));
    catalog_blobs(registry, &bundles)
}

#[test]
fn a_selection_takes_its_upgrade_paths_and_dependencies_and_stays_valid() {
    let desk = Desk::new();
    let mut blobs = blobs(Registry::shared());
    let notice = |name| json!({"reference": {"schema": "olm.bundle", "name": name}, "message": "old"});
    let entries = [notice("kite.v1.0.0"), notice("kite.v1.1.0")];
    blobs.push(json!({"schema": "olm.deprecations", "package": "kite", "entries": entries}));
    desk.catalog("c", &blobs);
    desk.ok("mirror c oci:disk --package kite@1.1.0 --package kite/stable@latest");
    desk.ok("validate oci:disk --strict");
    let taken = desk.render("oci:disk");
    let expected = "kite stable kite.v1.1.0 kite.v1.2.0 kite.v1.3.0 string stable string.v1.0.0";
    assert_eq!(names(&taken).join(" "), expected);
    assert_eq!(taken[5]["entries"], json!([entries[1]]));
    says(&desk.exits(1, "mirror c oci:disk --package kite/beta").stderr, &["channels are stable"]);
    says(&desk.exits(1, "mirror c oci:c").stderr, &["neither empty nor an OCI layout"]);
}

#[test]
fn a_failed_mirror_publishes_no_catalog_and_the_next_run_copies_only_the_rest() {
    let (desk, source, target) = (Desk::new(), Registry::private(), Registry::private());
    let catalog = source.push("catalog:1", &Image::of_blobs(&blobs(&source)));
    let mirror = format!("mirror {} {}/gap", catalog.tagged, target.host);
    source.fail("yoyo/blobs/", Fault::WrongBytes);
    says(&desk.exits(1, &mirror).stderr, &["bundles/yoyo", "wrong digest", "not published"]);
    assert_eq!(target.requests("/catalog/"), [""; 0]);

    source.heal("yoyo/blobs/");
    let before = source.requests("kite/blobs/").len();
    assert!(desk.ok(&mirror).ends_with(&catalog.digest), "a whole catalog keeps its digest");
    assert_eq!(source.requests("kite/blobs/").len(), before);
    let writes = target.requests("PUT ").len();
    desk.ok(&mirror);
    assert_eq!(target.requests("PUT ").len(), writes);
}

#[test]
fn a_missing_image_is_left_out_only_on_request() {
    let (desk, source) = (Desk::new(), Registry::private());
    desk.catalog("c", &blobs(&source));
    source.fail("bundles/yoyo/", Fault::Status(404));
    says(&desk.exits(1, "mirror c oci:disk").stderr, &["bundles/yoyo", "--allow-missing"]);
    says(&desk.exits(0, "mirror c oci:disk --allow-missing").stderr, &["bundles/yoyo"]);
    assert!(names(&desk.render("oci:disk")).contains(&"kite.v1.3.0"));
}

#[test]
fn every_platform_signature_and_referrer_crosses_the_gap() {
    let (desk, source, target) = (Desk::new(), Registry::private(), Registry::private());
    let [intel, arm] = ["intel", "arm"].map(|code| Image::new([Layer::of([("operator", code)])]));
    let operator = source.push_index("operator:1", &[("linux/amd64", &intel), ("linux/arm64", &arm)]);
    let subject =
        json!({"mediaType": "application/vnd.oci.image.index.v1+json", "digest": operator.digest, "size": 1});
    let report = source.push_edited("operator:report", &intel, |manifest| manifest["subject"] = subject);
    let list = format!("sha256-{}", &operator.digest["sha256:".len()..]);
    desk.tool(0, "crane", &format!("index append -m {} -t {}/operator:{list}", report.pinned, source.host));
    let mut blobs = catalog_blobs(&source, &[Bundle::new("kite", "1.0.0")]);
    blobs[2]["relatedImages"] = json!([{"name": "operator", "image": operator.tagged}]);
    desk.catalog("c", &blobs);
    desk.tool(0, "cosign", "generate-key-pair");
    desk.ok(&format!("push c {}/catalog:1 --sign-key cosign.key", source.host));

    desk.ok(&format!("mirror {}/catalog:1 oci:disk", source.host));
    source.stop();
    desk.verify(&desk.ok(&format!("mirror oci:disk {}", target.host)));
    let path = source.host.replace(':', "-");
    let copy = format!("{}/{path}/operator", target.host);
    assert_eq!(desk.tool(0, "crane", &format!("digest {copy}:1")), operator.digest);
    says(&desk.tool(0, "crane", &format!("export --platform linux/arm64 {copy}:1 -")), &["arm"]);
    says(&desk.tool(0, "crane", &format!("manifest {copy}:{list}")), &[&report.digest]);
    let hosts = desk.read(&format!("mirror-settings/certs.d/{}/hosts.toml", source.host));
    says(&hosts, &[&format!("[host.\"https://{}/v2/{path}\"]", target.host), "override_path = true"]);
}

#[test]
fn a_package_and_its_dependency_install_while_their_registry_is_stopped() {
    let (desk, source) = (Desk::new(), Registry::private());
    let catalog = source.push("catalog:1", &Image::of_blobs(&blobs(&source))).tagged;
    desk.ok(&format!("mirror {catalog} oci:disk --package kite@>=1.2.0"));
    source.stop();

    desk.write("mirror-settings/registries.conf", "");
    let flag = format!("--registries-conf={}", desk.path("mirror-settings/registries.conf").display());
    let world = World::builder().catalogd_flags(&[&flag]).controller_flags(&[&flag]).start();
    desk.ok(&format!("mirror oci:disk {}/gap", world.registry.host));
    world.create_catalog("kites", &catalog, json!({}));
    let extension = world.install("kites", "kite", json!({"source": {"catalog": {"version": "1.2.0"}}}));
    world.reaches(&extension, "1.2.0");
    world.pin(&extension, "1.3.0");
    world.reaches(&extension, "1.3.0");
    world.reaches(&format!("{}/string", olm_e2e::EXTENSIONS), "1.0.0");
}

#[test]
fn a_selection_adds_to_the_mirror_even_by_way_of_a_disk() {
    let (desk, target) = (Desk::new(), Registry::private());
    desk.catalog("c", &blobs(Registry::shared()));
    let held = |catalog: &str| {
        names(&desk.render(catalog))
            .into_iter()
            .filter(|it| it.contains(".v"))
            .map(str::to_owned)
            .collect::<Vec<_>>()
            .join(" ")
    };
    desk.ok("mirror c oci:one --package kite@1.0.0");
    desk.ok("mirror c oci:one --package yoyo");
    desk.ok("mirror c oci:one --package kite@1.2.0");
    assert_eq!(held("oci:one"), "kite.v1.0.0 kite.v1.1.0 kite.v1.2.0 yoyo.v1.0.0");

    desk.ok("mirror c oci:two --package kite@1.3.0");
    desk.ok(&format!("mirror oci:one {}", target.host));
    let both = desk.ok(&format!("mirror oci:two {}", target.host));
    assert_eq!(held(&both), "kite.v1.0.0 kite.v1.1.0 kite.v1.2.0 kite.v1.3.0 string.v1.0.0 yoyo.v1.0.0");
    desk.ok(&format!("validate {both} --strict"));
    assert_eq!(
        held(&desk.ok(&format!("mirror oci:two {} --replace", target.host))),
        "kite.v1.3.0 string.v1.0.0"
    );

    desk.catalog("other", &catalog_blobs(Registry::shared(), &[Bundle::new("yoyo", "1.0.0")]));
    says(&desk.exits(0, "mirror other oci:one").stderr, &["the mirrored catalog loses kite"]);
}

#[test]
fn a_flattened_mirror_is_found_through_its_settings() {
    let (desk, source, target) = (Desk::new(), Registry::private(), Registry::private());
    let catalog = source.push("team/catalog:1", &Image::of_blobs(&blobs(&source))).tagged;
    says(
        &desk.exits(0, &format!("mirror {catalog} {}/own --max-depth 2", target.host)).stderr,
        &["containerd"],
    );
    let written = target.requests("PUT ");
    let depths =
        written.iter().filter_map(|it| Some(it.split_once("/manifests/")?.0.matches('/').count() - 1));
    assert_eq!(depths.max(), Some(2));

    source.stop();
    let rendered =
        |image: &str| desk.render(&format!("{image} --registries-conf mirror-settings/registries.conf"));
    let bundle = rendered(&catalog).into_iter().find(|blob| blob["name"] == "yoyo.v1.0.0").unwrap();
    assert_eq!(names(&rendered(bundle["image"].as_str().unwrap())), ["yoyo.v1.0.0"]);
}
