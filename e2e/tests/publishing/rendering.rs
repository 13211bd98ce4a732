//! `catalog init`, `add-bundle` and `render`.

use olm_e2e::{Bundle, Image, Registry, json};

use crate::desk::{Desk, names, says};

const IMAGE: &str = "--image example.com/{package}:{version}";

#[test]
fn a_package_grows_one_bundle_at_a_time_and_keeps_its_comments() {
    let desk = Desk::new();
    ["1.0.0", "1.1.0"].iter().for_each(|version| desk.bundle(&Bundle::new("kite", version)));
    desk.ok("init c kite");
    says(&desk.exits(1, "init c kite").stderr, &["exists already"]);
    desk.ok(&format!("add-bundle c kite.v1.0.0 {IMAGE}"));
    let noted = desk.read("c/kite/catalog.yaml").replace("entries:\n", "entries:\n# Oldest first.\n");
    desk.write("c/kite/catalog.yaml", format!("\u{feff}{}", noted.replace('\n', "\r\n")));
    for _ in 0..2 {
        desk.ok(&format!("add-bundle c kite.v1.1.0 {IMAGE} --channel stable,fast"));
    }
    desk.ok("validate c --strict");
    says(&desk.read("c/kite/catalog.yaml"), &["# Oldest first.\r\n"]);
    let blobs = desk.render("c");
    assert_eq!(names(&blobs), ["kite", "fast", "stable", "kite.v1.0.0", "kite.v1.1.0"]);
    assert_eq!(blobs[2]["entries"][1], json!({"name": "kite.v1.1.0", "replaces": "kite.v1.0.0"}));
    assert_eq!(blobs[4]["image"], "example.com/kite:1.1.0");
}

#[test]
fn a_bundle_that_would_spoil_the_catalog_changes_nothing() {
    let desk = Desk::new();
    ["0.9.0", "1.0.0", "1.1.0"].iter().for_each(|version| desk.bundle(&Bundle::new("kite", version)));
    desk.ok(&format!("add-bundle c kite.v1.0.0 {IMAGE} --channel stable"));
    let before = desk.read("c/kite/catalog.yaml");
    for (arguments, why) in [
        (format!("kite.v1.1.0 {IMAGE} --no-replaces"), "2 heads"),
        (format!("kite.v1.1.0 {IMAGE} --skip-range soon"), "skipRange"),
        (format!("kite.v0.9.0 {IMAGE}"), "is not newer than kite.v1.0.0"),
        ("kite.v1.0.0 --image example.com/other:1".into(), "with other content"),
        ("kite.v1.1.0".into(), "--image"),
    ] {
        says(&desk.exits(1, &format!("add-bundle c {arguments}")).stderr, &[why]);
        assert_eq!(desk.read("c/kite/catalog.yaml"), before);
    }
}

#[test]
fn a_listed_bundle_is_promoted_by_its_name() {
    let desk = Desk::new();
    let image =
        Registry::shared().push("promoted:1", &Bundle::new("kite", "1.0.0").channels(&["fast"]).image());
    desk.ok(&format!("add-bundle c {} --skips kite.v0.9.0 --skip-range <1.0.0", image.pinned));
    desk.ok("add-bundle c kite.v1.0.0 --channel stable");
    let blobs = desk.render("c");
    assert_eq!(names(&blobs), ["kite", "fast", "stable", "kite.v1.0.0"]);
    assert_eq!(
        blobs[2]["entries"],
        json!([{"name": "kite.v1.0.0", "skips": ["kite.v0.9.0"], "skipRange": "<1.0.0"}])
    );
}

#[test]
fn a_folder_an_image_and_a_catalog_image_render_alike_in_json_and_yaml() {
    let (desk, registry) = (Desk::new(), Registry::shared());
    let odd =
        json!({"keywords": ["yes", "0644", "1e3", "2024-01-01", "~"], "description": " a\n\n b: #\n\n"});
    let bundle = Bundle::new("kite", "1.0.0").csv_spec(odd);
    let image = registry.push("alike/bundle:1", &bundle.image()).tagged;
    desk.bundle(&bundle);
    let blobs = desk.render(&format!("{image} --csv-metadata"));
    assert_eq!(desk.render(&format!("kite.v1.0.0 --image {image} --csv-metadata")), blobs);
    let catalog = registry.push("alike/catalog:1", &Image::of_blobs(&blobs)).tagged;
    desk.ok(&format!("render {catalog} --out c.yml"));
    assert!(desk.read("c.yml").starts_with("---\n"));
    assert_eq!(desk.render("c.yml"), blobs);
}

#[test]
fn a_template_renders_again_from_the_cache_and_a_failure_keeps_the_old_file() {
    let (desk, registry) = (Desk::new(), Registry::private());
    let push = |version| registry.push("kite:tag", &Bundle::new("kite", version).image()).pinned;
    let template = format!(
        "Schema: olm.semver\nStable:\n  Bundles:\n  - Image: {}\n  - Image: {}\n",
        push("1.0.1"),
        push("1.0.0")
    );
    desk.write("template.yaml", &template);
    desk.ok("render template.yaml --out c/catalog.json");
    desk.ok("validate c --strict");
    let rendered = desk.read("c/catalog.json");

    desk.write("broken.yaml", format!("{template}  - Image: {}/kite:missing\n", registry.host));
    says(&desk.exits(1, "render broken.yaml --out c/catalog.json").stderr, &["kite:missing", "not found"]);
    assert_eq!(desk.read("c/catalog.json"), rendered);
    registry.stop();
    assert_eq!(desk.ok("render template.yaml"), rendered.trim_end());
    assert_eq!(names(&desk.render("c")), ["kite", "stable-v1.0", "kite.v1.0.0", "kite.v1.0.1"]);
}
