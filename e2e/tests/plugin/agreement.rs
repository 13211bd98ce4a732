//! A preview is what the controller then does. Each story asks for one, makes the change, and compares.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use olm_e2e::{Bundle, CRDS, EXTENSIONS, SYSTEM_NAMESPACE, Value, World, json, scratch_dir, tools, until};

use crate::fixtures::{
    config_map, extension, manifest, offering, pair, plain_source, plan, reader, says, words,
};

const OWNER: &str = "olm.operatorframework.io/owner-name";

fn crd(package: &str) -> String {
    format!("{CRDS}/widgets.{package}.example.com")
}

fn granting(bundle: Bundle, resource: &str) -> Bundle {
    let rule = json!({"apiGroups": [""], "resources": [resource], "verbs": ["list"]});
    let permissions = json!([{"serviceAccountName": bundle.package, "rules": [rule]}]);
    bundle.csv_spec(json!({"install": {"spec": {"clusterPermissions": permissions}}}))
}

/// With a webhook of this type, which nothing calls.
fn with_webhook(bundle: Bundle, type_: &str) -> Bundle {
    let group = format!("{}.example.com", bundle.package);
    let rule = json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["gadgets"]});
    let mut webhook = json!({
        "type": type_, "generateName": format!("hook.{group}"), "deploymentName": bundle.package,
        "containerPort": 443, "sideEffects": "None", "admissionReviewVersions": ["v1"], "rules": [rule],
    });
    if type_ == "ConversionWebhook" {
        webhook["conversionCRDs"] = json!([bundle.crd["metadata"]["name"]]);
    }
    bundle.csv_spec(json!({"webhookdefinitions": [webhook]}))
}

fn revisions(world: &World, name: &str) -> usize {
    world.list(&format!("{}?labelSelector={OWNER}={name}", olm_e2e::OBJECT_SETS)).len()
}

/// What an extension holds, by the names that a plan uses, without what every write changes.
fn holdings(world: &World, name: &str) -> BTreeMap<String, Value> {
    let kinds = "crd,deployments,services,serviceaccounts,configmaps,secrets,roles,rolebindings,clusterroles,\
                 clusterrolebindings,validatingwebhookconfigurations,widgets.almanac.example.com";
    let kinds = if name == "almanac" { kinds } else { kinds.rsplit_once(',').expect("it is a list").0 };
    let selector = format!("{OWNER}={name}");
    let list = world.kubectl(&["get", kinds, "-A", "-l", &selector, "-o", "json"]);
    let list: Value = serde_json::from_str(&list).expect("it prints JSON");
    let entry = |object: &Value| {
        let (mut object, metadata) = (object.clone(), &object["metadata"]);
        let place: Vec<_> =
            [&metadata["namespace"], &metadata["name"]].into_iter().filter_map(Value::as_str).collect();
        (object["metadata"], object["status"]) = (metadata["uid"].clone(), Value::Null);
        (format!("{} {}", object["kind"].as_str().unwrap_or_default(), place.join("/")), object)
    };
    // The system namespace has only the controller's own records.
    let objects = list["items"].as_array().into_iter().flatten();
    objects.filter(|it| it["metadata"]["namespace"] != SYSTEM_NAMESPACE).map(entry).collect()
}

fn planned(plan: &Value, action: &str) -> BTreeSet<String> {
    let objects = plan["objects"].as_array().into_iter().flatten().filter(|it| it["action"] == action);
    objects.filter_map(|it| it["object"].as_str().map(str::to_owned)).collect()
}

#[test]
fn the_objects_of_a_plan_are_the_ones_that_are_then_written() {
    let (old, new) = pair("atlas");
    let old = with_webhook(old, "ValidatingAdmissionWebhook").object(config_map("same", "a"));
    let old = old.object(config_map("changed", "a")).object(config_map("dropped", "a"));
    let new = granting(new, "nodes").object(config_map("same", "a")).object(config_map("changed", "b"));
    let (world, plugin) = offering(&[old, new, Bundle::new("globe", "1.0.0").modes(&["OwnNamespace"])]);
    let at = |version| json!({"source": {"sourceType": "Catalog", "catalog": {"packageName": "atlas", "version": version}}});
    let widget =
        json!({"apiVersion": "almanac.example.com/v1", "kind": "Widget", "metadata": {"name": "first"}});
    let plain = [Bundle::new("almanac", "1.0.0").crd, widget, config_map("notes", "a")];
    for (name, version, spec) in [
        ("atlas", "1.0.0", at("1.0.0")),
        (
            "globe",
            "1.0.0",
            json!({"config": {"configType": "Inline", "inline": {"watchNamespace": "globe"}}}),
        ),
        ("almanac", "1.0.0", json!({"source": plain_source(world, "almanac", "1.0.0", &plain)})),
    ] {
        world.namespace(name);
        let manifest = manifest(name, spec);
        let plan = plan(&plugin, 0, std::slice::from_ref(&manifest));
        world.reaches(&world.create(EXTENSIONS, manifest), version);
        assert_eq!(planned(&plan, "Create"), holdings(world, name).into_keys().collect(), "{plan}");
        assert_eq!(plan["notChecked"], json!([]));
    }

    let (plan, before) = (plan(&plugin, 0, &[manifest("atlas", at("2.0.0"))]), holdings(world, "atlas"));
    plugin.ok(&words("upgrade atlas"));
    let only = |a: &BTreeMap<String, Value>, b: &BTreeMap<String, Value>| {
        a.keys().filter(|it| !b.contains_key(*it)).cloned().collect::<BTreeSet<_>>()
    };
    until(&format!("the deletions of {plan}"), || {
        only(&before, &holdings(world, "atlas")) == planned(&plan, "Delete")
    });
    let after = holdings(world, "atlas");
    assert_eq!(planned(&plan, "Create"), only(&after, &before));
    let changed = before.iter().filter(|(name, old)| after.get(*name).is_some_and(|new| new != *old));
    assert_eq!(planned(&plan, "Change"), changed.map(|(name, _)| name.clone()).collect());
    assert!(planned(&plan, "Delete").contains("Secret atlas/atlas-service-cert"), "{plan}");
}

#[test]
fn a_rollback_keeps_a_crd_whose_newer_field_is_in_use_and_so_does_a_later_change_of_settings() {
    let (old, new) = pair("easel");
    let schema =
        json!({"type": "object", "properties": {"size": {"type": "integer"}, "colour": {"type": "string"}}});
    let (world, plugin) = offering(&[old, new.widget_schema(schema)]);
    plugin.ok(&words("install easel --version 1.0.0"));
    plugin.ok(&words("upgrade easel"));
    let widget = world.create_widget("easel", "red", json!({"colour": "red"}));
    let said = plugin.ok(&words("rollback easel --dry-run"));
    assert!(
        said.contains("Would move easel 2.0.0 to 1.0.0") && !said.contains("CustomResourceDefinition"),
        "{said}"
    );
    plugin.ok(&words("rollback easel"));

    let mut next = world.get(&extension("easel"))["spec"].take();
    next["config"] =
        json!({"configType": "Inline", "inline": {"deploymentConfig": {"nodeSelector": {"a": "b"}}}});
    let changed = planned(&plan(&plugin, 0, &[manifest("easel", next.clone())]), "Change");
    assert_eq!(Vec::from_iter(changed), ["Deployment easel/easel"]);
    world.patch(&extension("easel"), json!({"spec": next}));
    world.reaches(&extension("easel"), "1.0.0");
    assert_eq!(world.get(&widget)["spec"]["colour"], "red");
}

#[test]
fn what_is_dropped_stays_or_goes_as_the_plan_says() {
    let (old, new) = pair("shed");
    let mut pinned = config_map("pinned", "a");
    pinned["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    let old = old.object(pinned).object(Bundle::new("spare", "1.0.0").crd);
    let (world, plugin) = offering(&[old, new.without_crd()]);
    plugin.ok(&words("install shed --version 1.0.0"));
    world.create_widget("shed", "rake", json!({}));
    says(
        &plugin.ok(&words("upgrade shed --dry-run")),
        &[
            "- CustomResourceDefinition widgets.spare.example.com\n",
            "= CustomResourceDefinition widgets.shed.example.com is dropped, but stays: it has custom resources",
            "= ConfigMap shed/pinned is dropped, but stays",
        ],
    );
    plugin.ok(&words("upgrade shed"));
    world.wait_gone(&crd("spare"));
    plugin.wait_says(&words("get shed"), "Kept:");
    assert!(world.exists(&crd("shed")) && world.exists("/api/v1/namespaces/shed/configmaps/pinned"));
}

#[test]
fn a_collision_and_the_values_that_an_adoption_overwrites_are_foreseen() {
    let service = |port| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "door"}, "spec": {"ports": [{"port": 80, "targetPort": port}]}});
    let (world, plugin) = offering(&[Bundle::new("squat", "1.0.0").object(service(8080))]);
    world.namespace("squat");
    let door = world.create("/api/v1/namespaces/squat/services", service(9090));
    let refused = plugin.exits(3, &words("install squat --dry-run")).stdout;
    says(&refused, &["! Service squat/door is refused", "Service squat/door exists already"]);
    let adopting = plugin.ok(&words("install squat --adopt --dry-run"));
    says(&adopting, &["~ Service squat/door is adopted: overwrites", "targetPort"]);

    plugin.ok(&words("install squat --no-wait"));
    world.wait_says(&extension("squat"), "Ready", "Service squat/door exists already");
    world.patch(&extension("squat"), json!({"spec": {"install": {"adopt": true}}}));
    world.reaches(&extension("squat"), "1.0.0");
    assert_eq!(world.get(&door)["spec"]["ports"][0]["targetPort"], 8080);
}

/// Serves a catalog that requires a signature, and has one. The bundle has none.
fn serve_signed(world: &World, bundle: Bundle) {
    let (name, keys) = (bundle.package.clone(), scratch_dir("keys"));
    let cosign = |arguments: &str| {
        let mut command = Command::new(tools::find("cosign").expect("cosign is installed"));
        command.args(words(arguments)).current_dir(&keys).env_clear().env("HOME", keys.path());
        command.env("COSIGN_PASSWORD", "").env("SSL_CERT_FILE", &olm_e2e::certificates().ca);
        let output = command.output().expect("it starts");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    let image = olm_e2e::Image::of_blobs(&olm_e2e::catalog_blobs(&world.registry, &[bundle]));
    let image = world.registry.push(&format!("signed/{name}:1"), &image).pinned;
    cosign("generate-key-pair");
    cosign(&format!("sign --yes --key=cosign.key --use-signing-config=false --tlog-upload=false {image}"));
    let key = std::fs::read_to_string(keys.path().join("cosign.pub")).expect("cosign wrote it");
    world.wait_for(
        &world.create_catalog(&name, &image, json!({"verify": {"publicKeys": [key]}})),
        "Serving",
        "True",
    );
}

#[test]
fn what_stops_an_install_is_a_refusal_in_its_plan() {
    let (world, plugin) =
        offering(&[Bundle::new("vigil", "1.0.0").modes(&["SingleNamespace"]), Bundle::new("proxy", "1.0.0")]);
    serve_signed(world, Bundle::new("sealed", "1.0.0"));
    for (name, flags, cause) in [
        ("vigil", "--watch-namespace nowhere", "\"nowhere\""),
        ("proxy", "--act-as nobody", "deployments"),
        ("sealed", "", "sign"),
    ] {
        says(
            &plugin.exits(3, &words(&format!("install {name} {flags} --dry-run"))).stdout,
            &["Refused:", cause],
        );
        plugin.ok(&words(&format!("install {name} {flags} --no-wait")));
        world.wait_says(&extension(name), "Progressing", cause);
    }
}

#[test]
fn a_storage_migration_that_cannot_be_made_is_refused_by_both() {
    let (old, mut new) = pair("tomb");
    new.crd["spec"]["versions"][0]["name"] = "v2".into();
    new.csv["spec"]["customresourcedefinitions"]["owned"][0]["version"] = "v2".into();
    let (world, plugin) = offering(&[with_webhook(old, "ConversionWebhook"), new]);
    plugin.ok(&words("install tomb --version 1.0.0"));
    world.create_widget("tomb", "urn", json!({}));
    let cause = "the running operator can't convert its objects";
    says(&plugin.exits(3, &words("upgrade tomb --dry-run")).stdout, &[cause]);
    plugin.ok(&words("upgrade tomb --no-wait"));
    world.wait_says(&extension("tomb"), "Progressing", cause);
}

#[test]
fn an_api_that_an_extensions_api_service_serves_is_not_taken_for_the_clusters_own() {
    let api = json!({"group": "relay.example.com", "version": "v1", "kind": "Widget"});
    let (world, plugin) = offering(&[
        Bundle::new("caller", "1.0.0").property("olm.gvk.required", api.clone()),
        Bundle::new("relay", "1.0.0").without_crd().property("olm.gvk", api),
    ]);
    // No pod can serve an API here. A CRD stands in, for which Kubernetes registers an APIService.
    world.wait_for(&world.create(CRDS, Bundle::new("relay", "1.0.0").crd), "Established", "True");
    let service = "/apis/apiregistration.k8s.io/v1/apiservices/v1.relay.example.com";
    world.wait_exists(service);
    until("the API to count as the cluster's", || {
        !plugin.ok(&words("install caller --dry-run")).contains("relay")
    });
    world.patch(service, json!({"metadata": {"labels": {OWNER: "relay"}}}));
    plugin.ok(&words("install relay"));
    says(&plugin.ok(&words("install caller --dry-run")), &["relay 1.0.0: installed"]);
    plugin.ok(&words("install caller"));
    world.wait_until(&extension("caller"), "its dependency", |it| {
        it["status"]["dependencies"][0]["name"] == "relay"
    });
}

#[test]
fn the_controllers_settings_and_an_operators_objection_reach_the_plan() {
    let world = World::builder().controller_flags(&["--certificate-provider=service-ca"]).start();
    let (old, new) = pair("busy");
    world.publish(
        "busy",
        &[with_webhook(old, "ValidatingAdmissionWebhook"), new, Bundle::new("idle", "1.0.0")],
    );
    world.reaches(&world.install("busy", "idle", json!({})), "1.0.0");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "operators.coreos.com", "scope": "Namespaced",
        "names": {"kind": "OperatorCondition", "plural": "operatorconditions"},
        "versions": [{"name": "v2", "served": true, "storage": true, "schema": schema}],
    });
    world
        .create(CRDS, json!({"metadata": {"name": "operatorconditions.operators.coreos.com"}, "spec": spec}));
    until("the controller to notice", || {
        json!(world.requests_by("operator-controller")).to_string().contains("/v2/operatorconditions")
    });
    let (plugin, said) =
        (world.plugin(), reader(&world, "ann").ok(&words("install busy --version 1.0.0 --dry-run")));
    assert!(said.contains("+ Service busy/busy-service") && !said.contains("+ Secret"), "{said}");
    plugin.ok(&words("install busy --version 1.0.0"));
    assert!(!world.exists("/api/v1/namespaces/busy/secrets/busy-service-cert"));

    let condition = json!({"type": "Upgradeable", "status": "False", "message": "mid-backup"});
    let object = "/apis/operators.coreos.com/v2/namespaces/busy/operatorconditions/busy.v1.0.0";
    world.patch(object, json!({"spec": {"conditions": [condition]}}));
    says(
        &plugin.exits(3, &words("upgrade busy --dry-run")).stdout,
        &["Would keep busy at 1.0.0", "mid-backup"],
    );
    plugin.ok(&words("upgrade busy --no-wait"));
    world.wait_says(&extension("busy"), "Ready", "mid-backup");
}

#[test]
fn a_diff_is_shown_exactly_when_a_revision_is_made() {
    let (old, new) = pair("hinge");
    let (world, plugin) = offering(std::slice::from_ref(&old));
    plugin.ok(&words("install hinge --approval manual"));
    world.publish("hinge", &[old, new.never_ready()]);
    plugin.wait_says(&words("why hinge"), "waiting for approval");
    let mut spec = world.get(&extension("hinge"))["spec"].take();
    let unchanged = plan(&plugin, 0, &[manifest("hinge", spec.clone())]);
    assert_eq!((&unchanged["objects"], &unchanged["held"]["version"]), (&json!([]), &json!("2.0.0")));
    assert_eq!(revisions(world, "hinge"), 1);

    // Only the setting changes, while the upgrade goes on waiting.
    spec["config"] =
        json!({"configType": "Inline", "inline": {"deploymentConfig": {"nodeSelector": {"a": "b"}}}});
    let setting = plan(&plugin, 0, &[manifest("hinge", spec.clone())]);
    assert_eq!(Vec::from_iter(planned(&setting, "Change")), ["Deployment hinge/hinge"]);
    assert!(
        setting["version"] == "1.0.0" && !setting["objects"].to_string().contains("never-ready"),
        "{setting}"
    );
    world.patch(&extension("hinge"), json!({"spec": spec}));
    until("a revision", || revisions(world, "hinge") == 2);

    // The way back from an upgrade that is stuck.
    let deployment = "/apis/apps/v1/namespaces/hinge/deployments/hinge";
    plugin.wait_says(&words("history hinge"), "Superseded");
    plugin.ok(&words("approve hinge --no-wait"));
    world.wait_until(deployment, "the new image", |it| it["spec"].to_string().contains("never-ready"));
    says(&plugin.ok(&words("rollback hinge --dry-run")), &["~ Deployment hinge/hinge", "never-ready"]);
    plugin.ok(&words("rollback hinge"));
    assert!(!world.get(deployment)["spec"].to_string().contains("never-ready"));
}

#[test]
fn added_permissions_cover_every_step_and_new_dependencies() {
    let [first, second, third] =
        Bundle::chain("stair", &["1.0.0", "2.0.0", "3.0.0"]).try_into().expect("three");
    let third = granting(third, "secrets").requires("rail", ">=1.0.0");
    let (world, plugin) = offering(&[first, second, third, granting(Bundle::new("rail", "1.0.0"), "nodes")]);
    plugin.ok(&words("install stair --version 1.0.0 --approval manual"));
    let said = plugin.ok(&words("upgrade stair --dry-run"));
    says(
        &said,
        &["go on to 3.0.0", "secrets", "dependency rail: ", "nodes", "rail 1.0.0: would be installed"],
    );
    let filter = json!({"version": "3.0.0", "upgradeConstraintPolicy": "CatalogPath"});
    world.patch(&extension("stair"), json!({"spec": {"source": {"catalog": filter}}}));
    let offer = |it: &Value| it["status"]["availableUpgrade"].clone();
    let offer =
        offer(&world.wait_until(&extension("stair"), "the offer", |it| offer(it)["version"] == "3.0.0"));
    let listed =
        said.lines().skip_while(|it| *it != "Added permissions:").skip(1).take_while(|it| !it.is_empty());
    assert_eq!(json!(listed.map(str::trim).collect::<Vec<_>>()), offer["addedPermissions"]);
}

#[test]
fn an_approval_is_previewed_for_sources_without_a_catalog() {
    let (world, plugin) = (World::shared(), World::shared().plugin());
    let bundle = |version: &str| {
        let image = Bundle::new("parcel", version).object(config_map("notes", version)).image();
        let image = world.registry.push(&format!("direct/parcel:{version}"), &image).tagged;
        json!({"sourceType": "Bundle", "bundle": {"packageName": "parcel", "image": {"ref": image}}})
    };
    let plain = |version: &str| plain_source(world, "letter", version, &[config_map("notes", version)]);
    for (name, source) in [("parcel", &bundle as &dyn Fn(&str) -> Value), ("letter", &plain)] {
        world.namespace(name);
        let spec = json!({"source": source("1.0.0"), "upgrade": {"approval": "Manual"}});
        let path = world.create(EXTENSIONS, manifest(name, spec));
        world.reaches(&path, "1.0.0");
        world.patch(&path, json!({"spec": {"source": source("2.0.0")}}));
        world.wait_says(&path, "Ready", "waiting for approval");
        let said = plugin.ok(&["approve", name, "--dry-run"]);
        says(&said, &["1.0.0 to 2.0.0", &format!("~ ConfigMap {name}/notes"), r#"+  level: "2.0.0""#]);
        let level =
            || world.get(&format!("/api/v1/namespaces/{name}/configmaps/notes"))["data"]["level"].take();
        plugin.ok(&["approve", name]);
        assert_eq!(level(), "2.0.0");
        let first = world.get(&format!("{}/{name}-1", olm_e2e::OBJECT_SETS));
        assert!(!first["metadata"]["annotations"].to_string().contains("2.0.0"), "{first}");
        // The tag of the manifests has moved on by now.
        assert_eq!(plugin.ok(&["rollback", name]), format!("{name} 1.0.0 is ready\n"));
        assert_eq!(level(), "1.0.0");
    }
}

#[test]
fn an_uninstall_names_the_dependencies_that_go_and_the_data_that_stays() {
    let top = Bundle::new("tent", "1.0.0").requires("peg", "1.0.0").requires("pole", "1.0.0");
    let top = top.object(config_map("notes", "a"));
    let (world, plugin) = offering(&[top, Bundle::new("peg", "1.0.0"), Bundle::new("pole", "1.0.0")]);
    plugin.ok(&words("install tent"));
    says(&plugin.ok(&words("uninstall tent --dry-run")), &["It has no data.", "pole goes with it"]);
    let blind = reader(world, "bo").ok(&words("uninstall tent --dry-run"));
    says(&blind, &["however much it is", "forbidden", "peg goes with it, unless"]);

    let notes = "/api/v1/namespaces/tent/configmaps/notes";
    world.patch(notes, json!({"data": {"mine": "yes"}}));
    world.namespace("pole");
    world.create_widget("pole", "tall", json!({}));
    says(
        &plugin.exits(0, &words("uninstall tent")).stderr,
        &[
            "Its data stays (1 object)",
            "ConfigMap tent/notes",
            "peg goes with it",
            "pole stays while Widget pole/tall",
        ],
    );
    world.wait_gone(&extension("peg"));
    assert!(world.exists(notes) && world.get(&extension("pole"))["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn a_resource_with_a_keep_annotation_is_not_said_to_outlive_its_crd() {
    let metadata = json!({"name": "spare", "annotations": {"helm.sh/resource-policy": "keep"}});
    let widget =
        json!({"apiVersion": "mast.example.com/v1", "kind": "Widget", "metadata": metadata, "spec": {}});
    let (_world, plugin) = offering(&[Bundle::new("mast", "1.0.0").plain_manifests().object(widget)]);
    plugin.ok(&words("install mast"));
    let said = plugin.ok(&words("uninstall mast --delete-data --dry-run"));
    assert!(said.contains("1 widgets.mast.example.com") && !said.contains("spare"), "{said}");
}
