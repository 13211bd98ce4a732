//! `bundle convert`.

use olm_e2e::{Registry, Value, json};

use crate::project::Project;

const CONVERT: &str = "bundle convert package --output-dir out --image-base";

/// Package manifests in `package/`: 1.1.0 replaces 1.0.0 in two channels, and no channel has 0.1.0.
pub fn package_manifests(package: &str, path: impl Fn(&str, &str) -> String) -> Project {
    let project = Project::empty();
    let channels =
        "channels:\n- {name: stable, currentCSV: yoyo.v1.0.0}\n- {name: fast, currentCSV: yoyo.v1.1.0}\n";
    let described = format!("packageName: yoyo\ndefaultChannel: stable\n{channels}");
    project.write("package/package.yaml", described.replace("yoyo", package));
    for (version, more) in [("0.1.0", ""), ("1.0.0", ""), ("1.1.0", "  replaces: yoyo.v1.0.0\n")] {
        let csv = include_str!("fixtures/csv.yaml").replace("1.0.0", version) + more;
        project.write(&path(version, "csv"), csv.replace("yoyo", package));
        project.write(&path(version, "crd"), include_str!("fixtures/crd.yaml").replace("yoyo", package));
    }
    project
}

pub fn nested(version: &str, name: &str) -> String {
    format!("package/{version}/{name}.yaml")
}

#[test]
fn package_manifests_become_bundles_and_a_valid_catalog() {
    let project = package_manifests("yoyo", nested);
    let base = format!("{}/converted/yoyo", Registry::shared().host);
    let ran = project.exits(0, &format!("{CONVERT} {base}"));
    assert!(ran.stderr.contains("no channel leads back to 0.1.0"), "{}", ran.stderr);
    project.ok("bundle validate --strict out/bundles/1.0.0 out/bundles/1.1.0");
    project.ok("catalog validate out/catalog");
    for command in ran.stdout.lines() {
        project.ok(command.trim_start_matches("kubectl operator "));
    }

    let blobs: Vec<Value> =
        serde_saphyr::from_multiple(&project.read("out/catalog/yoyo/catalog.yaml")).unwrap();
    let named = |name: &str| blobs.iter().find(|blob| blob["name"] == name).unwrap();
    assert_eq!(named("yoyo")["defaultChannel"], "stable");
    assert_eq!(named("stable")["entries"], json!([{"name": "yoyo.v1.0.0", "skipRange": "<0.9.0"}]));
    assert_eq!(named("fast")["entries"][1]["replaces"], "yoyo.v1.0.0");
    project.ok(&format!("bundle validate {}", named("yoyo.v1.1.0")["image"].as_str().unwrap()));
    project.refuses(&format!("{CONVERT} {base}"), "--overwrite");
}

#[test]
fn versions_that_share_a_folder_convert_the_same() {
    let flat = package_manifests("yoyo", |version, name| format!("package/{name}-{version}.yml"));
    let [flat, nested] = [flat, package_manifests("yoyo", nested)].map(|project| {
        project.ok(&format!("{CONVERT} example.com/yoyo"));
        project.read("out/catalog/yoyo/catalog.yaml") + &project.ok("bundle render out/bundles/1.1.0")
    });
    assert_eq!(flat, nested);
}

#[test]
fn a_faulty_package_is_refused_before_anything_is_written() {
    let project = package_manifests("yoyo", nested);
    let convert = format!("{CONVERT} example.com/yoyo");
    project.edit("package/0.1.0/csv.yaml", "version: 0.1.0", "version: ../../elsewhere");
    project.refuses(&convert, "0.1.0/csv.yaml: spec.version");
    project.edit("package/package.yaml", "yoyo.v1.1.0", "yoyo.v2.0.0");
    project.refuses(&convert, "currentCSV of channel \"fast\"");
    assert!(!project.path("out").exists());
}
