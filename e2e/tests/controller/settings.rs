//! Patches, images, further objects, ignored fields, soaks and namespace selectors.

use olm_e2e::{Bundle, EXTENSIONS, Value, World, condition, json, stays, tools::repository, until};

use crate::fixtures::*;

/// The specs under "Recipes" in the manual, as one.
fn recipes() -> Value {
    let page = std::fs::read_to_string(repository().join("docs/settings.md")).expect("the page exists");
    let section = page.split("\n## ").find(|it| it.starts_with("Recipes")).expect("it has recipes");
    let mut spec = json!({"images": [], "objects": [], "patches": []});
    for block in section.split("```yaml\n").skip(1).filter_map(|it| it.split("```").next()) {
        let recipe: Value = serde_saphyr::from_str(block).expect("a recipe is YAML");
        for (field, list) in recipe["spec"].as_object().expect("it is a spec") {
            spec[field].as_array_mut().expect("a list").extend(list.as_array().expect("a list").clone());
        }
    }
    spec
}

fn label(world: &World, namespace: &str, key: &str, value: Option<&str>) {
    world.namespace(namespace);
    world.patch(&format!("/api/v1/namespaces/{namespace}"), json!({"metadata": {"labels": {key: value}}}));
}

fn roles(world: &World, namespace: &str) -> Vec<Value> {
    world.list(&format!("{RBAC}/namespaces/{namespace}/roles"))
}

fn watches(world: &World, package: &str, namespaces: &str) {
    world.wait_until(&deployment(package), namespaces, |it| {
        it["spec"]["template"]["metadata"]["annotations"]["olm.targetNamespaces"] == namespaces
    });
}

#[test]
fn the_manuals_recipes_do_what_they_say() {
    let world = World::shared();
    let mut attachments = Bundle::new("cni", "1.0.0").group("k8s.cni.cncf.io");
    attachments =
        attachments.widget_schema(json!({"type": "object", "properties": {"config": {"type": "string"}}}));
    attachments.crd["metadata"]["name"] = "network-attachment-definitions.k8s.cni.cncf.io".into();
    attachments.crd["spec"]["names"] =
        json!({"kind": "NetworkAttachmentDefinition", "plural": "network-attachment-definitions"});
    world.create(olm_e2e::CRDS, attachments.crd);

    let workload = |kind, name, image| {
        let (labels, containers) =
            (json!({"app": name}), [json!({"name": "main", "image": image, "args": ["-a"]})]);
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
        let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
    };
    let mut store = workload("StatefulSet", "store", "redis:7");
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    store["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "kite"}});
    let bundle = Bundle::new("kite", "1.0.0").plain_manifests().object(account).object(store);
    start(world, &[bundle.object(workload("Deployment", "kite", "quay.io/team/kite:1"))], recipes());

    let spec = world.wait_exists(&deployment("kite"))["spec"].take();
    let (pod, container) = (&spec["template"]["spec"], &spec["template"]["spec"]["containers"][0]);
    assert_eq!(
        (&spec["replicas"], &pod["priorityClassName"]),
        (&json!(2), &json!("system-cluster-critical"))
    );
    assert_eq!(container["image"], "mirror.example/quay/team/kite:1");
    assert_eq!(container["args"], json!(["-a", "--zap-log-level=debug"]));
    assert_eq!(spec["template"]["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"], "storage");
    let store = world.wait_exists("/apis/apps/v1/namespaces/kite/statefulsets/store");
    assert_eq!(store["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"], "fast");
    assert_eq!(crate::fixtures::container(&store)["image"], "mirror.example/hub/library/redis:7");
    let identity = &world.get(&core("kite", "serviceaccounts", "kite"))["metadata"]["annotations"];
    assert!(text(&identity["eks.amazonaws.com/role-arn"]).ends_with("role/kite"));
    world.wait_exists("/apis/k8s.cni.cncf.io/v1/namespaces/kite/network-attachment-definitions/storage");
    world.wait_exists("/apis/networking.k8s.io/v1/namespaces/kite/networkpolicies/no-ingress");
}

#[test]
fn the_namespace_comes_first_and_a_resource_once_its_operator_is_ready_and_both_outlive_it() {
    let world = World::shared();
    let (old, new) = pair("sown");
    world.publish("sown", &[old.never_ready(), new.edges(json!({"skipRange": "<2.0.0"}))]);
    let home =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "sown", "labels": {"a": "b"}}});
    let first = json!({"apiVersion": "sown.example.com/v1", "kind": "Widget", "metadata": {"name": "first"}, "spec": {"size": 2}});
    let source = json!({"sourceType": "Catalog", "catalog": {"packageName": "sown", "version": "1.0.0"}});
    let spec = json!({"namespace": "sown", "source": source, "objects": [first, home]});
    let extension = world.create(
        EXTENSIONS,
        json!({"apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterExtension", "metadata": {"name": "sown"}, "spec": spec}),
    );
    let widget = "/apis/sown.example.com/v1/namespaces/sown/widgets/first";
    world.wait_says(&extension, "Ready", "0 of 1 pods");
    stays("the widget waits", || !world.exists(widget));
    world.pin(&extension, "2.0.0");
    world.reaches(&extension, "2.0.0");
    assert_eq!(world.get(widget)["spec"]["size"], 2);

    world.remove(&extension);
    let home = world.get("/api/v1/namespaces/sown")["metadata"].take();
    assert!(world.exists(widget) && home["labels"]["a"] == "b" && home["deletionTimestamp"].is_null());
}

#[test]
fn an_upgrade_that_would_shed_a_patch_is_refused_and_an_ignored_edit_outlasts_the_next() {
    let world = World::shared();
    let mut bundles = Bundle::chain("darned", &["1.0.0", "2.0.0"]);
    bundles[0] = bundles[0].clone().object(config_map("notes", json!({"a": "1"})));
    let patches = [json!({"target": {"name": "notes"}, "patch": "data: {a: mine}"})];
    let ignore = [json!({"target": {"kind": "Deployment"}, "paths": ["/spec/replicas"]})];
    let extension = installed(world, &bundles, json!({"patches": patches, "ignore": ignore}));
    world.patch(&deployment("darned"), json!({"spec": {"replicas": 4}}));
    world.pin(&extension, "2.0.0");
    let refused = world.wait_says(&extension, "Progressing", "spec.patches[0]: no object has name \"notes\"");
    assert_eq!(condition(&refused, "Progressing")["reason"], "InvalidConfiguration");
    assert!(
        text(&refused["status"]["newest"]["message"]).contains("spec.patches[0]"),
        "it is outdated, for that"
    );
    assert_eq!(world.get(&core("darned", "configmaps", "notes"))["data"]["a"], "mine");

    world.patch(&extension, json!({"spec": {"patches": null}}));
    world.reaches(&extension, "2.0.0");
    assert_eq!(world.get(&deployment("darned"))["spec"]["replicas"], 4);
}

#[test]
fn what_a_schema_can_refuse_is_refused_at_admission() {
    let world = World::shared();
    for (settings, field) in [
        (json!({"patches": [{"target": {}, "patch": "a: b"}]}), "spec.patches[0].target"),
        (json!({"images": [{"name": "quay.io/a:1", "newName": "b"}]}), "without a tag"),
        (json!({"images": [{"name": "quay.io"}]}), "needs newName"),
        (
            json!({"ignore": [{"target": {"kind": "A"}, "paths": ["spec.replicas"]}]}),
            "spec.ignore[0].paths[0]",
        ),
        (json!({"objects": [{"metadata": {"name": "a"}}]}), "spec.objects[0].kind"),
        (json!({"upgrade": {"soak": "a day"}}), "soak must be"),
    ] {
        let mut spec =
            json!({"namespace": "a", "source": {"sourceType": "Catalog", "catalog": {"packageName": "a"}}});
        json_patch::merge(&mut spec, &settings);
        let metadata = json!({"name": "unfit"});
        let extension = json!({"apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterExtension", "metadata": metadata, "spec": spec});
        let reply = world.request("POST", &format!("{EXTENSIONS}?dryRun=All")).json(&extension).send();
        assert!(reply.status == 422 && reply.text().contains(field), "{}", reply.text());
    }
}

#[test]
fn an_account_gains_nothing_by_added_objects_or_a_selector() {
    let world = World::shared();
    world.account("upstart", "installer", &[]);
    label(world, "upstart-unseen", "upstart", Some("yes"));
    let role_ref =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
    let binding = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "upstart"}, "roleRef": role_ref});
    let config = inline(json!({"watchNamespaceSelector": {"matchLabels": {"upstart": "yes"}}}));
    let spec = json!({"actAs": {"serviceAccount": "installer"}, "objects": [binding], "config": config});
    let extension = start(world, &[Bundle::new("upstart", "1.0.0").modes(&["MultiNamespace"])], spec);
    let missing =
        world.wait_says(&extension, "Progressing", "lacks")["status"]["missingPermissions"].to_string();
    assert!(missing.contains("cluster-admin") && missing.contains("list namespaces"), "{missing}");
    assert!(!missing.contains("unseen") && !world.exists(&revision("upstart", 1)), "{missing}");
}

#[test]
fn a_namespace_that_joins_costs_only_its_own_requests_and_one_that_refuses_holds_up_nobody() {
    let world = World::shared();
    let join = |namespace, value| label(world, namespace, "nomad", value);
    join("camp-a", Some("yes"));
    let bundles =
        Bundle::chain("nomad", &["1.0.0", "2.0.0"]).into_iter().map(|it| it.modes(&["MultiNamespace"]));
    let config = inline(json!({"watchNamespaceSelector": {"matchLabels": {"nomad": "yes"}}}));
    let extension = installed(world, &Vec::from_iter(bundles), json!({"config": config}));
    let requests = |part: &str| {
        world
            .requests_by("operator-controller")
            .iter()
            .filter(|it| text(&it["requestURI"]).contains(part))
            .count()
    };
    let before = [requests("/camp-a/"), requests("/namespaces/nomad/role")];
    join("camp-b", Some("yes"));
    watches(world, "nomad", "camp-a,camp-b");
    assert_eq!([requests("/camp-a/"), requests("/namespaces/nomad/role")], before);
    assert!(requests("/camp-b/") == 2 && !world.exists(&revision("nomad", 2)));

    world.namespace("camp-c");
    let squatter = json!({"metadata": {"name": roles(world, "camp-a")[0]["metadata"]["name"]}});
    world.create(&format!("{RBAC}/namespaces/camp-c/roles"), squatter);
    join("camp-c", Some("yes"));
    join("camp-a", None);
    watches(world, "nomad", "camp-b");
    world.wait_until(&extension, "a warning", |it| {
        it["status"]["warnings"].to_string().contains("camp-c is not watched")
    });
    until("the role to leave with its namespace", || roles(world, "camp-a").is_empty());
    let writes = world
        .requests_by("operator-controller")
        .into_iter()
        .filter(|it| it["verb"] != "get" && it["verb"] != "list");
    let paths: Vec<_> = writes.map(|it| text(&it["requestURI"]).to_owned()).collect();
    let last = |part: &str| paths.iter().rposition(|it| it.contains(part));
    assert!(
        last("/nomad/deployments/") < last("/camp-a/roles/"),
        "the operator lost a role that it still needed"
    );

    world.pin(&extension, "2.0.0");
    world.reaches(&extension, "2.0.0");
    until("the old version's role to go", || roles(world, "camp-b").len() == 1);
    world.remove(&extension);
    assert_eq!([roles(world, "camp-b").len(), roles(world, "camp-c").len()], [0, 1]);
}

#[test]
fn a_config_map_that_reaches_for_another_namespace_waits_for_approval() {
    let world = World::shared();
    let settings = |data| {
        world.namespace("grasping");
        world.apply(&core("grasping", "configmaps", "settings"), "tenant", config_map("settings", data))
    };
    settings(json!({"watchNamespace": "grasping"}));
    world.namespace("grasping-vault");
    let config = json!({"configType": "Inline", "from": [{"kind": "ConfigMap", "name": "settings"}]});
    let bundle = Bundle::new("grasping", "1.0.0").modes(&["OwnNamespace", "SingleNamespace"]);
    let extension = installed(world, &[bundle], json!({"config": config}));
    settings(json!({"watchNamespace": "grasping-vault"}));
    let pending =
        world.wait_says(&extension, "Progressing", "waits for approval")["status"]["pendingSettings"].take();
    assert!(pending["additions"].to_string().contains("grasping-vault"), "{pending}");

    // An unrelated change of the spec is no approval.
    world.patch(&extension, json!({"spec": {"images": [{"name": "a", "newName": "b"}]}}));
    world.wait_says(&extension, "Progressing", "waits for approval");
    assert!(roles(world, "grasping-vault").is_empty());
    world.plugin().ok(&["approve", "grasping"]);
    assert_eq!(world.get(&extension)["spec"]["upgrade"]["approvedSettings"], pending["digest"]);
    watches(world, "grasping", "grasping-vault");
}

#[test]
fn a_version_succeeds_after_its_soak_and_one_that_falters_in_it_is_rolled_back() {
    let world = World::shared();
    let upgrade = json!({"onFailure": "Rollback", "soak": "1h"});
    let extension = installed(
        world,
        &Bundle::chain("steeped", &["1.0.0", "2.0.0", "3.0.0"]),
        json!({"upgrade": upgrade}),
    );
    world.pin(&extension, "2.0.0");
    world.wait_says(&extension, "Ready", "must stay so for 1h");
    assert_eq!(world.installed_version(&extension).as_deref(), Some("1.0.0"));
    world.patch(&extension, json!({"spec": {"upgrade": {"soak": "2s"}}}));
    world.reaches(&extension, "2.0.0");

    world.patch(
        &extension,
        json!({"spec": {"upgrade": upgrade, "source": {"catalog": {"version": "3.0.0"}}}}),
    );
    world.wait_says(&extension, "Ready", "must stay so");
    world.patch(&format!("{}/status", deployment("steeped")), json!({"status": {"availableReplicas": 0}}));
    world.wait_until(&extension, "a rollback", |it| {
        text(&it["status"]["failedUpgrade"]["message"]).contains("soak")
    });
    world.wait_until(&deployment("steeped"), "2.0.0", |it| text(&container(it)["image"]).ends_with(":2.0.0"));
}

#[test]
fn the_clusters_defaults_reach_dependencies_and_previews() {
    let patch = json!({"target": {"kind": "StatefulSet"}, "patch": "spec: {replicas: 2}"});
    let defaults =
        json!({"images": [{"name": "registry.invalid", "newName": "mirror.invalid"}], "patches": [patch]});
    let world = World::builder().controller_flags(&[&format!("--defaults={defaults}")]).start();
    installed(
        &world,
        &[Bundle::new("top", "1.0.0").requires("low", "1.0.0"), Bundle::new("low", "1.0.0")],
        json!({}),
    );
    let low = world.get("/apis/apps/v1/namespaces/olm-low/deployments/low");
    assert_eq!(container(&low)["image"], "mirror.invalid/low:1.0.0");
    let plan = world.plugin().ok(&["upgrade", "top", "--dry-run"]);
    assert!(plan.contains("No object would change"), "{plan}");
}
