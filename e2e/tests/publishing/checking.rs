//! `catalog validate` and `catalog diff`.

use olm_e2e::{Bundle, Registry, Value, catalog_blobs, json};

use crate::desk::{Desk, says};

fn write(desk: &Desk, name: &str, bundles: &[Bundle]) {
    desk.catalog(name, &catalog_blobs(Registry::shared(), bundles));
}

#[test]
fn the_faults_of_all_files_are_reported_with_their_lines() {
    let desk = Desk::new();
    write(&desk, "c", &Bundle::chain("kite", &["1.0.0"]));
    desk.write("c/.indexignore", "*.md\n");
    desk.write("c/README.md", "Not: [content");
    desk.write("c/a.yml", "# note\n---\nschema: olm.package\nname: \"Esc\\e\"\n");
    desk.write("c/b.json", "{\"schema\": \"x\"}\n{\"schema\": \"y\"}\n{\"schema\": }");
    let report: Value = desk.exits(3, "validate c -o json").stdout.parse().expect("it is JSON");
    let findings = report["findings"].as_array().expect("a list");
    let places: Vec<_> = findings.iter().map(|it| format!("{}:{}", it["file"], it["line"])).collect();
    assert_eq!(places, [r#""c/a.yml":3"#, r#""c/a.yml":3"#, r#""c/a.yml":3"#, r#""c/b.json":3"#]);
    assert!(!desk.exits(3, "validate c").stdout.contains('\u{1b}'));
}

#[test]
fn a_dependency_that_nothing_meets_is_followed_to_those_who_need_it() {
    let desk = Desk::new();
    let top = Bundle::new("top", "1.0.0").requires("mid", ">=1.0.0");
    write(
        &desk,
        "c",
        &[top, Bundle::new("mid", "1.0.0").requires("low", ">=2.0.0"), Bundle::new("low", "1.0.0")],
    );
    let warnings = desk.ok("validate c");
    says(&warnings, &["\"mid.v1.0.0\": it needs low >=2.0.0", "\"top.v1.0.0\": it needs mid >=1.0.0"]);
    desk.exits(3, "validate c --strict");
    write(&desk, "other", &[Bundle::new("low", "2.0.0")]);
    assert_eq!(desk.ok("validate c --strict --with other"), "");
}

#[test]
fn only_replaces_is_a_way_forward_to_an_older_version() {
    let desk = Desk::new();
    let mut blobs = catalog_blobs(Registry::shared(), &Bundle::chain("backwards", &["2.0.0", "1.0.0"]));
    desk.catalog("c", &blobs);
    assert_eq!(desk.ok("validate c --strict"), "");
    blobs[1]["entries"][1] = json!({"name": "backwards.v1.0.0", "skips": ["backwards.v2.0.0"]});
    desk.catalog("c", &blobs);
    says(&desk.ok("validate c"), &["no way forward from 1.0.0 towards backwards 2.0.0"]);
}

#[test]
fn a_diff_fails_on_stranded_versions_until_an_edge_leads_from_them() {
    let desk = Desk::new();
    let chain = Bundle::chain("glider", &["1.0.0", "1.1.0", "2.0.0"]);
    write(&desk, "old", &chain[..2]);
    write(&desk, "new", &chain[2..]);
    let changes = desk.exits(3, "diff old new --fail-on-stranded").stdout;
    says(&changes, &["newest 1.1.0 -> 2.0.0", "+ bundle glider.v2.0.0", "- bundle glider.v1.0.0"]);
    says(&changes, &["! channel stable: no way forward from 1.0.0\n"]);
    desk.ok("diff old new");

    write(&desk, "new", &[chain[2].clone().edges(json!({"skipRange": "<2.0.0"}))]);
    desk.ok("diff old new --fail-on-stranded");
    assert_eq!(desk.ok("diff old old --fail-on-stranded"), "");
}

#[test]
fn what_a_cluster_would_pass_over_is_a_warning() {
    let desk = Desk::new();
    let mut blobs = catalog_blobs(Registry::shared(), &Bundle::chain("kite", &["1.0.0", "1.1.0"]));
    blobs[1]["entries"][0]["skipRange"] = json!("<2.0.0");
    blobs[1]["entries"][1]["skipRange"] = json!("<1.1.0");
    desk.catalog("c", &blobs);
    desk.write("c/template.yaml", "schema: olm.semver\nstable:\n\u{a0} bundles: []\n");
    let said = desk.exits(3, "validate c --strict").stdout;
    says(
        &said,
        &["the skipRange of kite.v1.0.0 holds", "line 1: it is a template", "line 3: a no-break space"],
    );
}
