//! `plan`, on the files of a pull request.

use std::fs;

use olm_e2e::{Bundle, Fault, Value, json, scratch_dir};

use crate::fixtures::{extension, manifest, offering, pair, plan, reader, says, words};

#[test]
fn files_are_read_as_people_save_them_and_count_on_each_other() {
    let (world, plugin) =
        offering(&[Bundle::new("mill", "1.0.0").requires("race", "1.0.0"), Bundle::new("race", "1.0.0")]);
    let (directory, config) = (
        scratch_dir("repository"),
        json!({"configType": "Inline", "from": [{"kind": "Secret", "name": "mill"}]}),
    );
    let write = |path: &str, content: String| {
        let path = directory.path().join(path);
        fs::create_dir_all(path.parent().expect("it has one"))
            .and_then(|()| fs::write(&path, content))
            .expect("it is writable");
        path
    };
    let namespace = |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [namespace("mill"), namespace("race"), manifest("race", json!({}))]});
    let list = write("base/all.JSON", list.to_string());
    let mill = manifest("mill", json!({"config": config}));
    let mill =
        write("mill.yml", format!("\u{feff}# Ours\r\n---\r\n---\r\n{mill}\r\n---\r\nresources: [base]\r\n"));
    write("README.md", "{ not a manifest".into());
    write(".hidden/broken.yaml", "{".into());
    let folder = directory.path().to_string_lossy();
    says(&plugin.exits(3, &["plan", "-f", &folder]).stdout, &["Secret mill/mill doesn't exist"]);

    let settings = json!({"deploymentConfig": "{env: [{name: PASSWORD, value: hunter2}]}"});
    let metadata = json!({"name": "mill", "namespace": "mill"});
    write(
        "secret.yaml",
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": settings})
            .to_string(),
    );
    let said = plugin.ok(&["plan", "-f", &folder]);
    says(
        &said,
        &["ClusterExtension race", "Would install mill 1.0.0", "+ Deployment mill/mill", "race 1.0.0"],
    );
    assert!(!said.contains("hunter2") && !said.contains("dependency race:"), "{said}");
    assert!(!world.exists(&extension("mill")) && !world.exists("/api/v1/namespaces/mill"));

    let piped = plugin
        .command(&words("plan -f - -o markdown"))
        .stdin(fs::File::open(list).expect("it exists"))
        .output();
    says(&String::from_utf8_lossy(&piped.expect("it runs").stdout), &["## race\n", "```diff\n+ "]);
    says(&plugin.fails(&["plan", "-f", &folder, "-f", &mill.to_string_lossy()]), &["more than once"]);
    write("broken.yaml", "a: [".into());
    says(&plugin.fails(&["plan", "-f", &folder]), &["broken.yaml"]);
}

#[test]
fn what_cannot_be_applied_or_resolved_is_a_refusal() {
    let (world, plugin) = offering(&[Bundle::new("sluice", "1.0.0")]);
    let refusal = |manifest: Value| plan(&plugin, 3, &[manifest])["refusals"].to_string();
    says(&refusal(manifest("sluice", json!({}))), &["namespace \\\"sluice\\\" doesn't exist"]);
    // Another test's catalog may be down, and then nobody can say that a package is missing.
    let mut misspelt = manifest("sluise", json!({}));
    let own = json!({"matchLabels": {"olm.operatorframework.io/metadata.name": "sluice"}});
    misspelt["spec"]["source"]["catalog"]["selector"] = own;
    says(&refusal(misspelt), &["sluise"]);
    says(&refusal(manifest("sluice", json!({"pausd": true}))), &["not valid", "pausd"]);
    plugin.ok(&words("install sluice"));
    says(&refusal(manifest("sluice", json!({"pausd": true}))), &["not valid", "pausd"]);
    let mut moved = manifest("sluice", json!({}));
    moved["spec"]["namespace"] = "elsewhere".into();
    says(&refusal(moved), &["immutable"]);
    assert_eq!(world.get(&extension("sluice"))["metadata"]["generation"], 1);
}

#[test]
fn a_reader_who_cannot_pull_the_bundle_still_learns_the_version_the_dependencies_and_what_is_passed_over() {
    let (old, new) = pair("weir");
    let bundles = [old.requires("dam", "1.0.0"), new.requires("flood", "1.0.0"), Bundle::new("dam", "1.0.0")];
    let (world, _) = offering(&bundles);
    world.registry.fail("bundles/weir", Fault::Status(404));
    let plan = plan(&reader(world, "cy"), 0, &[manifest("weir", json!({}))]);
    assert_eq!((&plan["version"], &plan["dependencies"][0]["package"]), (&json!("1.0.0"), &json!("dam")));
    says(&plan["notes"].to_string(), &["2.0.0 is passed over", "flood"]);
    says(
        &plan["notChecked"].to_string(),
        &["its objects and permissions", "whether the API server accepts it"],
    );
}
