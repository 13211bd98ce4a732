//! `configure`, `outdated`, `support-bundle`, suggested namespaces, and what an adoption leaves.

use std::io::Read;

use olm_e2e::{Bundle, Value, json, scratch_dir};

use crate::fixtures::*;

const VALUES: &str = "values:
  schema: {type: object, properties: {pause: {type: integer, default: 1, maximum: 9, description: Seconds to settle}}}
  patches: [{target: {kind: Deployment}, set: {/spec/minReadySeconds: values.pause}}]";

#[test]
fn configure_previews_sets_and_unsets_and_a_rollback_restores() {
    let (world, plugin) = offering(&[Bundle::new("dial", "1.0.0").file("metadata/extension.yaml", VALUES)]);
    let directory = scratch_dir("patch");
    let file = directory.path().join("patch.yaml");
    std::fs::write(&file, "\u{feff}kind: ServiceAccount\r\nmetadata:\r\n  annotations: {role: dial}\r\n")
        .unwrap();
    let spec = || world.get("/apis/apps/v1/namespaces/dial/deployments/dial")["spec"].take();
    plugin.exits(3, &words("install dial --set pause=10"));
    plugin.ok(&words("install dial --replicas 2"));
    assert_eq!((&spec()["replicas"], &spec()["minReadySeconds"]), (&json!(2), &json!(1)));

    let change = format!(
        "configure dial --set pause=5 --env A=b --image registry.invalid=m.invalid --patch {}",
        file.display()
    );
    says(&plugin.ok(&words(&format!("{change} -o yaml"))), &["pause: 5", "newName: m.invalid"]);
    says(
        &plugin.ok(&words(&change)),
        &["+  minReadySeconds: 5", "ServiceAccount dial/dial", "dial 1.0.0 is ready"],
    );
    let container = spec()["template"]["spec"]["containers"][0].take();
    assert_eq!(
        (&container["image"], &container["env"][0]["value"]),
        (&json!("m.invalid/dial:1.0.0"), &json!("b"))
    );
    says(
        &plugin.exits(3, &words("configure dial --set pause=10")).stdout,
        &["values.pause must be at most 9"],
    );
    says(&plugin.fails(&words("configure dial --unset-env B")), &["doesn't set the variable B"]);

    let undo = "configure dial --unset pause --unset-env A --unset-image registry.invalid --unset-patch ServiceAccount --unset-replicas";
    plugin.ok(&words(undo));
    let left = world.get(&extension("dial"))["spec"].take();
    assert!(["config", "patches", "images"].iter().all(|field| left[field].is_null()), "{left}");
    assert_eq!(spec()["replicas"], 1);
    plugin.ok(&words("rollback dial --to-revision 2"));
    assert_eq!((&spec()["replicas"], &spec()["minReadySeconds"]), (&json!(2), &json!(5)));
}

#[test]
fn describe_validate_and_render_know_a_publishers_values() {
    let (world, plugin) = offering(&[Bundle::new("lever", "1.0.0")]);
    let push = |tag: &str, values: &str| {
        let bundle = Bundle::new("lever", "1.0.0").file("metadata/extension.yaml", values);
        world.registry.push(&format!("bundles/lever:{tag}"), &bundle.image()).pinned
    };
    let (good, bad) = (push("good", VALUES), push("bad", &VALUES.replace("Deployment", "Deploy")));
    says(&plugin.ok(&["bundle", "render", &good, "--set", "pause=7"]), &["minReadySeconds: 7"]);
    says(
        &plugin.exits(3, &["bundle", "validate", &bad]).stdout,
        &["values.patches[0]: no object has kind \"Deploy\""],
    );

    let blob: Value = serde_json::from_str(&plugin.ok(&["catalog", "render", &good, "-o", "json"])).unwrap();
    let package = json!({"schema": "olm.package", "name": "lever", "defaultChannel": "a"});
    let channel = json!({"schema": "olm.channel", "package": "lever", "name": "a", "entries": [{"name": blob["name"]}]});
    world.serve("lever", &olm_e2e::Image::of_blobs(&[package, channel, blob]));
    assert_eq!(
        row(&plugin.ok(&words("describe lever")), "pause"),
        words("pause integer default 1 Seconds to settle")
    );
}

#[test]
fn install_takes_the_suggested_namespace_and_labels_only_a_new_one() {
    let suggesting = |package, namespace: &str| {
        let template = json!({"metadata": {"name": namespace, "labels": {"privileged": "yes"}}}).to_string();
        let annotations = json!({"operatorframework.io/suggested-namespace-template": template});
        Bundle::new(package, "1.0.0").property("olm.csv.metadata", json!({"annotations": annotations}))
    };
    let (world, plugin) = offering(&[suggesting("nester", "nest-new"), suggesting("cowbird", "nest-old")]);
    world.namespace("nest-old");
    for (package, namespace, label) in
        [("nester", "nest-new", json!("yes")), ("cowbird", "nest-old", Value::Null)]
    {
        plugin.ok(&["install", package]);
        assert_eq!(world.get(&extension(package))["spec"]["namespace"], namespace);
        assert_eq!(
            world.get(&format!("/api/v1/namespaces/{namespace}"))["metadata"]["labels"]["privileged"],
            label
        );
    }
}

#[test]
fn outdated_sees_past_a_pin_in_every_context_that_answers() {
    let (world, plugin) = offering(&Bundle::chain("laggard", &["1.0.0", "1.1.0"]));
    plugin.ok(&words("install laggard --version 1.0.0 --labels lags=yes"));
    let table = plugin.exits(3, &words("outdated -l lags --exit-code")).stdout;
    assert_eq!(row(&table, "laggard"), words("laggard 1.0.0 1.0.0 1.1.0 the spec asks for version 1.0.0"));
    assert_eq!(row(&plugin.ok(&words("list -l lags")), "laggard")[5], "1.1.0");

    let mut config: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(&world.admin_kubeconfig).unwrap()).unwrap();
    let context = config["contexts"][0]["context"].take();
    let lost = json!({"name": "lost", "context": {"cluster": "none", "user": context["user"]}});
    config["contexts"] =
        json!([{"name": "east", "context": context}, lost, {"name": "west", "context": context}]);
    let directory = scratch_dir("contexts");
    std::fs::write(directory.path().join("config"), config.to_string()).unwrap();
    let fleet = world.plugin().with_kubeconfig(&directory.path().join("config"));
    assert_eq!(row(&fleet.ok(&words("list -l lags --contexts east,west")), "west")[1], "laggard");
    let ran = fleet.exits(1, &words("outdated -l lags --all-contexts --exit-code"));
    assert!(
        ran.stdout.lines().count() == 3 && ran.stderr.contains("context lost"),
        "{}{}",
        ran.stdout,
        ran.stderr
    );

    plugin.ok(&words("upgrade laggard"));
    plugin.ok(&words("outdated -l lags --exit-code"));
}

#[test]
fn an_adoption_names_what_the_helm_release_leaves() {
    let (world, plugin) = offering(&[Bundle::new("heir", "1.0.0").object(config_map("notes", "a"))]);
    world.namespace("heir");
    let released = |name: &str, release: &str| {
        let annotations =
            json!({"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": "heir"});
        json!({"metadata": {"name": name, "labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": annotations}})
    };
    world.create("/api/v1/namespaces/heir/configmaps", released("notes", "old"));
    world.create("/api/v1/namespaces/heir/configmaps", released("unrelated", "other"));
    world.create("/apis/rbac.authorization.k8s.io/v1/clusterroles", released("heir-view", "old"));
    world.create(
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
        released("heir-hook", "old"),
    );
    let said = plugin.ok(&words("install heir --adopt"));
    says(
        &said,
        &[
            "ClusterRole heir-view of Helm release heir/old",
            "heir-hook of Helm release heir/old, which the API",
            "helm uninstall",
        ],
    );
    assert!(!said.contains("unrelated") && !said.contains("notes"), "{said}");
}

#[test]
fn a_support_bundle_has_the_state_and_no_settings_values() {
    let (world, plugin) = offering(&[Bundle::new("patient", "1.0.0")]);
    let config = json!({"configType": "Inline", "inline": {"deploymentConfig": {"env": [{"name": "KEY", "value": "hunter2-inline"}]}}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"a": "hunter2-object"}});
    let patches =
        [json!({"target": {"kind": "Deployment"}, "patch": "metadata: {annotations: {a: hunter2-patch}}"})];
    let path = world.install(
        "patient",
        "patient",
        json!({"config": config, "objects": [secret], "patches": patches}),
    );
    let spec = world.reaches(&path, "1.0.0")["spec"].to_string();
    world.patch(
        &path,
        json!({"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": spec}}}),
    );

    let directory = scratch_dir("support");
    let file = directory.path().join("out.tar.gz");
    let collect = |plugin: &olm_e2e::Plugin| {
        let (said, mut all) =
            (plugin.ok(&["support-bundle", "patient", "-o", &file.to_string_lossy()]), Vec::new());
        flate2::read::GzDecoder::new(std::fs::File::open(&file).unwrap()).read_to_end(&mut all).unwrap();
        (said, String::from_utf8_lossy(&all).into_owned())
    };
    let (said, all) = collect(&plugin);
    says(
        &all,
        &[
            "extensions/patient/revisions.yaml",
            "patient-1",
            "registry.invalid/patient:1.0.0",
            "KEY",
            "left-out.txt",
        ],
    );
    assert!(!all.contains("hunter2") && said.contains("Left out"), "{all}");
    says(&collect(&reader(world, "di")).0, &["the workloads of patient", "forbidden"]);
}
